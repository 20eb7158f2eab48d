use std::ops::{Deref, DerefMut};

use burn::{
    config::Config,
    module::{Content, Module, ModuleDisplay},
    nn::Initializer,
    tensor::{Device, Tensor, TensorData},
};
use pyranet_core::NeocognitronArchitecture;
use pyranet_kernels::{
    ShapeError, ensure_shape,
    neocognitron::{Layout, SCells},
};
use serde::{Deserialize, Serialize};

use crate::{
    GradientMode, ImageNetwork,
    layers::{CLayer, ConstantCache, Contrast, DEFAULT_TEMPLATE_INITIALIZER, SLayer, Thinning},
};

/// Settings of a [`Neocognitron`]. It dereferences to its architecture, and so has that type's fields and methods.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NeocognitronConfig {
    /// The layers and their sizes.
    #[serde(flatten)]
    pub architecture: NeocognitronArchitecture,
    /// The initial templates, each of which is then scaled to unit length; [`DEFAULT_TEMPLATE_INITIALIZER`] by default.
    #[serde(default = "get_default_initializer")]
    pub initializer: Initializer,
}

fn get_default_initializer() -> Initializer {
    DEFAULT_TEMPLATE_INITIALIZER
}

impl Config for NeocognitronConfig {}

impl From<NeocognitronArchitecture> for NeocognitronConfig {
    fn from(architecture: NeocognitronArchitecture) -> Self {
        Self { architecture, initializer: get_default_initializer() }
    }
}

impl From<NeocognitronConfig> for NeocognitronArchitecture {
    fn from(config: NeocognitronConfig) -> Self {
        config.architecture
    }
}

impl Deref for NeocognitronConfig {
    type Target = NeocognitronArchitecture;

    fn deref(&self) -> &Self::Target {
        &self.architecture
    }
}

impl DerefMut for NeocognitronConfig {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.architecture
    }
}

impl NeocognitronConfig {
    /// The planes that [`Self::init`] gives a stage that has none, unless it is the last.
    pub const DEFAULT_PLANE_COUNT: usize = 32;

    /// See [`NeocognitronArchitecture::compact`].
    pub fn compact(classes: usize) -> Self {
        NeocognitronArchitecture::compact(classes).into()
    }

    /// See [`NeocognitronArchitecture::wide`].
    pub fn wide(classes: usize) -> Self {
        NeocognitronArchitecture::wide(classes).into()
    }

    /// Sets [`Self::initializer`].
    pub fn with_initializer(self, initializer: Initializer) -> Self {
        Self { initializer, ..self }
    }

    /// The architecture that [`Self::init`] builds. Self-organisation normally chooses the planes. A stage
    /// that has none gets [`Self::DEFAULT_PLANE_COUNT`], within its cap, and the last one gets a plane for
    /// each label or class. Without `labels`, the last stage's planes cycle through the classes.
    pub fn resolve_architecture(&self) -> Result<NeocognitronArchitecture, ShapeError> {
        let mut architecture = self.architecture.clone();
        if let Some((last_stage, lower_stages)) = architecture.stages.split_last_mut() {
            for stage in lower_stages.iter_mut().filter(|stage| stage.planes == 0) {
                stage.planes = Self::DEFAULT_PLANE_COUNT.min(stage.cap);
            }
            if architecture.labels.is_empty() {
                let plane_count = if last_stage.planes == 0 { self.classes } else { last_stage.planes };
                ensure_shape!(
                    self.classes > 0 && plane_count <= SCells::MAX_PLANE_COUNT,
                    "the last stage cannot have {plane_count} planes for {} classes",
                    self.classes
                );
                architecture.labels = (0..plane_count).map(|plane| plane % self.classes).collect();
            }
            if last_stage.planes == 0 {
                last_stage.planes = architecture.labels.len();
            }
        }
        architecture.geometry()?;
        Ok(architecture)
    }

    /// Creates the network of [`Self::resolve_architecture`], with templates from Burn's generator.
    pub fn init(&self, device: &Device) -> Result<Neocognitron, ShapeError> {
        let layout = self.resolve_architecture()?.geometry()?;
        Ok(Neocognitron::from_layout(layout, &self.initializer, self.logit_scale, device))
    }
}

/// The Neocognitron of Saito et al. (2005). Its outputs are each class's largest cosine in the last
/// S-layer.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Neocognitron {
    /// The contrast layer.
    pub contrast: Contrast,
    /// Thinning-out.
    pub thinning: Thinning,
    /// The S-layers.
    pub s: Vec<SLayer>,
    /// The C-layer after each S-layer but the last.
    pub c: Vec<CLayer>,
    #[module(skip)]
    labels: Vec<usize>,
    #[module(skip)]
    classes: usize,
    /// Training multiplies the outputs by this to get logits.
    #[module(skip)]
    pub logit_scale: f64,
    #[module(skip)]
    class_penalties: ConstantCache<3>,
}

impl Neocognitron {
    /// The layers of `layout`, which may be the first stages alone, with random templates.
    /// Its `logit_scale` is 1.
    pub fn new(layout: Layout, device: &Device) -> Self {
        Self::from_layout(layout, &DEFAULT_TEMPLATE_INITIALIZER, 1.0, device)
    }

    fn from_layout(layout: Layout, initializer: &Initializer, logit_scale: f64, device: &Device) -> Self {
        let mode = GradientMode::default();
        Self {
            contrast: Contrast::new(layout.contrast),
            thinning: Thinning { blur: CLayer::new(layout.thinning, mode) },
            s: layout
                .stages
                .iter()
                .map(|stage| SLayer::new(stage.s_cells.clone(), stage.planes, initializer, mode, device))
                .collect(),
            c: layout
                .stages
                .into_iter()
                .filter_map(|stage| stage.c_cells)
                .map(|cells| CLayer::new(cells, mode))
                .collect(),
            labels: layout.labels,
            classes: layout.classes,
            logit_scale,
            class_penalties: ConstantCache::default(),
        }
    }

    /// Gives each class's largest cosine in the last S-layer.
    ///
    /// # Shapes
    ///
    /// - images: `[batch, 1, height, width]`, normalised
    /// - output: `[batch, outputs]`
    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let peaks = self.run_layers(images, |_| ()).flatten::<3>(2, 3).max_dim(2).swap_dims(1, 2);
        // Cosines are at least 0, so subtracting 2 excludes the other classes' planes from the maximum.
        let penalties = self.class_penalties.get_or_upload(&peaks, || {
            let penalties = (0..self.classes)
                .flat_map(|class| self.labels.iter().map(move |&label| if label == class { 0.0_f32 } else { 2.0 }));
            TensorData::new(penalties.collect(), [1, self.classes, self.labels.len()])
        });
        (peaks - penalties).max_dim(2).squeeze_dim(2)
    }

    /// The same network with every layer in `mode`.
    pub fn with_mode(mut self, mode: GradientMode) -> Self {
        self.s.iter_mut().for_each(|layer| layer.mode = mode);
        self.c.iter_mut().chain([&mut self.thinning.blur]).for_each(|layer| layer.mode = mode);
        self
    }

    /// Runs the layers on `images`, passes each one's output to `visit`, and returns the last.
    pub fn run_layers(&self, images: Tensor<4>, mut visit: impl FnMut(&Tensor<4>)) -> Tensor<4> {
        let mut visit_output = |planes| {
            visit(&planes);
            planes
        };
        let contrast = visit_output(self.contrast.forward(images));
        let mut planes = visit_output(self.thinning.forward(contrast));
        for (depth, s_layer) in self.s.iter().enumerate() {
            planes = visit_output(s_layer.forward(planes));
            if let Some(c_layer) = self.c.get(depth) {
                planes = visit_output(c_layer.forward(planes));
            }
        }
        planes
    }
}

impl ImageNetwork for Neocognitron {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        Self::forward(self, images)
    }
}

impl ModuleDisplay for Neocognitron {
    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("contrast", &self.contrast)
            .add("thinning", &self.thinning)
            .add("s", &self.s)
            .add("c", &self.c)
            .add("classes", &self.classes)
            .optional()
    }
}
