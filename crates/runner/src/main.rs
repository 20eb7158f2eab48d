//! The `pyranet` command.

fn main() -> std::process::ExitCode {
    pyranet::run_command_line(&[])
}
