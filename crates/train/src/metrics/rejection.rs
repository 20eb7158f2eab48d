//! Calibrating the rejection threshold.

/// The confidence below which a fraction `rate` of new images is expected to fall, or `None` if `confidences` is empty.
///
/// A new image falls below the k-th of n sorted values with probability k / (n + 1).
pub fn rejection_threshold(mut confidences: Vec<f32>, rate: f64) -> Option<f32> {
    confidences.sort_by(f32::total_cmp);
    let last = confidences.len().checked_sub(1)?;
    let rank = (rate * (last + 2) as f64 - 1.0).clamp(0.0, last as f64);
    let (below, above) = (confidences[rank as usize], confidences[rank.ceil() as usize]);
    Some(below + (above - below) * rank.fract() as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_is_the_quantile_for_a_new_image() {
        let confidences: Vec<_> = (1..20).rev().map(|rank| rank as f32).collect();
        assert_eq!(rejection_threshold(confidences, 0.125), Some(2.5));
    }
}
