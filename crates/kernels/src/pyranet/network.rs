use super::{Dense, Layer, Pyramidal};
use crate::{InstructionSet, ShapeError, Size, ensure_shape, planes::PlaneExtractor};

/// The layers of a PyraNet. Its parameters are one flat vector, layer by layer.
#[derive(Debug, Clone, PartialEq)]
pub struct Network {
    /// Computes the first layer's input, unless that is the image itself.
    pub(super) extractor: Option<PlaneExtractor>,
    pub(super) first: Pyramidal,
    pub(super) layers: Vec<Layer>,
    pub(super) instructions: InstructionSet,
}

impl Network {
    /// The maximum number of parameters.
    pub const MAX_PARAMETER_COUNT: usize = 1 << 24;
    /// The maximum number of neurons. A thread holds 64 values for each.
    pub const MAX_NEURON_COUNT: usize = 1 << 21;

    /// Checks that each layer's input shape is the previous layer's output shape.
    pub fn new(pyramid: &[Pyramidal], dense: &[Dense]) -> Result<Self, ShapeError> {
        Self::with_extractor(None, pyramid, dense)
    }

    /// As [`Self::new`], for a first layer that reads the planes of `extractor`, if there is one. It sums them all if
    /// its input is shared. Otherwise pyramid p reads plane p modulo the number of planes.
    pub fn with_extractor(
        extractor: Option<PlaneExtractor>,
        pyramid: &[Pyramidal],
        dense: &[Dense],
    ) -> Result<Self, ShapeError> {
        ensure_shape!(!pyramid.is_empty(), "a PyraNet needs at least one pyramidal layer");
        let first = pyramid[0].with_shared_input(pyramid[0].shared_input || extractor.is_none());
        let (size, plane_count) = match &extractor {
            Some(extractor) => (extractor.get_grid(), extractor.get_planes().count_planes()),
            None => (first.input, 1),
        };
        ensure_shape!(
            first.input == size && (first.summed_planes == plane_count || !first.shared_input),
            "the first layer reads {} planes of {}, expected {plane_count} of {size}",
            first.summed_planes,
            first.input
        );
        ensure_shape!(pyramid[1..].iter().all(|layer| layer.summed_planes == 1), "only the first layer can sum planes");
        ensure_shape!(!dense.is_empty(), "a PyraNet needs an output layer");
        ensure_shape!(dense.iter().all(|layer| layer.outputs > 0), "a dense layer needs at least one neuron");
        let upper_layers = pyramid[1..].iter().map(|layer| layer.with_shared_input(false));
        let pyramid_layers = [first].into_iter().chain(upper_layers).map(Layer::Pyramidal);
        let layers: Vec<_> = pyramid_layers.chain(dense.iter().copied().map(Layer::Dense)).collect();
        ensure_shape!(
            layers.is_sorted_by(|below, above| below.outputs() == above.inputs())
                && pyramid.is_sorted_by(|below, above| below.output == above.input),
            "each layer's input must have the shape of the output of the layer below"
        );
        let network = Self { extractor, first, layers, instructions: InstructionSet::best() };
        ensure_shape!(
            network.parameters() <= Self::MAX_PARAMETER_COUNT,
            "the network would have {} parameters, and the limit is {}",
            network.parameters(),
            Self::MAX_PARAMETER_COUNT
        );
        let neurons: usize = network.layers.iter().map(Layer::outputs).sum();
        ensure_shape!(
            neurons <= Self::MAX_NEURON_COUNT,
            "the network would have {neurons} neurons, and the limit is {}",
            Self::MAX_NEURON_COUNT
        );
        Ok(network)
    }

    /// The same network on other vector instructions, or portable ones if the machine lacks them.
    pub fn with_instructions(self, instructions: InstructionSet) -> Self {
        Self { instructions, ..self }
    }

    /// The layers, from the input up.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The size of an image.
    pub fn input(&self) -> Size {
        self.extractor.as_ref().map_or(self.first.input, PlaneExtractor::get_image_size)
    }

    /// What computes the input planes, if the network has any.
    pub fn get_extractor(&self) -> Option<&PlaneExtractor> {
        self.extractor.as_ref()
    }

    /// The last pyramidal layer.
    pub fn get_top_layer(&self) -> Pyramidal {
        let keep_pyramidal = |layer: &Layer| if let Layer::Pyramidal(layer) = layer { Some(*layer) } else { None };
        self.layers.iter().rev().find_map(keep_pyramidal).unwrap_or(self.first)
    }

    /// The length of an image's summary, which tells whether it is like the training images: the mean of each input
    /// plane, the standard deviation of each, and the mean of each plane of the last pyramidal layer, up to 64.
    /// It is 0 without input planes.
    pub fn count_summary_values(&self) -> usize {
        let Some(extractor) = &self.extractor else { return 0 };
        2 * extractor.get_planes().count_planes() + self.get_top_layer().count_summarized_planes()
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.last().outputs()
    }

    /// The length P of the flat vector.
    pub fn parameters(&self) -> usize {
        self.layers.iter().fold(0, |sum, layer| sum.saturating_add(layer.parameters()))
    }

    pub(super) fn last(&self) -> &Layer {
        &self.layers[self.layers.len() - 1]
    }

    /// Each layer with its weights and biases.
    pub fn split<'a, T>(&self, mut parameters: &'a [T]) -> impl Iterator<Item = (&Layer, (&'a [T], &'a [T]))> {
        self.layers.iter().map(move |layer| {
            let (layer_parameters, rest) = parameters.split_at(layer.parameters());
            parameters = rest;
            (layer, layer_parameters.split_at(layer.weights()))
        })
    }
}
