//! How well a classifier's confidence tells its correct labels from its mistakes.

use serde::{Deserialize, Serialize};

const THRESHOLDS: [f64; 7] = [0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99];
const BIN_COUNT: usize = 15;

/// An image that was given a label.
#[derive(Debug, Clone, Copy)]
pub(super) struct ScoredLabel {
    pub confidence: f32,
    pub is_correct: bool,
}

/// The result of accepting only the labels whose confidence is at least `threshold`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// From 0 to 1.
    pub threshold: f64,
    /// The fraction of the images whose label is accepted.
    pub coverage: f64,
    /// The fraction of those labels that is correct; `None` if there are none.
    pub accuracy: Option<f64>,
}

/// `image_count` also counts the images that were given no label.
pub(super) fn compute_coverage(labels: &[ScoredLabel], image_count: usize) -> Vec<Coverage> {
    let compute_row = |threshold: f64| {
        let accepted = labels.iter().filter(|label| label.confidence >= threshold as f32);
        let (count, correct_count) = (accepted.clone().count(), accepted.filter(|label| label.is_correct).count());
        let accuracy = (count > 0).then(|| correct_count as f64 / count as f64);
        Coverage { threshold, coverage: count as f64 / image_count.max(1) as f64, accuracy }
    };
    THRESHOLDS.map(compute_row).into()
}

/// The expected calibration error: the mean gap between confidence and accuracy, over bins of equal width.
pub(super) fn compute_calibration_error(labels: &[ScoredLabel]) -> Option<f64> {
    let mut gaps = [0.0; BIN_COUNT];
    for label in labels {
        let bin = ((label.confidence * BIN_COUNT as f32) as usize).min(BIN_COUNT - 1);
        gaps[bin] += f64::from(label.confidence) - f64::from(label.is_correct);
    }
    (!labels.is_empty()).then(|| gaps.iter().map(|gap| gap.abs()).sum::<f64>() / labels.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_higher_threshold_trades_coverage_for_accuracy() {
        let labels = [(0.25, false), (0.75, false), (0.75, true), (1.0, true)]
            .map(|(confidence, is_correct)| ScoredLabel { confidence, is_correct });
        let rows = compute_coverage(&labels, 5);
        assert_eq!((rows[0].coverage, rows[0].accuracy), (0.8, Some(0.5)));
        assert_eq!((rows[3].threshold, rows[3].coverage, rows[3].accuracy), (0.8, 0.2, Some(1.0)));
        assert_eq!(compute_calibration_error(&labels), Some((0.25 + 0.5) / 4.0));
    }
}
