//! The interface to the layers below the one that the feature statistics describe, and limits on feature arrays.

/// The means and the directions of the statistics may each hold this many values, however few parameters a model has.
pub(super) const MIN_STATISTICS_VALUE_LIMIT: usize = 1 << 18;

/// The most values that one batch of activations holds, unless a single row is longer.
const MAX_BATCH_VALUES: usize = 1 << 22;
const MAX_BATCH_SIZE: usize = 256;

/// The number of rows of `row_length` values to process at once.
pub(super) fn choose_batch_size(row_length: usize) -> usize {
    (MAX_BATCH_VALUES / row_length.max(1)).clamp(1, MAX_BATCH_SIZE)
}

/// The rows of the row-major `values` whose entry in `is_kept` is true.
pub(super) fn retain_rows<T: Clone>(values: &[T], is_kept: &[bool]) -> Vec<T> {
    let rows = values.chunks_exact(values.len() / is_kept.len()).zip(is_kept);
    rows.filter(|(_, is_kept)| **is_kept).flat_map(|(row, _)| row.iter().cloned()).collect()
}

pub(super) trait FeatureExtractor {
    /// The number of images to pass to [`Self::extract_features`] at once.
    fn get_batch_size(&self) -> usize;

    /// The features of whole images that are not yet normalised, as `[images, features]`.
    fn extract_features(&self, pixels: &[u8]) -> Vec<f32>;
}
