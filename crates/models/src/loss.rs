//! PyraNet's two losses (equations 7 and 10) on tensors.

use burn::tensor::{Int, Tensor, activation::log_softmax};
use pyranet_kernels::{Loss, OutputEncoding};

/// A loss, with what mini-batch training adds to it. A plain [`Loss`] converts into one that adds nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TrainingLoss {
    /// The function of the outputs.
    pub loss: Loss,
    /// The share of a cross-entropy target that is spread over all classes.
    pub label_smoothing: f64,
    /// The share of a PyraNet's last pyramidal outputs that a mini-batch step zeroes.
    pub dropout: f64,
}

impl From<Loss> for TrainingLoss {
    fn from(loss: Loss) -> Self {
        Self { loss, label_smoothing: 0.0, dropout: 0.0 }
    }
}

/// 1 at the output of each label's class, and 0 at the others. A single output is that of class 1.
///
/// # Shapes
///
/// - labels: `[batch, 1]`, class indices
/// - result: `[batch, output_count]`
pub fn encode_labels(labels: Tensor<2>, output_count: usize) -> Tensor<2> {
    if OutputEncoding::new(output_count).is_single_output() {
        return labels;
    }
    let classes = Tensor::<1, Int>::arange(0..output_count as i64, &labels.device()).float().unsqueeze();
    (labels - classes).equal_elem(0.0).float()
}

/// The loss of each image.
///
/// # Shapes
///
/// - outputs: `[batch, outputs]`
/// - labels, result: `[batch, 1]`
pub fn compute_losses(loss: impl Into<TrainingLoss>, outputs: Tensor<2>, labels: Tensor<2>) -> Tensor<2> {
    let (TrainingLoss { loss, label_smoothing, .. }, output_count) = (loss.into(), outputs.dims()[1]);
    let mut targets = encode_labels(labels, output_count);
    if loss == Loss::CrossEntropy && label_smoothing > 0.0 {
        targets = targets * (1.0 - label_smoothing) + label_smoothing / output_count as f64;
    }
    match loss {
        Loss::MeanSquare => (outputs - (targets * 2.0 - 1.0)).square().mean_dim(1),
        Loss::CrossEntropy => -(log_softmax(outputs, 1) * targets).sum_dim(1),
    }
}
