//! Platt scaling of a detector's scores.

use pyranet_models::detector::Calibration;

/// Made-up outcomes, as (score, probability, weight), which decide where the data has no false box or no object.
const PRIOR: [(f64, f64, f64); 2] = [(0.0, 0.02, 3.0), (20.0, 0.9, 1.0)];
/// A better score must never get a lower confidence.
const MIN_SLOPE: f64 = 0.05;
const MAX_ITERATION_COUNT: usize = 200;

/// The logistic fit to `outcomes`, which are each box's score and whether it found an object.
pub(super) fn fit_calibration(outcomes: impl Iterator<Item = (f32, bool)>) -> Calibration {
    let points: Vec<_> =
        outcomes.map(|(score, is_found)| (score.into(), f64::from(is_found), 1.0)).chain(PRIOR).collect();
    let (mut slope, mut intercept) = (MIN_SLOPE, 0.0);
    for _ in 0..MAX_ITERATION_COUNT {
        let (mut gradient, mut hessian) = ([0.0; 2], [1e-6, 0.0, 1e-6]);
        for &(score, target, weight) in &points {
            let probability: f64 = 1.0 / (1.0 + f64::exp(-slope * score - intercept));
            let (error, curvature) = (weight * (probability - target), weight * probability * (1.0 - probability));
            gradient = [gradient[0] + error * score, gradient[1] + error];
            hessian = [hessian[0] + curvature * score * score, hessian[1] + curvature * score, hessian[2] + curvature];
        }
        let determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
        let mut slope_step = (hessian[2] * gradient[0] - hessian[1] * gradient[1]) / determinant;
        // Newton's method overshoots where the probabilities saturate.
        slope_step = slope_step.clamp(-0.05, 0.05).min(slope - MIN_SLOPE);
        slope -= slope_step;
        intercept -= ((gradient[1] - hessian[1] * slope_step) / hessian[2]).clamp(-0.5, 0.5);
    }
    Calibration { slope: slope as f32, intercept: intercept as f32 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_recovers_the_share_of_true_boxes_at_each_score() {
        let expected = Calibration { slope: 0.6, intercept: -4.0 };
        let list_outcomes =
            |score: f32| (0..200).map(move |rank| (score, (rank as f32) < 200.0 * expected.compute_confidence(score)));
        let actual = fit_calibration((0..20).flat_map(|score| list_outcomes(score as f32)));
        assert!((actual.slope - 0.6).abs() < 0.03 && (actual.intercept + 4.0).abs() < 0.25, "{actual:?}");
    }

    #[test]
    fn high_scores_have_distinct_confidences() {
        let calibration = Calibration { slope: 1.0, intercept: -8.0 };
        assert!((0..200).map(|score| calibration.compute_confidence(score as f32)).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_low_score_has_a_low_confidence_without_any_false_box() {
        let actual = fit_calibration((0..80).map(|index| (12.0 + index as f32 / 4.0, true)));
        assert!(actual.compute_confidence(1.0) < 0.2 && actual.compute_confidence(12.0) > 0.9, "{actual:?}");
    }
}
