//! `detect`, and `train` and `eval` for a detector.

use pyranet_data::Size;
use rand::RngExt;
use serde_json::json;

use super::{Sandbox, to_f64};
use crate::{model_file::fixture, support::rng};

const SIZE: Size = Size::new(72, 144);

/// Writes noisy images that each have two rings and a wide bar, and the manifest `boxes.csv`. Every second training
/// image has no label for its second ring.
fn write_shapes(sandbox: &Sandbox) {
    let (mut generator, mut manifest) = (rng(0), String::from("file,label,x,y,width,height,split\n"));
    for index in 0..40 {
        let split = if index < 30 { "train" } else { "test" };
        let mut pixels: Vec<u8> = (0..SIZE.area()).map(|_| generator.random_range(60..110)).collect();
        for (slot, label) in ["ring", "ring", "bar"].into_iter().enumerate() {
            let width: usize = generator.random_range(24..36);
            let height = if label == "bar" { width / 2 } else { width };
            let (left, top) =
                (48 * slot + generator.random_range(2..46 - width), generator.random_range(2..70 - height));
            for position in 0..width * height {
                let (row, column) = (position / width, position % width);
                let radius = (2.0 * column as f32 / width as f32 - 1.0).hypot(2.0 * row as f32 / height as f32 - 1.0);
                if label == "bar" || (0.6..1.0).contains(&radius) {
                    pixels[(top + row) * SIZE.width + left + column] += 100;
                }
            }
            if split == "test" || slot != 1 || index % 2 == 0 {
                manifest += &format!("images/{index}.pgm,{label},{left},{top},{width},{height},{split}\n");
            }
        }
        sandbox.write_image(format!("images/{index}.pgm"), &pixels, SIZE);
    }
    sandbox.write("boxes.csv", manifest);
}

#[test]
fn a_detector_learns_boxes_with_missing_labels_and_its_crops_train_again() {
    let sandbox = Sandbox::new();
    write_shapes(&sandbox);
    let trained = sandbox.run_json("train boxes.csv --model detector --epochs 2 --out model");
    assert_eq!((&trained["test"]["classes"], &trained["test"]["objects"]), (&json!(["bar", "ring"]), &json!([10, 20])));
    assert!((0..2).all(|class| to_f64(&trained["test"]["average_precision"][class]) > 0.9), "{trained}");
    assert_eq!(sandbox.run_json("eval model boxes.csv --report page.html"), trained["test"]);
    assert!(sandbox.read_text("page.html").contains("Precision against recall"));
    let cascades = sandbox.run_json("inspect model")["cascades"].clone();
    assert!((to_f64(&cascades[0]["aspect_ratio"]) - 2.0).abs() < 0.1 && cascades[1]["aspect_ratio"] == 1.0);

    let lines = sandbox.assert_success("detect model images --crops crops --json").lines();
    assert_eq!(lines, sandbox.assert_success("detect model boxes.csv --threads 1 --json").lines());
    assert_eq!(sandbox.run_json("data inspect crops")["classes"], json!(["bar", "ring"]));
    sandbox.assert_failure("train crops/ring --model detector", 1, "--background");
    for index in 0..8 {
        sandbox.write_image(format!("noise/{index}.pgm"), &super::create_noise(SIZE.area(), index), SIZE);
    }
    sandbox.assert_success("train crops/ring --model detector --background noise --epochs 2 --out rings");
    let scores = sandbox.run_json("eval rings boxes.csv");
    assert!(scores["classes"] == json!(["ring"]) && to_f64(&scores["average_precision"][0]) > 0.7, "{scores}");
}

#[test]
fn nested_objects_of_two_classes_are_both_found() {
    let (sandbox, size) = (Sandbox::new(), Size::square(80));
    let (mut generator, mut manifest) = (rng(0), String::from("file,label,x,y,width,height\n"));
    for index in 0..30 {
        let mut pixels: Vec<u8> = (0..size.area()).map(|_| generator.random_range(20..60)).collect();
        let (left, top) = (generator.random_range(4..36), generator.random_range(4..36));
        for (label, inset, side) in [("outer", 0, 40), ("inner", 5, 30)] {
            let (left, top) = (left + inset, top + inset);
            (0..side * side).for_each(|offset| pixels[(top + offset / side) * size.width + left + offset % side] += 80);
            manifest += &format!("{index}.pgm,{label},{left},{top},{side},{side}\n");
        }
        sandbox.write_image(format!("{index}.pgm"), &pixels, size);
    }
    sandbox.write("boxes.csv", manifest);
    let scores = &sandbox.run_json("train boxes.csv --model detector --epochs 1 --out model")["validation"];
    assert!(to_f64(&scores["mean_average_precision"]) > 0.9, "{scores}");
}

#[test]
fn yolo_images_without_labels_or_pixels_are_reported() {
    let sandbox = Sandbox::new();
    for name in ["train/images/a", "valid/images/a", "valid/images/b", "test/images/a"] {
        sandbox.write(format!("set/{name}.jpg"), std::fs::read(fixture("astronaut.jpg")).unwrap());
    }
    sandbox.write("set/valid/images/broken.jpg", "not an image");
    for name in ["train/labels/a", "valid/labels/a", "valid/labels/broken"] {
        sandbox.write(format!("set/{name}.txt"), "0 0.44 0.24 0.17 0.17\n");
    }
    sandbox.write("set/data.yaml", "train: train/images\nval: valid/images\ntest: test/images\nnames: [face]\n");
    sandbox.assert_failure("eval builtin:face set", 1, "broken.jpg");
    sandbox.assert_warning("eval builtin:face set --skip-unreadable", "no test image has a label file");
    sandbox.assert_warning("eval builtin:face set --skip-unreadable", "1 of 4 images have no label file");
    for path in ["set", "set/valid"] {
        let scores = sandbox.run_json(&format!("eval builtin:face {path} --skip-unreadable"));
        assert_eq!([&scores["count"], &scores["found"][0], &scores["false_boxes"][0]], [2, 1, 1]);
    }
    sandbox.write("set/valid/labels/a.txt", "0 0.5 0.5 100 100\n");
    sandbox.assert_failure("eval builtin:face set", 1, "from 0 to 1");
}

#[cfg(unix)]
#[test]
fn a_killed_detector_resumes_to_the_same_bytes() {
    let sandbox = Sandbox::new();
    write_shapes(&sandbox);
    let job = "train boxes.csv --model detector --epochs 1";
    sandbox.assert_success(&format!("{job} --out unbroken --threads 1"));
    let (mut line, mut state) = (format!("{job} --out model --checkpoint-every 0"), None);
    for _ in 0..14 {
        let mut child = super::resume::start(&sandbox, &line, state.as_deref());
        child.kill().unwrap();
        child.wait().unwrap();
        line = format!("{job} --out model --checkpoint-every 0 --resume");
        state = Some(sandbox.read("model.state"));
    }
    sandbox.assert_failure(&format!("{job} --out model --resume --seed 1"), 1, "seed was 0");
    sandbox.assert_success(&format!("{job} --out model --resume"));
    assert!(sandbox.read("model") == sandbox.read("unbroken"));
}

#[test]
fn pictures_have_distinct_names_and_never_replace_an_input() {
    let sandbox = Sandbox::new();
    for name in ["photos/a/face.jpg", "photos/b/face.jpg"] {
        sandbox.write(name, std::fs::read(fixture("astronaut.jpg")).unwrap());
    }
    let lines = sandbox.assert_success("detect builtin:face photos --draw drawn --crops crops --json").lines();
    assert_eq!((lines.len(), &lines[1]["boxes"][0]["label"]), (2, &json!("face")));
    for directory in ["drawn", "crops/face"] {
        assert_eq!(sandbox.path(directory).read_dir().unwrap().count(), 2);
    }
    let crop = pyranet_data::read_image(&sandbox.path("crops/face/face-1.png")).unwrap();
    assert!((crop.size.width as f64 - to_f64(&lines[0]["boxes"][0]["width"])).abs() <= 1.0);

    sandbox.assert_failure("detect builtin:face photos --draw drawn", 1, "--force");
    sandbox.assert_failure("detect builtin:face photos --draw photos/new", 1, "inside the input");
    sandbox.assert_failure("detect builtin:face photos/a/face.jpg --draw photos/a --force", 1, "is inside");
    sandbox.assert_failure("detect builtin:face photos missing.jpg", 1, "1 inputs could not be read");
}

#[test]
fn a_model_or_a_flag_of_another_kind_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("classifier", std::fs::read(fixture("pyranet-v1.safetensors")).unwrap());
    sandbox.assert_failure("detect classifier x.png", 1, "a classifier, not a detector");
    sandbox.assert_failure("predict builtin:face x.png", 1, "a detector, not a classifier");
    sandbox.assert_failure("detect builtin:cat x.png", 1, "builtin:face");
    sandbox.assert_failure("detect builtin:face x.png --threshold 2", 2, "from 0 to 1");
    sandbox.assert_failure("detect builtin:face x.png --min-size 1", 2, "at least 6");
    sandbox.assert_failure("eval builtin:face sample:digits", 1, "has no boxes");
    sandbox.assert_failure("train sample:digits --model detector --optimizer lm", 2, "--optimizer does not apply");
    sandbox.assert_failure("train sample:digits --background x", 2, "only to --model detector");
}
