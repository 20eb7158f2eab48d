//! The command line is a thin layer: it gives what the library gives, on either engine.

use pyranet::{Compute, ComputeOptions, ExperimentOptions, run_experiment};
use pyranet_models::Model;
use pyranet_train::{RunOptions, TrainingData, train_model};
use serde_json::json;

use super::Sandbox;
use crate::{custom_trainer::create_heavy_ball, run::parse_config};

#[test]
fn train_model_gives_the_bytes_that_train_writes() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits", "012", 0..12);
    for (flags, settings) in [
        ("--epochs 20", json!({ "epochs": 20 })),
        ("--model pyranet-grey", json!({ "model": "pyranet-grey" })),
        ("--model pyranet2 --epochs 9 --seed 3", json!({ "model": "pyranet2", "epochs": 9, "seed": 3 })),
        ("--model neocognitron-wide --epochs 1", json!({ "model": "neocognitron-wide", "epochs": 1 })),
    ] {
        sandbox.assert_success(&format!("train digits --out model --force {flags}"));
        let data = TrainingData::open(sandbox.path("digits")).unwrap();
        let result = train_model(data, &parse_config(settings).unwrap(), RunOptions::default(), &mut ()).unwrap();
        assert!(result.model.to_bytes().unwrap() == sandbox.read("model"), "{flags}");
    }
}

#[test]
fn the_burn_engine_takes_the_gradient_step_of_the_fused_engine() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits", "012", 0..4);
    for network in ["--validation 0", "--model pyranet-grey", "--model neocognitron-wide --caps 8,12,12"] {
        let train = |flags: &str, expected_engine: &str| {
            let summary = sandbox.run_json(&format!("train digits --out model --force {network} {flags}"));
            assert_eq!(summary["engine"], expected_engine);
            Model::load(sandbox.path("model")).unwrap().into_parts().parameters
        };
        let compute_step = |engine: &str| -> Vec<f32> {
            let initial = train(&format!("--engine {engine} --epochs 0"), engine);
            let flags = format!("--engine {engine} --gradients manual --optimizer gd --learning-rate 0.1 --epochs 1");
            train(&flags, engine).iter().zip(&initial).map(|(after, before)| after - before).collect()
        };
        let (expected, actual) = (compute_step("fused"), compute_step("burn"));
        let max_change = expected.iter().fold(0.0, |max: f32, change| max.max(change.abs()));
        let max_error =
            expected.iter().zip(&actual).fold(0.0, |max: f32, (first, second)| max.max((first - second).abs()));
        assert!(max_change > 1e-5 && max_error < 1e-2 * max_change, "{network}: {max_error} in a step of {max_change}");
    }
    sandbox.assert_failure(
        "train digits --engine fused --gradients autodiff",
        2,
        "--gradients autodiff does not apply",
    );
}

fn write_plan(sandbox: &Sandbox, columns: &str, grid: &str) {
    let data = "title = 'Plan'\ndata = 'sample:digits'\ndata-classes = ['3', '8']\nfolds = 2";
    let study = format!("[[study]]\ntitle = 'Study'\ncolumns = [{columns}]\n[[study.grid]]\n{grid}");
    sandbox.write("plan.toml", format!("{data}\n[settings]\nmodel = 'pyranet2'\nepochs = 3\n{study}"));
}

#[test]
fn a_custom_trainer_joins_an_experiment() {
    let sandbox = Sandbox::new();
    write_plan(&sandbox, "'train-loss'", "optimizer = ['gd', 'heavy-ball', 'rprop']\nlearning-rate = 0.05");
    sandbox.assert_failure("experiment plan.toml", 1, "heavy-ball");

    let options =
        ExperimentOptions { plan: sandbox.path("plan.toml"), out: Some(sandbox.path("out")), ..Default::default() };
    let compute = Compute::open(ComputeOptions::default()).unwrap();
    let summary = run_experiment(&options, &compute, &[create_heavy_ball(0.0, 0.0)]).unwrap();
    let losses: Vec<_> = summary.studies[0].table.rows.iter().map(|row| row.last().unwrap()).collect();
    assert!(summary.failure_count == 0 && losses[1] == losses[0] && losses[2] != losses[0], "{losses:?}");

    let with_momentum = run_experiment(&options, &compute, &[create_heavy_ball(0.9, 0.0)]).unwrap();
    assert_ne!(with_momentum.studies[0].table.rows[1].last().unwrap(), losses[1], "a stale run was reused");
}

#[test]
fn a_run_is_reused_only_if_all_that_decides_it_is_unchanged() {
    let sandbox = Sandbox::new();
    let count_runs = || {
        std::fs::read_dir(sandbox.path("out/runs")).map_or(0, |entries| {
            entries
                .flatten()
                .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "json"))
                .count()
        })
    };
    let count_new_runs = |columns: &str, grid: &str, flags: &str| {
        write_plan(&sandbox, columns, grid);
        let earlier_count = count_runs();
        sandbox.assert_success(&format!("experiment plan.toml --out out --force {flags}"));
        count_runs() - earlier_count
    };
    assert_eq!(count_new_runs("'accuracy'", "optimizer = 'rprop'", "--threads 1"), 2);
    assert_eq!(count_new_runs("'accuracy'", "loss = 'mse'\nnormalize = 'equalize'", "--threads 2"), 0);
    assert_eq!(count_new_runs("'accuracy'", "normalize = 'none'", ""), 2);
    assert_eq!(count_new_runs("'accuracy'", "optimizer = 'rprop'", "--engine burn"), 2);
    for (flags, expected) in [("--threads 1", 2), ("--threads 1", 0), ("--threads 2", 2)] {
        assert_eq!(count_new_runs("'seconds'", "optimizer = 'rprop'", flags), expected, "{flags}");
    }
}
