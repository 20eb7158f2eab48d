//! The faults that users of other tools report.

use pyranet_data::Size;
use serde_json::json;

use super::Sandbox;

#[test]
fn labels_are_matched_by_name_and_shown_in_natural_order() {
    let sandbox = Sandbox::new();
    for (class, digit) in [("1", "1"), ("2", "0"), ("10", "7")] {
        sandbox.write_digits(&format!("train/{class}"), digit, 0..30);
    }
    sandbox.write_digits("lacking/10", "7", 0..10);
    sandbox.write_digits("unknown/11", "7", 0..2);
    sandbox.assert_success("train train --epochs 60 --out model");
    let result = sandbox.run_json("eval model lacking");
    assert_eq!((&result["classes"], &result["recall"]), (&json!(["1", "2", "10"]), &json!([null, null, 1.0])));
    sandbox.assert_failure("eval model unknown", 1, "does not know: 11");
    sandbox.assert_failure("train train --test unknown", 1, "does not know: 11");
}

#[test]
fn unreadable_images_stop_training_and_do_not_stop_prediction() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..3);
    sandbox.write("data/0/cut.png", b"\x89PNG\r\n\x1a\n");
    sandbox.write("data/1/phone.heic", b"\0\0\0\x18ftypheic\0\0\0\0");
    assert!(sandbox.assert_failure("train data", 1, "cut.png").stderr.contains("phone.heic: HEIC"));
    sandbox.assert_warning("train data --skip-unreadable --epochs 1 --out model", "skipped 2 unreadable");
    let ran = sandbox.assert_failure("predict model gone.png data --json", 1, "3 inputs");
    assert!(
        ran.lines().len() == 6 && ["gone.png", "cut.png", "phone.heic"].iter().all(|name| ran.stderr.contains(name))
    );

    let found = sandbox.run_json("data inspect data --plot sheet.png");
    assert_eq!(
        (&found["counts"], found["unreadable"].as_array().unwrap().len(), &found["sizes"]["median"]),
        (&json!([3, 3]), 2, &json!("28x28"))
    );
    assert_eq!(image::load_from_memory(&sandbox.read("sheet.png")).unwrap().width(), 3 * 88 + 4);
}

#[test]
fn duplicates_and_whole_photographs_are_warned_of() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data/train", "01", 0..5);
    sandbox.write_digits("data/test", "01", 4..6);
    sandbox.assert_warning("train data --epochs 1 --out model", "excluded 2 of 4 test images");
    sandbox.write("data/train/1/copy.pgm", sandbox.read("data/train/0/0.pgm"));
    sandbox.assert_warning("train data --epochs 1", "under two labels");
    assert_eq!(sandbox.run_json("data inspect data")["duplicates"][0]["labels_differ"], true);

    for (name, level) in [("large/a/photo.pgm", 10), ("large/b/photo.pgm", 200)] {
        sandbox.write_image(name, &vec![level; 480 * 640], Size::new(480, 640));
    }
    sandbox.assert_warning("predict model large/a/photo.pgm", "crop them first");
    assert!(!sandbox.assert_success("predict model data").stderr.contains("crop"));
    sandbox.assert_warning("train large --epochs 1", "shrink 9 times");
}

#[test]
fn a_manifest_serves_training_and_prediction() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("set/pictures", "01", 0..3);
    let rows = ["0", "1"].map(|class| {
        ["train", "val", "test"]
            .iter()
            .zip(0..)
            .map(|(split, number)| format!("pictures/{class}/{number}.pgm,{class},{split}\n"))
            .collect::<String>()
    });
    sandbox.write("set/all.csv", format!("path,label,split\n{}", rows.concat()));
    sandbox.write("set/unlabelled.csv", "path\npictures/1/0.pgm\npictures/0/0.pgm\n");
    assert_eq!(sandbox.run_json("train set/all.csv --epochs 40 --out model")["test"]["count"], 2);
    let lines = sandbox.assert_success("predict model set/unlabelled.csv --json").lines();
    assert_eq!((&lines[0]["label"], &lines[1]["label"]), (&json!("1"), &json!("0")));
    sandbox.assert_failure("train set/unlabelled.csv", 1, "--label-column");
}

#[cfg(target_os = "linux")]
#[test]
fn paths_need_not_be_utf_8() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let (sandbox, [folder, model]) = (Sandbox::new(), [&b"caf\xe9"[..], b"mod\xe8le"].map(OsStr::from_bytes));
    sandbox.write_digits("data", "01", 0..3);
    std::fs::rename(sandbox.path("data"), sandbox.path(folder)).unwrap();
    assert!(
        sandbox
            .create_command("train --epochs 1 --json --out")
            .args([model, folder])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        sandbox
            .create_command("predict --json")
            .args([model, folder])
            .output()
            .unwrap()
            .stdout
            .split(|&byte| byte == b'\n')
            .count(),
        7
    );
}
