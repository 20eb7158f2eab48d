//! The state of an unfinished run.

use std::fmt;

use itertools::Itertools;
use pyranet_models::Architecture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checksum::compute_checksum;
use crate::{Outcome, Score, State, detection::DetectorState, self_organisation::Growth};

/// One pass of a run through the training loop. Only a new PyraNet with input planes has more than [`Self::Train`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TrainingPhase {
    /// A short one, after which mirrored held-out images decide whether the augmentation mirrors.
    Probe,
    /// The training on the images that are not held out.
    Train,
    /// Its continuation on those and the held-out ones.
    Retrain,
}

/// What a phase of the training loop inherits from the earlier ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct ProcedureState {
    pub phase: TrainingPhase,
    pub flip: bool,
    /// The score on the training images before the first phase, once that has ended.
    pub initial_score: Option<Score>,
    /// The result of [`TrainingPhase::Train`], during the phase after it.
    pub validated: Option<Outcome>,
}

/// How far a run has come. The phases that follow these are short, and are not interrupted.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Phase<'a> {
    /// A Neocognitron grows its planes. A resumed run starts this phase again.
    SelfOrganization {
        /// The stage and its planes so far.
        growth: Growth,
        /// The images in a pass.
        image_count: usize,
    },
    /// The training loop has finished an epoch.
    Training {
        /// The network, after any self-organisation.
        architecture: &'a Architecture,
        /// The loop's state, with the scores of each epoch.
        state: &'a State,
    },
    /// A detector mines negatives, or trains a stage.
    Detection(&'a DetectorState),
}

/// A point at which a run can be stopped and later resumed.
#[derive(Debug, Clone, Copy)]
pub struct Progress<'a> {
    /// What the run is doing.
    pub phase: Phase<'a>,
    /// Everything that decides the weights, by name.
    pub(super) identity: &'a Value,
    /// `None` before the training loop.
    pub(super) procedure: Option<&'a ProcedureState>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum SavedPhase<A, P, S, D> {
    SelfOrganization,
    Training { architecture: A, procedure: P, state: S },
    Detection(D),
}

impl<'a> Progress<'a> {
    pub(crate) fn of_detector(state: &'a DetectorState, identity: &'a Value) -> Self {
        Self { phase: Phase::Detection(state), identity, procedure: None }
    }

    /// The bytes for [`Checkpoint::from_bytes`]: CBOR, followed by its checksum.
    pub fn encode_checkpoint(&self) -> Result<Vec<u8>, CheckpointError> {
        let phase = match (self.phase, self.procedure) {
            (Phase::Training { architecture, state }, Some(procedure)) => {
                SavedPhase::Training { architecture, procedure, state }
            }
            (Phase::Detection(state), _) => SavedPhase::Detection(state),
            _ => SavedPhase::SelfOrganization,
        };
        let mut bytes = Vec::new();
        ciborium::into_writer(&(self.identity, phase), &mut bytes)
            .map_err(|cause| CheckpointError::Unencodable(cause.to_string()))?;
        bytes.extend(compute_checksum([&bytes]).bytes());
        Ok(bytes)
    }
}

/// A saved [`Progress`]. A run that is resumed from it ends with the same bytes as one that was never stopped.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    identity: Value,
    phase: SavedPhase<Architecture, Box<ProcedureState>, Box<State>, Box<DetectorState>>,
}

/// The saved state of a run in the training loop.
pub(super) struct SavedLoop {
    pub architecture: Architecture,
    pub procedure: ProcedureState,
    pub state: State,
}

impl Checkpoint {
    /// Decodes the result of [`Progress::encode_checkpoint`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, CheckpointError> {
        let (body, checksum) = bytes.split_at(bytes.len().saturating_sub(compute_checksum([""]).len()));
        if compute_checksum([body]).as_bytes() != checksum {
            return Err(CheckpointError::Damaged);
        }
        let (identity, phase) = ciborium::from_reader(body).map_err(|_| CheckpointError::OtherRelease)?;
        Ok(Self { identity, phase })
    }

    /// The number of epochs that the run had finished in its current phase.
    pub fn get_epoch(&self) -> usize {
        match &self.phase {
            SavedPhase::SelfOrganization | SavedPhase::Detection(_) => 0,
            SavedPhase::Training { state, .. } => state.get_epoch_count(),
        }
    }

    /// The loop's state, if the run had reached the loop. Fails unless it had this `identity`.
    pub(super) fn restore(self, identity: &Value) -> Result<Option<SavedLoop>, CheckpointError> {
        self.check_identity(identity)?;
        let SavedPhase::Training { architecture, procedure, state } = self.phase else { return Ok(None) };
        Ok(Some(SavedLoop { architecture, procedure: *procedure, state: *state }))
    }

    /// As [`Self::restore`], for a detector's run.
    pub(crate) fn restore_detector(self, identity: &Value) -> Result<DetectorState, CheckpointError> {
        self.check_identity(identity)?;
        let SavedPhase::Detection(state) = self.phase else { return Err(CheckpointError::OtherRelease) };
        Ok(*state)
    }

    fn check_identity(&self, identity: &Value) -> Result<(), CheckpointError> {
        let mut differences = Vec::new();
        find_differences("", &self.identity, identity, &mut differences);
        if differences.is_empty() { Ok(()) } else { Err(CheckpointError::RunChanged(differences)) }
    }
}

/// Why a checkpoint cannot be written or resumed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// Its checksum does not match.
    #[error("the checkpoint is damaged")]
    Damaged,
    /// It is intact, but has another structure.
    #[error("the checkpoint was saved by another release")]
    OtherRelease,
    /// A custom trainer's state cannot be serialised.
    #[error("the training state cannot be encoded: {0}")]
    Unencodable(String),
    /// It is of other data, another configuration or another engine.
    #[error("cannot resume, because the run has changed: {}", .0.iter().join("; "))]
    RunChanged(Vec<Difference>),
}

/// A value that differs between a checkpoint and the run that is to resume from it.
#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    /// A setting's key, or what else differs.
    pub name: String,
    /// In the checkpoint.
    pub expected: Value,
    /// In this run.
    pub actual: Value,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_value = |value: &Value| match value {
            Value::Null => "not set".into(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        write!(f, "{} was {} and is now {}", self.name, format_value(&self.expected), format_value(&self.actual))
    }
}

fn find_differences(name: &str, expected: &Value, actual: &Value, differences: &mut Vec<Difference>) {
    match (expected.as_object(), actual.as_object()) {
        (Some(expected), Some(actual)) if expected.keys().eq(actual.keys()) => {
            for (key, value) in expected {
                find_differences(key, value, &actual[key], differences);
            }
        }
        // Two variants of an enum, such as two model families, differ in every field.
        (Some(expected), Some(actual)) if expected.len() == 1 && actual.len() == 1 => {
            let [expected, actual] = [expected, actual].map(|variant| Value::from(variant.keys().join("")));
            find_differences(name, &expected, &actual, differences);
        }
        _ if expected == actual => {}
        _ => differences.push(Difference {
            name: name.replace("epoch_limit", "epochs").replace('_', "-"),
            expected: expected.clone(),
            actual: actual.clone(),
        }),
    }
}
