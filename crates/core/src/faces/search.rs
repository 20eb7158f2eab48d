//! Finding and aligning the faces of a photograph.

use std::sync::LazyLock;

use pyranet_kernels::{
    ShapeError,
    detection::{ImagePyramid, Pose},
    image::{Channels, ImageView},
};

use super::architecture::FacesArchitecture;
use crate::{
    builtin::FACE_DETECTOR,
    detector::{Detection, DetectionOptions, Detector},
    error::ParseError,
};

/// A face with at least this share of the largest one's side is of like size.
const LIKE_SIZE_SHARE: f32 = 0.7;
/// The first search is for faces with this share of the image's shorter side, which takes a small part of the time.
const LARGE_FACE_SHARE: f32 = 0.125;
/// A face with this share of the shorter side needs only [`PORTRAIT_THRESHOLD`], since so few windows are that large.
const PORTRAIT_SHARE: f32 = 0.55;
const PORTRAIT_THRESHOLD: f32 = 0.01;

/// The largest face of a photograph.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MainFace {
    /// Its upright grey crop, of the network's input size.
    pub pixels: Vec<u8>,
    /// Whether another face is nearly as large.
    pub is_ambiguous: bool,
}

fn get_detector() -> Result<&'static Detector, ShapeError> {
    static DETECTOR: LazyLock<Result<Detector, ParseError>> = LazyLock::new(|| Detector::from_bytes(FACE_DETECTOR));
    DETECTOR.as_ref().map_err(|cause| ShapeError(format!("builtin:face is {cause}")))
}

fn crop_face(pyramid: &ImagePyramid, face: &Pose, architecture: &FacesArchitecture) -> Vec<u8> {
    let (side, framing) = (face.get_side(), architecture.framing);
    let log_scale = framing.scale.ln();
    let pose =
        Pose { width: side, height: side, ..*face }.apply_offset([0.0, -framing.rise, log_scale, log_scale, 0.0]);
    let mut samples = vec![0.0; architecture.input.area()];
    pyramid.sample(&pose, architecture.input, &mut samples);
    samples.into_iter().map(|sample| (sample + 0.5) as u8).collect()
}

/// Each face of `image`, with its crop.
pub(crate) fn find_all_faces(
    image: ImageView<'_>,
    architecture: &FacesArchitecture,
    options: &DetectionOptions,
) -> Result<Vec<(Detection<'static>, Vec<u8>)>, ShapeError> {
    let pyramid = ImagePyramid::new(image, Channels::Grey);
    let faces = get_detector()?.detect_in_pyramid(&pyramid, options)?;
    Ok(faces.into_iter().map(|face| (face, crop_face(&pyramid, &face.pose, architecture))).collect())
}

/// The largest face that `builtin:face` finds in `image`, cropped for `architecture`.
pub fn find_main_face(image: ImageView<'_>, architecture: &FacesArchitecture) -> Result<Option<MainFace>, ShapeError> {
    let (detector, pyramid) = (get_detector()?, ImagePyramid::new(image, Channels::Grey));
    let shorter_side = image.get_size().height.min(image.get_size().width) as f32;
    let list_faces = |min_size: f32| {
        let options = DetectionOptions { threshold: PORTRAIT_THRESHOLD, min_size: Some(min_size) };
        let mut faces = detector.detect_in_pyramid(&pyramid, &options)?;
        if faces.first().is_some_and(|best| best.confidence >= DetectionOptions::default().threshold) {
            faces.retain(|face| face.confidence >= DetectionOptions::default().threshold);
        } else {
            faces.retain(|face| face.pose.get_side() >= PORTRAIT_SHARE * shorter_side);
            faces.truncate(1);
        }
        let mut poses: Vec<_> = faces.into_iter().map(|face| face.pose).collect();
        poses.sort_by(|a, b| b.get_side().total_cmp(&a.get_side()));
        Ok::<_, ShapeError>(poses)
    };
    let least_size = detector.as_parts().cascades[0].min_size;
    let large_size = least_size.max(LARGE_FACE_SHARE * shorter_side);
    let mut poses = list_faces(large_size)?;
    if large_size > least_size && poses.first().is_none_or(|main| LIKE_SIZE_SHARE * main.get_side() < large_size) {
        poses = list_faces(least_size)?;
    }
    Ok(poses.first().map(|main| MainFace {
        pixels: crop_face(&pyramid, main, architecture),
        is_ambiguous: poses.get(1).is_some_and(|other| other.get_side() >= LIKE_SIZE_SHARE * main.get_side()),
    }))
}
