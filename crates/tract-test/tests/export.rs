//! tract against `Classifier`, for every model family, normalisation and kind of input plane.

use std::path::Path;

use pyranet_core::{
    ActivationFunction, Architecture, Classifier, DistributionRegion, FacesArchitecture, FieldConfig, Images,
    InputPlanes, Loss, Model, NeocognitronArchitecture, Normalization, PlaneKind, PyraNetArchitecture, Size,
};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;
use strum::VariantArray;
use tract_onnx::prelude::*;

const TOLERANCE: f32 = 1e-3;
const CLASS_COUNT: usize = 3;

/// Images of noise, of low contrast, with one brighter pixel, and black.
fn create_images(architecture: &Architecture) -> Images {
    let (size, channels) = (architecture.input(), architecture.get_channels());
    let (length, mut rng) = (size.area() * channels.count(), Pcg32::seed_from_u64(1));
    let mut pixels = Vec::new();
    for levels in [0..=255, 0..=255, 100..=110, 250..=250, 0..=0] {
        pixels.extend((0..length).map(|_| rng.random_range::<u8, _>(levels.clone())));
    }
    pixels[3 * length + length / 2] = 251;
    Images::with_channels(size, channels, pixels).unwrap()
}

fn create_model(architecture: impl Into<Architecture>, normalization: Normalization, loss: Loss) -> Model {
    let (architecture, mut rng) = (architecture.into(), Pcg32::seed_from_u64(2));
    let range = if matches!(architecture, Architecture::Neocognitron(_)) { 0.1..1.0 } else { -0.5..0.5 };
    let parameter_count = architecture.create_layout().unwrap().count_parameters();
    let parameters = (0..parameter_count).map(|_| rng.random_range(range.clone())).collect();
    let classes = (0..architecture.outputs().max(2)).map(|class| class.to_string()).collect();
    Model::new(architecture, parameters, classes, normalization, loss).unwrap()
}

/// `model` with a temperature, and with a small region around each of the first two images, which the others are outside.
fn add_calibration(model: Model) -> Model {
    let images = create_images(model.get_architecture());
    let descriptors = Classifier::new(model.clone()).unwrap().compute_descriptors(&images).unwrap();
    let mut parts = model.into_parts();
    parts.temperature = Some(1.5);
    for mean in descriptors.into_iter().take(2) {
        let whitening = (0..mean.len().pow(2)).map(|index| if index % (mean.len() + 1) == 0 { 20.0 } else { 0.0 });
        parts.distribution.push(DistributionRegion { is_greyed: false, whitening: whitening.collect(), mean });
    }
    Model::from_parts(parts).unwrap()
}

/// Compares every output of the graph, with a batch axis that is still symbolic when tract optimises it.
fn assert_tract_matches(name: &str, model: Model) {
    let bytes = model.to_onnx().unwrap();
    let load_plan = || tract_onnx::onnx().model_for_read(&mut &bytes[..])?.into_optimized()?.into_runnable();
    let plan = load_plan().unwrap_or_else(|error| panic!("{name}: {error:?}"));
    let all_images = create_images(model.get_architecture());
    let has_distribution = !model.get_distribution().is_empty();
    let classifier = Classifier::new(model).unwrap();
    for images in [all_images.select(&[0]), all_images] {
        let predictions = classifier.classify_all(&images).unwrap();
        let mut expected: Vec<Vec<f32>> = vec![predictions.iter().flat_map(|row| row.outputs.clone()).collect()];
        if has_distribution {
            expected.push(predictions.iter().map(|row| row.confidence).collect());
            expected.push(predictions.iter().map(|row| row.out_of_distribution.into()).collect());
        }
        if classifier.model().get_architecture().as_faces().is_some() {
            expected.push(predictions.iter().map(|row| row.confidence).collect());
        }
        assert!(expected[0].iter().any(|output| output.abs() > 10.0 * TOLERANCE), "{name}: all outputs are near 0");

        let mut shape = vec![images.len(), images.size().height, images.size().width];
        shape.extend(Some(images.channels().count()).filter(|&count| count > 1));
        let input = Tensor::from_shape(&shape, images.pixels()).unwrap();
        let outputs = plan.run(tvec![input.into()]).unwrap_or_else(|error| panic!("{name}: {error:?}"));
        assert_eq!(outputs.len(), expected.len(), "{name}");
        for (output_index, (output, expected)) in outputs.iter().zip(expected).enumerate() {
            let output = output.cast_to::<f32>().unwrap();
            let actual: Vec<f32> = output.to_plain_array_view().unwrap().iter().copied().collect();
            let is_close = |(actual, expected): (&f32, &f32)| (actual - expected).abs() < TOLERANCE;
            assert!(
                actual.len() == expected.len() && actual.iter().zip(&expected).all(is_close),
                "{name}: output {output_index} is {actual:?}, expected {expected:?}"
            );
        }
    }
}

#[test]
fn tract_matches_every_normalization() {
    // Fewer pixels than grey levels, and more.
    for size in [Size::new(8, 9), Size::new(24, 20)] {
        for &normalization in Normalization::VARIANTS {
            let model =
                create_model(PyraNetArchitecture::standard(size, CLASS_COUNT), normalization, Loss::CrossEntropy);
            assert_tract_matches(&format!("{normalization} at {size}"), model);
        }
    }
}

#[test]
fn tract_matches_the_papers_network_and_every_activation() {
    let model = create_model(PyraNetArchitecture::paper(2).unwrap(), Normalization::Equalize, Loss::MeanSquare);
    assert_tract_matches("pyranet2", model);
    for &activation in ActivationFunction::VARIANTS {
        let layers: Vec<FieldConfig> = ["5x3:0x1", "2:1"].map(|layer| layer.parse().unwrap()).into();
        let architecture = PyraNetArchitecture::new(Size::new(15, 12), layers, CLASS_COUNT);
        let architecture = architecture.with_planes(3).with_hidden(vec![5]).with_activation(activation);
        assert_tract_matches(
            &activation.to_string(),
            create_model(architecture, Normalization::None, Loss::MeanSquare),
        );
    }
}

fn create_plane_architecture(kinds: &[PlaneKind]) -> PyraNetArchitecture {
    let size = Size::new(17, 21);
    let mut planes = InputPlanes { cell: 2, ..InputPlanes::new(kinds.to_vec(), size) };
    for &kind in kinds.iter().filter(|kind| matches!(kind, PlaneKind::Brightness | PlaneKind::Colour)) {
        let range = planes.find_planes(kind);
        planes.means[range.clone()].fill(10.0);
        planes.deviations[range].fill(50.0);
    }
    PyraNetArchitecture::for_input_planes(size, planes, CLASS_COUNT).with_planes(16)
}

#[test]
fn tract_matches_each_kind_of_input_plane() {
    for &kind in PlaneKind::VARIANTS {
        let model = create_model(create_plane_architecture(&[kind]), Normalization::Unit, Loss::CrossEntropy);
        assert_tract_matches(&kind.to_string(), model);
    }
}

#[test]
fn tract_matches_confidence_and_the_out_of_distribution_flag() {
    for (sums_input_planes, loss) in [(true, Loss::CrossEntropy), (false, Loss::MeanSquare)] {
        let architecture = PyraNetArchitecture { sums_input_planes, ..create_plane_architecture(PlaneKind::VARIANTS) };
        let model = add_calibration(create_model(architecture, Normalization::Unit, loss));
        let (classifier, images) = (Classifier::new(model.clone()).unwrap(), create_images(model.get_architecture()));
        let flags: Vec<_> =
            classifier.classify_all(&images).unwrap().iter().map(|row| row.out_of_distribution).collect();
        assert_eq!(flags, [false, false, true, true, true]);
        assert_tract_matches(&format!("all planes, {loss}"), model);
    }
}

#[test]
fn tract_matches_every_neocognitron_preset() {
    for (name, mut architecture) in [
        ("compact", NeocognitronArchitecture::compact(CLASS_COUNT)),
        ("wide", NeocognitronArchitecture::wide(CLASS_COUNT)),
        ("paper", NeocognitronArchitecture::paper(CLASS_COUNT)),
    ] {
        architecture.labels = vec![0, 1, 2, 1];
        for stage in &mut architecture.stages {
            stage.planes = architecture.labels.len();
        }
        assert_tract_matches(name, create_model(architecture, Normalization::Unit, Loss::CrossEntropy));
    }
}

#[test]
fn tract_matches_a_model_of_faces() {
    let (mut parts, mut rng) = (Model::create_face_features().unwrap().into_parts(), Pcg32::seed_from_u64(3));
    let architecture = FacesArchitecture { labels: vec![1, 0, 1], classes: 2, ..FacesArchitecture::default() };
    let value_count = architecture.labels.len() * architecture.geometry().unwrap().count_map_values();
    parts.parameters.extend((0..value_count).map(|_| f32::from(rng.random_range::<i8, _>(-127..=127))));
    parts.classes = vec!["ann".into(), "bob".into()];
    parts.architecture = Architecture::Faces(architecture);
    assert_tract_matches("faces", Model::from_parts(parts).unwrap());
}

#[test]
fn tract_matches_the_trained_fixtures() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures");
    for name in ["pyranet-v1", "pyranet-v2", "neocognitron-v1", "neocognitron-v2"] {
        assert_tract_matches(name, Model::load(directory.join(format!("{name}.safetensors"))).unwrap());
    }
}
