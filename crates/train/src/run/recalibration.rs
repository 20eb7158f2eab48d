//! Splits a fine-tuning's data so that the rejection threshold is calibrated on unseen images of every class.

use std::collections::HashSet;

use pyranet_data::Dataset;
use pyranet_models::TrainingSettings;
use rand::SeedableRng;

use super::{
    error::TrainingError,
    event::Event,
    holdout::{CALIBRATION_SHARE, TrainingSplit},
    observer::TrainingObserver,
};
use crate::{
    Generator,
    fine_tuning::{CalibrationCandidates, FineTuning},
};

/// Holds out the unseen images of `validation` and, for the classes that those lack, some of `train`.
pub(super) fn split_for_recalibration(
    mut train: Dataset,
    validation: Option<Dataset>,
    plan: &FineTuning,
    settings: &TrainingSettings,
    observer: &mut dyn TrainingObserver,
) -> Result<TrainingSplit, TrainingError> {
    let training_images = plan.source.get_training_images();
    let mut held_out = validation.unwrap_or_else(|| train.select(&[]));
    let is_recorded =
        |&index: &usize| training_images.is_some_and(|hashes| hashes.contains(held_out.images.get(index)));
    held_out.remove(&(0..held_out.images.len()).filter(is_recorded).collect::<Vec<_>>());

    let covered_classes = list_present_classes(&held_out);
    let old_classes: HashSet<_> = plan.source.get_classes().iter().collect();
    let is_candidate = |(image, &label): (&[u8], &usize)| {
        let class = &train.classes[label];
        // Without a record, any image of an old class may be a training image.
        let is_unseen = training_images.map_or_else(|| !old_classes.contains(class), |hashes| !hashes.contains(image));
        is_unseen && !covered_classes.contains(class)
    };
    let is_unseen: Vec<_> = train.images.iter().zip(&train.labels).map(is_candidate).collect();
    let candidates =
        CalibrationCandidates { labels: &train.labels, groups: &train.find_split_groups(), is_unseen: &is_unseen };
    let mut generator = Generator::seed_from_u64(settings.seed);
    let validation_share = settings.validation.filter(|&share| share > 0.0);
    let indices = candidates.hold_out(validation_share.unwrap_or(CALIBRATION_SHARE), &mut generator);
    if held_out.labels.is_empty() {
        held_out = train.split_off(&indices);
    } else if !indices.is_empty() {
        held_out.append(&train.split_off(&indices))?;
    }

    let covered_classes = list_present_classes(&held_out);
    let classes: Vec<_> = plan.classes.iter().filter(|&class| !covered_classes.contains(class)).cloned().collect();
    if !classes.is_empty() {
        let (is_requested, records_training_images) = (settings.reject_rate.is_some(), training_images.is_some());
        return Err(TrainingError::NoCalibrationImages { classes, is_requested, records_training_images });
    }
    let (training_count, held_out_count) = (train.labels.len(), held_out.labels.len());
    observer.on_event(&Event::HeldOut { training_count, held_out_count, validates: false });
    let validates = validation_share.is_some() || settings.patience.is_some();
    Ok(TrainingSplit { train, held_out: Some(held_out), validates, is_own_validation: false, generator })
}

fn list_present_classes(data: &Dataset) -> HashSet<String> {
    let classes = data.classes.iter().zip(data.class_counts());
    classes.filter(|&(_, count)| count > 0).map(|(class, _)| class.clone()).collect()
}
