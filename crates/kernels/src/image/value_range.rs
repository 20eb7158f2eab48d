use std::fmt;

use serde::{Deserialize, Serialize};

/// The number type in which a file stores its pixel values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SampleType {
    /// Unsigned integers of at most 8 bits.
    Uint8,
    /// Unsigned integers of 9 to 16 bits.
    Uint16,
    /// Signed 16-bit integers.
    Int16,
    /// Any other integers.
    Integer,
    /// Floating-point numbers of any width.
    Float,
}

impl fmt::Display for SampleType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Uint8 => "uint8",
            Self::Uint16 => "uint16",
            Self::Int16 => "int16",
            Self::Integer => "integer",
            Self::Float => "float",
        })
    }
}

/// How pixel values of one sample type become 8-bit levels: 0 is black, and `max_value` is white.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ValueRange {
    /// The type that it applies to.
    pub sample_type: SampleType,
    /// The value that means white.
    pub max_value: f64,
    /// Whether values outside the range are clipped, as when the user declared it. Otherwise they are an error.
    pub clips: bool,
}

impl fmt::Display for ValueRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} 0-{}", self.sample_type, self.max_value)
    }
}
