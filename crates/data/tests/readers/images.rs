use std::io::Write;

use image::{DynamicImage, ImageFormat, RgbaImage, metadata::Orientation};
use pyranet_data::{Size, read_image};

use crate::{image_writers::insert_jpeg_orientation, support::*};

#[track_caller]
fn assert_decodes_to_ramp(name: &str, bytes: &[u8], tolerance: u8) {
    let directory = TestDirectory::new();
    let image = read_image(&directory.write(name, bytes)).unwrap();
    assert_eq!(
        (image.size, directory.open(name).unwrap().train.median_size()),
        (Size::new(24, 16), Some(Size::new(24, 16))),
        "{name}"
    );
    assert!(image.pixels.iter().zip(create_ramp().as_bytes()).all(|(a, &b)| a.abs_diff(b) <= tolerance), "{name}");
}

#[test]
fn every_format_and_depth_decodes_identically_whatever_the_extension() {
    let (grey, colour, grey_16_bit) =
        (create_ramp(), DynamicImage::from(create_ramp().into_rgb8()), DynamicImage::from(create_ramp().into_luma16()));
    for format in
        [ImageFormat::Png, ImageFormat::Tiff, ImageFormat::Bmp, ImageFormat::WebP, ImageFormat::Pnm, ImageFormat::Gif]
    {
        assert_decodes_to_ramp(&format!("{format:?}.JPG"), &encode_image(&colour, format), 0);
    }
    assert_decodes_to_ramp("no extension", &encode_image(&grey_16_bit, ImageFormat::Png), 0);
    assert_decodes_to_ramp("grey.jpg", &encode_image(&grey, ImageFormat::Jpeg), 4);
    assert_decodes_to_ramp("colour.jpg", &encode_image(&colour, ImageFormat::Jpeg), 4);
    let scaled: String =
        grey.as_bytes().iter().map(|&level| format!("{}\r\n", (u32::from(level) * 1000 + 127) / 255)).collect();
    assert_decodes_to_ramp("odd.pgm", format!("P2\r\n# note\r\n16 24\r\n1000\r\n{scaled}").as_bytes(), 1);
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(&encode_image(&colour, ImageFormat::Pnm)).unwrap();
    assert_decodes_to_ramp("face.ppm.bz2", &encoder.finish().unwrap(), 0);
}

#[test]
fn every_exif_orientation_is_applied() {
    for (code, inverse) in (1..=8).zip([1, 2, 3, 4, 5, 8, 7, 6]) {
        let mut stored = create_ramp();
        stored.apply_orientation(Orientation::from_exif(inverse).unwrap());
        let jpeg = encode_image(&stored, ImageFormat::Jpeg);
        assert_decodes_to_ramp(&format!("{code}.jpg"), &insert_jpeg_orientation(&jpeg, code), 4);
    }
}

#[test]
fn transparent_pixels_are_composited_on_white() {
    let image = RgbaImage::from_raw(3, 1, vec![0, 0, 0, 0, 200, 10, 10, 0, 0, 0, 0, 128]).unwrap();
    assert_eq!(
        read_image(&TestDirectory::new().write("a.png", encode_image(&image.into(), ImageFormat::Png))).unwrap().pixels,
        [255, 255, 127]
    );
}

#[test]
fn a_truncated_or_oversized_image_is_rejected() {
    let (directory, large) =
        (TestDirectory::new(), create_ramp().resize_exact(160, 240, image::imageops::FilterType::Nearest));
    for format in [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::Pnm, ImageFormat::Bmp] {
        let bytes = encode_image(&large, format);
        assert!(read_image(&directory.write("cut", &bytes[..bytes.len() * 3 / 4])).is_err(), "{format:?}");
    }
    assert!(
        read_image(&directory.write("huge.pgm", "P5 60000 60000 255\n"))
            .unwrap_err()
            .reason
            .contains("declares 60000x60000")
    );
}
