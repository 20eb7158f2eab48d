use serde::{Deserialize, Serialize};

use crate::{
    InstructionSet,
    simd::{Isa, vectorised},
};

/// How grey levels p become a network's input.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Normalization {
    /// p / 127.5 − 1
    None,
    /// Histogram equalisation, then as `None`. The PyraNet paper's choice.
    Equalize,
    /// (p − mean) / (standard deviation + 1), over the image.
    Standardize,
    /// p / 255. The Neocognitron's input.
    Unit,
}

/// The map from one image's bytes to input values: byte·scale + offset.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Affine {
    /// The factor.
    pub scale: f32,
    /// The value of byte 0.
    pub offset: f32,
}

impl Affine {
    /// The input value of `byte`.
    #[inline(always)]
    pub fn of(self, byte: u8) -> f64 {
        f64::from(byte) * f64::from(self.scale) + f64::from(self.offset)
    }
}

impl Normalization {
    /// Normalises one image in place, and returns the map from its new bytes to input values.
    pub fn apply(self, image: &mut [u8]) -> Affine {
        let centred = Affine { scale: 1.0 / 127.5, offset: -1.0 };
        match self {
            Self::None => centred,
            Self::Unit => Affine { scale: 1.0 / 255.0, offset: 0.0 },
            Self::Standardize => standardize::<f32>(InstructionSet::best(), image),
            Self::Equalize => {
                equalize::<f32>(InstructionSet::best(), image);
                centred
            }
        }
    }

    /// The input values of one image.
    pub fn values(self, image: &[u8]) -> Vec<f32> {
        let mut bytes = image.to_vec();
        let affine = self.apply(&mut bytes);
        bytes.iter().map(|&byte| affine.of(byte) as f32).collect()
    }
}

vectorised!(fn standardize(image: &mut [u8]) -> Affine = standardize_with);
vectorised!(fn equalize(image: &mut [u8]) = equalize_with);

#[inline(always)]
fn standardize_with(_: impl Isa, image: &mut [u8]) -> Affine {
    // Subtracting the minimum level keeps the offset small, so a flat, bright image loses no precision.
    let min_level = image.iter().fold(u8::MAX, |min_level, &level| min_level.min(level));
    let (mut sum, mut squares) = (0, 0);
    for run in image.chunks_mut(1 << 15) {
        let (mut run_sum, mut run_squares) = (0_i32, 0_i32);
        for level in run {
            *level = level.wrapping_sub(min_level);
            run_sum = run_sum.wrapping_add(i32::from(*level));
            run_squares = run_squares.wrapping_add(i32::from(*level) * i32::from(*level));
        }
        sum += i64::from(run_sum);
        squares += i64::from(run_squares);
    }
    let count = image.len().max(1) as f64;
    let mean = sum as f64 / count;
    let deviation = (squares as f64 / count - mean * mean).max(0.0).sqrt();
    let scale = 1.0 / (deviation + 1.0);
    Affine { scale: scale as f32, offset: (-mean * scale) as f32 }
}

#[inline(always)]
fn equalize_with(_: impl Isa, image: &mut [u8]) {
    // Adjacent pixels often have the same level, so four histograms avoid a dependency between their increments.
    let mut histograms = [[0_u32; 256]; 4];
    let (quads, rest) = image.as_chunks::<4>();
    for levels in quads {
        for (histogram, &level) in histograms.iter_mut().zip(levels) {
            histogram[usize::from(level)] += 1;
        }
    }
    let mut cdf = [0_u32; 256];
    for (level, count) in cdf.iter_mut().enumerate() {
        *count = histograms[0][level] + histograms[1][level] + histograms[2][level] + histograms[3][level];
    }
    for &level in rest {
        cdf[usize::from(level)] += 1;
    }
    let min_level_count = cdf.iter().copied().find(|&count| count > 0).unwrap_or(0);
    let mut total = 0;
    for count in &mut cdf {
        total += *count;
        *count = total;
    }
    // 255·n/d is increased by 1/4d, so that halves round up. Adding 2⁵² rounds it into the low bits,
    // which vectorises where `as` does not.
    let span = f64::from((total - min_level_count).max(1));
    let inverse = 0.5 / span;
    let mut levels = [0_u8; 256];
    for (level, &count) in levels.iter_mut().zip(&cdf) {
        let nearest = (510.0 * f64::from(count.saturating_sub(min_level_count)) + 0.5) * inverse;
        *level = (nearest + (1_u64 << 52) as f64).to_bits() as u8;
    }
    for level in image {
        *level = levels[usize::from(*level)];
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn equalisation_follows_its_formula_with_halves_rounded_up() {
        let mut rng = rand_pcg::Pcg32::seed_from_u64(1);
        for pixels in 1..300 {
            let image: Vec<u8> = (0..pixels).map(|_| rng.random_range(40..90)).collect();
            let cdf = |level: u8| image.iter().filter(|&&other| other <= level).count();
            let min_level_count = cdf(*image.iter().min().unwrap());
            let span = (pixels - min_level_count).max(1);
            let expected: Vec<u8> =
                image.iter().map(|&p| ((510 * (cdf(p) - min_level_count) + span) / (2 * span)) as u8).collect();
            let mut actual = image.clone();
            Normalization::Equalize.apply(&mut actual);
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn standardising_divides_by_the_deviation_plus_one() {
        assert_eq!(Normalization::Standardize.values(&[247, 253]), [-0.75, 0.75]);
        assert_eq!(Normalization::Standardize.values(&[200; 9]), [0.0; 9]);
    }
}
