//! The objective of a built-in network.

use pyranet_kernels::{ensure_shape, image::Examples};
use pyranet_models::{Architecture, Engine, Network, loss::TrainingLoss};

use super::{module::ModuleObjective, objective::Objective};
use crate::{Error, families::get_family};

/// The objective of a network of any family on `engine`. Without `mini_batches`, the fused engine rearranges
/// the examples once for the quickest passes over all of them.
pub fn for_network(
    architecture: &Architecture,
    engine: &Engine,
    examples: Examples,
    loss: impl Into<TrainingLoss>,
    mini_batches: bool,
) -> Result<Box<dyn Objective>, Error> {
    let (size, input) = (examples.images().size(), architecture.input());
    ensure_shape!(size == input, "the images are {size}, but the network takes {input}");
    let (channels, expected) = (examples.images().channels(), architecture.get_channels());
    ensure_shape!(channels == expected, "the images are {channels}, but the network takes {expected}");
    let loss = loss.into();
    ensure_shape!((0.0..1.0).contains(&loss.dropout), "dropout must be at least 0 and below 1, not {}", loss.dropout);
    loss.loss.check_outputs(architecture.outputs(), examples.classes())?;
    let family = get_family(architecture)?;
    let logit_scale = family.get_logit_scale(loss.loss)?;
    let (engine, _) = engine.resolve_for_training(architecture);
    let Some((device, mode)) = engine.get_module_settings() else {
        return Ok(family.create_fused_objective(examples, loss, mini_batches)?);
    };
    let create_modules = {
        let (architecture, device) = (architecture.clone(), device.clone().autodiff());
        move |examples: &Examples| -> Result<Box<dyn Objective>, Error> {
            let network = Network::new(&architecture, &device)?.with_dropout(loss.dropout)?.with_mode(mode);
            let objective = ModuleObjective::new(network, examples, loss)?;
            Ok(Box::new(objective.with_images_per_pass(architecture.images_per_pass()).with_logit_scale(logit_scale)))
        }
    };
    #[cfg(feature = "wgpu")]
    if let (Engine::FusedGpu { .. }, Some(config)) = (&engine, family.create_gpu_config(loss)) {
        let objective = super::gpu::GpuObjective::new(config, &examples, &device)?;
        return Ok(Box::new(objective.with_modules(move || create_modules(&examples).ok())));
    }
    create_modules(&examples)
}
