//! Arrays in memory.

use pyranet_data::{ArrayView, ChannelMode, Dataset, Listing, NumberKind, Options, SampleType, Size, ValueRange};

fn view_bytes<'a>(bytes: &'a [u8], dimensions: &'a [usize]) -> ArrayView<'a> {
    ArrayView { bytes, dimensions, kind: NumberKind::Unsigned, element_size: 1 }
}

fn load_listing(mut listing: Listing) -> Dataset {
    listing.set_channel_mode(ChannelMode::Auto);
    listing.load(Size::new(2, 2), &|| ()).unwrap().0
}

#[test]
fn levels_are_borrowed_only_where_a_listing_gives_the_same_bytes() {
    let (levels, mask): (Vec<u8>, _) = ((0..24).collect(), [0, 1, 1, 0]);
    let with_shape = |shape: &str| Options { shape: Some(shape.parse().unwrap()), ..Options::default() };
    for (view, options, is_borrowed) in [
        (view_bytes(&levels, &[6, 2, 2]), Options::default(), true),
        (view_bytes(&levels, &[6, 4]), Options::default(), true),
        (view_bytes(&levels, &[2, 2, 2, 3]), Options::default(), true),
        (view_bytes(&levels, &[2, 12]), with_shape("2x2x3"), true),
        (view_bytes(&levels, &[2, 12]), with_shape("3x2x2"), false),
        (view_bytes(&levels, &[2, 2, 2, 3]), with_shape("2x2x3:bgr"), false),
        (view_bytes(&levels, &[2, 2, 6]), with_shape("2x2xN"), false),
        (view_bytes(&levels, &[6, 2, 2]), Options { max_value: Some(31.0), ..Options::default() }, false),
        (view_bytes(&mask, &[1, 2, 2]), Options::default(), false),
    ] {
        let images = load_listing(Listing::from_arrays("X", &[view], &options).unwrap()).images;
        assert_eq!(images.pixels() == view.bytes, is_borrowed, "{:?}, {options:?}", view.dimensions);
        assert_eq!(view.borrow_levels(&options, &[]), is_borrowed.then_some((&images).into()));
    }
    let recorded = [ValueRange { sample_type: SampleType::Uint8, max_value: 31.0, clips: true }];
    assert_eq!(view_bytes(&levels, &[6, 4]).borrow_levels(&Options::default(), &recorded), None);
}

#[test]
fn arrays_of_one_sample_type_share_a_value_range() {
    let fractions = [0.0_f32, 0.2, 0.6, 1.0].map(f32::to_ne_bytes);
    let floats =
        ArrayView { kind: NumberKind::Float, element_size: 4, ..view_bytes(fractions.as_flattened(), &[1, 4]) };
    let arrays = [view_bytes(&[0, 1, 1, 0], &[1, 2, 2]), view_bytes(&[200], &[1, 1, 1]), floats];
    let listing = Listing::from_arrays("X", &arrays, &Options::default()).unwrap();
    let data = load_listing(listing.with_labels(["10", "NA", "9"]).unwrap());
    assert_eq!(data.images.pixels(), [0, 1, 1, 0, 200, 200, 200, 200, 0, 51, 153, 255]);
    assert_eq!(data.classes, ["9", "10", "NA"]);
    assert_eq!(data.labels, [1, 2, 0]);
}

#[test]
fn inconsistent_lengths_are_errors() {
    let (options, view) = (Options::default(), view_bytes(&[9; 8], &[usize::MAX, 4]));
    assert_eq!(view.borrow_levels(&options, &[]), None);
    assert!(Listing::from_arrays("X", &[view], &options).unwrap_err().reason.ends_with("does not match 8 bytes"));
    let listing = Listing::from_arrays("X", &[view_bytes(&[9; 8], &[2, 4])], &options).unwrap();
    assert_eq!(listing.with_labels(["a"]).unwrap_err().to_string(), "X: there are 2 images, but 1 labels");
}
