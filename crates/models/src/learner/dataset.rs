use burn::data::dataset::{Dataset, DatasetError};
use pyranet_kernels::{
    Size,
    image::{Channels, Examples},
};

/// One normalised image.
#[derive(Debug, Clone, PartialEq)]
pub struct ImageItem {
    /// The rows of the image, with its channels interleaved.
    pub values: Vec<f32>,
    /// Its height and width.
    pub size: Size,
    /// The values of each pixel.
    pub channels: Channels,
    /// The index of its class.
    pub label: usize,
    /// Its weight in the loss.
    pub weight: f32,
}

/// [`Examples`] as a Burn `Dataset`. It keeps a byte for each pixel, and converts an image on request.
#[derive(Debug, Clone)]
pub struct ImageDataset {
    examples: Examples,
}

impl ImageDataset {
    /// The items have the normalisation and the weights of `examples`.
    pub fn new(examples: Examples) -> Self {
        Self { examples }
    }
}

impl Dataset<ImageItem> for ImageDataset {
    fn get(&self, index: usize) -> Result<ImageItem, DatasetError> {
        let (images, affine) = (self.examples.images(), self.examples.affine(index));
        Ok(ImageItem {
            values: images.get(index).iter().map(|&byte| affine.of(byte) as f32).collect(),
            size: images.size(),
            channels: images.channels(),
            label: self.examples.labels()[index],
            weight: self.examples.weight(index) as f32,
        })
    }

    fn len(&self) -> usize {
        self.examples.labels().len()
    }
}
