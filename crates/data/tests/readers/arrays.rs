use pyranet_data::{Options, Size, Source};

use crate::support::*;

/// Two images of 2×3.
const LEVELS: [u8; 12] = [0, 10, 20, 30, 40, 50, 100, 110, 120, 130, 140, 255];

fn create_labels() -> (&'static str, Vec<u8>) {
    ("labels", encode_npy("<i8", &[2], [10_i64, 2].into_iter().flat_map(i64::to_le_bytes)))
}

#[test]
fn every_number_type_and_layout_gives_the_same_images() {
    let directory = TestDirectory::new();
    let column_major = (0..12).map(|index| LEVELS[index % 2 * 6 + index / 2 % 2 * 3 + index / 4]);
    for images in [
        encode_npy("|u1", &[2, 2, 3], LEVELS),
        encode_npy("|u1 F", &[2, 2, 3], column_major),
        encode_npy("|u1", &[2, 2, 3, 3], LEVELS.into_iter().flat_map(|level| [level; 3])),
        encode_npy(">i2", &[2, 2, 3, 1], LEVELS.into_iter().flat_map(|level| i16::from(level).to_be_bytes())),
        encode_npy("<f4", &[2, 2, 3], LEVELS.into_iter().flat_map(|level| (f32::from(level) / 255.0).to_le_bytes())),
        encode_npy("<f8", &[2, 2, 3], LEVELS.into_iter().flat_map(|level| f64::from(level).to_le_bytes())),
    ] {
        directory.write("a.npz", encode_npz(&[("images", images), create_labels()]));
        let data = directory.load("a.npz");
        assert_eq!(
            (data.images.pixels(), data.images.size(), get_class_names(&data)),
            (&LEVELS[..], Size::new(2, 3), vec!["10", "2"])
        );
        assert_eq!(data.classes, ["2", "10"]);
    }
}

#[test]
fn keras_names_text_labels_class_names_and_one_hot_rows_are_parsed() {
    let (directory, images) = (TestDirectory::new(), encode_npy("|u1", &[2, 2, 3], LEVELS));
    let text = encode_npy("<U3", &[2], "ox\0ént".chars().flat_map(|letter| u32::from(letter).to_le_bytes()));
    let one_hot = encode_npy("|u1", &[2, 2], [0, 1, 1, 0]);
    directory.write(
        "a.npz",
        encode_npz(&[
            ("x_train", images.clone()),
            ("y_train", one_hot),
            ("x_test", images),
            ("y_test", text.clone()),
            ("classes", text),
        ]),
    );
    let splits: Vec<_> = directory.open("a.npz").unwrap().into_parts().map(load_listing).collect();
    assert_eq!(splits.iter().map(get_class_names).collect::<Vec<_>>(), [["ént", "ox"], ["ox", "ént"]]);
}

#[test]
fn flat_rows_are_row_major_in_numpy_and_column_major_in_matlab() {
    let (directory, shape) =
        (TestDirectory::new(), Options { shape: Some(Size::new(2, 3).into()), ..Options::default() });
    let fea: Vec<_> = (0..12).map(|index| f64::from(LEVELS[index % 2 * 6 + index / 2 % 2 * 3 + index / 4])).collect();
    for (name, bytes) in [
        ("a.npz", encode_npz(&[("images", encode_npy("|u1", &[2, 6], LEVELS)), create_labels()])),
        ("a.mat", encode_mat(&[("fea", [2, 6], fea.clone()), ("gnd", [2, 1], vec![10.0, 2.0])], false)),
        (
            "b.mat",
            encode_mat(
                &[("Y", [1, 2], vec![10.0, 2.0]), ("X", [2, 6], fea.iter().map(|level| level / 255.0).collect())],
                true,
            ),
        ),
    ] {
        directory.assert_open_error(name, bytes, "option `shape` HxW");
        let data = load_listing(Source::open(directory.get_path(name), &shape).unwrap().train);
        assert_eq!((data.images.pixels(), get_class_names(&data)), (&LEVELS[..], vec!["10", "2"]), "{name}");
    }
}

#[test]
fn idx_is_found_plain_or_gzipped_by_file_or_directory() {
    let directory = TestDirectory::new();
    directory.write("train-images-idx3-ubyte.gz", encode_gzip(&encode_idx(&[2, 2, 3], &LEVELS)));
    directory.write("train-labels-idx1-ubyte", encode_idx(&[2], &[7, 3]));
    directory.write("t10k-images.idx3-ubyte", encode_idx(&[1, 2, 3], &LEVELS[6..]));
    directory.write("t10k-labels.idx1-ubyte", encode_idx(&[1], &[3]));
    let splits: Vec<_> = directory.open("").unwrap().into_parts().map(load_listing).collect();
    assert_eq!(splits.iter().map(get_class_names).collect::<Vec<_>>(), [vec!["7", "3"], vec!["3"]]);
    assert_eq!(directory.load("train-images-idx3-ubyte.gz").images.pixels(), LEVELS);
}

#[test]
fn invalid_arrays_are_rejected_with_their_cause() {
    let directory = TestDirectory::new();
    let encode_floats = |last: f32| encode_npy("<f4", &[2, 1, 1], [0.5, last].into_iter().flat_map(f32::to_le_bytes));
    for (images, expected_text) in [
        (encode_floats(f32::NAN), "NaN"),
        (encode_npy("|u1", &[3, 1, 1], [0; 3]), "3 images but 2 labels"),
        (encode_npy("|O", &[2], []), "pickled"),
        (encode_npy("|u1", &[2, 1 << 20, 1 << 20], []), "limit"),
        (encode_npy("|u1", &[1 << 40, 1 << 40, 1 << 40], []), "`images`"),
        (encode_npy("|u1", &[2, 1 << 15, 1 << 15], [0; 9]), "truncated"),
    ] {
        directory.assert_open_error("a.npz", encode_npz(&[("images", images), create_labels()]), expected_text);
    }
    directory.assert_open_error("a.npz", encode_npz(&[("arr_0", encode_floats(1.0))]), "found: arr_0");
    directory.assert_open_error(
        "a.npz",
        encode_npz(&[
            ("images", encode_floats(1.0)),
            ("labels", encode_npy("<f4", &[2], [0.5_f32; 2].into_iter().flat_map(f32::to_le_bytes))),
        ]),
        "integers",
    );
    let images = encode_npy("|u1", &[2, 1, 1], [0, 1]);
    let two_hot = [("images", images.clone()), ("labels", encode_npy("|u1", &[2, 2], [0, 1, 1, 1]))];
    directory.assert_open_error("a.npz", encode_npz(&two_hot), "row 1 is not one-hot");
    let same_names = [("images", images), create_labels(), ("classes", encode_npy("|S1", &[3], *b"aba"))];
    directory.assert_open_error("a.npz", encode_npz(&same_names), "contains `a` twice");
    directory.assert_open_error("images-idx3-ubyte", encode_idx(&[u32::MAX; 3], &[]), "limit");
    directory.assert_open_error("a.mat", [&[b' '; 124][..], b"\x00\x02IM"].concat(), "-v7");
}
