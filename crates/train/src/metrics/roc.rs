//! Receiver operating characteristics.

use pyranet_models::strongest_class;
use serde::{Deserialize, Serialize};

/// A receiver operating characteristic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Roc {
    /// False and true positive rates, from (0, 0) to (1, 1).
    pub points: Vec<(f64, f64)>,
    /// The area under them.
    pub area: f64,
}

impl Roc {
    /// The curve for pairs of a score and whether the case is positive; `None` unless both kinds occur.
    pub fn new(cases: impl IntoIterator<Item = (f32, bool)>) -> Option<Self> {
        let mut cases: Vec<_> = cases.into_iter().collect();
        cases.sort_by(|a, b| b.0.total_cmp(&a.0));
        Self::from_ties(cases.chunk_by(|a, b| a.0 == b.0).map(|tied| {
            let positive_count = tied.iter().filter(|case| case.1).count();
            [tied.len() - positive_count, positive_count]
        }))
    }

    /// `ties` has the numbers of negative and positive cases at each score, from the highest down.
    fn from_ties(ties: impl Iterator<Item = [usize; 2]> + Clone) -> Option<Self> {
        let add = |a: [usize; 2], b: [usize; 2]| [a[0] + b[0], a[1] + b[1]];
        let totals = ties.clone().fold([0, 0], add);
        let (mut cumulative, mut points, mut area) = ([0, 0], vec![(0.0, 0.0)], 0.0);
        for counts in ties {
            cumulative = add(cumulative, counts);
            let last = points[points.len() - 1];
            let next = (cumulative[0] as f64 / totals[0] as f64, cumulative[1] as f64 / totals[1] as f64);
            area += (next.0 - last.0) * (next.1 + last.1) / 2.0;
            points.push(next);
        }
        (!totals.contains(&0)).then_some(Self { points, area })
    }

    /// The true positive rate at a false positive rate from 0 to 1.
    pub fn at(&self, false_rate: f64) -> f64 {
        let after = self.points.partition_point(|point| point.0 <= false_rate).max(1);
        let before = self.points[after - 1];
        self.points
            .get(after)
            .map_or(before.1, |next| before.1 + (next.1 - before.1) * (false_rate - before.0) / (next.0 - before.0))
    }
}

/// Collects a classifier's outputs for a [`Roc`], in bounded memory.
///
/// With two classes the second is the positive one. With more, each pair of an image and a class is a case. Beyond
/// about a million cases, scores that agree in their first 11 bits of mantissa count as tied.
#[derive(Debug, Clone, Default)]
pub struct RocBuilder {
    cases: Vec<(f32, bool)>,
    /// Negative and positive counts by ascending score. Empty until `cases` overflows.
    histogram: Vec<[usize; 2]>,
}

impl RocBuilder {
    const MAX_EXACT_CASE_COUNT: usize = 1 << 20;
    /// The sign, the exponent and the leading bits of the mantissa.
    const BIN_BITS: u32 = 20;

    /// Adds the `outputs` for one image of class `truth`.
    pub fn add_image(&mut self, outputs: &[f32], truth: usize) {
        match *outputs {
            [output] => self.add_case(output, truth == 1),
            [first, second] => self.add_case(second - first, truth == 1),
            _ => {
                let (best, largest) = strongest_class(outputs);
                let others = outputs.iter().enumerate().filter(|&(class, _)| class != best);
                let runner_up = others.fold(f32::MIN, |maximum, (_, &output)| maximum.max(output));
                for (class, output) in outputs.iter().enumerate() {
                    self.add_case(output - if class == best { runner_up } else { largest }, class == truth);
                }
            }
        }
    }

    fn add_case(&mut self, score: f32, is_positive: bool) {
        if !self.histogram.is_empty() {
            // Maps floats to integers of the same order.
            let key = if score.is_sign_negative() { !score.to_bits() } else { score.to_bits() | 1 << 31 };
            self.histogram[(key >> (32 - Self::BIN_BITS)) as usize][usize::from(is_positive)] += 1;
            return;
        }
        self.cases.push((score, is_positive));
        if self.cases.len() == Self::MAX_EXACT_CASE_COUNT {
            self.histogram = vec![[0, 0]; 1 << Self::BIN_BITS];
            for (score, is_positive) in std::mem::take(&mut self.cases) {
                self.add_case(score, is_positive);
            }
        }
    }

    /// The curve; `None` unless there are positive and negative cases.
    pub fn build(&self) -> Option<Roc> {
        if self.histogram.is_empty() {
            return Roc::new(self.cases.iter().copied());
        }
        Roc::from_ties(self.histogram.iter().rev().copied().filter(|&counts| counts != [0, 0]))
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_roc_area_counts_a_tie_as_half() {
        let roc = Roc::new([(0.9, true), (0.5, true), (0.5, false), (0.1, false)]).unwrap();
        assert_eq!((roc.area, roc.at(0.25)), (0.875, 0.75));
        assert_eq!(Roc::new([(0.9, true)]), None);
    }

    #[test]
    fn the_histogram_gives_the_curve_of_the_exact_cases() {
        let mut generator = crate::Generator::seed_from_u64(0);
        let cases: Vec<_> = (0..RocBuilder::MAX_EXACT_CASE_COUNT + 50_000)
            .map(|index| (generator.random_range(-3.0..1.0) + (index % 2) as f32, index % 2 == 1))
            .collect();
        let mut builder = RocBuilder::default();
        for &(score, is_positive) in &cases {
            builder.add_image(&[score], usize::from(is_positive));
        }
        assert!(builder.cases.is_empty());
        let (actual, expected) = (builder.build().unwrap(), Roc::new(cases).unwrap());
        assert!((actual.area - expected.area).abs() < 1e-5, "{} against {}", actual.area, expected.area);
        assert!((actual.at(0.1) - expected.at(0.1)).abs() < 1e-3);
    }
}
