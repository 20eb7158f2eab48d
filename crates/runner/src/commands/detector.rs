//! `train`, `eval` and `inspect` for a detector.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use pyranet_models::{Detector, FORMAT_VERSION};
use pyranet_train::{
    detection::{DetectionData, DetectorConfig, evaluate_detector, train_detector},
    join_truncated,
};
use serde_json::json;

use super::session::{RunOutputs, name_scored_images};
use crate::{
    cli::{Eval, Global, Inspect, Train},
    console,
    detection_summary::print_evaluation,
    flags::DataOptions,
    observer::ConsoleObserver,
    output::Output,
    report::render_detection_report,
    table::Table,
    usage::ensure_usage,
};

fn open_data(paths: &[PathBuf], reading: &DataOptions, global: &Global) -> Result<DetectionData> {
    global.compute.require_cpu_kernels("a detector")?;
    Ok(DetectionData::open(paths, reading.to_reader_options())?.with_skip_unreadable(reading.skip_unreadable))
}

pub fn train(command: &Train, config: &DetectorConfig, global: &Global) -> Result<()> {
    let flags = &command.run;
    let mut data = open_data(&flags.data, &flags.reading, global)?;
    if let Some(path) = &command.background {
        data = data.with_background(path)?;
    }
    if let Some(path) = &flags.test {
        data = data.with_test(path)?;
    }
    let outputs = RunOutputs::claim(flags, DetectorConfig::MODEL_NAME, data.list_files())?;
    let checkpoint = outputs.load_checkpoint(flags)?;
    let result = outputs.observe_run(flags, |observer| train_detector(data, config, checkpoint, observer))?;
    outputs.save_model(&result.detector.to_bytes()?)?;

    let (path, subject) = (outputs.model.path(), name_scored_images(result.scored_role));
    if let Some(page) = &outputs.page {
        page.write(render_detection_report(path, subject, &result.scores)?.as_bytes())?;
    }
    if global.json {
        let mut json = json!({
            "model": path.display().to_string(),
            "parameters": result.detector.count_parameters(),
            "seconds": result.seconds,
        });
        json[result.scored_role.to_string()] = json!(result.scores.evaluation);
        return console::print_json(&json);
    }
    print_evaluation(subject, &result.scores.evaluation)?;
    Ok(console::print(format!("Trained in {:.1} s, and saved {}", result.seconds, path.display()))?)
}

pub fn evaluate(detector: &Detector, command: &Eval, global: &Global) -> Result<()> {
    let data = open_data(&command.data, &command.reading, global)?;
    let files = data.list_files();
    let inputs = files.iter().chain([&command.model]).map(PathBuf::as_path).collect_vec();
    let page = Output::claim_if(command.report.as_ref(), command.force, &inputs)?;
    let scores = evaluate_detector(detector, &data, &mut ConsoleObserver)?;
    let name = command.data.iter().map(|path| path.display()).join(", ");
    if let Some(page) = page {
        page.write(render_detection_report(&command.model, &name, &scores)?.as_bytes())?;
    }
    if global.json { console::print_json(&scores.evaluation) } else { Ok(print_evaluation(&name, &scores.evaluation)?) }
}

pub fn inspect(command: &Inspect, global: &Global) -> Result<()> {
    ensure_usage!(command.plot.is_none(), "--plot does not apply to a detector; `detect --draw` shows its boxes");
    let detector = Detector::load(&command.model)?;
    let parts = detector.as_parts();
    if global.json {
        let mut summary = json!(parts);
        summary["format_version"] = json!(FORMAT_VERSION);
        summary["parameters"] = json!(detector.count_parameters());
        return console::print_json(&summary);
    }
    console::print(format!("Network  detector, {}; {} parameters", parts.channels, detector.count_parameters()))?;
    console::print(format!("Classes  {}: {}", parts.classes.len(), join_truncated(&parts.classes, 100)))?;
    for record in &parts.history {
        console::print(format!(
            "Trained  on {} objects, rotated by up to {} degrees; epochs {}, seed {}, data_checksum {}",
            record.objects, record.max_roll, record.epochs, record.seed, record.data_checksum
        ))?;
    }
    let mut table =
        Table::new(["classes", "min size", "stage", "window", "planes", "hidden", "threshold", "parameters"]);
    for cascade in &parts.cascades {
        for (number, stage) in (1..).zip(&cascade.stages) {
            table.add_row([
                cascade.classes.iter().map(|&class| &parts.classes[class]).join(", "),
                format!("{:.0}", cascade.min_size),
                format!("{number}"),
                stage.window.to_string(),
                stage.planes.to_string(),
                stage.hidden.to_string(),
                format!("{:.2}", stage.threshold),
                stage.parameters.len().to_string(),
            ]);
        }
    }
    Ok(console::print_table(&table)?)
}
