//! Limits a Neocognitron's loss on the old classes, and its growth.

use pyranet_kernels::ShapeError;
use pyranet_models::{NeocognitronArchitecture, strongest_class};

use super::{
    extractor::LowerStages,
    last_stage::{LastStage, count_source_planes, retain_planes},
};
use crate::fine_tuning::{
    family::GuardInput,
    features::{FeatureExtractor, choose_batch_size},
    guard::{CorrectProbe, Guard, GuardReport, ProbeConfig, choose_offset},
};

const PROBES: ProbeConfig = ProbeConfig {
    count: 512,
    min_noise_scale: 0.6,
    // More noise protects overlapping classes better, but new classes are then hardly learnt.
    noise_slope: 0.0,
    max_noise_scale: 0.6,
    shrinkage: 0.0,
    attraction: 0.45,
    small_class_attraction: 0.0,
};

/// Attenuates the last stage's planes from `old_plane_count` on.
pub(super) fn attenuate_new_planes(
    architecture: &NeocognitronArchitecture,
    parameters: &mut [f32],
    guard: &Guard<'_>,
    old_plane_count: usize,
) -> Result<GuardReport, ShapeError> {
    let stage = LastStage::new(architecture)?;
    let plane_count = stage.labels.len();
    let correct = guard.classify_probes(&PROBES, stage.count_cells(), |features, labels| {
        let cosines = stage.compute_cosines(parameters, features);
        let rows = cosines.chunks_exact(plane_count).zip(labels);
        rows.filter_map(|(cosines, &label)| {
            let (old_plane, old_max) = strongest_class(&cosines[..old_plane_count]);
            let competing_planes = (old_plane_count..plane_count).filter(|&plane| stage.labels[plane] != label);
            let new_max = competing_planes.map(|plane| cosines[plane]).fold(0.0, f32::max);
            (stage.labels[old_plane] == label && old_max > 0.0)
                .then(|| CorrectProbe { label, margin: (new_max / old_max).ln() })
        })
        .collect()
    });
    let score_offset = choose_offset(&correct, guard.compute_max_lost_count(&PROBES));
    if score_offset > 0.0 {
        let activities = guard.gaussians.compute_overall_mean();
        stage.attenuate_planes(parameters, old_plane_count, (-score_offset).exp(), &activities);
    }
    let lost_count = correct.iter().filter(|probe| probe.margin > score_offset).count();
    let accuracy_loss = lost_count as f64 / PROBES.count as f64;
    Ok(GuardReport { update_scale: 1.0, score_offset, accuracy_loss })
}

/// Removes the new planes of old classes that win none of their class's images, so that repetition adds nothing.
pub(super) fn remove_unused_planes(
    architecture: &mut NeocognitronArchitecture,
    parameters: &mut Vec<f32>,
    input: &GuardInput<'_>,
) -> Result<(), ShapeError> {
    let stage = LastStage::new(architecture)?;
    let (old_plane_count, old_class_count) =
        (count_source_planes(architecture, input.source), input.source.get_classes().len());
    let is_required = |(plane, &label): (usize, &usize)| plane < old_plane_count || label >= old_class_count;
    let mut is_kept: Vec<_> = stage.labels.iter().enumerate().map(is_required).collect();
    if !is_kept.contains(&false) {
        return Ok(());
    }
    let extractor = LowerStages::new(architecture, parameters, input.layer_index)?;
    let batch_size = extractor.get_batch_size().min(choose_batch_size(stage.count_cells()));
    let batches = input.sample.images.pixels().chunks(batch_size * input.sample.images.size().area());
    for (pixels, labels) in batches.zip(input.sample.labels.chunks(batch_size)) {
        let cosines = stage.compute_cosines(parameters, &extractor.extract_features(pixels));
        for (cosines, &label) in cosines.chunks_exact(stage.labels.len()).zip(labels) {
            let winner = strongest_class(cosines).0;
            is_kept[winner] |= stage.labels[winner] == label;
        }
    }
    retain_planes(architecture, parameters, &is_kept)
}
