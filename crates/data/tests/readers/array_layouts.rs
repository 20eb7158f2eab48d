//! The axes, names and containers of arrays.

use itertools::Itertools;
use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use pyranet_data::{Dataset, Error, Options, Shape, Size, Source};
use pyranet_kernels::image::grey;

use crate::{mat_writer::*, support::*};

/// Colour images, indexed by the axes `n`, `h`, `w` and `c`.
#[derive(Debug, Clone)]
struct Stack {
    lens: [usize; 4],
    values: Vec<u8>,
}

impl Stack {
    fn new(lens: [usize; 4]) -> Self {
        Self { lens, values: (0..lens.iter().product()).map(|index: usize| (index * 37 % 251) as u8).collect() }
    }

    fn get_shape(&self, axes: &str) -> Vec<u32> {
        axes.chars().map(|axis| self.lens["nhwc".find(axis).unwrap()] as u32).collect()
    }

    /// The values in the order of `axes`, whose last varies fastest. Without `c`, those of the first channel.
    fn list_values(&self, axes: &str) -> Vec<u8> {
        let get_offsets = |axis| {
            let index = "nhwc".find(axis).unwrap();
            (0..self.lens[index]).map(move |position| position * self.lens[index + 1..].iter().product::<usize>())
        };
        axes.chars()
            .map(get_offsets)
            .multi_cartesian_product()
            .map(|offsets| self.values[offsets.iter().sum::<usize>()])
            .collect()
    }

    fn list_grey_levels(&self) -> Vec<u8> {
        self.values.chunks(self.lens[3]).map(|pixel| grey([pixel[0], pixel[1], pixel[2]])).collect()
    }

    fn encode_npy(&self, axes: &str) -> Vec<u8> {
        encode_npy("|u1", &self.get_shape(axes).into_iter().map(u64::from).collect_vec(), self.list_values(axes))
    }

    fn create_variable(&self, axes: &str) -> Variable {
        Variable::Bytes(UINT8_CLASS, self.get_shape(axes), self.list_values(&axes.chars().rev().collect::<String>()))
    }
}

fn open_file(name: &str, bytes: impl AsRef<[u8]>, shape: &str) -> Result<Source, Error> {
    let options = Options { shape: (!shape.is_empty()).then(|| shape.parse().unwrap()), ..Options::default() };
    Source::open(TestDirectory::new().write(name, bytes), &options)
}

#[track_caller]
fn load_file(name: &str, bytes: impl AsRef<[u8]>, shape: &str) -> Dataset {
    load_listing(open_file(name, bytes, shape).unwrap().train)
}

#[track_caller]
fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, expected_text: &str) {
    let outcome = open_file(name, bytes, "").and_then(|source| source.train.load(Size::new(2, 2), &|| ()));
    let reason = outcome.unwrap_err().reason;
    assert!(reason.contains(expected_text), "{reason}");
}

/// Files of each form with the images of `stack`, each with its name, the shape to give, and whether it has colour.
fn rewrite_stack(stack: &Stack, labels: &[u8]) -> Vec<(&'static str, Vec<u8>, String, bool)> {
    let [count, height, width, _] = stack.lens;
    let (size, area) = (Size::new(height, width), height * width);
    let create_npz = |images| encode_npz(&[("X", images), ("y", encode_npy("|u1", &[count as u64], labels.to_vec()))]);
    let create_mat =
        |images| encode_variables(&[("fea", images), ("gnd", Variable::from_labels(labels))], count % 2 == 0);
    let mut files = Vec::new();
    for axes in ["nhw", "hwn", "nhwc", "nchw", "hwcn"] {
        files.push(("a.npz", create_npz(stack.encode_npy(axes)), String::new(), axes.contains('c')));
        files.push(("a.mat", create_mat(stack.create_variable(axes)), String::new(), axes.contains('c')));
    }
    for (axes, shape) in [("nhw", format!("{size}")), ("nhwc", format!("{size}x3")), ("nchw", format!("3x{size}"))] {
        let row_len = if axes.contains('c') { 3 * area } else { area };
        let rows = encode_npy("|u1", &[count as u64, row_len as u64], stack.list_values(axes));
        files.push(("a.npz", create_npz(rows), shape, axes.contains('c')));
    }
    for (axes, shape) in [("whn", format!("{size}")), ("cwhn", format!("{size}x3")), ("chwn", format!("3x{size}"))] {
        let row_len = if axes.contains('c') { 3 * area } else { area };
        let rows = Variable::Bytes(DOUBLE_CLASS, vec![count as u32, row_len as u32], stack.list_values(axes));
        files.push(("a.mat", create_mat(rows), shape, axes.contains('c')));
    }

    let (values, shape) = (stack.list_values("nhw"), [count, height, width].map(|len| len as u64));
    let floats = values.iter().flat_map(|&level| (f32::from(level) / 255.0).to_be_bytes());
    let words = values.iter().flat_map(|&level| (u16::from(level) << 4 | u16::from(level) >> 4).to_le_bytes());
    let wide_integers = values.iter().flat_map(|&level| i64::from(level).to_le_bytes());
    for images in
        [encode_npy(">f4", &shape, floats), encode_npy("<u2", &shape, words), encode_npy("<i8", &shape, wide_integers)]
    {
        files.push(("a.npz", create_npz(images), String::new(), false));
    }

    let images = stack.list_values("nwh");
    let cells = images
        .chunks(area)
        .map(|image| Variable::Bytes(UINT8_CLASS, stack.get_shape("hw"), image.to_vec()))
        .collect_vec();
    let elements =
        cells.iter().zip(labels).map(|(image, label)| vec![image.clone(), Variable::Chars(vec![label.to_string()])]);
    let samples = Variable::Struct(vec!["image", "label"], elements.collect());
    files.push(("a.mat", encode_variables(&[("samples", samples)], true), String::new(), false));
    files.push(("a.mat", create_mat(Variable::Cells(cells)), String::new(), false));
    files
}

#[test]
fn arrays_rewritten_in_every_form_load_alike() {
    // The count differs from both sides, and no side can be taken for the channels.
    let stacks = (9..13_usize, 5..9_usize, 5..9_usize).prop_flat_map(|(count, height, width)| {
        (Just([count, height, width, 3]), vec(any::<u8>(), count * height * width * 3), vec(0..4_u8, count))
    });
    let config = Config { cases: 8, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&stacks, |(lens, values, labels)| {
        let stack = Stack { lens, values };
        for (index, (name, bytes, shape, has_colour)) in rewrite_stack(&stack, &labels).into_iter().enumerate() {
            let data = load_file(name, bytes, &shape);
            let expected = if has_colour { stack.list_grey_levels() } else { stack.list_values("nhw") };
            prop_assert_eq!(
                (data.images.size(), data.images.pixels()),
                (Size::new(lens[1], lens[2]), &expected[..]),
                "form {}",
                index
            );
            prop_assert_eq!(get_class_names(&data), labels.iter().map(u8::to_string).collect_vec(), "form {}", index);
        }
        Ok(())
    });
    assert!(outcome.is_ok(), "{outcome:?}");
}

#[test]
fn without_labels_the_image_axis_is_evident_or_must_be_stated() {
    let create_mat = |stack: &Stack, axes| encode_variables(&[("images", stack.create_variable(axes))], false);
    let create_npz = |stack: &Stack, axes| encode_npz(&[("images", stack.encode_npy(axes))]);
    let (square, oblong, cube) = (Stack::new([7, 5, 5, 1]), Stack::new([7, 6, 5, 1]), Stack::new([5, 5, 5, 1]));
    assert_refused("a.npz", create_npz(&square, "hwn"), "option `shape` Nx5x7 or option `shape` 5x5xN");
    assert_refused("a.mat", create_mat(&oblong, "hwn"), "either the first axis or the last");
    assert_refused("a.mat", create_mat(&cube, "hwn"), "either the first axis or the last");
    for (name, bytes, shape, stack) in [
        ("a.mat", create_mat(&square, "hwn"), "", &square),
        ("a.mat", create_mat(&square, "nhw"), "", &square),
        ("a.mat", create_mat(&oblong, "hwn"), "6x5", &oblong),
        ("a.mat", create_mat(&cube, "hwn"), "5x5xN", &cube),
        ("a.mat", create_mat(&cube, "nhw"), "Nx5x5", &cube),
        ("a.npz", create_npz(&square, "hwn"), "5x5", &square),
        ("a.npz", create_npz(&oblong, "nhw"), "", &oblong),
        ("a.npz", create_npz(&cube, "nhw"), "", &cube),
    ] {
        assert_eq!(load_file(name, bytes, shape).images.pixels(), stack.values, "{name} {shape}");
    }
    assert!(open_file("a.npz", create_npz(&square, "nhw"), "4x4").unwrap_err().reason.contains("already 5x5"));
}

#[test]
fn shape_states_the_meaning_of_the_channels() {
    let stack = Stack::new([2, 5, 5, 4]);
    let file = encode_npz(&[("images", stack.encode_npy("nhwc"))]);
    assert_refused("a.npz", &file, "5x5x4:rgbx");
    assert_eq!(load_file("a.npz", &file, "5x5x4:rgbx").images.pixels(), stack.list_grey_levels());
    let reversed = stack.values.chunks(4).map(|pixel| grey([pixel[2], pixel[1], pixel[0]])).collect_vec();
    assert_eq!(load_file("a.npz", &file, "5x5x4:BGRX").images.pixels(), reversed);

    let create_npz = |alphas: [u8; 2]| {
        encode_npz(&[("images", encode_npy("|u1", &[1, 1, 2, 4], [9, 9, 9, alphas[0], 0, 0, 0, alphas[1]]))])
    };
    assert_eq!(load_file("a.npz", create_npz([255, 0]), "1x2").images.pixels(), [9, 255]);
    assert_eq!(load_file("a.npz", create_npz([51, 102]), "1x2x4:rgba").images.pixels(), [206, 153]);
    assert_refused(
        "a.npz",
        encode_npz(&[("data", encode_npy("|u1", &[1, 3072], [0; 3072]))]),
        "option `shape` 3x32x32",
    );
}

#[test]
fn a_shape_displays_as_it_is_written() {
    for text in ["28x20", "32x32x3", "3x32x32", "Nx28x28", "32x32x3xN", "Nx4x28x28:bgrx"] {
        assert_eq!(text.parse::<Shape>().unwrap().to_string(), text);
    }
    for text in ["", "28", "0x5", "5x5x5", "Nx5x5xN", "5x5:rgb", "5x5x3:rgba"] {
        assert!(text.parse::<Shape>().is_err(), "{text}");
    }
}

#[test]
fn emnist_is_transposed_and_mnist_is_not() {
    let file = encode_idx(&[1, 2, 2], &[1, 2, 3, 4]);
    assert_eq!(load_file("emnist-letters-train-images-idx3-ubyte", &file, "").images.pixels(), [1, 3, 2, 4]);
    assert_eq!(load_file("mnist-train-images-idx3-ubyte", &file, "").images.pixels(), [1, 2, 3, 4]);
}

#[test]
fn nested_structs_give_splits_and_text_labels() {
    let stack = Stack::new([2, 5, 5, 1]);
    let create_split = |labels| {
        Variable::from_fields(&[
            ("note", Variable::Categorical),
            ("images", stack.create_variable("hwn")),
            ("labels", labels),
        ])
    };
    let train = create_split(Variable::from_texts(&["ox", "élan"]));
    let test = create_split(Variable::Chars(vec!["élan".into(), "ox".into()]));
    let file = encode_variables(&[("dataset", Variable::from_fields(&[("train", train), ("test", test)]))], true);
    let splits = open_file("a.mat", file, "").unwrap().into_parts().map(load_listing).collect_vec();
    assert_eq!(splits.iter().map(get_class_names).collect_vec(), [["ox", "élan"], ["élan", "ox"]]);
    assert!(splits.iter().all(|data| data.images.pixels() == stack.values));
    assert_refused(
        "a.mat",
        encode_variables(&[("s", create_split(Variable::Categorical))], false),
        "`s.labels`: it is an object",
    );
}

#[test]
fn matlab_labels_index_classes_from_1_and_are_one_hot_in_columns() {
    let create_mat = |labels| {
        let images = Stack::new([2, 5, 5, 1]).create_variable("hwn");
        encode_variables(
            &[("XTrain", images), ("YTrain", labels), ("classes", Variable::from_texts(&["a", "b", "c"]))],
            false,
        )
    };
    let one_hot = Variable::Doubles(vec![3, 2], vec![0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    for labels in [Variable::from_labels(&[3, 1]), Variable::from_labels(&[2, 0]), one_hot] {
        assert_eq!(get_class_names(&load_file("a.mat", create_mat(labels), "")), ["c", "a"]);
    }
    assert_refused("a.mat", create_mat(Variable::from_labels(&[2, 1])), "from 0 or from 1");
}

#[test]
fn names_of_the_same_meaning_and_one_hot_labels_of_two_widths_are_refused() {
    let (images, labels) = (Stack::new([2, 5, 5, 1]).encode_npy("nhw"), encode_npy("|u1", &[2], [0, 1]));
    assert_refused("a.npz", encode_npz(&[("X", images.clone()), ("y", labels.clone()), ("Y", labels)]), "`y` and `Y`");
    assert_refused(
        "a.npz",
        encode_npz(&[("x_train", images.clone()), ("train_X", images.clone())]),
        "`x_train` and `train_X`",
    );

    let (narrow, wide) = (encode_npy("|u1", &[2, 2], [1, 0, 0, 1]), encode_npy("|u1", &[2, 3], [1, 0, 0, 0, 0, 1]));
    let directory = TestDirectory::new();
    directory.write("set/train.npz", encode_npz(&[("x", images.clone()), ("y", wide.clone())]));
    directory.write("set/test.npz", encode_npz(&[("x", images.clone()), ("y", narrow.clone())]));
    directory.write(
        "a.npz",
        encode_npz(&[("x_train", images.clone()), ("y_train", wide), ("x_test", images), ("y_test", narrow)]),
    );
    for name in ["set", "a.npz"] {
        let reason = directory.open(name).unwrap_err().reason;
        assert!(reason.contains("have 2 columns") && reason.contains("have 3"), "{reason}");
    }
}

#[test]
fn label_column_chooses_an_array_by_its_exact_name() {
    let (directory, stack) = (TestDirectory::new(), Stack::new([2, 5, 5, 1]));
    let labels = [("y_train", [0, 1]), ("Y_train", [2, 3]), ("coarse_train", [4, 5])];
    let mut arrays = labels.map(|(name, labels)| (name, encode_npy("|u1", &[2], labels))).to_vec();
    arrays.push(("x_train", stack.encode_npy("nhw")));
    let mut fields = labels.map(|(name, labels)| (name, Variable::from_labels(&labels))).to_vec();
    fields.push(("x_train", stack.create_variable("hwn")));
    let mat = encode_variables(&[("s", Variable::from_fields(&fields))], true);
    for path in [directory.write("a.npz", encode_npz(&arrays)), directory.write("a.mat", mat)] {
        let open_with = |name: Option<&str>| {
            Source::open(&path, &Options { label_column: name.map(Into::into), ..Options::default() })
        };
        for (name, expected) in [("y", ["0", "1"]), ("Y", ["2", "3"]), ("coarse", ["4", "5"])] {
            assert_eq!(open_with(Some(name)).unwrap().train.classes(), expected);
        }
        assert!(open_with(None).unwrap_err().reason.contains("choose one with option `label-column`"));
        assert!(open_with(Some("fine")).unwrap_err().reason.contains("no array has that name"));
    }
}

#[test]
fn checksums_are_verified_however_much_data_follows_the_array() {
    for extra_len in [0, 100_000] {
        let mut gzip = encode_gzip(&encode_idx(&[1, 2, 2], &vec![9; 4 + extra_len]));
        let checksum_offset = gzip.len() - 8;
        gzip[checksum_offset] ^= 1;
        assert_refused("images-idx3-ubyte.gz", gzip, "checksum");
    }
    let images = Stack::new([2, 5, 5, 1]).create_variable("hwn");
    let mut mat =
        encode_variables(&[("s", Variable::from_fields(&[("images", images), ("note", Variable::Categorical)]))], true);
    *mat.last_mut().unwrap() ^= 1;
    assert_refused("a.mat", mat, "corrupt");
}

#[test]
fn eval_arrays_are_the_test_split_unless_there_is_another() {
    let directory = TestDirectory::new();
    let encode_images = |level| encode_npy("|u1", &[1, 2, 2], [level; 4]);
    let mut arrays = vec![("x_train", encode_images(10)), ("x_eval", encode_images(20))];
    directory.write("a.npz", encode_npz(&arrays));
    directory.assert_reads("a.npz", "=10||=20");
    arrays.push(("x_test", encode_images(30)));
    directory.write("a.npz", encode_npz(&arrays));
    directory.assert_reads("a.npz", "=10|=20|=30");
}
