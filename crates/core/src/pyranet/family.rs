//! PyraNet's tensors, CPU inference and confidence.

use std::borrow::Cow;

use itertools::Itertools;
use pyranet_kernels::{
    Loss, ShapeError, Size, ensure_shape,
    image::{Affine, Normalization},
    planes::InputPlanes,
    pyranet::{Layer, Network, SingleImage},
};

use super::architecture::PyraNetArchitecture;
#[cfg(feature = "onnx")]
use crate::onnx::graph::{ExportInput, ExportOutput};
use crate::{family::Family, predictor::Predictor, tensor::ParameterLayout};

impl Family for PyraNetArchitecture {
    fn get_input_size(&self) -> Size {
        self.input
    }

    fn get_output_count(&self) -> usize {
        self.outputs
    }

    fn get_input_planes(&self) -> Option<&InputPlanes> {
        self.input_planes.as_ref()
    }

    fn count_summary_values(&self) -> Result<usize, ShapeError> {
        Ok(self.geometry()?.count_summary_values())
    }

    fn describe(&self) -> String {
        let (layers, dense) = (self.layers.iter().join(","), self.hidden.iter().chain([&self.outputs]).join(","));
        let input = match (&self.input_planes, self.get_grid()) {
            (Some(planes), Ok(grid)) => format!(" on {} input planes of {grid}", planes.count_planes()),
            _ => String::new(),
        };
        format!("PyraNet{input}, layers {layers}, planes {}, {}, dense {dense}", self.planes, self.activation)
    }

    fn create_layout(&self) -> Result<ParameterLayout, ShapeError> {
        PyraNetArchitecture::create_layout(self)
    }

    fn count_max_activations(&self) -> usize {
        // The module of the input planes has its eight orientations for every pixel at once.
        let pixel_values = self.input.area() * if self.input_planes.is_some() { 8 } else { 1 };
        let layer_values = self.get_grid().map_or(0, Size::area) * self.planes;
        self.hidden.iter().copied().chain([pixel_values, layer_values]).fold(self.outputs, usize::max)
    }

    fn check_normalization(&self, normalization: Normalization) -> Result<(), ShapeError> {
        ensure_shape!(
            self.input_planes.is_none() || normalization == Normalization::Unit,
            "input planes take levels from 0 to 1, not `{normalization}`"
        );
        Ok(())
    }

    fn count_features(&self, layer_index: usize) -> Result<Option<usize>, ShapeError> {
        Ok(match self.geometry()?.layers().get(layer_index) {
            Some(Layer::Dense(layer)) => Some(layer.inputs),
            _ => None,
        })
    }

    fn create_predictor(
        &self,
        parameters: &[f32],
        normalization: Normalization,
    ) -> Result<Box<dyn Predictor>, ShapeError> {
        let network = self.geometry()?;
        let single_image = SingleImage::new(&network, parameters);
        Ok(Box::new(CpuPredictor { network, single_image, parameters: parameters.to_vec(), normalization }))
    }

    fn compute_confidence(&self, outputs: &[f32], max_output: f32, loss: Loss, temperature: f32) -> f32 {
        match loss {
            Loss::CrossEntropy => {
                1.0 / outputs.iter().map(|output| ((output - max_output) / temperature).exp()).sum::<f32>()
            }
            Loss::MeanSquare => (max_output + 1.0) / 2.0,
        }
    }

    #[cfg(feature = "onnx")]
    fn build_onnx_graph<'a>(&self, input: &ExportInput<'a>) -> Result<ExportOutput<'a>, ShapeError> {
        super::onnx::build_graph(self, input)
    }
}

struct CpuPredictor {
    /// Vectorised over the images of a batch.
    network: Network,
    /// Vectorised within one image.
    single_image: SingleImage<f32>,
    parameters: Vec<f32>,
    normalization: Normalization,
}

impl Predictor for CpuPredictor {
    fn predict_batch(&self, pixels: &[u8]) -> Vec<f32> {
        match self.network.as_block_network() {
            Some(network) => network.predict(&self.parameters, pixels),
            None => self.network.predict(&self.parameters, pixels, self.normalization),
        }
    }

    fn predict_image(&self, mut pixels: Cow<'_, [u8]>) -> Vec<f32> {
        let has_input_planes = self.network.get_extractor().is_some();
        let affine = if has_input_planes { Affine::default() } else { self.normalization.apply(pixels.to_mut()) };
        self.single_image.predict(&pixels, affine)
    }
}
