//! Writers of the TIFF and PNG variants that the `image` crate does not write.

use std::collections::BTreeMap;

pub const BITS_PER_SAMPLE: u16 = 258;
pub const PHOTOMETRIC: u16 = 262;
pub const SAMPLES_PER_PIXEL: u16 = 277;
pub const EXTRA_SAMPLES: u16 = 338;
pub const SAMPLE_FORMAT: u16 = 339;
/// Its value is written twice: for columns and for rows.
pub const YCBCR_SUBSAMPLING: u16 = 530;

const SHORT_TYPE: u8 = 3;
const LONG_TYPE: u8 = 4;

/// An uncompressed image of a TIFF file. `tags` override those of 8-bit grey, and `chunks` are its strips or tiles.
#[derive(Clone)]
pub struct TiffPage {
    pub tags: Vec<(u16, u32)>,
    pub chunks: Vec<Vec<u8>>,
}

impl TiffPage {
    pub fn new(height: u32, width: u32, tags: &[(u16, u32)], bytes: impl IntoIterator<Item = u8>) -> Self {
        Self { tags: [&[(256, width), (257, height)], tags].concat(), chunks: vec![bytes.into_iter().collect()] }
    }
}

pub fn encode_tiff(pages: &[TiffPage], is_big: bool) -> Vec<u8> {
    let word_len = if is_big { 8 } else { 4 };
    let encode_word = |value: usize| value.to_le_bytes()[..word_len].to_vec();
    let mut file = if is_big { b"II+\0\x08\0\0\0".to_vec() } else { b"II*\0".to_vec() };
    let mut link_offset = file.len();
    file.extend(encode_word(0));
    for page in pages {
        let tags = [(BITS_PER_SAMPLE, 8), (PHOTOMETRIC, 1)].iter().chain(&page.tags);
        let mut tags: BTreeMap<_, _> = tags.map(|&(tag, value)| (tag, vec![value])).collect();
        let (offsets_tag, lens_tag) = if tags.contains_key(&322) { (324, 325) } else { (273, 279) };
        for chunk in &page.chunks {
            tags.entry(offsets_tag).or_default().push(file.len() as u32);
            tags.entry(lens_tag).or_default().push(chunk.len() as u32);
            file.extend(chunk);
        }
        let mut directory = tags.len().to_le_bytes()[..if is_big { 8 } else { 2 }].to_vec();
        for (tag, values) in tags {
            let mut bytes: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            if bytes.len() > word_len {
                let offset = encode_word(file.len());
                file.extend(std::mem::replace(&mut bytes, offset));
            }
            bytes.resize(word_len, 0);
            let data_type = if matches!(values[..], [0..=0xffff]) { SHORT_TYPE } else { LONG_TYPE };
            let (values, bytes) = match tag {
                YCBCR_SUBSAMPLING => (values.repeat(2), [&bytes[..2], &bytes[..2], &bytes[4..]].concat()),
                _ => (values, bytes),
            };
            directory.extend([&tag.to_le_bytes()[..], &[data_type, 0], &encode_word(values.len()), &bytes].concat());
        }
        let directory_offset = encode_word(file.len());
        file[link_offset..][..word_len].copy_from_slice(&directory_offset);
        file.extend(directory);
        link_offset = file.len();
        file.extend(encode_word(0));
    }
    file
}

/// Inserts a chunk after the header of `png` or, if `is_trailing`, after its pixels.
pub fn insert_png_chunk(png: &[u8], kind: &[u8; 4], data: &[u8], is_trailing: bool) -> Vec<u8> {
    let content = [kind, data].concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&content);
    let (before, after) = png.split_at(if is_trailing { png.len() - 12 } else { 33 });
    [before, &(data.len() as u32).to_be_bytes(), &content, &checksum.sum().to_be_bytes(), after].concat()
}

/// Inserts an EXIF segment with the orientation `code` at the start of `jpeg`.
pub fn insert_jpeg_orientation(jpeg: &[u8], code: u8) -> Vec<u8> {
    let exif = b"\xff\xe1\x00\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
    [&jpeg[..2], exif, &[code], &[0; 6], &jpeg[2..]].concat()
}

/// A 16-bit grey PNG of one row.
pub fn encode_png_16(values: &[u16]) -> Vec<u8> {
    let image = image::ImageBuffer::<image::Luma<u16>, _>::from_raw(values.len() as u32, 1, values.to_vec()).unwrap();
    crate::support::encode_image(&image.into(), image::ImageFormat::Png)
}

/// A float TIFF of one row.
pub fn encode_float_tiff(values: &[f32]) -> Vec<u8> {
    let bytes = values.iter().flat_map(|value| value.to_le_bytes());
    encode_tiff(&[TiffPage::new(1, values.len() as u32, &[(BITS_PER_SAMPLE, 32), (SAMPLE_FORMAT, 3)], bytes)], false)
}
