#![cfg(unix)]

use std::{
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use rand::RngExt;

use super::Sandbox;
use crate::support::rng;

/// Starts `line`, and waits until it has saved a state other than `old`, or has ended.
pub(super) fn start(sandbox: &Sandbox, line: &str, old: Option<&[u8]>) -> Child {
    let mut child = sandbox.create_command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    while child.try_wait().unwrap().is_none()
        && std::fs::read(sandbox.path("model.state")).ok().is_none_or(|state| Some(&state[..]) == old)
    {
        sleep(Duration::from_millis(1));
    }
    child
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]).status().unwrap().success());
}

#[test]
fn kills_at_random_moments_change_nothing() {
    let (sandbox, mut rng) = (Sandbox::new(), rng(0));
    sandbox.write_digits("digits", "358", 0..60);
    sandbox.write_digits("few", "358", 0..6);
    sandbox.write_digits("new", "0", 0..80);
    sandbox.assert_success("train digits --model pyranet-grey --epochs 20 --out source");
    for job in [
        "finetune source new --epochs 300",
        "train digits --epochs 40",
        "train digits --model pyranet-grey --epochs 1500 --flip --validation 0.2",
        "train digits --model pyranet1 --epochs 10000",
        "train few --model neocognitron --epochs 120",
    ] {
        sandbox.assert_success(&format!("{job} --out unbroken --force"));
        let (mut line, mut state) = (format!("{job} --out model --checkpoint-every 0"), None);
        for _ in 0..4 {
            let mut child = start(&sandbox, &line, state.as_deref());
            sleep(Duration::from_micros(rng.random_range(0..5000)));
            child.kill().unwrap();
            child.wait().unwrap();
            (line, state) =
                (format!("{job} --out model --checkpoint-every 0 --resume"), Some(sandbox.read("model.state")));
        }
        assert!(super::to_f64(&sandbox.run_json(&format!("{job} --out model --resume"))["resumed_from"]) >= 4.0);
        assert!(sandbox.read("model") == sandbox.read("unbroken") && !sandbox.path("model.state").exists(), "{job}");
        std::fs::remove_file(sandbox.path("model")).unwrap();
    }
}

#[test]
fn ctrl_c_prints_the_command_that_goes_on_and_changes_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("my digits", "38", 0..40);
    let job = "train 'my digits' --model pyranet1 --epochs 10000";
    sandbox.assert_failure(&format!("{job} --out model --resume"), 1, "no saved state");

    let child = start(&sandbox, &format!("{job} --out model --checkpoint-every 0"), None);
    signal(&child, "STOP");
    sandbox.assert_failure(&format!("{job} --out model --force"), 1, "another run is writing");
    signal(&child, "INT");
    signal(&child, "CONT");
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));

    sandbox.assert_failure(&format!("{job} --out model"), 1, "--resume");
    sandbox.assert_failure(&format!("{job} --out model --resume --seed 5"), 1, "seed was 0 and is now 5");
    sandbox.assert_failure(&format!("{job} --out model --resume --planes 2"), 1, "planes was 1 and is now 2");
    sandbox.assert_failure(&format!("{job} --out model --resume --include '1*'"), 1, "the training data was 80 images");
    let state = sandbox.read("model.state");
    sandbox.write("model.state", &state[..state.len() / 2]);
    sandbox.assert_failure(&format!("{job} --out model --resume"), 1, "damaged");
    sandbox.write("model.state", state);

    let printed = String::from_utf8(output.stderr).unwrap().lines().last().unwrap().replace("--checkpoint-every 0", "");
    assert!(
        Command::new("sh").args(["-c", &printed]).current_dir(sandbox.path("")).output().unwrap().status.success(),
        "{printed}"
    );
    sandbox.assert_success(&format!("{job} --out unbroken"));
    assert!(sandbox.read("model") == sandbox.read("unbroken"));
}

/// A limit on file size makes writes fail part-way, as a full disk does.
#[test]
fn a_write_that_fails_leaves_the_old_model_whole() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("two", "01", 0..4);
    sandbox.assert_success("train two --epochs 1 --out model");
    let old = sandbox.read("model");
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" train two --epochs 2 --out model --force";
    let output = Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_pyranet")])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("cannot write model"),
        "{output:?}"
    );
    assert!(sandbox.read("model") == old && sandbox.path("").read_dir().unwrap().count() == 2);
}
