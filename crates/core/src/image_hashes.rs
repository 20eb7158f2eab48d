//! Identifies the images that a model was trained on, so that they never calibrate its rejection threshold.

use pyranet_kernels::image::Images;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A set of resized images, each reduced to the first 32 bits of its SHA-256.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageHashes {
    /// The length of `hashes`, which the file's header needs before the tensors are read.
    count: u32,
    /// In ascending order.
    #[serde(skip)]
    hashes: Vec<u32>,
}

impl ImageHashes {
    pub(crate) const TENSOR_NAME: &str = "training_images.hashes";

    /// The set of `images`.
    pub fn new(images: &Images) -> Self {
        Self::from_hashes(images.iter().map(hash_image).collect())
    }

    /// Adds each of `images`.
    pub fn insert_all(&mut self, images: &Images) {
        let mut hashes = std::mem::take(&mut self.hashes);
        hashes.extend(images.iter().map(hash_image));
        *self = Self::from_hashes(hashes);
    }

    /// Whether an image with these `pixels` was added.
    pub fn contains(&self, pixels: &[u8]) -> bool {
        self.hashes.binary_search(&hash_image(pixels)).is_ok()
    }

    pub(crate) fn from_hashes(mut hashes: Vec<u32>) -> Self {
        hashes.sort_unstable();
        hashes.dedup();
        Self { count: hashes.len() as u32, hashes }
    }

    pub(crate) fn get_count(&self) -> usize {
        self.count as usize
    }

    pub(crate) fn get_hashes(&self) -> &[u32] {
        &self.hashes
    }
}

fn hash_image(pixels: &[u8]) -> u32 {
    let digest = Sha256::digest(pixels);
    u32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]])
}
