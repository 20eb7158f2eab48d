//! Split names, nesting, where labels are, and files that are not samples.

use image::{GrayImage, ImageFormat};
use pyranet_data::{Options, Source};

use crate::support::*;

#[track_caller]
fn assert_layout(names: &str, expected: &str) {
    assert_eq!(TestDirectory::with_images(names).describe("", &Options::default()), expected, "{names}");
}

#[test]
fn split_directories_have_many_names() {
    for (train, test) in [
        ("training_set", "test_set"),
        ("Training", "TESTING"),
        ("trainset", "testset"),
        ("TrainImages", "TestImages"),
        ("Train Data", "Test Data"),
        ("01-train", "02-test"),
        ("train2017", "test2017"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("archive/pets/train", "archive/pets/test"),
        ("train/images", "test/images"),
        ("train/pets", "test/pets"),
        ("train", "eval"),
        ("trainval", "final_test"),
    ] {
        let directory = TestDirectory::new();
        let paths = [train, test].map(|split| [format!("{split}/a/1.pgm"), format!("{split}/b/1.pgm")]);
        directory.write_pixel_images(&paths.iter().flatten().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(directory.describe("", &Options::default()), "a=0 b=1||a=2 b=3", "{train}");
    }
    assert_layout("train/a/1.pgm eval/a/1.pgm test/a/1.pgm", "a=0|a=1|a=2");
    assert_layout("x_train/a/1.pgm x_test/a/1.pgm x_pred/1.pgm", "a=0||a=1");
    assert_layout("train/a/1.pgm train/b/1.pgm unlabeled/1.pgm", "a=0 b=1||");
}

#[test]
fn classes_may_resemble_splits() {
    assert_layout("test_tube/1.pgm train_station/1.pgm", "test_tube=0 train_station=1||");
    assert_layout("contest/x/1.pgm latest/x/1.pgm train/x/1.pgm", "contest=0 latest=1 train=2||");
    assert_layout("car/1.pgm test/1.pgm train/1.pgm", "car=0 test=1 train=2||");
    assert_layout("test_tube/x/1.pgm train/y/1.pgm", "test_tube=0 train=1||");
    assert_layout("invalid/1.pgm valid/1.pgm", "invalid=0 valid=1||");
    assert_layout("train/car/1.pgm train/train/1.pgm test/train/1.pgm", "car=0 train=1||train=2");
    assert_layout("land/car/1.pgm land/train/1.pgm sea/boat/1.pgm", "land=0 land=1 sea=2||");
    assert_layout("part_1/1.pgm part_2/1.pgm", "part_1=0 part_2=1||");
}

#[test]
fn splits_may_be_inside_classes_or_in_their_names() {
    assert_layout("a/train/1.pgm b/Training/1.pgm a/val/1.pgm b/test/1.pgm", "a=0 b=1|a=2|b=3");
    assert_layout("Cat_train/1.pgm dog_train/1.pgm Cat_test/1.pgm dog_test/1.pgm", "Cat=0 dog=1||Cat=2 dog=3");
}

#[test]
fn a_lone_directory_is_a_wrapper_unless_it_is_a_class_for_the_model() {
    let directory = TestDirectory::with_images("ann/day/1.pgm ann/night/1.pgm");
    let describe =
        |class: &str| directory.describe("", &Options { known_classes: vec![class.into()], ..Options::default() });
    directory.assert_reads("", "day=0 night=1||");
    assert_eq!(
        [describe("day"), describe("ann"), describe("bob")],
        ["day=0 night=1||", "ann=0 ann=1||", "ann=0 ann=1||"]
    );
    assert_layout("ann/1.pgm", "ann=0||");
    assert_layout("x/train/a/1.pgm x/train/b/1.pgm x/test/a/1.pgm x/test/b/1.pgm plots/1.pgm", "a=0 b=1||a=2 b=3");
}

#[test]
fn shards_and_several_paths_are_joined() {
    assert_layout("train_1/b/1.pgm train_2/a/1.pgm test/a/1.pgm", "b=0 a=1||a=2");
    assert_layout("part-1/a/1.pgm part-2/b/1.pgm", "a=0 b=1||");
    let directory = TestDirectory::with_images("x/a/1.pgm y/b/1.pgm test/a/1.pgm cat/1.pgm dog/1.pgm");
    directory.assert_reads("x y test", "a=0 b=1||a=2");
    directory.assert_reads("cat dog", "cat=3 dog=4||");
    directory.assert_refuses("x x", "the same");
    directory.assert_refuses("x cat", "only one of them has labels");
    TestDirectory::with_images("train_v1/a/1.pgm train_v2/a/1.pgm test_v1/a/1.pgm").assert_refuses("", "may each be");
}

#[test]
fn a_manifest_labels_the_images_beside_it() {
    let directory = TestDirectory::with_images("train_images/007.pgm train_images/8.pgm test_images/007.pgm");
    directory.write("train.csv", "id,label\n7,a\n8,b\n");
    directory.write("sample_submission.csv", "id,label\n7,0\n");
    directory.assert_reads("", "a=0 b=1||=2");
    directory.assert_reads("train.csv", "a=0 b=1||");
    directory.write("test_labels.csv", "id,label\n007,b\n");
    directory.assert_reads("", "a=0 b=1||b=2");
    directory.write("train_clean.csv", "id,label\n7,a\n");
    directory.assert_refuses("", "train_clean.csv");

    let directory = TestDirectory::with_images("train/1.pgm test/1.pgm");
    directory.write("metadata.csv", "file_name,label\ntrain/1.pgm,a\ntest/1.pgm,b\n");
    directory.assert_reads("", "a=0||b=1");

    let directory = TestDirectory::with_images("train/1.pgm valid/1.pgm");
    directory.write("train/metadata.jsonl", "{\"file_name\": \"1.pgm\", \"label\": 3}\n");
    directory.write("valid/_classes.csv", "filename, 3, 4\n1.pgm, 0, 1\n");
    directory.assert_reads("", "3=0|4=1|");

    let directory = TestDirectory::with_images("north/1.pgm north/2.pgm south/1.pgm south/2.pgm");
    directory.write("north/metadata.csv", "file_name,label\n1.pgm,a\n2.pgm,b\n");
    directory.write("south/metadata.csv", "file_name,label\n1.pgm,b\n2.pgm,c\n");
    directory.assert_reads("", "a=0 b=1 b=2 c=3||");

    let directory = TestDirectory::with_images("images_001/x.pgm images_002/y.pgm images_002/z.pgm");
    directory.write("annotations/all.csv", "image_id,dx\nx,a\ny,a\n");
    directory.assert_reads("", "a=0 a=1||");
    directory.assert_note("", "1 images are in no manifest");
}

#[test]
fn a_manifest_beside_class_directories_must_agree_with_them() {
    let directory = TestDirectory::with_images("a/1.pgm a/2.pgm b/1.pgm");
    directory.write("log.csv", b"caf\xe9");
    directory.write("m.csv", "path,label\na/1.pgm,a\n");
    directory.assert_reads("", "a=0 a=1 b=2||");
    directory.write("m.csv", "path,label,split\na/1.pgm,a,train\na/2.pgm,a,test\nb/1.pgm,b,train\n");
    directory.assert_reads("", "a=0 b=2||a=1");
    directory.write("m.csv", "path,label\na/1.pgm,x\na/2.pgm,y\nb/1.pgm,x\n");
    directory.assert_refuses("", "--label-column");
    let by_column = Options { label_column: Some("label".into()), ..Options::default() };
    let by_directory = Options { label_pattern: Some("([^/]+)/[^/]+$".into()), ..Options::default() };
    assert_eq!(
        [by_column, by_directory].map(|options| directory.describe("", &options)),
        ["x=0 y=1 x=2||", "a=0 a=1 b=2||"]
    );
}

#[test]
fn a_split_may_precede_a_class_in_camel_case() {
    assert_layout("trainA/1.pgm trainB/1.pgm testA/1.pgm testB/1.pgm", "A=0 B=1||A=2 B=3");
}

#[test]
fn numbered_directories_with_the_same_classes_are_shards() {
    assert_layout("batch_1/a/1.pgm batch_1/b/1.pgm batch_2/a/1.pgm batch_2/b/1.pgm", "a=0 b=1 a=2 b=3||");
    assert_layout("batch_1/a/1.pgm batch_2/b/1.pgm", "batch_1=0 batch_2=1||");
}

#[test]
fn a_nested_copy_of_the_classes_is_skipped() {
    let directory = TestDirectory::with_images("a/1.pgm b/1.pgm cells/a/1.pgm cells/b/1.pgm");
    directory.assert_reads("", "a=0 b=1||");
    directory.assert_note("", "cells has the same classes as its parent");
}

#[test]
fn classes_with_the_same_subdirectories_get_a_warning() {
    let directory = TestDirectory::with_images("colour/a/1.pgm colour/b/1.pgm grey/a/1.pgm grey/b/1.pgm");
    directory.assert_reads("", "colour=0 colour=1 grey=2 grey=3||");
    directory.assert_note("", "all have the same subdirectories");
    let options = Options { known_classes: vec!["colour".into(), "grey".into()], ..Options::default() };
    assert_eq!(Source::open(directory.get_path(""), &options).unwrap().notes, [""; 0]);
}

#[test]
fn a_mask_word_alone_does_not_exclude_a_directory() {
    assert_layout("folder/1.pgm label/1.pgm pen/1.pgm", "folder=0 label=1 pen=2||");
    let directory = TestDirectory::with_images("images/a/1.pgm images/b/1.pgm");
    directory.write("labels/a/1.txt", "");
    let notes = directory.open("").unwrap().notes;
    assert!(!notes.iter().any(|note| note.contains("masks")), "{notes:?}");
}

#[test]
fn an_inferred_column_does_not_replace_class_directories() {
    let directory = TestDirectory::with_images("a/1.pgm a/2.pgm a/3.pgm a/4.pgm b/1.pgm b/2.pgm b/3.pgm b/4.pgm");
    for name in ["a/info.csv", "b/info.csv"] {
        directory.write(name, "file,camera\n1.pgm,x\n2.pgm,x\n3.pgm,y\n4.pgm,y\n");
    }
    directory.assert_reads("", "a=0 a=1 a=2 a=3 b=4 b=5 b=6 b=7||");
    directory.assert_note("", "to take the labels from its manifest");
    let options = Options { label_column: Some("camera".into()), ..Options::default() };
    assert_eq!(directory.describe("", &options), "x=0 x=1 y=2 y=3 x=4 x=5 y=6 y=7||");
}

#[test]
fn a_table_of_class_ids_does_not_contradict_class_directories() {
    let directory = TestDirectory::with_images("cat/0.pgm cat/1.pgm dog/2.pgm");
    directory.write("classes.csv", "id,label\n0,cat\n1,dog\n");
    directory.assert_reads("", "cat=0 cat=1 dog=2||");
}

#[test]
fn a_manifest_of_missing_images_is_reported() {
    let directory = TestDirectory::with_images("1.pgm 2.pgm");
    directory.write("labels.csv", "file,label\n1.jpg,a\n2.jpg,b\n");
    directory.assert_refuses("", "it names images that do not exist");
    let directory = TestDirectory::with_images("a/1.pgm b/2.pgm");
    directory.write("labels.csv", "file,label\n1.jpg,a\n2.jpg,b\n");
    directory.assert_reads("", "a=0 b=1||");
    directory.assert_note("", "it names images that do not exist");
}

#[test]
fn a_pattern_takes_labels_from_file_names() {
    let directory = TestDirectory::with_images("train/cat.1.pgm train/dog.1.pgm test1/1.pgm");
    let describe =
        |pattern: &str| directory.describe("", &Options { label_pattern: Some(pattern.into()), ..Options::default() });
    assert_eq!(describe(r"^([a-z]+)\."), "cat=0 dog=1||=2");
    assert!(describe("(cat)").contains("does not match 1 of 2 file names, such as `dog.1.pgm`"));
    assert!(describe("cat").contains("needs a group") && describe("(").contains("unclosed group"));
}

#[test]
fn masks_are_skipped_but_photographs_called_mask_are_not() {
    let photograph = encode_image(&create_ramp(), ImageFormat::Png);
    let mask =
        encode_image(&GrayImage::from_fn(16, 24, |x, _| [255 * u8::from(x > 8)].into()).into(), ImageFormat::Png);
    for (image_name, mask_name) in [
        ("?/1.png", "?/1_mask.png"),
        ("?/1.png", "?/seg-1.png"),
        ("?/1.jpg", "?/1.png"),
        ("?/images/1.png", "?/masks/1.png"),
        ("images/?/1.png", "SegmentationClass/?/1.png"),
        ("train/?/1.png", "train_masks/?/1.png"),
    ] {
        let directory = TestDirectory::new();
        for class in ["a", "b"] {
            directory.write(&image_name.replace('?', class), &photograph);
            directory.write(&mask_name.replace('?', class), &mask);
        }
        directory.assert_reads("", "a=20 b=20||");
        directory.assert_note("", "segmentation masks");
    }
    let directory = TestDirectory::new();
    for name in ["face/1.png", "face/1_mask.png", "face_mask/1.png"] {
        directory.write(name, &photograph);
    }
    directory.assert_reads("", "face=20 face=20 face_mask=20||");
    directory.assert_note("", "do not look like them");
}

#[test]
fn streaming_lists_every_image_and_keeps_the_order_of_rows() {
    let directory = TestDirectory::with_images("0.pgm 1.pgm 2.pgm");
    directory.write("train.csv", "path,label,split\n2.pgm,NA,test\n0.pgm,,train\n");
    let stream_pixels = |name: &str| -> Vec<_> {
        let batches = Source::stream(&directory.get_path(name), &Options::default(), 2).unwrap();
        batches.flat_map(|listing| load_listing(listing.unwrap()).images.into_pixels()).collect()
    };
    assert_eq!([stream_pixels(""), stream_pixels("train.csv")], [vec![0, 1, 2], vec![2, 0]]);
}
