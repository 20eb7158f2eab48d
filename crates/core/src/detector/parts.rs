//! What a detector's file holds.

use itertools::Itertools;
use pyranet_kernels::{
    ActivationFunction, ShapeError, Size,
    detection::{PoseOffset, WindowFormat},
    ensure_shape,
    image::{Channels, ValueRange},
};
use serde::{Deserialize, Serialize};

use crate::pyranet::{FieldConfig, PyraNetArchitecture};

/// One PyraNet of a cascade. Its outputs are a score for each class, and then the object's offset from the window.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// The samples that it takes of a window.
    pub window: Size,
    /// The planes of its one pyramidal layer, whose fields are 4:2.
    pub planes: usize,
    /// The neurons of its hidden dense layer.
    pub hidden: usize,
    /// A window passes if its largest score is above this.
    pub threshold: f32,
    /// The flat vector of [`Self::create_architecture`].
    #[serde(skip)]
    pub parameters: Vec<f32>,
}

impl Stage {
    /// The longest side of a window, in samples.
    pub const MAX_WINDOW_SIDE: usize = 128;

    /// The network, which takes the result of [`WindowFormat::standardize`].
    pub fn create_architecture(&self, channels: Channels, class_count: usize) -> PyraNetArchitecture {
        let input = WindowFormat { size: self.window, channels }.get_input_size();
        let [field, overlap] = [4, 2].map(|side| Size::new(side * channels.count(), side));
        let output_count = class_count + PoseOffset::default().len();
        PyraNetArchitecture::new(input, vec![FieldConfig { field, overlap }], output_count)
            .with_planes(self.planes)
            .with_hidden(vec![self.hidden])
            .with_activation(ActivationFunction::Relu)
            .with_output_activation(ActivationFunction::Identity)
    }
}

/// Maps the score of a group of windows to the probability that it is an object.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// The factor on the score.
    pub slope: f32,
    /// The logit at a score of 0.
    pub intercept: f32,
}

impl Calibration {
    /// A logit grows logarithmically above this, so that confidences do not round to 1 and still rank the boxes.
    const MAX_LINEAR_LOGIT: f32 = 5.0;

    /// From 0 to 1.
    pub fn compute_confidence(self, score: f32) -> f32 {
        let logit = self.slope * score + self.intercept;
        let excess = (logit - Self::MAX_LINEAR_LOGIT).max(0.0);
        1.0 / (1.0 + (-logit.min(Self::MAX_LINEAR_LOGIT) - excess.ln_1p()).exp())
    }
}

/// The networks that find classes of a similar shape and size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cascade {
    /// The index of each score's class.
    pub classes: Vec<usize>,
    /// The width over the height of a scanned window.
    pub aspect_ratio: f32,
    /// A window's sides over those of its object, so that the networks see its surroundings.
    pub context: f32,
    /// The shorter side of the smallest object that is searched for, in pixels.
    pub min_size: f32,
    /// The square root of a training image's median area. In a smaller image, `min_size` shrinks in proportion.
    pub source_side: Option<f32>,
    /// Of two boxes with a larger intersection over union, only the better is reported.
    pub max_overlap: f32,
    /// The first is scanned over the image, and each later one takes the windows that the last passed and moved.
    pub stages: Vec<Stage>,
    /// One for each of `classes`.
    pub calibrations: Vec<Calibration>,
}

impl Cascade {
    /// The least `min_size`. The scan's cost grows with the inverse of its square.
    pub const MIN_OBJECT_SIZE: f32 = 6.0;
    /// The most that one side of a window exceeds the other by.
    pub const MAX_ELONGATION: f32 = 32.0;

    /// The shorter side of the smallest object in an image of `image_size`.
    pub fn get_min_size(&self, image_size: Size) -> f32 {
        let ratio = self.source_side.map_or(1.0, |side| ((image_size.area() as f32).sqrt() / side).min(1.0));
        (self.min_size * ratio).max(Self::MIN_OBJECT_SIZE)
    }

    pub(super) fn check_shape(&self) -> Result<(), ShapeError> {
        let (aspect_ratio, max) = (self.aspect_ratio, Self::MAX_ELONGATION);
        ensure_shape!(
            (1.0 / max..=max).contains(&aspect_ratio),
            "the aspect ratio {aspect_ratio} is not from 1/{max} to {max}"
        );
        ensure_shape!((1.0..=2.0).contains(&self.context), "the context {} is not from 1 to 2", self.context);
        ensure_shape!(
            !self.stages.is_empty() && !self.classes.is_empty() && self.calibrations.len() == self.classes.len(),
            "a cascade needs a stage, a class, and a calibration for each class"
        );
        for &Stage { window, .. } in &self.stages {
            let max_side = Stage::MAX_WINDOW_SIDE;
            ensure_shape!(
                window.height.max(window.width) <= max_side,
                "the window {window} has a side above {max_side}"
            );
        }
        let mut numbers = vec![self.min_size, self.max_overlap, self.source_side.unwrap_or(1.0)];
        numbers.extend(self.stages.iter().map(|stage| stage.threshold));
        numbers.extend(self.calibrations.iter().flat_map(|calibration| [calibration.slope, calibration.intercept]));
        ensure_shape!(numbers.into_iter().all(f32::is_finite), "some settings of a cascade are not finite numbers");
        Ok(())
    }
}

/// How a detector was trained.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DetectorRecord {
    /// The version of the program that ran it.
    pub program_version: String,
    /// The checksum of the training data.
    pub data_checksum: String,
    /// The number of training objects.
    pub objects: usize,
    /// The length of the run.
    pub epochs: usize,
    /// The largest rotation of a training object, in degrees.
    pub max_roll: f64,
    /// The random seed.
    pub seed: u64,
}

/// The fields of a [`Detector`](crate::Detector), for code that builds or changes one. They need not be consistent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DetectorParts {
    /// The class names.
    pub classes: Vec<String>,
    /// Whether it reads colour.
    pub channels: Channels,
    /// Each class is in one of these.
    pub cascades: Vec<Cascade>,
    /// The value that means white, for each sample type whose range the training files did not show by themselves.
    pub value_ranges: Vec<ValueRange>,
    /// A record of each training run.
    #[serde(rename = "training")]
    pub history: Vec<DetectorRecord>,
}

impl DetectorParts {
    /// Checks all but the parameters.
    pub(super) fn check_shape(&self) -> Result<(), ShapeError> {
        ensure_shape!(!self.classes.is_empty(), "a detector needs at least one class");
        ensure_shape!(
            self.classes.iter().sorted().dedup().count() == self.classes.len(),
            "two classes have the same name"
        );
        let indices = self.cascades.iter().flat_map(|cascade| &cascade.classes).copied();
        ensure_shape!(indices.sorted().eq(0..self.classes.len()), "each class must be in exactly one cascade");
        for range in &self.value_ranges {
            ensure_shape!(range.max_value.is_finite() && range.max_value > 0.0, "the value range {range} is invalid");
        }
        self.cascades.iter().try_for_each(Cascade::check_shape)
    }
}
