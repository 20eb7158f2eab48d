//! Memory limits, and names that could drive a terminal.

#![cfg(target_os = "linux")]

use serde_json::Value;

use super::Sandbox;

fn run_in_one_gib(sandbox: &Sandbox, line: &str) -> (Option<i32>, String) {
    let mut command = sandbox.create_shell_command("ulimit -v 1048576", &format!("{line} --threads 2"));
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn a_request_beyond_the_memory_limit_names_its_flag() {
    let sandbox = Sandbox::new();
    sandbox.write_idx("data/train", 200, 2, 8);
    sandbox.write("plan.toml", "title = 't'\n[[study]]\ntitle = 's'\ngrid = [{ size = '800x800' }]");
    for (line, flag) in [
        ("data inspect sample:digits --size 1000x1000", "--size"),
        ("experiment plan.toml --data sample:digits", "`size`"),
        ("train data --model pyranet-grey --size 200x200 --planes 150", "--planes"),
        ("train data --model pyranet-grey --hidden 4000,4000", "--hidden"),
        ("train data --model neocognitron --size 1000x1000", "--size"),
        ("train data --model neocognitron --radii 16,16,16", "--radii"),
        ("train sample:digits --model pyranet-grey --size 250x250 --gradients autodiff", "--size"),
    ] {
        let (status, text) = run_in_one_gib(&sandbox, line);
        assert!(status == Some(1) && text.contains("not enough memory") && text.contains(flag), "{line}: {text}");
    }
}

#[test]
fn an_image_too_large_to_decode_is_unreadable() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("data", "01", 0..2);
    sandbox.write("data/0/large.ppm", "P6 16000 16000 65535\n");
    let (status, text) = run_in_one_gib(&sandbox, "train data --epochs 0");
    assert!(status == Some(1) && text.contains("large.ppm: there is not enough memory to decode it"), "{text}");
}

#[test]
fn memory_does_not_grow_with_the_square_of_the_class_count() {
    let sandbox = Sandbox::new();
    sandbox.write_idx("data/train", 12_000, 12_000, 4);
    sandbox.write_idx("data/test", 12_000, 12_000, 4);
    let study = "[[study]]\ntitle = 's'\ngrid = [{ epochs = 0, planes = 1 }]";
    sandbox.write("plan.toml", format!("title = 't'\n{study}"));
    for line in ["train data --epochs 0 --planes 1 --out model --json", "experiment plan.toml --data data --out out"] {
        let (status, text) = run_in_one_gib(&sandbox, line);
        assert_eq!(status, Some(0), "{line}: {text}");
    }
    let results: Value = serde_json::from_str(&sandbox.read_text("out/results.json")).unwrap();
    let test = &results["runs"][0]["test"];
    let counts = test["confusion_entries"].as_array().unwrap().iter().map(|entry| entry[2].as_u64().unwrap());
    assert!(test["confusion"].is_null() && counts.sum::<u64>() == 12_000);
}

#[test]
fn control_characters_in_names_are_escaped_by_every_command() {
    const NAME: &str = "a\nFORGED\u{1b}[2J\u{9b}\u{202e}";
    let sandbox = Sandbox::new();
    sandbox.write_digits(&format!("data/{NAME}"), "0", 0..4);
    sandbox.write_digits("data/b", "1", 0..4);
    sandbox.write(format!("data/b/{NAME}.pgm"), sandbox.read("data/b/1/0.pgm"));
    sandbox.write(format!("damaged/b/{NAME}.png"), "");
    sandbox.write_digits("unknown/c", "2", 0..2);
    sandbox.write(
        "plan.toml",
        "title = 't'\nfolds = 2\n[[study]]\ntitle = 's'\ncolumns = ['recall']\ngrid = [{ model = 'knn' }]",
    );
    for line in [
        "train data --epochs 1 --out model",
        "eval model data",
        "eval model data --json",
        "eval model unknown",
        "eval model damaged",
        "predict model data damaged",
        "predict model data --json",
        "inspect model",
        "data inspect data",
        "data inspect damaged --size 8x8",
        "experiment plan.toml --data data",
        &format!("export model --out '{NAME}'"),
        &format!("inspect model '{NAME}'"),
    ] {
        let output = sandbox.run(line);
        let text = output.stdout + &output.stderr;
        assert!(text.contains("a\\nFORGED"), "{line}: {text}");
        assert!(!text.contains("\nFORGED") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{line}: {text}");
    }
    assert_eq!(sandbox.run_json("eval model data")["classes"][0], NAME.trim_end_matches('\u{202e}'));
}
