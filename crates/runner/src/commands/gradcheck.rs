use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use pyranet_kernels::image::resize;
use pyranet_models::{Engine, Images, Model, Network, Size, gradcheck, upload_images};
use pyranet_train::{ConfigError, Generator, TrainingConfig, create_untrained_model, memory::check_training};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::{
    backend::Compute,
    cli::{Global, Gradcheck},
    console,
    flags::{NetworkFlags, to_settings},
    table::Table,
    usage::ensure_usage,
};

const CLASS_COUNT: usize = 2;
/// In `f32`, a cell may fire in one mode and not in the other. That depends on the images, where a wrong
/// backward pass fails on all of them.
const ATTEMPT_COUNT: usize = 3;

pub fn run(command: &Gradcheck, global: &Global) -> Result<()> {
    ensure_usage!(global.compute.gradients.is_none(), "--gradients does not apply to gradcheck, which runs both modes");
    ensure_usage!(global.compute.engine.is_none(), "--engine does not apply to gradcheck, which runs the Burn modules");
    let compute = Compute::open(global.compute)?;
    let mut generator = Generator::seed_from_u64(command.seed);
    let named_file =
        command.network.model.as_deref().map(Path::new).filter(|path| path.is_file() && path.extension().is_some());
    let model = match command.file.as_deref().or(named_file) {
        Some(path) => {
            let model_flag_alone = NetworkFlags {
                model: command.network.model.clone().filter(|_| command.file.is_none()),
                ..NetworkFlags::default()
            };
            ensure_usage!(
                command.network == model_flag_alone,
                "a saved model has its own architecture, so network flags do not apply"
            );
            Model::load(path)?
        }
        None => create_random_model(&command.network, &mut generator)?,
    };
    console::print_status("Backend", format!("{} ({})", compute.backend, compute.adapter));
    console::print_status("Network", model.get_architecture());

    let (device, size) = (compute.device.clone().autodiff(), model.get_architecture().input());
    // The differences are taken in `f64`, which counts as twice the images.
    check_training(
        model.get_architecture(),
        &Engine::Burn { device: device.clone(), mode: compute.mode },
        2 * CLASS_COUNT,
    )?;
    let network = Network::from_model(&model, &device)?;
    let mut check = || {
        let (blobs, channels) = (create_blobs(size, &mut generator)?, model.get_architecture().get_channels());
        let values =
            blobs.to_channels(channels).iter().flat_map(|image| model.get_normalization().values(image)).collect();
        let mut input = upload_images(values, size, channels, &device);
        // The input planes have no hand-derived pass, and whole levels lie exactly on their kinks.
        if let Network::PyraNet(network) = &network {
            input = network.compute_input_planes(input);
        }
        anyhow::Ok(gradcheck::check(&network, input, &compute.get_f64_device(), |network, input, mode| {
            match network.with_mode(mode) {
                Network::PyraNet(network) => network.forward_planes(input),
                network => network.forward(input),
            }
        }))
    };
    let mut report = check()?;
    ensure!(
        report.manual_paths.fallback_count == 0,
        "{} layers have no kernel on the {} backend and fell back to autodiff, so there is no hand-derived gradient to check",
        report.manual_paths.fallback_count,
        compute.backend
    );
    for _ in 1..ATTEMPT_COUNT {
        if !report.passed() {
            console::print_status(
                "Note",
                "a mismatch; trying other images, in case a cell was within rounding of its threshold",
            );
            report = check()?;
        }
    }

    let milliseconds = [report.manual_time, report.autodiff_time].map(|time| time.as_secs_f64() * 1e3);
    if global.json {
        let row = |row: &gradcheck::Row| json!({ "name": row.name, "shape": row.shape, "against_autodiff": row.against_autodiff, "against_differences": row.against_differences, "passed": row.passed });
        let rows: Vec<_> = report.rows.iter().map(row).collect();
        let backend = compute.backend.to_string();
        console::print_json(
            &json!({ "passed": report.passed(), "backend": backend, "adapter": compute.adapter, "rows": rows, "manual_ms": milliseconds[0], "autodiff_ms": milliseconds[1], "manual_paths": report.manual_paths, "autodiff_paths": report.autodiff_paths }),
        )?;
    } else {
        let mut table = Table::new(["tensor", "shape", "against autodiff", "against differences", ""]);
        for row in &report.rows {
            let verdict = if row.passed { "ok" } else { "MISMATCH" };
            table.add_row([
                row.name.clone(),
                row.shape.iter().join("x"),
                format!("{:.1e}", row.against_autodiff),
                format!("{:.1e}", row.against_differences),
                verdict.into(),
            ]);
        }
        console::print_table(&table)?;
        console::print(format!(
            "Forward and backward: manual {:.2} ms ({} layers on custom operations), autodiff {:.2} ms",
            milliseconds[0], report.manual_paths.manual_count, milliseconds[1]
        ))?;
    }
    ensure!(report.passed(), "the hand-derived gradient does not match");
    Ok(())
}

/// An image of smooth random blobs for each class. A little noise leaves no area exactly flat, where
/// differences would straddle a kink.
fn create_blobs(size: Size, generator: &mut Generator) -> Result<Images> {
    let (coarse, mut pixels) = (Size::new(8, 8), Vec::new());
    for _ in 0..CLASS_COUNT {
        let levels: Vec<u8> = (0..coarse.area()).map(|_| generator.random_range(0..240)).collect();
        pixels.extend(resize(&levels, coarse, size)?.iter().map(|level| level + generator.random_range(0..16)));
    }
    Ok(Images::new(size, pixels)?)
}

fn create_random_model(flags: &NetworkFlags, generator: &mut Generator) -> Result<Model> {
    let config = TrainingConfig::from_settings(to_settings(flags))?;
    let size = config.get_size(|| Ok::<_, ConfigError>(Size::new(28, 28)))?;
    let config = config.resolve(size, CLASS_COUNT, &[])?;
    let model = create_untrained_model(&config, &create_blobs(size, generator)?, &[0, 1], generator)?;
    // Zero biases would put a ReLU whose inputs are all zero exactly on its kink.
    let biases = model.get_layout().iter().filter(|(tensor, _)| tensor.name.ends_with(".bias"));
    let mut parts = model.as_parts().clone();
    for index in biases.flat_map(|(_, range)| range) {
        parts.parameters[index] += generator.random_range(-0.02..0.02);
    }
    Ok(Model::from_parts(parts)?)
}
