//! Organising the fixed first stage, on faces of people who will not be enrolled.

use faer::{Mat, Par, Side, linalg::triangular_solve::solve_lower_triangular_in_place};
use itertools::Itertools;
use pyranet_kernels::{
    Loss, ShapeError, ensure_shape,
    neocognitron::{FaceFeatures, FaceLayout},
};
use pyranet_models::{Architecture, FacesArchitecture, Images, Model, Normalization};
use rand::{SeedableRng, seq::SliceRandom};

use crate::Generator;

const PATCH_IMAGE_COUNT: usize = 100;
const MAX_PATCH_COUNT: usize = 50_000;
const REFINEMENT_COUNT: usize = 5;
/// Equation 1's "1 +" then matters only for a patch of rounding noise.
const GAIN: f32 = 1e4;
/// Added to each plane's variance, as a share of their mean, so that no direction is amplified without bound.
const VARIANCE_FLOOR: f64 = 0.02;

fn compute_dot_product(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn normalize_length(vector: &mut [f32]) {
    let length = compute_dot_product(vector, vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value /= length);
}

/// A random sample of the contrast patches that are stronger than the median, at unit length.
fn sample_patches(layout: &FaceLayout, faces: &Images) -> Vec<Vec<f32>> {
    let (cells, mut patches) = (&layout.feature_cells, Vec::new());
    for face in faces.iter().take(PATCH_IMAGE_COUNT) {
        let contrast = FaceFeatures::compute_contrast(layout, face);
        for position in 0..contrast.positions() {
            let mut patch = vec![0.0; cells.template_len()];
            cells.accumulate_patch(&mut patch, &contrast, position, 1.0);
            patches.push((compute_dot_product(&patch, &patch), patch));
        }
    }
    patches.sort_by(|a, b| b.0.total_cmp(&a.0));
    patches.truncate(patches.len() / 2);
    patches.shuffle(&mut Generator::seed_from_u64(0));
    let mut patches = patches.into_iter().take(MAX_PATCH_COUNT).map(|(_, patch)| patch).collect_vec();
    patches.iter_mut().for_each(|patch| normalize_length(patch));
    patches
}

/// A patch to which no plane responds seeds a new one. Each template then moves to the mean of the patches that it wins.
fn organize_templates(patches: &[Vec<f32>], architecture: &FacesArchitecture) -> Result<Vec<f32>, ShapeError> {
    let mut templates: Vec<Vec<f32>> = Vec::new();
    for patch in patches {
        let is_novel = |template: &Vec<f32>| f64::from(compute_dot_product(template, patch)) < architecture.threshold;
        if templates.len() < architecture.planes && templates.iter().all(is_novel) {
            templates.push(patch.clone());
        }
    }
    let (actual, expected) = (templates.len(), architecture.planes);
    ensure_shape!(actual == expected, "the faces seed {actual} planes, expected {expected}");
    for _ in 0..REFINEMENT_COUNT {
        let mut sums = templates.clone();
        for patch in patches {
            let cosines = templates.iter().map(|template| compute_dot_product(template, patch));
            let winner = cosines.position_max_by(f32::total_cmp).unwrap_or(0);
            sums[winner].iter_mut().zip(patch).for_each(|(sum, value)| *sum += value);
        }
        sums.iter_mut().for_each(|sum| normalize_length(sum));
        templates = sums;
    }
    Ok(templates.concat())
}

/// The matrix that gives the cells of `centred` maps the identity as their covariance.
fn compute_whitening(centred: &[f32], planes: usize) -> Result<Vec<f32>, ShapeError> {
    let cell_count = centred.len() / planes;
    let cells = Mat::from_fn(planes, cell_count, |plane, cell| f64::from(centred[cell * planes + plane]));
    let mut covariance = &cells * cells.transpose() / cell_count as f64;
    let floor = VARIANCE_FLOOR * (0..planes).map(|plane| covariance[(plane, plane)]).sum::<f64>() / planes as f64;
    (0..planes).for_each(|plane| covariance[(plane, plane)] += floor);
    let factor = covariance.llt(Side::Lower).map_err(|_| ShapeError("the faces do not differ".into()))?;
    let mut inverse = Mat::identity(planes, planes);
    solve_lower_triangular_in_place(factor.L(), inverse.as_mut(), Par::Seq);
    Ok((0..planes * planes).map(|index| inverse[(index % planes, index / planes)] as f32).collect())
}

/// A model with nobody enrolled, whose first stage is organised on `faces`: grey crops of the input size, framed as
/// `architecture` frames them. [`enrol_faces`](super::enrol_faces) takes it in place of the built-in one.
pub fn organize_face_features(faces: &Images, architecture: FacesArchitecture) -> Result<Model, ShapeError> {
    let (layout, planes, size) = (architecture.geometry()?, architecture.planes, architecture.input);
    ensure_shape!(
        !faces.is_empty() && faces.size() == size && faces.count_image_bytes() == size.area(),
        "the faces must be grey images of {size}"
    );
    let (weights, gains) = (organize_templates(&sample_patches(&layout, faces), &architecture)?, vec![GAIN; planes]);
    let mut mean = vec![0.0; layout.count_map_values()];
    let identity = (0..planes * planes).map(|index| f32::from(index / planes == index % planes)).collect_vec();
    let features = FaceFeatures::new(&layout, [&weights, &gains, &mean, &identity]);
    let mut maps = faces.iter().map(|face| features.compute_map(face)).collect_vec();
    for map in &maps {
        mean.iter_mut().zip(map).for_each(|(mean, value)| *mean += value / faces.len() as f32);
    }
    maps.iter_mut().for_each(|map| map.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean));
    let whitening = compute_whitening(&maps.concat(), planes)?;
    let parameters = [weights, gains, mean, whitening].concat();
    Model::new(Architecture::Faces(architecture), parameters, Vec::new(), Normalization::Unit, Loss::CrossEntropy)
}
