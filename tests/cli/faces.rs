//! `--model faces`. The only face among the fixtures is one person's, so digits stand for crops of several.

use pyranet_data::{Size, read_image};
use pyranet_models::{FacesArchitecture, Model};
use serde_json::{Value, json};

use super::{Sandbox, to_f64};
use crate::model_file::fixture;

/// Writes `face.pgm`, `two.pgm`, which has that photograph twice, and `blank.pgm`, in `directory`.
fn write_photographs(sandbox: &Sandbox, directory: &str) {
    let image = read_image(&fixture("astronaut.jpg")).unwrap();
    let Size { height, width } = image.size;
    sandbox.write_image(format!("{directory}/face.pgm"), &image.pixels, image.size);
    sandbox.write_image(format!("{directory}/two.pgm"), &image.pixels.repeat(2), Size::new(2 * height, width));
    sandbox.write_image(format!("{directory}/blank.pgm"), &vec![90; height * width], image.size);
}

#[test]
fn one_photograph_enrols_a_person_and_unusable_ones_are_named() {
    let sandbox = Sandbox::new();
    write_photographs(&sandbox, "people/eileen");
    let stderr = sandbox.assert_success("train people --model faces --out model").stderr;
    assert!(
        stderr.contains("blank.pgm, in which no face") && stderr.contains("two.pgm, which has several"),
        "{stderr}"
    );

    let lines = sandbox.assert_success("predict model people --json").lines();
    let results: Vec<_> = lines.iter().map(|line| json!([line["label"], line["face_found"]])).collect();
    assert_eq!(results, [json!([null, false]), json!(["eileen", true]), json!(["eileen", true])]);
    let boxes = sandbox.run_json("detect model people/eileen/two.pgm --draw drawn")["boxes"].clone();
    assert_eq!(boxes.as_array().unwrap().iter().map(|found| &found["label"]).collect::<Vec<_>>(), ["eileen"; 2]);
    let scores = sandbox.run_json("eval model people");
    assert_eq!((&scores["count"], &scores["faces_not_found"]), (&json!(3), &json!(1)));
    assert_eq!(sandbox.run_json("eval model people/eileen"), scores);
    sandbox.write("twins/eve/1.pgm", sandbox.read("people/eileen/face.pgm"));
    sandbox.assert_warning("finetune model twins", "also enrolled as eileen");
    sandbox.assert_warning("finetune model twins --cropped", "enrolled from photographs");

    sandbox.write("more/bob/1.pgm", sandbox.read("people/eileen/blank.pgm"));
    sandbox.assert_failure("finetune model more", 1, "no photograph of bob");
    sandbox.assert_failure("finetune model --drop eileen", 1, "nobody enrolled");
    sandbox.assert_failure("train people --model faces --epochs 3", 2, "--epochs does not apply");
    sandbox.assert_failure("train people --cropped", 2, "only to --model faces");
}

#[test]
fn adding_and_dropping_a_person_changes_nobody_elses_templates() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("first", "147", 0..3);
    sandbox.write_digits("second", "0", 0..2);
    sandbox.write_digits("probes", "0147", 3..13);
    sandbox.assert_success("train first --model faces --cropped --false-accept-rate 0.05 --out three");
    let added = sandbox.run_json("finetune three second --out four");
    assert_eq!((&added["classes"], &added["rejection"]["rate"]), (&json!(["1", "4", "7", "0"]), &json!(0.05)));
    assert_eq!(sandbox.run_json("finetune four second --out again")["images"], 0);
    sandbox.assert_success("finetune four --drop 4 --out dropped");

    let [three, four, dropped] = ["three", "four", "dropped"].map(|name| {
        Model::load(sandbox.path(name)).unwrap().get_tensor(FacesArchitecture::MAPS_TENSOR_NAME).unwrap().to_vec()
    });
    let person_length = three.len() / 3;
    assert!(four.starts_with(&three) && dropped == [&four[..person_length], &four[2 * person_length..]].concat());
    let get_outputs = |model: &str| sandbox.run_json(&format!("predict {model} probes"))["outputs"].clone();
    let outputs = get_outputs("four");
    assert_eq!(get_outputs("dropped"), Value::from_iter([0, 2, 3].map(|class| outputs[class].clone())));

    let scores = sandbox.run_json("eval three probes --report page.html");
    assert_eq!((&scores["strangers"]["count"], &scores["simulated_impostors"]), (&json!(10), &json!(false)));
    let rates: Vec<_> =
        scores["curve"].as_array().unwrap().iter().map(|point| to_f64(&point["identification_rate"])).collect();
    assert!(rates.is_sorted() && rates[rates.len() - 1] > 0.6, "{rates:?}");
    assert!(sandbox.read_text("page.html").contains("false accept rate"));
}

#[cfg(unix)]
#[test]
fn only_the_owner_can_read_templates() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    sandbox.write_digits("people", "17", 0..1);
    sandbox.write("model", "a file that anyone can read");
    sandbox.assert_success("train people --model faces --cropped --out model --force");
    sandbox.assert_success("export model --out model.onnx");
    Model::load(sandbox.path("model")).unwrap().save(sandbox.path("copy")).unwrap();
    for name in ["model", "model.onnx", "copy"] {
        assert_eq!(sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
}
