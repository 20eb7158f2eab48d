//! Counts of correct, misclassified and rejected images.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{confidence::Coverage, confusion::ConfusionMatrix};

/// Correct, misclassified and rejected images, counted separately as in the Neocognitron paper.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    /// The fraction of images of known classes that were classified correctly.
    pub accuracy: f64,
    /// Images of known classes.
    pub count: usize,
    /// Those given another class's label.
    pub misclassified: usize,
    /// Those given no label.
    pub rejected: usize,
    /// The class names, which order the fields below.
    pub classes: Vec<String>,
    /// Each class's accuracy; `None` for a class with no images.
    pub recall: Vec<Option<f64>>,
    /// For each class, the fraction of the images given its label that belong to it; `None` if there are none.
    #[serde(default)]
    pub precision: Vec<Option<f64>>,
    /// The accuracy at several thresholds on the confidence. Images of unknown classes count as mistakes.
    #[serde(default)]
    pub coverage: Vec<Coverage>,
    /// The expected calibration error of the confidence, over 15 bins.
    #[serde(default)]
    pub calibration_error: Option<f64>,
    /// The images that were flagged as out of distribution.
    #[serde(default)]
    pub out_of_distribution: usize,
    /// The labels given to the images of each class.
    #[serde(flatten)]
    pub confusion: ConfusionMatrix,
    /// Each class's number of images.
    pub images: Vec<usize>,
    /// The results for images of unknown classes, if there were any.
    #[serde(rename = "strangers", skip_serializing_if = "Option::is_none")]
    pub unknown_class_counts: Option<UnknownClassCounts>,
}

/// Images of classes that the model does not know.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownClassCounts {
    /// Their total.
    pub count: usize,
    /// Those given a label, which is an error.
    pub accepted: usize,
    /// Those given no label.
    pub rejected: usize,
}

impl Evaluation {
    /// Counts pairs of a true class (`None` for an unknown class) and the predicted class (`None` if rejected).
    /// The fields that need confidences are left empty.
    pub fn new(classes: &[String], pairs: impl IntoIterator<Item = (Option<usize>, Option<usize>)>) -> Self {
        let mut confusion = ConfusionMatrix::new(classes.len());
        let (mut images, mut predicted_counts) = (vec![0; classes.len()], vec![0; classes.len()]);
        let mut rejected = 0;
        let mut unknown_class_counts = UnknownClassCounts::default();
        for (truth, predicted) in pairs {
            if let Some(truth) = truth {
                images[truth] += 1;
            }
            if let Some(predicted) = predicted {
                predicted_counts[predicted] += 1;
            }
            match (truth, predicted) {
                (Some(truth), Some(predicted)) => confusion.increment(truth, predicted),
                (Some(_), None) => rejected += 1,
                (None, Some(_)) => unknown_class_counts.accepted += 1,
                (None, None) => unknown_class_counts.rejected += 1,
            }
        }
        unknown_class_counts.count = unknown_class_counts.accepted + unknown_class_counts.rejected;
        let count: usize = images.iter().sum();
        let correct: usize = (0..classes.len()).map(|class| confusion.get_count(class, class)).sum();
        let divide_correct = |totals: &[usize]| {
            let divide = |(class, &total): (usize, &usize)| {
                (total > 0).then(|| confusion.get_count(class, class) as f64 / total as f64)
            };
            totals.iter().enumerate().map(divide).collect()
        };
        Self {
            accuracy: correct as f64 / count.max(1) as f64,
            count,
            misclassified: count - correct - rejected,
            rejected,
            classes: classes.to_vec(),
            recall: divide_correct(&images),
            precision: divide_correct(&predicted_counts),
            coverage: Vec::new(),
            calibration_error: None,
            out_of_distribution: 0,
            confusion,
            images,
            unknown_class_counts: (unknown_class_counts.count > 0).then_some(unknown_class_counts),
        }
    }

    /// The classes that have images but were never predicted.
    pub fn never_predicted(&self) -> impl Iterator<Item = &str> {
        let entries = (0..self.classes.len()).flat_map(|truth| self.confusion.iter_row(truth));
        let predicted: HashSet<_> = entries.map(|(class, _)| class).collect();
        let is_unpredicted = move |class: &usize| self.images[*class] > 0 && !predicted.contains(class);
        (0..self.classes.len()).filter(is_unpredicted).map(|class| self.classes[class].as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_rejections_and_unknown_classes_are_counted_separately() {
        let classes = ["a", "b", "c"].map(String::from);
        let pairs =
            [(Some(0), Some(0)), (Some(0), None), (Some(1), Some(0)), (None, Some(2)), (None, None), (None, None)];
        let evaluation = Evaluation::new(&classes, pairs);
        assert_eq!((evaluation.count, evaluation.misclassified, evaluation.rejected), (3, 1, 1));
        assert_eq!(evaluation.recall, [Some(0.5), Some(0.0), None]);
        assert_eq!(evaluation.precision, [Some(0.5), None, Some(0.0)]);
        assert_eq!(evaluation.unknown_class_counts, Some(UnknownClassCounts { count: 3, accepted: 1, rejected: 2 }));
        assert_eq!(evaluation.never_predicted().collect::<Vec<_>>(), ["b"]);
    }
}
