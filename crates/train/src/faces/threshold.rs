//! The threshold for a false accept rate, from the enrolled people alone.
//!
//! Impostors before the same camera score far higher than unrelated faces, so no fixed threshold holds. The scores
//! between enrolled people estimate the mean and the deviation of an impostor's, and a normal distribution gives the tail.

use itertools::Itertools;
use pyranet_kernels::{ShapeError, neocognitron::Gallery};
use pyranet_models::{FacesArchitecture, compute_identity_confidence};
use rayon::prelude::*;
use statrs::{
    distribution::{ContinuousCDF, Normal},
    statistics::Statistics,
};

/// The sample that the mean is estimated from, which bounds the time.
const MAX_PERSON_COUNT: usize = 64;
const MAX_PROBE_COUNT: usize = 64;

/// Impostors' scores before one camera, as measured on ORL. They are floors, since a few people, or people from
/// different cameras, would otherwise give too low an estimate.
const TYPICAL_MEAN: f32 = 0.24;
const MEAN_PER_LOG_PHOTOGRAPH: f32 = 0.04;
const TYPICAL_DEVIATION: f32 = 0.034;
/// Two people are one pair, which may be unusually dissimilar. This is divided by the number of other people.
const MEAN_MARGIN: f32 = 0.065;
/// The scores' upper tail is longer than a normal distribution's.
const DEVIATION_FACTOR: f32 = 1.2;
/// What a probe's mirror image adds to the mean. An enrolled map has none.
const MIRRORING_GAIN: f32 = 0.03;

/// A sample of the photographs' scores for other people than their own.
fn sample_impostor_scores(architecture: &FacesArchitecture, maps: &[f32]) -> Result<Vec<f32>, ShapeError> {
    let (layout, step) = (architecture.geometry()?, architecture.classes.div_ceil(MAX_PERSON_COUNT));
    let photographs = maps.chunks_exact(layout.count_map_values()).zip(&architecture.labels);
    let (maps, labels): (Vec<_>, Vec<_>) =
        photographs.filter(|&(_, label)| label % step == 0).map(|(map, label)| (map, label / step)).unzip();
    let (gallery, person_count) = (Gallery::new(&layout, &maps.concat()), architecture.classes.div_ceil(step));
    let score_probe = |(&map, &label): (&&[f32], &usize)| {
        let mut scores = gallery.score_classes(&[map], &labels, person_count);
        scores.swap_remove(label);
        scores
    };
    let probes = maps.iter().zip(&labels).step_by(maps.len().div_ceil(MAX_PROBE_COUNT)).collect_vec();
    Ok(probes.into_par_iter().flat_map_iter(score_probe).collect())
}

/// The confidence that `false_accept_rate` of impostors are expected to reach.
pub(super) fn compute_threshold(
    architecture: &FacesArchitecture,
    maps: &[f32],
    false_accept_rate: f64,
) -> Result<f32, ShapeError> {
    let photographs_per_person = architecture.labels.len() as f32 / architecture.classes as f32;
    let typical_mean = TYPICAL_MEAN + MEAN_PER_LOG_PHOTOGRAPH * photographs_per_person.ln();
    let scores = sample_impostor_scores(architecture, maps)?.into_iter().map(f64::from).collect_vec();
    // With one person the statistics are NaN, which `max` ignores.
    let mean = typical_mean.max(scores.iter().mean() as f32 + MIRRORING_GAIN)
        + MEAN_MARGIN / (architecture.classes - 1).max(1) as f32;
    let deviation = TYPICAL_DEVIATION.max(DEVIATION_FACTOR * scores.iter().population_std_dev() as f32);
    let deviation_count = -Normal::standard().inverse_cdf(false_accept_rate / architecture.classes as f64) as f32;
    Ok(compute_identity_confidence(&vec![mean; architecture.classes], mean) + deviation * deviation_count)
}
