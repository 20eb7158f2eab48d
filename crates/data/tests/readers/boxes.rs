//! Object-detection annotations in every format.

use pyranet_data::{
    BoxUnits, Options,
    boxes::{BoxSource, BoxedImage},
};
use serde_json::{Value, json};

use crate::support::TestDirectory;

/// What every format's test data contains: `a` and `b` to train, and `c` to validate.
const EXPECTED: &str = "a[dog 20,10,100,50; cat 0,0,50,25] b[] | c[cat 100,50,100,50] | ";
const YOLO_A: &str = "\u{feff}0 0.35 0.35 0.5 0.5\r\n\r\n1 0 0 0.25 0 0.1 0.25\r\n";
const YOLO_C: &str = "1 0.75 0.75 0.5 0.5";

/// Writes an image 200 wide and 100 high at each of the space-separated `names`.
fn create_images(names: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    for name in names.split_whitespace() {
        directory.write(name, [&b"P5 200 100 255\n"[..], &[0; 20_000]].concat());
    }
    directory
}

fn open_source(directory: &TestDirectory, names: &str, options: &Options) -> Result<Option<BoxSource>, String> {
    let paths: Vec<_> = names.split(' ').map(|name| directory.get_path(name)).collect();
    BoxSource::open(&paths, options).map_err(|error| error.to_string().replace('\\', "/"))
}

fn describe_source(source: &BoxSource) -> String {
    let describe_image = |image: &BoxedImage| {
        let boxes = image.boxes.iter().map(|b| {
            let suffix = if b.is_ignored { " ignored" } else { "" };
            format!("{} {},{},{},{}{suffix}", source.classes[b.class], b.x, b.y, b.width, b.height)
        });
        format!("{}[{}]", image.path.file_stem().unwrap().display(), boxes.collect::<Vec<_>>().join("; "))
    };
    let splits = [&source.train, &source.validation, &source.test];
    splits.map(|images| images.iter().map(describe_image).collect::<Vec<_>>().join(" ")).join(" | ")
}

#[track_caller]
fn assert_boxes(directory: &TestDirectory, names: &str, expected: &str) -> BoxSource {
    let source = open_source(directory, names, &Options::default()).unwrap().unwrap();
    assert_eq!(describe_source(&source), expected);
    assert!(source.list_files().all(|path| path.is_file()));
    source
}

#[track_caller]
fn assert_error(directory: &TestDirectory, names: &str, expected_texts: &[&str]) {
    let error = open_source(directory, names, &Options::default()).unwrap_err();
    assert!(expected_texts.iter().all(|text| error.contains(text)), "{error}");
}

/// Each object is a name and four corners, separated by spaces. The first is on line 2.
fn format_voc(size: [u32; 2], objects: &[&str]) -> String {
    let [width, height] = size;
    let mut text = format!(
        "\u{feff}<annotation><filename>C:\\old\\stale.jpg</filename><size><width>{width}</width><height>{height}</height></size>\r\n"
    );
    for object in objects {
        let mut fields = object.split(' ');
        text += "<object><part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>";
        text += &format!("<name>{}</name><bndbox>", fields.next().unwrap());
        for (tag, value) in ["xmin", "ymin", "xmax", "ymax"].iter().zip(fields) {
            text += &format!("<{tag}>{value}</{tag}>");
        }
        text += "</bndbox></object>\r\n";
    }
    text + "</annotation>"
}

fn write_voc(directory: &TestDirectory, [a, b, c]: [&str; 3]) {
    directory.write(a, format_voc([200, 100], &["dog 20 10 120.0 60", "cat -5 0 50 25"]));
    directory.write(b, format_voc([200, 100], &[]));
    directory.write(c, format_voc([0, 0], &["cat 100 50 210 100"]));
}

/// The images' ids count from 1, and the annotations' from 11. Each annotation is an image id, a category id and a box.
fn create_coco(names: &[&str], annotations: &[(u32, u32, Value)]) -> Value {
    let images =
        names.iter().zip(1..).map(|(name, id)| json!({"id": id, "file_name": name, "width": 200, "height": 100}));
    let annotations = annotations.iter().zip(11..).map(|((image_id, category_id, bbox), id)| {
        json!({"id": id, "image_id": image_id, "category_id": category_id, "bbox": bbox})
    });
    json!({
        "images": images.collect::<Vec<_>>(),
        "annotations": annotations.collect::<Vec<_>>(),
        "categories": [{"id": 0, "name": "animals"}, {"id": 90, "name": "cat"}, {"id": 7, "name": "dog"}],
    })
}

fn write_coco(directory: &TestDirectory, train_name: &str, validation_name: &str) {
    let train = create_coco(&["a.pgm", "b.pgm"], &[(1, 7, json!([20, 10, 100, 50])), (1, 90, json!([0, 0, 50.0, 25]))]);
    directory.write(train_name, format!("\u{feff}{train}"));
    directory.write(validation_name, create_coco(&["old\\c.pgm"], &[(1, 90, json!([100, 50, 100, 50]))]).to_string());
}

#[test]
fn voc_is_split_by_image_sets() {
    let directory = create_images("kit/VOC/JPEGImages/a.pgm kit/VOC/JPEGImages/b.PGM kit/VOC/JPEGImages/c.pgm");
    write_voc(&directory, ["kit/VOC/Annotations/a.xml", "kit/VOC/Annotations/b.XML", "kit/VOC/Annotations/c.xml"]);
    directory.write("kit/VOC/ImageSets/Main/trainval.txt", "a\r\nb\r\nc\r\n");
    directory.write("kit/VOC/ImageSets/Main/val.txt", "c\n");
    directory.write("kit/VOC/ImageSets/Main/cat_test.txt", "a 1\n");
    let source = assert_boxes(&directory, "kit", EXPECTED);
    assert_eq!(source.description, "Pascal VOC, split by ImageSets/Main");
    assert_eq!(source.classes, ["cat", "dog"]);
    assert!(source.notes.is_empty(), "{:?}", source.notes);

    directory.write("kit/VOC/ImageSets/Main/train.txt", "a\nb\n");
    directory.write("kit/VOC/ImageSets/Main/test.txt", "a\n");
    assert!(assert_boxes(&directory, "kit/VOC", EXPECTED).notes[0].contains("two splits"));
}

#[test]
fn voc_is_split_by_directories() {
    let directory = create_images("train/a.pgm train/b.pgm valid/images/c.pgm");
    write_voc(&directory, ["train/a.xml", "train/b.xml", "valid/annotations/c.xml"]);
    assert_boxes(&directory, "", EXPECTED);
    assert_boxes(&directory, "valid train", EXPECTED);
    assert_boxes(&directory, "valid", " | c[cat 100,50,100,50] | ");
}

#[test]
fn coco_skips_other_json_files() {
    let directory = create_images("train2017/a.pgm train2017/b.PGM val2017/c.pgm");
    let mut keypoints = create_coco(&["a.pgm"], &[(1, 7, json!([1, 1, 9, 9]))]);
    keypoints["categories"] = json!([{"id": 7, "name": "dog", "keypoints": ["nose"]}]);
    directory.write("annotations/person_keypoints_train2017.json", keypoints.to_string());
    directory.write("annotations/captions_val2017.json", r#"{"images": [], "annotations": [{"caption": "a cat"}]}"#);
    directory.write("annotations/image_info_test2017.json", create_coco(&["d.pgm"], &[]).to_string());
    directory.write("settings.json", "[1,");
    for prefix in ["", "instances_"] {
        let names = ["train", "val"].map(|split| format!("annotations/{prefix}{split}2017.json"));
        write_coco(&directory, &names[0], &names[1]);
        assert_boxes(&directory, "", EXPECTED);
        assert_boxes(&directory, &names.join(" "), EXPECTED);
    }
}

#[test]
fn coco_is_split_by_directories() {
    let directory = create_images("train/a.pgm train/b.pgm valid/c.pgm");
    write_coco(&directory, "train/_annotations.coco.json", "valid/_annotations.coco.json");
    assert_boxes(&directory, "", EXPECTED);
}

#[test]
fn yolo_is_read_with_a_configuration() {
    let directory = create_images("set/train/images/a.pgm set/train/images/b.pgm set/valid/images/c.pgm");
    directory.write("set/train/labels/a.txt", YOLO_A);
    directory.write("set/valid/labels/c.TXT", YOLO_C);
    directory.write("set/list.txt", "./train/images/a.pgm\r\ntrain\\images\\b.pgm\r\n");
    for config in [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['dog', 'cat']",
        "path: /stale\ntrain: list.txt\nval: [valid/images]\ntest:\nnames:\n  1: cat\n  0: dog",
        "train: D:\\old\\train\\images\nval: /old/valid/images\nnames: [dog, cat]",
        "names: [dog, cat]",
    ] {
        directory.write("set/data.yaml", config);
        assert_boxes(&directory, "set", EXPECTED);
        assert_boxes(&directory, "set/data.yaml", EXPECTED);
    }
    directory.write("configs/pets.yaml", "path: ../set\ntrain: train\nval: valid/images\nnames: [dog, cat]");
    assert_boxes(&directory, "configs", EXPECTED);
}

#[test]
fn yolo_is_read_without_a_configuration() {
    for (images, labels) in [("images/", "labels/"), ("", "")] {
        let directory = create_images(&format!("{images}train/a.pgm {images}train/b.pgm {images}val/c.pgm"));
        directory.write(&format!("{labels}train/a.txt"), YOLO_A);
        directory.write(&format!("{labels}train/b.txt"), "");
        directory.write(&format!("{labels}val/c.txt"), YOLO_C);
        assert_boxes(&directory, "", &EXPECTED.replace("dog", "0").replace("cat", "1"));
        directory.write("classes.txt", "dog\r\ncat\r\n");
        assert_boxes(&directory, "", EXPECTED);
    }
}

#[test]
fn manifests_have_a_row_for_each_box() {
    let directory = create_images("images/a.pgm images/b.pgm images/c.pgm");
    directory.write(
        "boxes.csv",
        "filename,width,height,class,xmin,ymin,xmax,ymax,split\na.pgm,200,100,dog,20,10,120,60,train\n\
         b.pgm,200,100,,,,,,train\nc.pgm,200,100,cat,100,50,200,100,val\na.pgm,200,100,cat,0,0,50,25,train\n",
    );
    directory.write("other.jsonl", r#"{"file": "images\\a.pgm", "x": 0.5, "y": 0.5, "w": 0.25, "h": 0.5}"#);
    assert_boxes(&directory, "", EXPECTED);
    assert_error(&directory, "other.jsonl", &["box-units", "fraction"]);

    let describe = |name, options| describe_source(&open_source(&directory, name, &options).unwrap().unwrap());
    let fractions = Options { box_units: Some(BoxUnits::Fraction), ..Options::default() };
    assert_eq!(describe("other.jsonl", fractions), "a[object 100,50,50,50] |  | ");
    let only_c = Options { include: vec!["c.*".into()], ..Options::default() };
    assert_eq!(describe("boxes.csv", only_c), " | c[cat 100,50,100,50] | ");

    std::fs::rename(directory.get_path("boxes.csv"), directory.get_path("first.csv")).unwrap();
    assert_error(&directory, "", &["first.csv", "other.jsonl"]);
}

#[test]
fn paths_are_joined_by_class_name() {
    let directory = create_images("a.pgm b.pgm");
    directory.write("dogs.csv", "file,label,x,y,w,h\na.pgm,dog,20,10,100,50");
    directory.write("cats.csv", "file,label,x,y,w,h\na.pgm,cat,110,0,50,25\na.pgm,dog,20,10,100,50");
    directory.write("test.json", create_coco(&["b.pgm"], &[(1, 90, json!([1, 2, 3, 4]))]).to_string());
    assert_boxes(&directory, "dogs.csv cats.csv test.json", "a[dog 20,10,100,50; cat 110,0,50,25] |  | b[cat 1,2,3,4]");
    assert_error(&directory, "dogs.csv a.pgm", &["a.pgm", "no box annotations"]);
}

#[test]
fn difficult_and_crowd_boxes_are_ignored() {
    let directory = create_images("a.pgm");
    let xml = format_voc([200, 100], &["cat 1 2 4 6"]);
    directory.write("a.xml", xml.replace("</object>", "<difficult>1</difficult></object>"));
    let mut coco = create_coco(&["a.pgm"], &[(1, 90, json!([1, 2, 3, 4]))]);
    coco["annotations"][0]["iscrowd"] = 1.into();
    directory.write("coco.json", coco.to_string());
    for name in ["", "coco.json"] {
        assert_boxes(&directory, name, "a[cat 1,2,3,4 ignored] |  | ");
    }
}

#[test]
fn other_data_is_not_a_box_source() {
    let directory = create_images("cat/a.pgm dog/b.pgm");
    directory.write("cat/a.txt", "a cat on 2 mats");
    directory.write("labels.csv", "file,label\ncat/a.pgm,cat");
    directory.write("notes.csv", b"\xff,\"");
    directory.write("info.xml", "<info>");
    directory.write("config.yaml", "train: true");
    for name in ["", "cat", "labels.csv", "faces.npz", "config.yaml"] {
        assert!(open_source(&directory, name, &Options::default()).unwrap().is_none(), "{name}");
    }
}

#[test]
fn zero_area_boxes_are_skipped_with_one_warning() {
    let directory = create_images("a.pgm");
    directory.write("a.xml", format_voc([200, 100], &["cat 1 2 4 6", "dog 5 5 5 9", "dog 7 7 7 7"]));
    let source = assert_boxes(&directory, "", "a[cat 1,2,3,4] |  | ");
    assert_eq!(source.classes, ["cat"]);
    assert!(matches!(&source.notes[..], [note] if note.starts_with("2 boxes") && note.ends_with("a.xml, line 3")));
}

#[test]
fn errors_name_the_file_and_the_location() {
    let voc = |object| ("a.xml", format_voc([200, 100], &["cat 1 1 5 5", object]), "line 3");
    let yolo = |row| ("a.txt", format!("0 0.5 0.5 0.1 0.1\n{row}"), "line 2");
    let csv = |row| ("a.csv", format!("file,label,x,y,w,h\na.pgm,cat,100,1,50,50\n{row}"), "line 3");
    let coco = |annotation| ("a.json", create_coco(&["a.pgm"], &[annotation]).to_string(), "annotation 11");
    for ((name, text, location), reason) in [
        (voc("cat 1 1 NaN 5"), "`NaN`"),
        (voc("cat 9 1 5 5"), "negative"),
        (voc("cat 1 1 5"), "<ymax>"),
        (voc("cat 200 1 205 5"), "outside"),
        (voc("<cat 1 1 5 5"), "expected"),
        (yolo("0 0.5 x 0.1 0.1"), "`x`"),
        (yolo("0 0.5 0.5 0.1"), "3 coordinates"),
        (yolo("1 0.5 0.5 0.1 0.1"), "class id 1"),
        (yolo("0 50 50 10 10"), "from 0 to 1"),
        (yolo("0 5 5 0.1 0.1"), "outside"),
        (csv("a.pgm,cat,1,,5,5"), "coordinate"),
        (csv("a.pgm,,1,1,5,5"), "no class"),
        (csv("a.pgm,cat,1,1,-5,5"), "negative"),
        (csv("z.pgm,cat,1,1,5,5"), "z.pgm does not exist"),
        (coco((1, 8, json!([1, 1, 5, 5]))), "category_id"),
        (coco((2, 7, json!([1, 1, 5, 5]))), "image_id"),
        (coco((1, 7, json!([1, 1, 5]))), "bbox"),
    ] {
        let directory = create_images("a.pgm");
        directory.write("obj.names", "cat");
        directory.write(name, text);
        assert_error(&directory, "", &[name, location, reason]);
    }
}

#[test]
fn a_missing_image_is_an_error() {
    for (name, text, image) in [
        ("z.xml", format_voc([200, 100], &[]), "stale.jpg"),
        ("z.json", create_coco(&["z.pgm"], &[(1, 7, json!([1, 1, 5, 5]))]).to_string(), "z.pgm"),
        ("z.txt", YOLO_C.into(), "z.*"),
    ] {
        let directory = create_images("a.pgm");
        directory.write("a.txt", YOLO_C);
        directory.write(name, text);
        assert_error(&directory, "", &[name, image, "does not exist"]);
    }
}

#[test]
fn a_wrong_declared_size_is_an_error() {
    let directory = create_images("a.pgm");
    for (size, cause) in [([400, 200], "resized"), ([100, 200], "EXIF")] {
        directory.write("a.xml", format_voc(size, &["cat 1 1 5 5"]));
        assert_error(&directory, "", &["a.xml", "a.pgm", cause]);
    }
}

#[test]
fn deeply_nested_files_do_not_overflow_the_stack() {
    for (name, start, level) in
        [("a.xml", "<annotation>", "<a>"), ("data.yaml", "names:\n", "- "), ("a.json", "{\"annotations\":", "[")]
    {
        let directory = create_images("a.pgm");
        directory.write(name, start.to_owned() + &level.repeat(100_000));
        assert!(!matches!(open_source(&directory, "", &Options::default()), Ok(Some(_))));
    }
}
