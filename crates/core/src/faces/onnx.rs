//! The network that recognises faces as ONNX operators, from the crop on.

use itertools::iproduct;
use pyranet_kernels::{
    ShapeError, Size,
    neocognitron::{FaceLayout, SCells},
};

use super::architecture::{FacesArchitecture, PRIOR_PERSON_COUNT};
use crate::{
    neocognitron::onnx::{apply_c_layer, apply_contrast, apply_s_layer, create_class_indices},
    onnx::{
        graph::{ExportInput, Value},
        normalize::{normalize, subtract_minimum},
        proto::Attribute,
    },
};

pub(super) fn build_graph<'a>(
    architecture: &FacesArchitecture,
    input: &ExportInput<'a>,
) -> Result<Value<'a>, ShapeError> {
    let (layout, size @ Size { height, width }, graph) =
        (architecture.geometry()?, architecture.input, input.levels.graph());
    let images =
        normalize(subtract_minimum(input.levels), input.normalization, size.area()).reshape(&[1, height, width]);
    let mirrored = gather(images, graph.ints(&[width], (0..width).rev()), 3);
    let views = [images, mirrored].map(|images| extract_patches(build_map(images, &layout, input), &layout));
    let probes = views[0].op("Concat", &views[1..], [Attribute::int("axis", 2)]);

    let maps = input.get_tensor(FacesArchitecture::MAPS_TENSOR_NAME);
    let shape = [layout.count_patches(), layout.patch_cells.template_len(), architecture.labels.len()];
    let cosines = probes.with("MatMul", graph.floats(&shape, arrange_templates(maps, &layout))).apply("Relu");
    let by_class = gather(
        cosines.reduce("ReduceMax", &[2], false),
        create_class_indices(graph, &architecture.labels, architecture.classes),
        2,
    );
    Ok(by_class.reduce("ReduceMax", &[3], false).reduce("ReduceMean", &[1], false))
}

/// `compute_identity_confidence` of the best of `outputs`, as `[batch]`.
pub(crate) fn build_identity_confidence(outputs: Value<'_>, person_count: usize) -> Value<'_> {
    let (graph, best) = (outputs.graph(), outputs.reduce("ReduceMax", &[1], false));
    let sum = outputs.reduce("ReduceMean", &[1], false) * graph.float(person_count as f64);
    best - (sum - best) / graph.float(person_count as f64 - 1.0 + f64::from(PRIOR_PERSON_COUNT))
}

fn gather<'a>(values: Value<'a>, indices: Value<'a>, axis: i64) -> Value<'a> {
    values.op("Gather", &[indices], [Attribute::int("axis", axis)])
}

/// `[batch, cells, planes]`
fn build_map<'a>(images: Value<'a>, layout: &FaceLayout, input: &ExportInput<'a>) -> Value<'a> {
    let (graph, planes, cell_count) = (images.graph(), layout.planes, layout.pooling_cells.window.output.area());
    let [weights, gains, mean, whitening] = FacesArchitecture::FEATURE_TENSOR_NAMES.map(|name| input.get_tensor(name));
    let features =
        apply_s_layer(apply_contrast(images, layout.contrast.window()), &layout.feature_cells, weights, gains);
    let roots = apply_c_layer(features, &layout.pooling_cells, planes).apply("Relu").apply("Sqrt");
    let centred = roots.reshape(&[planes, cell_count]).transpose(&[0, 2, 1])
        - graph.floats(&[cell_count, planes], mean.iter().copied());
    centred.with("MatMul", graph.floats(&[planes, planes], whitening.iter().copied()))
}

/// Each patch of `map` at each shift, at unit length: `[batch, patches, shifts, taps × planes]`.
fn extract_patches<'a>(map: Value<'a>, layout: &FaceLayout) -> Value<'a> {
    let (graph, patch_count, shift_count) = (map.graph(), layout.count_patches(), layout.shift_cells.window.taps.len());
    // A shift off the grid repeats the centre, which leaves the maximum as it is.
    let centres = (0..patch_count).map(|patch| layout.find_patch_centre(patch));
    let centres = centres.flat_map(|centre| layout.list_shifted_cells(centre).map(move |cell| cell.unwrap_or(centre)));
    let cells: Vec<_> = centres.flat_map(|centre| layout.list_patch_cells(centre)).collect();
    let indices = graph.ints(&[cells.len()], cells.iter().map(|cell| cell.unwrap_or(0)));
    let is_inside = graph.floats(&[cells.len(), 1], cells.iter().map(|cell| cell.is_some()));
    let patches =
        (gather(map, indices, 1) * is_inside).reshape(&[patch_count, shift_count, layout.patch_cells.template_len()]);
    patches / (patches.reduce("ReduceSumSquare", &[3], true) + graph.float(SCells::EPSILON)).apply("Sqrt")
}

/// S2's templates at unit length: `[patches, taps × planes, photographs]`.
fn arrange_templates(maps: &[f32], layout: &FaceLayout) -> Vec<f32> {
    let (planes, maps) = (layout.planes, maps.chunks_exact(layout.count_map_values()));
    let mut templates = Vec::new();
    for patch in 0..layout.count_patches() {
        let cells: Vec<_> = layout.list_patch_cells(layout.find_patch_centre(patch)).collect();
        let indices: Vec<_> = iproduct!(cells, 0..planes).map(|(cell, plane)| Some(cell? * planes + plane)).collect();
        let compute_length = |map: &[f32]| {
            (indices.iter().flatten().map(|&index| map[index] * map[index]).sum::<f32>() + SCells::EPSILON as f32)
                .sqrt()
        };
        let lengths: Vec<_> = maps.clone().map(compute_length).collect();
        for index in indices {
            templates
                .extend(maps.clone().zip(&lengths).map(|(map, length)| index.map_or(0.0, |index| map[index] / length)));
        }
    }
    templates
}
