//! A confusion matrix whose memory follows the number of images, not the square of the number of classes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The number of images for each pair of a true class and a predicted class.
///
/// It serialises as `confusion_entries`, a list of `[true class, predicted class, count]`, and as `confusion`, which
/// has a row for each true class, or is null above [`Self::MAX_DENSE_CLASS_COUNT`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "SerializedMatrix", from = "SerializedMatrix")]
pub struct ConfusionMatrix {
    counts: BTreeMap<(usize, usize), usize>,
    class_count: usize,
}

#[derive(Serialize, Deserialize)]
struct SerializedMatrix {
    #[serde(skip_deserializing)]
    confusion: Option<Vec<Vec<usize>>>,
    confusion_entries: Vec<[usize; 3]>,
    class_count: usize,
}

impl ConfusionMatrix {
    /// The most classes for which [`Self::to_dense`] gives rows.
    pub const MAX_DENSE_CLASS_COUNT: usize = 256;

    /// A matrix of zeros.
    pub fn new(class_count: usize) -> Self {
        Self { counts: BTreeMap::new(), class_count }
    }

    /// Counts one image.
    pub fn increment(&mut self, truth: usize, predicted: usize) {
        *self.counts.entry((truth, predicted)).or_default() += 1;
    }

    /// The number of images of class `truth` that were labelled `predicted`.
    pub fn get_count(&self, truth: usize, predicted: usize) -> usize {
        self.counts.get(&(truth, predicted)).copied().unwrap_or(0)
    }

    /// The predicted classes of the images of class `truth`, in ascending order, each with its count.
    pub fn iter_row(&self, truth: usize) -> impl Iterator<Item = (usize, usize)> {
        self.counts.range((truth, 0)..=(truth, usize::MAX)).map(|(&(_, predicted), &count)| (predicted, count))
    }

    /// A row for each true class, unless there are more than [`Self::MAX_DENSE_CLASS_COUNT`].
    pub fn to_dense(&self) -> Option<Vec<Vec<usize>>> {
        let get_row = |truth| (0..self.class_count).map(|predicted| self.get_count(truth, predicted)).collect();
        (self.class_count <= Self::MAX_DENSE_CLASS_COUNT).then(|| (0..self.class_count).map(get_row).collect())
    }
}

impl From<ConfusionMatrix> for SerializedMatrix {
    fn from(matrix: ConfusionMatrix) -> Self {
        let entries = matrix.counts.iter().map(|(&(truth, predicted), &count)| [truth, predicted, count]);
        Self { confusion: matrix.to_dense(), confusion_entries: entries.collect(), class_count: matrix.class_count }
    }
}

impl From<SerializedMatrix> for ConfusionMatrix {
    fn from(matrix: SerializedMatrix) -> Self {
        let counts = matrix.confusion_entries.iter().map(|&[truth, predicted, count]| ((truth, predicted), count));
        Self { counts: counts.collect(), class_count: matrix.class_count }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_matrix_has_dense_rows() {
        let [mut small, mut large] = [2, 1_000_000].map(ConfusionMatrix::new);
        for matrix in [&mut small, &mut large] {
            for (truth, predicted) in [(1, 0), (1, 1), (1, 0), (0, 0)] {
                matrix.increment(truth, predicted);
            }
            assert_eq!(matrix.iter_row(1).collect::<Vec<_>>(), [(0, 2), (1, 1)]);
        }
        assert_eq!(small.to_dense(), Some(vec![vec![1, 0], vec![2, 1]]));
        assert_eq!(large.to_dense(), None);
    }
}
