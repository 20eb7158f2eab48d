//! Decides what a fine-tuning does to a model's classes, before any training.

use std::collections::HashSet;

use pyranet_kernels::ShapeError;
use pyranet_models::{FineTuningMethod, Model};

use super::{classes::retain_classes, dispatch::get_family};

/// Why a fine-tuning cannot start.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// The model is not valid.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// A class to drop is not in the model.
    #[error("the model has no class `{0}`")]
    UnknownClass(String),
    /// Fewer than two classes would be left.
    #[error("the class count would be {0}, and a model needs at least 2")]
    TooFewClasses(usize),
    /// Feature replay has no statistics, and no images of these classes to estimate them from.
    #[error("the model has no feature statistics, and the data has no images of {} of its classes", .0.len())]
    MissingStatistics(Vec<String>),
    /// Image replay has no images of these classes.
    #[error("there are no images of {} of the model's classes", .0.len())]
    IncompleteReplay(Vec<String>),
}

/// Removes the classes `names` from `model`. The other classes' outputs, and so a rejection threshold, stay valid.
pub fn drop_classes(model: &mut Model, names: &[String]) -> Result<(), PlanError> {
    if let Some(name) = subtract_classes(names, model.get_classes()).into_iter().next() {
        return Err(PlanError::UnknownClass(name));
    }
    let is_kept: Vec<_> = model.get_classes().iter().map(|class| !names.contains(class)).collect();
    let kept_count = is_kept.iter().filter(|&&is_kept| is_kept).count();
    if kept_count < 2 {
        return Err(PlanError::TooFewClasses(kept_count));
    }
    let mut parts = model.as_parts().clone();
    retain_classes(&mut parts, &is_kept)?;
    *model = Model::from_parts(parts)?;
    Ok(())
}

fn subtract_classes(classes: &[String], excluded: &[String]) -> Vec<String> {
    let excluded: HashSet<_> = excluded.iter().collect();
    classes.iter().filter(|class| !excluded.contains(class)).cloned().collect()
}

/// A checked plan to fine-tune a model on data with given classes.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FineTuning {
    /// The model to start from.
    pub source: Model,
    /// How its classes are treated.
    pub method: FineTuningMethod,
    /// The classes of the result, in the order of its outputs.
    pub classes: Vec<String>,
    /// The data's classes that the source lacks.
    pub new_classes: Vec<String>,
    /// The source's classes that the data lacks.
    pub absent_classes: Vec<String>,
}

impl FineTuning {
    /// Checks that `method` can be applied to `source` with images of `data_classes`.
    pub fn new(source: Model, method: FineTuningMethod, data_classes: &[String]) -> Result<Self, PlanError> {
        let new_classes = subtract_classes(data_classes, source.get_classes());
        let absent_classes = subtract_classes(source.get_classes(), data_classes);
        let classes = match method {
            FineTuningMethod::ReplaceClasses => data_classes.to_vec(),
            _ => [source.get_classes(), &new_classes].concat(),
        };
        let plan = Self { source, method, classes, new_classes, absent_classes };
        // Enrolment can take the old classes' features from their templates.
        let is_enrolment = plan.enrols_classes() && !plan.has_old_classes();
        let lacks_statistics =
            plan.source.get_statistics().is_none() && !plan.absent_classes.is_empty() && !is_enrolment;
        match method {
            FineTuningMethod::ReplaceClasses if plan.classes.len() < 2 => {
                Err(PlanError::TooFewClasses(plan.classes.len()))
            }
            FineTuningMethod::FeatureReplay if lacks_statistics => {
                Err(PlanError::MissingStatistics(plan.absent_classes))
            }
            FineTuningMethod::ImageReplay if !plan.absent_classes.is_empty() => {
                Err(PlanError::IncompleteReplay(plan.absent_classes))
            }
            _ => Ok(plan),
        }
    }

    /// Whether new classes get new parameters by enrolment, as a Neocognitron's do, and not only by gradient descent.
    pub fn enrols_classes(&self) -> bool {
        get_family(self.source.get_architecture()).is_ok_and(|family| family.enrols_classes())
    }

    /// Whether the data has images of any of the source's classes.
    fn has_old_classes(&self) -> bool {
        self.absent_classes.len() < self.source.get_classes().len()
    }

    /// Whether the old classes' outputs stay exactly as they are, so that a rejection threshold remains valid.
    /// `has_epochs` is whether the run trains for at least one epoch.
    pub fn keeps_old_scores(&self, has_epochs: bool) -> bool {
        match self.method {
            FineTuningMethod::ReplaceClasses => false,
            FineTuningMethod::FeatureReplay if self.enrols_classes() => !has_epochs || !self.has_old_classes(),
            _ => !has_epochs,
        }
    }

    /// Whether the layer at `layer_index`, counted from 0 at the image, may change.
    pub fn trains_layer(&self, layer_index: usize) -> Result<bool, ShapeError> {
        Ok(self.method != FineTuningMethod::FeatureReplay || layer_index >= self.get_statistics_layer()?)
    }

    /// The names of the layers below the one that the statistics describe.
    pub(super) fn list_lower_layers(&self) -> Result<Vec<&str>, ShapeError> {
        let mut layers = self.source.get_layout().list_layers();
        layers.truncate(self.get_statistics_layer()?);
        Ok(layers)
    }

    pub(super) fn get_statistics_layer(&self) -> Result<usize, ShapeError> {
        match self.source.get_statistics() {
            Some(statistics) => Ok(statistics.layer_index),
            None => {
                get_family(self.source.get_architecture())?.choose_statistics_layer(self.source.get_classes().len())
            }
        }
    }
}
