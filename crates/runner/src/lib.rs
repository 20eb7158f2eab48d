//! Experiments, reports and the `pyranet` command line, on top of `pyranet-train`.
//!
//! [`run_command_line`] is the whole program, which may be given trainers of your own for its plans to name.
//! [`run_experiment`] runs one plan.

mod app;
mod backend;
mod baselines;
mod box_images;
mod checkpoint_file;
mod cli;
mod commands;
mod console;
mod detection_summary;
mod experiment;
mod explanation_plot;
mod face_summary;
mod failure;
mod flags;
mod inputs;
mod interrupt;
mod lock;
mod observer;
mod output;
mod plot;
mod report;
mod sheet;
mod summary;
mod table;
mod text;
mod usage;

pub use app::{run_command_line, run_with_arguments, silence_decoder_panics};
pub use backend::{Backend, Compute, ComputeOptions, EngineKind};
pub use experiment::{ExperimentOptions, ExperimentSummary, Shard, StudySummary, run_experiment};
pub use flags::DataOptions;
pub use table::Table;

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
