//! A line search for a step that meets the strong Wolfe conditions: it lengthens the step until a
//! minimum is bracketed, then narrows the bracket by cubic interpolation.

use crate::{
    problem::{Point, Problem},
    vector::Vector,
};

/// c₁: the loss must fall by at least this share of the linear prediction.
const SUFFICIENT_DECREASE: f64 = 1e-4;
/// c₂: the directional derivative must shrink to this share of its initial value.
const CURVATURE: f64 = 0.1;
const MAX_TRIAL_COUNT: usize = 20;

#[derive(Clone, Copy)]
struct Sample {
    length: f64,
    loss: f64,
    derivative: f64,
}

/// The best step length found and its point, or `None` if none lowered the loss.
pub(super) fn search_line(
    start: &Point,
    direction: &Vector,
    initial_derivative: f64,
    mut length: f64,
    problem: &mut Problem<'_>,
) -> Option<(f64, Point)> {
    let origin = Sample { length: 0.0, loss: start.score.loss, derivative: initial_derivative };
    // `low` is the best sample so far, and a minimum lies between it and `bound`.
    let (mut low, mut bound, mut best) = (origin, None::<Sample>, None);
    for _ in 0..MAX_TRIAL_COUNT {
        let mut point = start.clone();
        point.position.add_scaled(length as f32, direction);
        problem.evaluate(&mut point);
        let sample = Sample { length, loss: point.score.loss, derivative: point.gradient.dot(direction) };

        let previous = low;
        if sample.loss <= origin.loss + SUFFICIENT_DECREASE * length * origin.derivative && sample.loss < low.loss {
            best = Some((length, point));
            if sample.derivative.abs() <= CURVATURE * origin.derivative.abs() {
                break;
            }
            if sample.derivative * (sample.length - low.length) >= 0.0 {
                bound = Some(low);
            }
            low = sample;
        } else {
            bound = Some(sample);
        }
        length = match bound {
            Some(bound) => {
                let share = find_cubic_minimum(low, bound).map_or(0.5, |share| share.clamp(0.1, 0.9));
                low.length + share * (bound.length - low.length)
            }
            None => {
                let extrapolated = find_cubic_minimum(previous, low).filter(|&share| share > 1.0);
                let share = extrapolated.map_or(4.0, |share| share.clamp(1.1, 4.0));
                previous.length + share * (low.length - previous.length)
            }
        };
    }
    best
}

/// Where the cubic through two samples has its minimum, as a share of the way from `a` to `b`.
fn find_cubic_minimum(a: Sample, b: Sample) -> Option<f64> {
    let (derivative_a, derivative_b) = (a.derivative * (b.length - a.length), b.derivative * (b.length - a.length));
    let mixed = derivative_a + derivative_b - 3.0 * (b.loss - a.loss);
    let root = (mixed * mixed - derivative_a * derivative_b).sqrt();
    Some(1.0 - (derivative_b + root - mixed) / (derivative_b - derivative_a + 2.0 * root))
        .filter(|share| share.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpolation_is_exact_for_a_cubic_from_either_side() {
        // x³ − 3x has its minimum at 1.
        let sample_at = |x: f64| Sample { length: x, loss: x.powi(3) - 3.0 * x, derivative: 3.0 * x * x - 3.0 };
        assert!((find_cubic_minimum(sample_at(0.0), sample_at(4.0)).unwrap() - 0.25).abs() < 1e-12);
        assert!((find_cubic_minimum(sample_at(4.0), sample_at(0.0)).unwrap() - 0.75).abs() < 1e-12);
    }
}
