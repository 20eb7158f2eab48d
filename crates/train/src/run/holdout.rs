//! Holding images out of the training split.

use pyranet_data::{
    Dataset,
    split::{hold_out, hold_out_by_default},
};
use pyranet_kernels::image::Examples;
use pyranet_models::{Images, Normalization};
use rand::SeedableRng;

use super::{error::TrainingError, event::Event, loading::check_copy, observer::TrainingObserver, warning::Warning};
use crate::{
    Generator,
    config::{ConfigError, TrainerConfig},
};

/// The share of each class that calibrates a rejection threshold.
pub(super) const CALIBRATION_SHARE: f64 = 0.2;
/// A run with phases holds out that share too, but no more than about this many images.
const MAX_DEFAULT_CALIBRATION_COUNT: f64 = 1000.0;

/// The images to learn from, and those that are held out.
pub(super) struct TrainingSplit {
    pub train: Dataset,
    pub held_out: Option<Dataset>,
    /// Whether the held-out images choose the epoch, and do not only calibrate rejection.
    pub validates: bool,
    /// Whether they are the data's own validation split, which is never trained on.
    pub is_own_validation: bool,
    /// The run's generator, after the split.
    pub generator: Generator,
}

impl TrainingSplit {
    /// Holds images out of `train`, unless the data has its own `validation` split.
    pub fn new(
        mut train: Dataset,
        validation: Option<Dataset>,
        config: &TrainerConfig,
        observer: &mut dyn TrainingObserver,
    ) -> Result<Self, TrainingError> {
        let settings = config.get_settings();
        let mut generator = Generator::seed_from_u64(settings.seed);
        if validation.is_some() {
            if settings.validation.is_none() {
                return Ok(Self { train, held_out: validation, validates: true, is_own_validation: true, generator });
            }
            observer.on_warning(&Warning::ValidationSplitUnused);
        }

        let uses_default_share = settings.validation.is_none() && config.holds_out_validation;
        let share = settings.validation.unwrap_or(0.0);
        let groups = train.find_split_groups();
        let mut indices = if uses_default_share && config.has_phases {
            let share = CALIBRATION_SHARE.min(MAX_DEFAULT_CALIBRATION_COUNT / train.labels.len() as f64);
            hold_out(&train.labels, &groups, share, &mut generator)
        } else if uses_default_share {
            hold_out_by_default(&train.labels, &groups, &mut generator)
        } else {
            hold_out(&train.labels, &groups, share, &mut generator)
        };
        let validates = !indices.is_empty();
        if uses_default_share && !validates {
            observer.on_event(&Event::NothingHeldOut);
        }
        if !validates && settings.patience.is_some() {
            return Err(ConfigError::PatienceWithoutValidation.into());
        }
        if !validates && settings.reject_rate.is_some() {
            indices = hold_out(&train.labels, &groups, CALIBRATION_SHARE, &mut generator);
        }
        if indices.is_empty() {
            if settings.reject_rate.is_some() || share > 0.0 {
                return Err(TrainingError::NothingToHoldOut);
            }
            return Ok(Self { train, held_out: None, validates, is_own_validation: false, generator });
        }

        // One copy is held out, and another is normalised for the validation objective.
        check_copy(&train, 2 * indices.len())?;
        let held_out = train.split_off(&indices);
        observer.on_event(&Event::HeldOut {
            training_count: train.labels.len(),
            held_out_count: indices.len(),
            validates,
        });
        Ok(Self { train, held_out: Some(held_out), validates, is_own_validation: false, generator })
    }

    /// The training examples, whose images are moved and not copied, and the validation examples.
    pub fn take_examples(
        &mut self,
        classes: &[String],
        normalization: Normalization,
        config: &TrainerConfig,
    ) -> Result<(Examples, Option<Examples>), TrainingError> {
        let create_examples = |data: &Dataset, images: Images| -> Result<_, TrainingError> {
            let labels = data.labels_among(classes).into_iter().flatten().collect();
            let examples = Examples::new(images, labels, classes.len(), normalization)?;
            Ok(if config.get_settings().balance { examples.balanced() } else { examples })
        };
        let images = self.train.take_images();
        let validation = self.held_out.as_ref().filter(|_| self.validates);
        let validation = validation.map(|data| create_examples(data, data.images.clone())).transpose()?;
        Ok((create_examples(&self.train, images)?, validation))
    }
}
