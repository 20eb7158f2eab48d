//! Addresses and resizes a PyraNet's output layer.

use pyranet_kernels::ShapeError;
use pyranet_models::PyraNetArchitecture;

/// The weights and the biases. Both consist of rows with one value for each output.
pub(super) fn list_output_tensors(architecture: &PyraNetArchitecture) -> [String; 2] {
    architecture.format_tensor_names(architecture.layers.len() + architecture.hidden.len())
}

/// Replaces each row of the output layer with `map_row` of it, which has `output_count` values.
pub(super) fn map_output_rows(
    architecture: &mut PyraNetArchitecture,
    parameters: &mut Vec<f32>,
    output_count: usize,
    map_row: impl Fn(&[f32]) -> Vec<f32>,
) -> Result<(), ShapeError> {
    let layout = architecture.create_layout()?;
    let old_output_count = architecture.outputs;
    architecture.outputs = output_count;
    // Checks the size limits before the layer is allocated.
    architecture.geometry()?;
    *parameters = layout.map_tensors(parameters, &list_output_tensors(architecture), |_, values| {
        Ok(values.chunks_exact(old_output_count).flat_map(&map_row).collect())
    })?;
    Ok(())
}
