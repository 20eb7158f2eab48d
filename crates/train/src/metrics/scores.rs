//! Scoring any classifier a batch at a time, so that memory does not grow with images × classes.

use std::borrow::Cow;

use pyranet_models::{Images, Prediction};

use super::{
    Evaluation, RocBuilder,
    confidence::{ScoredLabel, compute_calibration_error, compute_coverage},
};

/// The most outputs that one batch gives.
const MAX_BATCH_OUTPUT_COUNT: usize = 1 << 22;

/// A prediction without its outputs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Decision {
    /// The predicted class, or `None` if the image is rejected.
    pub class: Option<usize>,
    /// From 0 to 1.
    pub confidence: f32,
}

/// A classifier's results on labelled images.
#[derive(Debug, Clone)]
pub struct Scores {
    /// The counts.
    pub evaluation: Evaluation,
    /// The decision for each image.
    pub decisions: Vec<Decision>,
    /// The cases of the images of known classes.
    pub roc: RocBuilder,
}

impl Scores {
    /// Runs `classify` on batches of `images`. `truths` has each image's index into `classes`, or `None` for an image
    /// of an unknown class.
    pub fn compute<'a, E>(
        classes: &[String],
        images: &Images,
        truths: &[Option<usize>],
        classify: impl Fn(&Images) -> Result<Vec<Prediction<'a>>, E>,
    ) -> Result<Self, E> {
        let (mut decisions, mut roc) = (Vec::with_capacity(images.len()), RocBuilder::default());
        let (mut scored_labels, mut out_of_distribution) = (Vec::new(), 0);
        for batch in split_into_batches(images, classes.len()) {
            for prediction in classify(&batch)? {
                let truth = truths.get(decisions.len()).copied().flatten();
                if let Some(truth) = truth {
                    roc.add_image(&prediction.outputs, truth);
                }
                let class = prediction.label.map(|_| prediction.nearest);
                scored_labels.extend(
                    class.map(|_| ScoredLabel { confidence: prediction.confidence, is_correct: class == truth }),
                );
                out_of_distribution += usize::from(prediction.out_of_distribution);
                decisions.push(Decision { class, confidence: prediction.confidence });
            }
        }
        let pairs = truths.iter().copied().zip(decisions.iter().map(|decision| decision.class));
        let evaluation = Evaluation {
            coverage: compute_coverage(&scored_labels, decisions.len()),
            calibration_error: compute_calibration_error(&scored_labels),
            out_of_distribution,
            ..Evaluation::new(classes, pairs)
        };
        Ok(Self { evaluation, decisions, roc })
    }
}

/// `images` in order, in batches whose outputs for `class_count` classes take at most 16 MiB.
pub fn split_into_batches(images: &Images, class_count: usize) -> impl Iterator<Item = Cow<'_, Images>> {
    let batch_size = (MAX_BATCH_OUTPUT_COUNT / class_count.max(1)).max(1);
    (0..images.len()).step_by(batch_size).map(move |start| {
        if images.len() <= batch_size {
            return Cow::Borrowed(images);
        }
        let indices: Vec<_> = (start..images.len().min(start + batch_size)).collect();
        Cow::Owned(images.select(&indices))
    })
}
