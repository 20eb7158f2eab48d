//! A trained detector.

use half::f16;
use pyranet_kernels::{
    ShapeError, Size,
    detection::{ImagePyramid, Pose},
    ensure_shape,
    image::ImageView,
};
use serde::Serialize;

use super::{
    grouping::group_candidates,
    parts::{Cascade, DetectorParts},
    search::{ScanRange, find_candidates},
    stage::{Candidate, StageNetwork},
};

/// What to report. The default is the detector's own range of sizes, from a confidence of 0.5.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DetectionOptions {
    /// The least confidence of a box. With 0, every candidate is listed.
    pub threshold: f32,
    /// The shorter side of the smallest object to search for, in pixels.
    pub min_size: Option<f32>,
}

impl Default for DetectionOptions {
    fn default() -> Self {
        Self { threshold: 0.5, min_size: None }
    }
}

impl DetectionOptions {
    /// Fails if a setting is out of range.
    pub fn check(&self) -> Result<(), ShapeError> {
        ensure_shape!(
            (0.0..=1.0).contains(&self.threshold),
            "the threshold must be from 0 to 1, not {}",
            self.threshold
        );
        let (min_size, least) = (self.min_size.unwrap_or(f32::MAX), Cascade::MIN_OBJECT_SIZE);
        ensure_shape!(min_size >= least, "the minimum size must be at least {least} pixels, not {min_size}");
        Ok(())
    }
}

/// One object. Its box is upright, within the image, and in the image's pixels.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Detection<'a> {
    /// The left edge.
    pub x: f32,
    /// The top edge.
    pub y: f32,
    /// The width.
    pub width: f32,
    /// The height.
    pub height: f32,
    /// The name of its class.
    pub label: &'a str,
    /// The calibrated probability that it is such an object.
    pub confidence: f32,
    /// The object's clockwise rotation about the centre of the box, in degrees.
    pub roll: f32,
    /// The index of its class.
    #[serde(skip)]
    pub class: usize,
    /// The score that `confidence` is calibrated from.
    #[serde(skip)]
    pub score: f32,
    /// The rotated rectangle, before it was clipped to the image.
    #[serde(skip)]
    pub pose: Pose,
}

impl Detection<'_> {
    /// The box, as a rectangle.
    pub fn get_bounds(&self) -> Pose {
        Pose::from_corner(self.x, self.y, self.width, self.height)
    }
}

/// Finds objects in photographs. It is always valid. Share it between threads by reference.
#[derive(Debug, Clone)]
pub struct Detector {
    parts: DetectorParts,
    /// The stages of each cascade.
    networks: Vec<Vec<StageNetwork>>,
}

impl Detector {
    /// Validates `parts`, and rounds the parameters to the 16 bits that a file stores.
    pub fn from_parts(mut parts: DetectorParts) -> Result<Self, ShapeError> {
        parts.check_shape()?;
        let mut networks = Vec::new();
        for cascade in &mut parts.cascades {
            let mut stages = Vec::new();
            for stage in &mut cascade.stages {
                stage.parameters.iter_mut().for_each(|value| *value = f16::from_f32(*value).to_f32());
                stages.push(StageNetwork::new(stage.clone(), parts.channels, cascade.classes.len())?);
            }
            networks.push(stages);
        }
        Ok(Self { parts, networks })
    }

    /// All fields at once.
    pub fn as_parts(&self) -> &DetectorParts {
        &self.parts
    }

    /// The fields, to change them.
    pub fn into_parts(self) -> DetectorParts {
        self.parts
    }

    /// The class names.
    pub fn get_classes(&self) -> &[String] {
        &self.parts.classes
    }

    /// The number of weights and biases.
    pub fn count_parameters(&self) -> usize {
        self.parts.cascades.iter().flat_map(|cascade| &cascade.stages).map(|stage| stage.parameters.len()).sum()
    }

    /// The objects in `image`, most confident first. With the feature `rayon` it uses all cores, with the same result.
    pub fn detect(&self, image: ImageView<'_>, options: &DetectionOptions) -> Result<Vec<Detection<'_>>, ShapeError> {
        self.detect_in_pyramid(&ImagePyramid::new(image, self.parts.channels), options)
    }

    /// As [`Self::detect`], for a caller that samples the image too.
    pub fn detect_in_pyramid(
        &self,
        pyramid: &ImagePyramid,
        options: &DetectionOptions,
    ) -> Result<Vec<Detection<'_>>, ShapeError> {
        options.check()?;
        let (expected, actual) = (self.parts.channels, pyramid.get_channels());
        ensure_shape!(actual == expected, "the pyramid is in {actual}, expected {expected}");
        let mut detections = Vec::new();
        for (cascade, stages) in self.parts.cascades.iter().zip(&self.networks) {
            let min_size = options.min_size.unwrap_or_else(|| cascade.get_min_size(pyramid.get_size()));
            let range = ScanRange { min_size: min_size * cascade.context, aspect_ratio: cascade.aspect_ratio };
            let mut candidates = find_candidates(stages, pyramid, range);
            for Candidate { pose, .. } in &mut candidates {
                pose.width /= cascade.context;
                pose.height /= cascade.context;
            }
            let threshold = cascade.stages[stages.len() - 1].threshold;
            for group in group_candidates(candidates, threshold, cascade.max_overlap) {
                detections.push(self.create_detection(cascade, group, pyramid.get_size()));
            }
        }
        detections.retain(|found| found.confidence >= options.threshold && found.width.min(found.height) > 0.0);
        detections.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        Ok(detections)
    }

    fn create_detection(&self, cascade: &Cascade, group: Candidate, image_size: Size) -> Detection<'_> {
        let (pose, class) = (group.pose, cascade.classes[group.class]);
        // Tenths of a pixel are finer than the estimate, and print briefly.
        let round = |value: f32| (value * 10.0).round() / 10.0;
        let clip = |centre: f32, side: f32, image_side: usize| {
            [centre - side / 2.0, centre + side / 2.0].map(|edge| round(edge.clamp(0.0, image_side as f32)))
        };
        let [left, right] = clip(pose.x, pose.width, image_size.width);
        let [top, bottom] = clip(pose.y, pose.height, image_size.height);
        Detection {
            x: left,
            y: top,
            width: round(right - left),
            height: round(bottom - top),
            label: &self.parts.classes[class],
            confidence: cascade.calibrations[group.class].compute_confidence(group.score),
            roll: round(pose.roll.to_degrees()),
            class,
            score: group.score,
            pose,
        }
    }
}
