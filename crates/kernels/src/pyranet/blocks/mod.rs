//! The kernels of a PyraNet that reads input planes, on *blocks* of 16 images.
//!
//! Nearly all of its work is matrix products, which the tile kernels would follow with a sum over the lanes for each
//! weight. Here a lane of a pyramidal layer is a pyramid, 16 of which are a *group*, and a lane of a dense layer is
//! an image. A block is also a quarter of a tile, so one mini-batch keeps several threads busy.

mod arrangement;
mod dense;
mod network;
mod operation;
mod pass;
mod pyramidal;

pub use network::{BlockNetwork, Dropout, Regularization};
pub(super) use {
    arrangement::{arrange_group, spread_planes},
    operation::SummingLayer,
};
