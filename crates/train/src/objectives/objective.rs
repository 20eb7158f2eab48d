//! The traits through which trainers evaluate a loss.

use burn::tensor::{Device, Tensor};
use pyranet_kernels::{Gram, Score, image::AugmentedSample};

/// The mean loss over some examples.
pub trait Objective: Send {
    /// The number of examples.
    fn get_example_count(&self) -> usize;

    /// The score of `parameters` on `batch` or, with `None`, on all examples. If there is a
    /// `gradient`, it is overwritten with the gradient of the loss.
    fn evaluate(
        &mut self,
        parameters: &[f32],
        batch: Option<&[AugmentedSample]>,
        gradient: Option<&mut [f32]>,
    ) -> Score;

    /// Whether [`Self::evaluate`] may be given a batch.
    fn supports_mini_batches(&self) -> bool {
        true
    }

    /// What Levenberg-Marquardt needs, if this objective has it.
    fn as_gauss_newton(&mut self) -> Option<&mut dyn GaussNewton> {
        None
    }

    /// This objective on tensors, if it computes on a device.
    fn as_device_objective(&mut self) -> Option<&mut dyn DeviceObjective> {
        None
    }
}

/// The Gauss-Newton approximation to the Hessian of an [`Objective`].
pub trait GaussNewton {
    /// Rows that each example adds to the Jacobian.
    fn get_output_count(&self) -> usize;

    /// The matrix for the parameters at `indices`, over all examples.
    fn compute_matrix(&mut self, parameters: &[f32], indices: &[usize]) -> Gram;
}

/// An [`Objective`] on tensors. Trainers keep their vectors on its device, and read
/// back only the numbers that their step rules need.
pub trait DeviceObjective {
    /// Where it computes, without autodiff.
    fn get_device(&self) -> &Device;

    /// The score of `parameters` on `batch` or on all examples, and the gradient if it is required.
    ///
    /// # Shapes
    ///
    /// - parameters, gradient: `[parameter count]`
    /// - score: `[2]`, the mean loss and the misclassification rate
    fn evaluate_on_device(
        &mut self,
        parameters: Tensor<1>,
        batch: Option<&[AugmentedSample]>,
        requires_gradient: bool,
    ) -> (Tensor<1>, Option<Tensor<1>>);

    /// Whether a gradient pass updates part of the flat vector, such as BatchNorm's running statistics.
    fn has_running_statistics(&self) -> bool {
        false
    }

    /// The `parameters` of the last gradient pass, with the running statistics as that pass left them.
    /// `None` if there are no running statistics.
    fn take_updated_parameters(&mut self) -> Option<Tensor<1>> {
        None
    }

    /// The kernels on which AdamW can run whole epochs, if they compute this objective.
    #[cfg(feature = "wgpu")]
    fn get_fused_network(&self) -> Option<&pyranet_models::gpu::FusedPyraNet> {
        None
    }
}
