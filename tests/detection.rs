//! The detector's kernels against the Burn module, and its model file.

use burn::tensor::{DType, Tensor, TensorData};
use pyranet_kernels::detection::{WindowGrid, scan_grid};
use pyranet_models::{
    Channels, DetectionOptions, Detector, GradientMode, ImageView, Model, ParseError, PyraNet, PyraNetConfig, Size,
    detector::{ImagePyramid, Pose, Stage, StageNetwork, WindowFormat},
    flat,
};
use rand::RngExt;

use crate::{model_file::fixture, support::*};

const CLASS_COUNT: usize = 2;

/// A random stage, on the kernels and as a Burn module with autodiff.
fn create_stage(window: Size, channels: Channels) -> (StageNetwork, PyraNet) {
    let mut stage = Stage { window, planes: 3, hidden: 7, threshold: 0.0, parameters: Vec::new() };
    let architecture = stage.create_architecture(channels, CLASS_COUNT);
    stage.parameters = random_parameters(&architecture, &mut rng(1));
    let module = PyraNetConfig::from(architecture).init(&cpu().autodiff()).unwrap().with_mode(GradientMode::Autodiff);
    let module = flat::with_parameters(module, &stage.parameters);
    (StageNetwork::new(stage, channels, CLASS_COUNT).unwrap(), module)
}

fn create_pyramid(channels: Channels) -> ImagePyramid {
    let (size, mut generator) = (Size::new(50, 90), rng(2));
    let pixels: Vec<u8> = (0..size.area() * channels.count()).map(|_| generator.random()).collect();
    ImagePyramid::new(ImageView::new(&pixels, size, channels).unwrap(), channels)
}

/// The standardised windows at `poses`, each sampled by itself.
fn read_windows(pyramid: &ImagePyramid, format: WindowFormat, poses: &[Pose]) -> Vec<f32> {
    let (mut samples, mut inputs) = (vec![0.0; format.count_values()], vec![0.0; poses.len() * format.count_values()]);
    for (pose, inputs) in poses.iter().zip(inputs.chunks_mut(format.count_values())) {
        pyramid.sample(pose, format.size, &mut samples);
        format.standardize(&samples, inputs);
    }
    inputs
}

fn apply_module(module: &PyraNet, format: WindowFormat, inputs: &[f32]) -> Tensor<2> {
    let Size { height, width } = format.get_input_size();
    let data = TensorData::new(inputs.to_vec(), [inputs.len() / format.count_values(), 1, height, width]);
    module.forward(Tensor::from_data(data, (&cpu().autodiff(), DType::F32)))
}

#[test]
fn the_scan_gives_the_outputs_of_the_module_on_each_window() {
    for (window, channels) in [(Size::square(10), Channels::Grey), (Size::new(6, 14), Channels::Rgb)] {
        let ((network, module), pyramid) = (create_stage(window, channels), create_pyramid(channels));
        let (format, size) = (network.get_format(), Size::new(7, 21));
        // It overhangs the top left corner, and is not a whole number of tiles.
        let grid = WindowGrid { first: Pose::from_corner(-4.0, -3.0, 23.0, 19.0), size, format };
        let poses: Vec<_> =
            (0..size.area()).map(|index| grid.get_pose(index / size.width, index % size.width)).collect();
        let expected = apply_module(&module, format, &read_windows(&pyramid, format, &poses)).swap_dims(0, 1);
        let actual = scan_grid(&mut network.create_pass(), &pyramid, &grid);
        assert_close(&actual, &flat::to_vec::<f32, 2>(expected), 1e-3, format!("{window} in {channels}"));
    }
}

#[test]
fn a_stage_has_the_outputs_and_the_gradient_of_autodiff() {
    for channels in [Channels::Grey, Channels::Rgb] {
        let ((network, module), pyramid) = (create_stage(Size::new(8, 12), channels), create_pyramid(channels));
        let format = network.get_format();
        let create_pose =
            |index| Pose { x: 10.0 + index as f32, y: 25.0, width: 20.0, height: 15.0, roll: index as f32 };
        let inputs = read_windows(&pyramid, format, &(0..64).map(create_pose).collect::<Vec<_>>());
        let mut pass = network.create_pass();
        pass.set_inputs(&inputs);
        let outputs = pass.forward().to_vec();
        let mut gradient = vec![0.0; network.get_stage().parameters.len()];
        // The outputs are the gradient of half the sum of their squares.
        pass.backward(&outputs, &mut gradient);

        let expected = apply_module(&module, format, &inputs);
        let gradients = (expected.clone().square().sum() / 2.0).backward();
        assert_close(outputs.as_flattened(), &flat::to_vec::<f32, 2>(expected.swap_dims(0, 1)), 1e-4, "outputs");
        let expected = flat::to_vec::<f32, 1>(Tensor::cat(flat::gradients(&module, &gradients), 0));
        assert_close(&gradient, &expected, 1e-3, "gradient");
    }
}

#[test]
fn the_builtin_detector_finds_a_rotated_face_and_its_roll() {
    let (detector, image) =
        (Detector::load("builtin:face").unwrap(), pyranet_data::read_image(&fixture("astronaut.jpg")).unwrap());
    let (pyramid, options) = (ImagePyramid::new(image.as_view().unwrap(), Channels::Grey), DetectionOptions::default());
    let [upright] = detector.detect_in_pyramid(&pyramid, &options).unwrap()[..] else { panic!("expected one face") };
    assert!(upright.get_bounds().compute_overlap(&Pose::from_corner(91.0, 41.0, 42.0, 42.0)) > 0.7, "{upright:?}");
    for degrees in [-30.0_f32, 30.0] {
        let (size, pose) =
            (Size::square(160), Pose { width: 160.0, height: 160.0, roll: -degrees.to_radians(), ..upright.pose });
        let mut samples = vec![0.0; size.area()];
        pyramid.sample(&Pose { roll: pose.roll + upright.pose.roll, ..pose }, size, &mut samples);
        let face = detector.detect_in_pyramid(&ImagePyramid::from_samples(&samples, size), &options).unwrap()[0];
        assert!((face.pose.x - 80.0).hypot(face.pose.y - 80.0) < 4.0 && (face.roll - degrees).abs() < 6.0, "{face:?}");
    }
}

#[test]
fn an_image_smaller_than_the_window_has_no_boxes() {
    let (detector, options) =
        (Detector::load("builtin:face").unwrap(), DetectionOptions { threshold: 0.0, min_size: None });
    let mut generator = rng(0);
    for size in [Size::square(1), Size::new(19, 900), Size::new(900, 3)] {
        let pixels: Vec<u8> = (0..size.area()).map(|_| generator.random()).collect();
        assert_eq!(detector.detect(ImageView::grey(&pixels, size).unwrap(), &options).unwrap(), []);
    }
}

#[test]
fn a_detectors_file_is_small_exact_and_checked() {
    let detector = Detector::load("builtin:face").unwrap();
    let mut bytes = detector.to_bytes().unwrap();
    assert!(bytes.len() <= 300_000);
    assert!(Detector::from_bytes(&bytes).unwrap().as_parts() == detector.as_parts());
    assert_eq!(Model::from_bytes(&bytes).unwrap_err(), ParseError::NotClassifier);
    *bytes.last_mut().unwrap() ^= 1;
    assert!(matches!(Detector::from_bytes(&bytes), Err(ParseError::Damaged(_))));
    assert!(Detector::load(fixture("pyranet-v1.safetensors")).unwrap_err().is_wrong_kind());

    let mut parts = detector.into_parts();
    parts.cascades[0].stages[1].parameters.pop();
    assert!(Detector::from_parts(parts).unwrap_err().to_string().contains("parameters, expected"));
}
