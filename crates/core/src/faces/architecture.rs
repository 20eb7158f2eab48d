use pyranet_kernels::{
    ShapeError, Size, ensure_shape,
    neocognitron::{CCells, Contrast, FaceLayout, Pooling, Response, SCells, Window},
};
use serde::{Deserialize, Serialize};

use crate::{
    neocognitron::DEFAULT_RIM,
    tensor::{ParameterLayout, TensorInfo},
};

const CONTRAST_RADII: [f64; 2] = [1.5, 3.3];
const FEATURE_RADIUS: f64 = 1.5;
const POOLING_RIM: f64 = 0.3;
const PATCH_STRIDE: usize = 3;
const MAX_PLANE_COUNT: usize = 256;
/// In a confidence, the other people's scores are averaged with this many zeros, since the mean of a few says little.
pub(super) const PRIOR_PERSON_COUNT: f32 = 4.0;

/// Where the network's input is, relative to the box of `builtin:face`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Framing {
    /// Its side over the box's.
    pub scale: f32,
    /// How far its centre is above the box's, as a fraction of the box's side.
    pub rise: f32,
}

/// The architecture of a model that recognises faces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FacesArchitecture {
    /// The size of a face's crop. Each side is a multiple of three times `pooling_stride`.
    pub input: Size,
    /// Whether its images are crops, so that no face is searched for in them.
    pub is_cropped: bool,
    /// How a face that was found is cropped.
    pub framing: Framing,
    /// The planes of S1.
    pub planes: usize,
    /// S1's θ.
    pub threshold: f64,
    /// The pixels between C1's cells, which is also their radius.
    pub pooling_stride: usize,
    /// The radius of an S2 cell, in C1's cells.
    pub patch_radius: f64,
    /// The radius of a C2 cell: how far a patch may move.
    pub shift_radius: f64,
    /// The class of each enrolled photograph.
    pub labels: Vec<usize>,
    /// The number of people.
    pub classes: usize,
}

impl Default for FacesArchitecture {
    fn default() -> Self {
        Self {
            input: Size::square(72),
            is_cropped: false,
            framing: Framing { scale: 1.1, rise: 0.21 },
            planes: 32,
            threshold: 0.7,
            pooling_stride: 4,
            patch_radius: 2.0,
            shift_radius: 2.0,
            labels: Vec::new(),
            classes: 0,
        }
    }
}

impl FacesArchitecture {
    /// The tensors of the first stage, in the order of `FaceFeatures::new`.
    pub const FEATURE_TENSOR_NAMES: [&str; 4] = ["s.weight", "s.gain", "whitening.mean", "whitening.weight"];
    /// The last tensor: a map for each enrolled photograph.
    pub const MAPS_TENSOR_NAME: &str = "gallery.maps";

    /// The validated geometry.
    pub fn geometry(&self) -> Result<FaceLayout, ShapeError> {
        let (input, stride, Framing { scale, rise }) = (self.input, self.pooling_stride, self.framing);
        let multiple = stride.saturating_mul(PATCH_STRIDE);
        ensure_shape!(
            stride > 0 && input.height.is_multiple_of(multiple) && input.width.is_multiple_of(multiple),
            "the sides of the input {input} are not multiples of {multiple}"
        );
        ensure_shape!((1..=MAX_PLANE_COUNT).contains(&self.planes), "there must be from 1 to {MAX_PLANE_COUNT} planes");
        ensure_shape!((0.25..=4.0).contains(&scale) && rise.abs() <= 1.0, "the framing {:?} is invalid", self.framing);
        ensure_shape!(self.classes <= self.labels.len(), "every person needs a photograph");
        let mut is_enrolled = vec![false; self.classes];
        for &label in &self.labels {
            ensure_shape!(label < self.classes, "a photograph has the label {label}, of {} classes", self.classes);
            is_enrolled[label] = true;
        }
        ensure_shape!(!is_enrolled.contains(&false), "every person needs a photograph");

        let shrink = |size: Size, stride: usize| Size::new(size.height / stride, size.width / stride);
        let (grid, firing) = (shrink(input, stride), Response::Firing { threshold: self.threshold });
        let pooling = Window::disc(input, grid, stride, stride as f64, POOLING_RIM)?.summing_to(1.0);
        let shifts = Window::disc(grid, shrink(grid, PATCH_STRIDE), PATCH_STRIDE, self.shift_radius, 1.0)?;
        Ok(FaceLayout {
            contrast: Contrast::new(input, CONTRAST_RADII[0], CONTRAST_RADII[1])?,
            feature_cells: SCells::new(input, Contrast::PLANES, FEATURE_RADIUS, DEFAULT_RIM, firing)?,
            planes: self.planes,
            pooling_cells: CCells::new(pooling, Pooling::Blur)?,
            patch_cells: SCells::new(grid, self.planes, self.patch_radius, 1.0, Response::Cosine)?,
            shift_cells: CCells::new(shifts, Pooling::Maximum)?,
        })
    }

    /// The range of each tensor in the flat parameter vector.
    pub fn create_layout(&self) -> Result<ParameterLayout, ShapeError> {
        let (layout, planes) = (self.geometry()?, self.planes);
        let cell_count = layout.pooling_cells.window.output.area();
        let shapes = [
            vec![planes, layout.feature_cells.window.taps.len(), Contrast::PLANES],
            vec![planes],
            vec![cell_count, planes],
            vec![planes, planes],
            vec![self.labels.len(), cell_count, planes],
        ];
        let names = Self::FEATURE_TENSOR_NAMES.into_iter().chain([Self::MAPS_TENSOR_NAME]);
        let tensors = names.zip(shapes).map(|(name, shape)| TensorInfo { name: name.into(), shape, trainable: false });
        Ok(ParameterLayout::new(tensors.collect()))
    }

    /// The tensors of the first stage, and the enrolled maps, of the flat vector `parameters`.
    pub fn split_parameters<'a>(&self, parameters: &'a [f32]) -> Result<([&'a [f32]; 4], &'a [f32]), ShapeError> {
        let layout = self.create_layout()?;
        layout.check_length(parameters)?;
        let tensors: Vec<_> = layout.iter().map(|(_, range)| &parameters[range]).collect();
        Ok((std::array::from_fn(|index| tensors[index]), tensors[tensors.len() - 1]))
    }
}
