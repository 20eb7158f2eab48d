//! Colour in arrays and in the pixel rows of tables.

use itertools::{Itertools, iproduct};
use pyranet_data::{ChannelMode, Channels, ImageView, Options, Size, Source};

use crate::{mat_writer::*, support::*};

const SIZE: Size = Size::new(5, 6);

#[test]
fn every_array_format_and_channel_order_keeps_each_channel() {
    // Two images of `SIZE`.
    let pixels = create_colour_noise(10, 6, 3).into_raw();
    let get_level = |image: usize, row: usize, column: usize, channel: usize| {
        pixels[((image * 5 + row) * 6 + column) * 3 + channel]
    };
    let planar = iproduct!(0..2, 0..3, 0..5, 0..6).map(|(n, c, y, x)| get_level(n, y, x, c)).collect_vec();
    let column_major = iproduct!(0..2, 0..3, 0..6, 0..5).map(|(n, c, x, y)| get_level(n, y, x, c)).collect_vec();
    let colours = pixels.as_chunks::<3>().0;
    let bgr = colours.iter().flat_map(|&[red, green, blue]| [blue, green, red]).collect_vec();
    let rgba = colours.iter().flat_map(|&[red, green, blue]| [red, green, blue, 255]).collect_vec();
    let floats = pixels.iter().flat_map(|&level| (f32::from(level) / 255.0).to_le_bytes()).collect_vec();
    let encode_images =
        |kind, shape: &[u64], bytes: &[u8]| encode_npz(&[("x", encode_npy(kind, shape, bytes.to_vec()))]);
    let matrices =
        [("x", Variable::Bytes(UINT8_CLASS, vec![5, 6, 3, 2], column_major)), ("y", Variable::from_labels(&[1, 2]))];
    let table =
        format!("label,pixels\n{}", pixels.chunks(90).map(|row| format!("a,{}", row.iter().join(" "))).join("\n"));

    for (name, shape, bytes) in [
        ("interleaved.npz", None, encode_images("|u1", &[2, 5, 6, 3], &pixels)),
        ("planar.npz", None, encode_images("|u1", &[2, 3, 5, 6], &planar)),
        ("flat.npz", Some("3x5x6"), encode_images("|u1", &[2, 90], &planar)),
        ("bgr.npz", Some("5x6x3:bgr"), encode_images("|u1", &[2, 5, 6, 3], &bgr)),
        ("rgba.npz", None, encode_images("|u1", &[2, 5, 6, 4], &rgba)),
        ("rgbx.npz", Some("5x6x4:rgbx"), encode_images("|u1", &[2, 5, 6, 4], &rgba)),
        ("float.npz", None, encode_images("<f4", &[2, 5, 6, 3], &floats)),
        ("images-idx4-ubyte", None, encode_idx(&[2, 5, 6, 3], &pixels)),
        ("images.mat", None, encode_variables(&matrices, true)),
        ("table.csv", Some("5x6x3"), table.into_bytes()),
    ] {
        let directory = TestDirectory::new();
        let path = directory.write(name, bytes);
        let options = Options { shape: shape.map(|shape| shape.parse().unwrap()), ..Options::default() };
        for (mode, size) in iproduct!([ChannelMode::Grey, ChannelMode::Rgb, ChannelMode::Auto], [SIZE, Size::new(3, 4)])
        {
            let channels = if mode == ChannelMode::Grey { Channels::Grey } else { Channels::Rgb };
            let convert_image = |image| ImageView::rgb(image, SIZE).unwrap().convert(size, channels).unwrap();
            let expected = pixels.chunks(90).map(convert_image).collect_vec().concat();
            let images = load_listing_as(Source::open(&path, &options).unwrap().train, size, mode).images;
            assert_eq!((images.channels(), images.into_pixels()), (channels, expected), "{name}, {mode:?}, {size}");
        }
    }
}

#[test]
fn an_array_without_colour_is_grey_in_auto_mode_and_replicated_in_rgb_mode() {
    let (directory, levels) = (TestDirectory::new(), (100..160).collect_vec());
    for (shape, bytes, auto_channel_count) in
        [(&[2, 5, 6][..], levels.clone(), 1), (&[2, 5, 6, 3], replicate_levels(&levels), 3)]
    {
        directory.write("a.npz", encode_npz(&[("x", encode_npy("|u1", shape, bytes))]));
        let open_listing = || directory.open("a.npz").unwrap().train;
        assert_eq!(load_listing_as(open_listing(), SIZE, ChannelMode::Auto).images.pixels(), levels);
        assert_eq!(load_listing_as(open_listing(), SIZE, ChannelMode::Rgb).images.pixels(), replicate_levels(&levels));
        let mut listing = open_listing();
        for (mode, channel_count) in
            [(ChannelMode::Grey, 1), (ChannelMode::Rgb, 3), (ChannelMode::Auto, auto_channel_count)]
        {
            listing.set_channel_mode(mode);
            assert_eq!(listing.count_load_bytes(Size::new(2, 2)), 8 * channel_count, "{shape:?}, {mode:?}");
        }
    }
}

#[test]
fn one_level_of_difference_in_any_byte_makes_an_array_rgb() {
    let directory = TestDirectory::new();
    for index in [0, 1, 2, 190, 191, 192, 242, 485] {
        let mut pixels = replicate_levels(&(0..162).collect_vec());
        pixels[index] += 1;
        directory.write("a.npz", encode_npz(&[("x", encode_npy("|u1", &[2, 9, 9, 3], pixels.clone()))]));
        let data = load_listing_as(directory.open("a.npz").unwrap().train, Size::new(9, 9), ChannelMode::Auto);
        assert_eq!(data.images.pixels(), pixels, "byte {index}");
    }
}
