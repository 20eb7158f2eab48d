use anyhow::Result;
use pyranet_models::{Channels, Model};
use serde_json::json;

use crate::{
    cli::{Export, Global},
    console,
    output::Output,
};

pub fn run(command: &Export, global: &Global) -> Result<()> {
    let model = Model::load(&command.model)?;
    Output::claim(&command.out, command.force, &[&command.model])?
        .with_access(model.get_file_access())
        .write(&model.to_onnx()?)?;
    let (path, size) = (command.out.display().to_string(), model.get_architecture().input());
    if global.json {
        return console::print_json(&json!({ "onnx": path, "size": size }));
    }
    let channel_axis = if model.get_architecture().get_channels() == Channels::Rgb { ", 3" } else { "" };
    let other_outputs =
        if model.get_distribution().is_empty() { "" } else { ", `confidence` and `out_of_distribution`" };
    Ok(console::print(format!(
        "Wrote {path}: it takes `images`, uint8 [batch, {}, {}{channel_axis}], and gives `outputs`{other_outputs}",
        size.height, size.width
    ))?)
}
