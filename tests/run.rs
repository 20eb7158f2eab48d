//! The library's run: its configuration, observer and checkpoints.

use std::ops::ControlFlow;

use pyranet_data::{Options, Size, Source, Splits};
use pyranet_train::{
    Checkpoint, CheckpointError, ConfigError, DataRole, Phase, Progress, RunOptions, TrainingConfig, TrainingData,
    TrainingError, TrainingObserver, TrainingResult, Warning, train_model,
};
use serde_json::{Value, json};

use crate::custom_trainer::{create_heavy_ball, create_named_heavy_ball};

pub fn parse_config(settings: Value) -> Result<TrainingConfig, ConfigError> {
    TrainingConfig::from_settings(serde_json::from_value(settings).unwrap())
}

/// 120 sample digits of three classes, at 16x16.
pub fn load_splits() -> Splits {
    let listing = Source::open("sample:digits", &Options::default()).unwrap().train;
    let data = listing.load(Size::new(16, 16), &|| ()).unwrap().0.only_classes(&["0", "1", "2"].map(String::from));
    let indices = pyranet_data::split::per_class(&data.labels, 40, &mut crate::support::rng(0));
    Splits { train: data.select(&indices), validation: None, test: None }
}

fn run(
    mut settings: Value,
    options: RunOptions,
    observer: &mut dyn TrainingObserver,
) -> Result<TrainingResult, TrainingError> {
    settings["size"] = json!("16x16");
    train_model(TrainingData::from(load_splits()), &parse_config(settings)?, options, observer)
}

/// Interrupts the run after `epoch`.
struct Interrupter {
    epoch: usize,
    checkpoint: Vec<u8>,
}

impl TrainingObserver for Interrupter {
    fn on_progress(&mut self, progress: &Progress<'_>) -> ControlFlow<()> {
        match progress.phase {
            Phase::Training { state, .. } if state.get_epoch_count() == self.epoch => {
                self.checkpoint = progress.encode_checkpoint().unwrap();
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

fn create_options() -> RunOptions {
    RunOptions { custom_trainers: vec![create_heavy_ball(0.5, 0.0)], ..RunOptions::default() }
}

fn interrupt_run(settings: &Value) -> RunOptions {
    let mut interrupter = Interrupter { epoch: 2, checkpoint: Vec::new() };
    assert!(run(settings.clone(), create_options(), &mut interrupter).unwrap_err().is_interruption());
    RunOptions { checkpoint: Some(Checkpoint::from_bytes(&interrupter.checkpoint).unwrap()), ..create_options() }
}

#[test]
fn text_and_typed_values_give_the_same_config() {
    let typed = json!({ "hidden": [16, 8], "epochs": 5, "balance": false, "layers": ["4:2"], "size": "20x24" });
    let text = json!({ "hidden": "16, 8", "epochs": "5", "balance": "false", "layers": "4:2", "size": "20x24" });
    let config = parse_config(typed).unwrap();
    assert_eq!(config, parse_config(text).unwrap());
    assert_ne!(config, TrainingConfig::default());
    assert_eq!(serde_json::from_value::<TrainingConfig>(json!(config)).unwrap(), config);
}

#[test]
fn text_is_parsed_as_a_flag_is() {
    let text = json!({ "model": "neocognitron", "learn-thresholds": ".75,.7,.65", "epochs": "+05", "radii": "" });
    let typed = json!({ "model": "neocognitron", "learn-thresholds": [0.75, 0.7, 0.65], "epochs": 5 });
    assert_eq!(parse_config(text).unwrap(), parse_config(typed).unwrap());
}

#[test]
fn a_value_of_the_wrong_type_is_reported_with_the_expected_syntax() {
    for (settings, expected) in [
        (json!({ "epochs": "2.5" }), "`epochs` must be a whole number that is 0 or more, not `2.5`"),
        (json!({ "shift": -1 }), "from 0 to 65535, not `-1`"),
        (json!({ "learning-rate": "nan" }), "a finite number, not `nan`"),
        (json!({ "flip": "yes" }), "true or false, not `yes`"),
        (json!({ "size": "16" }), "HEIGHTxWIDTH"),
        (json!({ "layers": "4:2,5" }), "FIELD:OVERLAP"),
        (json!({ "optimizer": 3 }), "the name of a trainer"),
        (json!({ "input-planes": "edges" }), "orientations"),
    ] {
        let message = parse_config(settings).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_custom_trainer_with_the_name_of_another_is_refused() {
    let config = TrainingConfig::default();
    let create_error = |name: &str| Err(ConfigError::DuplicateTrainerName(name.into()));
    assert_eq!(config.check(&[create_named_heavy_ball("rprop", 0.5, 0.0)]), create_error("rprop"));
    assert_eq!(config.check(&[create_heavy_ball(0.5, 0.0), create_heavy_ball(0.9, 0.0)]), create_error("heavy-ball"));
}

#[test]
fn the_default_network_takes_the_size_of_decoded_images() {
    let config = parse_config(json!({ "epochs": 1 })).unwrap();
    let result = train_model(load_splits().into(), &config, RunOptions::default(), &mut ()).unwrap();
    assert_eq!(result.model.get_architecture().input(), Size::new(16, 16));
}

#[test]
fn an_error_carries_the_setting_and_its_values() {
    let check = |settings| parse_config(settings).and_then(|config| config.check(&[])).unwrap_err();
    assert_eq!(
        check(json!({ "learning-rate": -1 })),
        ConfigError::invalid_value("learning-rate", "a number above 0", "-1.0")
    );
    assert_eq!(check(json!({ "radii": 2 })), ConfigError::not_applicable("radii", "pyranet"));
    assert!(matches!(check(json!({ "epoch": 2 })), ConfigError::UnknownSetting { setting, .. } if setting == "epoch"));
    let conflict = check(json!({ "optimizer": "rprop", "batch-size": 8 }));
    assert!(matches!(conflict, ConfigError::Conflict { setting: "batch-size", other_setting: "optimizer", .. }));
    assert!(!conflict.to_string().contains("--"), "{conflict}");
    assert!(matches!(
        check(json!({ "optimizer": "heavy-ball" })),
        ConfigError::InvalidValue { setting, actual, .. } if setting == "optimizer" && actual == "heavy-ball"
    ));
}

#[test]
fn a_default_that_is_spelt_out_resolves_to_the_same_config() {
    let resolve = |settings| json!(parse_config(settings).unwrap().resolve(Size::new(28, 28), 10, &[]).unwrap());
    let default = resolve(json!({}));
    assert_eq!(resolve(json!({ "optimizer": "adam", "loss": "ce", "batch-size": 64, "shift": 2 })), default);
    for settings in
        [json!({ "shift": 1 }), json!({ "planes": 3 }), json!({ "normalize": "none" }), json!({ "seed": 1 })]
    {
        assert_ne!(resolve(settings.clone()), default, "{settings}");
    }
}

#[test]
fn a_model_records_its_settings_and_a_checksum_of_its_data() {
    let config = parse_config(json!({ "size": "16x16", "epochs": 2, "seed": 7, "validation": 0 })).unwrap();
    let train = |splits: Splits| train_model(splits.into(), &config, RunOptions::default(), &mut ()).unwrap();
    let result = train(load_splits());
    let record = result.model.iter_training_records().next().unwrap();
    assert_eq!((record.settings.seed, record.epoch_count, record.image_count), (7, 2, 120));
    assert_eq!(record.program_version.as_deref(), Some(env!("CARGO_PKG_VERSION")));
    assert_eq!(result.scored_role, DataRole::Training);

    let mut relabelled = load_splits();
    relabelled.train.labels[0] = (relabelled.train.labels[0] + 1) % 3;
    assert_ne!(train(relabelled).model.iter_training_records().next().unwrap().data_checksum, record.data_checksum);
}

#[test]
fn warnings_are_values() {
    let result = run(json!({ "epochs": 1, "target-loss": 0 }), RunOptions::default(), &mut ()).unwrap();
    assert!(result.warnings.iter().any(|warning| matches!(warning, Warning::TargetLossMissed { .. })));
}

#[test]
fn a_resumed_run_ends_with_the_same_bytes() {
    for mut settings in [
        json!({}),
        json!({ "optimizer": "heavy-ball" }),
        json!({ "model": "neocognitron", "stages": 2, "caps": "8,12" }),
    ] {
        settings["epochs"] = json!(4);
        let expected = run(settings.clone(), create_options(), &mut ()).unwrap().model;
        let resumed = run(settings.clone(), interrupt_run(&settings), &mut ()).unwrap().model;
        assert!(resumed.to_bytes().unwrap() == expected.to_bytes().unwrap(), "{settings}");
    }
}

/// Keeps a checkpoint of every epoch.
struct CheckpointCollector(Vec<Vec<u8>>);

impl TrainingObserver for CheckpointCollector {
    fn on_progress(&mut self, progress: &Progress<'_>) -> ControlFlow<()> {
        self.0.push(progress.encode_checkpoint().unwrap());
        ControlFlow::Continue(())
    }
}

#[test]
fn the_default_network_resumes_exactly_from_each_epoch_of_each_phase() {
    let (settings, mut collector) = (json!({ "epochs": 3 }), CheckpointCollector(Vec::new()));
    let expected = run(settings.clone(), RunOptions::default(), &mut collector).unwrap();
    assert_eq!(collector.0.len(), 1 + 3 + 3);
    assert_eq!(expected.model.iter_training_records().next().unwrap().image_count, 120);
    assert_eq!((expected.scored_role, expected.scores.evaluation.count), (DataRole::Validation, 24));
    for bytes in collector.0 {
        let options = RunOptions { checkpoint: Some(Checkpoint::from_bytes(&bytes).unwrap()), ..RunOptions::default() };
        let resumed = run(settings.clone(), options, &mut ()).unwrap();
        assert!(resumed.model == expected.model && resumed.scores.evaluation == expected.scores.evaluation);
    }
}

#[test]
fn a_checkpoint_of_other_settings_is_refused_with_the_difference() {
    let options = interrupt_run(&json!({ "epochs": 4 }));
    let error = run(json!({ "epochs": 4, "batch-size": 7 }), options, &mut ()).unwrap_err();
    let TrainingError::Checkpoint(CheckpointError::RunChanged(differences)) = error else { panic!("{error}") };
    assert_eq!(differences.len(), 1);
    assert_eq!((differences[0].name.as_str(), &differences[0].actual), ("batch-size", &json!(7)));
}

#[test]
fn a_checkpoint_of_another_model_family_is_refused_with_the_family_names() {
    let options = interrupt_run(&json!({ "epochs": 4 }));
    let message = run(json!({ "model": "neocognitron" }), options, &mut ()).unwrap_err().to_string();
    assert!(message.contains("model was pyranet and is now neocognitron"), "{message}");
}

#[test]
fn a_checkpoint_of_a_custom_trainer_with_other_fields_is_refused() {
    let settings = json!({ "optimizer": "heavy-ball", "epochs": 4 });
    let options = RunOptions { custom_trainers: vec![create_heavy_ball(0.9, 0.0)], ..interrupt_run(&settings) };
    let message = run(settings, options, &mut ()).unwrap_err().to_string();
    assert!(message.contains("the custom trainer's checksum was"), "{message}");
}

#[test]
fn an_inconsistent_dataset_is_an_error() {
    let config = parse_config(json!({ "size": "16x16", "epochs": 1 })).unwrap();
    type Corruption = fn(&mut Splits);
    let corruptions: [(Corruption, &str); 6] = [
        (|splits| splits.train.labels[0] = 3, "a label is 3"),
        (|splits| splits.train.labels.truncate(5), "`labels` has 5 entries"),
        (|splits| splits.train.groups = vec![0], "`groups` has 1 entries"),
        (|splits| splits.train.classes.push("3".into()), "no training image: 3"),
        (|splits| splits.train = splits.train.select(&[]), "the training split has no images"),
        (|splits| splits.test = Some(splits.train.select(&[])), "the test split has no images"),
    ];
    for (corrupt, expected) in corruptions {
        let mut splits = load_splits();
        corrupt(&mut splits);
        let error = train_model(splits.into(), &config, RunOptions::default(), &mut ()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
