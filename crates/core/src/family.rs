//! What the rest of this crate needs from a model family.

use pyranet_kernels::{Loss, ShapeError, Size, image::Normalization, planes::InputPlanes, strongest_class};

#[cfg(feature = "onnx")]
use crate::onnx::graph::{ExportInput, ExportOutput};
use crate::{predictor::Predictor, tensor::ParameterLayout};

/// The architecture of one model family. A new family is a module that implements this, and a variant of
/// `Architecture`.
pub(crate) trait Family {
    fn get_input_size(&self) -> Size;

    fn get_output_count(&self) -> usize;

    fn get_input_planes(&self) -> Option<&InputPlanes> {
        None
    }

    /// The number of values that a [`Predictor`] gives after each image's outputs.
    fn count_summary_values(&self) -> Result<usize, ShapeError> {
        Ok(0)
    }

    /// The family's name and the sizes of its layers.
    fn describe(&self) -> String;

    /// The planes of each self-organised stage, if the family has such stages.
    fn list_stage_planes(&self) -> Option<Vec<usize>> {
        None
    }

    /// Fails if the architecture is invalid.
    fn create_layout(&self) -> Result<ParameterLayout, ShapeError>;

    /// The most values for one image in any intermediate tensor of the Burn modules.
    fn count_max_activations(&self) -> usize;

    /// The length of the input of layer `layer_index`, or `None` if feature statistics cannot describe that layer.
    fn count_features(&self, layer_index: usize) -> Result<Option<usize>, ShapeError>;

    /// Fails unless the outputs can represent `class_count` classes.
    fn check_classes(&self, class_count: usize, loss: Loss) -> Result<(), ShapeError> {
        loss.check_outputs(self.get_output_count(), class_count)
    }

    /// The most likely class, and its output.
    fn find_strongest_class(&self, outputs: &[f32]) -> (usize, f32) {
        strongest_class(outputs)
    }

    /// Whether the tensor `name` has whole numbers from −127 to 127, which a file stores as bytes.
    fn is_quantized(&self, _name: &str) -> bool {
        false
    }

    fn check_normalization(&self, _normalization: Normalization) -> Result<(), ShapeError> {
        Ok(())
    }

    /// The CPU kernels for a validated model.
    fn create_predictor(
        &self,
        parameters: &[f32],
        normalization: Normalization,
    ) -> Result<Box<dyn Predictor>, ShapeError>;

    /// The confidence in the class whose output is `max_output`.
    fn compute_confidence(&self, outputs: &[f32], max_output: f32, loss: Loss, temperature: f32) -> f32;

    /// An image whose largest output is not above this gets no label, even without a calibrated threshold.
    fn get_firing_threshold(&self) -> Option<f64> {
        None
    }

    /// Adds the network to the graph of `input`.
    #[cfg(feature = "onnx")]
    fn build_onnx_graph<'a>(&self, input: &ExportInput<'a>) -> Result<ExportOutput<'a>, ShapeError>;
}
