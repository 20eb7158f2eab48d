//! No command loses a file or a failure status, or leaves a temporary file.

use std::{fs, process::Stdio};

use super::Sandbox;

const PLAN: &str = "title = 't'\nfolds = 2\n[[study]]\ntitle = 's'\ngrid = [{ model = 'pyranet1', epochs = [1] }]";

#[test]
fn no_output_replaces_an_input() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..3);
    sandbox.write_digits("other/train", "01", 3..5);
    sandbox.write_digits("other/test", "01", 5..7);
    sandbox.write("results.csv", "path,label\ndata/0/0.pgm,0\ndata/0/1.pgm,0\ndata/1/0.pgm,1\ndata/1/1.pgm,1\n");
    sandbox.write_idx("set/train", 4, 2, 8);
    sandbox.write("plan.toml", PLAN);
    sandbox.write("plans/report.html", PLAN);
    sandbox.assert_success("train data --epochs 1 --out model.state");
    for (command, input) in [
        ("train data --out data/1/2.pgm", "data/1/2.pgm"),
        ("train data --out new --report data/0/../0/1.pgm", "data/0/1.pgm"),
        ("train data --test other --out other/test/0/5.pgm", "other/test/0/5.pgm"),
        ("train data --test other --out other/train/0/3.pgm", "other/train/0/3.pgm"),
        ("train results.csv --out data/0/0.pgm", "data/0/0.pgm"),
        ("train set --out set/train-labels-idx1-ubyte", "set/train-labels-idx1-ubyte"),
        ("finetune model.state data --out model", "model.state"),
        ("eval model.state results.csv --report data/1/1.pgm", "data/1/1.pgm"),
        ("data inspect data --plot data/0/2.pgm", "data/0/2.pgm"),
        ("inspect model.state --image data/0/2.pgm --plot data/0/2.pgm", "data/0/2.pgm"),
        ("export model.state --out ./model.state", "model.state"),
        ("experiment plan.toml --data results.csv --out .", "results.csv"),
        ("experiment plans/report.html --data data --out plans", "plans/report.html"),
    ] {
        let original = sandbox.read(input);
        sandbox.assert_failure(&format!("{command} --force"), 1, "is an input of this command");
        assert!(sandbox.read(input) == original, "{command}");
    }
}

#[test]
fn a_plan_replaces_only_results_that_it_repeats() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..4);
    let command = "experiment plan.toml --data data --out out";
    sandbox.write("plan.toml", format!("seeds = [0, 1]\n{PLAN}"));
    sandbox.assert_success(command);
    let original = sandbox.read("out/results.csv");
    for other_plan in [PLAN.to_owned(), format!("seeds = [0, 1]\n{}", PLAN.replace("[1]", "[2]"))] {
        sandbox.write("plan.toml", other_plan);
        sandbox.assert_failure(command, 1, "another plan");
        assert!(sandbox.read("out/results.csv") == original);
    }
    sandbox.write("plan.toml", format!("seeds = [0, 1]\n{}", PLAN.replace("[1]", "[1, 2]")));
    sandbox.assert_warning(command, "4 done now, of 8");
}

#[test]
fn correcting_a_failed_row_needs_no_force() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..4);
    let command = "experiment plan.toml --data data --out out";
    sandbox.write("plan.toml", PLAN.replace("[1]", "1, layers = ['4:2', '40:2']"));
    sandbox.assert_failure(command, 1, "2 runs failed");
    sandbox.write("plan.toml", PLAN.replace("[1]", "1, layers = ['4:2', '5:2']"));
    sandbox.assert_warning(command, "2 done now, of 4");
}

#[test]
fn two_outputs_of_one_command_may_not_share_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..2);
    for report in ["./model", "model.state"] {
        sandbox.assert_failure(&format!("train data --out model --report {report}"), 1, "two outputs");
    }
}

#[test]
fn a_closed_pipe_keeps_the_failure_status() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..4);
    sandbox.assert_success("train data --epochs 1 --out model");
    sandbox.write("cut.png", b"\x89PNG\r\n\x1a\n");
    sandbox.write("plan.toml", PLAN.replace("epochs = [1]", "layers = '40:2'"));
    for line in ["predict model cut.png data", "predict model data missing.png", "experiment plan.toml --data data"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.create_command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {output:?}");
    }
}

#[test]
fn a_plot_has_the_format_of_its_extension() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..2);
    sandbox.assert_success("train data --epochs 0 --out model");
    for command in ["inspect model", "data inspect data"] {
        for (name, signature) in [
            ("plot.JPG", &b"\xff\xd8"[..]),
            ("plot.bmp", b"BM"),
            ("plot.gif", b"GIF"),
            ("plot.webp", b"RIFF"),
            ("plot.tif", b"II"),
            ("plot.pgm", b"P5"),
            ("plot.ppm", b"P6"),
            ("plot", b"\x89PNG"),
        ] {
            sandbox.assert_success(&format!("{command} --plot {name} --force"));
            let bytes = sandbox.read(name);
            assert!(bytes.starts_with(signature) && image::load_from_memory(&bytes).is_ok(), "{command}: {name}");
        }
        sandbox.assert_failure(&format!("{command} --plot plot.svg"), 2, "cannot write .svg files");
        assert!(!fs::exists(sandbox.path("plot.svg")).unwrap());
    }
}

#[cfg(unix)]
mod unix {
    use std::{net::TcpListener, os::unix::fs::PermissionsExt, process::Child};

    use super::*;
    use crate::cli::{send_signal, wait_until};

    const LONG_TRAINING: &str = "train data --model pyranet1 --epochs 100000000 --checkpoint-every 0";

    fn list_names(sandbox: &Sandbox, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(sandbox.path(directory)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn spawn(sandbox: &Sandbox, line: &str) -> Child {
        sandbox
            .create_command(line)
            .env("TMPDIR", sandbox.path("tmp"))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    #[test]
    fn a_replaced_file_keeps_its_mode() {
        let sandbox = Sandbox::new();
        sandbox.write_digits("data", "01", 0..4);
        sandbox.write("plan.toml", PLAN);
        sandbox.assert_success("train data --epochs 0 --out model");
        for (command, output, mode) in [
            ("export model --out model.onnx", "model.onnx", 0o640),
            ("eval model data --report page.html", "page.html", 0o666),
            ("inspect model --plot weights.png", "weights.png", 0o400),
            ("experiment plan.toml --data data --out out", "out/results.csv", 0o660),
        ] {
            sandbox.write(output, "old");
            fs::set_permissions(sandbox.path(output), fs::Permissions::from_mode(mode)).unwrap();
            sandbox.assert_success(&format!("{command} --force"));
            assert!(sandbox.read(output) != b"old");
            assert_eq!(sandbox.path(output).metadata().unwrap().permissions().mode() & 0o777, mode, "{command}");
        }
    }

    #[test]
    fn a_link_does_not_hide_an_input() {
        let sandbox = Sandbox::new();
        sandbox.write_digits("data", "01", 0..2);
        sandbox.write_digits("store", "1", 2..3);
        std::os::unix::fs::symlink("../../store/1/2.pgm", sandbox.path("data/1/link.pgm")).unwrap();
        sandbox.assert_failure("train data --out store/1/2.pgm --force", 1, "is an input");
    }

    #[test]
    fn a_file_that_appears_during_a_run_is_kept_and_so_is_the_output() {
        for (flags, name, fallback_name) in
            [("", "m.st", "m-1.st"), ("--force", "m.st", "m-1.st"), ("--report page.html", "page.html", "page-1.html")]
        {
            let sandbox = Sandbox::new();
            sandbox.write_digits("data", "38", 0..40);
            let child = spawn(&sandbox, &format!("train data --model pyranet1 --epochs 20000 --out m.st {flags}"));
            wait_until(|| sandbox.path("m.st.state.pyranet-lock").exists());
            sandbox.write(name, "other");
            let output = child.wait_with_output().unwrap();
            assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(fallback_name));
            assert!(sandbox.read_text(name) == "other" && sandbox.read(fallback_name).len() > 1000, "{flags}");
        }
    }

    #[test]
    fn a_second_experiment_is_refused_while_the_first_runs_and_no_lock_file_stays() {
        let sandbox = Sandbox::new();
        sandbox.write_digits("data", "38", 0..10);
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox.write("long.toml", PLAN.replace("[1]", "100000000, optimizer = 'gd'"));
        sandbox.write("short.toml", PLAN);
        let mut child = spawn(&sandbox, "experiment long.toml --data data --out out");
        wait_until(|| !list_names(&sandbox, "tmp").is_empty());
        let second = sandbox.run("experiment short.toml --data data --out out --force");
        send_signal(&child, "TERM");
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(second.status == Some(1) && second.stderr.contains("another run is writing"), "{second:?}");
        assert_eq!((list_names(&sandbox, "out"), list_names(&sandbox, "tmp")), (vec!["runs".to_owned()], vec![]));
    }

    /// Solving for all 3,000 classes takes many times the timeout of `wait_until`.
    #[test]
    fn one_signal_stops_an_svm_between_classes() {
        let sandbox = Sandbox::new();
        sandbox.write_idx("data/train", 3000, 3000, 8);
        sandbox.write_idx("data/test", 10, 10, 8);
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox.write(
            "plan.toml",
            "title = 't'\n[[study]]\ntitle = 's'\ngrid = [{ model = 'svm', penalty = 1, gamma = 1 }]",
        );
        let mut child = spawn(&sandbox, "experiment plan.toml --data data --out out");
        wait_until(|| !list_names(&sandbox, "tmp").is_empty());
        send_signal(&child, "TERM");
        wait_until(|| child.try_wait().unwrap().is_some());
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(list_names(&sandbox, "out/runs").is_empty());
    }

    /// With `--checkpoint-every 0` the process is nearly always writing a temporary file.
    #[test]
    fn two_signals_leave_no_temporary_file() {
        let sandbox = Sandbox::new();
        sandbox.write_digits("data", "38", 0..10);
        for _ in 0..8 {
            let mut child = spawn(&sandbox, &format!("{LONG_TRAINING} --optimizer gd --out model"));
            wait_until(|| sandbox.path("model.state").exists());
            for signal in ["STOP", "TERM", "INT", "CONT"] {
                send_signal(&child, signal);
            }
            assert_eq!(child.wait().unwrap().code(), Some(130));
            assert_eq!(list_names(&sandbox, ""), ["data", "model.state"]);
            fs::remove_file(sandbox.path("model.state")).unwrap();
        }
    }

    #[test]
    fn an_interrupted_download_leaves_nothing() {
        let (sandbox, server) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let mut command =
            sandbox.create_command(&format!("data fetch mnist --mirror http://{}", server.local_addr().unwrap()));
        let mut child = command.env("NO_PROXY", "127.0.0.1").stderr(Stdio::null()).spawn().unwrap();
        // The server never answers.
        wait_until(|| !list_names(&sandbox, "").is_empty());
        send_signal(&child, "TERM");
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(list_names(&sandbox, "").is_empty());
    }

    #[test]
    fn the_file_size_limit_leaves_no_temporary_file() {
        let sandbox = Sandbox::new();
        sandbox.write_digits("data", "01", 0..4);
        let output = sandbox.create_shell_command("ulimit -f 8", "train data --epochs 1 --out model").output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_eq!(list_names(&sandbox, ""), ["data"]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn an_ignored_termination_signal_stays_ignored() {
        for signal in ["HUP", "TERM"] {
            let sandbox = Sandbox::new();
            sandbox.write_digits("data", "38", 0..10);
            let line = format!("{LONG_TRAINING} --optimizer gd --out model");
            let mut command = sandbox.create_shell_command(&format!("trap '' {signal}"), &line);
            let mut child = command.stderr(Stdio::null()).spawn().unwrap();
            wait_until(|| sandbox.path("model.state").exists());
            send_signal(&child, signal);
            // A run that took the signal would save at most twice more.
            for _ in 0..10 {
                let state = sandbox.read("model.state");
                wait_until(|| sandbox.read("model.state") != state || child.try_wait().unwrap().is_some());
            }
            assert_eq!(child.try_wait().unwrap(), None, "{signal}");
            send_signal(&child, "INT");
            assert_eq!(child.wait().unwrap().code(), Some(130));
        }
    }
}
