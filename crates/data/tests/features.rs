//! Each feature adds its source, and its absence is reported. Run with and without `--no-default-features`.

use pyranet_data::{Options, Size, Source};

#[test]
fn image_files_are_decoded_only_with_codecs_and_arrays_always() {
    let directory = tempfile::tempdir().unwrap();
    let load_file = |name: &str, bytes: &[u8]| {
        let path = directory.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        Source::open(path, &Options::default()).unwrap().train.load(Size::new(1, 1), &|| ()).unwrap()
    };
    let (data, _) = load_file("images-idx3-ubyte", &[0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 7]);
    assert_eq!(data.images.pixels(), [7]);

    let (data, unreadable) = load_file("a.pgm", b"P5 1 1 255\n\x09");
    if cfg!(feature = "codecs") {
        assert_eq!(data.images.pixels(), [9]);
    } else {
        assert!(unreadable[0].reason.contains("the feature `codecs`"));
    }
}

#[test]
fn the_digits_are_available_only_with_sample() {
    let source = Source::open("sample:digits", &Options::default());
    if cfg!(feature = "sample") {
        assert_eq!(source.unwrap().into_parts().map(|listing| listing.len()).collect::<Vec<_>>(), [6000, 1000]);
        assert!(Source::open("sample:faces", &Options::default()).unwrap_err().reason.contains("unknown sample"));
    } else {
        assert!(source.unwrap_err().reason.contains("the feature `sample`"));
    }
}
