//! The default network's colour, phases and confidence.

use pyranet_data::Size;
use pyranet_models::{Classifier, ImageView};
use rand::RngExt;
use serde_json::{Value, json};

use super::{Sandbox, create_noise, to_f64};
use crate::support::rng;

const SIZE: Size = Size::new(16, 16);

/// A noisy image with a 6×6 square of `colour` whose left edge is at about `left`.
fn draw_square(colour: [u8; 3], left: usize, seed: u64) -> Vec<u8> {
    let mut generator = rng(seed);
    let (top, left) = (generator.random_range(3..8), left + generator.random_range(0..2));
    let draw_pixel = |index: usize| {
        let is_inside = (top..top + 6).contains(&(index / 16)) && (left..left + 6).contains(&(index % 16));
        if is_inside { colour } else { [20, 30, 40] }.map(|level| level + generator.random_range(0..20))
    };
    (0..SIZE.area()).flat_map(draw_pixel).collect()
}

/// Writes 40 training and 10 test images for each class: its name, its square's colour and its square's position.
fn write_squares(sandbox: &Sandbox, directory: &str, classes: &[(&str, [u8; 3], usize)]) {
    for (class_index, &(class, colour, left)) in classes.iter().enumerate() {
        for number in 0..50 {
            let split = if number < 40 { "train" } else { "test" };
            let pixels = draw_square(colour, left, 100 * class_index as u64 + number);
            sandbox
                .write(format!("{directory}/{split}/{class}/{number}.ppm"), [b"P6 16 16 255\n", &pixels[..]].concat());
        }
    }
}

/// Both have the same grey level.
const EQUALLY_BRIGHT: [(&str, [u8; 3], usize); 2] = [("red", [200, 40, 40], 4), ("green", [40, 122, 40], 4)];
const LEFT_AND_RIGHT: [(&str, [u8; 3], usize); 2] = [("left", [200, 150, 40], 1), ("right", [200, 150, 40], 8)];

fn count_flagged(lines: &[Value]) -> usize {
    lines.iter().filter(|line| line["out_of_distribution"] == true).count()
}

#[test]
fn colour_is_learnt_and_grey_input_is_flagged_only_if_colour_matters() {
    let sandbox = Sandbox::new();
    for (directory, classes, needs_colour) in [("hue", EQUALLY_BRIGHT, true), ("side", LEFT_AND_RIGHT, false)] {
        write_squares(&sandbox, directory, &classes);
        let result = sandbox.run_json(&format!("train {directory} --epochs 40 --batch-size 8 --out {directory}.model"));
        assert_eq!([&result["test"]["accuracy"], &result["validation"]["accuracy"]], [1.0; 2]);
        assert_eq!(result["flip"], needs_colour, "mirroring swaps only left and right");

        let classifier = Classifier::load(sandbox.path(format!("{directory}.model"))).unwrap();
        let (class, colour, left) = classes[1];
        let pixels = draw_square(colour, left, 999);
        let image = ImageView::rgb(&pixels, SIZE).unwrap();
        let in_colour = classifier.classify_image(image).unwrap();
        assert!(in_colour.label == Some(class) && in_colour.confidence > 0.8 && !in_colour.out_of_distribution);
        let in_grey = classifier.classify(&image.convert(SIZE, Default::default()).unwrap(), SIZE).unwrap();
        assert_eq!(
            (in_grey.out_of_distribution, in_grey.confidence < 0.5),
            (needs_colour, needs_colour),
            "{in_grey:?}"
        );
        let tinted: Vec<_> = pixels.as_chunks().0.iter().flat_map(|&[_, level, _]| [level, level, level + 1]).collect();
        let in_tinted = classifier.classify_image(ImageView::rgb(&tinted, SIZE).unwrap()).unwrap();
        assert!(in_tinted.out_of_distribution || !needs_colour);

        sandbox.assert_success(&format!("finetune {directory}.model {directory}/test --epochs 2 --out tuned --force"));
        let tuned = Classifier::load(sandbox.path("tuned")).unwrap();
        let grey_pixels = image.convert(SIZE, Default::default()).unwrap();
        assert_eq!(tuned.classify(&grey_pixels, SIZE).unwrap().out_of_distribution, needs_colour);
    }
    let grey = sandbox.run_json("train hue --model pyranet-grey --epochs 40 --validation 0 --out grey");
    assert!(to_f64(&grey["test"]["accuracy"]) < 0.9);
    assert_eq!(sandbox.run_json("train side --epochs 2 --flip --out flipped")["flip"], true);
    assert_eq!(sandbox.run_json("train hue --epochs 40 --no-flip --out plain")["flip"], false);
}

#[test]
fn blank_and_noise_images_are_flagged_and_so_rejected_on_request() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("digits/train", "1358", 0..100);
    sandbox.write_digits("digits/test", "1358", 100..150);
    let size = Size::new(28, 28);
    for level in [0, 128, 255] {
        sandbox.write_image(format!("other/blank{level}.pgm"), &vec![level; size.area()], size);
        sandbox.write_image(format!("other/noise{level}.pgm"), &create_noise(size.area(), level.into()), size);
    }
    for (model, flags) in [("pyranet", ""), ("pyranet-small", "--reject-rate 0.1")] {
        let result = sandbox.run_json(&format!("train digits --model {model} --epochs 10 {flags} --out {model}"));
        assert!(to_f64(&result["test"]["out_of_distribution"]) <= 6.0, "{result}");
        let lines = sandbox.assert_success(&format!("predict {model} other --json")).lines();
        assert_eq!(count_flagged(&lines), 6);
        assert!(
            lines.iter().all(|line| to_f64(&line["confidence"]) < 0.5 && line["label"].is_null() != flags.is_empty())
        );
    }
    let rejected_count = to_f64(&sandbox.run_json("eval pyranet-small digits")["rejected"]);
    assert!((5.0..=45.0).contains(&rejected_count), "{rejected_count} of 200");
    let text = sandbox.assert_success("predict pyranet other/blank0.pgm");
    assert!(text.stderr.contains("out of distribution: other/blank0.pgm") && text.stdout.split('\t').count() == 3);

    let evaluation = sandbox.run_json("eval pyranet digits");
    let rows = evaluation["coverage"].as_array().unwrap();
    assert_eq!(rows[0], json!({ "threshold": 0.0, "coverage": 1.0, "accuracy": evaluation["accuracy"] }));
    assert!(rows.is_sorted_by(|a, b| to_f64(&a["coverage"]) >= to_f64(&b["coverage"])));
    assert!(to_f64(&evaluation["calibration_error"]) < 0.1 && evaluation["precision"].as_array().unwrap().len() == 4);
}

#[test]
fn a_class_that_fine_tuning_adds_is_no_longer_flagged() {
    let sandbox = Sandbox::new();
    write_squares(&sandbox, "old", &EQUALLY_BRIGHT);
    write_squares(&sandbox, "new", &[("white", [230; 3], 8)]);
    sandbox.assert_success("train old --epochs 40 --out before");
    sandbox.assert_success("finetune before new/train --out after");
    let count = |line: &str| count_flagged(&sandbox.assert_success(&format!("predict {line} --json")).lines());
    assert_eq!(count("before new/test"), 10);
    assert!(count("after new/test") <= 1 && count("after old/test") <= 1);
    assert_eq!(
        ["old", "new/test"].map(|data| sandbox.run_json(&format!("eval after {data}"))["accuracy"].clone()),
        [1.0; 2]
    );
}

#[test]
fn flags_select_the_input_planes() {
    let sandbox = Sandbox::new();
    write_squares(&sandbox, "hue", &EQUALLY_BRIGHT);
    sandbox.write_digits("digits", "01", 0..2);
    let inspect = |flags: &str| {
        sandbox.assert_success(&format!("train {flags} --epochs 1 --out model --force"));
        (
            sandbox.run_json("inspect model")["architecture"]["pyranet"]["input_planes"]["kinds"].clone(),
            sandbox.read("model"),
        )
    };
    assert_eq!(inspect("hue --input-planes color,spots").0, json!(["spots", "colour"]));
    assert_eq!(inspect("digits").0, json!(["orientations", "spots", "energy", "brightness", "grey"]));
    let grey = inspect("hue --model pyranet-grey");
    assert!(
        grey.0.is_null()
            && grey == inspect("hue --input-planes grey")
            && grey == inspect("hue --normalize standardize")
    );
    // These layers fit the image, and not the default grid.
    assert!(inspect("digits --layers 4:2,4:2,4:2").0.is_array());

    sandbox.assert_failure("train hue --model pyranet-small --planes 5", 2, "at least 15");
    sandbox.assert_failure("train digits --input-planes colour", 2, "does not apply to grey images");
    sandbox.assert_failure("train digits --input-planes spots --normalize none", 2, "--normalize does not apply");
    sandbox.assert_failure("train digits --input-planes spots --optimizer lm", 2, "no Jacobian");
    sandbox.assert_failure("train digits --input-planes edges", 2, "orientations");
}
