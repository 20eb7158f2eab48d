//! The command line on the wgpu backend.

use super::{Sandbox, to_f64};

const EPOCH_COUNT: usize = 100;

#[test]
fn adamw_stays_on_the_device_and_matches_the_cpu() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits/train", "358", 0..20);
    sandbox.write_digits("digits/test", "358", 20..60);
    // Epochs of two steps, each with validation, are the hardest case for the counts.
    let job = format!(
        "train digits --model pyranet-grey --size 12x12 --batch-size 24 --validation 0.2 --epochs {EPOCH_COUNT}"
    );
    let summary = sandbox.run_json(&format!("{job} --backend wgpu --out gpu"));
    assert_eq!(summary["engine"], "fused");
    let count_per_step = |key: &str| to_f64(&summary["device"][key]) / (2 * EPOCH_COUNT) as f64;
    assert!((3.0..=8.0).contains(&count_per_step("dispatch_count")), "{}", summary["device"]);
    assert!((0.01..=0.2).contains(&count_per_step("upload_count")), "{}", summary["device"]);
    assert!((0.01..=0.1).contains(&count_per_step("readback_count")), "{}", summary["device"]);

    let on_cpu = sandbox.run_json(&format!("{job} --backend flex --out cpu"));
    assert!(on_cpu.get("device").is_none());
    assert!((to_f64(&summary["test"]["accuracy"]) - to_f64(&on_cpu["test"]["accuracy"])).abs() <= 0.02);
}

#[test]
fn the_default_network_stays_on_the_device_and_matches_the_cpu() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits/train", "358", 0..80);
    sandbox.write_digits("digits/test", "358", 80..140);
    let job = "train digits --size 12x12 --planes 8 --batch-size 16 --no-flip --epochs 30";
    let summary = sandbox.run_json(&format!("{job} --backend wgpu --out gpu"));
    assert_eq!(summary["engine"], "fused");
    // An epoch has 12 steps in the first phase, and 15 in the second.
    let count_per_step = |key: &str| to_f64(&summary["device"][key]) / f64::from(30 * (12 + 15));
    assert!((3.0..=6.0).contains(&count_per_step("dispatch_count")), "{}", summary["device"]);
    assert!(count_per_step("upload_count") <= 0.2 && count_per_step("readback_count") <= 0.1, "{}", summary["device"]);
    let on_cpu = sandbox.run_json(&format!("{job} --backend flex --out cpu"));
    assert!((to_f64(&summary["test"]["accuracy"]) - to_f64(&on_cpu["test"]["accuracy"])).abs() <= 0.02);
}

#[test]
fn a_full_batch_epoch_uploads_nothing_and_reads_back_its_score() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits", "38", 0..10);
    let [short, long] = [9, 15].map(|epoch_count| {
        let line = format!("train digits --model pyranet1 --epochs {epoch_count} --backend wgpu --out model --force");
        sandbox.run_json(&line)["device"].clone()
    });
    let count_added = |key: &str| to_f64(&long[key]) - to_f64(&short[key]);
    assert_eq!((count_added("upload_count"), count_added("readback_count")), (0.0, 6.0));
}

#[test]
fn a_network_that_the_fused_kernels_do_not_cover_reports_the_burn_engine() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits", "38", 0..4);
    let output = sandbox.assert_success("train digits --size 8x8 --hidden 600 --epochs 1 --backend wgpu --json");
    assert_eq!(output.lines()[0]["engine"], "burn");
    assert!(output.stderr.contains("602 neurons"), "{}", output.stderr);
}

/// tanh outputs keep the loss finite when the parameters are not, and validation would keep epoch 0.
#[test]
fn parameters_that_are_not_finite_are_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits", "38", 0..20);
    let job = "train digits --model pyranet1 --optimizer adam --learning-rate 1e3 --epochs 30 --batch-size 4 --validation 0.3";
    for engine in ["--backend wgpu", "--backend wgpu --patience 5", "--backend flex --gradients autodiff"] {
        sandbox.assert_failure(&format!("{job} {engine} --out model"), 1, "diverged");
        assert!(!sandbox.path("model").exists());
    }
}

#[test]
fn conjugate_gradient_gives_the_same_file_each_time() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits", "38", 0..8);
    let [first, second] = ["first", "second"].map(|name| {
        sandbox.assert_success(&format!(
            "train digits --model pyranet-grey --size 12x12 --optimizer cg --loss mse --epochs 20 --backend wgpu --out {name}"
        ));
        sandbox.read(name)
    });
    assert!(first == second);
}
