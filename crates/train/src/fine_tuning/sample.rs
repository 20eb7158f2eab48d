//! The bounded subset of a training set from which feature statistics are estimated.

use pyranet_kernels::{ShapeError, ensure_shape, image::Images};
use sha2::{Digest, Sha256};

const MAX_IMAGE_COUNT: usize = 2048;
const MAX_PIXEL_COUNT: usize = 1 << 24;
/// A class contributes this many images, if it has them, whatever the two limits above.
const MIN_IMAGES_PER_CLASS: usize = 4;

/// Evenly spaced images of each class, so that the cost of the statistics does not grow with the data.
#[derive(Debug, Clone)]
pub struct ImageSample {
    pub(super) images: Images,
    /// In ascending order.
    pub(super) labels: Vec<usize>,
    /// Each class's number of images in the whole set.
    pub(super) image_counts: Vec<u32>,
    /// Identifies the set.
    pub(super) checksum: String,
}

impl ImageSample {
    /// Samples `images`, whose `labels` are indices into `classes`.
    pub fn new(images: &Images, labels: &[usize], classes: &[String]) -> Result<Self, ShapeError> {
        ensure_shape!(
            !labels.is_empty() && labels.len() == images.len() && labels.iter().all(|&label| label < classes.len()),
            "a sample needs at least one image, and a label below {} for each",
            classes.len()
        );
        let mut indices_by_class = vec![Vec::new(); classes.len()];
        for (index, &label) in labels.iter().enumerate() {
            indices_by_class[label].push(index);
        }
        let present_count = indices_by_class.iter().filter(|indices| !indices.is_empty()).count();
        let max_image_count = MAX_IMAGE_COUNT.min(MAX_PIXEL_COUNT / images.count_image_bytes());
        let max_per_class = (max_image_count / present_count).max(MIN_IMAGES_PER_CLASS);
        let mut selected = Vec::new();
        for indices in &indices_by_class {
            let count = indices.len().min(max_per_class);
            selected.extend((0..count).map(|position| indices[position * indices.len() / count]));
        }

        let mut digest = Sha256::new();
        for &index in &selected {
            digest.update(&classes[labels[index]]);
            digest.update(images.get(index));
        }
        Ok(Self {
            images: images.select(&selected),
            labels: selected.iter().map(|&index| labels[index]).collect(),
            image_counts: indices_by_class.iter().map(|indices| indices.len() as u32).collect(),
            checksum: hex::encode(&digest.finalize()[..8]),
        })
    }

    /// The selected images.
    pub fn get_images(&self) -> &Images {
        &self.images
    }

    /// The class index of each selected image.
    pub fn get_labels(&self) -> &[usize] {
        &self.labels
    }

    /// The sample of the first `class_count` classes.
    pub(super) fn truncate_classes(&self, class_count: usize) -> Self {
        let image_count = self.labels.partition_point(|&label| label < class_count);
        Self {
            images: self.images.select(&(0..image_count).collect::<Vec<_>>()),
            labels: self.labels[..image_count].to_vec(),
            image_counts: self.image_counts[..class_count].to_vec(),
            checksum: self.checksum.clone(),
        }
    }

    /// The indices of the classes that have images.
    pub(super) fn list_classes(&self) -> Vec<usize> {
        (0..self.image_counts.len()).filter(|&class| self.image_counts[class] > 0).collect()
    }
}
