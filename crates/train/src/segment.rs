//! How training treats each tensor of the flat parameter vector.

use pyranet_models::TensorInfo;

/// A named part of the flat parameter vector, and how it may change.
#[derive(Debug, Clone, PartialEq)]
pub struct Segment {
    /// The tensor that it holds.
    pub tensor: TensorInfo,
    /// Trainers work on the parameter divided by this, so AdamW's and RPROP's steps are this many
    /// times as long.
    pub rate_scale: f32,
    /// The parameter never goes below this.
    pub lower_bound: f32,
    /// Whether trainers leave it unchanged. They also do if `tensor.trainable` is false.
    pub frozen: bool,
    /// Whether AdamW's weight decay applies. By default it does to all but biases: tensors named `bias`
    /// or, as in Burn's normalisation layers, `beta`.
    pub has_weight_decay: bool,
}

impl From<TensorInfo> for Segment {
    fn from(tensor: TensorInfo) -> Self {
        let is_bias = matches!(tensor.name.rsplit('.').next(), Some("bias" | "beta"));
        Self {
            frozen: !tensor.trainable,
            tensor,
            rate_scale: 1.0,
            lower_bound: f32::NEG_INFINITY,
            has_weight_decay: !is_bias,
        }
    }
}
