//! A trained model, and its unvalidated parts.

use std::collections::HashSet;

use pyranet_kernels::{
    Loss, ShapeError, Size, ensure_shape,
    image::{Normalization, ValueRange},
};
use serde::{Deserialize, Serialize};

use crate::{
    architecture::Architecture,
    atomic::FileAccess,
    distribution::DistributionRegion,
    history::{HistoryEntry, TrainingRecord},
    image_hashes::ImageHashes,
    statistics::FeatureStatistics,
    tensor::{ParameterLayout, TensorInfo},
};

/// A calibrated rule for rejecting images.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// An image is rejected if its confidence is below this.
    pub threshold: f32,
    /// The fraction of known images that it was calibrated to reject or, for faces, of impostors to accept.
    pub rate: f64,
    /// Whether the network has changed since. Only fine-tuning in release 0.1.0 set this.
    pub stale: bool,
}

/// The fields of a [`Model`], for code that builds or changes one. They need not be consistent.
///
/// Its serialised form is the model file's metadata, which leaves out the values of all tensors.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelParts {
    /// The architecture, which includes the size that images are resized to.
    pub architecture: Architecture,
    /// The class names, in the order of the outputs.
    pub classes: Vec<String>,
    /// How resized images become the network's input.
    pub normalization: Normalization,
    /// The loss that it was trained on, which decides what its outputs mean.
    pub loss: Loss,
    /// When to predict no class.
    pub rejection: Option<Rejection>,
    /// What the outputs are divided by before the softmax that gives the confidence. Absent in version 1.
    pub temperature: Option<f32>,
    /// An image outside all of these is out of distribution. Without any, none is. Absent in version 1.
    #[serde(default)]
    pub distribution: Vec<DistributionRegion>,
    /// The median size of the training images before resizing.
    pub source_size: Option<Size>,
    /// The value that means white, for each sample type whose range the training files did not show by themselves.
    /// Absent in version 1.
    #[serde(default)]
    pub value_ranges: Vec<ValueRange>,
    /// A record of each training run, oldest first.
    #[serde(rename = "training")]
    pub history: Vec<HistoryEntry>,
    /// The distribution of the training images' features, which fine-tuning replays. Absent in version 1.
    pub statistics: Option<FeatureStatistics>,
    /// The images that it was trained on, which must not calibrate `rejection`. Absent in version 1.
    pub training_images: Option<ImageHashes>,
    /// The flat vector that [`Architecture::create_layout`] describes.
    #[serde(skip)]
    pub parameters: Vec<f32>,
}

impl ModelParts {
    /// The parts of a model with no rejection rule, history or statistics.
    pub fn new(
        architecture: Architecture,
        parameters: Vec<f32>,
        classes: Vec<String>,
        normalization: Normalization,
        loss: Loss,
    ) -> Self {
        Self {
            architecture,
            classes,
            normalization,
            loss,
            rejection: None,
            temperature: None,
            distribution: Vec::new(),
            source_size: None,
            value_ranges: Vec::new(),
            history: Vec::new(),
            statistics: None,
            training_images: None,
            parameters,
        }
    }

    /// Checks that the parts make a [`Model`], and returns the layout of `parameters`.
    pub fn validate(&self) -> Result<ParameterLayout, ShapeError> {
        let layout = self.architecture.create_layout()?;
        let class_count = self.classes.len();
        let family = self.architecture.get_family();
        family.check_classes(class_count, self.loss)?;
        let unique_classes: HashSet<_> = self.classes.iter().collect();
        ensure_shape!(unique_classes.len() == class_count, "two classes have the same name");
        family.check_normalization(self.normalization)?;
        layout.check_length(&self.parameters)?;
        ensure_shape!(self.parameters.iter().all(|value| value.is_finite()), "some parameters are not finite numbers");
        for (TensorInfo { name, .. }, range) in layout.iter().filter(|(tensor, _)| family.is_quantized(&tensor.name)) {
            let is_byte = |&value: &f32| f32::from(value as i8) == value;
            ensure_shape!(self.parameters[range].iter().all(is_byte), "`{name}` has values that are not signed bytes");
        }
        let mut sample_types = HashSet::new();
        for range in &self.value_ranges {
            ensure_shape!(range.max_value.is_finite() && range.max_value > 0.0, "the value range {range} is invalid");
            ensure_shape!(sample_types.insert(range.sample_type), "{} has two value ranges", range.sample_type);
        }
        if let Some(statistics) = &self.statistics {
            statistics.validate(&self.architecture, class_count)?;
        }
        if let Some(temperature) = self.temperature {
            ensure_shape!(temperature.is_normal() && temperature > 0.0, "the temperature {temperature} is not above 0");
        }
        self.distribution.iter().try_for_each(|region| region.validate(&self.architecture))?;
        Ok(layout)
    }
}

/// A trained network with everything that is needed to use it: the contents of a model file. It is always valid.
///
/// To change one, edit the result of [`Self::into_parts`] and pass it to [`Self::from_parts`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Model {
    parts: ModelParts,
    #[serde(skip)]
    layout: ParameterLayout,
}

impl Model {
    /// A model with no rejection rule, history or statistics. Fails as [`Self::from_parts`] does.
    pub fn new(
        architecture: Architecture,
        parameters: Vec<f32>,
        classes: Vec<String>,
        normalization: Normalization,
        loss: Loss,
    ) -> Result<Self, ShapeError> {
        Self::from_parts(ModelParts::new(architecture, parameters, classes, normalization, loss))
    }

    /// Fails unless the architecture is valid, the class names are distinct, the values are finite, and the
    /// parameters, classes, loss, normalisation and statistics match the architecture.
    pub fn from_parts(parts: ModelParts) -> Result<Self, ShapeError> {
        Ok(Self { layout: parts.validate()?, parts })
    }

    /// All fields at once.
    pub fn as_parts(&self) -> &ModelParts {
        &self.parts
    }

    /// The fields, to change them.
    pub fn into_parts(self) -> ModelParts {
        self.parts
    }

    /// The architecture, which includes the size that images are resized to.
    pub fn get_architecture(&self) -> &Architecture {
        &self.parts.architecture
    }

    /// The class names, in the order of the outputs.
    pub fn get_classes(&self) -> &[String] {
        &self.parts.classes
    }

    /// How resized images become the network's input.
    pub fn get_normalization(&self) -> Normalization {
        self.parts.normalization
    }

    /// The loss that it was trained on, which decides what its outputs mean.
    pub fn get_loss(&self) -> Loss {
        self.parts.loss
    }

    /// When to predict no class.
    pub fn get_rejection(&self) -> Option<Rejection> {
        self.parts.rejection
    }

    /// What the outputs are divided by before the softmax that gives the confidence; 1 if it was not calibrated.
    pub fn get_temperature(&self) -> f32 {
        self.parts.temperature.unwrap_or(1.0)
    }

    /// An image outside all of these is out of distribution. Without any, none is.
    pub fn get_distribution(&self) -> &[DistributionRegion] {
        &self.parts.distribution
    }

    /// The median size of the training images before resizing.
    pub fn get_source_size(&self) -> Option<Size> {
        self.parts.source_size
    }

    /// The value that means white, for each sample type whose range the training files did not show by themselves.
    pub fn get_value_ranges(&self) -> &[ValueRange] {
        &self.parts.value_ranges
    }

    /// Who may read its files: only their owner, if it holds people's face templates.
    pub fn get_file_access(&self) -> FileAccess {
        if self.parts.architecture.as_faces().is_some() { FileAccess::Owner } else { FileAccess::Default }
    }

    /// The whole history, oldest first.
    pub fn get_history(&self) -> &[HistoryEntry] {
        &self.parts.history
    }

    /// The training runs in the history, oldest first.
    pub fn iter_training_records(&self) -> impl DoubleEndedIterator<Item = &TrainingRecord> {
        self.parts.history.iter().filter_map(HistoryEntry::as_record)
    }

    /// The distribution of the training images' features, which fine-tuning replays.
    pub fn get_statistics(&self) -> Option<&FeatureStatistics> {
        self.parts.statistics.as_ref()
    }

    /// The images that it was trained on, if it records them.
    pub fn get_training_images(&self) -> Option<&ImageHashes> {
        self.parts.training_images.as_ref()
    }

    /// The flat parameter vector.
    pub fn get_parameters(&self) -> &[f32] {
        &self.parts.parameters
    }

    /// The range of each tensor in [`Self::get_parameters`].
    pub fn get_layout(&self) -> &ParameterLayout {
        &self.layout
    }

    /// The row-major values of the tensor `name`, such as `pyramid.0.weight`.
    pub fn get_tensor(&self, name: &str) -> Option<&[f32]> {
        self.iter_tensors().find(|(tensor, _)| tensor.name == name).map(|(_, values)| values)
    }

    /// Each tensor with its values, from the input up.
    pub fn iter_tensors(&self) -> impl Iterator<Item = (&TensorInfo, &[f32])> {
        self.layout.iter().map(|(tensor, range)| (tensor, &self.parts.parameters[range]))
    }
}
