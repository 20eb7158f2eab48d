use image::{GrayImage, ImageFormat};
use pyranet_data::Size;

use crate::support::*;

#[test]
fn a_manifest_reads_the_same_however_it_was_saved() {
    let directory = TestDirectory::new();
    directory.write_pixel_images(&["set/in/a.pgm", "set/in/b, c.pgm"]);
    let clean = "path,label,group\nin/a.pgm,é,1\n\"in/b, c.pgm\",01,2\n";
    directory.write("set/m.csv", clean);
    let expected = directory.load("set/m.csv");
    assert!(get_class_names(&expected) == ["é", "01"] && expected.groups[0] != expected.groups[1]);
    for saved in [
        "\u{feff}Path;LABEL;Group\r\nin\\a.pgm;é;1\r\n;;\r\n\r\nin\\b, c.pgm;01;2\r\n".as_bytes().to_vec(),
        "My faces\t\t\n\n path \t label\tgroup\tnote\nin/a.pgm \t é\t1\nin/b, c.pgm\t01\t2\tsharp".into(),
        "sep=,\nImage,,\nlabel,group,file,\né,1,in/a.pgm,\n01,2,\"in/b, c.pgm\",\n".into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        directory.write("set/m.csv", &saved);
        assert_eq!(directory.load("set/m.csv"), expected, "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn an_ambiguous_manifest_is_rejected_with_its_line() {
    let directory = TestDirectory::new();
    for (text, expected_text) in [
        (&b"name,label\na,b"[..], "`path` column"),
        (b"path,label\na.png,x\n,y", "line 3: the path is empty"),
        (b"path,label\na, b.png,x", "line 2 has more cells"),
        (b"path,label\na.png,\"x\nb.png,y\n", "line 2 opens a quote"),
        (b"path,label,Label\na,b,c", "two columns"),
        (b"path,label,split\na,b,tset", "line 2: the split is `tset`"),
        (b"path,x,y,width\na,1,2,3", "x, y, width and height"),
        (b"path;x;y;width;height\na;1,234;2;3;4", "thousands"),
        (b"path,x,y,width,height\na,0.1,0.1,0.5,0.5", "in pixels"),
        (b"path,label\na.png,caf\xe9", "UTF-8"),
    ] {
        directory.assert_open_error("m.csv", text, expected_text);
    }
}

#[test]
fn a_crop_box_selects_its_pixels() {
    let directory = TestDirectory::new();
    directory.write("a.png", encode_image(&create_ramp(), ImageFormat::Png));
    directory.write("m.csv", "path;x;y;width;height\na.png;2,0;1;3;2\na.png;50;1;3;2\n");
    let (data, unreadable) = directory.open("m.csv").unwrap().train.load(Size::new(2, 3), &|| ()).unwrap();
    assert_eq!(data.images.pixels(), [33, 36, 39, 40, 43, 46]);
    assert!(unreadable[0].reason.contains("outside the image"));
}

#[test]
fn eye_coordinates_align_faces_of_any_rotation_and_scale() {
    let directory = TestDirectory::new();
    let mut manifest = "path,left_eye_x,left_eye_y,right_eye_x,right_eye_y\n".to_owned();
    for (index, (distance, angle)) in [(40.0, 0.0_f64), (70.0, 0.5), (30.0, -0.3)].into_iter().enumerate() {
        let (eye_dx, eye_dy) = (distance * angle.cos(), distance * angle.sin());
        let locate_point =
            |right: f64, below: f64| (150.0 + right * eye_dx - below * eye_dy, 100.0 + right * eye_dy + below * eye_dx);
        // Two eyes, and a mark on one cheek.
        let spots = [locate_point(0.5, 0.0), locate_point(-0.5, 0.0), locate_point(0.5, 1.0)];
        let image = GrayImage::from_fn(300, 300, |x, y| {
            [255 * u8::from(
                spots.iter().any(|spot| (f64::from(x) - spot.0).hypot(f64::from(y) - spot.1) < distance / 5.0),
            )]
            .into()
        });
        directory.write(&format!("{index}.png"), encode_image(&image.into(), ImageFormat::Png));
        manifest += &format!("{index}.png,{},{},{},{}\n", spots[0].0, spots[0].1, spots[1].0, spots[1].1);
    }
    directory.write("m.csv", manifest);
    let (data, _) = directory.open("m.csv").unwrap().train.load(Size::new(24, 20), &|| ()).unwrap();
    assert_eq!(data.images.len(), 3);
    for face in data.images.iter() {
        assert_eq!(
            [(7, 5), (7, 14), (17, 14), (17, 5), (7, 10)].map(|(row, column)| face[row * 20 + column] > 200),
            [true, true, true, false, false]
        );
    }
}
