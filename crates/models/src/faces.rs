//! The Neocognitron that recognises faces, as S- and C-layers.

use burn::{
    module::{Module, Param},
    nn::Initializer,
    tensor::{Device, Int, Tensor, TensorData, activation::relu},
};
use pyranet_core::FacesArchitecture;
use pyranet_kernels::{ShapeError, ensure_shape, neocognitron::FaceLayout};

use crate::{
    GradientMode, ImageNetwork, flat,
    layers::{CLayer, Contrast, DEFAULT_TEMPLATE_INITIALIZER, SLayer},
};

fn create_constant<const D: usize>(shape: [usize; D], device: &Device) -> Param<Tensor<D>> {
    Initializer::Zeros.init(shape, device).set_require_grad(false)
}

fn upload_indices(indices: impl Iterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let indices: Vec<_> = indices.map(|index| index as i32).collect();
    let length = indices.len();
    flat::upload(TensorData::new(indices, [length]), device)
}

/// Takes the square root of each cell, subtracts the mean face's, and decorrelates the planes.
#[derive(Module, Debug)]
pub struct Whitening {
    /// `[cells, planes]`
    pub mean: Param<Tensor<2>>,
    /// `[input planes, output planes]`
    pub weight: Param<Tensor<2>>,
}

impl Whitening {
    /// # Shapes
    ///
    /// - input and output: `[batch, planes, height, width]`
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        let shape = input.dims();
        let centred = relu(input).sqrt().flatten::<3>(2, 3).swap_dims(1, 2) - self.mean.val().unsqueeze();
        centred.matmul(self.weight.val().unsqueeze()).swap_dims(1, 2).reshape(shape)
    }
}

/// S2 and C2. Each patch of each enrolled map is the template of one plane.
#[derive(Module, Debug)]
pub struct Gallery {
    /// `[photographs, cells, planes]`
    pub maps: Param<Tensor<3>>,
    /// C2.
    pub c: CLayer,
    #[module(skip)]
    layout: FaceLayout,
}

impl Gallery {
    /// S2, with a plane for each patch of each photograph in turn.
    pub fn create_s_layer(&self) -> SLayer {
        let ([photograph_count, cell_count, planes], layout, maps) = (self.maps.dims(), &self.layout, self.maps.val());
        let (device, plane_count) = (maps.device(), photograph_count * layout.count_patches());
        let cells =
            (0..layout.count_patches()).flat_map(|patch| layout.list_patch_cells(layout.find_patch_centre(patch)));
        let padding = maps.clone().narrow(1, 0, 1).zeros_like();
        let indices = upload_indices(cells.map(|cell| cell.unwrap_or(cell_count)), &device);
        let templates = Tensor::cat(vec![maps, padding], 1).select(1, indices);
        let mut layer = SLayer::new(layout.patch_cells.clone(), plane_count, &Initializer::Zeros, self.c.mode, &device);
        let tap_count = layout.patch_cells.window.taps.len();
        layer.weight = Param::from_tensor(templates.reshape([plane_count, tap_count, planes]).detach());
        layer
    }

    /// Each patch's best cosine near its own position.
    ///
    /// # Shapes
    ///
    /// - maps: `[batch, planes, height, width]`
    /// - output: `[batch, photographs, patches]`
    pub fn forward(&self, maps: Tensor<4>) -> Tensor<3> {
        let (batch, patch_count) = (maps.dims()[0], self.layout.count_patches());
        let own_cells = upload_indices((0..patch_count).map(|patch| patch * (patch_count + 1)), &maps.device());
        let cells = self.c.forward(self.create_s_layer().forward(maps));
        cells.reshape([batch, self.maps.dims()[0], patch_count * patch_count]).select(2, own_cells)
    }
}

/// The Neocognitron that recognises enrolled people. Its weights come from a [`Model`](crate::Model), through
/// [`Network::from_model`](crate::Network::from_model).
#[derive(Module, Debug)]
pub struct Faces {
    /// The contrast layer.
    pub contrast: Contrast,
    /// S1.
    pub s: SLayer,
    /// C1.
    pub c: CLayer,
    /// Between the stages.
    pub whitening: Whitening,
    /// The second stage.
    pub gallery: Gallery,
    /// The indices of each person's photographs.
    #[module(skip)]
    photographs: Vec<Vec<usize>>,
}

impl Faces {
    pub(crate) fn new(architecture: &FacesArchitecture, device: &Device) -> Result<Self, ShapeError> {
        ensure_shape!(architecture.classes > 0, "nobody is enrolled");
        let (layout, mode, planes) = (architecture.geometry()?, GradientMode::default(), architecture.planes);
        let cell_count = layout.pooling_cells.window.output.area();
        let mut photographs = vec![Vec::new(); architecture.classes];
        architecture.labels.iter().enumerate().for_each(|(index, &label)| photographs[label].push(index));
        Ok(Self {
            contrast: Contrast::new(layout.contrast.clone()),
            s: SLayer::new(layout.feature_cells.clone(), planes, &DEFAULT_TEMPLATE_INITIALIZER, mode, device),
            c: CLayer::new(layout.pooling_cells.clone(), mode),
            whitening: Whitening {
                mean: create_constant([cell_count, planes], device),
                weight: create_constant([planes, planes], device),
            },
            gallery: Gallery {
                maps: create_constant([architecture.labels.len(), cell_count, planes], device),
                c: CLayer::new(layout.shift_cells.clone(), mode),
                layout,
            },
            photographs,
        })
    }

    /// The first stage.
    ///
    /// # Shapes
    ///
    /// - images: `[batch, 1, height, width]`, from 0 to 1
    /// - output: `[batch, planes, grid height, grid width]`
    pub fn compute_maps(&self, images: Tensor<4>) -> Tensor<4> {
        self.whitening.forward(self.c.forward(self.s.forward(self.contrast.forward(images))))
    }

    /// Each person's score: the mean over the patches of the best cosine among their photographs, for the image or its
    /// mirror image.
    ///
    /// # Shapes
    ///
    /// - images: `[batch, 1, height, width]`, from 0 to 1
    /// - output: `[batch, people]`
    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let device = images.device();
        let [plain, mirrored] =
            [images.clone(), images.flip([3])].map(|images| self.gallery.forward(self.compute_maps(images)));
        let cosines = plain.max_pair(mirrored);
        let score_person = |indices: &Vec<usize>| {
            cosines.clone().select(1, upload_indices(indices.iter().copied(), &device)).max_dim(1).mean_dim(2)
        };
        Tensor::cat(self.photographs.iter().map(score_person).collect(), 1).squeeze_dim(2)
    }

    /// The same network with every layer in `mode`.
    pub fn with_mode(mut self, mode: GradientMode) -> Self {
        for layer_mode in [&mut self.s.mode, &mut self.c.mode, &mut self.gallery.c.mode] {
            *layer_mode = mode;
        }
        self
    }
}

impl ImageNetwork for Faces {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        Self::forward(self, images)
    }
}
