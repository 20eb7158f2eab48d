//! Grey and colour pixels, and the conversions between them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::InstructionSet;

/// The bytes of one pixel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channels {
    /// One grey level.
    #[default]
    Grey,
    /// Red, green and blue, in that order.
    Rgb,
}

impl Channels {
    /// The number of bytes in a pixel.
    pub const fn count(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::Rgb => 3,
        }
    }

    /// Converts `pixels`, which have these channels, to `target`.
    pub fn convert(self, pixels: &[u8], target: Self) -> Cow<'_, [u8]> {
        match (self, target) {
            (Self::Grey, Self::Grey) | (Self::Rgb, Self::Rgb) => pixels.into(),
            (Self::Grey, Self::Rgb) => {
                pixels.iter().map(|&level| [level; 3]).collect::<Vec<_>>().into_flattened().into()
            }
            (Self::Rgb, Self::Grey) => {
                let mut levels = vec![0; pixels.len() / 3];
                InstructionSet::vectorise(
                    #[inline(always)]
                    || {
                        for (level, &colour) in levels.iter_mut().zip(pixels.as_chunks().0) {
                            *level = grey(colour);
                        }
                    },
                );
                levels.into()
            }
        }
    }
}

/// The weights of red, green and blue in ITU-R BT.601, times 2¹⁶.
pub const GREY_FACTORS: [u32; 3] = [19595, 38470, 7471];

/// The grey level of a colour, in Pillow's fixed-point arithmetic.
#[inline(always)]
pub fn grey([red, green, blue]: [u8; 3]) -> u8 {
    let [red_factor, green_factor, blue_factor] = GREY_FACTORS;
    ((red_factor * u32::from(red) + green_factor * u32::from(green) + blue_factor * u32::from(blue) + 0x8000) >> 16)
        as u8
}
