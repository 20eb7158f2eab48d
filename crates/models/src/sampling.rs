//! The random choices of mini-batch training, as functions of a key and a position.
//!
//! No choice depends on an earlier one, so any thread can make it. The functions marked `cube` are
//! compiled for both the CPU and the GPU, which therefore make the same choices.

#[cfg(feature = "wgpu")]
use burn_cubecl::cubecl::{self, prelude::*};
use pyranet_kernels::{InstructionSet, image::AugmentedSample, pyranet::Dropout};
use serde::{Deserialize, Serialize};

/// How images are moved each time that they are drawn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Augmentation {
    /// The most pixels that an image moves along each axis.
    pub shift: u16,
    /// The largest share by which a moved image is enlarged or reduced.
    pub zoom: f64,
    /// The tangent of the largest angle by which it is rotated.
    pub rotation: f64,
    /// The share of images that may move.
    pub shifted_share: f64,
    /// Whether half the images are mirrored.
    pub flip: bool,
    /// The share of colour images that are made grey.
    pub greyed_share: f64,
}

impl Augmentation {
    /// Shifts `shifted_share` of the images by up to `shift` pixels, and does nothing else.
    pub fn with_shift(shift: u16, shifted_share: f64) -> Self {
        Self { shift, shifted_share, ..Self::default() }
    }

    /// The limits of a sample's `zoom` and `rotation`.
    pub(crate) fn get_warp_limits(&self) -> [u32; 2] {
        [self.zoom, self.rotation].map(|limit| (limit.clamp(0.0, 1.0) * f64::from(AugmentedSample::WARP_UNIT)) as u32)
    }
}

/// The order of the images in one epoch, and how each is moved.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct EpochSampler {
    /// Determines every choice.
    pub key: u32,
    /// The number of images.
    pub image_count: u32,
    /// The range of the moves.
    pub augmentation: Augmentation,
}

impl EpochSampler {
    /// Every image once, in the epoch's order.
    pub fn sample_all(&self) -> Vec<AugmentedSample> {
        let Self { key, image_count, augmentation } = *self;
        let (bit_count, threshold) = (self.get_bit_count(), to_threshold(augmentation.shifted_share));
        let shift = |position, axis| sample_shift(key, position, axis, augmentation.shift.into(), threshold) as isize;
        let [max_zoom, max_rotation] = augmentation.get_warp_limits();
        let sample = |position| AugmentedSample {
            index: sample_index(key, position, image_count, bit_count) as usize,
            down: shift(position, 0),
            right: shift(position, 1),
            zoom: sample_shift(key, position, ZOOM_AXIS, max_zoom, threshold) as i16,
            rotation: sample_shift(key, position, ROTATION_AXIS, max_rotation, threshold) as i16,
            flip: augmentation.flip && sample_flip(key, position),
            is_greyed: sample_greying(key, position, to_threshold(augmentation.greyed_share)),
            dropout_key: get_dropout_key(key, position),
        };
        (0..image_count).map(sample).collect()
    }

    /// The width of the permuted range. A Feistel network on fewer than 6 bits mixes poorly.
    pub(crate) fn get_bit_count(&self) -> u32 {
        self.image_count.saturating_sub(1).bit_width().max(6)
    }
}

/// The `axis` of [`sample_shift`] for a sample's `zoom` and `rotation`.
pub(crate) const ZOOM_AXIS: u32 = 4;
pub(crate) const ROTATION_AXIS: u32 = 5;

/// Dropout at `rate` for the CPU kernels, with the masks that every other engine has.
pub fn create_kernel_dropout(rate: f64) -> Dropout {
    fn write_mask<const N: usize>(keys: &[u32; N], rate: f64, is_kept: &mut [[u8; N]]) {
        let (keys, threshold) = (*keys, to_threshold(rate));
        InstructionSet::vectorise(
            #[inline(always)]
            || {
                for (neuron, lanes) in is_kept.iter_mut().enumerate() {
                    for (is_kept, key) in lanes.iter_mut().zip(keys) {
                        *is_kept = keeps_neuron(key, neuron as u32, threshold).into();
                    }
                }
            },
        );
    }
    Dropout { rate, write_mask }
}

/// The number of 24-bit values that make up `probability`. 24 bits are exact in an `f32`.
pub(crate) fn to_threshold(probability: f64) -> u32 {
    (probability * f64::from(1 << 24)) as u32
}

#[inline]
fn multiply_wrapping(left: u32, right: u32) -> u32 {
    left.wrapping_mul(right)
}

/// CubeCL has no `wrapping_mul`, and its `*` wraps.
#[cfg(feature = "wgpu")]
mod multiply_wrapping {
    pub use multiply::expand;

    use super::*;

    #[cube]
    pub fn multiply(left: u32, right: u32) -> u32 {
        left * right
    }
}

/// The finaliser of MurmurHash3.
#[cfg_attr(feature = "wgpu", cube)]
#[inline]
fn mix_bits(value: u32) -> u32 {
    let first = multiply_wrapping(value ^ (value >> 16), 0x85eb_ca6bu32);
    let second = multiply_wrapping(first ^ (first >> 13), 0xc2b2_ae35u32);
    second ^ (second >> 16)
}

/// Streams 0 to 5 permute, 6 to 9, 11 and 12 move an image, 10 is dropout's, and 13 makes an image grey.
#[cfg_attr(feature = "wgpu", cube)]
#[inline]
fn hash(key: u32, stream: u32, counter: u32) -> u32 {
    mix_bits(mix_bits(key ^ multiply_wrapping(stream, 0x9e37_79b9u32)) ^ counter)
}

/// A Feistel network: a bijection on the numbers of `bit_count` bits.
#[cfg_attr(feature = "wgpu", cube)]
fn permute_bits(key: u32, value: u32, bit_count: u32) -> u32 {
    let low_bit_count = bit_count / 2;
    let low_mask = (1u32 << low_bit_count) - 1;
    let high_mask = (1u32 << (bit_count - low_bit_count)) - 1;
    let mut low = value & low_mask;
    let mut high = value >> low_bit_count;
    for round in 0..3u32 {
        low ^= hash(key, 2 * round, high) & low_mask;
        high ^= hash(key, 2 * round + 1, low) & high_mask;
    }
    (high << low_bit_count) | low
}

/// Repeating a bijection until its value is below `image_count` gives a bijection on those values.
#[cfg_attr(feature = "wgpu", cube)]
pub(crate) fn sample_index(key: u32, position: u32, image_count: u32, bit_count: u32) -> u32 {
    let mut index = permute_bits(key, position, bit_count);
    while index >= image_count {
        index = permute_bits(key, index, bit_count);
    }
    index
}

#[cfg_attr(feature = "wgpu", cube)]
pub(crate) fn sample_shift(key: u32, position: u32, axis: u32, max_shift: u32, threshold: u32) -> i32 {
    let is_shifted = hash(key, 6u32, position) >> 8 < threshold;
    let offset = hash(key, 7 + axis, position) % (2 * max_shift + 1);
    (offset as i32 - max_shift as i32) * is_shifted as i32
}

#[cfg_attr(feature = "wgpu", cube)]
pub(crate) fn sample_flip(key: u32, position: u32) -> bool {
    hash(key, 9u32, position) & 1 == 1
}

#[cfg_attr(feature = "wgpu", cube)]
pub(crate) fn sample_greying(key: u32, position: u32, threshold: u32) -> bool {
    hash(key, 13u32, position) >> 8 < threshold
}

/// 24 bits for each image of an epoch.
#[cfg_attr(feature = "wgpu", cube)]
pub(crate) fn get_dropout_key(key: u32, position: u32) -> u32 {
    hash(key, 10u32, position) >> 8
}

#[cfg_attr(feature = "wgpu", cube)]
#[inline]
pub(crate) fn keeps_neuron(dropout_key: u32, neuron: u32, threshold: u32) -> bool {
    hash(dropout_key, 0u32, neuron) >> 8 >= threshold
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(key: u32, image_count: u32) -> Vec<AugmentedSample> {
        let augmentation =
            Augmentation { shift: 2, zoom: 0.1, rotation: 0.2, shifted_share: 0.25, flip: true, greyed_share: 0.1 };
        EpochSampler { key, image_count, augmentation }.sample_all()
    }

    #[test]
    fn an_epoch_draws_every_image_once() {
        for image_count in [0, 1, 2, 3, 63, 64, 65, 1000, 4097] {
            let mut indices: Vec<_> = sample(image_count, image_count).iter().map(|draw| draw.index).collect();
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..image_count as usize), "{image_count} images");
        }
    }

    #[test]
    fn every_pair_of_neighbours_is_equally_likely() {
        let mut counts = [[0_u32; 10]; 10];
        for key in 0..18_000 {
            let draws = sample(key, 10);
            counts[draws[3].index][draws[4].index] += 1;
        }
        // Each of the 90 pairs is expected 200 times, with a standard deviation of 14.
        let pair_counts: Vec<_> = counts.as_flattened().iter().filter(|&&count| count > 0).collect();
        assert_eq!(pair_counts.len(), 90);
        assert!(pair_counts.iter().all(|count| count.abs_diff(200) < 60), "{counts:?}");
    }

    #[test]
    fn moves_and_dropout_have_the_requested_frequencies() {
        let draws = sample(7, 50_000);
        let get_share =
            |test: fn(&AugmentedSample) -> bool| draws.iter().filter(|draw| test(draw)).count() as f64 / 50_000.0;
        assert!((get_share(|draw| draw.flip) - 0.5).abs() < 0.01);
        assert!((get_share(|draw| draw.down != 0) - 0.25 * 0.8).abs() < 0.01);
        assert!((get_share(|draw| (draw.down, draw.right) == (-2, 2)) - 0.25 / 25.0).abs() < 0.002);
        assert!((get_share(|draw| draw.is_greyed) - 0.1).abs() < 0.01);
        assert!((get_share(|draw| draw.zoom > 0 && draw.rotation < 0) - 0.25 / 4.0).abs() < 0.005);
        assert_eq!(get_share(|draw| draw.zoom.abs() > 102 || draw.rotation.abs() > 204), 0.0);
        assert_eq!(get_share(|draw| draw.down.abs() > 2 || draw.right.abs() > 2), 0.0);

        let is_kept = |index: &u32| keeps_neuron(get_dropout_key(7, index / 100), index % 100, to_threshold(0.2));
        let kept_count = (0..50_000).filter(is_kept).count();
        assert!(kept_count.abs_diff(40_000) < 500);
    }
}
