//! Data sets that mix grey and colour images.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
};

use image::{ImageFormat, RgbImage};
use pyranet_data::{ChannelMode, Channels, Dataset, Listing, Options, Size, Source, Splits};

use crate::support::*;

const PIXEL_SIZE: Size = Size::new(1, 1);
/// These three have the same grey level.
const RED: [u8; 3] = [255, 0, 0];
const GREEN: [u8; 3] = [0, 130, 0];
const GREY: [u8; 3] = [76; 3];

fn write_colour_images(directory: &TestDirectory, colours: &[[u8; 3]]) -> Vec<PathBuf> {
    let write_image = |(index, colour): (usize, &[u8; 3])| {
        directory.write(&format!("{index:02}.ppm"), [&b"P6 1 1 255\n"[..], colour].concat())
    };
    colours.iter().enumerate().map(write_image).collect()
}

fn load_colours(colours: &[[u8; 3]], mode: ChannelMode) -> Dataset {
    load_listing_as(Listing::of_files(write_colour_images(&TestDirectory::new(), colours)), PIXEL_SIZE, mode)
}

#[test]
fn one_colour_file_at_any_index_makes_the_data_set_rgb() {
    for index in [0, 17, 39] {
        let directory = TestDirectory::new();
        let mut colours: Vec<_> = (100..140).map(|level| [level; 3]).collect();
        colours[index] = [10, 20, 30];
        let mut paths = write_colour_images(&directory, &colours);
        paths.insert(5, directory.write("empty.png", ""));
        let mut listing = Listing::of_files(paths);
        listing.set_channel_mode(ChannelMode::Auto);
        assert_eq!(listing.count_load_bytes(PIXEL_SIZE), 3 * 41);
        let progress_count = AtomicUsize::new(0);
        let (data, unreadable) =
            listing.load(PIXEL_SIZE, &|| _ = progress_count.fetch_add(1, Ordering::Relaxed)).unwrap();
        assert_eq!(data.images.pixels(), colours.as_flattened());
        assert_eq!((unreadable.len(), progress_count.into_inner()), (1, 41));
    }
}

#[test]
fn auto_mode_equals_grey_mode_if_cropping_or_resizing_removes_all_colour() {
    let directory = TestDirectory::new();
    // The mean of the first row is 128 in each channel, but the mean of the grey levels is 129.
    let colours = [[1, 53, 185], [255, 203, 71], [90; 3], [91; 3]];
    let image = RgbImage::from_raw(2, 2, colours.concat()).unwrap();
    directory.write("a.png", encode_image(&image.into(), ImageFormat::Png));
    directory.write("m.csv", "path,label,x,y,width,height\na.png,a,0,0,2,1\na.png,b,0,1,2,1");
    directory.write("a.npz", encode_npz(&[("x", encode_npy("|u1", &[1, 2, 2, 3], colours[..2].concat().repeat(2)))]));
    for name in ["m.csv", "a.npz"] {
        let options = Options { shape: (name == "a.npz").then(|| "2x2x3".parse().unwrap()), ..Options::default() };
        let listing = Source::open(directory.get_path(name), &options).unwrap().train;
        let expected = load_listing_as(listing.clone(), PIXEL_SIZE, ChannelMode::Grey);
        assert_eq!(load_listing_as(listing, PIXEL_SIZE, ChannelMode::Auto), expected, "{name}");
    }
}

#[test]
fn batches_and_streams_keep_colour() {
    let (directory, colours) = (TestDirectory::new(), [RED, GREY, GREEN]);
    let mut listing = Listing::of_files(write_colour_images(&directory, &colours));
    listing.set_channel_mode(ChannelMode::Rgb);
    let load_batch = |batch: Listing| batch.load(PIXEL_SIZE, &|| ()).unwrap().0.images.into_pixels();
    assert_eq!(listing.into_batches(1).into_iter().map(load_batch).collect::<Vec<_>>(), colours);
    let batches = Source::stream(&directory.get_path(""), &Options::default(), 1).unwrap();
    let datasets = batches.map(|batch| load_listing_as(batch.unwrap(), PIXEL_SIZE, ChannelMode::Rgb));
    assert_eq!(datasets.map(|data| data.images.into_pixels()).collect::<Vec<_>>(), colours);
}

#[test]
fn appending_promotes_either_side_to_rgb() {
    for colours in [[GREY, RED], [RED, GREY]] {
        let [mut first, second] = colours.map(|colour| load_colours(&[colour], ChannelMode::Auto));
        assert_ne!(first.images.channels(), second.images.channels());
        first.append(&second).unwrap();
        assert_eq!((first.images.channels(), first.images.pixels()), (Channels::Rgb, colours.as_flattened()));
    }
}

#[test]
fn images_that_differ_only_in_colour_are_not_related() {
    assert_eq!(load_colours(&[RED, GREEN, GREY], ChannelMode::Grey).images.pixels(), [76; 3]);
    let mut rgb = load_colours(&[RED, GREEN, GREY], ChannelMode::Auto);
    let mut grey = load_colours(&[[9; 3], GREY], ChannelMode::Auto);
    assert_eq!(grey.images.channels(), Channels::Grey);
    assert_eq!((rgb.duplicates_in(&rgb), rgb.find_split_groups()), (vec![], vec![0, 1, 2]));
    assert_eq!((rgb.duplicates_in(&grey), grey.duplicates_in(&rgb)), (vec![(2, 1)], vec![(1, 2)]));
    assert_eq!(rgb.file_hashes[2], grey.file_hashes[1]);
    assert_eq!(rgb.file_hashes[0], load_colours(&[RED], ChannelMode::Rgb).file_hashes[0]);

    // Without hashes, as in arrays, only the pixels relate them.
    rgb.file_hashes.fill(None);
    grey.file_hashes.fill(None);
    for (train, test, expected) in [(&rgb, &grey, [1]), (&grey, &rgb, [2])] {
        let splits = Splits { train: train.clone(), validation: None, test: Some(test.clone()) };
        assert_eq!(splits.find_overlap().unwrap().test_in_train, expected);
    }
}
