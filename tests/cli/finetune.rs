use pyranet_models::{Model, ModelParts, Size};
use rand::RngExt;
use serde_json::{Value, json};

use super::{Sandbox, to_f64};
use crate::{model_file::fixture, support::rng};

/// The accuracy on the old classes that default fine-tuning may lose.
const MAX_LOSS: f64 = 0.02;

impl Sandbox {
    pub(super) fn load_model(&self, file: &str) -> Model {
        Model::load(self.path(file)).unwrap()
    }

    pub(super) fn read_tensor(&self, file: &str, name: &str) -> Vec<f32> {
        self.load_model(file).get_tensor(name).unwrap().to_vec()
    }

    pub(super) fn measure_accuracy(&self, model: &str, data: &str) -> f64 {
        to_f64(&self.run_json(&format!("eval {model} {data}"))["accuracy"])
    }

    /// Leaves `file` with what a version 1 file has.
    pub(super) fn remove_statistics(&self, file: &str) {
        let parts = ModelParts { statistics: None, training_images: None, ..self.load_model(file).into_parts() };
        Model::from_parts(parts).unwrap().save(self.path(file)).unwrap();
    }

    /// Replaces `model` with its fine-tuning on `arguments`.
    fn finetune_in_place(&self, model: &str, arguments: &str) -> Value {
        let result = self.run_json(&format!("finetune {model} {arguments} --out next"));
        std::fs::rename(self.path("next"), self.path(model)).unwrap();
        result
    }

    #[track_caller]
    fn assert_keeps_accuracy(&self, model: &str, data: &str, before: f64, case: &str) {
        let after = self.measure_accuracy(model, data);
        assert!(after >= before - MAX_LOSS, "{case}: accuracy {before:.3}, then {after:.3}");
    }
}

#[test]
fn every_kind_of_pyranet_keeps_its_classes_through_repeated_fine_tuning() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "01479", 0..120);
    sandbox.write_digits("few", "01479", 0..8);
    sandbox.write_digits("test", "01479", 300..500);
    sandbox.write_digits("subset", "4", 120..140);
    sandbox.write_digits("single", "9", 140..141);
    sandbox.write_digits("new", "2", 0..40);
    sandbox.write_digits("new-test", "2", 300..500);
    for (training, min_new_accuracy) in [
        ("old --epochs 12", 0.7),
        ("few --model pyranet-small --epochs 60", 0.5),
        ("old --model pyranet-grey", 0.6),
        ("few --model pyranet-grey", 0.5),
        ("old --model pyranet-grey --hidden 24,12", 0.4),
        ("old --model pyranet-grey --loss mse", 0.4),
        ("old --model pyranet5 --epochs 200", 0.2),
        ("old --model pyranet5 --loss ce --optimizer adam", 0.2),
    ] {
        sandbox.assert_success(&format!("train {training} --out model --force"));
        let before = sandbox.measure_accuracy("model", "test");
        for data in ["new", "subset", "single", "subset", "subset", "subset"] {
            sandbox.finetune_in_place("model", data);
            sandbox.assert_keeps_accuracy("model", "test", before, &format!("{training}, then {data}"));
        }
        let new_accuracy = sandbox.measure_accuracy("model", "new-test");
        assert!(new_accuracy >= min_new_accuracy, "{training}: {new_accuracy}");
    }
}

#[test]
fn classes_added_one_at_a_time_keep_the_earlier_ones() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "01234", 0..150);
    sandbox.write_digits("test", "01234", 300..500);
    sandbox.write_digits("first-test", "5", 300..500);
    let new_classes = ["5", "6", "7", "8", "9"];
    new_classes.iter().for_each(|class| sandbox.write_digits(class, class, 0..40));
    for network in ["--epochs 15", "--model pyranet-grey"] {
        sandbox.assert_success(&format!("train old {network} --out model --force"));
        let (before, mut first_accuracy) = (sandbox.measure_accuracy("model", "test"), None);
        for class in new_classes {
            assert_eq!(sandbox.finetune_in_place("model", class)["adaptation"]["new"], json!([class]));
            first_accuracy.get_or_insert_with(|| sandbox.measure_accuracy("model", "first-test"));
        }
        sandbox.assert_keeps_accuracy("model", "test", before, network);
        let accuracy = sandbox.measure_accuracy("model", "first-test");
        assert!(
            accuracy >= 0.5 && first_accuracy.is_some_and(|first| accuracy >= first - 0.1),
            "{network}: {first_accuracy:?}, {accuracy}"
        );
    }
}

#[test]
fn repeating_a_fine_tuning_uses_none_of_the_guards_budget() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "3479", 0..20);
    sandbox.write_digits("new", "58", 0..30);
    sandbox.assert_success("train old --model pyranet-grey --out model");
    let losses = [0, 1, 2].map(|seed| {
        sandbox.finetune_in_place("model", &format!("new --seed {seed}"));
        sandbox.load_model("model").get_statistics().unwrap().accuracy_loss
    });
    assert!(losses[0] > 0.0);
    assert_eq!(losses, [losses[0]; 3]);
}

/// Under heavy noise the classes overlap, and the network fits the noise of its training images.
#[test]
fn an_overfitted_pyranet_keeps_its_classes_when_others_are_added() {
    let sandbox = Sandbox::new();
    let write_gratings = |directory: &str, classes: std::ops::Range<u8>, count: usize, seed: u64| {
        let mut generator = rng(seed);
        for class in classes {
            let (sine, cosine) = (f32::from(class) * 1.2).sin_cos();
            for index in 0..count {
                let phase = generator.random_range(0.0..std::f32::consts::TAU);
                let compute_pixel = |position: usize| {
                    let distance = (position / 24) as f32 * sine + (position % 24) as f32 * cosine;
                    (128.0 + 20.0 * (distance + phase).sin() + generator.random_range(-100.0..100.0)) as u8
                };
                let pixels: Vec<_> = (0..24 * 24).map(compute_pixel).collect();
                sandbox.write_image(format!("{directory}/{class}/{index}.pgm"), &pixels, Size::new(24, 24));
            }
        }
    };
    write_gratings("old", 0..2, 60, 0);
    write_gratings("test", 0..2, 1000, 1);
    write_gratings("new", 2..4, 30, 2);
    sandbox.assert_success("train old --model pyranet-grey --out model");
    let before = sandbox.measure_accuracy("model", "test");
    sandbox.finetune_in_place("model", "new");
    sandbox.assert_keeps_accuracy("model", "test", before, "two new classes");
}

#[test]
fn the_statistics_count_each_image_once() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "01", 0..10);
    sandbox.write_digits("all", "017", 0..10);
    sandbox.assert_success("train old --model pyranet-grey --epochs 3 --out model");
    sandbox.remove_statistics("model");
    for arguments in ["all", "--drop 7", "all"] {
        sandbox.finetune_in_place("model", arguments);
        assert_eq!(sandbox.load_model("model").get_statistics().unwrap().image_counts[..2], [10, 10], "{arguments}");
    }
}

#[test]
fn too_few_images_of_the_old_classes_give_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "01", 0..20);
    sandbox.write_digits("few", "01", 0..4);
    sandbox.write_digits("new", "7", 0..4);
    sandbox.write_digits("mixed", "017", 0..4);
    sandbox.assert_success("train old --model pyranet-grey --epochs 3 --out model");
    let warning = "8 images of the model's classes, which were trained on 40";
    sandbox.assert_warning("finetune model new --replay few --epochs 1", warning);
    for arguments in ["new --replay old", "mixed"] {
        let stderr = sandbox.assert_success(&format!("finetune model {arguments} --epochs 1")).stderr;
        assert!(!stderr.contains("may lose accuracy"), "{arguments}: {stderr}");
    }
    sandbox.remove_statistics("model");
    sandbox.assert_warning("finetune model mixed --epochs 1", warning);
}

#[test]
fn a_single_output_stays_single_until_a_third_class_arrives() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "49", 0..200);
    sandbox.write_digits("test", "49", 300..500);
    sandbox.write_digits("subset", "9", 200..230);
    sandbox.write_digits("new", "0", 0..40);
    sandbox.assert_success("train old --model pyranet5 --optimizer cg --epochs 40 --out model");
    let before = sandbox.measure_accuracy("model", "test");
    for (data, output_count) in [("subset", 1), ("new", 3)] {
        sandbox.finetune_in_place("model", data);
        assert_eq!(sandbox.load_model("model").get_architecture().outputs(), output_count);
        sandbox.assert_keeps_accuracy("model", "test", before, data);
    }
    assert!(sandbox.measure_accuracy("model", "new") >= 0.3);
}

#[test]
fn no_trainer_or_rate_makes_the_default_method_forget_and_threads_change_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "358", 0..100);
    sandbox.write_digits("test", "358", 300..500);
    sandbox.write_digits("subset", "8", 100..120);
    sandbox.assert_success("train old --model pyranet-grey --out source");
    let before = sandbox.measure_accuracy("source", "test");
    for flags in ["--optimizer gd", "--optimizer gdmv", "--optimizer rprop", "--optimizer cg", "--learning-rate 0.05"] {
        sandbox.assert_success(&format!("finetune source subset {flags} --epochs 30 --out tuned --force"));
        sandbox.assert_keeps_accuracy("tuned", "test", before, flags);
        assert_eq!(sandbox.read_tensor("source", "pyramid.1.weight"), sandbox.read_tensor("tuned", "pyramid.1.weight"));
    }
    for threads in [1, 3] {
        sandbox.assert_success(&format!("finetune source subset --threads {threads} --out threads{threads}"));
    }
    assert!(sandbox.read("threads1") == sandbox.read("threads3"));
    assert_ne!(sandbox.read_tensor("source", "dense.0.weight"), sandbox.read_tensor("threads1", "dense.0.weight"));
}

#[test]
fn a_neocognitron_keeps_its_planes_and_its_classes() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "0147", 0..15);
    sandbox.write_digits("test", "0147", 300..400);
    sandbox.write_digits("subset", "47", 15..45);
    sandbox.write_digits("all", "0147", 45..47);
    sandbox.write_digits("new", "9", 0..10);
    sandbox.write_digits("new-test", "9", 300..350);
    sandbox.assert_success("train old --model neocognitron --epochs 5 --out source");
    sandbox.write("model", sandbox.read("source"));
    let before = sandbox.measure_accuracy("source", "test");
    for data in ["subset", "all", "new", "subset"] {
        sandbox.finetune_in_place("model", &format!("{data} --epochs 3"));
        sandbox.assert_keeps_accuracy("model", "test", before, data);
    }
    for name in ["s.0.weight", "s.1.weight", "s.2.weight", "s.2.gain"] {
        assert!(sandbox.read_tensor("model", name).starts_with(&sandbox.read_tensor("source", name)), "{name}");
    }
    assert_eq!(sandbox.load_model("model").get_classes(), ["0", "1", "4", "7", "9"]);
    assert!(sandbox.measure_accuracy("model", "new-test") >= 0.25);
    sandbox.assert_success("finetune source new --replay old --epochs 1 --out again");
    assert_ne!(sandbox.read_tensor("again", "s.0.weight"), sandbox.read_tensor("source", "s.0.weight"));
}

#[test]
fn replay_trains_every_layer_and_no_replay_forgets() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "0147", 0..60);
    sandbox.write_digits("part", "01", 0..60);
    sandbox.write_digits("test", "0147", 300..500);
    sandbox.write_digits("new", "3", 0..30);
    sandbox.write_digits("new-test", "3", 300..500);
    sandbox.assert_success("train old --model pyranet-grey --out source");
    let before = sandbox.measure_accuracy("source", "test");

    sandbox.assert_success("finetune source new --replay old --out replayed");
    sandbox.assert_keeps_accuracy("replayed", "test", before, "--replay");
    assert!(sandbox.measure_accuracy("replayed", "new-test") >= 0.75);
    assert_ne!(sandbox.read_tensor("replayed", "pyramid.0.weight"), sandbox.read_tensor("source", "pyramid.0.weight"));
    assert_eq!(sandbox.load_model("replayed").get_statistics().unwrap().image_counts, [60, 60, 60, 60, 30]);
    sandbox.assert_failure("finetune source new --replay part", 1, "(4, 7)");
    sandbox.assert_failure("finetune source new --replay old --out old/0/0.pgm --force", 1, "never changed");

    sandbox.assert_warning("finetune source new --no-replay --out plain", "may forget");
    assert!(sandbox.measure_accuracy("plain", "test") < before - 0.1);
    // The pyramids have changed, so the statistics would describe other features.
    assert_eq!(sandbox.load_model("plain").get_statistics(), None);
}

/// Five images a class give a noisy result, so the two are compared over several such sets.
#[test]
fn replaced_classes_from_few_images_beat_training_from_scratch() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "0123467", 0..500);
    sandbox.write_digits("test", "589", 100..400);
    sandbox.assert_success("train old --model pyranet-grey --out source");
    let source = sandbox.read("source");
    let (mut tuned, mut scratch) = (0.0, 0.0);
    for set in 0..6 {
        sandbox.write_digits(&format!("new{set}"), "589", 5 * set..5 * set + 5);
        let flags = "--replace-classes --test test --freeze pyramid.0,pyramid.1";
        let result = sandbox.run_json(&format!("finetune source new{set} {flags}"));
        assert_eq!(result["adaptation"]["dropped"].as_array().unwrap().len(), 7);
        assert_eq!(result["accuracy_before"], 0.0);
        tuned += to_f64(&result["accuracy_after"]);
        scratch +=
            to_f64(&sandbox.run_json(&format!("train new{set} --model pyranet-grey --test test"))["test"]["accuracy"]);
    }
    assert!(tuned > scratch, "{tuned} against {scratch}");
    assert!(sandbox.read("source") == source);

    sandbox.assert_success("train new0 --model neocognitron --epochs 0 --out neocognitron");
    sandbox.write_digits("other", "01", 0..6);
    let result = sandbox.run_json("finetune neocognitron other --replace-classes --epochs 1");
    assert_eq!((&result["training"]["classes"], &result["training"]["accuracy"]), (&json!(["0", "1"]), &json!(1.0)));
}

#[test]
fn dropping_a_class_leaves_the_other_outputs_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "0147", 0..10);
    for network in ["--epochs 20", "--model neocognitron --epochs 0"] {
        sandbox.assert_success(&format!("train old {network} --out source --force"));
        sandbox.assert_success("finetune source --drop 1 --out dropped --force");
        let predict = |model: &str| sandbox.run_json(&format!("predict {model} old/7/0.pgm"))["outputs"].clone();
        let (before, after) = (predict("source"), predict("dropped"));
        for (old_index, new_index) in [(0, 0), (2, 1), (3, 2)] {
            assert!((to_f64(&before[old_index]) - to_f64(&after[new_index])).abs() < 1e-5, "{network}");
        }
        let statistics = [sandbox.load_model("source"), sandbox.load_model("dropped")]
            .map(|model| model.into_parts().statistics.unwrap());
        let feature_count = statistics[0].residual_deviations.len();
        assert_eq!(statistics[0].means[2 * feature_count..], statistics[1].means[feature_count..]);
        // The data's images of a dropped class do not add it again.
        let result = sandbox.run_json("finetune source old --drop 0 --drop 4 --epochs 1");
        assert_eq!(result["training"]["classes"], json!(["1", "7"]));
    }
    sandbox.assert_failure("finetune source --drop 5", 2, "no class `5`");
    sandbox.assert_failure("finetune source --drop 0 --drop 1 --drop 4", 1, "at least 2");
    sandbox.assert_failure("finetune source --drop 0 --epochs 3", 2, "only removes classes");
    sandbox.assert_failure("finetune source --drop 0 --out source --force", 1, "never changed");
    sandbox.assert_failure("finetune source", 2, "required");
}

#[test]
fn a_model_without_statistics_needs_every_class_or_a_flag() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "358", 0..100);
    sandbox.write_digits("more", "358", 100..105);
    sandbox.write_digits("subset", "5", 105..130);
    sandbox.write_digits("test", "358", 300..500);
    sandbox.assert_success("train old --model pyranet-grey --out source");
    sandbox.remove_statistics("source");
    let before = sandbox.measure_accuracy("source", "test");
    for flag in ["--replay", "--no-replay", "--replace-classes", "--drop"] {
        sandbox.assert_failure("finetune source subset", 1, flag);
    }
    sandbox.assert_success("finetune source more --out estimated");
    sandbox.assert_keeps_accuracy("estimated", "test", before, "statistics from five images a class");

    sandbox.assert_success("finetune source old --epochs 0 --out upgraded");
    assert_eq!(sandbox.load_model("upgraded").get_parameters(), sandbox.load_model("source").get_parameters());
    sandbox.finetune_in_place("upgraded", "subset");
    sandbox.assert_keeps_accuracy("upgraded", "test", before, "after the upgrade");
}

#[test]
fn version_1_files_are_upgraded_without_a_change_and_still_enrol() {
    let sandbox = Sandbox::new();
    for class in ["cross", "ring", "wedge"] {
        sandbox.write(format!("shapes/{class}/0.png"), std::fs::read(fixture(&format!("{class}.png"))).unwrap());
    }
    sandbox.write_digits("new", "1", 0..4);
    for name in ["pyranet-v1", "neocognitron-v1"] {
        sandbox.write(name, std::fs::read(fixture(&format!("{name}.safetensors"))).unwrap());
        sandbox.assert_success(&format!("finetune {name} shapes --epochs 0 --out upgraded --force"));
        let (source, upgraded) = (sandbox.load_model(name), sandbox.load_model("upgraded"));
        assert!(upgraded.get_statistics().is_some() && upgraded.get_parameters() == source.get_parameters(), "{name}");
        assert_eq!(upgraded.get_rejection(), source.get_rejection());
        let versions =
            [name, "upgraded"].map(|file| sandbox.run_json(&format!("inspect {file}"))["format_version"].clone());
        assert_eq!(versions, [1, 2]);
    }
    sandbox.assert_failure("finetune pyranet-v1 new", 1, "--replay");
    sandbox.assert_success("finetune neocognitron-v1 new --epochs 1 --out enrolled");
    assert_eq!(sandbox.measure_accuracy("enrolled", "shapes"), sandbox.measure_accuracy("neocognitron-v1", "shapes"));
}

#[test]
fn before_and_after_are_never_measured_on_the_runs_training_images() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "012", 0..20);
    sandbox.write_digits("more", "012", 20..40);
    sandbox.write_digits("mixed", "012", 10..50);
    sandbox.assert_success("train old --model pyranet-grey --epochs 3 --out source");
    let result = sandbox.run_json("finetune source more");
    assert!(result["accuracy_before"].is_null() && result["accuracy_after"].is_null(), "{result}");
    assert!(!sandbox.assert_success("finetune source more").stdout.contains("Before"));

    let result = sandbox.run_json("finetune source more --validation 0.25");
    assert_eq!(
        (&result["validation"]["count"], &result["validation"]["accuracy"]),
        (&json!(15), &result["accuracy_after"])
    );
    let result = sandbox.run_json("finetune source more --replay old --test mixed --epochs 3");
    assert_eq!((&result["test"]["count"], &result["test"]["accuracy"]), (&json!(30), &result["accuracy_after"]));
    sandbox.write_digits("unseen", "012", 40..50);
    assert_eq!(result["accuracy_before"], sandbox.measure_accuracy("source", "unseen"));
}

#[test]
fn frozen_layers_keep_their_weights_and_misused_flags_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("all", "012", 0..20);
    sandbox.write_digits("some", "12", 20..40);
    sandbox.write_digits("lone", "7", 0..5);
    sandbox.assert_success("train all --model pyranet-grey --epochs 3 --out source");
    // The whole network is too large for LM, but its output layer alone is not.
    for optimizer in ["gd", "gdmv", "rprop", "cg", "lm", "adam"] {
        let flags = format!("--no-replay --optimizer {optimizer} --epochs 2 --freeze pyramid.0,pyramid.1");
        let result = sandbox.run_json(&format!("finetune source some {flags} --out tuned --force"));
        assert_eq!(
            (&result["adaptation"]["outputs"], &result["adaptation"]["absent"]),
            (&json!("kept"), &json!(["0"]))
        );
        let is_same = |name| sandbox.read_tensor("source", name) == sandbox.read_tensor("tuned", name);
        assert_eq!(
            ["pyramid.0.weight", "pyramid.1.bias", "dense.0.weight"].map(is_same),
            [true, true, false],
            "{optimizer}"
        );
        assert_eq!(sandbox.load_model("tuned").get_statistics().unwrap().image_counts, [20, 40, 40]);
    }
    for (arguments, status, cause) in [
        ("some --out source --force", 1, "never changed"),
        ("some --freeze pyramid.7", 2, "pyramid.0, pyramid.1, dense.0"),
        ("some --freeze pyramid.0,pyramid.1,dense.0", 2, "nothing to train"),
        ("some --freeze dense.0", 2, "--no-replay"),
        ("lone --freeze dense.0 --no-replay", 2, "last layer"),
        ("some --planes 3", 2, "--planes"),
        ("some --optimizer lm", 2, "--no-replay"),
        ("some --loss mse", 2, "--replay"),
        ("some --replay all --no-replay", 2, "cannot be used with"),
        ("lone --replace-classes", 1, "at least 2"),
    ] {
        sandbox.assert_failure(&format!("finetune source {arguments}"), status, cause);
    }
}
