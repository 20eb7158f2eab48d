//! PyraNet's fine-tuning operations.

use pyranet_kernels::{Loss, OutputEncoding, ShapeError, image::Normalization};
use pyranet_models::{Model, PyraNetArchitecture};

use super::{
    extractor::LowerLayers,
    guard::limit_update,
    output_layer::{list_output_tensors, map_output_rows},
};
use crate::{
    Generator,
    fine_tuning::{
        family::{Family, GuardInput},
        features::{FeatureExtractor, MIN_STATISTICS_VALUE_LIMIT, retain_rows},
        guard::{Guard, GuardReport},
        sample::ImageSample,
    },
};

impl Family for PyraNetArchitecture {
    fn enrols_classes(&self) -> bool {
        false
    }

    /// The lowest dense layer whose class means are not much larger than the model. The output layer always qualifies.
    fn choose_statistics_layer(&self, class_count: usize) -> Result<usize, ShapeError> {
        let network = self.geometry()?;
        let output_index = network.layers().len() - 1;
        let max_mean_values = (2 * network.parameters()).max(MIN_STATISTICS_VALUE_LIMIT);
        let is_small_enough = |&index: &usize| network.layers()[index].inputs() * class_count <= max_mean_values;
        Ok((self.layers.len()..output_index).find(is_small_enough).unwrap_or(output_index))
    }

    fn create_extractor(
        &self,
        parameters: &[f32],
        normalization: Normalization,
        layer_index: usize,
    ) -> Result<Box<dyn FeatureExtractor>, ShapeError> {
        Ok(Box::new(LowerLayers::new(self, parameters, normalization, layer_index)?))
    }

    fn split_single_output(&mut self, parameters: &mut Vec<f32>) -> Result<(), ShapeError> {
        if !OutputEncoding::new(self.outputs).is_single_output() {
            return Ok(());
        }
        map_output_rows(self, parameters, 2, |row| vec![-row[0], row[0]])
    }

    fn join_two_outputs(&mut self, parameters: &mut Vec<f32>) -> Result<(), ShapeError> {
        if self.outputs != 2 {
            return Ok(());
        }
        map_output_rows(self, parameters, 1, |row| vec![(row[1] - row[0]) / 2.0])
    }

    /// The new logits start as the mean of the old ones.
    fn extend_classes(&mut self, parameters: &mut Vec<f32>, class_count: usize) -> Result<(), ShapeError> {
        self.split_single_output(parameters)?;
        map_output_rows(self, parameters, class_count, |row| {
            let mut extended = row.to_vec();
            extended.resize(class_count, row.iter().sum::<f32>() / row.len() as f32);
            extended
        })
    }

    fn retain_classes(&mut self, parameters: &mut Vec<f32>, is_kept: &[bool]) -> Result<(), ShapeError> {
        self.split_single_output(parameters)?;
        let kept_count = is_kept.iter().filter(|&&is_kept| is_kept).count();
        map_output_rows(self, parameters, kept_count, |row| retain_rows(row, is_kept))
    }

    fn replace_classes(
        &mut self,
        parameters: &mut Vec<f32>,
        class_count: usize,
        loss: Loss,
        generator: &mut Generator,
    ) -> Result<(), ShapeError> {
        let old_layout = self.create_layout()?;
        self.outputs = loss.count_min_outputs(class_count);
        let layout = self.create_layout()?;
        let random_parameters = self.initial_parameters(generator)?;
        *parameters = old_layout.map_tensors(parameters, &list_output_tensors(self), |name, _| {
            Ok(random_parameters[layout.get_range(name)?].to_vec())
        })?;
        Ok(())
    }

    fn list_trained_classes(&self, _: &Model, sample: &ImageSample, has_epochs: bool) -> Vec<usize> {
        if has_epochs { sample.list_classes() } else { Vec::new() }
    }

    fn apply_guard(
        &mut self,
        parameters: &mut Vec<f32>,
        guard: &Guard<'_>,
        input: &GuardInput<'_>,
    ) -> Result<GuardReport, ShapeError> {
        limit_update(self, parameters, guard, input)
    }
}
