use std::sync::Arc;

use super::{Affine, AugmentedSample, Images, Normalization};
use crate::{ShapeError, ensure_shape, parallel};

/// Normalised, labelled images to train on, at one byte per pixel and channel. Clones share the pixels.
#[derive(Debug, Clone)]
pub struct Examples {
    images: Arc<Images>,
    affines: Vec<Affine>,
    labels: Vec<usize>,
    class_weights: Vec<f64>,
}

impl Examples {
    /// Normalises `images` in place. Every image has weight 1.
    pub fn new(
        images: Images,
        labels: Vec<usize>,
        classes: usize,
        normalization: Normalization,
    ) -> Result<Self, ShapeError> {
        ensure_shape!(!labels.is_empty(), "there are no images to train on");
        ensure_shape!(images.len() == labels.len(), "there are {} images but {} labels", images.len(), labels.len());
        ensure_shape!(
            labels.iter().all(|&label| label < classes),
            "labels must be below {classes}, the number of classes"
        );
        const IMAGES_PER_JOB: usize = 256;
        let (size, channels, image_length) = (images.size(), images.channels(), images.count_image_bytes());
        let mut pixels = images.into_pixels();
        let mut affines = vec![Affine::default(); labels.len()];
        parallel::for_each(
            pixels.chunks_mut(IMAGES_PER_JOB * image_length).zip(affines.chunks_mut(IMAGES_PER_JOB)),
            |(pixels, affines)| {
                for (image, affine) in pixels.chunks_exact_mut(image_length).zip(affines) {
                    *affine = normalization.apply(image);
                }
            },
        );
        let images = Arc::new(Images::with_channels(size, channels, pixels)?);
        Ok(Self { images, affines, labels, class_weights: vec![1.0; classes] })
    }

    /// Weights the images so that every class present counts equally, and the mean weight is 1.
    pub fn balanced(mut self) -> Self {
        let mut counts = vec![0_usize; self.classes()];
        for &label in &self.labels {
            counts[label] += 1;
        }
        let mean_class_size = self.labels.len() as f64 / counts.iter().filter(|&&count| count > 0).count() as f64;
        self.class_weights = counts.iter().map(|&count| mean_class_size / count.max(1) as f64).collect();
        self
    }

    /// The normalised bytes.
    pub fn images(&self) -> &Images {
        &self.images
    }

    /// The map from the bytes of image `index` to input values.
    pub fn affine(&self, index: usize) -> Affine {
        self.affines[index]
    }

    /// The class of each image.
    pub fn labels(&self) -> &[usize] {
        &self.labels
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.class_weights.len()
    }

    /// The weight of image `index` in the loss.
    pub fn weight(&self, index: usize) -> f64 {
        self.class_weights[self.labels[index]]
    }

    /// Writes the normalised bytes of `sample`, augmented, to `output`.
    pub fn write_sample(&self, sample: AugmentedSample, output: &mut [u8]) {
        sample.apply(self.images.get(sample.index), self.images.size(), output);
    }

    /// The normalised bytes, which are copied only if a clone shares them.
    pub fn into_images(self) -> Images {
        Arc::unwrap_or_clone(self.images)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Size;

    #[test]
    fn balancing_gives_each_class_the_same_total_weight() {
        let images = Images::new(Size::new(1, 1), vec![0; 4]).unwrap();
        let examples = Examples::new(images, vec![0, 0, 0, 2], 3, Normalization::None).unwrap().balanced();
        assert!((3.0 * examples.weight(0) - 2.0).abs() < 1e-12);
        assert!((examples.weight(3) - 2.0).abs() < 1e-12);
    }
}
