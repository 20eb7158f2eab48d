//! The command line, run as users run it.

mod audit;
mod data;
mod default_network;
mod detect;
mod experiment;
mod experiment_axes;
mod experiment_output;
mod explain;
mod faces;
mod files;
mod finetune;
#[cfg(all(feature = "wgpu", feature = "flex"))]
mod gpu;
mod layouts;
mod library;
mod patches;
mod pixels;
mod recalibration;
mod resources;
mod resume;
mod scores;
mod train;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use assert_cmd::{assert::Assert, cargo_bin, prelude::*};
use pyranet_data::{Options, Size, Source};
use rand::RngExt;
use serde_json::Value;

/// Long enough for an unoptimised build on software Vulkan.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(20);

/// A temporary directory to run commands in.
struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
struct CommandOutput {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl CommandOutput {
    fn new(assertion: &Assert) -> Self {
        let output = assertion.get_output();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| str::from_utf8(bytes).unwrap().to_owned());
        Self { status: output.status.code(), stdout, stderr }
    }

    fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Sandbox {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn read_text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn write_image(&self, name: impl AsRef<Path>, pixels: &[u8], size: Size) {
        self.write(name, [format!("P5 {} {} 255\n", size.width, size.height).as_bytes(), pixels].concat());
    }

    /// Writes the sample digits numbered `range` of each of `classes`, with a directory for each class.
    fn write_digits(&self, directory: &str, classes: &str, range: std::ops::Range<usize>) {
        static DIGITS: std::sync::LazyLock<pyranet_data::Dataset> = std::sync::LazyLock::new(|| {
            Source::open("sample:digits", &Options::default()).unwrap().train.load(Size::new(28, 28), &|| ()).unwrap().0
        });
        for class in classes.chars() {
            let class_images = DIGITS
                .images
                .iter()
                .zip(&DIGITS.labels)
                .filter(|&(_, &label)| DIGITS.classes[label] == class.to_string());
            for (number, (image, _)) in class_images.enumerate().take(range.end).skip(range.start) {
                self.write_image(format!("{directory}/{class}/{number}.pgm"), image, Size::new(28, 28));
            }
        }
    }

    /// Writes `PREFIX-images-idx3-ubyte` with square images of noise, and its labels, which cycle through the classes.
    fn write_idx(&self, prefix: &str, image_count: u32, class_count: u32, side: u32) {
        let pixels = create_noise((image_count * side * side) as usize, prefix.bytes().map(u64::from).sum());
        let header = [0x0803, image_count, side, side].map(u32::to_be_bytes);
        self.write(format!("{prefix}-images-idx3-ubyte"), [header.as_flattened(), &pixels].concat());
        let labels = [0x0c01, image_count].into_iter().chain((0..image_count).map(|index| index % class_count));
        self.write(format!("{prefix}-labels-idx1-ubyte"), labels.flat_map(u32::to_be_bytes).collect::<Vec<_>>());
    }

    /// The command `line`, in a process that has first run the shell command `setup`.
    #[cfg(unix)]
    fn create_shell_command(&self, setup: &str, line: &str) -> Command {
        let mut command = Command::new("sh");
        let script = format!("{setup}; exec \"$0\" {line}");
        command.args(["-c", &script]).arg(cargo_bin!("pyranet")).current_dir(self.0.path());
        command
    }

    fn create_command(&self, line: &str) -> Command {
        let mut command = Command::new(cargo_bin!("pyranet"));
        command.args(shlex::split(line).unwrap()).current_dir(self.0.path());
        command
    }

    /// Runs the command `line`, and kills it after [`COMMAND_TIMEOUT`].
    fn execute_command(&self, line: &str) -> Assert {
        assert_cmd::Command::from(self.create_command(line)).timeout(COMMAND_TIMEOUT).assert()
    }

    fn run(&self, line: &str) -> CommandOutput {
        CommandOutput::new(&self.execute_command(line))
    }

    #[track_caller]
    fn assert_success(&self, line: &str) -> CommandOutput {
        CommandOutput::new(&self.execute_command(line).success())
    }

    #[track_caller]
    fn run_json(&self, line: &str) -> Value {
        self.assert_success(&format!("{line} --json")).lines().remove(0)
    }

    #[track_caller]
    fn assert_warning(&self, line: &str, expected_text: &str) {
        let output = self.assert_success(line);
        assert!(output.stderr.contains(expected_text), "{line}\n{}", output.stderr);
    }

    /// The command must end with `status` and one error that contains `expected_text`.
    #[track_caller]
    fn assert_failure(&self, line: &str, status: i32, expected_text: &str) -> CommandOutput {
        let output = CommandOutput::new(&self.execute_command(line).code(status));
        let error = output.stderr.split("error: ").nth(1).unwrap_or_default();
        assert!(error.contains(expected_text), "{line}\n{output:#?}");
        output
    }
}

fn create_noise(len: usize, seed: u64) -> Vec<u8> {
    let mut generator = crate::support::rng(seed);
    (0..len).map(|_| generator.random()).collect()
}

#[cfg(unix)]
fn send_signal(child: &std::process::Child, name: &str) {
    Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).assert().success();
}

#[cfg(unix)]
#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = std::time::Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120, "timed out");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn to_f64(value: &Value) -> f64 {
    value.as_f64().unwrap()
}
