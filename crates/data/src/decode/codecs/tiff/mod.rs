//! TIFF and BigTIFF, through the `tiff` crate, which reads more variants than `image` passes on.

mod colour_spaces;
mod samples;

use pyranet_kernels::{
    Size,
    image::{Channels, SampleType},
};
use tiff::{ColorType, decoder::ifd::Value, tags::Tag};

use self::{
    colour_spaces::{convert_cmyk, convert_ycbcr},
    samples::{TiffDecoder, create_decoder, find_number, read_samples},
};
use super::common::{MAX_DECODED_BYTES, check_address_space, check_dimensions};
use crate::{
    decode::raster::{AlphaKind, Orientation, Raster, Samples},
    error::{ParseError, ensure},
    levels::ChannelLayout,
    value_range::{Declaration, get_type_max},
};

/// What the bands of a file mean.
struct Bands {
    count: usize,
    bit_depth: u8,
    /// The leading bands that are used, unless `is_cmyk` or `is_ycbcr`.
    channels: ChannelLayout,
    alpha_kind: AlphaKind,
    is_cmyk: bool,
    /// Whether luma and chroma are converted to RGB.
    is_ycbcr: bool,
}

fn read_orientation(decoder: &mut TiffDecoder) -> Orientation {
    find_number(decoder, Tag::Orientation)
        .and_then(|code| code.try_into().ok())
        .map_or(Orientation::UPRIGHT, Orientation)
}

pub(super) fn decode_size(bytes: &[u8]) -> Result<Size, ParseError> {
    let mut decoder = create_decoder(bytes)?;
    Ok(read_orientation(&mut decoder).apply_to_size(check_dimensions(decoder.dimensions()?)?))
}

pub(super) fn decode_raster(bytes: &[u8], max_channels: Channels) -> Result<Raster, ParseError> {
    let mut decoder = create_decoder(bytes)?;
    let size = check_dimensions(decoder.dimensions()?)?;
    let bands = describe_bands(&mut decoder, max_channels)?;
    if decoder.more_images() {
        check_single_page(create_decoder(bytes)?, size)?;
    }
    let byte_count = size.area().saturating_mul(bands.count * usize::from(bands.bit_depth).div_ceil(8));
    ensure!(
        byte_count as u64 <= MAX_DECODED_BYTES,
        "its bands have {byte_count} bytes, and the limit is {MAX_DECODED_BYTES}"
    );
    // Wider values are converted to 32 bits, and planes are interleaved.
    check_address_space(2 * byte_count)?;
    let (samples, sample_type) = read_samples(bytes, size, bands.count)?;
    let samples = match samples {
        Samples::U8(packed) if bands.bit_depth < 8 => Samples::U8(unpack_rows(&packed, size.width, bands.bit_depth)),
        Samples::U8(values) if bands.is_cmyk => {
            Samples::U8(convert_cmyk(&values, bands.count, u8::MAX, |value| value as u8))
        }
        Samples::U16(values) if bands.is_cmyk => {
            Samples::U16(convert_cmyk(&values, bands.count, u16::MAX, |value| value as u16))
        }
        Samples::U8(values) if bands.is_ycbcr => {
            Samples::U8(convert_ycbcr(&values, bands.count, u8::MAX, |value| value as u8))
        }
        Samples::U16(values) if bands.is_ycbcr => {
            Samples::U16(convert_ycbcr(&values, bands.count, u16::MAX, |value| value as u16))
        }
        Samples::U8(values) => Samples::U8(select_channels(values, &bands)),
        Samples::U16(values) => Samples::U16(select_channels(values, &bands)),
        Samples::F32(_) if bands.is_cmyk => return Err("CMYK can be read only with 8 or 16 bits".into()),
        Samples::F32(_) if bands.is_ycbcr => {
            return Err("YCbCr can be read in colour only as unsigned integers of 8 or 16 bits".into());
        }
        Samples::F32(values) => Samples::F32(select_channels(values, &bands)),
    };
    let raster = Raster { sample_type, alpha_kind: bands.alpha_kind, ..Raster::new(size, bands.channels, samples)? };
    let declaration = read_declaration(&mut decoder, &raster, bands.bit_depth);
    Ok(Raster { declaration, orientation: read_orientation(&mut decoder), ..raster })
}

fn describe_bands(decoder: &mut TiffDecoder, max_channels: Channels) -> Result<Bands, ParseError> {
    const ADVICE: &str = "convert it to grey or RGB";
    match find_number(decoder, Tag::PhotometricInterpretation) {
        Some(3) => return Err(format!("TIFF images with a palette cannot be read; {ADVICE}, or to PNG").into()),
        Some(8..=10) => return Err(format!("TIFF images in the Lab colour space cannot be read; {ADVICE}").into()),
        _ => {}
    }
    let declared_alpha = match find_number(decoder, Tag::ExtraSamples) {
        None => Some(AlphaKind::Assumed),
        Some(1) => Some(AlphaKind::Premultiplied),
        Some(2) => Some(AlphaKind::Straight),
        Some(_) => None,
    };
    let colour_type = decoder.colortype()?;
    let (count, bit_depth) =
        (find_number(decoder, Tag::SamplesPerPixel).unwrap_or(1) as usize, colour_type.bit_depth());
    let is_ycbcr = matches!(colour_type, ColorType::YCbCr(_)) && max_channels == Channels::Rgb;
    let channels = match colour_type {
        _ if is_ycbcr => ChannelLayout::Rgb,
        // The first band of YCbCr is the luma.
        ColorType::Gray(_) | ColorType::YCbCr(_) => ChannelLayout::Grey,
        ColorType::Multiband { num_samples: 2, .. } if declared_alpha.is_some() => ChannelLayout::GreyAlpha,
        ColorType::RGB(_) | ColorType::CMYK(_) => ChannelLayout::Rgb,
        ColorType::RGBA(_) => ChannelLayout::Rgba,
        ColorType::Multiband { .. } => {
            return Err(
                format!("it has {count} bands that are declared neither as colours nor as alpha; {ADVICE}").into()
            );
        }
        _ => return Err(format!("TIFF images of the colour type {colour_type:?} cannot be read; {ADVICE}").into()),
    };
    ensure!(
        matches!((bit_depth, count), (8 | 16 | 32 | 64, _) | (1 | 2 | 4, 1)),
        "TIFF images with packed samples of {bit_depth} bits cannot be read; save it with 8 or 16 bits"
    );
    let alpha_kind = declared_alpha.filter(|_| channels.has_alpha()).unwrap_or(AlphaKind::Straight);
    Ok(Bands { count, bit_depth, channels, alpha_kind, is_cmyk: matches!(colour_type, ColorType::CMYK(_)), is_ycbcr })
}

/// Fails if a later page is an image of its own, rather than a preview or a mask of the first, which has `size`.
fn check_single_page(mut decoder: TiffDecoder, size: Size) -> Result<(), ParseError> {
    const PREVIEW_OR_MASK: u32 = 0b101;
    while decoder.more_images() && decoder.next_image().is_ok() {
        let (width, height) = decoder.dimensions()?;
        let is_flagged = find_number(&mut decoder, Tag::NewSubfileType).is_some_and(|kind| kind & PREVIEW_OR_MASK != 0);
        let is_reduced = width as usize <= size.width.div_ceil(2) && height as usize <= size.height.div_ceil(2);
        ensure!(is_flagged || is_reduced, "it is a multi-page TIFF; save each page as a file, or all as one array");
    }
    Ok(())
}

/// The levels of rows that have several samples of `bit_depth` in a byte, and start on a byte.
fn unpack_rows(packed: &[u8], width: usize, bit_depth: u8) -> Vec<u8> {
    let (bit_depth, max_value) = (usize::from(bit_depth), (1 << bit_depth) - 1);
    let get_level =
        |row: &[u8], bit: usize| (row[bit / 8] >> (8 - bit_depth - bit % 8) & max_value) * (u8::MAX / max_value);
    let rows = packed.chunks_exact((width * bit_depth).div_ceil(8));
    rows.flat_map(|row| (0..width).map(move |column| get_level(row, column * bit_depth))).collect()
}

fn select_channels<T: Copy>(values: Vec<T>, bands: &Bands) -> Vec<T> {
    if bands.count == bands.channels.count() {
        return values;
    }
    values.chunks_exact(bands.count).flat_map(|pixel| &pixel[..bands.channels.count()]).copied().collect()
}

/// Some programs set these tags to each image's brightest value, so only the maximum of a bit depth counts.
fn read_declaration(decoder: &mut TiffDecoder, raster: &Raster, bit_depth: u8) -> Declaration {
    let mut find_max_value = |tag| {
        let value = match decoder.find_tag(tag).ok()?? {
            Value::List(values) => values.into_iter().next()?,
            value => value,
        };
        let max_value = match value {
            Value::Float(value) => value.into(),
            Value::Double(value) => value,
            Value::SignedShort(_) | Value::Signed(_) => value.into_i32().ok()?.into(),
            _ => value.into_u32().ok()?.into(),
        };
        let is_depth = (8..=32).any(|bits| max_value == 2_f64.powi(bits) - 1.0)
            || (max_value == 1.0 && raster.sample_type == SampleType::Float);
        let is_narrower = get_type_max(raster.sample_type).is_none_or(|type_max| max_value < type_max);
        (is_depth && is_narrower && raster.summarize_colours().max <= max_value).then_some(max_value)
    };
    let max_value = if bit_depth < 8 {
        Some(255.0)
    } else {
        [Tag::SMaxSampleValue, Tag::MaxSampleValue].into_iter().find_map(&mut find_max_value)
    };
    max_value.map_or(Declaration::None, Declaration::MaxValue)
}
