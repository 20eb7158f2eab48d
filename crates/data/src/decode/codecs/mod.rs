//! The decoders behind the feature `codecs`.

mod common;
mod jpeg;
mod jpeg_scans;
mod other;
mod png;
mod tiff;

use image::ImageFormat;
use pyranet_kernels::{Size, image::Channels};

use super::raster::Raster;
use crate::error::{ParseError, ensure};

/// Whether `bytes` start with the signature of an image format, supported or not. Icons are excluded.
pub(crate) fn has_image_signature(bytes: &[u8]) -> bool {
    detect_unsupported_format(bytes).is_some() || guess_format(bytes).is_some_and(|format| format != ImageFormat::Ico)
}

/// The name of an image format that has the signature in `bytes` and no decoder.
fn detect_unsupported_format(bytes: &[u8]) -> Option<&'static str> {
    match bytes.get(4..12)? {
        b"ftypheic" | b"ftypheix" | b"ftyphevc" | b"ftypmif1" | b"ftypmsf1" => Some("HEIC"),
        b"ftypavif" | b"ftypavis" => Some("AVIF"),
        b"JXL \r\n\x87\n" => Some("JPEG XL"),
        b"jP  \r\n\x87\n" => Some("JPEG 2000"),
        _ => None,
    }
}

fn guess_format(bytes: &[u8]) -> Option<ImageFormat> {
    let is_big_tiff = bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+");
    if is_big_tiff { Some(ImageFormat::Tiff) } else { image::guess_format(bytes).ok() }
}

fn detect_format(bytes: &[u8]) -> Result<ImageFormat, ParseError> {
    const FORMATS: &str = "PNG, JPEG, PGM, PPM, TIFF, BMP, GIF or WebP";
    ensure!(!bytes.is_empty(), "the file is empty");
    if let Some(name) = detect_unsupported_format(bytes) {
        return Err(format!("{name} images cannot be read; convert it to {FORMATS}").into());
    }
    match guess_format(bytes) {
        Some(format) if format.reading_enabled() => Ok(format),
        Some(format) => Err(format!("{format:?} images cannot be read; convert it to {FORMATS}").into()),
        None => Err(format!("it is not a {FORMATS} image").into()),
    }
}

/// The size after the orientation is applied.
pub(super) fn decode_size(bytes: &[u8]) -> Result<Size, ParseError> {
    match detect_format(bytes)? {
        ImageFormat::Jpeg => jpeg::decode_size(bytes),
        ImageFormat::Png => png::decode_size(bytes),
        ImageFormat::Tiff => tiff::decode_size(bytes),
        format => other::decode_size(bytes, format),
    }
}

pub(super) fn decode_raster(bytes: &[u8], max_channels: Channels) -> Result<Raster, ParseError> {
    match detect_format(bytes)? {
        ImageFormat::Jpeg => jpeg::decode_raster(bytes, max_channels),
        ImageFormat::Png => png::decode_raster(bytes),
        ImageFormat::Tiff => tiff::decode_raster(bytes, max_channels),
        format => other::decode_raster(bytes, format),
    }
}
