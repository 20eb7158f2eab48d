use std::{fmt, path::PathBuf};

use pyranet_kernels::Size;
use pyranet_models::{FineTuningMethod, TrainingSettings};

use super::event::DataRole;
use crate::messages::{Describe, SettingNames, join_truncated, quote_setting};

/// Something that makes a result doubtful, but does not stop the run.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation covers its fields")]
pub enum Warning {
    /// A remark of the reader about a source.
    SourceNote(String),
    /// A validation or test split has no labels, so it is not scored.
    UnlabelledSplit(PathBuf),
    /// Unreadable images were left out, each for one of these reasons.
    ImagesSkipped(Vec<String>),
    /// Images of the `median` size shrink by `factor` to `size`.
    ImagesShrunk { median: Size, size: Size, factor: f64 },
    /// `image_count` images have another aspect ratio than the median, and are stretched to `size`.
    MixedAspectRatios { image_count: usize, size: Size },
    /// The image `name` is much larger than a model's training images.
    UncroppedImage { name: String, size: Size, training_size: Size },
    /// `pair_count` pairs of identical training images have different labels, such as those `names`.
    ConflictingLabels { pair_count: usize, names: [String; 2] },
    /// `excluded_count` of the `image_count` images of `role`, such as `name`, are also images of `other_role`.
    ImagesExcluded { role: DataRole, other_role: DataRole, excluded_count: usize, image_count: usize, name: String },
    /// `image_count` images of `role` belong to groups of the training data.
    SharedGroups { role: DataRole, image_count: usize },
    /// An audit has no prediction for `image_count` images, such as `name`.
    ImagesNotAudited { image_count: usize, name: String },
    /// `validation` is set, and the data has a validation split too.
    ValidationSplitUnused,
    /// A fine-tuning without replay has no images of these classes.
    ClassesMayBeForgotten(Vec<String>),
    /// The old classes depend on `image_count` images, and were trained on `trained_count`.
    FewOldImages { image_count: usize, trained_count: usize, method: FineTuningMethod },
    /// A Neocognitron's `stage`, counted from 0, reached its `cap` of planes.
    StageCapped { stage: usize, cap: usize },
    /// Feature replay recognises under half of the training images of these new classes.
    ClassesNotLearnt(Vec<String>),
    /// `image_count` held-out images cannot resolve the rejection `rate`.
    TooFewCalibrationImages { image_count: usize, rate: f64 },
    /// Training with these `settings` raised the loss.
    LossIncreased { first_loss: f64, last_loss: f64, settings: Box<TrainingSettings> },
    /// Training ended before it reached `target_loss`.
    TargetLossMissed { target_loss: f64, last_loss: f64 },
    /// No image was given any of these classes.
    ClassesNeverPredicted(Vec<String>),
    /// A detector has no held-out object of these classes.
    ClassesNotCalibrated(Vec<String>),
    /// No crop fits in a background photograph, so a detector's confidence is not calibrated.
    BackgroundTooSmall,
    /// The photograph `name` was not enrolled, for having no face or, if `has_several`, faces of like size.
    PhotographSkipped { name: String, has_several: bool },
    /// The face in the photograph `name` is already enrolled as another `person`.
    FaceEnrolledTwice { name: String, person: String },
    /// Crops were added to a model that frames the faces of photographs itself.
    CropsAmongPhotographs,
    /// The test images could not be scored. The first line is the error, and the others are its details.
    TestFailed(Vec<String>),
    /// The boxes of these classes are not scored, since the detector does not have them.
    ClassesNotScored(Vec<String>),
}

impl Warning {
    /// Lines that belong below the message.
    pub fn get_details(&self) -> &[String] {
        match self {
            Self::ImagesSkipped(reasons) | Self::TestFailed(reasons) => reasons,
            _ => &[],
        }
    }
}

impl Describe for Warning {
    fn describe(&self, name: SettingNames) -> String {
        match self {
            Self::SourceNote(note) => pyranet_data::spell_settings(note, name),
            Self::UnlabelledSplit(path) => {
                format!("{} has no labels, so it is not scored; `predict` can label it", path.display())
            }
            Self::ImagesSkipped(reasons) => format!("skipped {} unreadable images", reasons.len()),
            Self::ImagesShrunk { median, size, factor } => format!(
                "images of {median} shrink {factor:.0} times to {size}, so small details are lost. Raise {}, or give \
                 crop boxes in a manifest",
                name("size")
            ),
            Self::MixedAspectRatios { image_count, size } => format!(
                "the images have mixed aspect ratios: {image_count} are stretched unlike the rest to fit {size}. Choose \
                 {}, or give crop boxes in a manifest",
                name("size")
            ),
            Self::UncroppedImage { name, size, training_size } => format!(
                "{name} is {size}, but the model was trained on images of about {training_size}. It does not search \
                 whole photographs: crop them first, as `pyranet detect --crops` does, or give crop boxes in a manifest"
            ),
            Self::ConflictingLabels { pair_count, names: [first, second] } => {
                format!("{pair_count} duplicate images are under two labels, such as {first} and {second}")
            }
            Self::ImagesExcluded { role, other_role, excluded_count, image_count, name } => format!(
                "excluded {excluded_count} of {image_count} {role} images that are also {other_role} images or crops of \
                 the same files, such as {name}"
            ),
            Self::SharedGroups { role, image_count } => {
                format!("{image_count} {role} images belong to groups that are also in the training data")
            }
            Self::ImagesNotAudited { image_count, name } => format!(
                "the labels of {image_count} images, such as {name}, are not checked: a fold that held them out would \
                 have no training image of some class"
            ),
            Self::ValidationSplitUnused => {
                format!("{} is given, so the data's own validation split is not used", name("validation"))
            }
            Self::ClassesMayBeForgotten(classes) => format!(
                "the data has no images of {}, so with {} the model may forget them",
                join_truncated(classes, 10),
                name("no-replay")
            ),
            Self::FewOldImages { image_count, trained_count, method } => {
                let remedy = match method {
                    FineTuningMethod::ImageReplay => format!("give all of them with {}", name("replay")),
                    _ => format!("first store the statistics, by fine-tuning on all of them with {} 0", name("epochs")),
                };
                format!(
                    "the run has {image_count} images of the model's classes, which were trained on {trained_count}, so \
                     they may lose accuracy; {remedy}"
                )
            }
            Self::StageCapped { stage, cap } => format!(
                "stage {} reached its cap of {cap} planes, so it has only a sample of the features in the images; raise \
                 {}, or lower its learning threshold",
                stage + 1,
                name("caps")
            ),
            Self::ClassesNotLearnt(classes) => format!(
                "under half of the training images of {} are recognised; add {} with earlier images to train every layer",
                join_truncated(classes, 10),
                name("replay")
            ),
            Self::TooFewCalibrationImages { image_count, rate } => format!(
                "{image_count} held-out images are too few for {} {rate}; expect about {:.2} of known images to be rejected",
                name("reject-rate"),
                1.0 / (image_count + 1) as f64
            ),
            Self::LossIncreased { first_loss, last_loss, settings } => format!(
                "training diverged or stalled: the loss went from {first_loss:.3} to {last_loss:.3}; {}",
                suggest_stable_settings(settings, name)
            ),
            Self::TargetLossMissed { target_loss, last_loss } => format!(
                "the training loss did not reach {} {target_loss}; it ended at {last_loss:.4}",
                name("target-loss")
            ),
            Self::FaceEnrolledTwice { name, person } => {
                format!("{name} is also enrolled as {person}, which lowers the confidence in both; remove one")
            }
            Self::CropsAmongPhotographs => format!(
                "the model was enrolled from photographs, and crops that are framed otherwise will not match; give \
                 whole photographs, without {}",
                name("cropped")
            ),
            Self::BackgroundTooSmall => format!(
                "no crop fits in a photograph of {}, so the confidence is not calibrated; give larger photographs",
                name("background")
            ),
            Self::ClassesNotCalibrated(classes) => format!(
                "no object of {} is held out, so the confidence is calibrated on training images; give more images",
                join_truncated(classes, 10)
            ),
            Self::PhotographSkipped { name, has_several: true } => {
                format!("skipped {name}, which has several faces of like size")
            }
            Self::PhotographSkipped { name, .. } => format!("skipped {name}, in which no face was found"),
            Self::TestFailed(_) => "the detector is trained, but the test images are not scored".into(),
            Self::ClassesNotScored(classes) => {
                format!("the boxes of {} are not scored: the detector has no such class", join_truncated(classes, 10))
            }
            Self::ClassesNeverPredicted(classes) => {
                format!("these classes are never predicted: {}", join_truncated(classes, 10))
            }
        }
    }
}

/// What to change after a run with `settings` has diverged.
pub(super) fn suggest_stable_settings(settings: &TrainingSettings, name: SettingNames) -> String {
    let [rate_name, optimizer_name] = ["learning-rate", "optimizer"].map(name);
    match settings.learning_rate {
        Some(rate) if settings.weight_decay.is_some_and(|decay| decay * rate >= 1.0) => {
            format!("lower {rate_name} from {rate} or {}, whose product must be below 1", name("weight-decay"))
        }
        Some(rate) => format!("lower {rate_name} from {rate}, or use {optimizer_name} cg, which chooses its own steps"),
        None => format!("use {optimizer_name} adam or rprop, or {} tanh", name("activation")),
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(quote_setting))
    }
}
