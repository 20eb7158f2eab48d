//! The six convolutional networks of the PyraNet paper's Table VII, after LeNet-5.

use burn::{
    module::{Module, Param},
    tensor::{
        Device, Tensor, TensorData,
        activation::sigmoid,
        module::{avg_pool2d, conv2d},
        ops::{AvgPoolOptions, ConvOptions},
    },
};
use pyranet_models::{ImageNetwork, Size};
use pyranet_train::Generator;
use rand::RngExt;

/// One row of Table VII.
#[derive(Debug, Clone, Copy)]
pub struct CnnConfig {
    pub input: Size,
    /// Feature maps in C1, C3 and C5.
    maps: [usize; 3],
    /// The side of C3's masks.
    mask: usize,
    /// Connections from S2 to C3 and from S4 to C5. These counts give the printed numbers of parameters.
    connections: [usize; 2],
}

impl CnnConfig {
    /// `cnn1` to `cnn6`.
    pub fn named(name: &str) -> Option<Self> {
        let (height, maps, mask, connections) = match name {
            "cnn1" => (32, [2, 4, 8], 5, [4, 8]),
            "cnn2" => (32, [3, 6, 6], 5, [6, 36]),
            "cnn3" => (32, [3, 5, 7], 5, [10, 35]),
            "cnn4" => (32, [6, 6, 8], 5, [18, 48]),
            "cnn5" => (36, [4, 14, 14], 3, [20, 14]),
            "cnn6" => (36, [3, 6, 6], 3, [18, 18]),
            _ => return None,
        };
        Some(Self { input: Size::new(height, 32), maps, mask, connections })
    }

    pub fn init(&self, outputs: usize, generator: &mut Generator, device: &Device) -> Cnn {
        let ([c1, c3, c5], last_side) = (self.maps, |side: usize| ((side - 4) / 2 + 1 - self.mask) / 2);
        let mut convolution =
            |inputs, maps, connections, mask| Convolution::new(inputs, maps, connections, mask, generator, device);
        let convolutions = vec![
            convolution(1, c1, c1, Size::new(5, 5)),
            convolution(c1, c3, self.connections[0], Size::new(self.mask, self.mask)),
            convolution(
                c3,
                c5,
                self.connections[1],
                Size::new(last_side(self.input.height), last_side(self.input.width)),
            ),
            convolution(c5, outputs, c5 * outputs, Size::new(1, 1)),
        ];
        let subsampling = |maps| Subsampling {
            weight: Param::from_tensor(Tensor::ones([maps], device)),
            bias: Param::from_tensor(Tensor::zeros([maps], device)),
        };
        Cnn { convolutions, subsamplings: vec![subsampling(c1), subsampling(c3)] }
    }
}

/// On the CPU, Burn's sigmoid is several times quicker than its tanh, where these networks spend most.
fn tanh<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    sigmoid(x * 2.0) * 2.0 - 1.0
}

/// A convolution with a mask only for each connected pair of maps.
#[derive(Module, Debug)]
struct Convolution {
    /// `[connections, mask height, mask width]`
    weight: Param<Tensor<3>>,
    bias: Param<Tensor<1>>,
    /// `[maps × inputs, connections]`: puts each mask in its place among zeros.
    placement: Tensor<2>,
}

impl Convolution {
    /// The paper does not print its connection tables. Here maps take turns, each reading neighbouring inputs.
    fn new(
        inputs: usize,
        maps: usize,
        connections: usize,
        mask: Size,
        generator: &mut Generator,
        device: &Device,
    ) -> Self {
        let mut placement = vec![0.0_f32; maps * inputs * connections];
        for connection in 0..connections {
            let (map, input) = (connection % maps, (connection % maps + connection / maps) % inputs);
            placement[(map * inputs + input) * connections + connection] = 1.0;
        }
        // LeCun's range, which keeps the signal's variance through five tanh layers.
        let bound = (3.0 * maps as f32 / (connections * mask.area()) as f32).sqrt();
        let weights: Vec<_> = (0..connections * mask.area()).map(|_| generator.random_range(-bound..bound)).collect();
        Self {
            weight: Param::from_data(TensorData::new(weights, [connections, mask.height, mask.width]), device),
            bias: Param::from_tensor(Tensor::zeros([maps], device)),
            placement: Tensor::from_data(TensorData::new(placement, [maps * inputs, connections]), device),
        }
    }

    fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        let ([batch, inputs, input_height, input_width], [_, height, width], [maps]) =
            (input.dims(), self.weight.dims(), self.bias.dims());
        let masks = self.placement.clone().matmul(self.weight.val().flatten(1, 2));
        if (input_height, input_width) == (height, width) {
            let sums = input.flatten::<2>(1, 3).matmul(masks.reshape([maps, inputs * height * width]).transpose())
                + self.bias.val().unsqueeze();
            return tanh(sums).reshape([batch, maps, 1, 1]);
        }
        let options = ConvOptions::new([1, 1], [0, 0], [1, 1], 1);
        tanh(conv2d(input, masks.reshape([maps, inputs, height, width]), Some(self.bias.val()), options))
    }
}

/// The mean of each 2×2 block, with one weight and one bias a map.
#[derive(Module, Debug)]
struct Subsampling {
    weight: Param<Tensor<1>>,
    bias: Param<Tensor<1>>,
}

impl Subsampling {
    fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        let means = avg_pool2d(input, AvgPoolOptions::new([2, 2]).with_stride([2, 2]));
        tanh(means * self.weight.val().reshape([1, -1, 1, 1]) + self.bias.val().reshape([1, -1, 1, 1]))
    }
}

#[derive(Module, Debug)]
pub struct Cnn {
    /// C1, C3, C5 and F6.
    convolutions: Vec<Convolution>,
    /// S2 and S4.
    subsamplings: Vec<Subsampling>,
}

impl ImageNetwork for Cnn {
    fn forward(&self, mut maps: Tensor<4>) -> Tensor<2> {
        for (depth, convolution) in self.convolutions.iter().enumerate() {
            maps = self
                .subsamplings
                .get(depth)
                .into_iter()
                .fold(convolution.forward(maps), |maps, layer| layer.forward(maps));
        }
        maps.flatten(1, 3)
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::backend::{Compute, ComputeOptions};

    #[test]
    fn the_networks_have_the_parameter_counts_of_table_vii() {
        let device = Compute::open(ComputeOptions::default()).unwrap().device;
        let count = |number| {
            let config = CnnConfig::named(&format!("cnn{number}")).unwrap();
            let network = config.init(1, &mut Generator::seed_from_u64(0), &device);
            assert_eq!(
                network.forward(Tensor::zeros([3, 1, config.input.height, config.input.width], &device)).dims(),
                [3, 1]
            );
            network.num_params()
        };
        assert_eq!([1, 2, 3, 4, 5, 6].map(count), [385, 1165, 1239, 1853, 951, 1033]);
    }
}
