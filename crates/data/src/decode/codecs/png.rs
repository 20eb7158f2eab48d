//! PNG, through the `png` crate, which also gives `sBIT` and the metadata after the pixels.

use std::io::Cursor;

use png::{BitDepth, ColorType, Decoder, Info, Limits, Reader, Transformations};
use pyranet_kernels::Size;

use super::common::{MAX_DECODED_BYTES, check_address_space, check_dimensions, parse_orientation};
use crate::{
    decode::raster::{Orientation, Raster, Samples},
    error::ParseError,
    levels::ChannelLayout,
    value_range::Declaration,
};

type PngReader<'a> = Reader<Cursor<&'a [u8]>>;

fn create_reader(bytes: &[u8]) -> Result<(PngReader<'_>, Size), ParseError> {
    let limits = Limits { bytes: usize::try_from(MAX_DECODED_BYTES).unwrap_or(usize::MAX) };
    let mut decoder = Decoder::new_with_limits(Cursor::new(bytes), limits);
    let size = check_dimensions(decoder.read_header_info()?.size())?;
    decoder.set_transformations(Transformations::EXPAND);
    Ok((decoder.read_info()?, size))
}

/// ImageMagick and ExifTool have written EXIF as text: a line with its name, one with its length, and hexadecimal.
fn find_exif_in_text(info: &Info) -> Option<Vec<u8>> {
    const MAX_TEXT_BYTES: usize = 1 << 20;
    let is_exif = |keyword: &str| ["Raw profile type exif", "Raw profile type APP1"].contains(&keyword);
    let text = match info.uncompressed_latin1_text.iter().find(|chunk| is_exif(&chunk.keyword)) {
        Some(chunk) => chunk.text.clone(),
        None => {
            let mut chunk = info.compressed_latin1_text.iter().find(|chunk| is_exif(&chunk.keyword))?.clone();
            chunk.decompress_text_with_limit(MAX_TEXT_BYTES).ok()?;
            chunk.get_text().ok()?
        }
    };
    hex::decode(text.split_whitespace().skip(2).collect::<String>()).ok()
}

fn read_orientation(reader: &mut PngReader<'_>) -> Orientation {
    // The metadata may follow the pixels. Damage there does not affect them.
    let _outcome = reader.finish();
    match &reader.info().exif_metadata {
        Some(exif) => parse_orientation(Some(exif)),
        None => parse_orientation(find_exif_in_text(reader.info()).as_deref()),
    }
}

pub(super) fn decode_size(bytes: &[u8]) -> Result<Size, ParseError> {
    let (mut reader, size) = create_reader(bytes)?;
    Ok(read_orientation(&mut reader).apply_to_size(size))
}

pub(super) fn decode_raster(bytes: &[u8]) -> Result<Raster, ParseError> {
    let (mut reader, size) = create_reader(bytes)?;
    let (colour_type, bit_depth) = reader.output_color_type();
    let channels = match colour_type {
        ColorType::Grayscale => ChannelLayout::Grey,
        ColorType::GrayscaleAlpha => ChannelLayout::GreyAlpha,
        ColorType::Rgb | ColorType::Indexed => ChannelLayout::Rgb,
        ColorType::Rgba => ChannelLayout::Rgba,
    };
    let byte_count = reader.output_buffer_size().ok_or("the image is too large for this machine")?;
    let is_16_bit = bit_depth == BitDepth::Sixteen;
    check_address_space(byte_count.saturating_add(if is_16_bit { byte_count } else { size.area() }))?;
    let mut buffer = vec![0; byte_count];
    reader.next_frame(&mut buffer)?;

    // Fewer bits in an 8-bit file, as in a screenshot of RGB565, are always scaled.
    let significant_bits =
        reader.info().sbit.as_deref().and_then(|bits| bits.iter().take(channels.count_colours()).max());
    let declaration = match significant_bits {
        Some(&bits @ 1..=14) if is_16_bit => Declaration::SignificantMax(((1_u16 << bits) - 1).into()),
        _ => Declaration::None,
    };
    let samples = if is_16_bit {
        Samples::U16(buffer.as_chunks().0.iter().map(|&bytes| u16::from_be_bytes(bytes)).collect())
    } else {
        Samples::U8(buffer)
    };
    Ok(Raster { declaration, orientation: read_orientation(&mut reader), ..Raster::new(size, channels, samples)? })
}
