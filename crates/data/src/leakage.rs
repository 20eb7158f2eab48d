//! Preventing leakage between the training, validation and test splits.
//!
//! Two images are *related* if they have the same pixels after resizing, or come from files with the same pixels, as
//! crops of one photograph do. A grey level equals the RGB pixel that has it in every channel.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

use foldhash::fast::RandomState;

use crate::{Channels, Dataset, channel_mode::convert_losslessly};

/// The decoded splits of one run, all at the same size.
#[derive(Debug, Clone, PartialEq)]
pub struct Splits {
    /// The training images.
    pub train: Dataset,
    /// The images that select an epoch or calibrate a threshold.
    pub validation: Option<Dataset>,
    /// The test images.
    pub test: Option<Dataset>,
}

/// The indices of the images that are related to an image of another split.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Overlap {
    /// Validation images that are related to a training image.
    pub validation_in_train: Vec<usize>,
    /// Test images that are related to a training image.
    pub test_in_train: Vec<usize>,
    /// Other validation images that are related to a test image, through which the test data would select the epoch.
    pub validation_in_test: Vec<usize>,
}

/// A split in which every image is related to a training image.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "all {image_count} {split} images are also training images, or crops of the same files, so none is left to score; \
     give {split} images that are not trained on"
)]
pub struct OverlapError {
    /// `validation` or `test`.
    pub split: &'static str,
    /// The number of images in it.
    pub image_count: usize,
}

impl Splits {
    /// Finds the images to exclude. Fails if the validation or the test split has only training images.
    pub fn find_overlap(&self) -> Result<Overlap, OverlapError> {
        if self.validation.is_none() && self.test.is_none() {
            return Ok(Overlap::default());
        }
        let training_index = ImageIndex::new(&self.train);
        let find_in_train = |split, data: &Option<Dataset>| {
            let Some(data) = data else { return Ok(Vec::new()) };
            let (related, image_count) = (training_index.find_related(data), data.images.len());
            if related.len() == image_count { Err(OverlapError { split, image_count }) } else { Ok(related) }
        };
        let validation_in_train = find_in_train("validation", &self.validation)?;
        let test_in_train = find_in_train("test", &self.test)?;
        let mut validation_in_test = match (&self.validation, &self.test) {
            (Some(validation), Some(test)) => ImageIndex::new(test).find_related(validation),
            _ => Vec::new(),
        };
        validation_in_test.retain(|index| validation_in_train.binary_search(index).is_err());
        Ok(Overlap { validation_in_train, test_in_train, validation_in_test })
    }

    /// Removes the images that [`Self::find_overlap`] found in these splits, at this or another size. A validation
    /// split whose remaining images were all test images becomes `None`.
    pub fn remove_overlap(&mut self, overlap: &Overlap) {
        if let Some(test) = &mut self.test {
            test.remove(&overlap.test_in_train);
        }
        if let Some(validation) = &mut self.validation {
            validation.remove(&[&overlap.validation_in_train[..], &overlap.validation_in_test].concat());
        }
        self.validation.take_if(|validation| validation.images.is_empty());
    }
}

struct ImageIndex<'a> {
    channels: Channels,
    pixels: HashSet<&'a [u8], RandomState>,
    file_hashes: HashSet<u64, RandomState>,
}

impl<'a> ImageIndex<'a> {
    fn new(data: &'a Dataset) -> Self {
        Self {
            channels: data.images.channels(),
            pixels: data.images.iter().collect(),
            file_hashes: data.file_hashes.iter().flatten().copied().collect(),
        }
    }

    fn find_related(&self, data: &Dataset) -> Vec<usize> {
        let is_related = |&index: &usize| {
            let image = convert_losslessly(data.images.get(index), data.images.channels(), self.channels);
            image.is_some_and(|image| self.pixels.contains(&*image))
                || data.file_hashes[index].is_some_and(|hash| self.file_hashes.contains(&hash))
        };
        (0..data.images.len()).filter(is_related).collect()
    }
}

impl Dataset {
    /// A group number for each image, for the functions of [`crate::split`]. Images have the same number if a chain of
    /// declared groups, identical pixels and shared files connects them.
    pub fn find_split_groups(&self) -> Vec<usize> {
        let mut components = DisjointSets { parents: (0..self.images.len()).collect() };
        components.join_equal(self.groups.iter().map(Some));
        components.join_equal(self.images.iter().map(Some));
        components.join_equal(self.file_hashes.iter().copied());
        let roots = (0..self.images.len()).map(|index| components.find_root(index));
        roots.map(|root| self.groups.get(root).copied().unwrap_or(root)).collect()
    }
}

/// Union-find, in which a set's root is its smallest index.
struct DisjointSets {
    parents: Vec<usize>,
}

impl DisjointSets {
    fn find_root(&mut self, mut index: usize) -> usize {
        while self.parents[index] != index {
            self.parents[index] = self.parents[self.parents[index]];
            index = self.parents[index];
        }
        index
    }

    /// Joins the indices that have the same key.
    fn join_equal<K: Hash + Eq>(&mut self, keys: impl ExactSizeIterator<Item = Option<K>>) {
        let mut first_indices = HashMap::with_capacity_and_hasher(keys.len(), RandomState::default());
        for (index, key) in keys.enumerate() {
            let Some(key) = key else { continue };
            let first_index = *first_indices.entry(key).or_insert(index);
            let (a, b) = (self.find_root(first_index), self.find_root(index));
            self.parents[a.max(b)] = a.min(b);
        }
    }
}
