//! Trains the default network, as `pyranet train DATA --out OUT` does, and writes the same bytes.
//!
//! `cargo run --release --example train -- DATA OUT`

use std::error::Error;

use pyranet_train::{RunOptions, TrainingConfig, TrainingData, train_model};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [data_path, output_path] = &arguments[..] else { return Err("usage: train DATA OUT".into()) };

    let data = TrainingData::open(data_path).map_err(|error| error.to_string())?;
    let result = train_model(data, &TrainingConfig::default(), RunOptions::default(), &mut ())
        .map_err(|error| error.to_string())?;
    for warning in &result.warnings {
        eprintln!("warning: {warning}");
    }
    // Unlike `Model::save`, this never replaces a file.
    pyranet_models::create_atomically(output_path.as_ref(), &result.model.to_bytes()?)
        .map_err(|error| error.to_string())?;
    println!("{} accuracy: {:.2}%", result.scored_role, 100.0 * result.scores.evaluation.accuracy);
    Ok(())
}
