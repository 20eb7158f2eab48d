//! JPEG, through `zune-jpeg`, which can skip the chroma.
//!
//! Many cameras write files that break the standard in harmless ways, which need the decoder's lenient mode. That mode
//! also fills in missing data with grey, so it is used only once the data is known to be there.

use std::io::Cursor;

use pyranet_kernels::{Size, image::Channels};
use zune_jpeg::{
    JpegDecoder,
    zune_core::{colorspace::ColorSpace, options::DecoderOptions},
};

use super::{
    common::{check_address_space, check_dimensions, parse_orientation},
    jpeg_scans::summarize_scans,
};
use crate::{
    decode::raster::{Orientation, Raster, Samples},
    error::{ParseError, ensure},
    levels::ChannelLayout,
    value_range::Declaration,
};

const END_MARKER: &[u8] = &[0xff, 0xd9];
const TRUNCATED: &str = "the file is truncated: part of the JPEG's data is missing";

struct Header {
    size: Size,
    orientation: Orientation,
    /// A YCbCr or grey JPEG stores its luma as a channel, so only that is decoded for a grey image.
    output: ColorSpace,
    is_progressive: bool,
}

fn create_decoder(bytes: &[u8], output: ColorSpace, is_strict: bool) -> JpegDecoder<Cursor<&[u8]>> {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    JpegDecoder::new_with_options(
        Cursor::new(bytes),
        options.set_strict_mode(is_strict).jpeg_set_out_colorspace(output),
    )
}

fn read_header(bytes: &[u8], max_channels: Channels) -> Result<Header, ParseError> {
    let mut decoder = create_decoder(bytes, ColorSpace::RGB, false);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().ok_or("the JPEG has no frame header")?;
    let is_luma_sufficient = match decoder.input_colorspace() {
        Some(ColorSpace::Luma) => true,
        Some(ColorSpace::YCbCr) => max_channels == Channels::Grey,
        _ => false,
    };
    Ok(Header {
        size: check_dimensions((width.try_into()?, height.try_into()?))?,
        orientation: parse_orientation(decoder.exif().map(Vec::as_slice)),
        output: if is_luma_sufficient { ColorSpace::Luma } else { ColorSpace::RGB },
        // Only progressive files have a count of scans.
        is_progressive: decoder.decoded_scans().is_some(),
    })
}

pub(super) fn decode_size(bytes: &[u8]) -> Result<Size, ParseError> {
    read_header(bytes, Channels::Grey).map(|header| header.orientation.apply_to_size(header.size))
}

pub(super) fn decode_raster(bytes: &[u8], max_channels: Channels) -> Result<Raster, ParseError> {
    let header = read_header(bytes, max_channels)?;
    let channels = if header.output == ColorSpace::Luma { ChannelLayout::Grey } else { ChannelLayout::Rgb };
    check_address_space(header.size.area() * (channels.count() + 1))?;
    let mut has_end_marker = bytes.ends_with(END_MARKER);
    if header.is_progressive || !has_end_marker {
        let scans = summarize_scans(bytes);
        ensure!(!header.is_progressive || scans.has_all_coefficients, "{TRUNCATED}");
        has_end_marker = scans.has_end_marker;
    }
    let levels = if has_end_marker { decode_terminated(bytes, &header)? } else { decode_unterminated(bytes, &header)? };
    let raster = Raster::new(header.size, channels, Samples::U8(levels))?;
    // A lossy format cannot hold a mask of 0 and 1.
    Ok(Raster { declaration: Declaration::MaxValue(255.0), orientation: header.orientation, ..raster })
}

/// Decodes a file that has its end marker.
fn decode_terminated(bytes: &[u8], header: &Header) -> Result<Vec<u8>, ParseError> {
    /// Some encoders omit the last few bytes of data.
    const MIN_DECODED_SHARE: f64 = 0.9;
    let mut decoder = create_decoder(bytes, header.output, true);
    let error = match decoder.decode() {
        Ok(levels) => return Ok(levels),
        Err(error) => error,
    };
    let (row_count, height) = (decoder.decoded_scanlines().unwrap_or(0), header.size.height);
    if (row_count as f64) < MIN_DECODED_SHARE * height as f64 {
        ensure!(!error.is_recoverable_eof(), "{TRUNCATED}");
        ensure!(row_count == 0, "the JPEG's data is corrupt after row {row_count} of {height}");
    }
    Ok(create_decoder(bytes, header.output, false).decode()?)
}

/// Decodes a file that has no end marker, if that is all that it lacks.
fn decode_unterminated(bytes: &[u8], header: &Header) -> Result<Vec<u8>, ParseError> {
    const PADDING_LEN: usize = 256;
    // An interrupted copy can leave zeros in place of the rest of a file, and zeros are valid data.
    let zero_count = bytes.iter().rev().take_while(|&&byte| byte == 0).count();
    let data = if zero_count > 64 { &bytes[..bytes.len() - zero_count + 1] } else { bytes };
    let data = data.strip_suffix(&END_MARKER[..1]).unwrap_or(data);
    let levels = decode_terminated(&[data, END_MARKER].concat(), header)?;
    // Bytes after complete data are never decoded.
    let padded = [data, &[0x55; PADDING_LEN], END_MARKER].concat();
    ensure!(create_decoder(&padded, header.output, false).decode().is_ok_and(|other| other == levels), "{TRUNCATED}");
    Ok(levels)
}
