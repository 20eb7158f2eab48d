//! A classifier's decisions on labelled images.

use pyranet_data::Dataset;
use pyranet_models::{Classifier, Engine, Images, Model, Prediction};

use super::{error::TrainingError, warning::Warning};
use crate::{
    memory::check_inference,
    metrics::{Decision, Evaluation, Roc, RocBuilder, Scores},
};

/// Prepares `model`, after checking that there is memory to classify `image_count` images with it.
pub fn create_classifier(model: Model, engine: &Engine, image_count: usize) -> Result<Classifier, TrainingError> {
    check_inference(model.get_architecture(), engine, image_count)?;
    Ok(engine.create_classifier(model)?)
}

/// Images, and how a classifier did on them.
#[derive(Debug)]
pub struct ScoredDataset {
    /// The images.
    pub data: Dataset,
    /// Each image's class among the classifier's; `None` for an unknown class or no label.
    pub true_classes: Vec<Option<usize>>,
    /// What the classifier made of each.
    pub decisions: Vec<Decision>,
    /// The accuracy and the confusion matrix.
    pub evaluation: Evaluation,
    roc: RocBuilder,
}

impl ScoredDataset {
    /// Classifies `data`.
    pub fn new(classifier: &Classifier, data: Dataset) -> Result<Self, pyranet_models::Error> {
        Self::compute(classifier.model().get_classes(), data, |images| classifier.classify_all(images))
    }

    /// As [`Self::new`], for anything that predicts one of `classes`.
    pub fn compute<'a, E>(
        classes: &[String],
        data: Dataset,
        classify: impl Fn(&Images) -> Result<Vec<Prediction<'a>>, E>,
    ) -> Result<Self, E> {
        let mut true_classes = data.labels_among(classes);
        true_classes.resize(data.images.len(), None);
        let Scores { evaluation, decisions, roc } = Scores::compute(classes, &data.images, &true_classes, classify)?;
        Ok(Self { data, true_classes, decisions, evaluation, roc })
    }

    /// `None` if there is no positive or no negative case.
    pub fn compute_roc(&self) -> Option<Roc> {
        self.roc.build()
    }

    /// The indices of the images that were given a wrong label, most confident first.
    pub fn list_mistakes(&self) -> Vec<usize> {
        let is_wrong =
            |&index: &usize| self.decisions[index].class.is_some_and(|class| self.true_classes[index] != Some(class));
        let mut indices: Vec<_> = (0..self.decisions.len()).filter(is_wrong).collect();
        indices
            .sort_by(|&first, &second| self.decisions[second].confidence.total_cmp(&self.decisions[first].confidence));
        indices
    }

    /// The accuracy when every image of an unknown class counts as a mistake.
    pub fn compute_overall_accuracy(&self) -> f64 {
        self.evaluation.accuracy * self.evaluation.count as f64 / self.decisions.len() as f64
    }

    /// A warning if some class has images and is never predicted.
    pub fn find_unpredicted_classes(&self) -> Option<Warning> {
        let classes: Vec<_> = self.evaluation.never_predicted().map(String::from).collect();
        (!classes.is_empty()).then_some(Warning::ClassesNeverPredicted(classes))
    }
}
