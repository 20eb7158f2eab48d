use burn::{
    config::Config,
    module::{Content, DisplaySettings, Module, ModuleDisplay},
    tensor::{Tensor, TensorData, activation::relu, module::avg_pool2d, ops::AvgPoolOptions},
};
use itertools::Itertools;
use pyranet_kernels::{
    ShapeError, Size,
    image::Channels,
    planes::{InputPlanes, PlaneExtractor, PlaneKind},
};

use super::{
    constant::ConstantCache,
    functions::{assert_planes, get_display_settings},
};

/// Settings of an [`InputPlanesLayer`].
#[derive(Config, Debug, PartialEq)]
pub struct InputPlanesLayerConfig {
    /// The size of an image.
    pub input: Size,
    /// The planes to compute.
    pub planes: InputPlanes,
}

impl InputPlanesLayerConfig {
    /// Creates the layer.
    pub fn init(&self) -> Result<InputPlanesLayer, ShapeError> {
        Ok(InputPlanesLayer::new(PlaneExtractor::new(self.planes.clone(), self.input)?))
    }
}

/// Computes the input planes that [`PlaneKind`] defines. It has no parameters, and is the reference for the CPU kernel
/// and the ONNX graph.
///
/// ```
/// use burn::tensor::{Device, Tensor};
/// use pyranet_models::{InputPlanes, PlaneKind, Size, layers::InputPlanesLayerConfig};
///
/// let size = Size::new(32, 32);
/// let planes = InputPlanes::new(vec![PlaneKind::Orientations, PlaneKind::Colour], size);
/// let layer = InputPlanesLayerConfig::new(size, planes).init()?;
/// assert_eq!(layer.forward(Tensor::zeros([4, 3, 32, 32], &Device::default())).dims(), [4, 10, 16, 16]);
/// # Ok::<(), pyranet_models::ShapeError>(())
/// ```
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct InputPlanesLayer {
    #[module(skip)]
    extractor: PlaneExtractor,
    /// The planes' means and deviations.
    #[module(skip)]
    constants: ConstantCache<4>,
}

impl InputPlanesLayer {
    pub(crate) fn new(extractor: PlaneExtractor) -> Self {
        Self { extractor, constants: ConstantCache::default() }
    }

    /// # Shapes
    ///
    /// - images: `[batch, 3, height, width]` with colour planes and otherwise `[batch, 1, height, width]`, from 0 to 1
    /// - output: `[batch, planes, ⌊height/cell⌋, ⌊width/cell⌋]`
    pub fn forward(&self, images: Tensor<4>) -> Tensor<4> {
        let (config, grid) = (self.extractor.get_planes(), self.extractor.get_grid());
        let channels = config.get_channels();
        assert_planes("input planes layer", &images, self.extractor.get_image_size(), &[channels.count()]);
        let (height, width) = (grid.height * config.cell, grid.width * config.cell);
        let pixels = images.narrow(2, 0, height).narrow(3, 0, width) * 255.0;
        let get_channel = |channel| pixels.clone().narrow(1, channel, 1);
        let grey = match channels {
            Channels::Grey => pixels.clone(),
            Channels::Rgb => {
                let ([red, green, blue], [red_weight, _, blue_weight]) =
                    ([0, 1, 2].map(get_channel), InputPlanes::GREY_WEIGHTS);
                (red - green.clone()) * red_weight + (blue - green.clone()) * blue_weight + green
            }
        };
        let average_cells = |values| average_squares(values, config.cell, config.cell);

        let padded = repeat_edges(grey.clone(), 1);
        let [up, down, left, right] = [(0, 1), (2, 1), (1, 0), (1, 2)]
            .map(|(row, column)| padded.clone().narrow(2, row, height).narrow(3, column, width));
        let (dx, dy) = ((right.clone() - left.clone()) / 2.0, (down.clone() - up.clone()) / 2.0);
        let spot = grey.clone() - (left + right + up + down) / 4.0;
        let energy = average_cells(dx.clone().square() + dy.clone().square()) + InputPlanes::ENERGY_OFFSET;
        let padded_energy = repeat_edges(energy.clone(), InputPlanes::CONTRAST_SIDE / 2);
        let contrast =
            average_squares(padded_energy, InputPlanes::CONTRAST_SIDE, 1).sqrt() + InputPlanes::CONTRAST_OFFSET;
        let rectify = |responses| average_cells(relu(Tensor::cat(responses, 1))) / contrast.clone();

        let compute_kind = |kind: &PlaneKind| match kind {
            PlaneKind::Orientations => rectify(list_orientations(dx.clone(), dy.clone())),
            PlaneKind::Spots => rectify(vec![spot.clone(), -spot.clone()]),
            PlaneKind::Energy => energy.clone().sqrt().sqrt(),
            PlaneKind::Brightness => average_cells(grey.clone()),
            PlaneKind::Grey => {
                let brightness = average_cells(grey.clone());
                let (mean, deviation) = compute_moments(brightness.clone());
                (brightness - mean) / (deviation + 1.0)
            }
            PlaneKind::Colour => average_cells(Tensor::cat(vec![get_channel(2), get_channel(0)], 1) - grey.clone()),
        };
        let planes = Tensor::cat(config.kinds.iter().map(compute_kind).collect(), 1);
        let constants = self.constants.get_or_upload(&planes, || {
            TensorData::new([&config.means[..], &config.deviations].concat(), [2, config.count_planes(), 1, 1])
        });
        (planes - constants.clone().narrow(0, 0, 1)) / constants.narrow(0, 1, 1)
    }
}

fn list_orientations(dx: Tensor<4>, dy: Tensor<4>) -> Vec<Tensor<4>> {
    let [signed_dx, signed_dy] = [&dx, &dy].map(|difference| [difference.clone(), -difference.clone()]);
    let horizontal = signed_dx.iter().map(|x| x.clone() - dy.clone().abs());
    let vertical = signed_dy.iter().map(|y| y.clone() - dx.clone().abs());
    let diagonal = signed_dx.iter().cartesian_product(&signed_dy).map(|(x, y)| x.clone().min_pair(y.clone()));
    horizontal.chain(vertical).chain(diagonal).collect()
}

fn average_squares(planes: Tensor<4>, side: usize, stride: usize) -> Tensor<4> {
    avg_pool2d(planes, AvgPoolOptions::new([side; 2]).with_stride([stride; 2]))
}

fn repeat_edges(mut planes: Tensor<4>, count: usize) -> Tensor<4> {
    for axis in [2, 3] {
        let [first, last] = [0, planes.dims()[axis] - 1].map(|index| planes.clone().narrow(axis, index, 1));
        planes = Tensor::cat([vec![first; count], vec![planes], vec![last; count]].concat(), axis);
    }
    planes
}

/// The mean and the standard deviation of each plane, as `[batch, planes, 1, 1]`.
pub(crate) fn compute_moments(planes: Tensor<4>) -> (Tensor<4>, Tensor<4>) {
    let mean = planes.clone().mean_dim(3).mean_dim(2);
    // The floor keeps the gradient of a flat plane finite.
    let variance = (planes - mean.clone()).square().mean_dim(3).mean_dim(2).clamp_min(1e-20);
    (mean, variance.sqrt())
}

impl ModuleDisplay for InputPlanesLayer {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        get_display_settings()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("input", &self.extractor.get_image_size().to_string())
            .add("output", &self.extractor.get_grid().to_string())
            .add("kinds", &self.extractor.get_planes().kinds.iter().join(","))
            .optional()
    }
}
