use std::fmt;

use itertools::Itertools;
use pyranet_kernels::image::{SampleType, ValueRange};

/// Why a value range was chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RangeOrigin {
    /// The values are ordinary 8-bit levels.
    Default,
    /// The file declares it.
    File,
    /// [`Options::max_value`](crate::Options::max_value) declares it.
    Setting,
    /// The model records it.
    Model,
    /// It is the smallest usual range that holds the values of the data set.
    Inferred,
}

/// A value range that some images were read with.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct AppliedRange {
    /// The range.
    pub range: ValueRange,
    /// Why it was chosen.
    pub origin: RangeOrigin,
}

impl AppliedRange {
    pub(crate) const DEFAULT: Self = Self {
        range: ValueRange { sample_type: SampleType::Uint8, max_value: 255.0, clips: false },
        origin: RangeOrigin::Default,
    };
}

impl fmt::Display for AppliedRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = match self.origin {
            RangeOrigin::Default => return self.range.fmt(f),
            RangeOrigin::File => "declared by the files",
            RangeOrigin::Setting => "as given",
            RangeOrigin::Model => "recorded in the model",
            RangeOrigin::Inferred => "inferred from the data",
        };
        write!(f, "{} ({origin})", self.range)
    }
}

/// The distinct value ranges of a data set. Displays as `uint8 0-255, uint16 0-4095 (inferred from the data)`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ValueRanges(Vec<AppliedRange>);

impl ValueRanges {
    /// Iterates over the ranges, in the order of the first image that has each.
    pub fn iter(&self) -> impl Iterator<Item = &AppliedRange> {
        self.0.iter()
    }

    /// Adds the ranges that files do not show by themselves to those that a model has `recorded`. A sample type keeps
    /// its first range, unless the user has declared another.
    pub fn record_in(&self, recorded: &mut Vec<ValueRange>) {
        for &AppliedRange { range, origin } in &self.0 {
            let earlier = recorded.iter_mut().find(|earlier| earlier.sample_type == range.sample_type);
            match (origin, earlier) {
                (RangeOrigin::Setting, Some(earlier)) => *earlier = range,
                (RangeOrigin::Setting | RangeOrigin::Inferred, None) => recorded.push(range),
                _ => {}
            }
        }
    }
}

impl Extend<AppliedRange> for ValueRanges {
    fn extend<I: IntoIterator<Item = AppliedRange>>(&mut self, ranges: I) {
        for range in ranges {
            if !self.0.contains(&range) {
                self.0.push(range);
            }
        }
    }
}

impl FromIterator<AppliedRange> for ValueRanges {
    fn from_iter<I: IntoIterator<Item = AppliedRange>>(ranges: I) -> Self {
        let mut distinct = Self::default();
        distinct.extend(ranges);
        distinct
    }
}

impl fmt::Display for ValueRanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Files such as PGM can each declare a range of their own.
        const MAX_SHOWN_COUNT: usize = 3;
        match self.0.len() {
            0 => f.write_str("none"),
            1..=MAX_SHOWN_COUNT => self.0.iter().format(", ").fmt(f),
            count => {
                write!(f, "{}, and {} more", self.0[..MAX_SHOWN_COUNT].iter().format(", "), count - MAX_SHOWN_COUNT)
            }
        }
    }
}
