//! Value ranges and array shapes, from the flags to the model and back.

use std::fs;

use image::{ImageBuffer, Luma};
use serde_json::{Value, json};

use super::Sandbox;

/// Copies the 8-bit class directories `source` to 16-bit PNG files, with each level converted by `convert`.
fn write_16_bit_copy(sandbox: &Sandbox, source: &str, target: &str, convert: fn(u16) -> u16) {
    for class in fs::read_dir(sandbox.path(source)).unwrap().map(Result::unwrap) {
        let directory = sandbox.path(target).join(class.file_name());
        fs::create_dir_all(&directory).unwrap();
        for file in fs::read_dir(class.path()).unwrap().map(Result::unwrap) {
            let image = image::open(file.path()).unwrap().into_luma8();
            let values: Vec<_> = image.iter().map(|&level| convert(level.into())).collect();
            let copy = ImageBuffer::<Luma<u16>, _>::from_raw(image.width(), image.height(), values).unwrap();
            copy.save(directory.join(file.file_name()).with_extension("png")).unwrap();
        }
    }
}

fn convert_to_12_bits(level: u16) -> u16 {
    level << 4 | level >> 4
}

/// The directories `8`, `12` and `16` have the same digits with that many bits, and the model `m8` is trained on `8`.
fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_digits("8", "01", 0..10);
    write_16_bit_copy(&sandbox, "8", "12", convert_to_12_bits);
    write_16_bit_copy(&sandbox, "8", "16", |level| level * 257);
    sandbox.assert_success("train 8 --epochs 2 --out m8");
    sandbox
}

#[track_caller]
fn predict_outputs(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let lines = sandbox.assert_success(&format!("predict {arguments} --json")).lines();
    assert!(!lines.is_empty());
    lines.into_iter().map(|line| line["outputs"].clone()).collect()
}

#[test]
fn training_infers_the_range_and_the_model_applies_it() {
    let sandbox = create_sandbox();
    sandbox.assert_warning("train 12 --epochs 2 --out m12", "uint16 0-4095 (inferred from the data)");
    let expected_ranges = json!([{ "sample_type": "uint16", "max_value": 4095.0, "clips": false }]);
    assert_eq!(sandbox.run_json("inspect m12")["value_ranges"], expected_ranges);
    assert_eq!(sandbox.run_json("data inspect 12")["value_ranges"], expected_ranges);
    assert_eq!(sandbox.run_json("inspect m8")["value_ranges"], json!([]));
    let expected = predict_outputs(&sandbox, "m8 8");
    assert_eq!(predict_outputs(&sandbox, "m12 12"), expected);
    assert_eq!(predict_outputs(&sandbox, "m12 8"), expected);

    // Alone, these would be inferred to have 10 bits.
    write_16_bit_copy(&sandbox, "8", "dark12", |level| convert_to_12_bits(level / 5));
    write_16_bit_copy(&sandbox, "8", "dark16", |level| level / 5 * 257);
    let expected = predict_outputs(&sandbox, "m8 dark16 --max-value 65535");
    assert_eq!(predict_outputs(&sandbox, "m12 dark12"), expected);
    assert_eq!(predict_outputs(&sandbox, "m12 dark12/0/0.png"), expected[..1]);
    for line in
        ["eval m12 dark12", "finetune m12 dark12 --out tuned", "inspect m12 --image dark12/0/0.png --plot p.png"]
    {
        sandbox.assert_warning(line, "uint16 0-4095 (recorded in the model)");
    }
    sandbox.assert_failure("eval m12 16", 1, "--max-value");
}

#[test]
fn a_model_of_another_sample_type_needs_the_flag_below_15_bits() {
    let sandbox = create_sandbox();
    let expected = predict_outputs(&sandbox, "m8 8");
    assert_eq!(predict_outputs(&sandbox, "m8 16"), expected);
    assert_eq!(predict_outputs(&sandbox, "m8 12 --max-value 4095"), expected);
    assert_eq!(predict_outputs(&sandbox, "m8 12/0/0.png --max-value 4095"), expected[..1]);
    for line in ["predict m8 12", "predict m8 12/0/0.png", "eval m8 12", "inspect m8 --image 12/0/0.png --plot p.png"] {
        let output = sandbox.run(line);
        assert!(output.status == Some(1) && output.stderr.contains("--max-value, such as 4095"), "{line}\n{output:#?}");
        sandbox.assert_success(&format!("{line} --max-value 4095"));
    }
    sandbox.assert_failure("eval m8 12 --max-value 0", 2, "above 0");

    sandbox.assert_success("finetune m8 12 --out tuned");
    assert_eq!(predict_outputs(&sandbox, "tuned 12"), predict_outputs(&sandbox, "tuned 8"));
}

#[test]
fn a_separate_test_set_has_the_range_of_the_training_set() {
    let sandbox = create_sandbox();
    sandbox.write_digits("other", "01", 10..14);
    write_16_bit_copy(&sandbox, "other", "dark12", |level| level);
    let output = sandbox.assert_success("train 12 --test dark12 --epochs 1");
    assert_eq!(output.stderr.matches("uint16 0-4095 (inferred").count(), 2, "{}", output.stderr);

    sandbox.write(
        "plan.toml",
        "title = 't'\ndata = '12'\nfolds = 2\n[[study]]\ntitle = 's'\n[[study.grid]]\nepochs = [1]",
    );
    sandbox.assert_warning("experiment plan.toml --out results --max-value 5000", "uint16 0-5000 (as given)");
}

#[test]
fn shape_gives_the_channels_of_flat_rows() {
    let sandbox = Sandbox::new();
    let header = [0x0802, 2, 75].map(u32::to_be_bytes);
    sandbox.write("rows-images-idx2-ubyte", [header.as_flattened(), &[200; 150]].concat());
    sandbox.assert_failure("data inspect rows-images-idx2-ubyte", 1, "--shape 3x5x5");
    assert_eq!(sandbox.run_json("data inspect rows-images-idx2-ubyte --shape 3x5x5")["sizes"]["median"], "5x5");
    sandbox.assert_failure("data inspect rows-images-idx2-ubyte --shape 5x5x5", 2, "1, 3 or 4 channels");
}
