//! Euclidean distances between images.

use ndarray::Array2;
use pyranet_models::{Images, Normalization};
use rayon::prelude::*;

/// A row of normalised pixels for each image.
pub fn normalize_rows(images: &Images, normalization: Normalization) -> Array2<f32> {
    let mut rows = Array2::zeros((images.len(), images.size().area()));
    for (mut row, image) in rows.outer_iter_mut().zip(images.iter()) {
        row.assign(&ndarray::aview1(&normalization.values(image)));
    }
    rows
}

/// Gives `decide` each image's squared distances to the rows of `stored`, on all cores.
pub fn map_distances<R: Send>(
    images: &Array2<f32>,
    stored: &Array2<f32>,
    decide: impl Fn(Vec<f32>) -> R + Sync,
) -> Vec<R> {
    let lengths: Vec<_> = stored.outer_iter().map(|row| row.dot(&row)).collect();
    let blocks: Vec<_> = images.axis_chunks_iter(ndarray::Axis(0), 64).collect();
    let decide_block = |block: ndarray::ArrayView2<'_, f32>| {
        let products = block.dot(&stored.t());
        let distances = |(image, products): (ndarray::ArrayView1<'_, f32>, ndarray::ArrayView1<'_, f32>)| {
            let length_squared = image.dot(&image);
            products
                .iter()
                .zip(&lengths)
                .map(|(product, length)| (length_squared + length - 2.0 * product).max(0.0))
                .collect()
        };
        block.outer_iter().zip(products.outer_iter()).map(distances).map(&decide).collect::<Vec<_>>()
    };
    blocks.into_par_iter().flat_map_iter(decide_block).collect()
}
