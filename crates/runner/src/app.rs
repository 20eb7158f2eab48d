//! From the process's arguments to its exit status.

use std::{ffi::OsString, process::ExitCode};

use anyhow::anyhow;
use clap::Parser;
use pyranet_features as _;
use pyranet_train::Trainer;

use crate::{cli::Cli, commands, console, failure, interrupt};

/// Runs the command in the process's arguments. An experiment's plan may name any of `custom_trainers` as its `optimizer`.
///
/// Call it once, from `main`: it installs signal handlers and the global thread pool.
pub fn run_command_line(custom_trainers: &[Trainer]) -> ExitCode {
    run_with_arguments(&std::env::args_os().collect::<Vec<_>>(), custom_trainers).into()
}

/// As [`run_command_line`], for `arguments` that start with the program's name. Returns the exit status.
pub fn run_with_arguments(arguments: &[OsString], custom_trainers: &[Trainer]) -> u8 {
    let Err(error) = run_command(parse_arguments(arguments), custom_trainers) else { return 0 };
    let status = failure::get_exit_status(&error);
    let prefix = if status == interrupt::STATUS { "" } else { "error: " };
    console::write_stderr(format!("{prefix}{}", failure::describe_error(&error, console::format_flag)));
    failure::list_details(&error).iter().for_each(console::write_stderr);
    status
}

fn parse_arguments(arguments: &[OsString]) -> Cli {
    Cli::try_parse_from(arguments).unwrap_or_else(|error| {
        // A usage error quotes arguments, which a shell's wildcard may have taken from file names.
        let escaped = arguments.iter().map(|argument| console::escape_text(&argument.to_string_lossy()));
        Cli::try_parse_from(escaped).err().unwrap_or(error).exit()
    })
}

/// Installs a panic hook that prints nothing for a panic in an image codec, which is reported as an unreadable file.
pub fn silence_decoder_panics() {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        if !pyranet_data::is_decoding() {
            print_panic(info);
        }
    }));
}

fn run_command(cli: Cli, custom_trainers: &[Trainer]) -> anyhow::Result<()> {
    interrupt::install()?;
    silence_decoder_panics();
    // As a member of the pool, this thread starts parallel work at once instead of waking another.
    rayon::ThreadPoolBuilder::new()
        .num_threads(cli.global.threads.map_or(0, usize::from))
        .use_current_thread()
        .build_global()
        .map_err(|cause| anyhow!("cannot start the worker threads: {cause}; lower --threads"))?;
    commands::dispatch_command(cli.command, &cli.global, custom_trainers)
}
