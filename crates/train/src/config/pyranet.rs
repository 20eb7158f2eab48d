//! The PyraNet presets, and the settings that change them.

use itertools::Itertools;
use pyranet_kernels::{Loss, Size};
use pyranet_models::{
    ActivationFunction, Channels, FieldConfig, InputPlanes, Normalization, PlaneKind, PyraNetArchitecture,
};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{
    error::ConfigError,
    options::TrainingOptions,
    settings::{NumberRange, check_counts},
    trainer::TrainerDefaults,
};
use crate::trainers::Optimizer;

/// The images of `pyranet-grey` are at most this long on each side.
const MAX_DEFAULT_SIDE: f64 = 32.0;
/// The pyramids of `pyranet-small`: one for each input plane, at least.
const SMALL_PYRAMID_COUNT: usize = 16;

/// The default network, one of its two smaller forms, or a row of the PyraNet paper's Table VI.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[allow(missing_docs, reason = "the names are those of the table")]
pub enum PyraNetPreset {
    #[default]
    PyraNet,
    PyraNet1,
    PyraNet2,
    PyraNet3,
    PyraNet4,
    PyraNet5,
    PyraNet6,
    PyraNet7,
    PyraNet8,
    PyraNet9,
    /// The default network with half as many pyramids, which read one input plane each.
    #[serde(rename = "pyranet-small")]
    #[strum(to_string = "pyranet-small")]
    Small,
    /// A network on the grey levels alone, which is the smallest and fastest.
    #[serde(rename = "pyranet-grey", alias = "pyranet-gray")]
    #[strum(to_string = "pyranet-grey", serialize = "pyranet-gray")]
    Grey,
}

impl PyraNetPreset {
    fn get_paper_architecture(self) -> Option<PyraNetArchitecture> {
        PyraNetArchitecture::paper(self as usize)
    }
}

/// Outputs other than the fewest that the loss allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OutputLayout {
    /// One for each class, even for two classes under the mean square error.
    PerClass,
}

/// A PyraNet. `None` and an empty list leave a setting to the preset.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PyraNetSettings {
    /// The preset.
    pub model: PyraNetPreset,
    /// What images are resized to.
    pub size: Option<Size>,
    /// The pyramidal layers, serialised as `field:overlap`.
    #[serde(with = "layers_as_text")]
    pub layers: Vec<FieldConfig>,
    /// The number of pyramids side by side.
    pub planes: Option<usize>,
    /// The sizes of the dense layers before the output layer.
    pub hidden: Vec<usize>,
    /// The number of outputs.
    pub outputs: Option<OutputLayout>,
    /// The function of every layer but the last.
    pub activation: Option<ActivationFunction>,
    /// What the first layer reads. `Grey` alone is the grey image itself. `Colour` is left out for grey images.
    pub input_planes: Vec<PlaneKind>,
    /// How grey levels become inputs. It implies that the first layer reads the grey image.
    pub normalize: Option<Normalization>,
    /// Calibrates a threshold that rejects about this share of the known classes' images.
    pub reject_rate: Option<f64>,
}

/// The size that `pyranet-grey` takes: the `median` size of some images, scaled down to at most 32 on its longer side.
pub fn get_default_size(median: Size) -> Size {
    let scale = (MAX_DEFAULT_SIDE / median.height.max(median.width) as f64).min(1.0);
    let scale_side = |side: usize| ((side as f64 * scale).round() as usize).max(1);
    Size::new(scale_side(median.height), scale_side(median.width))
}

impl PyraNetSettings {
    pub(super) fn check_ranges(&self, options: &TrainingOptions) -> Result<(), ConfigError> {
        NumberRange::ProperFraction.check("reject-rate", self.reject_rate)?;
        if self.list_plane_kinds(options).is_some() {
            if options.optimizer == Some(Optimizer::Lm.into()) {
                return Err(ConfigError::lm_with_input_planes());
            }
            if self.normalize.is_some() {
                let (other_value, reason) = (self.input_planes.iter().join(","), "has planes other than grey");
                return Err(ConfigError::Conflict {
                    setting: "normalize",
                    other_setting: "input-planes",
                    other_value,
                    reason,
                });
            }
        }
        check_counts("planes", self.planes)?;
        check_counts("hidden", self.hidden.iter().copied())?;
        if self.normalize == Some(Normalization::Unit) {
            return Err(ConfigError::invalid_value("normalize", "equalize, standardize or none", Normalization::Unit));
        }
        Ok(self.size.map_or(Ok(()), Size::check_as_input)?)
    }

    /// `None` if the size follows from the data.
    pub(super) fn get_size(&self) -> Option<Size> {
        self.size.or_else(|| Some(self.model.get_paper_architecture()?.input))
    }

    /// `None` if the first layer reads the grey image itself.
    pub(super) fn list_plane_kinds(&self, options: &TrainingOptions) -> Option<&[PlaneKind]> {
        if !self.input_planes.is_empty() {
            return Some(&self.input_planes[..]).filter(|kinds| kinds.iter().any(|&kind| kind != PlaneKind::Grey));
        }
        let needs_grey = self.normalize.is_some() || options.optimizer == Some(Optimizer::Lm.into());
        (matches!(self.model, PyraNetPreset::PyraNet | PyraNetPreset::Small) && !needs_grey)
            .then_some(PlaneKind::VARIANTS)
    }

    /// The size for images of about the `median` size, unless [`Self::get_size`] has one.
    pub(super) fn choose_size(&self, median: Size, options: &TrainingOptions) -> Size {
        match self.list_plane_kinds(options) {
            Some(_) => InputPlanes::choose_image_size(median),
            None => get_default_size(median),
        }
    }

    pub(super) fn get_trainer_defaults(&self, size: Size, options: &TrainingOptions) -> TrainerDefaults {
        match (self.model.get_paper_architecture(), self.list_plane_kinds(options)) {
            (Some(_), _) => TrainerDefaults::paper(size),
            (None, Some(_)) => TrainerDefaults::for_input_planes(size, self.model != PyraNetPreset::Small),
            (None, None) => TrainerDefaults::standard(size),
        }
    }

    pub(super) fn get_normalization(&self, options: &TrainingOptions) -> Normalization {
        self.normalize.unwrap_or(match (self.model.get_paper_architecture(), self.list_plane_kinds(options)) {
            (_, Some(_)) => Normalization::Unit,
            (Some(_), None) => Normalization::Equalize,
            (None, None) => Normalization::Standardize,
        })
    }

    /// The input planes for images of `size` that have `channels`.
    pub(super) fn create_input_planes(
        &self,
        size: Size,
        channels: Channels,
        options: &TrainingOptions,
    ) -> Result<Option<InputPlanes>, ConfigError> {
        let Some(kinds) = self.list_plane_kinds(options) else { return Ok(None) };
        let kinds = kinds.iter().copied().filter(|&kind| kind != PlaneKind::Colour || channels == Channels::Rgb);
        let planes = InputPlanes::new(kinds.collect(), size);
        if planes.kinds.is_empty() {
            let (setting, value) = ("input-planes".into(), Some(PlaneKind::Colour.to_string()));
            return Err(ConfigError::NotApplicable { setting, value, subject: "grey images".into() });
        }
        Ok(Some(planes))
    }

    pub(super) fn create_architecture(
        &self,
        size: Size,
        input_planes: Option<InputPlanes>,
        class_count: usize,
        loss: Loss,
    ) -> Result<PyraNetArchitecture, ConfigError> {
        let preset = match (self.model.get_paper_architecture(), input_planes) {
            (Some(paper), input_planes) => {
                PyraNetArchitecture { sums_input_planes: input_planes.is_some(), input_planes, ..paper }
            }
            (None, Some(planes)) if self.model == PyraNetPreset::Small => PyraNetArchitecture {
                planes: SMALL_PYRAMID_COUNT,
                sums_input_planes: false,
                ..PyraNetArchitecture::for_input_planes(size, planes, class_count)
            },
            (None, Some(planes)) => PyraNetArchitecture::for_input_planes(size, planes, class_count),
            (None, None) => PyraNetArchitecture::standard(size, class_count),
        };
        let mut architecture = PyraNetArchitecture {
            input: size,
            layers: if self.layers.is_empty() { preset.layers.clone() } else { self.layers.clone() },
            outputs: if self.outputs.is_some() { class_count } else { loss.count_min_outputs(class_count) },
            planes: self.planes.unwrap_or(preset.planes),
            hidden: self.hidden.clone(),
            activation: self.activation.unwrap_or(preset.activation),
            ..preset
        };
        if let Some(planes) = architecture.input_planes.as_ref().filter(|_| !architecture.sums_input_planes)
            && architecture.planes < planes.count_planes()
        {
            let expected = format!("at least {}, since each pyramid reads one input plane", planes.count_planes());
            return Err(ConfigError::invalid_value("planes", &expected, architecture.planes));
        }
        // Layers that were chosen for the image's size may need a finer grid.
        while !fits_grid(&architecture)
            && let Some(planes) = architecture.input_planes.as_mut().filter(|planes| planes.cell > 1)
        {
            planes.cell -= 1;
        }
        architecture.geometry()?;
        Ok(architecture)
    }
}

/// Whether the pyramidal layers all have an output.
fn fits_grid(architecture: &PyraNetArchitecture) -> bool {
    PyraNetArchitecture { planes: 1, hidden: Vec::new(), outputs: 1, ..architecture.clone() }.geometry().is_ok()
}

mod layers_as_text {
    use pyranet_models::FieldConfig;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(layers: &[FieldConfig], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(layers.iter().map(ToString::to_string))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<FieldConfig>, D::Error> {
        Vec::<String>::deserialize(deserializer)?.iter().map(|text| text.parse().map_err(D::Error::custom)).collect()
    }
}
