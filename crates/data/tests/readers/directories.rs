use pyranet_data::{Options, Source};

use crate::support::*;

#[test]
fn nested_images_are_listed_and_hidden_or_other_files_are_skipped() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&[
        "2/deep/er/a.pgm",
        "10/b.PGM",
        "10/b10.pgm",
        "10/b2.pgm",
        "2/._a.pgm",
        ".ipynb_checkpoints/x.pgm",
        "__MACOSX/2/a.pgm",
        "2/.hidden/a.pgm",
    ]);
    ["2/Thumbs.db", "2/README", "10/.DS_Store", "10/P2 notes.txt", "docs/about.md"]
        .iter()
        .for_each(|name| _ = directory.write(name, "Some words that are no image."));
    let data = directory.load("");
    assert_eq!((get_class_names(&data), data.images.pixels()), (vec!["2", "10", "10", "10"], &[0, 1, 3, 2][..]));
    assert!(directory.open("").unwrap().notes[0].contains("docs"));
}

#[test]
fn include_filters_by_name_or_path() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&[
        "a/talking/27_01.pgm",
        "a/talking/05_01.pgm",
        "b/talking/27_02.pgm",
        "b/lights/27_01.pgm",
    ]);
    let open_with_pattern = |pattern: &str| {
        Source::open(directory.get_path(""), &Options { include: vec![pattern.into()], ..Options::default() })
    };
    assert_eq!(load_listing(open_with_pattern("27_*").unwrap().train).images.pixels(), [0, 3, 2]);
    assert_eq!(load_listing(open_with_pattern("*/talking/27_*").unwrap().train).images.pixels(), [0, 2]);
    assert!(open_with_pattern("*.jpg").unwrap_err().reason.contains("`include`"));
}

#[test]
fn train_and_test_directories_are_splits_but_a_class_may_be_called_train() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&[
        "split/train/a/1.pgm",
        "split/train/b/1.pgm",
        "split/Test/b/1.pgm",
        "split/val/a/1.pgm",
        "vehicles/car/1.pgm",
        "vehicles/train/1.pgm",
        "vehicles/loose.pgm",
    ]);
    let splits: Vec<_> = directory.open("split").unwrap().into_parts().map(load_listing).collect();
    assert_eq!(splits.iter().map(get_class_names).collect::<Vec<_>>(), [vec!["a", "b"], vec!["a"], vec!["b"]]);
    assert_eq!(get_class_names(&directory.load("vehicles")), ["car", "train"]);
    assert!(directory.open("vehicles").unwrap().notes[0].contains("loose.pgm"));
}

#[cfg(unix)]
#[test]
fn link_loops_terminate_and_dangling_links_are_unreadable() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&["set/a/1.pgm", "set/b/1.pgm", "elsewhere/1.pgm"]);
    for (target, link) in [
        ("..", "set/a/up"),
        (".", "set/b/here"),
        (".", "set/again"),
        ("../elsewhere", "set/c"),
        ("gone", "set/b/dead.png"),
        ("self", "set/b/self"),
    ] {
        std::os::unix::fs::symlink(target, directory.get_path(link)).unwrap();
    }
    let (data, unreadable) = directory.open("set").unwrap().train.load(pyranet_data::Size::new(1, 1), &|| ()).unwrap();
    assert_eq!(get_class_names(&data), ["a", "b", "c"]);
    assert_eq!(unreadable.iter().map(|error| &error.path).collect::<Vec<_>>(), [&directory.get_path("set/b/dead.png")]);
}

#[test]
fn streaming_yields_every_image_in_order_in_batches() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&["1.pgm", "2.pgm", "more/3.pgm", "more/10.pgm", "z.pgm"]);
    let batches = Source::stream(&directory.get_path(""), &Options::default(), 2)
        .unwrap()
        .map(|listing| load_listing(listing.unwrap()).images.into_pixels());
    assert_eq!(batches.collect::<Vec<_>>(), [vec![0, 1], vec![2, 3], vec![4]]);
}
