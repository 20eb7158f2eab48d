//! Random changes to the light, sharpness and surroundings of a window's samples.

use std::sync::LazyLock;

use pyranet_kernels::{InstructionSet, Size};
use pyranet_models::detector::{ImagePyramid, Pose, Stage};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::Generator;

const OCCLUSION_RATE: f64 = 0.15;
/// In grey levels.
const MAX_NOISE_DEVIATION: f32 = 10.0;
/// The largest change in the gain of the light from one side of a window to the other.
const MAX_RAMP: f32 = 1.2;

/// A run of these, from a random index, is much faster than a draw for each sample.
static NOISE: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut generator = Generator::seed_from_u64(0);
    (0..2 * Stage::MAX_WINDOW_SIDE.pow(2)).map(|_| generator.sample(StandardNormal)).collect()
});

pub(super) fn draw_symmetric(generator: &mut Generator, bound: f32) -> f32 {
    bound * (2.0 * generator.random::<f32>() - 1.0)
}

fn compute_mean(values: &[f32]) -> f32 {
    // A sample of them is enough, and a sum of floats is not vectorised.
    let sample = values.iter().step_by(7);
    sample.clone().sum::<f32>() / sample.len() as f32
}

/// The share of the surroundings in each sample of `window`, for an `object` that was cut out and pasted on them. Its
/// outline is a random one between a rectangle and an ellipse.
pub(super) fn compute_cutout_mask(object: &Pose, window: &Pose, size: Size, generator: &mut Generator) -> Vec<f32> {
    let locate = |right: f32, down: f32| object.find_offset(&window.apply_offset([right, down, 0.0, 0.0, 0.0]));
    let [width, height] = [size.width, size.height].map(|side| side as f32);
    let (left, top) = (0.5 / width - 0.5, 0.5 / height - 0.5);
    let [first, right, below] = [locate(left, top), locate(left + 1.0 / width, top), locate(left, top + 1.0 / height)];
    let (half_side, radius) = (generator.random_range(0.47..0.6), generator.random_range(0.5..0.75));
    let sharpness = generator.random_range(6.0..20.0);
    let mut mask = vec![0.0; size.area()];
    InstructionSet::vectorise(
        #[inline(always)]
        || {
            for (row, shares) in (0..).zip(mask.chunks_exact_mut(size.width)) {
                for (column, share) in shares.iter_mut().enumerate() {
                    let (column, row) = (column as i32 as f32, row as f32);
                    let x: f32 = first[0] + column * (right[0] - first[0]) + row * (below[0] - first[0]);
                    let y: f32 = first[1] + column * (right[1] - first[1]) + row * (below[1] - first[1]);
                    let distance = (x.abs().max(y.abs()) - half_side).max((x * x + y * y).sqrt() - radius);
                    *share = (distance * sharpness).clamp(0.0, 1.0);
                }
            }
        },
    );
    mask
}

/// Blends `surroundings` into `samples` by `mask`, at a random contrast and at a level near that of `samples`.
pub(super) fn blend_surroundings(samples: &mut [f32], surroundings: &[f32], mask: &[f32], generator: &mut Generator) {
    let area = mask.len();
    let gain = generator.random::<f32>();
    let level = compute_mean(&samples[..area]) * generator.random_range(0.3..1.4);
    let mut transform = (gain, level.min(255.0) - gain * compute_mean(&surroundings[..area]));
    for (samples, surroundings) in samples.chunks_exact_mut(area).zip(surroundings.chunks_exact(area)) {
        for ((sample, other), share) in samples.iter_mut().zip(surroundings).zip(mask) {
            *sample += (other * transform.0 + transform.1 - *sample) * share;
        }
        transform = (1.0, 0.0);
    }
}

/// Changes the tone curve, lighting, sharpness, noise and colour of `samples`, which are planes of `size`.
pub(super) fn vary_appearance(samples: &mut [f32], size: Size, generator: &mut Generator) {
    let (luma, chroma) = samples.split_at_mut(size.area());
    if generator.random_bool(OCCLUSION_RATE) {
        occlude_rectangle(luma, size, generator);
    }
    if generator.random_bool(0.7) {
        vary_light(luma, size, generator);
    }
    if generator.random_bool(0.5) {
        blur_plane(luma, size, generator.random_range(-0.25..0.3));
    }
    let gain = generator.random_range(-0.7_f32..0.3).exp();
    let deviation = gain * MAX_NOISE_DEVIATION * generator.random::<f32>().powi(3);
    for (level, noise) in luma.iter_mut().zip(&NOISE[generator.random_range(0..NOISE.len() / 2)..]) {
        *level = *level * gain + noise * deviation;
    }

    let neutral = f32::from(ImagePyramid::NEUTRAL_CHROMA);
    let saturation = if generator.random_bool(0.05) { 0.0 } else { generator.random_range(0.7..1.3) };
    for plane in chroma.chunks_exact_mut(size.area()) {
        let tint = draw_symmetric(generator, 4.0);
        plane.iter_mut().for_each(|level| *level = (*level - neutral + tint) * saturation + neutral);
    }
}

fn occlude_rectangle(luma: &mut [f32], size: Size, generator: &mut Generator) {
    let level = compute_mean(luma) * generator.random_range(0.2..1.5);
    // It covers at most a quarter of the window, in any shape.
    let width_share = generator.random_range(0.15..0.9);
    let height_share = generator.random_range(0.1..f32::min(0.25 / width_share, 0.9));
    let [rows, columns] = [(size.height, height_share), (size.width, width_share)].map(|(side, share)| {
        let length = (side as f32 * share).round() as usize;
        let start = generator.random_range(0..=side - length);
        start..start + length
    });
    rows.for_each(|row| luma[row * size.width..][columns.clone()].fill(level));
}

/// A ramp of light across the window, then a bend of the tone curve.
fn vary_light(luma: &mut [f32], size: Size, generator: &mut Generator) {
    let strength = generator.random::<f32>() * MAX_RAMP;
    let across = draw_symmetric(generator, strength) / size.width as f32;
    let down = draw_symmetric(generator, 0.6 * strength) / size.height as f32;
    let (exposure, bend) = (generator.random_range(0.8..1.4), draw_symmetric(generator, 0.9));
    for (row, levels) in luma.chunks_exact_mut(size.width).enumerate() {
        let first_gain = 1.0 + (row as f32 - size.height as f32 / 2.0) * down - size.width as f32 / 2.0 * across;
        for (column, level) in levels.iter_mut().enumerate() {
            let lit = (*level * exposure * (first_gain + column as i32 as f32 * across)).min(255.0);
            *level = lit + bend * lit * (1.0 - lit / 255.0);
        }
    }
}

/// Gives each neighbour along each axis the weight `strength`, which sharpens if it is negative.
fn blur_plane(plane: &mut [f32], size: Size, strength: f32) {
    let mix = |levels: &mut [f32], before: &[f32], after: &[f32]| {
        for ((level, before), after) in levels.iter_mut().zip(before).zip(after) {
            *level += strength * (before + after - 2.0 * *level);
        }
    };
    let (width, mut source) = (size.width, plane.to_vec());
    for (levels, source) in plane.chunks_exact_mut(width).zip(source.chunks_exact(width)) {
        mix(&mut levels[1..], source, &source[2..]);
    }
    source.copy_from_slice(plane);
    mix(&mut plane[width..], &source, &source[2 * width..]);
}
