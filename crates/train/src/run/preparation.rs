//! From a configuration and listed data to a resolved configuration and decoded splits.

use itertools::Itertools;
use pyranet_data::{Dataset, Splits};
use pyranet_models::{Channels, FineTuningMethod, ImageHashes, Model};

use super::{
    adaptation::Adaptation,
    data::{ImageFormat, SplitSource, TrainingData, load_splits},
    error::TrainingError,
    event::{DataRole, Event},
    loading::{check_copy, find_median_size},
    observer::TrainingObserver,
    validation::{check_classes, check_split_classes},
    warning::Warning,
};
use crate::{
    config::{ConfigError, FineTuningSettings, ResolvedConfig, TrainingConfig},
    families::get_family,
    fine_tuning::{FineTuning, drop_classes},
    trainers::Trainer,
};

/// Images protect the old classes only if there are at least this share of the model's training images.
const MIN_OLD_IMAGE_SHARE: f64 = 0.75;

/// What a run starts from.
pub(super) struct PreparedRun {
    pub config: ResolvedConfig,
    pub splits: Splits,
    pub fine_tuning: Option<PlannedFineTuning>,
}

pub(super) struct PlannedFineTuning {
    pub plan: FineTuning,
    pub adaptation: Adaptation,
    /// The rate for which the rejection threshold is recalibrated; `None` keeps the source's threshold, if it has one.
    pub calibration_rate: Option<f64>,
}

/// Whatever can be refused without decoding an image is refused first.
pub(super) fn prepare_run(
    mut data: TrainingData,
    config: &TrainingConfig,
    custom_trainers: &[Trainer],
    observer: &mut dyn TrainingObserver,
) -> Result<PreparedRun, TrainingError> {
    config.check(custom_trainers)?;
    let method = if let TrainingConfig::FineTuning { changes, .. } = config { Some(changes.method) } else { None };
    if data.replay.is_some() && method != Some(FineTuningMethod::ImageReplay) {
        return Err(ConfigError::not_applicable("replay", "any task but a fine-tuning by image replay").into());
    }
    data.share_value_ranges()?;
    match (config, data.source_model.take()) {
        (TrainingConfig::FineTuning { changes, .. }, Some(mut model)) => {
            drop_classes(&mut model, &changes.drop)?;
            let config = config.resolve_fine_tuning(&model, custom_trainers)?;
            prepare_fine_tuning(data, model, config, changes, observer)
        }
        (_, Some(_)) => Err(ConfigError::SourceModelMismatch.into()),
        (_, None) => prepare_new_network(data, config, custom_trainers, observer),
    }
}

fn prepare_new_network(
    data: TrainingData,
    config: &TrainingConfig,
    custom_trainers: &[Trainer],
    observer: &mut dyn TrainingObserver,
) -> Result<PreparedRun, TrainingError> {
    let size = match &data.splits {
        // Decoded images are not resized again, and a subset's median may differ from the one that chose their size.
        SplitSource::Decoded(splits) => config.get_fixed_size()?.unwrap_or(splits.train.images.size()),
        SplitSource::Listed(source) => config.get_size(|| find_median_size(&source.train))?,
    };
    let name = data.splits.get_name();
    let resolve = |classes: &[String], channels| {
        if classes.len() < 2 {
            return Err(TrainingError::TooFewClasses { name: name.clone(), classes: classes.to_vec() });
        }
        Ok(config.resolve_for_channels(size, channels, classes.len(), custom_trainers)?)
    };
    resolve(data.splits.get_classes()?, Channels::Rgb)?;
    let format = ImageFormat { size, channels: config.get_channel_mode() };
    let splits = load_splits(data.splits, data.test, format, data.skips_unreadable, observer)?;
    // Skipping unreadable images may have emptied a class.
    let resolved = resolve(&splits.train.classes, splits.train.images.channels())?;
    check_split_classes(&splits, &splits.train.classes, config.get_reject_rate().is_some())?;
    Ok(PreparedRun { config: resolved, splits, fine_tuning: None })
}

fn prepare_fine_tuning(
    data: TrainingData,
    mut model: Model,
    mut config: ResolvedConfig,
    changes: &FineTuningSettings,
    observer: &mut dyn TrainingObserver,
) -> Result<PreparedRun, TrainingError> {
    let architecture = model.get_architecture();
    let format = ImageFormat { size: architecture.input(), channels: architecture.get_channels().into() };
    let mut splits = load_splits(data.splits, data.test, format, data.skips_unreadable, observer)?;
    let settings = &mut config.training.settings;
    if changes.method == FineTuningMethod::ImageReplay && splits.validation.is_none() && settings.patience.is_none() {
        // The model has learnt the earlier images, so holding some out would favour the first epochs.
        settings.validation.get_or_insert(0.0);
    }
    let known_classes = [model.get_classes(), &changes.drop].concat();
    for data in [Some(&mut splits.train), splits.validation.as_mut(), splits.test.as_mut()].into_iter().flatten() {
        data.adopt_class_names(&known_classes);
    }
    remove_dropped_classes(&mut splits, &changes.drop, observer)?;
    if changes.method != FineTuningMethod::ReplaceClasses {
        // A misspelt class would be added a second time.
        check_classes(&splits.train.classes, model.get_classes(), "the training data", true)?;
    }
    let mut replay_validation = None;
    if let Some(replay) = data.replay {
        let mut replay = replay.load(format, Some(DataRole::Replay), data.skips_unreadable, observer)?;
        model = mix_in_replay(model, changes.reject_rate.is_some(), &mut replay, &mut splits.train, observer)?;
        replay_validation = replay.validation.filter(|validation| !validation.labels.is_empty());
    }

    let plan = FineTuning::new(model, changes.method, &splits.train.classes)?;
    if plan.method == FineTuningMethod::NoReplay && !plan.absent_classes.is_empty() {
        observer.on_warning(&Warning::ClassesMayBeForgotten(plan.absent_classes.clone()));
    }
    if let Some(warning) =
        check_old_image_count(&plan, &splits.train, changes.drop.len()).filter(|_| config.training.has_epochs())
    {
        observer.on_warning(&warning);
    }
    check_frozen_layers(&plan, &config.training.settings.freeze)?;
    let keeps_old_scores = plan.keeps_old_scores(config.training.has_epochs());
    let invalid_rejection = plan.source.get_rejection().filter(|rejection| rejection.stale || !keeps_old_scores);
    let calibration_rate = changes.reject_rate.or(invalid_rejection.map(|rejection| rejection.rate));
    // Images of the old classes alone must not choose an epoch, but they can calibrate.
    if let Some(earlier) = replay_validation.filter(|_| calibration_rate.is_some()) {
        match &mut splits.validation {
            Some(validation) => validation.append(&earlier)?,
            None => splits.validation = Some(earlier),
        }
    }
    let rejects = plan.source.get_rejection().is_some() || changes.reject_rate.is_some();
    check_split_classes(&splits, &plan.classes, rejects)?;
    let adaptation = Adaptation::new(&plan, &changes.drop)?;
    Ok(PreparedRun { config, splits, fine_tuning: Some(PlannedFineTuning { plan, adaptation, calibration_rate }) })
}

/// A warning if the old classes depend on their images in `train`, and those are much fewer than they were trained on.
fn check_old_image_count(plan: &FineTuning, train: &Dataset, dropped_count: usize) -> Option<Warning> {
    let model = &plan.source;
    let depends_on_images = match plan.method {
        FineTuningMethod::ImageReplay => true,
        FineTuningMethod::FeatureReplay => {
            model.get_statistics().is_none() && !plan.enrols_classes() && !plan.new_classes.is_empty()
        }
        FineTuningMethod::NoReplay | FineTuningMethod::ReplaceClasses => false,
    };
    let class_count = model.get_classes().len();
    let trained_count = match model.get_statistics() {
        Some(statistics) => statistics.image_counts.iter().map(|&count| count as usize).sum(),
        None => {
            let recorded_count = model.iter_training_records().map(|record| record.image_count).max()?;
            recorded_count / (class_count + dropped_count) * class_count
        }
    };
    let image_count = train.labels_among(model.get_classes()).into_iter().flatten().count();
    let has_few_images = (image_count as f64) < MIN_OLD_IMAGE_SHARE * trained_count as f64;
    (depends_on_images && has_few_images).then_some(Warning::FewOldImages {
        image_count,
        trained_count,
        method: plan.method,
    })
}

fn remove_dropped_classes(
    splits: &mut Splits,
    dropped_classes: &[String],
    observer: &mut dyn TrainingObserver,
) -> Result<(), TrainingError> {
    for (data, role) in [
        (Some(&mut splits.train), DataRole::Training),
        (splits.validation.as_mut(), DataRole::Validation),
        (splits.test.as_mut(), DataRole::Test),
    ] {
        let Some(data) = data else { continue };
        retain_classes(data, |class| !dropped_classes.contains(class), observer);
        if data.labels.is_empty() {
            return Err(TrainingError::NoImagesLeft(role));
        }
    }
    Ok(())
}

/// Appends the earlier training images to `train`. A model that does not record its training images gets those.
fn mix_in_replay(
    model: Model,
    has_reject_rate: bool,
    replay: &mut Splits,
    train: &mut Dataset,
    observer: &mut dyn TrainingObserver,
) -> Result<Model, TrainingError> {
    let mut parts = model.into_parts();
    let rejects = has_reject_rate || parts.rejection.is_some();
    if parts.training_images.is_none() && get_family(&parts.architecture)?.records_training_images(rejects) {
        parts.training_images = Some(ImageHashes::new(&replay.train.images));
    }
    for data in [Some(&mut replay.train), replay.validation.as_mut()].into_iter().flatten() {
        data.adopt_class_names(&parts.classes);
        check_classes(&data.classes, &parts.classes, "the replayed data", true)?;
        retain_classes(data, |class| parts.classes.contains(class) || train.classes.contains(class), observer);
    }
    if replay.train.labels.is_empty() {
        return Err(TrainingError::NoImagesLeft(DataRole::Replay));
    }
    check_copy(train, replay.train.labels.len() + train.labels.len())?;
    train.append(&replay.train)?;
    Ok(Model::from_parts(parts)?)
}

fn retain_classes(data: &mut Dataset, is_kept: impl Fn(&String) -> bool, observer: &mut dyn TrainingObserver) {
    let (kept, removed): (Vec<_>, Vec<_>) = data.classes.iter().cloned().partition(is_kept);
    if !removed.is_empty() {
        observer.on_event(&Event::ClassesSkipped(&removed));
        *data = data.only_classes(&kept);
    }
}

fn check_frozen_layers(plan: &FineTuning, frozen_layers: &[String]) -> Result<(), ConfigError> {
    let tensors = plan.source.get_architecture().tensors()?;
    let layers: Vec<_> = tensors.iter().map(|tensor| tensor.layer()).dedup().collect();
    if let Some(unknown) = frozen_layers.iter().find(|name| !layers.contains(&name.as_str())) {
        let expected = format!("among the model's layers ({})", layers.join(", "));
        return Err(ConfigError::invalid_value("freeze", expected, format!("`{unknown}`")));
    }
    let is_frozen = |layer: &&str| frozen_layers.iter().any(|name| name == layer);
    if layers.iter().all(is_frozen) {
        return Err(ConfigError::AllLayersFrozen { has_other_layers: false });
    }
    let has_new_outputs = plan.method == FineTuningMethod::ReplaceClasses || !plan.new_classes.is_empty();
    if has_new_outputs && layers.last().is_some_and(is_frozen) {
        return Err(ConfigError::OutputLayerFrozen);
    }
    for (layer_index, layer) in layers.iter().enumerate() {
        if plan.trains_layer(layer_index)? && !is_frozen(layer) {
            return Ok(());
        }
    }
    Err(ConfigError::AllLayersFrozen { has_other_layers: true })
}
