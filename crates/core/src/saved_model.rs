use std::path::Path;

use crate::{detector::Detector, error::Error, model::Model};

/// The contents of a model file of either kind.
#[derive(Debug, Clone)]
pub enum SavedModel {
    /// It labels a whole image, or the faces in one.
    Classifier(Box<Model>),
    /// It finds objects.
    Detector(Detector),
}

impl SavedModel {
    /// Reads a model file, or `builtin:face`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        match Model::load(&path) {
            Err(error) if error.is_wrong_kind() => Detector::load(path).map(Self::Detector),
            result => result.map(|model| Self::Classifier(model.into())),
        }
    }
}
