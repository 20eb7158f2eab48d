//! Export to ONNX, in the standard operators of set 17.

mod distribution;
mod export;
pub(crate) mod graph;
pub(crate) mod normalize;
pub(crate) mod proto;
