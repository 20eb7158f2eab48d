//! Reads and edits the labelled planes of a Neocognitron's last stage.

use std::ops::Range;

use pyranet_kernels::{BatchLayer, Operands, ShapeError, neocognitron::SCells};
use pyranet_models::{Model, NeocognitronArchitecture};

use crate::fine_tuning::features::retain_rows;

/// The templates and the gains. Both have one row for each plane.
pub(super) fn list_last_tensors(architecture: &NeocognitronArchitecture) -> [String; 2] {
    architecture.format_tensor_names(architecture.stages.len().saturating_sub(1))
}

/// The number of planes in the last stage of `source`, from which `architecture` was fine-tuned.
pub(super) fn count_source_planes(architecture: &NeocognitronArchitecture, source: &Model) -> usize {
    let [_, gains] = list_last_tensors(architecture);
    source.get_tensor(&gains).map_or(0, <[f32]>::len)
}

/// Removes each plane of the last stage whose entry in `is_kept` is false.
pub(super) fn retain_planes(
    architecture: &mut NeocognitronArchitecture,
    parameters: &mut Vec<f32>,
    is_kept: &[bool],
) -> Result<(), ShapeError> {
    let (layout, names) = (architecture.create_layout()?, list_last_tensors(architecture));
    *parameters = layout.map_tensors(parameters, &names, |_, values| Ok(retain_rows(values, is_kept)))?;
    architecture.labels = retain_rows(&architecture.labels, is_kept);
    if let Some(stage) = architecture.stages.last_mut() {
        stage.planes = architecture.labels.len();
    }
    Ok(())
}

/// The geometry of the last stage, with the ranges of its tensors in the flat parameter vector.
pub(super) struct LastStage {
    cells: SCells,
    templates: Range<usize>,
    gains: Range<usize>,
    /// The class of each plane.
    pub labels: Vec<usize>,
}

impl LastStage {
    pub fn new(architecture: &NeocognitronArchitecture) -> Result<Self, ShapeError> {
        let (mut geometry, layout) = (architecture.geometry()?, architecture.create_layout()?);
        let [templates, gains] = list_last_tensors(architecture);
        Ok(Self {
            cells: geometry.stages.swap_remove(geometry.stages.len() - 1).s_cells,
            templates: layout.get_range(&templates)?,
            gains: layout.get_range(&gains)?,
            labels: geometry.labels,
        })
    }

    fn count_positions(&self) -> usize {
        self.cells.window.input.area()
    }

    pub fn count_cells(&self) -> usize {
        self.labels.len() * self.count_positions()
    }

    /// Each plane's largest cosine for each row of `features`.
    pub fn compute_cosines(&self, parameters: &[f32], features: &[f32]) -> Vec<f32> {
        let (weights, gains) = (&parameters[self.templates.clone()], &parameters[self.gains.clone()]);
        let cells = self.cells.forward(Operands { input: features, weights, extra: gains });
        cells.chunks_exact(self.count_positions()).map(|plane| plane.iter().copied().fold(0.0, f32::max)).collect()
    }

    /// Multiplies the cosines of the planes from `first_plane` on by about `factor`.
    ///
    /// A cosine has no bias to lower. Instead each template gets more weight on the input with the lowest of
    /// `activities` (stored as features are), which adds to its norm and almost nothing to its dot products.
    pub fn attenuate_planes(&self, parameters: &mut [f32], first_plane: usize, factor: f32, activities: &[f32]) {
        let plane_activities = activities.chunks_exact(self.count_positions()).map(|plane| plane.iter().sum::<f32>());
        let input_plane = plane_activities.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(plane, _)| plane);
        let templates = parameters[self.templates.clone()].chunks_exact_mut(self.cells.template_len());
        for template in templates.skip(first_plane) {
            let squared_norm: f32 = template.iter().map(|weight| weight * weight).sum();
            // Tap 0 is on the rim, where the mask is weakest.
            template[input_plane] = (template[input_plane].powi(2) + squared_norm * (factor.powi(-2) - 1.0)).sqrt();
            template.iter_mut().for_each(|weight| *weight *= factor);
        }
    }

    /// For each of `class_count` classes, an input of length `norm` that matches its templates at the central cell.
    pub fn reconstruct_inputs(&self, parameters: &[f32], class_count: usize, norm: f32) -> Vec<f32> {
        let SCells { window, input_planes, .. } = &self.cells;
        let feature_count = input_planes * self.count_positions();
        let mut inputs = vec![0.0; class_count * feature_count];
        let templates = parameters[self.templates.clone()].chunks_exact(self.cells.template_len());
        for (template, &label) in templates.zip(&self.labels).filter(|&(_, &label)| label < class_count) {
            for (tap, weights) in window.taps.iter().zip(template.chunks_exact(*input_planes)) {
                let Some(position) = window.source(window.input.height / 2, window.input.width / 2, tap) else {
                    continue;
                };
                for (plane, weight) in weights.iter().enumerate() {
                    inputs[label * feature_count + plane * self.count_positions() + position] +=
                        weight / tap.weight.sqrt() as f32;
                }
            }
        }
        for input in inputs.chunks_exact_mut(feature_count) {
            let scale = norm / input.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::EPSILON);
            input.iter_mut().for_each(|value| *value *= scale);
        }
        inputs
    }
}
