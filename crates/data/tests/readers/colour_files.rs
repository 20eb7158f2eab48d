//! Colour in image files and their crops.

use image::{DynamicImage, ImageFormat, RgbImage, RgbaImage, metadata::Orientation};
use pyranet_data::{ChannelMode, Channels, ImageView, Listing, Size, read_image, read_image_as};

use crate::{image_writers::*, support::*};

/// Reads `bytes` both as one image and as a listing, in both modes that keep colour.
#[track_caller]
fn assert_decodes_to_rgb(name: &str, bytes: &[u8], expected: &[u8], tolerance: u8) {
    let directory = TestDirectory::new();
    let path = directory.write("image", bytes);
    for mode in [ChannelMode::Rgb, ChannelMode::Auto] {
        let image = read_image_as(&path, mode).unwrap();
        assert_eq!((image.channels, image.pixels.len()), (Channels::Rgb, expected.len()), "{name}");
        let max_error = image.pixels.iter().zip(expected).map(|(a, &b)| a.abs_diff(b)).max().unwrap();
        assert!(max_error <= tolerance, "{name}: a level differs by {max_error}");
        assert_eq!(load_listing_as(Listing::of_files([path.clone()]), image.size, mode).images.pixels(), image.pixels);
    }
}

/// Smooth enough for JPEG, with a different gradient in each channel.
fn create_colour_ramp() -> RgbImage {
    RgbImage::from_fn(16, 24, |x, y| [200 + 3 * x, 90 + 3 * y, 70 - x - 2 * y].map(|level| level as u8).into())
}

#[test]
fn every_lossless_format_keeps_each_channel() {
    use ImageFormat::{Bmp, Gif, Png, Pnm, Tiff, WebP};
    let image = DynamicImage::from(create_colour_noise(5, 7, 1));
    for (stored, formats) in [
        (image.clone(), &[Png, Tiff, Bmp, WebP, Pnm, Gif][..]),
        (image.to_rgba8().into(), &[Png, Tiff, Bmp, WebP]),
        (image.to_rgb16().into(), &[Png, Tiff]),
        (image.to_rgba16().into(), &[Png]),
        (image.to_rgb32f().into(), &[Tiff]),
    ] {
        for &format in formats {
            let name = format!("{format:?} {:?}", stored.color());
            assert_decodes_to_rgb(&name, &encode_image(&stored, format), image.as_bytes(), 0);
        }
    }
    assert_decodes_to_rgb("maxval", b"P3 1 1 1000 1000 200 0\n", &[255, 51, 0], 0);
}

#[test]
fn every_tiff_colour_space_becomes_rgb() {
    let create_page = |photometric, band_count, tags: &[(u16, u32)], bytes: &[u8]| {
        let tags = [&[(PHOTOMETRIC, photometric), (SAMPLES_PER_PIXEL, band_count)], tags].concat();
        TiffPage::new(1, 1, &tags, bytes.to_vec())
    };
    let planar = TiffPage { chunks: vec![vec![200], vec![100], vec![50]], ..create_page(2, 3, &[(284, 2)], &[]) };
    let ycbcr = create_page(6, 3, &[(YCBCR_SUBSAMPLING, 1)], &[124, 86, 182]);
    let directory = TestDirectory::new();
    let ycbcr_path = directory.write("a.tif", encode_tiff(std::slice::from_ref(&ycbcr), false));
    assert_eq!(read_image(&ycbcr_path).unwrap().pixels, [124]);
    for (name, page) in [
        ("planar", planar),
        ("YCbCr", ycbcr),
        ("CMYK", create_page(5, 4, &[], &[55, 155, 205, 0])),
        ("extra band", create_page(2, 4, &[(EXTRA_SAMPLES, 0)], &[200, 100, 50, 9])),
        ("premultiplied", create_page(2, 4, &[(EXTRA_SAMPLES, 1)], &[165, 65, 15, 220])),
    ] {
        assert_decodes_to_rgb(name, &encode_tiff(&[page], false), &[200, 100, 50], 0);
    }
}

#[test]
fn a_jpeg_keeps_its_colour_in_every_orientation() {
    for (code, inverse) in (1..=8).zip([1, 2, 3, 4, 5, 8, 7, 6]) {
        let mut stored = DynamicImage::from(create_colour_ramp());
        stored.apply_orientation(Orientation::from_exif(inverse).unwrap());
        let jpeg = insert_jpeg_orientation(&encode_image(&stored, ImageFormat::Jpeg), code);
        assert_decodes_to_rgb(&format!("orientation {code}"), &jpeg, &create_colour_ramp(), 8);
    }
}

#[test]
fn colours_are_composited_over_the_background_of_the_grey_image() {
    for (name, pixels, expected) in [
        ("white", [9, 9, 200, 0, 255, 0, 102, 51], [255, 255, 255, 255, 204, 224]),
        ("black", [9, 9, 200, 0, 255, 230, 180, 255], [0, 0, 0, 255, 230, 180]),
        ("unused alpha", [9, 9, 200, 0, 255, 0, 102, 0], [9, 9, 200, 255, 0, 102]),
    ] {
        let image = RgbaImage::from_raw(2, 1, pixels.into()).unwrap();
        assert_decodes_to_rgb(name, &encode_image(&image.into(), ImageFormat::Png), &expected, 0);
    }
}

#[test]
fn a_file_without_colour_is_grey_in_auto_mode_and_replicated_in_rgb_mode() {
    let directory = TestDirectory::new();
    for stored in [create_ramp(), create_ramp().into_rgb8().into()] {
        for format in [ImageFormat::Png, ImageFormat::Jpeg] {
            let path = directory.write("image", encode_image(&stored, format));
            let grey = read_image(&path).unwrap();
            assert_eq!(grey.as_view(), ImageView::grey(&grey.pixels, grey.size));
            assert_eq!(read_image_as(&path, ChannelMode::Auto).unwrap(), grey);
            assert_eq!(read_image_as(&path, ChannelMode::Rgb).unwrap().pixels, replicate_levels(&grey.pixels));
        }
    }
}

#[test]
fn each_channel_is_cropped_and_resized_as_a_grey_image_is() {
    let (directory, image) = (TestDirectory::new(), create_colour_noise(40, 150, 2));
    let write_manifest = |name: &str| {
        let header = "path,x,y,width,height,left_eye_x,left_eye_y,right_eye_x,right_eye_y";
        directory.write("m.csv", format!("{header}\n{name},,,,,,,,\n{name},103,5,20,30,,,,\n{name},,,,,20,14,32,17"));
    };
    directory.write("colour.png", encode_image(&image.clone().into(), ImageFormat::Png));
    for size in [Size::new(7, 9), Size::new(40, 64), Size::new(55, 150)] {
        write_manifest("colour.png");
        let data = load_listing_as(directory.open("m.csv").unwrap().train, size, ChannelMode::Rgb);
        for channel in 0..3 {
            let select_channel = |pixels: &[u8]| pixels.iter().skip(channel).step_by(3).copied().collect::<Vec<_>>();
            directory.write("plane.pgm", [&b"P5 150 40 255\n"[..], &select_channel(&image)].concat());
            write_manifest("plane.pgm");
            let expected = load_listing_as(directory.open("m.csv").unwrap().train, size, ChannelMode::Grey);
            assert_eq!(select_channel(data.images.pixels()), expected.images.pixels(), "{size}, channel {channel}");
        }
    }
}
