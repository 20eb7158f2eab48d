//! What fine-tuning does to a rejection threshold.

use pyranet_models::{Model, ModelParts, Rejection};

use super::{Sandbox, to_f64};

/// A sandbox with the model `source`, which was trained on 12 of each class's 15 images in `old`.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_digits("old", "017", 0..15);
    sandbox.write_digits("more", "017", 15..25);
    sandbox.write_digits("subset", "01", 15..25);
    sandbox.write_digits("new", "3", 0..10);
    sandbox.assert_success("train old --model neocognitron --epochs 2 --reject-rate 0.2 --out source");
    sandbox
}

#[test]
fn the_threshold_is_kept_while_the_old_scores_are_and_is_otherwise_not_left_stale() {
    let sandbox = create_sandbox();
    let source = sandbox.load_model("source");
    let predict = |model: &str| sandbox.run_json(&format!("predict {model} more/7/20.pgm"))["outputs"].clone();
    for arguments in ["new --epochs 2", "--drop 7", "subset --epochs 0"] {
        sandbox.assert_success(&format!("finetune source {arguments} --out tuned --force"));
        assert_eq!(sandbox.load_model("tuned").get_rejection(), source.get_rejection(), "{arguments}");
        assert!((to_f64(&predict("tuned")[1]) - to_f64(&predict("source")[1])).abs() < 1e-6, "{arguments}");
    }
    for arguments in [
        "subset",
        "subset --no-replay",
        "new --no-replay",
        "new --reject-rate 0.1",
        "subset --epochs 0 --reject-rate 0.1",
    ] {
        sandbox.assert_failure(&format!("finetune source {arguments} --out refused"), 1, "--replay");
    }

    let rejection = source.get_rejection().map(|rejection| Rejection { stale: true, ..rejection });
    Model::from_parts(ModelParts { rejection, ..source.into_parts() }).unwrap().save(sandbox.path("stale")).unwrap();
    sandbox.assert_failure("finetune stale new", 1, "--replay");
    assert_eq!(sandbox.run_json("finetune stale more --epochs 0")["rejection"]["stale"], false);
}

#[test]
fn recalibration_keeps_the_rate_and_uses_only_unseen_images_of_every_class() {
    let sandbox = create_sandbox();
    let source = sandbox.load_model("source").get_rejection().unwrap();
    for (arguments, held_out_count) in [("more", 6), ("new --replay old", 11), ("subset --replace-classes", 4)] {
        let result = sandbox.run_json(&format!("finetune source {arguments} --epochs 1 --seed 3"));
        assert_eq!(result["validation"]["count"], held_out_count, "{arguments}");
        assert_eq!(result["rejection"]["rate"], source.rate);
        assert_ne!(to_f64(&result["rejection"]["threshold"]) as f32, source.threshold, "{arguments}");
    }
    // Only the first run's nine held-out images are unseen, so any seed finds the same threshold.
    for seed in 1..4 {
        sandbox.assert_success(&format!(
            "finetune source old --epochs 0 --reject-rate 0.2 --seed {seed} --out same --force"
        ));
        assert_eq!(sandbox.load_model("same").get_rejection(), Some(source));
    }
    sandbox.assert_success("train old --model neocognitron --epochs 0 --out saturated");
    sandbox.assert_failure("finetune saturated old --reject-rate 0.2", 1, "not trained on");
    sandbox.write_digits("parts/train", "017", 25..30);
    sandbox.write_digits("parts/val", "017", 0..5);
    assert_eq!(sandbox.run_json("finetune saturated parts --epochs 0 --reject-rate 0.2")["validation"]["count"], 3);
}

#[test]
fn without_a_record_of_the_training_images_replay_must_identify_them() {
    let sandbox = create_sandbox();
    sandbox.remove_statistics("source");
    sandbox.assert_failure("finetune source more --epochs 0 --reject-rate 0.2", 1, "--replay");
    sandbox.assert_failure("finetune source old --replay old --epochs 0 --reject-rate 0.2", 1, "not trained on");
    let result = sandbox.run_json("finetune source more --replay old --epochs 0 --reject-rate 0.2");
    assert_eq!(result["validation"]["count"], 15);
}
