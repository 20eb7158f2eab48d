//! Which pixel value means white. Every image here has one row of two pixels.

use image::{GrayImage, ImageFormat};
use pyranet_data::{Dataset, Listing, Options, SampleType, Size, Source, ValueRange};

use crate::{image_writers::*, mat_writer::*, support::*};

const UINT16_12_BITS: ValueRange = ValueRange { sample_type: SampleType::Uint16, max_value: 4095.0, clips: false };

/// `recorded` are the ranges of a model that the images are read for; `None` is for training.
fn load_for(mut listing: Listing, recorded: Option<&[ValueRange]>) -> Result<Dataset, String> {
    if let Some(recorded) = recorded {
        listing.set_model_ranges(recorded, false);
    }
    let (data, unreadable) = listing.load(Size::new(1, 2), &|| ()).map_err(|error| error.reason)?;
    unreadable.into_iter().next().map_or(Ok(data), |error| Err(error.reason))
}

fn read_files(files: &[Vec<u8>], max_value: Option<f64>, recorded: Option<&[ValueRange]>) -> Result<Vec<u8>, String> {
    let directory = TestDirectory::new();
    let mut listing =
        Listing::of_files(files.iter().zip(0..).map(|(file, index)| directory.write(&format!("{index}"), file)));
    listing.set_max_value(max_value);
    Ok(load_for(listing, recorded)?.images.into_pixels())
}

fn read_array(
    name: &str,
    file: Vec<u8>,
    max_value: Option<f64>,
    recorded: Option<&[ValueRange]>,
) -> Result<Vec<u8>, String> {
    let (directory, options) = (TestDirectory::new(), Options { max_value, ..Options::default() });
    let source = Source::open(directory.write(name, file), &options).map_err(|error| error.reason)?;
    Ok(load_for(source.train, recorded)?.images.into_pixels())
}

fn encode_floats(values: [f32; 2]) -> Vec<u8> {
    encode_npy("<f4", &[1, 1, 2], values.into_iter().flat_map(f32::to_le_bytes))
}

fn encode_words(kind: &str, values: [u16; 2]) -> Vec<u8> {
    encode_npy(kind, &[1, 1, 2], values.into_iter().flat_map(u16::to_le_bytes))
}

fn encode_png_8(levels: [u8; 2]) -> Vec<u8> {
    encode_image(&GrayImage::from_raw(2, 1, levels.into()).unwrap().into(), ImageFormat::Png)
}

#[track_caller]
fn assert_ambiguous(outcome: Result<Vec<u8>, String>, cause: &str) {
    let reason = outcome.unwrap_err();
    assert!(reason.contains(cause) && reason.contains("option `max-value`"), "{reason}");
}

#[test]
fn training_infers_the_bit_depth_from_the_brightest_file() {
    for max in [255, 1023, 4095, 16383, 65535] {
        let files = [encode_png_16(&[0, max / 5]), encode_png_8([3, 9]), encode_png_16(&[max / 3, max - max / 5])];
        assert_eq!(read_files(&files, None, None), Ok(vec![0, 51, 3, 9, 85, 204]), "{max}");
    }
}

#[test]
fn all_splits_have_one_range_whichever_is_loaded() {
    let directory = TestDirectory::new();
    directory.write("files/train/a/0.png", encode_png_16(&[0, 819]));
    directory.write("files/test/a/0.png", encode_png_16(&[0, 4095]));
    let arrays = [("x_train", encode_words("<u2", [0, 819])), ("x_test", encode_words("<u2", [0, 4095]))];
    directory.write("a.npz", encode_npz(&arrays));
    for name in ["files", "a.npz"] {
        let data = directory.load(name);
        assert_eq!(data.images.pixels(), [0, 51]);
        assert_eq!(data.value_ranges.to_string(), "uint16 0-4095 (inferred from the data)");
        let mut recorded = Vec::new();
        data.value_ranges.record_in(&mut recorded);
        assert_eq!(recorded, [UINT16_12_BITS]);
    }
}

#[test]
fn a_stream_gives_the_same_levels_at_any_batch_size() {
    let directory = TestDirectory::new();
    directory.write("0.png", encode_png_16(&[0, 2570]));
    directory.write("1.png", encode_png_16(&[0, 65535]));
    for batch_size in [1, 2] {
        let batches = Source::stream(&directory.get_path(""), &Options::default(), batch_size).unwrap();
        let levels = batches.flat_map(|batch| load_for(batch.unwrap(), Some(&[])).unwrap().images.into_pixels());
        assert_eq!(levels.collect::<Vec<_>>(), [0, 10, 0, 255]);
    }
}

#[test]
fn a_model_applies_its_range_and_otherwise_needs_over_14_bits() {
    let dark = [encode_png_16(&[0, 819])];
    assert_eq!(read_files(&dark, None, Some(&[UINT16_12_BITS])), Ok(vec![0, 51]));
    assert_eq!(read_files(&[encode_png_8([0, 51])], None, Some(&[UINT16_12_BITS])), Ok(vec![0, 51]));
    assert_ambiguous(read_files(&[encode_png_16(&[0, 5000])], None, Some(&[UINT16_12_BITS])), "reach 5000");
    assert_ambiguous(read_files(&dark, None, Some(&[])), "reach only 819");
    assert_ambiguous(read_files(&[encode_png_16(&[0, 16383])], None, Some(&[])), "reach only 16383");
    assert_eq!(read_files(&[encode_png_16(&[0, 16384])], None, Some(&[])), Ok(vec![0, 64]));

    let read_words =
        |kind, values| read_array("a.npz", encode_npz(&[("images", encode_words(kind, values))]), None, Some(&[]));
    assert_ambiguous(read_words("<u2", [0, 4095]), "reach only 4095");
    assert_eq!(read_words("<u2", [7, 200]), Ok(vec![7, 200]));
    assert_eq!(read_words("<i2", [0, 32767]), Ok(vec![0, 255]));
}

#[test]
fn the_setting_wins_and_clips_but_spares_files_that_cannot_hold_it() {
    let files = [encode_png_16(&[200, 1200]), encode_png_8([3, 9]), b"P2 2 1 500 100 500 ".to_vec()];
    assert_eq!(read_files(&files, Some(1000.0), Some(&[UINT16_12_BITS])), Ok(vec![51, 255, 3, 9, 51, 255]));
    assert_eq!(read_files(&files[2..], Some(250.0), None), Ok(vec![102, 255]));
    assert_eq!(read_files(&[encode_png_8([4, 16])], Some(16.0), None), Ok(vec![64, 255]));
    assert_ambiguous(read_files(&files[..1], Some(100.0), None), "nearly all are above");
    assert_ambiguous(read_files(&files, Some(f64::NAN), None), "must be above 0");
}

#[test]
fn a_maximum_that_the_file_declares_wins() {
    let declare_bits = |values: &[u16]| insert_png_chunk(&encode_png_16(values), b"sBIT", &[10], false);
    let declare_tag =
        |tag, max| encode_tiff(&[TiffPage::new(1, 2, &[(BITS_PER_SAMPLE, 16), (tag, max)], [0, 0, 205, 0])], false);
    for file in
        [b"P2 2 1 1023 0 205 ".to_vec(), declare_bits(&[0, 205]), declare_tag(281, 1023), declare_tag(341, 1023)]
    {
        for recorded in [None, Some(&[][..]), Some(&[UINT16_12_BITS])] {
            assert_eq!(read_files(std::slice::from_ref(&file), None, recorded), Ok(vec![0, 51]));
        }
    }
    // These follow the standard, and scale their 10 bits to 16.
    assert_eq!(read_files(&[declare_bits(&[0, 514]), declare_bits(&[0, 65535])], None, None), Ok(vec![0, 2, 0, 255]));
    // Neither the brightest value of an image nor the largest of its type declares anything.
    for file in [declare_tag(281, 205), declare_tag(281, 65535), b"P2 2 1 65535 0 205 ".to_vec()] {
        assert_ambiguous(read_files(&[file], None, Some(&[])), "reach only 205");
    }
}

#[test]
fn masks_of_0_and_1_become_black_and_white_but_a_dark_image_stays_dark() {
    let masks = [encode_png_8([0, 0]), encode_png_8([0, 1])];
    let mask_range = ValueRange { sample_type: SampleType::Uint8, max_value: 1.0, clips: false };
    for recorded in [None, Some(&[][..]), Some(&[mask_range])] {
        assert_eq!(read_files(&masks, None, recorded), Ok(vec![0, 0, 0, 255]));
        assert_eq!(read_files(&[encode_png_8([9, 255])], None, recorded), Ok(vec![9, 255]));
        for array in
            [encode_npy("|u1", &[1, 1, 2], [1, 0]), encode_npy("|b1", &[1, 1, 2], [1, 0]), encode_words("<i2", [1, 0])]
        {
            assert_eq!(read_array("a.npz", encode_npz(&[("images", array)]), None, recorded), Ok(vec![255, 0]));
        }
    }
    assert_eq!(read_files(&[encode_png_8([0, 1]), encode_png_8([0, 2])], None, None), Ok(vec![0, 1, 0, 2]));

    let directory = TestDirectory::new();
    for (name, levels) in [("train/a/0.png", [0, 1]), ("train/b/0.png", [1, 0]), ("test/a/0.png", [0, 255])] {
        directory.write(name, encode_png_8(levels));
    }
    let outcome = load_for(directory.open("").unwrap().train, None);
    assert_ambiguous(outcome.map(|data| data.images.into_pixels()), "no pixel value in it exceeds 1");
}

#[test]
fn floats_have_the_same_ranges_in_files_and_arrays() {
    let read_file = |values: [f32; 2], max_value| read_files(&[encode_float_tiff(&values)], max_value, None);
    let read_npz =
        |values, max_value| read_array("a.npz", encode_npz(&[("images", encode_floats(values))]), max_value, None);
    for read_floats in [&read_file as &dyn Fn(_, _) -> _, &read_npz] {
        for max in [1.0, 255.0, 4095.0, 65535.0] {
            assert_eq!(read_floats([0.2 * max, 0.8 * max], None), Ok(vec![51, 204]), "{max}");
        }
        assert_eq!(read_floats([0.0, 0.0], None), Ok(vec![0, 0]));
        assert_ambiguous(read_floats([0.0, 1.0 / 255.0], None), "divided by 255 twice");
        assert_ambiguous(read_floats([0.5, 4.25], None), "from 0.5 to 4.25");
        assert_ambiguous(read_floats([0.5, 260.5], None), "from 0.5 to 260.5");
        assert_ambiguous(read_floats([0.0, 1e6], None), "to 1000000");
        assert_ambiguous(read_floats([-0.05, 0.8], None), "clip those below 0");
        assert_eq!(read_floats([-0.05, 0.8], Some(1.0)), Ok(vec![0, 204]));
        assert!(read_floats([-1.0, 1.0], Some(1.0)).unwrap_err().contains("0 must mean black"));
        assert!(read_floats([f32::NAN, 1.0], None).unwrap_err().contains("NaN"));
    }
    let mixed = [encode_float_tiff(&[0.2, 0.8]), encode_float_tiff(&[51.0, 204.0])];
    assert_ambiguous(read_files(&mixed, None, None), "would be black");
}

#[test]
fn an_array_of_unit_range_keeps_it_beside_one_of_levels() {
    let directory = TestDirectory::new();
    directory.write(
        "a.npz",
        encode_npz(&[("x_train", encode_floats([0.2, 0.8])), ("x_test", encode_floats([51.0, 204.0]))]),
    );
    for listing in directory.open("a.npz").unwrap().into_parts() {
        assert_eq!(load_listing(listing).images.pixels(), [51, 204]);
    }
}

#[test]
fn the_class_of_a_matlab_array_is_its_sample_type() {
    let read_class = |class| {
        let variables =
            [("images", Variable::Bytes(class, vec![1, 1, 2], vec![0, 160])), ("labels", Variable::from_labels(&[1]))];
        let float_range = ValueRange { sample_type: SampleType::Float, max_value: 1023.0, clips: false };
        read_array("a.mat", encode_variables(&variables, true), None, Some(&[UINT16_12_BITS, float_range]))
    };
    assert_eq!(
        [UINT8_CLASS, UINT16_CLASS, DOUBLE_CLASS].map(read_class),
        [160, 10, 40].map(|level| Ok(vec![0, level]))
    );
}
