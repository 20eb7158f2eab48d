//! Reading all bands of a TIFF image, interleaved.

use std::io::Cursor;

use pyranet_kernels::{Size, image::SampleType};
use tiff::{
    decoder::{Decoder, DecodingResult, Limits},
    tags::{ByteOrder, PhotometricInterpretation, Tag},
};

use crate::{
    decode::{codecs::common::MAX_DECODED_BYTES, raster::Samples},
    error::ParseError,
};

pub(super) type TiffDecoder<'a> = Decoder<Cursor<&'a [u8]>>;

pub(super) fn create_decoder(bytes: &[u8]) -> Result<TiffDecoder<'_>, ParseError> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = usize::try_from(MAX_DECODED_BYTES).unwrap_or(usize::MAX);
    limits.intermediate_buffer_size = limits.decoding_buffer_size;
    Ok(Decoder::new(Cursor::new(bytes))?.with_limits(limits))
}

pub(super) fn find_number(decoder: &mut TiffDecoder, tag: Tag) -> Option<u32> {
    decoder.find_tag_unsigned_vec(tag).ok()??.first().copied()
}

/// The samples of the file `bytes`, whose image has `size` and `band_count` bands.
pub(super) fn read_samples(bytes: &[u8], size: Size, band_count: usize) -> Result<(Samples, SampleType), ParseError> {
    let mut decoder = create_decoder(bytes)?;
    if band_count > 1 && find_number(&mut decoder, Tag::PlanarConfiguration) == Some(2) {
        return read_planes(&mut decoder, size, band_count);
    }
    if band_count > usize::from(decoder.colortype()?.num_samples()) {
        // The decoder drops bands that are not colours, and then misplaces tiles and misapplies the predictor.
        let relabelled = label_as_grey_bands(bytes, &mut decoder).ok_or("its colour space cannot be found")?;
        return Ok(convert_samples(create_decoder(&relabelled)?.read_image()?));
    }
    Ok(convert_samples(decoder.read_image()?))
}

/// A copy of the file `bytes` whose first image declares no colours, so that the decoder returns all its bands.
fn label_as_grey_bands(bytes: &[u8], decoder: &mut TiffDecoder) -> Option<Vec<u8>> {
    let is_big_endian = decoder.byte_order() == ByteOrder::BigEndian;
    let encode_short = |value: u16| if is_big_endian { value.to_be_bytes() } else { value.to_le_bytes() };
    let is_big_tiff = bytes.get(2..4)? == encode_short(43);
    let (count_len, entry_len, value_offset) = if is_big_tiff { (8, 20, 12) } else { (2, 12, 8) };
    let mut copy = bytes.to_vec();
    let directory = copy.get_mut(usize::try_from(decoder.ifd_pointer()?.0).ok()?..)?;
    let tag = encode_short(Tag::PhotometricInterpretation.to_u16());
    let entry = directory.get_mut(count_len..)?.chunks_exact_mut(entry_len).find(|entry| entry.starts_with(&tag))?;
    entry[value_offset..][..2].copy_from_slice(&encode_short(PhotometricInterpretation::BlackIsZero.to_u16()));
    Some(copy)
}

fn convert_samples(result: DecodingResult) -> (Samples, SampleType) {
    fn convert_values<T>(values: Vec<T>, convert: impl Fn(T) -> f32) -> Samples {
        Samples::F32(values.into_iter().map(convert).collect())
    }
    match result {
        DecodingResult::U8(values) => (Samples::U8(values), SampleType::Uint8),
        DecodingResult::U16(values) => (Samples::U16(values), SampleType::Uint16),
        DecodingResult::I16(values) => (convert_values(values, f32::from), SampleType::Int16),
        DecodingResult::I8(values) => (convert_values(values, f32::from), SampleType::Integer),
        DecodingResult::U32(values) => (convert_values(values, |value| value as f32), SampleType::Integer),
        DecodingResult::I32(values) => (convert_values(values, |value| value as f32), SampleType::Integer),
        DecodingResult::U64(values) => (convert_values(values, |value| value as f32), SampleType::Integer),
        DecodingResult::I64(values) => (convert_values(values, |value| value as f32), SampleType::Integer),
        DecodingResult::F16(values) => (convert_values(values, f32::from), SampleType::Float),
        DecodingResult::F32(values) => (Samples::F32(values), SampleType::Float),
        DecodingResult::F64(values) => (convert_values(values, |value| value as f32), SampleType::Float),
    }
}

/// Interleaves the planes. They are read chunk by chunk, because `read_image_to_buffer` lets the
/// padding of a plane's last tiles overwrite the next plane.
fn read_planes(decoder: &mut TiffDecoder, size: Size, plane_count: usize) -> Result<(Samples, SampleType), ParseError> {
    let (chunk_width, chunk_height) = decoder.chunk_dimensions();
    let (chunk_width, chunk_height) = (chunk_width as usize, chunk_height as usize);
    let (chunks_across, chunks_down) = (size.width.div_ceil(chunk_width), size.height.div_ceil(chunk_height));
    let (mut samples, sample_type) = convert_samples(decoder.read_chunk(0)?);
    for (chunk_index, (plane, down, across)) in
        itertools::iproduct!(0..plane_count, 0..chunks_down, 0..chunks_across).enumerate()
    {
        let (top, left) = (down * chunk_height, across * chunk_width);
        let chunk_size = Size::new(chunk_height.min(size.height - top), chunk_width.min(size.width - left));
        let target = ChunkTarget { size, plane_count, plane, top, left, chunk_size };
        match (&mut samples, convert_samples(decoder.read_chunk(chunk_index.try_into()?)?).0) {
            (Samples::U8(values), Samples::U8(chunk)) => target.copy_chunk(&chunk, values),
            (Samples::U16(values), Samples::U16(chunk)) => target.copy_chunk(&chunk, values),
            (Samples::F32(values), Samples::F32(chunk)) => target.copy_chunk(&chunk, values),
            _ => return Err("its planes have different sample types".into()),
        }
    }
    Ok((samples, sample_type))
}

/// Where a strip or tile of one plane belongs in an interleaved image of `size`.
struct ChunkTarget {
    size: Size,
    plane_count: usize,
    plane: usize,
    top: usize,
    left: usize,
    chunk_size: Size,
}

impl ChunkTarget {
    fn copy_chunk<T: Copy + Default>(&self, chunk: &[T], image: &mut Vec<T>) {
        image.resize(self.size.area() * self.plane_count, T::default());
        for (row, values) in chunk.chunks(self.chunk_size.width).take(self.chunk_size.height).enumerate() {
            let start = ((self.top + row) * self.size.width + self.left) * self.plane_count + self.plane;
            for (output, &value) in image[start..].iter_mut().step_by(self.plane_count).zip(values) {
                *output = value;
            }
        }
    }
}
