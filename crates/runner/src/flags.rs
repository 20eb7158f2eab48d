//! The flags that several commands share. Those of the network and its training are the library's settings by key.

use std::str::FromStr;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use pyranet_data::BoxUnits;
use pyranet_models::{ActivationFunction, Loss, Normalization, Size};
use pyranet_train::{Optimizer, OutputLayout, Settings};
use serde::{Serialize, Serializer};
use serde_json::Value;
use strum::VariantNames;

/// Parses one of an enum's names, and lists them in the help.
pub fn parse_choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

/// The library checks ranges, but JSON cannot carry the numbers that are not finite to it.
pub fn parse_max_value(text: &str) -> Result<f64, &'static str> {
    parse_finite(text).ok().filter(|&value| value > 0.0).ok_or("expected a number above 0")
}

pub fn parse_finite(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it must be a finite number")
}

fn serialize_negated<S: Serializer>(flag: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(!flag)
}

/// The flags that were given, as settings.
pub fn to_settings(flags: &impl Serialize) -> Settings {
    let Ok(Value::Object(mut settings)) = serde_json::to_value(flags) else { return Settings::new() };
    settings.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    settings
}

/// How data is read.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Data")]
pub struct DataOptions {
    /// The layout of an array's images, such as 28x28, 3x32x32, 32x32x3:bgr or 28x28xN
    #[arg(long, value_name = "HxW")]
    pub shape: Option<pyranet_data::Shape>,
    /// The pixel value that means white, such as 4095 [default: the file's, the model's, or else inferred]
    #[arg(long, value_name = "N", value_parser = parse_max_value)]
    pub max_value: Option<f64>,
    /// Read only files that match; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub include: Vec<String>,
    /// Take each image's class from its file name: the first group of this pattern
    #[arg(long, value_name = "REGEX", conflicts_with = "label_column")]
    pub label_pattern: Option<String>,
    /// The manifest column that has the labels, by name or by number from 1; or their array
    #[arg(long, value_name = "NAME")]
    pub label_column: Option<String>,
    /// Skip images with this label; may be repeated. '' makes labels such as NA classes
    #[arg(long, visible_alias = "unlabeled", value_name = "VALUE", allow_negative_numbers = true)]
    pub unlabelled: Vec<String>,
    /// The unit of a manifest's crop boxes [default: pixels]
    #[arg(long, value_name = "UNIT", value_parser = parse_choice::<BoxUnits>())]
    pub box_units: Option<BoxUnits>,
    /// Leave out images that cannot be read, instead of failing
    #[arg(long)]
    pub skip_unreadable: bool,
}

impl DataOptions {
    pub(crate) fn to_reader_options(&self) -> pyranet_data::Options {
        pyranet_data::Options {
            shape: self.shape,
            max_value: self.max_value,
            include: self.include.clone(),
            label_pattern: self.label_pattern.clone(),
            label_column: self.label_column.clone(),
            unlabelled: self.unlabelled.clone(),
            box_units: self.box_units,
            known_classes: Vec::new(),
        }
    }

    /// The options for data that goes with a model, or with training data, that has `classes`.
    pub(crate) fn to_reader_options_for(&self, classes: &[String]) -> pyranet_data::Options {
        pyranet_data::Options { known_classes: classes.to_vec(), ..self.to_reader_options() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(next_help_heading = "Network")]
pub struct NetworkFlags {
    /// pyranet, pyranet-small, pyranet-grey, pyranet1 to pyranet9, neocognitron, neocognitron-wide, neocognitron-paper,
    /// faces or detector [default: pyranet]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Resize images to this [default: the preset's; for pyranet, the data's, up to about 64x64]
    #[arg(long, value_name = "HxW")]
    pub size: Option<Size>,
    /// Pyramidal layers, such as 5:2,4:2, or 5x3:2x1 for rows and columns
    #[arg(long, value_name = "FIELD:OVERLAP", value_delimiter = ',', help_heading = "PyraNet")]
    pub layers: Vec<String>,
    /// Pyramids side by side
    #[arg(long, value_name = "N", help_heading = "PyraNet")]
    pub planes: Option<usize>,
    /// Sizes of dense layers before the output layer
    #[arg(long, value_name = "N,N", value_delimiter = ',', help_heading = "PyraNet")]
    pub hidden: Vec<usize>,
    /// An output for each class, even for two classes under MSE
    #[arg(long, value_parser = parse_choice::<OutputLayout>(), help_heading = "PyraNet")]
    pub outputs: Option<OutputLayout>,
    /// The activation of every layer but the output layer
    #[arg(long, value_parser = parse_choice::<ActivationFunction>(), help_heading = "PyraNet")]
    pub activation: Option<ActivationFunction>,
    /// What the first layer reads: any of orientations, spots, energy, brightness, grey and colour. grey alone is the
    /// grey image itself [default: all for pyranet and pyranet-small, otherwise grey]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "PyraNet")]
    pub input_planes: Vec<String>,
    /// How grey levels become inputs; implies --input-planes grey
    #[arg(long, value_parser = PossibleValuesParser::new(["equalize", "standardize", "none"]).try_map(|name| name.parse::<Normalization>()), help_heading = "PyraNet")]
    pub normalize: Option<Normalization>,
    /// The number of stages [default: 3]
    #[arg(long, value_name = "N", help_heading = "Neocognitron")]
    pub stages: Option<usize>,
    /// Each stage's threshold while it learns [default: 0.75,0.70,0.65]
    #[arg(long, value_name = "X,X,X", value_delimiter = ',', value_parser = parse_finite, help_heading = "Neocognitron")]
    pub learn_thresholds: Vec<f64>,
    /// Each stage's threshold afterwards [default: 0.75,0.50,0.30]
    #[arg(long, alias = "recognize-thresholds", value_name = "X,X,X", value_delimiter = ',', value_parser = parse_finite, help_heading = "Neocognitron")]
    pub recognise_thresholds: Vec<f64>,
    /// Each S-layer's radius [default: 1.5,1.5,3.5]
    #[arg(long, value_name = "X,X,X", value_delimiter = ',', value_parser = parse_finite, help_heading = "Neocognitron")]
    pub radii: Vec<f64>,
    /// Each C-layer's radius; the last stage has one only in neocognitron-paper [default: 3.4,2.5, and 1.5]
    #[arg(long, value_name = "X,X", value_delimiter = ',', value_parser = parse_finite, help_heading = "Neocognitron")]
    pub c_radii: Vec<f64>,
    /// The C-cells' saturation constant [default: 0.25]
    #[arg(long, value_name = "X", value_parser = parse_finite, help_heading = "Neocognitron")]
    pub alpha: Option<f64>,
    /// The most planes in each stage [default: 400,400, and 1000 or three a class]
    #[arg(long, value_name = "N,N,N", value_delimiter = ',', help_heading = "Neocognitron")]
    pub caps: Vec<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(next_help_heading = "Training", allow_negative_numbers = true)]
pub struct TrainingFlags {
    /// The trainer [default: rprop for pyranet1 to pyranet9, otherwise adam]
    #[arg(long, value_parser = parse_choice::<Optimizer>())]
    pub optimizer: Option<Optimizer>,
    /// Mean square error or cross-entropy [default: mse for pyranet1 to pyranet9, otherwise ce]
    #[arg(long, value_parser = parse_choice::<Loss>())]
    pub loss: Option<Loss>,
    /// Passes over the data [default: by trainer]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Stop when the training loss is this low
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    pub target_loss: Option<f64>,
    /// Stop when the validation loss has not improved for this many epochs
    #[arg(long, value_name = "N")]
    pub patience: Option<usize>,
    /// The first learning rate, or RPROP's first step; not for cg or lm
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    pub learning_rate: Option<f64>,
    /// The share of a step that the next one keeps; gdmv only [default: 0.9]
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    pub momentum: Option<f64>,
    /// Decoupled weight decay; adam only
    #[arg(long, value_name = "X", value_parser = parse_finite)]
    pub weight_decay: Option<f64>,
    /// Images in a step; adam only
    #[arg(long, value_name = "N")]
    pub batch_size: Option<usize>,
    /// Shift training images at random by up to this much; with 0 they are not scaled or rotated either; adam only
    #[arg(long, value_name = "PIXELS")]
    pub shift: Option<u16>,
    /// Mirror half of the training images; adam only [default: if a probe finds that it suits the classes, for pyranet
    /// and pyranet-small]
    #[arg(long, overrides_with = "no_flip")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flip: bool,
    /// Never mirror the training images
    #[arg(long)]
    #[serde(
        rename(serialize = "flip"),
        skip_serializing_if = "std::ops::Not::not",
        serialize_with = "serialize_negated"
    )]
    pub no_flip: bool,
    /// The share of images held out, to calibrate the confidence or to choose the epoch to keep [default: 0.2 for pyranet
    /// and pyranet-small; 0.1 for other PyraNets, if that is 100 images]
    #[arg(long, value_name = "FRACTION", value_parser = parse_finite)]
    pub validation: Option<f64>,
    /// Weight every class equally [default: false for pyranet1 to pyranet9, otherwise true]
    #[arg(long, value_name = "BOOL")]
    pub balance: Option<bool>,
    /// Hold images out, and reject about this share of known ones
    #[arg(long, value_name = "R", value_parser = parse_finite)]
    pub reject_rate: Option<f64>,
    /// Seeds the split, the starting weights, shuffles and shifts [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}
