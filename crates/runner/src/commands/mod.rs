//! A file for each command.

mod audit;
mod data;
mod detect;
mod detector;
mod eval;
mod experiment;
mod explain;
mod export;
mod faces;
mod finetune;
mod gradcheck;
mod image_input;
mod inspect;
mod patches;
mod predict;
mod session;
mod train;

use anyhow::Result;
use clap::CommandFactory;
use pyranet_train::Trainer;

use crate::{
    cli::{Cli, Command, Data, Global},
    console,
};

pub fn dispatch_command(command: Command, global: &Global, custom_trainers: &[Trainer]) -> Result<()> {
    match command {
        Command::Train(command) => train::run(&command, global),
        Command::Finetune(command) => finetune::run(&command, global),
        Command::Eval(command) => eval::run(&command, global),
        Command::Predict(command) => predict::run(&command, global),
        Command::Detect(command) => detect::run(&command, global),
        Command::Explain(command) => explain::run(&command, global),
        Command::Audit(command) => audit::run(&command, global),
        Command::Inspect(command) => inspect::run(&command, global),
        Command::Export(command) => export::run(&command, global),
        Command::Gradcheck(command) => gradcheck::run(&command, global),
        Command::Experiment(options) => experiment::run(&options, global, custom_trainers),
        Command::Data(Data::Inspect(command)) => data::inspect(&command, global),
        Command::Data(Data::Fetch(command)) => data::fetch(&command, global),
        Command::Data(Data::Patches(command)) => patches::run(&command, global),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "pyranet", &mut script);
            Ok(console::write_stdout(&script)?)
        }
    }
}
