//! A reported score is measured on images that the model has not learnt from.

use pyranet_data::Size;
use serde_json::{Value, json};

use super::{Sandbox, create_noise, to_f64};

const SIZE: Size = Size::new(8, 8);
const KNN_STUDY: &str = "[[study]]\ntitle = 's'\ngrid = [{ model = 'knn' }]";

fn read_results(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read_text("out/results.json")).unwrap()
}

fn get_mean_accuracy(results: &Value) -> f64 {
    let runs = results["runs"].as_array().unwrap();
    runs.iter().map(|run| to_f64(&run["test"]["accuracy"])).sum::<f64>() / runs.len() as f64
}

/// Labels are unrelated to the noise, so only leakage can lift a score far above a half.
#[test]
fn copies_and_crops_stay_in_one_fold_and_on_one_side_of_the_validation_split() {
    let sandbox = Sandbox::new();
    let mut manifest = "path,label,x,y,width,height\n".to_owned();
    for index in 0..120 {
        let (class, noise) = (index % 2, create_noise(SIZE.area(), index));
        // Each crop has one row of its own, so no two are identical.
        let mut photograph = Vec::new();
        for copy in 0..4 {
            sandbox.write_image(format!("copies/{class}/{index}-{copy}.pgm"), &noise, SIZE);
            photograph.extend(noise[..56].iter().copied().chain([copy as u8; 8]));
            let prefix = ["", "./", "photos/../", ""][copy];
            manifest += &format!("{prefix}photos/{index}.pgm,{class},0,{},8,8\n", 8 * copy);
        }
        sandbox.write_image(format!("photos/{index}.pgm"), &photograph, Size::new(32, 8));
    }
    sandbox.write("crops.csv", manifest);
    sandbox.write("plan.toml", format!("title = 't'\nfolds = 4\n{KNN_STUDY}"));
    for data in ["copies", "crops.csv"] {
        sandbox.assert_success(&format!("experiment plan.toml --data {data} --out out --force"));
        assert!(get_mean_accuracy(&read_results(&sandbox)) < 0.7, "{data}");
        let validation = &sandbox
            .run_json(&format!("train {data} --model pyranet-grey --validation 0.3 --hidden 32 --epochs 100"))["validation"];
        assert!(validation["count"] == 144 && to_f64(&validation["accuracy"]) < 0.75, "{data}: {validation}");
    }
}

#[test]
fn training_images_are_excluded_from_given_splits_but_eval_scores_them() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data/train", "01", 0..10);
    sandbox.write_digits("data/val", "01", 9..14);
    sandbox.write_digits("data/test", "01", 13..16);
    sandbox.write_digits("other", "01", 7..12);
    let trained = sandbox.run_json("train data --epochs 1 --out model");
    assert_eq!((&trained["excluded"], &trained["test"]["count"]), (&json!({ "validation": 4, "test": 0 }), &json!(6)));
    for command in ["train data/train", "finetune model data/train"] {
        let output = sandbox.assert_success(&format!("{command} --test other --epochs 1 --json"));
        assert!(output.stderr.contains("excluded 6 of 10 test images"), "{}", output.stderr);
        assert_eq!(
            (&output.lines()[0]["excluded"]["test"], &output.lines()[0]["test"]["count"]),
            (&json!(6), &json!(4))
        );
        sandbox.assert_failure(
            &format!("{command} --test data/train"),
            1,
            "all 20 test images are also training images",
        );
    }
    assert_eq!(sandbox.run_json("eval model other")["count"], 10);
}

#[test]
fn experiment_refuses_what_train_refuses() {
    let sandbox = Sandbox::new();
    sandbox.write("plan.toml", format!("title = 't'\n{KNN_STUDY}"));
    for data in ["copied", "unknown", "misspelt", "empty"] {
        sandbox.write_digits(&format!("{data}/train/a"), "0", 0..4);
        sandbox.write_digits(&format!("{data}/train/b"), "1", 0..4);
        sandbox.write_digits(&format!("{data}/test/a"), "0", 4..6);
    }
    sandbox.write_digits("copied/val/a", "0", 0..2);
    sandbox.write_digits("unknown/test/c", "2", 0..2);
    sandbox.write_digits("misspelt/test/B", "1", 4..6);
    sandbox.write("empty/val/notes.txt", "");
    for (data, cause) in [
        ("copied", "all 2 validation images"),
        ("unknown", "does not know: c"),
        ("misspelt", "`B` differs from class `b`"),
        ("empty", "the val split is empty"),
    ] {
        sandbox.assert_failure(&format!("train {data}"), 1, cause);
        sandbox.assert_failure(&format!("experiment plan.toml --data {data} --out out"), 1, cause);
    }
}

#[test]
fn an_experiment_validates_on_the_validation_split_and_never_trains_on_it() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data/train", "01", 0..10);
    sandbox.write_digits("data/val", "01", 10..17);
    sandbox.write_digits("data/test", "01", 17..22);
    sandbox.write("data/test/0/copy.pgm", sandbox.read("data/train/0/0.pgm"));
    let study = "[[study]]\ntitle = 's'\ngrid = [{ epochs = 1, size = ['28x28', '14x14'] }]";
    for (folds, training_count, test_count) in [("", 20, 10), ("folds = 3", 20, 10), ("folds = 5", 24, 6)] {
        sandbox.write("plan.toml", format!("title = 't'\n{folds}\n{study}"));
        sandbox.assert_success("experiment plan.toml --data data --out out --force");
        let results = read_results(&sandbox);
        assert_eq!(results["excluded"]["test"], 1);
        for run in results["runs"].as_array().unwrap() {
            assert_eq!((&run["training_images"], &run["test"]["count"]), (&json!(training_count), &json!(test_count)));
            assert!(run["history"][0][1]["validation"].is_object(), "{run}");
        }
    }
}

#[test]
fn a_class_in_other_spacing_is_neither_a_stranger_nor_a_new_class() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("known/Ann Lee", "0", 0..8);
    sandbox.write_digits("known/Bo", "1", 0..8);
    sandbox.write_digits("spaced/ann_lee", "0", 8..12);
    sandbox.write_digits("stranger/Anna Lee", "4", 0..4);
    let train = "train known --model neocognitron --epochs 0 --reject-rate 0.3";
    sandbox.assert_success(&format!("{train} --out model"));
    for command in ["eval model spaced", "finetune model spaced", &format!("{train} --test spaced")] {
        sandbox.assert_failure(command, 1, "`ann_lee` differs from class `Ann Lee` only in case or spacing");
    }
    assert_eq!(sandbox.run_json("eval model stranger")["strangers"]["count"], 4);
}

#[test]
fn a_plan_may_not_repeat_a_seed() {
    let sandbox = Sandbox::new();
    // A run's seed is 1000 times the plan's, modulo 2^64.
    for seeds in ["[3, 1, 3]", "[0, 2305843009213693952]"] {
        sandbox.write("plan.toml", format!("title = 't'\nseeds = {seeds}\n{KNN_STUDY}"));
        sandbox.assert_failure("experiment plan.toml --data sample:digits", 1, "repeats the runs of an earlier seed");
    }
}

#[test]
fn data_classes_need_training_images_but_not_an_image_in_every_split() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data/train", "012", 0..4);
    sandbox.write_digits("data/val", "02", 4..6);
    sandbox.write_digits("data/test", "01", 6..8);
    let command = "experiment plan.toml --out out";
    let write_plan = |classes| {
        sandbox.write("plan.toml", format!("title = 't'\ndata = 'data'\ndata-classes = {classes}\n{KNN_STUDY}"))
    };
    write_plan("['0', '1']");
    sandbox.assert_success(command);
    assert_eq!(read_results(&sandbox)["runs"][0]["test"]["count"], 4);
    for (classes, cause) in
        [("['0', '7']", "`7`, which has no training image"), ("['1', '7']", "val has no image of any class")]
    {
        write_plan(classes);
        sandbox.assert_failure(command, 1, cause);
    }
}

#[test]
fn cross_validation_warns_of_images_that_no_fold_tests() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..4);
    sandbox.write("plan.toml", format!("title = 't'\nfolds = 2\n{KNN_STUDY}"));
    let command = "experiment plan.toml --data data --out out --force";
    assert!(!sandbox.assert_success(command).stderr.contains("no fold"));
    for copy in 0..3 {
        sandbox.write_image(format!("data/2/{copy}.pgm"), &create_noise(28 * 28, 0), Size::new(28, 28));
    }
    sandbox.assert_warning(command, "3 of 11 images are tested in no fold");
}
