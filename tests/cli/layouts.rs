//! The flags that settle a layout, and what a run says about it.

use pyranet_data::Size;
use serde_json::json;

use super::{Sandbox, create_noise};

const SIZE: Size = Size::new(12, 12);

fn write_images(sandbox: &Sandbox, names: &str) {
    for (name, seed) in names.split(' ').zip(0..) {
        sandbox.write_image(name, &create_noise(SIZE.area(), seed), SIZE);
    }
}

#[test]
fn several_paths_are_one_data_set_and_the_run_says_how_it_read_them() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("first", "01", 0..4);
    sandbox.write_digits("second", "12", 4..8);
    sandbox.write_digits("test_set", "012", 8..10);
    let output = sandbox.assert_success("train first second test_set --epochs 1 --out m.safetensors --json");
    assert_eq!(output.lines()[0]["test"]["count"], 6);
    assert!(output.stderr.contains("first + second: 16 images of 3 classes"), "{}", output.stderr);
    assert!(output.stderr.contains("labels from directory names"), "{}", output.stderr);
    assert_eq!(sandbox.run_json("eval m.safetensors first second")["count"], 16);

    let splits = sandbox.assert_success("data inspect first test_set --json").lines();
    assert_eq!([&splits[0]["split"], &splits[1]["split"]], ["training", "test"]);
    assert!(
        sandbox
            .assert_success("data inspect first test_set")
            .stdout
            .contains("test_set is in the test split, by its name")
    );
}

#[test]
fn each_ambiguity_names_the_flag_that_settles_it() {
    let sandbox = Sandbox::new();
    write_images(&sandbox, "flat/cat.1.pgm flat/dog.2.pgm flat/dog.3.pgm");
    sandbox.assert_failure("train flat", 1, "--label-pattern");
    assert_eq!(sandbox.run_json(r"data inspect flat --label-pattern '^(\w+)\.'")["counts"], json!([1, 2]));

    sandbox.write("m.csv", "path,kind,age\nflat/cat.1.pgm,0,a\nflat/dog.2.pgm,1,a\nflat/dog.3.pgm,-1,b\n");
    sandbox.assert_failure("train m.csv", 1, "--label-column");
    sandbox.assert_failure("data inspect m.csv --label-column kind", 1, "--unlabelled");
    assert_eq!(
        sandbox.run_json("data inspect m.csv --label-column kind --unlabelled -1")["classes"],
        json!(["0", "1"])
    );
    assert_eq!(sandbox.run_json("data inspect m.csv --label-column kind --unlabelled ''")["count"], 3);

    sandbox.write("boxes.csv", "path,label,x,y,width,height\nflat/cat.1.pgm,cat,25,25,50,50\n");
    sandbox.assert_failure("data inspect boxes.csv", 1, "--box-units");
    assert_eq!(
        sandbox.run_json("data inspect boxes.csv --box-units percent")["sizes"]["median"],
        json!(Size::new(6, 6))
    );
}

#[test]
fn a_model_whose_class_names_are_not_normalized_matches_its_data() {
    let sandbox = Sandbox::new();
    let old_names = ["1.0", "e\u{301}"];
    write_images(&sandbox, "set/1.0/a.pgm set/1.0/b.pgm set/e\u{301}/a.pgm set/e\u{301}/b.pgm");
    sandbox.assert_success("train set --epochs 1 --out new.safetensors");
    let mut parts = pyranet_models::Model::load(sandbox.path("new.safetensors")).unwrap().into_parts();
    assert_eq!(parts.classes, ["1", "\u{e9}"]);
    parts.classes = old_names.map(String::from).into();
    sandbox.write("old.safetensors", pyranet_models::Model::from_parts(parts).unwrap().to_bytes().unwrap());

    let scores = sandbox.run_json("eval old.safetensors set");
    assert_eq!((&scores["count"], &scores["classes"]), (&json!(4), &json!(old_names)));
    let tuned = sandbox.run_json("finetune old.safetensors set --no-replay --epochs 1 --out tuned.safetensors");
    assert_eq!(tuned["adaptation"]["classes"], json!(old_names));
}
