//! Tests that span the crates: gradients on every backend, and the command line end to end.

mod adamw;
mod backends;
mod cli;
mod custom_trainer;
mod detection;
mod faces;
mod fine_tuning;
mod fused;
#[cfg(feature = "wgpu")]
mod gpu;
mod gradients;
mod input_planes;
mod model_file;
mod modules;
mod neocognitron;
mod run;
mod running_statistics;
mod support;
mod trainers;
