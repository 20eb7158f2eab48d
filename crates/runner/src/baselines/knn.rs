//! k nearest neighbours on pixels, by Euclidean distance.

use ndarray::Array2;
use pyranet_data::Dataset;
use pyranet_models::{Images, Normalization};

use super::distances::{map_distances, normalize_rows};

pub struct Neighbours {
    prototypes: Array2<f32>,
    labels: Vec<usize>,
    classes: usize,
    count: usize,
    normalization: Normalization,
}

impl Neighbours {
    pub fn new(prototypes: &Dataset, count: usize, normalization: Normalization) -> Self {
        let (labels, classes) = (prototypes.labels.clone(), prototypes.classes.len());
        Self {
            prototypes: normalize_rows(&prototypes.images, normalization),
            count: count.min(labels.len()),
            labels,
            classes,
            normalization,
        }
    }

    pub fn stored(&self) -> usize {
        self.prototypes.len()
    }

    /// Each class's votes, image after image.
    pub fn outputs(&self, images: &Images) -> Vec<f32> {
        let vote = |distances: Vec<f32>| {
            let mut ranked: Vec<_> = distances.into_iter().zip(&self.labels).collect();
            ranked.select_nth_unstable_by(self.count - 1, |a, b| a.0.total_cmp(&b.0));
            let mut votes = vec![0.0; self.classes];
            ranked[..self.count].iter().for_each(|&(_, &label)| votes[label] += 1.0);
            votes
        };
        map_distances(&normalize_rows(images, self.normalization), &self.prototypes, vote).concat()
    }
}
