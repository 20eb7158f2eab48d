//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, builder::PossibleValuesParser};
use pyranet_data::{Shape, Size, fetch::DOWNLOADS};
use pyranet_models::DetectionOptions;
use serde::Serialize;

use crate::{
    backend::ComputeOptions,
    experiment::ExperimentOptions,
    flags::{DataOptions, NetworkFlags, TrainingFlags, parse_finite, parse_max_value},
};

/// Train and run PyraNet and Neocognitron image classifiers.
#[derive(Debug, Parser)]
#[command(name = "pyranet", version, after_help = "Example:\n  pyranet train sample:digits")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Global {
    /// Print results as JSON, one object a line
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub compute: ComputeOptions,
    /// CPU threads; results do not depend on it [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Train a network on labelled images
    #[command(after_help = "Example:\n  pyranet train photos/ --flip --out photos.safetensors")]
    Train(Box<Train>),
    /// Add images or classes to a saved model, keeping the classes that it knows
    #[command(after_help = "Example:\n  pyranet finetune photos.safetensors more-photos/ --out more.safetensors")]
    Finetune(Box<Finetune>),
    /// Measure a model on labelled images
    #[command(after_help = "Example:\n  pyranet eval digits.safetensors sample:digits --report digits.html")]
    Eval(Eval),
    /// Label images, directories or data sets
    #[command(after_help = "Example:\n  pyranet predict photos.safetensors new.jpg more/")]
    Predict(Predict),
    /// Find objects or faces in whole photographs
    #[command(after_help = "Example:\n  pyranet detect builtin:face photos/ --draw boxes/")]
    Detect(Detect),
    /// Show which pixels gave an image its label
    #[command(after_help = "Example:\n  pyranet explain photos.safetensors new.jpg --plot why.png")]
    Explain(Explain),
    /// Find wrong labels, duplicates across splits, and outliers
    #[command(after_help = "Example:\n  pyranet audit photos/ --report audit.html --manifest cleaned.csv")]
    Audit(Box<Audit>),
    /// Show what a model file holds
    #[command(after_help = "Example:\n  pyranet inspect digits.safetensors --plot weights.png")]
    Inspect(Inspect),
    /// Write a model as ONNX
    #[command(after_help = "Example:\n  pyranet export digits.safetensors --out digits.onnx")]
    Export(Export),
    /// Compare hand-derived gradients with autodiff and central differences
    #[command(after_help = "Example:\n  pyranet gradcheck --model pyranet2")]
    Gradcheck(Box<Gradcheck>),
    /// Run a plan of many trainings, and write a report
    #[command(after_help = "Example:\n  pyranet experiment experiments/losses.toml --quick")]
    Experiment(ExperimentOptions),
    /// Look at, download or cut data sets
    #[command(subcommand, after_help = "Example:\n  pyranet data inspect sample:digits")]
    Data(Data),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  pyranet completions bash > pyranet.bash")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// What `train` and `finetune` share.
#[derive(Debug, Args)]
pub struct RunFlags {
    /// A directory with a subdirectory for each class, a manifest, an array file, or sample:digits; several are joined
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Images to test on afterwards [default: the data's own test split]
    #[arg(long, value_name = "DATA")]
    pub test: Option<PathBuf>,
    /// Where to save the model [default: a new name under runs/]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Also write an HTML page with curves and mistakes
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Replace existing output
    #[arg(long)]
    pub force: bool,
    /// Resume from the state saved beside --out
    #[arg(long, requires = "out")]
    pub resume: bool,
    /// Save the training state this often
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    pub checkpoint_every: u64,
    /// The share of impostors that the threshold accepts [default: the model's, or 0.01]
    #[arg(long, value_name = "R", value_parser = parse_finite, allow_negative_numbers = true, help_heading = "Faces")]
    pub false_accept_rate: Option<f64>,
    /// The images are crops of faces, so none is searched for
    #[arg(long, help_heading = "Faces")]
    pub cropped: bool,
    #[command(flatten)]
    pub training: TrainingFlags,
    #[command(flatten)]
    pub reading: DataOptions,
}

#[derive(Debug, Args)]
pub struct Train {
    #[command(flatten)]
    pub run: RunFlags,
    #[command(flatten)]
    pub network: NetworkFlags,
    /// Photographs that hold none of the objects; needed if DATA is crops
    #[arg(long, value_name = "DIR", help_heading = "Detector")]
    pub background: Option<PathBuf>,
    /// The largest rotation of an object that is trained for [default: 15]
    #[arg(long, value_name = "DEGREES", value_parser = parse_finite, help_heading = "Detector")]
    pub max_roll: Option<f64>,
}

#[derive(Debug, Args)]
#[command(mut_arg("data", |data| data.required(false).required_unless_present_any(["drop", "false_accept_rate"])))]
pub struct Finetune {
    /// The model to start from; it is never changed
    pub model: PathBuf,
    /// Layers to keep as they are, named as `inspect` prints them
    #[arg(long, value_name = "LAYERS", value_delimiter = ',')]
    pub freeze: Vec<String>,
    /// Mix in these earlier images of the model's classes, and train every layer
    #[arg(long, value_name = "DATA", group = "method")]
    pub replay: Option<PathBuf>,
    /// Train every layer on the new images alone, which may forget the old classes
    #[arg(long, group = "method")]
    pub no_replay: bool,
    /// Replace the model's classes with the data's, and train every layer
    #[arg(long, group = "method")]
    pub replace_classes: bool,
    /// Remove a class or a person; may be repeated, and needs no DATA
    #[arg(long, value_name = "NAME", conflicts_with = "replace_classes")]
    pub drop: Vec<String>,
    #[command(flatten)]
    pub run: RunFlags,
}

#[derive(Debug, Args)]
pub struct Eval {
    /// A model file, or builtin:face
    pub model: PathBuf,
    /// Labelled images, or for a detector boxes; of data with a test split, that split
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Also write an HTML page with the ROC and mistakes
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Replace an existing report
    #[arg(long, requires = "report")]
    pub force: bool,
    /// For a model of faces: the images are crops of faces, so none is searched for
    #[arg(long)]
    pub cropped: bool,
    #[command(flatten)]
    pub reading: DataOptions,
}

#[derive(Debug, Args)]
pub struct Predict {
    /// A model file
    pub model: PathBuf,
    /// Images, directories or data sets
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// For a model of faces: the images are crops of faces, so none is searched for
    #[arg(long)]
    pub cropped: bool,
    #[command(flatten)]
    pub reading: DataOptions,
}

#[derive(Debug, Args)]
pub struct Detect {
    /// A detector, builtin:face, or a model of faces, which names each one
    pub model: PathBuf,
    /// Images, directories or data sets
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,
    /// The least confidence of a box; 0 lists every candidate
    #[arg(long, value_name = "X", default_value_t = DetectionOptions::default().threshold, allow_negative_numbers = true)]
    pub threshold: f32,
    /// The shorter side of the smallest object to search for [default: the detector's; 20 for builtin:face]
    #[arg(long, value_name = "PIXELS")]
    pub min_size: Option<f32>,
    /// Write a copy of each image with its boxes drawn
    #[arg(long, value_name = "DIR")]
    pub draw: Option<PathBuf>,
    /// Write each box as an image, in a directory for each class
    #[arg(long, value_name = "DIR")]
    pub crops: Option<PathBuf>,
    /// Write into directories that are not empty, and replace files of the same name
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub reading: DataOptions,
}

#[derive(Debug, Args)]
pub struct Explain {
    /// A model file
    pub model: PathBuf,
    /// An image file, or an array's row as `predict` names it
    pub image: PathBuf,
    /// Draw the image, and each pixel's contribution to the label and the runners-up
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// How many other classes to show
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(..=50))]
    pub runners_up: u8,
    /// The layout of an array's images, such as 28x28 or 3x32x32
    #[arg(long, value_name = "HxW")]
    pub shape: Option<Shape>,
    /// The pixel value that means white [default: the file's or the model's]
    #[arg(long, value_name = "N", value_parser = parse_max_value)]
    pub max_value: Option<f64>,
    /// Replace an existing picture
    #[arg(long, requires = "plot")]
    pub force: bool,
}

#[derive(Debug, Args)]
pub struct Audit {
    /// Any data that `train` reads; it is never changed
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Also write an HTML page with the suspect images
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Also write a cleaned manifest, which `train` reads
    #[arg(long, value_name = "FILE.csv")]
    pub manifest: Option<PathBuf>,
    /// Findings with at least this confidence are left out of the manifest
    #[arg(long, value_name = "X", default_value_t = 0.9, requires = "manifest")]
    pub min_confidence: f64,
    /// Also write each image's out-of-fold probabilities, as JSON lines
    #[arg(long, value_name = "FILE")]
    pub probabilities: Option<PathBuf>,
    /// Replace existing output
    #[arg(long)]
    pub force: bool,
    /// Networks to train, each without its share of the images
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub folds: usize,
    #[command(flatten)]
    pub network: AuditNetwork,
    #[command(flatten)]
    pub reading: DataOptions,
}

/// The settings of `train` that `audit` takes.
#[derive(Debug, Args, Serialize)]
#[command(next_help_heading = "Network")]
pub struct AuditNetwork {
    /// A preset, as for `train` [default: pyranet]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Resize images to this [default: as `train` would choose]
    #[arg(long, value_name = "HxW")]
    pub size: Option<Size>,
    /// Passes over the data in each fold [default: for pyranet, a third of `train`'s]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Mirror half of the training images
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub flip: bool,
    /// Seeds the folds and their training [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

#[derive(Debug, Args)]
pub struct Inspect {
    /// A model file
    pub model: PathBuf,
    /// Draw PyraNet's weight maps, or the Neocognitron's first templates
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Draw each layer's response to this image instead
    #[arg(long, value_name = "FILE", requires = "plot")]
    pub image: Option<PathBuf>,
    /// The pixel value that means white in that image [default: the file's or the model's]
    #[arg(long, value_name = "N", requires = "image", value_parser = parse_max_value)]
    pub max_value: Option<f64>,
    /// Replace an existing picture
    #[arg(long, requires = "plot")]
    pub force: bool,
}

#[derive(Debug, Args)]
pub struct Export {
    /// A model file
    pub model: PathBuf,
    /// Where to write
    #[arg(long, value_name = "FILE.onnx")]
    pub out: PathBuf,
    /// Replace an existing file
    #[arg(long)]
    pub force: bool,
}

#[derive(Debug, Args)]
pub struct Gradcheck {
    /// A saved model to check, instead of a preset
    #[arg(value_name = "MODEL")]
    pub file: Option<PathBuf>,
    /// Seeds the weights and the images
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub network: NetworkFlags,
}

#[derive(Debug, Subcommand)]
pub enum Data {
    /// Show how data is read, and its classes, sizes, groups, duplicates and unreadable files
    #[command(after_help = "Example:\n  pyranet data inspect photos/ --plot sheet.png")]
    Inspect(DataInspect),
    /// Download a public data set
    #[command(after_help = "Example:\n  pyranet data fetch mnist && pyranet train data/mnist")]
    Fetch(DataFetch),
    /// Cut patches of a subject and of its background, such as faces and non-faces
    #[command(after_help = "Example:\n  pyranet data patches data/orl --class face --out faces.npz")]
    Patches(DataPatches),
}

#[derive(Debug, Args)]
pub struct DataInspect {
    /// Any data that `train` reads
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Draw a contact sheet of what the network will see, a row for each class
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// The network's input size [default: as `train` would choose]
    #[arg(long, value_name = "HxW")]
    pub size: Option<Size>,
    /// Replace an existing picture
    #[arg(long, requires = "plot")]
    pub force: bool,
    #[command(flatten)]
    pub reading: DataOptions,
}

#[derive(Debug, Args)]
pub struct DataFetch {
    /// The data set
    #[arg(value_parser = PossibleValuesParser::new(DOWNLOADS.map(|download| download.name)))]
    pub name: String,
    /// The directory to create [default: data/NAME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Another address that has the same files
    #[arg(long, value_name = "URL")]
    pub mirror: Option<String>,
}

#[derive(Debug, Args)]
pub struct DataPatches {
    /// Images that are centred on the subject; of data with splits, the training split
    #[arg(required = true)]
    pub data: Vec<PathBuf>,
    /// Where to write
    #[arg(long, value_name = "FILE.npz")]
    pub out: PathBuf,
    /// The name of the subject's class; the other class is `background`
    #[arg(long, value_name = "NAME", default_value = "subject")]
    pub class: String,
    /// Images without the subject [default: windows of DATA that mostly miss the subject]
    #[arg(long, value_name = "DATA")]
    pub background: Option<PathBuf>,
    /// The size of a patch
    #[arg(long, value_name = "HxW", default_value = "20x20")]
    pub size: Size,
    /// Patches in each class
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    pub count: usize,
    /// Seeds the windows
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Replace an existing file
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub reading: DataOptions,
}
