//! The model file, and the library's classifier.

use std::{fs, path::PathBuf};

use pyranet_data::{ChannelMode, DecodedImage, read_image_as};
use pyranet_models::{
    Classifier, Corruption, DetectionOptions, Detector, Error, FORMAT_VERSION, FineTuningMethod, HistoryEntry, Loss,
    Model, ModelParts, Normalization, ParseError, Size,
};
use serde_json::json;

use crate::support::*;

pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../tests/fixtures", name].iter().collect()
}

/// Every later release must open these files, whole, and give these outputs. Never regenerate a released version's.
#[test]
fn models_of_each_version_give_their_recorded_outputs() {
    for (name, version) in [("pyranet-v1", 1), ("neocognitron-v1", 1), ("pyranet-v2", 2), ("neocognitron-v2", 2)] {
        let (model, actual_version) = Model::load_with_version(fixture(&format!("{name}.safetensors"))).unwrap();
        let is_neocognitron = name.starts_with("neocognitron");
        // The version 2 models were trained on two classes and fine-tuned on the third.
        assert_eq!(
            (actual_version, model.get_classes().len(), model.iter_training_records().count()),
            (version, 3, version as usize)
        );
        assert_eq!(model.get_rejection().is_some(), is_neocognitron);
        assert_eq!(model.get_statistics().is_some(), version == 2);
        assert_eq!(model.get_training_images().is_some(), version == 2 && is_neocognitron);
        let classifier = Classifier::new(model).unwrap();
        let recorded = fs::read_to_string(fixture(&format!("{name}.jsonl"))).unwrap();
        assert_eq!(recorded.lines().count(), 3);
        for line in recorded.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()) {
            let image = pyranet_data::read_image(&fixture(line["source"].as_str().unwrap())).unwrap();
            let prediction = classifier.classify(&image.pixels, image.size).unwrap();
            assert_eq!(prediction.label, line["label"].as_str());
            assert_close(
                &prediction.outputs,
                &serde_json::from_value::<Vec<f32>>(line["outputs"].clone()).unwrap(),
                1e-4,
                name,
            );
        }
    }
}

#[test]
fn models_with_input_planes_or_faces_give_their_recorded_predictions() {
    for name in ["planes-v2", "faces-v2"] {
        let classifier = Classifier::new(load_fixture(name)).unwrap();
        let line = read_recorded_line(name);
        let prediction = classifier.classify_image(read_photograph().as_view().unwrap()).unwrap();
        assert_eq!(prediction.label, line["label"].as_str());
        assert_eq!(prediction.out_of_distribution, line["out_of_distribution"]);
        let mut expected: Vec<f32> = serde_json::from_value(line["outputs"].clone()).unwrap();
        expected.push(line["confidence"].as_f64().unwrap() as f32);
        assert_close(&[prediction.outputs, vec![prediction.confidence]].concat(), &expected, 1e-2, name);
    }
}

#[test]
fn a_detector_gives_its_recorded_box() {
    let (detector, image) = (Detector::load(fixture("detector-v2.safetensors")).unwrap(), read_photograph());
    let actual = json!(detector.detect(image.as_view().unwrap(), &DetectionOptions::default()).unwrap()[0]);
    let expected = &read_recorded_line("detector-v2")["boxes"][0];
    assert_eq!(actual["label"], expected["label"]);
    for (key, tolerance) in [("x", 0.5), ("y", 0.5), ("width", 0.5), ("height", 0.5), ("confidence", 0.01)] {
        assert!((actual[key].as_f64().unwrap() - expected[key].as_f64().unwrap()).abs() < tolerance, "{actual}");
    }
}

fn read_photograph() -> DecodedImage {
    read_image_as(&fixture("astronaut.jpg"), ChannelMode::Auto).unwrap()
}

/// What the command line printed for the fixture `name` and the photograph.
fn read_recorded_line(name: &str) -> serde_json::Value {
    serde_json::from_slice(&fs::read(fixture(&format!("{name}.jsonl"))).unwrap()).unwrap()
}

pub fn load_fixture(name: &str) -> Model {
    Model::load(fixture(&format!("{name}.safetensors"))).unwrap()
}

/// Parses `bytes` in memory, after asserting that loading them from a file has the same result.
fn parse_bytes(bytes: &[u8]) -> Result<Model, ParseError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let loaded = Model::load(&file).map_err(|error| match error {
        Error::Parse { path, cause } if path == file.path() => cause,
        error => panic!("unexpected error: {error}"),
    });
    let parsed = Model::from_bytes(bytes);
    assert!(parsed == loaded);
    parsed
}

/// The bytes of the fixture `name`, with the text `from` in its header replaced with `to`.
fn replace_in_header(name: &str, from: &str, to: &str) -> Vec<u8> {
    let bytes = fs::read(fixture(name)).unwrap();
    let (header, tensors) = bytes[8..].split_at(u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize);
    let header = str::from_utf8(header).unwrap();
    assert!(header.contains(from));
    let header = header.replace(from, to);
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), tensors].concat()
}

#[test]
fn saving_and_loading_change_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let mut parts = load_fixture("neocognitron-v2").into_parts();
    parts.classes = ["é", "\"checksum\":\"0", "a\nb"].map(String::from).to_vec();
    let model = Model::from_parts(parts).unwrap();
    model.save(directory.path().join("copy")).unwrap();
    assert!(Model::load(directory.path().join("copy")).unwrap() == model);
}

#[test]
fn the_history_of_each_version_is_typed() {
    let model = load_fixture("neocognitron-v1");
    let [HistoryEntry::Run(record)] = model.get_history() else { panic!("{:?}", model.get_history()) };
    assert_eq!((record.image_count, record.epoch_count, record.method), (30, 20, None));
    assert_eq!((record.settings.optimizer.as_str(), record.settings.reject_rate), ("adam", Some(0.15)));

    let methods: Vec<_> = load_fixture("pyranet-v2").iter_training_records().map(|record| record.method).collect();
    assert_eq!(methods, [None, Some(FineTuningMethod::FeatureReplay)]);
}

#[test]
fn history_entries_of_any_shape_survive_saving_and_loading() {
    let mut parts = load_fixture("pyranet-v1").into_parts();
    let mut record = parts.history[0].as_record().unwrap().clone();
    record.program_version = Some("1.2.3".into());
    record.data_checksum = Some("0123abcd".into());
    record.settings.seed = u64::MAX;
    let mut extended_record = json!(record);
    extended_record["note"] = json!("an additional key");
    parts.history.push(record.into());
    let other_values = [extended_record, json!({ "optimizer": 3 }), json!("text"), json!([1, 2.5]), json!(null)];
    parts.history.extend(other_values.map(HistoryEntry::Other));

    let model = parse_bytes(&Model::from_parts(parts.clone()).unwrap().to_bytes().unwrap()).unwrap();
    assert_eq!(model.get_history(), parts.history);
    assert_eq!(model.iter_training_records().count(), 2);
}

#[test]
fn inconsistent_parts_make_no_model() {
    let assert_invalid = |name: &str, expected: &str, edit: fn(&mut ModelParts)| {
        let mut parts = load_fixture(name).into_parts();
        edit(&mut parts);
        let message = Model::from_parts(parts).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    };
    assert_invalid("pyranet-v1", "not finite", |parts| parts.parameters[0] = f32::NAN);
    assert_invalid("pyranet-v1", "parameters, expected", |parts| parts.parameters.push(0.0));
    assert_invalid("pyranet-v1", "same name", |parts| parts.classes[1] = parts.classes[0].clone());
    assert_invalid("pyranet-v1", "4 classes", |parts| parts.classes.push("fourth".into()));
    assert_invalid("neocognitron-v1", "grey levels", |parts| parts.normalization = Normalization::Equalize);
    assert_invalid("pyranet-v2", "statistics.means", |parts| parts.statistics.as_mut().unwrap().means.clear());
}

#[test]
fn a_single_output_encodes_two_classes_only_under_the_mean_square() {
    let architecture = pyranet_models::PyraNetArchitecture::paper(1).unwrap();
    let size = architecture.input;
    let layout = architecture.create_layout().unwrap();
    for (bias, expected) in [(-0.5, "first"), (0.5, "second")] {
        let mut parameters = vec![0.0; layout.count_parameters()];
        parameters[layout.get_range("dense.0.bias").unwrap()].fill(bias);
        let classes = vec!["first".to_owned(), "second".to_owned()];
        let create_model = |loss| {
            Model::new(architecture.clone().into(), parameters.clone(), classes.clone(), Normalization::None, loss)
        };
        assert!(create_model(Loss::CrossEntropy).is_err());
        let classifier = Classifier::new(create_model(Loss::MeanSquare).unwrap()).unwrap();
        let prediction = classifier.classify(&vec![0; size.area()], size).unwrap();
        assert_eq!(prediction.label, Some(expected));
        assert_close(&[prediction.confidence], &[(0.5_f32.tanh() + 1.0) / 2.0], 1e-5, "confidence");
    }
}

#[test]
fn a_tensors_name_addresses_the_values_stored_under_it() {
    for name in ["pyranet-v1", "neocognitron-v1"] {
        let (model, bytes) = (load_fixture(name), fs::read(fixture(&format!("{name}.safetensors"))).unwrap());
        let (header, data) = bytes[8..].split_at(u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize);
        let mut entries: serde_json::Map<_, _> = serde_json::from_slice(header).unwrap();
        entries.remove("__metadata__");
        assert_eq!(entries.len(), model.iter_tensors().count());
        for (tensor_name, entry) in entries {
            let [start, end]: [usize; 2] = serde_json::from_value(entry["data_offsets"].clone()).unwrap();
            let expected: Vec<_> = data[start..end].as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            assert_eq!(model.get_tensor(&tensor_name), Some(&expected[..]), "{tensor_name}");
        }
        assert_eq!(model.get_tensor("dense.9.weight"), None);
    }
}

#[test]
fn parse_errors_carry_the_expected_and_actual_values() {
    let bytes = fs::read(fixture("pyranet-v1.safetensors")).unwrap();
    let length = bytes.len() as u64;
    assert_eq!(
        parse_bytes(&[&bytes[..], b"!"].concat()),
        Err(Corruption::FileLength { expected: length, actual: length + 1 }.into())
    );
    assert_eq!(parse_bytes(&bytes[..100]), Err(Corruption::TruncatedHeader.into()));
    let newer = replace_in_header("pyranet-v1.safetensors", "format_version\\\":1", "format_version\\\":99");
    assert_eq!(parse_bytes(&newer), Err(ParseError::NewerFormat { version: 99, max_version: FORMAT_VERSION }));
}

#[test]
fn any_truncation_or_bit_flip_is_rejected() {
    for name in ["pyranet-v1.safetensors", "neocognitron-v1.safetensors", "neocognitron-v2.safetensors"] {
        let bytes = fs::read(fixture(name)).unwrap();
        for offset in (0..1600).chain((1600..bytes.len()).step_by(97)) {
            let mut changed = bytes.clone();
            changed[offset] ^= 1 << (offset % 8);
            assert!(parse_bytes(&changed).is_err() && parse_bytes(&bytes[..offset]).is_err(), "{name}, byte {offset}");
        }
    }
}

#[test]
fn each_parse_error_names_its_cause() {
    let whole = fs::read(fixture("pyranet-v1.safetensors")).unwrap();
    for (bytes, cause) in [
        (whole[..whole.len() - 1].to_vec(), "truncated"),
        ([&whole[..whole.len() - 1], b"!"].concat(), "checksum"),
        (b"not a model at all".to_vec(), "not a safetensors file"),
        ([&u64::MAX.to_le_bytes()[..], b"{}"].concat(), "claims a header"),
        (replace_in_header("pyranet-v1.safetensors", "\"pyranet\":\"", "\"format\":\""), "another program"),
        (
            replace_in_header(
                "pyranet-v1.safetensors",
                "format_version\\\":1",
                &format!("format_version\\\":{}", FORMAT_VERSION + 1),
            ),
            "newer than",
        ),
        (replace_in_header("pyranet-v2.safetensors", "rank\\\":", "rank\\\":99999"), "rank"),
        (replace_in_header("pyranet-v2.safetensors", "layer_index\\\":", "layer_index\\\":7"), "layer_index"),
        (replace_in_header("pyranet-v2.safetensors", "image_counts\\\":[", "image_counts\\\":[1,"), "truncated"),
        (replace_in_header("neocognitron-v2.safetensors", "{\\\"count\\\":", "{\\\"count\\\":40000"), "truncated"),
        (replace_in_header("pyranet-v1.safetensors", "planes\\\":2", "planes\\\":4000000000"), "planes"),
        (replace_in_header("pyranet-v1.safetensors", "hidden\\\":[5]", "hidden\\\":[18446744073709551615]"), "limit"),
    ] {
        let message = parse_bytes(&bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn threads_share_a_classifier_and_buffers_may_have_any_size() {
    for name in ["pyranet-v1.safetensors", "neocognitron-v1.safetensors"] {
        let classifier = &Classifier::load(fixture(name)).unwrap();
        let classify = move |size: Size| classifier.classify(bars(size, 1, 2, &mut rng(0)).0.pixels(), size).unwrap();
        let sizes = [Size::new(1, 1), Size::new(28, 28), Size::new(480, 640), Size::new(3, 900)];
        let concurrent_results = std::thread::scope(|scope| {
            sizes.map(|size| scope.spawn(move || classify(size))).map(|thread| thread.join().unwrap())
        });
        assert_eq!(concurrent_results, sizes.map(classify));
        assert!(
            classifier.classify(&[0; 12], Size::new(2, 2)).is_err()
                && classifier.classify(&[], Size::new(0, 0)).is_err()
        );
    }
}
