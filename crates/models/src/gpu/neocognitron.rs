//! A whole Neocognitron's prediction, from bytes to each class's largest cosine.

use burn_cubecl::{
    CubeDevice,
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::neocognitron::{CCells, Contrast, Layout, Pooling};

use super::{
    MAX_UNROLL_COUNT,
    buffer::{allocate, launch, load_byte, to_tensor, upload},
    c_layer,
    s_layer::SLayerKernels,
    window::{DeviceWindow, Grid, Tap, get_tap_weight},
};
use crate::{MAX_TENSOR_LENGTH, Predictor, flat};

const DEAD_ZONE: f32 = Contrast::DEAD_ZONE as f32;

/// The layers with their parameters and tables on the device.
pub(crate) struct NeocognitronPredictor {
    contrast: DeviceWindow,
    /// Thinning-out or a C-layer, then the S-layer above it.
    stages: Vec<(DeviceWindow, Pooling, SLayerKernels)>,
    /// The last stage's planes, sorted by class.
    sorted_planes: CubeTensor,
    /// Where each class starts in `sorted_planes`, then its length.
    class_starts: CubeTensor,
    plane_count: usize,
    class_count: usize,
    cell_count: usize,
    images_per_pass: usize,
}

impl NeocognitronPredictor {
    /// `layout` has all its stages, and `parameters` is its flat vector.
    pub fn new(layout: &Layout, mut parameters: &[f32], device: &CubeDevice) -> Self {
        let c_layers = std::iter::once(&layout.thinning).chain(layout.stages.iter().flat_map(|stage| &stage.c_cells));
        let mut upload_parameters = |count: usize| upload(device, parameters.split_off(..count).unwrap_or_default());
        let stages = c_layers.zip(&layout.stages).map(|(CCells { window, pooling, .. }, stage)| {
            let (weights, gains) = (upload_parameters(stage.weights()), upload_parameters(stage.planes));
            let s_window = DeviceWindow::new(&stage.s_cells.window, device);
            (DeviceWindow::new(window, device), *pooling, SLayerKernels::new(&stage.s_cells, s_window, weights, gains))
        });

        let get_label = |&plane: &u32| layout.labels[plane as usize];
        let mut sorted_planes: Vec<_> = (0..layout.labels.len() as u32).collect();
        sorted_planes.sort_by_key(get_label);
        let find_start = |class| sorted_planes.partition_point(|plane| get_label(plane) < class) as u32;
        let class_starts: Vec<_> = (0..=layout.classes).map(find_start).collect();

        let contrast_length = Contrast::PLANES * layout.contrast.window().input.area();
        let layer_lengths = layout.stages.iter().flat_map(|stage| {
            [stage.planes, stage.s_cells.input_planes].map(|count| count * stage.s_cells.window.input.area())
        });
        Self {
            contrast: DeviceWindow::new(layout.contrast.window(), device),
            stages: stages.collect(),
            sorted_planes: upload(device, &sorted_planes),
            class_starts: upload(device, &class_starts),
            plane_count: layout.labels.len(),
            class_count: layout.classes,
            cell_count: layout.stages.last().map_or(0, |stage| stage.s_cells.window.output.area()),
            images_per_pass: (MAX_TENSOR_LENGTH / layer_lengths.fold(contrast_length, usize::max)).max(1),
        }
    }

    fn run_pass(&self, pixels: &[u8]) -> CubeTensor {
        let DeviceWindow { grid, taps } = &self.contrast;
        let (device, image_count) = (&taps.device, pixels.len() / grid.position_count);
        let (bytes, mut planes) = (upload(device, pixels), allocate(device, [Contrast::PLANES * pixels.len()]));
        launch!(extract_contrast[pixels.len()](planes, bytes, taps; *grid));
        for (window, pooling, s_layer) in &self.stages {
            planes = s_layer.run_forward(&c_layer::run_forward(window, *pooling, &planes));
        }
        let outputs = allocate(device, [image_count * self.class_count]);
        launch!(find_class_maxima[image_count * self.class_count](
            outputs, planes, self.sorted_planes, self.class_starts; self.class_count, self.plane_count, self.cell_count
        ));
        outputs
    }
}

impl Predictor for NeocognitronPredictor {
    fn predict_batch(&self, pixels: &[u8]) -> Vec<f32> {
        let passes = pixels.chunks(self.images_per_pass * self.contrast.grid.position_count);
        // Queueing every pass first keeps the GPU busy while the host reads.
        let outputs: Vec<_> = passes.map(|pixels| self.run_pass(pixels)).collect();
        outputs.into_iter().flat_map(|outputs| flat::to_vec::<f32, 1>(to_tensor(outputs))).collect()
    }
}

/// The on-centre and off-centre planes. Edge pixels repeat.
#[cube(launch)]
fn extract_contrast(pixel_count: usize, planes: &mut [f32], pixels: &[u32], taps: &[Tap], #[comptime] grid: Grid) {
    if ABSOLUTE_POS < pixel_count {
        let position = ABSOLUTE_POS % grid.position_count;
        let image_start = ABSOLUTE_POS - position;
        // The filter sums to zero, so this changes nothing but the rounding, which faint, bright images need.
        let centre = load_byte(pixels, ABSOLUTE_POS);
        let mut sum = 0.0f32;
        #[unroll(grid.tap_count <= MAX_UNROLL_COUNT)]
        for tap_index in 0..grid.tap_count {
            let tap = taps[tap_index];
            let row = (position / grid.width + tap.extract(0usize) as usize).max(grid.top) - grid.top;
            let column = (position % grid.width + tap.extract(1usize) as usize).max(grid.left) - grid.left;
            let source = row.min(comptime!(grid.height - 1)) * grid.width + column.min(comptime!(grid.width - 1));
            sum += get_tap_weight(tap) * (load_byte(pixels, image_start + source) - centre);
        }
        let contrast = sum / 255.0;
        planes[2 * image_start + position] = select(contrast > DEAD_ZONE, contrast, 0.0f32);
        planes[2 * image_start + grid.position_count + position] = select(-contrast > DEAD_ZONE, -contrast, 0.0f32);
    }
}

#[cube(launch)]
fn find_class_maxima(
    output_count: usize,
    outputs: &mut [f32],
    cosines: &[f32],
    sorted_planes: &[u32],
    class_starts: &[u32],
    class_count: usize,
    plane_count: usize,
    #[comptime] cell_count: usize,
) {
    if ABSOLUTE_POS < output_count {
        let (image, class) = (ABSOLUTE_POS / class_count, ABSOLUTE_POS % class_count);
        let mut maximum = 0.0f32;
        for index in class_starts[class]..class_starts[class + 1] {
            let start = (image * plane_count + sorted_planes[index as usize] as usize) * cell_count;
            #[unroll(cell_count <= 2 * MAX_UNROLL_COUNT)]
            for cell in 0..cell_count {
                maximum = maximum.max(cosines[start + cell]);
            }
        }
        outputs[ABSOLUTE_POS] = maximum;
    }
}
