//! The modules follow the conventions of `burn-nn`. This file does not import `ImageNetwork`.

use burn::{
    config::Config,
    nn::Initializer,
    tensor::{Distribution, Tensor},
};
use pyranet_models::{
    Architecture, NeocognitronConfig, Network, PyraNetConfig, Size, flat,
    layers::{DenseConfig, PyramidalConfig, SLayerConfig},
};

use crate::support::*;

const INITIALIZER: Initializer = Initializer::Constant { value: 0.5 };

fn assert_all_close<const D: usize>(tensor: Tensor<D>, expected: f64) {
    let values = flat::to_vec::<f64, D>(tensor);
    assert_close(&values, &vec![expected; values.len()], 1e-5, "initial values");
}

#[test]
fn each_config_applies_its_initializer() {
    let (device, size) = (cpu(), Size::new(16, 16));
    let dense = DenseConfig::new(3, 2).with_initializer(INITIALIZER).init(&device).unwrap();
    assert_all_close(dense.weight.val(), 0.5);
    assert_all_close(dense.bias.val(), 0.0);
    let pyramidal = PyramidalConfig::new(size, 4, 2).with_initializer(INITIALIZER).init(&device).unwrap();
    assert_all_close(pyramidal.weight.val(), 0.5);
    let pyranet = PyraNetConfig::standard(size, 2).with_initializer(INITIALIZER).init(&device).unwrap();
    assert_all_close(pyranet.pyramid[1].weight.val(), 0.5);
    assert_all_close(pyranet.dense[0].weight.val(), 0.5);

    // A template of 9 taps on 4 planes, or on 2, has unit length.
    let s_layer = SLayerConfig::new(size, 4, 3).with_initializer(INITIALIZER).init(&device).unwrap();
    assert_all_close(s_layer.weight.val(), 1.0 / 6.0);
    let neocognitron = NeocognitronConfig::compact(2).with_initializer(INITIALIZER).init(&device).unwrap();
    assert_all_close(neocognitron.s[0].weight.val(), 18.0_f64.sqrt().recip());
}

#[test]
fn the_default_initializer_has_the_range_of_the_fused_engine() {
    let config = PyraNetConfig::standard(Size::new(28, 28), 10);
    let network = config.init(&cpu()).unwrap();
    let mut maxima: Vec<f64> =
        network.pyramid.iter().map(|layer| layer.weight.val().abs().max().into_scalar()).collect();
    maxima.push(network.dense[0].weight.val().abs().max().into_scalar());
    let (layout, parameters) = (config.create_layout().unwrap(), config.initial_parameters(&mut rng(0)).unwrap());
    let bounds = ["pyramid.0.weight", "pyramid.1.weight", "dense.0.weight"].map(|name| {
        parameters[layout.get_range(name).unwrap()].iter().map(|weight| f64::from(weight.abs())).fold(0.0, f64::max)
    });
    let ratios: Vec<_> = maxima.iter().zip(bounds).map(|(maximum, bound)| maximum / bound).collect();
    assert_close(&ratios, &[1.0; 3], 0.02, "the modules' largest weight over the flat vector's");
}

#[test]
fn a_network_config_keeps_its_initializer_in_json() {
    let pyranet = PyraNetConfig::standard(Size::new(16, 16), 2).with_initializer(INITIALIZER);
    assert_eq!(PyraNetConfig::load_binary(&serde_json::to_vec(&pyranet).unwrap()).unwrap(), pyranet);
    let neocognitron = NeocognitronConfig::wide(2).with_initializer(INITIALIZER);
    assert_eq!(NeocognitronConfig::load_binary(&serde_json::to_vec(&neocognitron).unwrap()).unwrap(), neocognitron);
}

#[test]
fn a_neocognitron_preset_initialises_and_every_stage_gets_a_gradient() {
    let device = cpu().autodiff();
    for config in [NeocognitronConfig::compact(3), NeocognitronConfig::wide(3)] {
        let network = config.init(&device).unwrap();
        let architecture = Architecture::Neocognitron(config.resolve_architecture().unwrap());
        assert_eq!(flat::tensors(&network), architecture.tensors().unwrap());
        let outputs = network.forward(Tensor::random([2, 1, 57, 57], Distribution::Default, &device));
        assert_eq!(outputs.dims(), [2, 3]);
        let gradients = outputs.sum().backward();
        for layer in &network.s {
            assert!(layer.weight.grad(&gradients).unwrap().abs().max().into_scalar::<f64>() > 0.0);
        }
        assert!(Network::new(&Architecture::Neocognitron(config.architecture), &device).is_err());
    }
    for class_count in [0, usize::MAX] {
        assert!(NeocognitronConfig::compact(class_count).init(&device).is_err());
    }
}

#[test]
fn the_printed_form_has_one_short_line_for_each_layer() {
    let neocognitron = NeocognitronConfig::compact(300).init(&cpu()).unwrap().to_string();
    let pyranet = PyraNetConfig::standard(Size::new(28, 28), 10).init(&cpu()).unwrap().to_string();
    assert_eq!((neocognitron.matches("SLayer {").count(), neocognitron.matches("CLayer {").count()), (3, 3));
    assert!(
        pyranet.contains("Pyramidal {input: 28x28, output: 13x13, planes: 8, summed_planes: 1, field: 4"),
        "{pyranet}"
    );
    for text in [neocognitron, pyranet] {
        assert!(text.lines().count() < 25 && text.lines().all(|line| line.len() < 160), "{text}");
    }
}

#[test]
#[allow(deprecated, reason = "the released name must keep working")]
fn the_released_name_of_the_activation_function_still_configures_a_layer() {
    let config = DenseConfig::new(1, 1).with_activation(pyranet_models::Activation::Relu);
    assert_eq!(config.activation, pyranet_models::ActivationFunction::Relu);
}
