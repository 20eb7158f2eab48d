//! PyraNet's feature replay trains the dense layers on the new images and on samples of the stored Gaussians.

mod extractor;
mod family;
mod guard;
mod head;
mod logit_loss;
mod objective;
mod output_layer;

pub use objective::{ReplayObjective, create_replay_trainer};
