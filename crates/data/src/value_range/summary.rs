use pyranet_kernels::image::SampleType;

/// The largest value of `sample_type`; `None` if the type is too wide for that to mean white.
pub(crate) fn get_type_max(sample_type: SampleType) -> Option<f64> {
    match sample_type {
        SampleType::Uint8 => Some(u8::MAX.into()),
        SampleType::Uint16 => Some(u16::MAX.into()),
        SampleType::Int16 => Some(i16::MAX.into()),
        SampleType::Integer | SampleType::Float => None,
    }
}

/// The extent of some pixel values, without their alpha channel.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct ValueSummary {
    pub min: f64,
    pub max: f64,
    pub is_finite: bool,
    pub is_integer: bool,
}

impl ValueSummary {
    pub const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY, is_finite: true, is_integer: true };

    /// Unsigned integers of at most `max`.
    pub fn from_unsigned_max(max: impl Into<f64>) -> Self {
        Self { min: 0.0, max: max.into(), ..Self::EMPTY }
    }

    pub fn from_value(value: f64) -> Self {
        Self { min: value, max: value, is_finite: value.is_finite(), is_integer: value == value as i64 as f64 }
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            is_finite: self.is_finite && other.is_finite,
            is_integer: self.is_integer && other.is_integer,
        }
    }
}
