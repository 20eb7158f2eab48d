use std::{fmt, path::Path};

use pyranet_data::Dataset;
use pyranet_kernels::ShapeError;
use pyranet_models::Architecture;

use super::{adaptation::Adaptation, checkpoint::TrainingPhase};
use crate::messages::join_truncated;

/// What some images are used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DataRole {
    /// They are learnt from.
    Training,
    /// They choose the epoch, or calibrate.
    Validation,
    /// They are only scored.
    Test,
    /// They are earlier images that a fine-tuning mixes in.
    Replay,
}

/// A step of a run. It displays as one line.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation covers its fields")]
pub enum Event<'a> {
    /// The images of the listing `name` were decoded and resized. `label_source` says where its labels are from.
    DataLoaded { role: DataRole, name: &'a Path, label_source: &'a str, data: &'a Dataset },
    /// The images of these classes are not used, since a fine-tuning's result will not have them.
    ClassesSkipped(&'a [String]),
    /// An audit starts to train fold `fold_index` of `fold_count`, on `image_count` images for `epoch_count` epochs.
    FoldStarted { fold_index: usize, fold_count: usize, image_count: usize, epoch_count: usize },
    /// The run resumes after this epoch.
    Resumed { epoch: usize },
    /// Images were held out, to choose the epoch if `validates`, and otherwise only to calibrate rejection.
    HeldOut { training_count: usize, held_out_count: usize, validates: bool },
    /// The data is too small for the default validation split.
    NothingHeldOut,
    /// What a fine-tuning will do.
    FineTuningPlanned(&'a Adaptation),
    /// The data is ready. From here on, the run calls [`on_progress`](crate::TrainingObserver::on_progress).
    LearningStarted,
    /// A fine-tuning added no plane to a Neocognitron, so it runs no epoch.
    NothingToTrain,
    /// Feature replay runs on the CPU kernels, although another engine was selected.
    EngineIgnored,
    /// The selected engine does not cover the network, for this reason, so the Burn modules train it.
    EngineReplaced(&'a ShapeError),
    /// The network is ready for the training loop.
    TrainingStarted { architecture: &'a Architecture },
    /// The training loop starts on `image_count` images, for at most `epoch_count` epochs.
    PhaseStarted { phase: TrainingPhase, image_count: usize, epoch_count: usize },
    /// The probe's held-out images had this `accuracy`, and `mirrored_accuracy` when mirrored. With `flip`, the later
    /// phases mirror half of the images.
    MirroringProbed { accuracy: f64, mirrored_accuracy: f64, flip: bool },
    /// The softmax's `temperature` was calibrated on `image_count` held-out images.
    TemperatureCalibrated { temperature: f32, image_count: usize },
    /// Feature replay kept only this share of its update.
    UpdateScaled(f32),
    /// Feature replay lowered the new classes' scores by this much.
    ScoresLowered(f32),
    /// The rejection `threshold` was calibrated on `image_count` held-out images.
    ThresholdCalibrated { threshold: f32, image_count: usize },
    /// A detector's `image_count` images of `name`, with `object_count` objects, were decoded. `description` is their format.
    ObjectsLoaded { role: DataRole, name: &'a Path, description: &'a str, image_count: usize, object_count: usize },
    /// The crops of this class are a detector's negatives, because of its name.
    ClassIsBackground(&'a str),
    /// Stage `stage_index` of the cascade for `classes` starts, or resumes, its `step_count` steps.
    StageStarted { classes: &'a [String], stage_index: usize, architecture: &'a Architecture, step_count: usize },
    /// A search of `image_count` images added `negative_count` windows to a stage's negatives.
    NegativesMined { image_count: usize, negative_count: usize },
}

impl Event<'_> {
    /// A word for what it is about, such as `Split`.
    pub fn get_topic(&self) -> &'static str {
        match self {
            Self::DataLoaded { role, .. } | Self::ObjectsLoaded { role, .. } => match role {
                DataRole::Training => "Data",
                DataRole::Validation => "Validate",
                DataRole::Test => "Test",
                DataRole::Replay => "Replay",
            },
            Self::ClassIsBackground(_) => "Classes",
            Self::StageStarted { .. } => "Stage",
            Self::NegativesMined { .. } => "Mined",
            Self::ClassesSkipped(_) => "Skipped",
            Self::FoldStarted { .. } => "Fold",
            Self::Resumed { .. } => "Resuming",
            Self::HeldOut { .. } | Self::NothingHeldOut => "Split",
            Self::FineTuningPlanned(_) => "Outputs",
            Self::LearningStarted => "Run",
            Self::NothingToTrain => "Planes",
            Self::EngineIgnored | Self::EngineReplaced(_) => "Engine",
            Self::TrainingStarted { .. } => "Network",
            Self::PhaseStarted { .. } => "Phase",
            Self::MirroringProbed { .. } => "Mirror",
            Self::TemperatureCalibrated { .. } => "Softmax",
            Self::UpdateScaled(_) | Self::ScoresLowered(_) => "Guard",
            Self::ThresholdCalibrated { .. } => "Reject",
        }
    }
}

impl fmt::Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::DataLoaded { name, label_source, data, .. } => {
                let size = data.images.size();
                write!(f, "{}: {} images of {} classes, ", name.display(), data.labels.len(), data.classes.len())?;
                if let Some(median) = data.median_size().filter(|&median| median != size) {
                    write!(f, "{median} resized to ")?;
                }
                write!(f, "{size} {}, from {}; labels from {label_source}", data.images.channels(), data.value_ranges)
            }
            Self::ObjectsLoaded { name, description, image_count, object_count, .. } => {
                write!(f, "{}: {image_count} images with {object_count} objects; {description}", name.display())
            }
            Self::ClassIsBackground(class) => write!(f, "the crops of `{class}` are background, and are not detected"),
            Self::StageStarted { classes, stage_index, architecture, step_count } => {
                write!(
                    f,
                    "{} for {}: {step_count} steps of {architecture}",
                    stage_index + 1,
                    join_truncated(classes, 10)
                )
            }
            Self::NegativesMined { image_count, negative_count } => {
                write!(f, "{negative_count} negatives from {image_count} images")
            }
            Self::ClassesSkipped(classes) => {
                write!(f, "the images of {}, which the result will not know", join_truncated(classes, 10))
            }
            Self::FoldStarted { fold_index, fold_count, image_count, epoch_count } => {
                write!(f, "{} of {fold_count}: {epoch_count} epochs of {image_count} images", fold_index + 1)
            }
            Self::Resumed { epoch } => write!(f, "after epoch {epoch}"),
            Self::HeldOut { training_count, held_out_count, validates } => {
                let purpose = if validates { "validate" } else { "calibrate rejection" };
                write!(f, "{training_count} to train, {held_out_count} to {purpose}")
            }
            Self::NothingHeldOut => write!(f, "no validation: too few images can be held out, so all of them train"),
            Self::FineTuningPlanned(adaptation) => adaptation.fmt(f),
            Self::LearningStarted => f.write_str("started"),
            Self::NothingToTrain => f.write_str("no plane was added, so there is nothing to train"),
            Self::EngineIgnored => f.write_str("fused, on the CPU, where the default fine-tuning method always runs"),
            Self::EngineReplaced(reason) => write!(f, "training runs on the Burn modules, because {reason}"),
            Self::TrainingStarted { architecture } => architecture.fmt(f),
            Self::PhaseStarted { phase, image_count, epoch_count } => {
                let purpose = match phase {
                    TrainingPhase::Probe => "probing whether mirroring suits the classes",
                    TrainingPhase::Train => "training",
                    TrainingPhase::Retrain => "training on the validation images too, after they were scored",
                };
                write!(f, "{purpose}: up to {epoch_count} epochs of {image_count} images")
            }
            Self::MirroringProbed { accuracy, mirrored_accuracy, flip } => write!(
                f,
                "{}: {:.1}% of mirrored validation images are right, and {:.1}% of plain ones",
                if flip { "used" } else { "not used" },
                100.0 * mirrored_accuracy,
                100.0 * accuracy
            ),
            Self::TemperatureCalibrated { temperature, image_count } => {
                write!(f, "temperature {temperature:.3}, calibrated on {image_count} held-out images")
            }
            Self::UpdateScaled(share) => {
                write!(f, "kept {:.0}% of the update, to preserve the old classes", 100.0 * share)
            }
            Self::ScoresLowered(offset) => {
                write!(f, "lowered the new scores by {offset:.3}, to preserve the old classes")
            }
            Self::ThresholdCalibrated { threshold, image_count } => {
                write!(f, "below a confidence of {threshold:.4}, calibrated on {image_count} held-out images")
            }
        }
    }
}
