//! Temperature scaling (Guo et al., 2017), which makes a softmax's confidence match its accuracy.

const MIN_TEMPERATURE: f64 = 0.05;
const MAX_TEMPERATURE: f64 = 20.0;
const BISECTION_COUNT: usize = 16;

/// The divisor of `logits`, `[images, classes]`, that gives the lowest cross-entropy on their `labels`.
///
/// The targets are smoothed by 1/(images + 2), so that a few images without a mistake do not give certainty.
pub(crate) fn fit_temperature(logits: &[f32], labels: &[usize]) -> f32 {
    let (class_count, smoothing) = (logits.len() / labels.len(), 1.0 / (labels.len() + 2) as f64);
    // The loss is convex in the inverse temperature, and this is its derivative.
    let compute_derivative = |inverse: f32| -> f64 {
        let compute_term = |(row, &label): (&[f32], &usize)| {
            let max = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
            let (mut total, mut weighted_sum, mut sum) = (0.0, 0.0, 0.0);
            for &logit in row {
                let weight = f64::from(((logit - max) * inverse).exp());
                total += weight;
                weighted_sum += weight * f64::from(logit);
                sum += f64::from(logit);
            }
            let (own, others) = (f64::from(row[label]), (sum - f64::from(row[label])) / (class_count - 1) as f64);
            weighted_sum / total - (1.0 - smoothing) * own - smoothing * others
        };
        logits.chunks_exact(class_count).zip(labels).map(compute_term).sum()
    };
    let (mut low, mut high) = (MIN_TEMPERATURE, MAX_TEMPERATURE);
    for _ in 0..BISECTION_COUNT {
        let middle = (low * high).sqrt();
        if compute_derivative(middle.recip() as f32) > 0.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
    high as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_confidence_becomes_the_smoothed_accuracy() {
        for (correct_count, image_count) in [(75, 100), (8, 8)] {
            let labels: Vec<_> = (0..image_count).map(|index| usize::from(index >= correct_count)).collect();
            let temperature = fit_temperature(&[2.0, 0.0].repeat(image_count), &labels);
            let confidence = 1.0 / (1.0 + (-2.0 / temperature).exp());
            let (accuracy, smoothing) = (correct_count as f32 / image_count as f32, 1.0 / (image_count + 2) as f32);
            let expected = accuracy * (1.0 - smoothing) + (1.0 - accuracy) * smoothing;
            assert!((confidence - expected).abs() < 1e-3, "{confidence} against {expected}");
        }
    }
}
