use std::ops::ControlFlow;

use pyranet_models::{Engine, Images, Model, ModelParts};

use crate::{
    Error, Generator, calibration::standardize_planes, config::ResolvedConfig, families::get_family,
    self_organisation::SelfOrganizer,
};

/// The network of `config` before its first gradient step, for a check or a benchmark. A family that self-organises
/// does so on `images` and their `labels`. The classes are named by their indices.
pub fn create_untrained_model(
    config: &ResolvedConfig,
    images: &Images,
    labels: &[usize],
    generator: &mut Generator,
) -> Result<Model, Error> {
    let family = get_family(&config.architecture)?;
    let class_count = labels.iter().max().map_or(0, |label| label + 1);
    let mut parts = ModelParts::new(
        config.architecture.clone(),
        family.create_initial_parameters(generator)?,
        (0..class_count).map(|class| class.to_string()).collect(),
        config.normalization,
        config.training.settings.loss,
    );
    if let Some(planes) = parts.architecture.get_input_planes_mut() {
        standardize_planes(planes, &images.to_channels(planes.get_channels()))?;
    }
    let organizer =
        SelfOrganizer { images, labels, engine: &Engine::Fused, observer: &mut |_| ControlFlow::Continue(()) };
    if let Some(organized) = family.self_organize(organizer, None)? {
        parts.architecture = organized.config.into();
        parts.parameters = organized.parameters;
    }
    Ok(Model::from_parts(parts)?)
}
