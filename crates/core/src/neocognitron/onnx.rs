//! The Neocognitron as ONNX operators.

use pyranet_kernels::{
    ShapeError,
    neocognitron::{CCells, Contrast, Layout, Pooling, SCells, Window},
};

use super::architecture::NeocognitronArchitecture;
use crate::onnx::{
    graph::{ExportInput, Graph, Value},
    normalize::{normalize, subtract_minimum},
    proto::Attribute,
};

pub(super) fn build_graph<'a>(
    architecture: &NeocognitronArchitecture,
    input: &ExportInput<'a>,
) -> Result<Value<'a>, ShapeError> {
    let (layout, size) = (architecture.geometry()?, architecture.input);
    // The contrast filter sums to zero, so an offset does not change its output.
    let images = normalize(subtract_minimum(input.levels), input.normalization, size.area());
    let contrast = apply_contrast(images.reshape(&[1, size.height, size.width]), layout.contrast.window());
    let mut planes = apply_c_layer(contrast, &layout.thinning, Contrast::PLANES);
    for (stage_index, stage) in layout.stages.iter().enumerate() {
        let [templates, gains] = architecture.format_tensor_names(stage_index).map(|name| input.get_tensor(&name));
        planes = apply_s_layer(planes, &stage.s_cells, templates, gains);
        if let Some(cells) = &stage.c_cells {
            planes = apply_c_layer(planes, cells, stage.planes);
        }
    }
    Ok(reduce_to_classes(planes, &layout))
}

/// Each class's maximum over its planes and their cells.
fn reduce_to_classes<'a>(planes: Value<'a>, layout: &Layout) -> Value<'a> {
    let indices = create_class_indices(planes.graph(), &layout.labels, layout.classes);
    let plane_maxima = planes.reduce("ReduceMax", &[2, 3], false);
    plane_maxima.op("Gather", &[indices], [Attribute::int("axis", 1)]).reduce("ReduceMax", &[2], false)
}

/// A row for each class with the indices of its `labels`, repeated to the length of the longest.
pub(crate) fn create_class_indices<'a>(graph: &'a Graph, labels: &[usize], class_count: usize) -> Value<'a> {
    let mut rows = vec![Vec::new(); class_count];
    labels.iter().enumerate().for_each(|(index, &label)| rows[label].push(index));
    let row_length = rows.iter().map(Vec::len).max().unwrap_or(0);
    graph.ints(&[class_count, row_length], rows.iter().flat_map(|row| row.iter().copied().cycle().take(row_length)))
}

fn convolve<'a>(
    input: Value<'a>,
    masks: Value<'a>,
    stride: usize,
    [top, left]: [usize; 2],
    groups: usize,
) -> Value<'a> {
    let attributes = [
        Attribute::ints("strides", &[stride; 2]),
        Attribute::ints("pads", &[top, left, top, left]),
        Attribute::int("group", groups as i64),
    ];
    input.op("Conv", &[masks], attributes)
}

/// Applies the window's weights to each of `planes` alone.
fn apply_window<'a>(input: Value<'a>, window: &Window, padding: [usize; 2], planes: usize) -> Value<'a> {
    let masks =
        input.graph().floats(&[planes, 1, window.side.height, window.side.width], window.rectangle().repeat(planes));
    convolve(input, masks, window.stride, padding, planes)
}

pub(crate) fn apply_contrast<'a>(images: Value<'a>, window: &Window) -> Value<'a> {
    let (graph, [top, left]) = (images.graph(), window.padding);
    let padded =
        images.op("Pad", &[graph.ints(&[8], [0, 0, top, left, 0, 0, top, left])], [Attribute::text("mode", "edge")]);
    let both_signs = apply_window(padded, window, [0, 0], 1) * graph.floats(&[2, 1, 1], [1.0, -1.0]);
    both_signs.with("Greater", graph.float(Contrast::DEAD_ZONE)).op("Where", &[both_signs, graph.float(0.0)], [])
}

pub(crate) fn apply_c_layer<'a>(input: Value<'a>, cells: &CCells, planes: usize) -> Value<'a> {
    let sum = apply_window(input, &cells.window, cells.window.padding, planes);
    match cells.pooling {
        Pooling::Saturate { alpha } => sum / (sum + input.graph().float(alpha)),
        Pooling::Blur => sum,
        Pooling::Maximum => unreachable!("a network's only maximum is over its last S-layer"),
    }
}

pub(crate) fn apply_s_layer<'a>(input: Value<'a>, cells: &SCells, templates: &[f32], gains: &[f32]) -> Value<'a> {
    let (graph, window) = (input.graph(), &cells.window);
    let (mut a, mut b) = (Vec::new(), Vec::new());
    let mask = window.rectangle();
    for (template, &gain) in templates.chunks_exact(cells.template_len()).zip(gains) {
        let gain = f64::from(gain);
        let weights = window.expand_templates(template, cells.input_planes);
        a.extend(weights.into_iter().zip(mask.iter().cycle()).map(|(weight, c)| gain * c.sqrt() * f64::from(weight)));
        let squared_norm: f64 = template.iter().map(|&weight| f64::from(weight).powi(2)).sum();
        b.push(gain * (squared_norm + SCells::EPSILON).sqrt());
    }

    let a = graph.floats(&[gains.len(), cells.input_planes, window.side.height, window.side.width], a);
    let energy = input.reduce("ReduceSumSquare", &[1], true);
    let v = (apply_window(energy, window, window.padding, 1) + graph.float(SCells::EPSILON)).apply("Sqrt");
    let (excitation, inhibition) =
        (convolve(input, a, 1, window.padding, 1), v * graph.floats(&[gains.len(), 1, 1], b));
    let [rise, cut, floor, slope] = cells.response.terms().map(|term| graph.float(term));
    (rise * excitation - cut * inhibition).apply("Relu") / (floor + slope * inhibition)
}
