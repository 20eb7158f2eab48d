//! Decoding an image file to upright 8-bit grey or RGB.

#[cfg(feature = "codecs")]
mod codecs;
#[cfg_attr(not(feature = "codecs"), allow(dead_code, reason = "only the codecs construct its types"))]
mod raster;

use std::path::Path;

pub(crate) use codecs::has_image_signature;
use pyranet_kernels::{Size, image::Channels};
pub(crate) use raster::Raster;

use crate::{
    ChannelMode, DecodedImage, Error,
    compression::read_decompressed,
    error::{ParseError, WithPath},
    panics::catch_decoder_panic,
    value_range::RangeRules,
};

/// Reads an image file of any supported format, whatever its extension. Applies its EXIF orientation, composites it
/// over a background and converts it to grey. Always fails without the feature `codecs`.
///
/// It also fails if the file alone leaves its value range ambiguous, as 12-bit values in a 16-bit file do. A
/// [`Listing`](crate::Listing) takes the range from the settings or from a model.
pub fn read_image(path: &Path) -> Result<DecodedImage, Error> {
    read_image_as(path, ChannelMode::Grey)
}

/// As [`read_image`], with the channels that `mode` selects.
pub fn read_image_as(path: &Path, mode: ChannelMode) -> Result<DecodedImage, Error> {
    let convert_raster = |raster: Raster| {
        let rules = RangeRules { is_model_fixed: true, ..RangeRules::default() };
        let own = raster.summarize_colours();
        let applied = raster.choose_range(&rules, own, Some(own))?;
        raster.convert_to_image(applied.ok_or("the value range is undecided")?.range.max_value, mode.get_max_channels())
    };
    let image = read_raster(path, mode.get_max_channels()).and_then(convert_raster).with_path(path)?;
    let channels = mode.get_min_channels();
    if image.channels >= channels {
        return Ok(image);
    }
    Ok(DecodedImage { channels, pixels: image.channels.convert(&image.pixels, channels).into_owned(), ..image })
}

/// If `max_channels` is grey, a file that stores luma and chroma gives only its luma.
pub(crate) fn read_raster(path: &Path, max_channels: Channels) -> Result<Raster, ParseError> {
    let bytes = read_decompressed(path)?;
    catch_decoder_panic(|| codecs::decode_raster(&bytes, max_channels))
}

/// The size that [`read_image`] would return, without decoding the pixels.
pub(crate) fn read_size(path: &Path) -> Result<Size, ParseError> {
    let bytes = read_decompressed(path)?;
    catch_decoder_panic(|| codecs::decode_size(&bytes))
}

/// Image files are still listed, by their extension, so that loading them reports the missing feature.
#[cfg(not(feature = "codecs"))]
mod codecs {
    use super::{Channels, ParseError, Raster, Size};

    pub(super) fn decode_raster(_: &[u8], _: Channels) -> Result<Raster, ParseError> {
        Err("decoding image files requires the feature `codecs` of pyranet-data".into())
    }

    pub(super) fn decode_size(bytes: &[u8]) -> Result<Size, ParseError> {
        decode_raster(bytes, Channels::Grey).map(|raster| raster.size)
    }

    pub(crate) fn has_image_signature(_: &[u8]) -> bool {
        false
    }
}
