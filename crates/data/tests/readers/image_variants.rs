//! The variants of each image format, and damaged files.

use image::{DynamicImage, GrayAlphaImage, GrayImage, ImageFormat};
use pyranet_data::{DecodedImage, Size, read_image};

use crate::{image_writers::*, support::*};

const RGB: [(u16, u32); 2] = [(PHOTOMETRIC, 2), (SAMPLES_PER_PIXEL, 3)];
/// Orientation 6: the stored image is turned a quarter clockwise.
const EXIF: &[u8] = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";

fn decode_bytes(bytes: &[u8]) -> Result<DecodedImage, String> {
    read_image(&TestDirectory::new().write("image", bytes)).map_err(|error| error.reason)
}

/// A TIFF of one row of two pixels.
fn decode_pair(tags: &[(u16, u32)], bytes: &[u8]) -> Result<Vec<u8>, String> {
    Ok(decode_bytes(&encode_tiff(&[TiffPage::new(1, 2, tags, bytes.to_vec())], false))?.pixels)
}

#[test]
fn tiff_samples_of_every_type_give_the_same_levels() {
    for (bit_depth, format, bytes) in [
        (2, 1, vec![0b0111_0000]),
        (4, 1, vec![0x5f]),
        (16, 2, [10922_i16, 32767].map(i16::to_le_bytes).concat()),
        (32, 2, [85_i32, 255].map(i32::to_le_bytes).concat()),
        (16, 3, vec![0x55, 0x35, 0x00, 0x3c]),
        (32, 3, [1.0_f32 / 3.0, 1.0].map(f32::to_le_bytes).concat()),
        (64, 3, [85.0_f64, 255.0].map(f64::to_le_bytes).concat()),
    ] {
        assert_eq!(
            decode_pair(&[(BITS_PER_SAMPLE, bit_depth), (SAMPLE_FORMAT, format)], &bytes),
            Ok(vec![85, 255]),
            "{bit_depth}"
        );
    }
    assert_eq!(decode_pair(&[(BITS_PER_SAMPLE, 1), (PHOTOMETRIC, 0)], &[0b1000_0000]), Ok(vec![0, 255]));
    assert_eq!(
        decode_pair(&[(PHOTOMETRIC, 5), (SAMPLES_PER_PIXEL, 4)], &[170, 170, 170, 0, 0, 0, 0, 255]),
        Ok(vec![85, 0])
    );
    assert_eq!(decode_bytes(&encode_tiff(&[TiffPage::new(1, 2, &[], [85, 255])], true)).unwrap().pixels, [85, 255]);
}

#[test]
fn planar_strips_and_padded_tiles_equal_interleaved_pixels() {
    let get_level = |plane: u32, row: u32, column: u32| (plane * 70 + row * 5 + column * 2) as u8;
    let pixels = itertools::iproduct!(0..20, 0..18, 0..3).map(|(row, column, plane)| get_level(plane, row, column));
    let expected = decode_bytes(&encode_tiff(&[TiffPage::new(20, 18, &RGB, pixels)], false)).unwrap();
    let create_chunk = |plane, rows: std::ops::Range<u32>, columns: std::ops::Range<u32>| {
        itertools::iproduct!(rows, columns).map(|(row, column)| get_level(plane, row, column)).collect()
    };
    let strips = itertools::iproduct!(0..3, [0..16, 16..20]).map(|(plane, rows)| create_chunk(plane, rows, 0..18));
    let tiles = itertools::iproduct!(0..3, [0..16, 16..32], [0..16, 16..32])
        .map(|(plane, rows, columns)| create_chunk(plane, rows, columns));
    for (layout, chunks) in [(&[(278, 16)][..], strips.collect()), (&[(322, 16), (323, 16)], tiles.collect())] {
        let page = TiffPage { chunks, ..TiffPage::new(20, 18, &[&RGB, &[(284, 2)][..], layout].concat(), []) };
        assert_eq!(decode_bytes(&encode_tiff(&[page], false)).unwrap(), expected);
    }
}

#[test]
fn an_extra_tiff_band_is_alpha_only_if_the_file_says_so() {
    let decode_grey = |kind, bytes: [u8; 4]| decode_pair(&[(SAMPLES_PER_PIXEL, 2), (EXTRA_SAMPLES, kind)], &bytes);
    assert_eq!(decode_grey(2, [100, 51, 9, 255]), Ok(vec![224, 9]));
    assert_eq!(decode_grey(1, [20, 51, 9, 255]), Ok(vec![224, 9]));
    assert!(decode_grey(0, [20, 51, 9, 255]).unwrap_err().contains("2 bands"));

    let decode_colour = |extra: &[(u16, u32)], level, [first, second]: [u8; 2]| {
        decode_pair(
            &[&[(PHOTOMETRIC, 2), (SAMPLES_PER_PIXEL, 4)], extra].concat(),
            &[level, level, level, first, 9, 9, 9, second],
        )
    };
    assert_eq!(decode_colour(&[(EXTRA_SAMPLES, 2)], 100, [51, 255]), Ok(vec![224, 9]));
    assert_eq!(decode_colour(&[(EXTRA_SAMPLES, 1)], 20, [51, 255]), Ok(vec![224, 9]));
    assert_eq!(decode_colour(&[(EXTRA_SAMPLES, 0)], 100, [51, 255]), Ok(vec![100, 9]));
    assert_eq!(decode_colour(&[], 100, [0, 255]), Ok(vec![255, 9]));
    assert!(decode_colour(&[], 100, [51, 90]).unwrap_err().contains("not declared to be alpha"));
}

#[test]
fn a_band_that_is_not_alpha_is_dropped_from_tiles_and_under_a_predictor() {
    let tags = [(PHOTOMETRIC, 2), (SAMPLES_PER_PIXEL, 4), (EXTRA_SAMPLES, 0)];
    let differences = TiffPage::new(1, 3, &[&tags[..], &[(317, 2)]].concat(), [[10, 10, 10, 99]; 3].concat());
    let create_tile = |first, second| vec![first, first, first, 99, second, second, second, 99];
    let tiles = TiffPage {
        chunks: vec![create_tile(10, 20), create_tile(30, 0)],
        ..TiffPage::new(1, 3, &[&tags[..], &[(322, 2), (323, 1)]].concat(), [])
    };
    for (page, is_big) in [(differences, false), (tiles, true)] {
        assert_eq!(decode_bytes(&encode_tiff(&[page], is_big)).unwrap().pixels, [10, 20, 30]);
    }
}

#[test]
fn tiff_variants_without_a_decoder_are_refused_by_name() {
    assert!(decode_pair(&[(PHOTOMETRIC, 3)], &[0, 1]).unwrap_err().contains("palette"));
    assert!(decode_pair(&[(PHOTOMETRIC, 8), (SAMPLES_PER_PIXEL, 3)], &[0; 6]).unwrap_err().contains("Lab"));
    assert!(decode_pair(&[(BITS_PER_SAMPLE, 12)], &[0; 3]).unwrap_err().contains("12 bits"));

    let page = TiffPage::new(2, 2, &[], [1, 2, 3, 4]);
    assert!(decode_bytes(&encode_tiff(&[page.clone(), page.clone()], false)).unwrap_err().contains("multi-page"));
    for preview in [TiffPage::new(1, 1, &[], [9]), TiffPage::new(2, 2, &[(254, 1)], [9; 4])] {
        assert_eq!(decode_bytes(&encode_tiff(&[page.clone(), preview], false)).unwrap().pixels, [1, 2, 3, 4]);
    }
}

#[test]
fn orientation_is_found_wherever_png_webp_and_tiff_store_it() {
    let stored = DynamicImage::from(GrayImage::from_raw(3, 2, vec![1, 2, 3, 4, 5, 6]).unwrap());
    let (png, prefixed) = (encode_image(&stored, ImageFormat::Png), [b"Exif\0\0", EXIF].concat());
    let text = format!("Raw profile type exif\0\nexif\n  {}\n{}\n", prefixed.len(), hex::encode(&prefixed));
    let create_webp = |exif: &[u8]| {
        let mut bytes = Vec::new();
        let mut encoder = image::codecs::webp::WebPEncoder::new_lossless(&mut bytes);
        image::ImageEncoder::set_exif_metadata(&mut encoder, exif.to_vec()).unwrap();
        stored.write_with_encoder(encoder).unwrap();
        bytes
    };
    let files = [
        insert_png_chunk(&png, b"eXIf", EXIF, false),
        insert_png_chunk(&png, b"eXIf", &prefixed, true),
        insert_png_chunk(&png, b"tEXt", text.as_bytes(), true),
        create_webp(EXIF),
        create_webp(&prefixed),
        encode_tiff(&[TiffPage::new(2, 3, &[(274, 6)], 1..=6)], false),
    ];
    for (index, file) in files.iter().enumerate() {
        let directory = TestDirectory::new();
        directory.write("a.png", file);
        let images = directory.load("a.png").images;
        assert_eq!((images.size(), images.pixels()), (Size::new(3, 2), &[4, 1, 5, 2, 6, 3][..]), "file {index}");
    }
}

#[test]
fn a_drawing_on_a_transparent_background_stays_visible() {
    let decode_pixels = |pixels: [[u8; 2]; 4]| {
        let image = GrayAlphaImage::from_raw(4, 1, pixels.concat()).unwrap();
        decode_bytes(&encode_image(&image.into(), ImageFormat::Png)).unwrap().pixels
    };
    assert_eq!(decode_pixels([[0, 0], [255, 255], [255, 128], [255, 0]]), [0, 255, 128, 0]);
    assert_eq!(decode_pixels([[0, 0], [0, 255], [0, 128], [255, 0]]), [255, 0, 127, 255]);
    // It has dark details, which show on white.
    assert_eq!(decode_pixels([[0, 0], [255, 255], [255, 255], [100, 255]]), [255, 255, 255, 100]);
    assert_eq!(decode_pixels([[10, 0], [20, 0], [30, 0], [40, 0]]), [10, 20, 30, 40]);
    assert_eq!(decode_pixels([[0, 0]; 4]), [255; 4]);
}

#[test]
fn a_jpeg_may_lack_its_end_marker_but_not_its_data() {
    let noise = GrayImage::from_fn(48, 48, |x, y| [((x * x * 7 + y * y * 13 + x * y) % 256) as u8].into());
    for whole in [encode_image(&noise.into(), ImageFormat::Jpeg), include_bytes!("progressive.jpg").to_vec()] {
        let expected = decode_bytes(&whole).unwrap();
        let (data, end_marker) = whole.split_at(whole.len() - 2);
        for file in
            [data.to_vec(), [data, &[0xff]].concat(), [data, &[0; 500]].concat(), [&whole, &b"trailer"[..]].concat()]
        {
            assert_eq!(decode_bytes(&file).as_ref(), Ok(&expected));
        }
        let half = &data[..data.len() / 2];
        for (index, file) in
            [half, &[half, end_marker].concat(), &[half, &vec![0; 4 * half.len()]].concat(), &data[..data.len() - 40]]
                .iter()
                .enumerate()
        {
            assert!(decode_bytes(file).is_err_and(|reason| reason.contains("truncated")), "file {index}");
        }
    }
}
