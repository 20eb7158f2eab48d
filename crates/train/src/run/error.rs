use std::path::PathBuf;

use pyranet_data::{OverlapError, SimilarNames};
use pyranet_kernels::ShapeError;
use pyranet_models::TrainingSettings;

use super::{checkpoint::CheckpointError, event::DataRole, warning::suggest_stable_settings};
use crate::{
    Error,
    config::ConfigError,
    fine_tuning::PlanError,
    memory::Allocation,
    messages::{Describe, SettingNames, join_truncated, quote_setting},
};

/// Why a run gave no model.
#[derive(Debug, derive_more::From)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation covers its fields")]
pub enum TrainingError {
    /// The configuration is not valid.
    #[from]
    Config(ConfigError),
    /// A source cannot be read.
    #[from]
    Data(pyranet_data::Error),
    /// A model cannot be built, read or written.
    #[from(pyranet_models::Error, ShapeError)]
    Model(pyranet_models::Error),
    /// Self-organisation or the training loop failed, was interrupted, or does not fit in memory.
    #[from]
    Learning(Error),
    /// A fine-tuning cannot start.
    #[from]
    Plan(PlanError),
    /// The checkpoint cannot be resumed.
    #[from]
    Checkpoint(CheckpointError),
    /// A validation or test split has only training images.
    #[from]
    Overlap(OverlapError),
    /// This listing has no labels.
    NoLabels(PathBuf),
    /// The training data `name` has fewer than two `classes`.
    TooFewClasses { name: String, classes: Vec<String> },
    /// A decoded split has no images.
    EmptySplit(DataRole),
    /// These classes have no training image.
    EmptyClasses(Vec<String>),
    /// Images of the listing `name` cannot be read, each for one of the `reasons`, and `readable_count` can.
    UnreadableImages { name: PathBuf, reasons: Vec<String>, readable_count: usize },
    /// The data `name` has `unknown_classes`, which are not among the model's `known_classes`.
    UnknownClasses { name: String, unknown_classes: Vec<String>, known_classes: Vec<String> },
    /// A class of the data `name` differs from a model's only in case or spacing.
    SimilarClasses { name: String, cause: SimilarNames },
    /// A fine-tuning's result would know none of the classes of these images.
    NoImagesLeft(DataRole),
    /// No class can be divided into training and held-out images.
    NothingToHoldOut,
    /// A rejection threshold must be calibrated, and no unseen image of these `classes` can be held out.
    /// `is_requested` is whether `reject-rate` asked for that.
    NoCalibrationImages { classes: Vec<String>, is_requested: bool, records_training_images: bool },
    /// Self-organisation found no feature in any image of this class.
    BlankClass(String),
    /// A detector needs boxes, and the data at this path has none.
    NoBoxes(PathBuf),
    /// A detector's data at this path is crops, and there are no background images.
    NoBackground(PathBuf),
    /// None of these people's photographs has exactly one main face.
    PeopleWithoutFaces(Vec<String>),
    /// A model of faces would have no person.
    NobodyEnrolled,
    /// Training with these `settings` diverged.
    Diverged { cause: Error, settings: Box<TrainingSettings> },
}

impl TrainingError {
    /// Whether the observer stopped the run.
    pub fn is_interruption(&self) -> bool {
        matches!(self, Self::Learning(Error::Interrupted))
    }

    /// Whether the work was refused because it does not fit in memory.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Learning(Error::OutOfMemory { .. }))
    }

    /// Whether the settings alone, and not the data, are the cause.
    pub fn is_config_error(&self) -> bool {
        matches!(self, Self::Config(_) | Self::Plan(PlanError::UnknownClass(_)) | Self::Learning(Error::Unsuitable(_)))
    }

    /// Lines that belong below the message.
    pub fn get_details(&self) -> &[String] {
        match self {
            Self::UnreadableImages { reasons, .. } => reasons,
            _ => &[],
        }
    }
}

impl Describe for TrainingError {
    fn describe(&self, name: SettingNames) -> String {
        match self {
            Self::Config(cause) => cause.describe(name),
            Self::Data(cause) => pyranet_data::spell_settings(&cause.to_string(), name),
            Self::Model(cause) => cause.to_string(),
            Self::Learning(cause) => cause.describe(name),
            Self::Plan(cause) => describe_plan_error(cause, name),
            Self::Checkpoint(cause) => cause.to_string(),
            Self::Overlap(cause) => cause.to_string(),
            Self::NoLabels(path) => format!(
                "{} has no labels; put each class's images in a directory of their own, name a manifest's column with \
                 {}, take them from file names with {}, or give an array file its labels. Boxes need \
                 `train --model detector`",
                path.display(),
                name("label-column"),
                name("label-pattern")
            ),
            Self::TooFewClasses { name, classes } => {
                format!("{name} has only one class, `{}`; training needs at least two", classes.concat())
            }
            Self::EmptySplit(role) => format!("the {role} split has no images"),
            Self::EmptyClasses(classes) => format!(
                "these classes have no training image: {}; remove them with `Dataset::only_classes`",
                join_truncated(classes, 10)
            ),
            Self::UnreadableImages { name: path, reasons, readable_count: 0 } => {
                format!("none of the {} images in {} can be read", reasons.len(), path.display())
            }
            Self::UnreadableImages { name: path, reasons, .. } => format!(
                "{} images in {} cannot be read; repair them, or add {}",
                reasons.len(),
                path.display(),
                name("skip-unreadable")
            ),
            Self::UnknownClasses { name, unknown_classes, known_classes } => format!(
                "{name} has classes that the model does not know: {}. It knows {}",
                join_truncated(unknown_classes, 10),
                join_truncated(known_classes, 10)
            ),
            Self::SimilarClasses { name, cause } => {
                format!("rename a class of {name}, to match the model's or to differ from it clearly: {cause}")
            }
            Self::NoImagesLeft(DataRole::Replay) => format!("{} has no images of the model's classes", name("replay")),
            Self::NoImagesLeft(role) => format!("{} leaves no {role} images", name("drop")),
            Self::NothingToHoldOut => {
                "no image can be held out: in each class, one image, its duplicates, the crops of one file or one \
                 group are more than half"
                    .into()
            }
            Self::NoCalibrationImages { classes, is_requested, records_training_images } => {
                let [rate, replay] = ["reject-rate", "replay"].map(name);
                let cause = if *is_requested {
                    format!("{rate} calibrates the rejection threshold")
                } else {
                    format!("this fine-tuning must recalibrate the rejection threshold that {rate} set")
                };
                let remedy = if *records_training_images {
                    format!("Give at least two images of each class, one of them unseen, in the data or with {replay}")
                } else {
                    format!(
                        "This model does not record its training images: give those with {replay}, and other images of \
                         each class as the data"
                    )
                };
                format!(
                    "{cause}, which needs held-out images of every class that the model was not trained on, and there \
                     are none of {}. {remedy}",
                    join_truncated(classes, 10)
                )
            }
            Self::BlankClass(class) => format!("every image of class `{class}` is blank, so it can have no plane"),
            Self::NoBoxes(path) => format!(
                "{} has no boxes; give Pascal VOC, COCO or YOLO annotations, or a manifest with a row for each box",
                path.display()
            ),
            Self::NoBackground(path) => format!(
                "{} has no boxes, so its images are taken as crops of the objects; add {} with photographs that hold \
                 none, or give Pascal VOC, COCO or YOLO annotations, or a manifest with a row for each box",
                path.display(),
                name("background")
            ),
            Self::PeopleWithoutFaces(people) => format!(
                "no photograph of {} has one main face; give other photographs or, if the images are crops of faces, add {}",
                join_truncated(people, 10),
                name("cropped")
            ),
            Self::NobodyEnrolled => {
                format!("{} would leave nobody enrolled; delete the model file instead", name("drop"))
            }
            Self::Diverged { cause, settings } => {
                format!("{cause}. No model was saved; {}", suggest_stable_settings(settings, name))
            }
        }
    }
}

impl Describe for Error {
    fn describe(&self, name: SettingNames) -> String {
        let Self::OutOfMemory { allocation, .. } = self else { return self.to_string() };
        let suggest_smaller = |keys: [&str; 2]| {
            let [first, second] = keys.map(name);
            format!("lower {}, or use a network with a smaller {}, {first} or {second}", name("threads"), name("size"))
        };
        let advice = match allocation {
            Allocation::Images => format!("lower {} (a saved model's is fixed), or give fewer images", name("size")),
            Allocation::Photographs => "give fewer or smaller images".into(),
            Allocation::PyraNet => suggest_smaller(["planes", "hidden"]),
            Allocation::Neocognitron => suggest_smaller(["caps", "radii"]),
            Allocation::GaussNewton => format!("use another {} than lm", name("optimizer")),
            Allocation::KernelMatrix => "lower `draw` or `per-class` in the plan".into(),
        };
        format!("{self}; {advice}")
    }
}

fn describe_plan_error(error: &PlanError, name: SettingNames) -> String {
    let [drop, replay, no_replay, replace] = ["drop", "replay", "no-replay", "replace-classes"].map(name);
    match error {
        PlanError::UnknownClass(_) => format!("{drop}: {error}"),
        PlanError::TooFewClasses(_) => {
            format!("{error}: {drop} must leave two classes, and {replace} needs images of two")
        }
        PlanError::MissingStatistics(classes) => format!(
            "{error} ({}), which fine-tuning would forget. Add {replay} with earlier images, {no_replay} to accept \
             forgetting, {replace} for another task, or {drop}; or first store the statistics, by fine-tuning on the \
             earlier images with {} 0",
            join_truncated(classes, 10),
            name("epochs")
        ),
        PlanError::IncompleteReplay(classes) => format!(
            "{replay}: {error} ({}), which training every layer would forget. Add their images, remove them with {drop}, \
             or omit {replay}",
            join_truncated(classes, 10)
        ),
        _ => error.to_string(),
    }
}

impl std::fmt::Display for TrainingError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.describe(quote_setting))
    }
}

impl std::error::Error for TrainingError {}
