//! The memory that a network takes on an engine.

use pyranet_kernels::ShapeError;
use pyranet_models::{Architecture, Engine};

use super::allocation::check_allocation;
use crate::{
    error::{Allocation, Error},
    families::get_family,
};

/// The parameters, their gradient and its partial sums, the trainer's state, the best epoch and a checkpoint.
const TRAINING_PARAMETER_COPIES: usize = 16;
/// The model, its arrangement for the kernels, and its file.
const INFERENCE_PARAMETER_COPIES: usize = 3;
/// The tensors of a layer's size that Burn holds during a forward pass, and with the autodiff graph.
const BURN_INFERENCE_TENSORS: usize = 4;
const BURN_TRAINING_TENSORS: usize = 12;

/// Checks the memory that classifying `image_count` images takes, beside the images themselves.
pub fn check_inference(architecture: &Architecture, engine: &Engine, image_count: usize) -> Result<(), Error> {
    // The kernels for faces hold the maps as bytes, and one image at a time.
    if architecture.as_faces().is_some() {
        return check_allocation(Allocation::Photographs, count_parameter_bytes(architecture)? / size_of::<f32>());
    }
    let byte_count = INFERENCE_PARAMETER_COPIES * count_parameter_bytes(architecture)?
        + estimate_pass_bytes(architecture, engine, image_count, false)?;
    check_allocation(get_family(architecture)?.get_allocation(), byte_count)
}

/// Checks the memory that training on `image_count` images takes, beside the images themselves.
pub fn check_training(architecture: &Architecture, engine: &Engine, image_count: usize) -> Result<(), Error> {
    let bytes_per_pixel = match engine.resolve_for_training(architecture).0 {
        Engine::Fused => 0,
        Engine::FusedGpu { .. } => 1,
        Engine::Burn { .. } => size_of::<f32>(),
    };
    let uploaded_bytes =
        image_count * architecture.input().area() * architecture.get_channels().count() * bytes_per_pixel;
    check_allocation(Allocation::Images, uploaded_bytes)?;
    let byte_count = uploaded_bytes
        + TRAINING_PARAMETER_COPIES * count_parameter_bytes(architecture)?
        + estimate_pass_bytes(architecture, engine, image_count, true)?;
    check_allocation(get_family(architecture)?.get_allocation(), byte_count)
}

fn count_parameter_bytes(architecture: &Architecture) -> Result<usize, ShapeError> {
    Ok(architecture.tensors()?.iter().map(|tensor| tensor.count() * size_of::<f32>()).sum())
}

fn estimate_pass_bytes(
    architecture: &Architecture,
    engine: &Engine,
    image_count: usize,
    is_training: bool,
) -> Result<usize, ShapeError> {
    if matches!(engine, Engine::Fused) {
        return get_family(architecture)?.estimate_fused_pass_bytes(image_count, is_training);
    }
    let images_per_pass = architecture.images_per_pass();
    let tensor_bytes =
        pyranet_models::MAX_TENSOR_LENGTH / images_per_pass * image_count.min(images_per_pass) * size_of::<f32>();
    Ok(tensor_bytes * if is_training { BURN_TRAINING_TENSORS } else { BURN_INFERENCE_TENSORS })
}
