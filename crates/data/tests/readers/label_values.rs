//! The spelling of labels, and the values that mean "no label".

use pyranet_data::{Options, match_classes};

use crate::support::*;

/// Reads `labels` from a manifest and from directory names, which must agree, and returns the description.
fn describe_labels(labels: &[&str], unlabelled: &[&str]) -> String {
    let directory = TestDirectory::new();
    let paths: Vec<_> = labels.iter().enumerate().map(|(index, label)| format!("set/{label}/{index}.pgm")).collect();
    directory.write_pixel_images(&paths.iter().map(String::as_str).collect::<Vec<_>>());
    let rows: Vec<_> = paths.iter().zip(labels).map(|(path, label)| format!("{path},{label}")).collect();
    directory.write("m.csv", format!("path,label\n{}", rows.join("\n")));
    let options = Options { unlabelled: unlabelled.iter().map(|&value| value.into()).collect(), ..Options::default() };
    let [from_manifest, from_directories] = ["m.csv", "set"].map(|name| {
        let description = directory.describe(name, &options);
        if description.contains("--unlabelled") {
            return "ambiguous".into();
        }
        let mut images: Vec<_> = description.trim_end_matches('|').split(' ').collect();
        images.sort_by_key(|image| image.chars().last());
        images.join(" ")
    });
    assert_eq!(from_manifest, from_directories);
    from_manifest
}

#[test]
fn spellings_of_one_label_are_one_class() {
    assert_eq!(
        describe_labels(&["1", "1.0", "+1", "1.000e+00", "01", "1.5", "1e3"], &[]),
        "1=0 1=1 1=2 1=3 01=4 1.5=5 1e3=6"
    );
    assert_eq!(
        describe_labels(&["e\u{301}", "\u{feff}\u{e9}\u{200b}", "\u{e9}\u{a0}", "\u{e9}\u{200d}"], &[]),
        "é=0 é=1 é=2 é=3"
    );
    let known = ["e\u{301}", "2.0", "1.0", "1"].map(String::from);
    assert_eq!(match_classes(&["é", "2", "1", "3"].map(String::from), &known), [Some(0), Some(1), Some(3), None]);
}

#[test]
fn a_label_that_may_mean_none_is_ambiguous() {
    for labels in [["a", "b", "NA"], ["a", "b", "nan"], ["0", "1", "-1"], ["1", "2", "-1.0"]] {
        assert_eq!(describe_labels(&labels, &[]), "ambiguous");
        assert_eq!(describe_labels(&labels, &[labels[2]]), format!("{}=0 {}=1", labels[0], labels[1]));
        assert!(describe_labels(&labels, &[""]).ends_with("=2"));
    }
    assert_eq!(describe_labels(&["-1", "+1"], &[]), "-1=0 1=1");
    assert_eq!(describe_labels(&["-2", "-1", "0"], &[]), "-2=0 -1=1 0=2");
    assert_eq!(describe_labels(&["none", "unknown", "Unlabeled"], &[]), "none=0 unknown=1");
}

#[test]
fn an_empty_cell_is_unlabelled() {
    let directory = TestDirectory::with_images("0.pgm 1.pgm 2.pgm");
    directory.write("m.csv", "path,label,split\n0.pgm,,train\n1.pgm,a,train\n2.pgm,,test");
    directory.assert_reads("m.csv", "a=1||=2");
    directory.assert_note("m.csv", "1 images of");
}

#[test]
fn array_labels_follow_the_same_rules_and_keep_their_row_numbers() {
    let directory = TestDirectory::new();
    for (value, name) in [(-1.0, "-1"), (f32::NAN, "NaN")] {
        let labels = encode_npy("<f4", &[3], [0.0, value, 1.0].into_iter().flat_map(f32::to_le_bytes));
        let images = encode_npy("|u1", &[3, 2, 2], [[40; 4], [50; 4], [60; 4]].concat());
        let path = directory.write("a.npz", encode_npz(&[("images", images), ("labels", labels)]));
        directory.assert_refuses("a.npz", "--unlabelled");
        let source = pyranet_data::Source::open(path, &Options { unlabelled: vec![name.into()], ..Options::default() });
        let data = load_listing(source.unwrap().train);
        assert_eq!((get_class_names(&data), data.images.pixels()[4]), (vec!["0", "1"], 60));
        assert!(data.origins.name(1).ends_with("a.npz#2"));
    }
}
