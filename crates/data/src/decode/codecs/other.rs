//! BMP, GIF, WebP and the PNM formats, through the `image` crate.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, codecs::pnm::PnmDecoder};
use pyranet_kernels::Size;

use super::common::{MAX_DECODED_BYTES, check_address_space, check_dimensions, parse_orientation};
use crate::{
    decode::raster::{Orientation, Raster, Samples},
    error::ParseError,
    levels::ChannelLayout,
    value_range::{Declaration, get_type_max},
};

fn create_decoder(bytes: &[u8], format: ImageFormat) -> Result<impl ImageDecoder, ParseError> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits);
    Ok(reader.into_decoder()?)
}

fn read_orientation(decoder: &mut impl ImageDecoder) -> Orientation {
    parse_orientation(decoder.exif_metadata().ok().flatten().as_deref())
}

pub(super) fn decode_size(bytes: &[u8], format: ImageFormat) -> Result<Size, ParseError> {
    let mut decoder = create_decoder(bytes, format)?;
    Ok(read_orientation(&mut decoder).apply_to_size(check_dimensions(decoder.dimensions())?))
}

pub(super) fn decode_raster(bytes: &[u8], format: ImageFormat) -> Result<Raster, ParseError> {
    if format != ImageFormat::Pnm {
        return read_pixels(create_decoder(bytes, format)?);
    }
    let decoder = PnmDecoder::new(Cursor::new(bytes))?;
    let max_value = f64::from(decoder.header().maximal_sample());
    let raster = read_pixels(decoder)?;
    Ok(match get_type_max(raster.sample_type) {
        // The decoder has stretched the values to fill their type.
        Some(type_max) if max_value < f64::from(u16::MAX) => {
            Raster { declaration: Declaration::MaxValue(max_value), sample_unit: max_value / type_max, ..raster }
        }
        // Most programs write 65535 for any data of over 8 bits.
        _ => raster,
    })
}

fn read_pixels(mut decoder: impl ImageDecoder) -> Result<Raster, ParseError> {
    let (size, orientation) = (check_dimensions(decoder.dimensions())?, read_orientation(&mut decoder));
    let channel_count = usize::from(decoder.color_type().channel_count());
    check_address_space(usize::try_from(decoder.total_bytes())? + size.area() * channel_count)?;
    let (channels, samples) = match DynamicImage::from_decoder(decoder)? {
        DynamicImage::ImageLuma8(image) => (ChannelLayout::Grey, Samples::U8(image.into_raw())),
        DynamicImage::ImageLumaA8(image) => (ChannelLayout::GreyAlpha, Samples::U8(image.into_raw())),
        DynamicImage::ImageRgb8(image) => (ChannelLayout::Rgb, Samples::U8(image.into_raw())),
        DynamicImage::ImageRgba8(image) => (ChannelLayout::Rgba, Samples::U8(image.into_raw())),
        DynamicImage::ImageLuma16(image) => (ChannelLayout::Grey, Samples::U16(image.into_raw())),
        DynamicImage::ImageLumaA16(image) => (ChannelLayout::GreyAlpha, Samples::U16(image.into_raw())),
        DynamicImage::ImageRgb16(image) => (ChannelLayout::Rgb, Samples::U16(image.into_raw())),
        DynamicImage::ImageRgba16(image) => (ChannelLayout::Rgba, Samples::U16(image.into_raw())),
        image => return Err(format!("its colour type {:?} cannot be read", image.color()).into()),
    };
    Ok(Raster { orientation, ..Raster::new(size, channels, samples)? })
}
