//! The columns that other programs write.

use image::{GrayImage, ImageFormat};
use pyranet_data::{BoxUnits, Options};

use crate::support::*;

#[test]
fn manifests_of_other_programs_are_read() {
    let directory = TestDirectory::with_images("in/x.pgm in/y+z.pgm");
    for (text, expected) in [
        ("file_path,class_name\nin/x.pgm,a\nin/y+z.pgm,b", "a=0 b=1||"),
        ("class id,filepaths,labels,data set\n0,in/x.pgm,a,train\n1,in/y+z.pgm,b,valid", "a=0|b=1|"),
        (",fname,labels,is_valid\n0,x.pgm,a,False\n1,y+z.pgm,b,True", "a=0|b=1|"),
        ("id,breed,dataset\nx,a,pets\ny+z,b,pets", "a=0 b=1||"),
        (
            "annotator,choice,id,image\n1,a,1,/data/upload/1/0a1b2c3d-x.pgm\n1,b,2,/data/local-files/?d=in/y%2Bz.pgm",
            "a=0 b=1||",
        ),
        ("Image Index,Label\nC:\\old\\in\\X.PGM,a\nhttps://example.com/y+z.pgm?w=1,b", "a=0 b=1||"),
        ("in/x.pgm,a\nin/y+z.pgm,image", "a=0 image=1||"),
        ("filename,left,x,y\nin/x.pgm,1,0,0\nin/y+z.pgm,0,0,1", "left=0 y=1||"),
        ("image,label_a,label_b\nx,True,False\ny+z,False,True", "a=0 b=1||"),
        ("filename, Unlabeled, a\nin/x.pgm, 1, 0\nin/y+z.pgm, 0, 1", "a=1||"),
        ("path,mood\nin/x.pgm,a\nin/x.pgm,a\nin/y+z.pgm,b\nin/y+z.pgm,b", "a=0 a=0 b=1 b=1||"),
        (
            "Unnamed: 0,path,mood,fold\n0,in/x.pgm,a,0\n1,in/x.pgm,a,1\n2,in/y+z.pgm,b,0\n3,in/y+z.pgm,b,1",
            "a=0 a=0 b=1 b=1||",
        ),
        ("path,fold\nin/x.pgm,0\nin/x.pgm,0\nin/y+z.pgm,1\nin/y+z.pgm,1", "=0 =0 =1 =1||"),
        ("file_name,text\nin/x.pgm,A cat\nin/y+z.pgm,A dog", "=0 =1||"),
    ] {
        directory.write("m.csv", text);
        assert_eq!(directory.describe("m.csv", &Options::default()), expected, "{text}");
    }
}

#[test]
fn ambiguous_columns_are_refused() {
    let directory = TestDirectory::with_images("a/1.pgm b/1.pgm");
    for (text, expected_text) in [
        (
            "path,category,target\na/1.pgm,x,0\nb/1.pgm,x,1",
            "`category` and `target` may each have the labels; set --label-column",
        ),
        ("path,p,q\na/1.pgm,1,1\nb/1.pgm,0,1", "line 2: the image is in several classes (`p`, `q`)"),
        ("path,tags\na/1.pgm,p\na/1.pgm,q\nb/1.pgm,p q", "line 4: column `tags` has a list"),
        ("image,label\na/1.pgm,\"[{\"\"x\"\": 1}]\"", "a list or an annotation"),
        ("id,label\n1,x", "`1` may be"),
    ] {
        directory.write("m.csv", text);
        directory.assert_refuses("m.csv", expected_text);
    }
}

#[test]
fn a_missing_file_is_not_replaced_by_one_of_another_class() {
    let directory = TestDirectory::with_images("set/a/1.pgm set/b/2.pgm");
    directory.write("m.csv", "path,label\n/old/a/1.pgm,a\n/old/b/1.pgm,b");
    let (data, unreadable) =
        directory.open("m.csv").unwrap().train.load(pyranet_data::Size::new(1, 1), &|| ()).unwrap();
    assert_eq!((get_class_names(&data), unreadable.len()), (vec!["a"], 1));
}

#[test]
fn every_box_format_selects_the_same_pixels() {
    let directory = TestDirectory::new();
    directory.write("a.png", encode_image(&create_ramp(), ImageFormat::Png));
    for (columns, cells, box_units) in [
        ("Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2", "16,24,4,6,6,9", None),
        ("width,height,xmin,ymin,xmax,ymax", "16,24,4,6,6,9", None),
        ("width,height,x,y,w,h", "16,24,4,6,2,3", None),
        ("left,top,right,bottom", "4,6,6,9", None),
        ("bbox_x,bbox_y,bbox_width,bbox_height,image_width,image_height", "4,6,2,3,16,24", None),
        ("x,y,width,height", "25,25,12.5,12.5", Some(BoxUnits::Percent)),
        ("x_center,y_center,w,h", "0.3125,0.3125,0.125,0.125", Some(BoxUnits::Fraction)),
    ] {
        let path = directory.write("m.csv", format!("path,{columns}\na.png,{cells}"));
        let source = pyranet_data::Source::open(path, &Options { box_units, ..Options::default() }).unwrap();
        assert_eq!(load_listing(source.train).images.pixels(), [74, 77, 81, 84, 88, 91], "{columns}");
    }
}

#[test]
fn boxes_that_are_evidently_not_in_pixels_are_refused() {
    let directory = TestDirectory::new();
    directory.write("small.png", encode_image(&create_ramp(), ImageFormat::Png));
    directory.write("large.png", encode_image(&GrayImage::new(200, 200).into(), ImageFormat::Png));
    for text in [
        "path,x,y,width,height\nsmall.png,10,10,70,70",
        "path,x,y,width,height\nlarge.png,25.5,25,50,50",
        "path,xmin,ymin,xmax,ymax\nlarge.png,0.1,0.1,0.9,0.9",
        "path,width,height,xmin,ymin,xmax,ymax\nlarge.png,400,400,10,10,150,150",
    ] {
        directory.write("m.csv", text);
        directory.assert_refuses("m.csv", "--box-units");
    }
    directory.write("m.csv", "path,x,y,width,height\nlarge.png,25,25,150,150\nlarge.png,150,150,150,150");
    let (data, unreadable) =
        directory.open("m.csv").unwrap().train.load(pyranet_data::Size::new(1, 1), &|| ()).unwrap();
    assert!(data.images.len() == 1 && unreadable[0].reason.contains("most of the crop box"));
}

#[test]
fn pixels_may_be_in_the_table() {
    let directory = TestDirectory::new();
    let (first, second) = (["40"; 16].join(","), ["90"; 16].join(","));
    let numbers = (0..16).map(|number| number.to_string()).collect::<Vec<_>>().join(",");
    for (text, expected) in [
        ("label,pixel1,pixel2,pixel3,pixel4\na,40,1,2,3\nb,90,1,2,3".into(), "a=40 b=90||"),
        (
            "emotion,pixels,Usage\n0,40 1 2 3,Training\n1,50 1 2 3,PublicTest\n1,90 1 2 3,PrivateTest".into(),
            "0=40|1=50|1=90",
        ),
        (format!("{numbers},target\n{first},a\n{second},b"), "a=40 b=90||"),
        (format!("0,{first}\n1,{second}"), "0=40 1=90||"),
        (format!("{first},a\n{second},b"), "a=40 b=90||"),
    ] {
        directory.write("m.csv", &text);
        assert_eq!(directory.describe("m.csv", &Options::default()), expected, "{text}");
    }
    directory.write("m.csv", format!("3,{first}\n7,{second}"));
    directory.assert_refuses("m.csv", "--label-column to `1` or `17`");
    assert_eq!(
        directory.describe("m.csv", &Options { label_column: Some("1".into()), ..Options::default() }),
        "3=40 7=90||"
    );
    directory.write("m.csv", "label,pixels\na,1 2 3 4\nb,1 2 3");
    directory.assert_refuses("m.csv", "line 3 has 3 pixels");
}
