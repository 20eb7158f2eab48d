use std::path::Path;

use anyhow::{Context, Result};
use burn::tensor::Tensor;
use itertools::Itertools;
use pyranet_data::{Listing, read_image};
use pyranet_models::{Architecture, Model, Network, Size, TensorInfo, find_main_face, flat, upload_images};
use pyranet_train::join_truncated;
use serde_json::json;

use super::image_input::load_image;
use crate::{
    backend::Compute,
    cli::{Global, Inspect},
    console,
    plot::Plot,
    sheet::{Band, Sheet},
    table::Table,
};

pub fn run(command: &Inspect, global: &Global) -> Result<()> {
    let (model, format_version) = match Model::load_with_version(&command.model) {
        Err(error) if error.is_wrong_kind() => return super::detector::inspect(command, global),
        result => result?,
    };
    let inputs: Vec<_> = [Some(&*command.model), command.image.as_deref()].into_iter().flatten().collect();
    if let Some(plot) = Plot::claim_if(command.plot.as_ref(), command.force, &inputs)? {
        let bands = command
            .image
            .as_ref()
            .map_or_else(|| draw_weights(&model), |image| draw_responses(&model, image, command.max_value, global))?;
        plot.write(&Sheet(bands))?;
    }

    let tensors = model.get_architecture().tensors()?;
    let layers = tensors.chunk_by(|a, b| a.layer() == b.layer());
    let count = |tensors: &[TensorInfo]| tensors.iter().map(TensorInfo::count).sum::<usize>();
    if global.json {
        let shapes = |tensors: &[TensorInfo]| {
            tensors.iter().map(|tensor| (tensor.name.clone(), json!(tensor.shape))).collect::<serde_json::Map<_, _>>()
        };
        let layers: Vec<_> = layers.map(|tensors| json!({ "name": tensors[0].layer(), "parameters": count(tensors), "tensors": shapes(tensors) })).collect();
        let mut summary = json!(model);
        (summary["format_version"], summary["parameters"], summary["layers"]) =
            (json!(format_version), json!(model.get_parameters().len()), json!(layers));
        return console::print_json(&summary);
    }

    let mut table = Table::new([
        "layer",
        "weight",
        if matches!(model.get_architecture(), Architecture::PyraNet(_)) { "bias" } else { "gain" },
        "parameters",
    ]);
    for tensors in layers {
        let shapes = tensors.iter().map(|tensor| tensor.shape.iter().join("x")).pad_using(2, |_| "-".into());
        table.add_row([tensors[0].layer().to_owned()].into_iter().chain(shapes).chain([count(tensors).to_string()]));
    }
    let mut lines = vec![
        ("Network", model.get_architecture().to_string()),
        ("Input", describe_input(&model)),
        ("Classes", format!("{}: {}", model.get_classes().len(), join_truncated(model.get_classes(), 100))),
    ];
    if !model.get_value_ranges().is_empty() {
        lines.push(("Values", model.get_value_ranges().iter().join(", ")));
    }
    lines.extend(model.get_rejection().map(|rule| {
        (
            "Reject",
            format!(
                "below {:.4}, set for a rate of {}{}",
                rule.threshold,
                rule.rate,
                if rule.stale { "; stale" } else { "" }
            ),
        )
    }));
    if !model.get_distribution().is_empty() {
        let temperature = model.get_temperature();
        lines.push((
            "Output",
            format!("softmax temperature {temperature:.3}; flags images that are out of distribution"),
        ));
    }
    let statistics = match model.get_statistics() {
        Some(statistics) => {
            let image_count: u64 = statistics.image_counts.iter().copied().map(u64::from).sum();
            format!("feature statistics of {image_count} images")
        }
        None => "no feature statistics".into(),
    };
    lines.push(("File", format!("format version {format_version}, {statistics}")));
    for entry in model.get_history() {
        let serde_json::Value::Object(record) = json!(entry) else { continue };
        let given_values =
            record.iter().filter(|(_, value)| !value.is_null() && **value != json!([]) && **value != json!(false));
        lines.push((
            "Trained",
            given_values.map(|(key, value)| format!("{key} {}", value.to_string().replace('"', ""))).join(", "),
        ));
    }
    lines.into_iter().try_for_each(|(topic, line)| console::print(format!("{topic:<9}{line}")))?;
    Ok(console::print_table(&table)?)
}

fn describe_input(model: &Model) -> String {
    let architecture = model.get_architecture();
    let preprocessing = match architecture.get_input_planes() {
        Some(planes) => format!("input planes {0} over cells of {1}x{1}", planes.kinds.iter().join(","), planes.cell),
        None => format!("normalisation `{}`", model.get_normalization()),
    };
    format!("{}, resized to {}, {preprocessing}", architecture.get_channels(), architecture.input())
}

/// A band for each pyramidal layer's weights, or one of the first S-layer's templates as on-centre
/// less off-centre.
fn draw_weights(model: &Model) -> Result<Vec<Band>> {
    let tensors = model.iter_tensors().collect::<Vec<_>>();
    let window = match model.get_architecture() {
        Architecture::Neocognitron(config) => config.geometry()?.stages.swap_remove(0).s_cells.window,
        Architecture::Faces(config) => config.geometry()?.feature_cells.window,
        Architecture::PyraNet(_) => {
            let maps = tensors
                .iter()
                .filter(|(tensor, _)| tensor.name.starts_with("pyramid") && tensor.name.ends_with("weight"));
            return Ok(maps
                .map(|(tensor, values)| Band::signed(Size::new(tensor.shape[1], tensor.shape[2]), values))
                .collect());
        }
    };
    let differences: Vec<_> = tensors[0].1.as_chunks().0.iter().map(|[on, off]| on - off).collect();
    let maps = window.expand_templates(&differences, 1);
    Ok(vec![Band::signed(window.side, &maps)])
}

/// The resized image, then a band for each layer's planes.
fn draw_responses(model: &Model, image: &Path, max_value: Option<f64>, global: &Global) -> Result<Vec<Band>> {
    let (compute, size) = (Compute::open_and_print(global.compute)?, model.get_architecture().input());
    let channels = model.get_architecture().get_channels();
    let data = load_image(model, Listing::of_files([image.into()]), max_value)?;
    pyranet_train::memory::check_inference(model.get_architecture(), &compute.engine, 1)?;
    let pixels = match model.get_architecture().as_faces().filter(|faces| !faces.is_cropped) {
        Some(faces) => {
            let face = find_main_face(read_image(image)?.as_view()?, faces)?;
            face.with_context(|| format!("no face was found in {}", image.display()))?.pixels
        }
        None => data.images.into_pixels(),
    };
    let input = upload_images(model.get_normalization().values(&pixels), size, channels, &compute.device);
    let mut bands = vec![Band::image(size, channels, &pixels)];
    let mut draw = |planes: &Tensor<4>| {
        bands.push(Band::signed(Size::new(planes.dims()[2], planes.dims()[3]), &flat::to_vec(planes.clone())))
    };
    match Network::from_model(model, &compute.device)?.with_mode(compute.mode) {
        Network::PyraNet(network) => network.compute_responses(input).iter().for_each(draw),
        Network::Faces(network) => draw(&network.compute_maps(input)),
        Network::Neocognitron(network) => drop(network.run_layers(input, &mut draw)),
    }
    Ok(bands)
}
