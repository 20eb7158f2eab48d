//! CPU inference and confidence for faces.

use pyranet_kernels::{
    Loss, ShapeError, Size, ensure_shape,
    image::Normalization,
    map_in_parallel,
    neocognitron::{FaceFeatures, FaceLayout, Gallery},
};

use super::architecture::{FacesArchitecture, PRIOR_PERSON_COUNT};
#[cfg(feature = "onnx")]
use crate::onnx::graph::{ExportInput, ExportOutput};
use crate::{family::Family, predictor::Predictor, tensor::ParameterLayout};

/// The confidence that a face is of the person with `score`, among the people with `scores`: that score less the mean
/// of the others. This removes what the face has in common with everyone, such as a camera and its light.
pub fn compute_identity_confidence(scores: &[f32], score: f32) -> f32 {
    score - (scores.iter().sum::<f32>() - score) / (scores.len() as f32 - 1.0 + PRIOR_PERSON_COUNT)
}

impl Family for FacesArchitecture {
    fn get_input_size(&self) -> Size {
        self.input
    }

    fn get_output_count(&self) -> usize {
        self.classes
    }

    fn describe(&self) -> String {
        let source = if self.is_cropped { "crops" } else { "photographs" };
        format!(
            "Neocognitron for faces, {} planes, {} people from {} {source}",
            self.planes,
            self.classes,
            self.labels.len()
        )
    }

    fn create_layout(&self) -> Result<ParameterLayout, ShapeError> {
        FacesArchitecture::create_layout(self)
    }

    fn count_max_activations(&self) -> usize {
        let count_cells = |layout: FaceLayout| {
            layout.patch_cells.window.output.area()
                * layout.patch_cells.template_len().max(layout.count_patches() * self.labels.len())
        };
        2 * self.geometry().map_or(0, count_cells).max(64 * self.input.area())
    }

    fn count_features(&self, _: usize) -> Result<Option<usize>, ShapeError> {
        Ok(None)
    }

    fn check_classes(&self, class_count: usize, _: Loss) -> Result<(), ShapeError> {
        ensure_shape!(class_count == self.classes, "{} people have {class_count} names", self.classes);
        Ok(())
    }

    fn find_strongest_class(&self, outputs: &[f32]) -> (usize, f32) {
        outputs.iter().copied().enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
    }

    fn is_quantized(&self, name: &str) -> bool {
        name == Self::MAPS_TENSOR_NAME
    }

    fn check_normalization(&self, normalization: Normalization) -> Result<(), ShapeError> {
        ensure_shape!(
            normalization == Normalization::Unit,
            "faces take grey levels from 0 to 1, not `{normalization}`"
        );
        Ok(())
    }

    fn create_predictor(&self, parameters: &[f32], _: Normalization) -> Result<Box<dyn Predictor>, ShapeError> {
        ensure_shape!(self.classes > 0, "nobody is enrolled");
        let (layout, (weights, maps)) = (self.geometry()?, self.split_parameters(parameters)?);
        let (features, gallery) = (FaceFeatures::new(&layout, weights), Gallery::new(&layout, maps));
        Ok(Box::new(CpuPredictor { architecture: self.clone(), features, gallery }))
    }

    fn compute_confidence(&self, outputs: &[f32], max_output: f32, _: Loss, _: f32) -> f32 {
        compute_identity_confidence(outputs, max_output)
    }

    #[cfg(feature = "onnx")]
    fn build_onnx_graph<'a>(&self, input: &ExportInput<'a>) -> Result<ExportOutput<'a>, ShapeError> {
        Ok(ExportOutput { outputs: super::onnx::build_graph(self, input)?, summary: None })
    }
}

struct CpuPredictor {
    architecture: FacesArchitecture,
    features: FaceFeatures,
    gallery: Gallery,
}

impl Predictor for CpuPredictor {
    fn predict_batch(&self, pixels: &[u8]) -> Vec<f32> {
        let FacesArchitecture { input, labels, classes, .. } = &self.architecture;
        let score_face = |image: &[u8]| {
            // A face turned to the left is like its mirror image turned to the right.
            let mut mirrored = image.to_vec();
            mirrored.chunks_exact_mut(input.width).for_each(<[u8]>::reverse);
            let maps = [image, &mirrored].map(|image| self.features.compute_map(image));
            self.gallery.score_classes(&[&maps[0], &maps[1]], labels, *classes)
        };
        map_in_parallel(pixels.chunks_exact(input.area()), score_face).concat()
    }
}
