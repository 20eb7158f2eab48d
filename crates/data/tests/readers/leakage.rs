//! Related images, empty splits and similar class names.

use image::ImageFormat;
use pyranet_data::{Dataset, Options, Overlap, Size, Source, Splits, find_unknown_classes};

use crate::support::*;

fn load_splits(source: Source) -> Splits {
    let load = |listing: pyranet_data::Listing| -> Dataset { listing.load(Size::new(1, 1), &|| ()).unwrap().0 };
    Splits { train: load(source.train), validation: source.validation.map(load), test: source.test.map(load) }
}

#[test]
fn groups_duplicates_and_crops_connect_in_chains() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&["a.pgm", "b.pgm", "c.pgm"]);
    directory.write("copy.pgm", std::fs::read(directory.get_path("a.pgm")).unwrap());
    directory.write("photo.png", encode_image(&create_ramp(), ImageFormat::Png));
    directory.write("photo.bmp", encode_image(&create_ramp(), ImageFormat::Bmp));
    let rows =
        ["a.pgm,p,,,,", "copy.pgm,q,,,,", "photo.png,q,0,0,2,2", "photo.bmp,r,3,1,2,2", "b.pgm,s,,,,", "c.pgm,t,,,,"];
    directory.write("m.csv", format!("path,group,x,y,width,height\n{}", rows.join("\n")));
    let groups = load_splits(directory.open("m.csv").unwrap()).train.find_split_groups();
    let first_indices: Vec<_> = groups.iter().map(|group| groups.iter().position(|other| other == group)).collect();
    assert_eq!(first_indices, [0, 0, 0, 0, 4, 5].map(Some));
}

#[test]
fn a_crop_of_a_training_file_leaves_the_test_split_and_a_test_image_leaves_the_validation_split() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&["a.pgm", "b.pgm"]);
    directory.write("photo.png", encode_image(&create_ramp(), ImageFormat::Png));
    let rows = ["photo.png,train,,,,", "a.pgm,val,,,,", "a.pgm,test,,,,", "photo.png,test,0,0,2,2", "b.pgm,test,,,,"];
    directory.write("m.csv", format!("path,split,x,y,width,height\n{}", rows.join("\n")));
    let mut splits = load_splits(directory.open("m.csv").unwrap());
    let overlap = splits.find_overlap().unwrap();
    assert_eq!(overlap, Overlap { test_in_train: vec![1], validation_in_test: vec![0], ..Overlap::default() });
    splits.remove_overlap(&overlap);
    assert_eq!((splits.validation, splits.test.unwrap().images.pixels()), (None, &[0, 1][..]));
}

#[test]
fn an_empty_split_is_an_error_and_an_absent_one_is_not() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&["no-train/test/a/1.pgm", "no-rows/train/a/1.pgm", "a.pgm", "b.pgm"]);
    directory.write("no-train/train/a/notes.txt", "");
    directory.write("no-rows/test.csv", "path,label\n");
    directory.write("m.csv", "path,label,split\na.pgm,x,val\nb.pgm,x,test\n");
    assert!(directory.open("no-train").unwrap_err().reason.contains("the train split is empty"));
    assert!(directory.open("no-rows").unwrap_err().path.ends_with("test.csv"));
    let options = Options { include: vec!["a.*".into()], ..Options::default() };
    assert!(
        Source::open(directory.get_path("m.csv"), &options).unwrap_err().reason.contains("the test split is empty")
    );
    assert_eq!(Source::stream(&directory.get_path("m.csv"), &options, 8).unwrap().count(), 1);
    assert_eq!(load_listing(directory.open("m.csv").unwrap().test.unwrap()).images.pixels(), [3]);
}

#[test]
fn only_case_and_spacing_make_names_similar() {
    let known = ["José Ruiz", "a", "A", "1"].map(String::from);
    for name in ["JOSÉ RUIZ", "JoséRuiz", " josé\u{a0} ruiz", "José_Ruiz"] {
        assert_eq!(find_unknown_classes(&[name.into()], &known).unwrap_err().expected, "José Ruiz");
    }
    assert_eq!(find_unknown_classes(&["A", "-1", "a", "José"].map(String::from), &known).unwrap(), ["-1", "José"]);

    let directory = TestDirectory::new();
    directory.write_pixel_images(&["red light/1.pgm", "red_light/1.pgm"]);
    assert!(directory.open("").unwrap().notes[0].contains("only in case or spacing"));
}

#[test]
fn names_that_render_identically_match_or_are_similar() {
    let known = ["Jos\u{e9} Li".to_owned()];
    for name in ["Jose\u{301} Li", "\u{feff}Jos\u{e9} Li"] {
        assert_eq!(find_unknown_classes(&[name.into()], &known), Ok(vec![]), "{name}");
    }
    for name in ["JOSE\u{301}_LI", "Jos\u{e9}\u{200b}Li"] {
        assert!(find_unknown_classes(&[name.into()], &known).is_err(), "{name}");
    }
    assert_eq!(find_unknown_classes(&["Jose Li".into()], &known).unwrap(), ["Jose Li"]);
}

#[test]
fn the_error_names_the_empty_split_of_an_array_file() {
    let directory = TestDirectory::new();
    let arrays =
        [("x_train", encode_npy("|u1", &[1, 2, 2], [0, 90, 180, 255])), ("x_test", encode_npy("|u1", &[0, 2, 2], []))];
    directory.write("set.npz", encode_npz(&arrays));
    assert!(directory.open("set.npz").unwrap_err().reason.contains("the test split is empty"));
}
