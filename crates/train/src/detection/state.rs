//! All that a detector's run needs to resume.

use std::ops::Range;

use pyranet_models::detector::Pose;
use serde::{Deserialize, Serialize};

/// The root mean square errors of a stage's estimates of objects: in shift along each axis, in scale, in stretch and in roll.
pub(super) type OffsetErrors = [f32; 5];

/// A window without an object.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Negative {
    pub scene_index: usize,
    pub pose: Pose,
}

/// The negatives that a stage has mined.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct NegativePool {
    pub negatives: Vec<Negative>,
    /// The indices of those from the first search, which are a fair sample of what reaches the stage.
    pub first_mined: Range<usize>,
    /// The indices of those that are trained on until the next mining, and of the hardest of them.
    pub usable_indices: Vec<usize>,
    pub hard_indices: Vec<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct FinishedStage {
    pub parameters: Vec<f32>,
    pub threshold: f32,
    pub offset_errors: OffsetErrors,
}

/// The stage that is in training.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct StageState {
    pub step: usize,
    pub mining_count: usize,
    pub parameters: Vec<f32>,
    /// AdamW's running means of the gradient and of its square.
    pub means: Vec<f32>,
    pub mean_squares: Vec<f32>,
    pub pool: NegativePool,
}

/// How far a detector's run has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct DetectorState {
    /// The stages of each cascade in turn.
    pub(super) finished: Vec<FinishedStage>,
    pub(super) current: StageState,
}

impl DetectorState {
    /// The steps that the current stage has taken.
    pub fn get_step(&self) -> usize {
        self.current.step
    }
}
