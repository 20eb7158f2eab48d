//! Truncated and altered files: each reader may reject them or read them, and never panics.

use image::{DynamicImage, ImageFormat};
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestRunner},
};
use pyranet_data::{ChannelMode, Size};

use crate::{image_writers::*, mat_writer::*, support::*};

/// `wrap` encodes the corrupted bytes, so that corruption also reaches data that a checksum protects.
fn assert_no_panic_on_corruption(name: &str, bytes: &[u8], wrap: fn(Vec<u8>) -> Vec<u8>) {
    let directory = TestDirectory::new();
    directory.write("a.png", encode_image(&create_ramp(), ImageFormat::Png));
    let read = |bytes: Vec<u8>| {
        directory.write(name, wrap(bytes));
        let mut listing = directory.open(name)?.train;
        _ = listing.clone().load(Size::new(4, 4), &|| ());
        listing.set_channel_mode(ChannelMode::Auto);
        let (data, unreadable) = listing.load(Size::new(4, 4), &|| ())?;
        assert!(
            [0, data.images.len()].contains(&data.labels.len())
                && data.labels.iter().all(|&label| label < data.classes.len())
        );
        Ok::<_, pyranet_data::Error>(unreadable.len())
    };
    assert_eq!(read(bytes.to_vec()), Ok(0), "{name}");

    let byte = prop_oneof![any::<u8>(), Just(0), Just(255), b'0'..=b'9'];
    let corruption = (vec((any::<Index>(), byte), 0..4), proptest::option::weighted(0.3, any::<Index>()));
    let config = Config { cases: 200, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&corruption, |(changes, truncation)| {
        let mut bytes = bytes.to_vec();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        bytes.truncate(truncation.map_or(usize::MAX, |truncation| truncation.index(bytes.len())));
        _ = read(bytes);
        Ok(())
    });
    assert!(outcome.is_ok(), "{name}: {outcome:?}");
}

#[test]
fn corrupt_images_cause_no_panic() {
    let image = DynamicImage::from(create_ramp().thumbnail(6, 6).into_rgb8());
    for format in [
        ImageFormat::Png,
        ImageFormat::Jpeg,
        ImageFormat::Pnm,
        ImageFormat::Tiff,
        ImageFormat::Bmp,
        ImageFormat::Gif,
        ImageFormat::WebP,
    ] {
        assert_no_panic_on_corruption(&format!("{format:?}.png"), &encode_image(&image, format), |bytes| bytes);
    }
}

#[test]
fn corrupt_image_variants_cause_no_panic() {
    let planar_tags = [(PHOTOMETRIC, 2), (SAMPLES_PER_PIXEL, 4), (EXTRA_SAMPLES, 1), (284, 2), (322, 2), (323, 2)];
    let planar = TiffPage { chunks: vec![vec![9; 4]; 8], ..TiffPage::new(3, 2, &planar_tags, []) };
    let packed = TiffPage::new(2, 3, &[(BITS_PER_SAMPLE, 4), (274, 6)], [0x12; 4]);
    for (name, bytes) in [
        ("planar.tif", encode_tiff(&[planar], false)),
        ("pages.tif", encode_tiff(&[packed, TiffPage::new(1, 1, &[], [9])], true)),
        ("float.tif", encode_float_tiff(&[0.25, 0.5])),
        ("bits.png", insert_png_chunk(&encode_png_16(&[0, 900]), b"sBIT", &[10], false)),
        ("maxval.pgm", b"P2 2 1 1023 0 205 ".to_vec()),
        ("progressive.jpg", include_bytes!("progressive.jpg").to_vec()),
    ] {
        assert_no_panic_on_corruption(name, &bytes, |bytes| bytes);
    }
}

#[test]
fn corrupt_matlab_containers_cause_no_panic() {
    let image = Variable::Bytes(UINT8_CLASS, vec![2, 2], vec![9; 4]);
    let cells =
        [("images", Variable::Cells(vec![image.clone(); 3])), ("labels", Variable::from_texts(&["a", "b", "a"]))];
    let samples = Variable::Struct(vec!["image", "label"], vec![vec![image, Variable::Chars(vec!["é".into()])]; 3]);
    for variable in [Variable::from_fields(&[("train", Variable::from_fields(&cells))]), samples] {
        assert_no_panic_on_corruption("a.mat", &encode_variables(&[("s", variable)], false), |bytes| bytes);
    }
}

#[test]
fn corrupt_arrays_cause_no_panic() {
    let images = encode_npy("<f4", &[2, 2, 2], [0; 32]);
    assert_no_panic_on_corruption(
        "a.npz",
        &encode_npz(&[("images", images.clone()), ("labels", encode_npy("|u1", &[2], [0, 1]))]),
        |bytes| bytes,
    );
    assert_no_panic_on_corruption("a.npz", &images, |images| {
        encode_npz(&[("images", images), ("labels", encode_npy("|u1", &[2], [0, 1]))])
    });
    assert_no_panic_on_corruption("a.npz", &encode_npy("<U1", &[2], [65, 0, 0, 0, 66, 0, 0, 0]), |labels| {
        encode_npz(&[("images", encode_npy("|u1", &[2, 4], [0; 8])), ("labels", labels)])
    });
    assert_no_panic_on_corruption("images-idx3-ubyte", &encode_idx(&[2, 2, 2], &[0; 8]), |bytes| bytes);
    assert_no_panic_on_corruption("images-idx3-ubyte.gz", &encode_gzip(&encode_idx(&[2, 2, 2], &[0; 8])), |bytes| {
        bytes
    });
    for compressed in [false, true] {
        assert_no_panic_on_corruption(
            "a.mat",
            &encode_mat(&[("fea", [2, 4], vec![9.0; 8]), ("gnd", [2, 1], vec![1.0, 2.0])], compressed),
            |bytes| bytes,
        );
    }
}

#[test]
fn corrupt_manifests_cause_no_panic() {
    assert_no_panic_on_corruption(
        "m.csv",
        b"path,label,group,split,x,y,width,height\na.png,a,1,train,1,2,10,12\na.png,b,2,train,0,0,16,24\n",
        |bytes| bytes,
    );
    assert_no_panic_on_corruption(
        "m.csv",
        b"path,left_eye_x,left_eye_y,right_eye_x,right_eye_y\na.png,11,10,4,12\na.png,11.5,10,4,10\n",
        |bytes| bytes,
    );
}
