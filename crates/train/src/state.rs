//! The state and the result of the training loop.

use pyranet_kernels::Score;
use serde::{Deserialize, Serialize};

use crate::{Error, Evaluations, Generator, Trainer, problem::Point, vector::Vector};

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StopReason {
    /// It ran all its epochs.
    Epochs,
    /// The training loss reached its target.
    TargetLoss,
    /// The trainer could find no step that lowers the loss.
    Converged,
    /// The validation loss stopped improving.
    Patience,
}

/// The record of one epoch. Epoch 0 is the network before training.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// On the training images after the epoch; for AdamW, the mean over its mini-batches.
    pub train: Score,
    /// On the validation images.
    pub validation: Option<Score>,
    /// The work done so far.
    pub evaluations: Evaluations,
    /// The time spent so far in the trainer's steps. Only AdamW on the fused GPU engine includes validation.
    pub seconds: f64,
}

/// Everything that a run needs in order to resume with identical results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// The flat vector, running statistics included.
    pub(crate) parameters: Vector,
    pub(crate) point: Point,
    pub(crate) trainer: Trainer,
    pub(crate) generator: Generator,
    /// The epoch with the lowest validation loss, and its parameters.
    pub(crate) best: Option<(usize, Vector)>,
    pub(crate) history: Vec<Epoch>,
    pub(crate) converged: bool,
}

impl State {
    /// Epochs finished.
    pub fn get_epoch_count(&self) -> usize {
        self.history.len() - 1
    }

    /// The record of the last epoch.
    pub fn get_latest_epoch(&self) -> &Epoch {
        &self.history[self.get_epoch_count()]
    }

    /// Makes a deserialised state runnable, by decoding its custom trainer as the type of `template`. A
    /// built-in trainer needs no call. Fails if the trainers' names differ or the state does not decode.
    pub fn attach_trainer(&mut self, template: &Trainer) -> Result<(), Error> {
        self.trainer.attach(template)
    }

    pub(crate) fn record_epoch(&mut self, validation: Option<Score>, evaluations: Evaluations, seconds: f64) {
        self.history.push(Epoch { train: self.point.score, validation, evaluations, seconds });
        let lowest = self.best.as_ref().and_then(|(epoch, _)| self.history[*epoch].validation);
        if validation.is_some_and(|score| lowest.is_none_or(|lowest| score.loss < lowest.loss)) {
            self.best = Some((self.get_epoch_count(), self.parameters.clone()));
        }
    }
}

/// The result of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The parameters of the kept epoch, with that epoch's running statistics.
    pub parameters: Vec<f32>,
    /// The epoch with the lowest validation loss or, without validation, the last.
    pub kept_epoch: usize,
    /// The kept parameters on the training images, without augmentation.
    pub train: Score,
    /// Why the run ended.
    pub stop_reason: StopReason,
    /// Every epoch, from 0.
    pub history: Vec<Epoch>,
}
