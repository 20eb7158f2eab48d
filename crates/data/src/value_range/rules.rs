use std::fmt;

use pyranet_kernels::image::{SampleType, ValueRange};

use super::{
    applied::{AppliedRange, RangeOrigin},
    summary::{ValueSummary, get_type_max},
};
use crate::{
    error::{ParseError, ensure},
    options::Setting,
};

/// Allows for rounding in the program that wrote the file.
const TOLERANCE: f64 = 1.002;
const MAX_14_BIT_VALUE: f64 = 16383.0;

/// The end of a message about an ambiguous range.
struct Advice;

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "give the value that means white with {}", Setting::MAX_VALUE)
    }
}

/// What a container says about the range of its values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Declaration {
    /// An image file that declares only its sample type.
    None,
    /// An array. Its type says little, as 8-bit levels are often stored in wider ones, but its values cover many images.
    Array,
    /// The value that means white.
    MaxValue(f64),
    /// The largest value of PNG's `sBIT`. Some writers scale such values to 16 bits, as they should, and some do not.
    #[cfg_attr(not(feature = "codecs"), allow(dead_code))]
    SignificantMax(f64),
}

/// The settings and the model that decide value ranges.
#[derive(Debug, Clone, Default)]
pub(crate) struct RangeRules {
    /// The value that the user declared to be white.
    pub max_value: Option<f64>,
    pub recorded: Vec<ValueRange>,
    /// Whether the images are for a model that is not trained further, and so cannot record a new range.
    pub is_model_fixed: bool,
}

/// Whether no further values can change the range that is inferred from `total`.
pub(crate) fn is_conclusive(sample_type: SampleType, total: ValueSummary) -> bool {
    match sample_type {
        SampleType::Uint8 => total.max > 1.0,
        SampleType::Uint16 => total.max > MAX_14_BIT_VALUE,
        SampleType::Int16 | SampleType::Integer | SampleType::Float => false,
    }
}

/// Whether some range can hold the values, if need be by clipping a filter's undershoot. Centred values go further.
pub(crate) fn is_valid(summary: ValueSummary) -> bool {
    const MAX_UNDERSHOOT: f64 = 0.25;
    summary.is_finite && summary.min >= (-MAX_UNDERSHOOT * summary.max).min(1.0 - TOLERANCE)
}

fn is_unit_range(summary: ValueSummary) -> bool {
    summary.max > TOLERANCE / 255.0 && summary.max <= TOLERANCE
}

impl RangeRules {
    /// The range of one file or array, whose values are `own`. `total` covers all values of `sample_type` in the data
    /// set. Returns `None` if `total` is needed and not given.
    pub fn choose_range(
        &self,
        sample_type: SampleType,
        declaration: Declaration,
        own: ValueSummary,
        total: Option<ValueSummary>,
    ) -> Result<Option<AppliedRange>, ParseError> {
        ensure!(own.is_finite, "the pixel values include NaN or infinity");
        ensure!(
            is_valid(own),
            "the pixel values range from {} to {}, but 0 must mean black; shift them to start at 0",
            own.min as f32,
            own.max as f32
        );
        let total = if is_conclusive(sample_type, own) { Some(own) } else { total.map(|total| total.merge(own)) };
        let applied = match self.find_declared_range(sample_type, declaration, own)? {
            Some(applied) => applied,
            None => {
                let Some(total) = total else { return Ok(None) };
                self.infer_range(sample_type, declaration, own, total)?
            }
        };
        check_values(own, applied)?;
        Ok(Some(applied))
    }

    /// The range, if it does not depend on other files.
    fn find_declared_range(
        &self,
        sample_type: SampleType,
        declaration: Declaration,
        own: ValueSummary,
    ) -> Result<Option<AppliedRange>, ParseError> {
        let create_range = |max_value, origin| {
            let range = ValueRange { sample_type, max_value, clips: origin == RangeOrigin::Setting };
            Ok(Some(AppliedRange { range, origin }))
        };
        let file_max = if let Declaration::MaxValue(max) = declaration { Some(max) } else { None };
        if let Some(max_value) = self.max_value {
            // In a data set of 8-bit and 16-bit files, 4095 is not meant for the former.
            if file_max.or(get_type_max(sample_type)).is_none_or(|capacity| max_value <= capacity) {
                return create_range(max_value, RangeOrigin::Setting);
            }
        }
        if file_max == Some(255.0) && sample_type == SampleType::Uint8 {
            return Ok(Some(AppliedRange::DEFAULT));
        }
        if let Some(max_value) = file_max {
            return create_range(max_value, RangeOrigin::File);
        }

        let recorded = self.recorded.iter().find(|range| range.sample_type == sample_type).copied();
        if let Declaration::SignificantMax(max) = declaration
            && own.max <= max
        {
            ensure!(
                own.max == 0.0 || recorded.is_none_or(|range| range.max_value <= MAX_14_BIT_VALUE),
                "the PNG's sBIT declares values up to {max}, but the model was trained on all 16 bits; {Advice}"
            );
            return Ok(None);
        }
        let is_array = declaration == Declaration::Array;
        let is_unit_array = is_array && is_unit_range(own);
        if let Some(range) = recorded {
            // A model of 0/1 masks also reads 0/255 masks, and an array of many images shows which of the two it has.
            let is_wider =
                range.max_value == 1.0 && own.max > TOLERANCE && (is_array || sample_type != SampleType::Float);
            if range.clips || !(is_wider || is_unit_array) {
                return Ok(Some(AppliedRange { range, origin: RangeOrigin::Model }));
            }
        }
        if is_unit_array { create_range(1.0, RangeOrigin::Inferred) } else { Ok(None) }
    }

    fn infer_range(
        &self,
        sample_type: SampleType,
        declaration: Declaration,
        own: ValueSummary,
        total: ValueSummary,
    ) -> Result<AppliedRange, ParseError> {
        let create_range =
            |max_value, origin| AppliedRange { range: ValueRange { sample_type, max_value, clips: false }, origin };
        if sample_type == SampleType::Uint8 && total.max != 1.0 {
            return Ok(AppliedRange::DEFAULT);
        }
        if let Declaration::SignificantMax(max) = declaration {
            let is_scaled = own.max > max || total.max > MAX_14_BIT_VALUE;
            return Ok(if is_scaled {
                create_range(u16::MAX.into(), RangeOrigin::Inferred)
            } else {
                create_range(max, RangeOrigin::File)
            });
        }
        if total.max <= 0.0 {
            return Ok(create_range(255.0, RangeOrigin::Default));
        }
        let max_value = infer_max_value(sample_type, total)?;
        let may_be_8_bit = declaration == Declaration::Array || !matches!(sample_type, SampleType::Uint16);
        let is_evident = max_value == 1.0 || max_value > MAX_14_BIT_VALUE || (max_value == 255.0 && may_be_8_bit);
        ensure!(
            is_evident || !self.is_model_fixed,
            "the {sample_type} pixel values reach only {}, so the images are either dark or have fewer than 16 bits, and \
             the model was not trained on {sample_type} values; {Advice}, such as {max_value} or 65535",
            total.max
        );
        Ok(create_range(max_value, RangeOrigin::Inferred))
    }
}

/// The smallest usual range that holds `total`.
fn infer_max_value(sample_type: SampleType, total: ValueSummary) -> Result<f64, ParseError> {
    let ValueSummary { min, max, is_integer, .. } = total;
    ensure!(
        max > TOLERANCE / 255.0,
        "the pixel values reach only {}, so the images are either black or were divided by 255 twice; {Advice}",
        max as f32
    );
    if max <= TOLERANCE {
        return Ok(1.0);
    }
    // Such fractions are standardised values, or have overshot 1 or 255 in a filter.
    let is_doubtful = !is_integer && (max < 32.0 || (255.0 * TOLERANCE..320.0).contains(&max));
    let full_scale = get_type_max(sample_type).unwrap_or(u16::MAX.into());
    let max_value = [255.0, 1023.0, 4095.0, MAX_14_BIT_VALUE, full_scale]
        .into_iter()
        .find(|&limit| max <= if is_integer { limit } else { limit * TOLERANCE });
    max_value.filter(|_| !is_doubtful).ok_or_else(|| {
        format!(
            "the pixel values range from {} to {}, which is not 0-1, 0-255 or a range of 10 to 16 bits; {Advice}",
            min as f32, max as f32
        )
        .into()
    })
}

fn check_values(own: ValueSummary, applied: AppliedRange) -> Result<(), ParseError> {
    let AppliedRange { range, origin } = applied;
    let (min, max) = (own.min as f32, own.max as f32);
    if range.clips {
        return Ok(());
    }
    ensure!(
        own.min >= (1.0 - TOLERANCE) * range.max_value,
        "the pixel values range from {min} to {max}; to clip those below 0, {Advice}"
    );
    ensure!(
        own.max <= TOLERANCE * range.max_value,
        "the pixel values reach {max}, above their range {applied}; {Advice}"
    );
    ensure!(
        origin == RangeOrigin::File || range.max_value == 1.0 || own.is_integer || !is_unit_range(own),
        "the pixel values are fractions up to {max}, which would be black in their range {applied}; {Advice}"
    );
    Ok(())
}

/// Fails if `applied` would make nearly all of `values` that are not black white. They reach `own.max`.
pub(crate) fn check_clipping(
    values: impl Iterator<Item = f64>,
    own: ValueSummary,
    applied: AppliedRange,
) -> Result<(), ParseError> {
    const MAX_CLIPPED_SHARE: f64 = 0.9;
    let limit = TOLERANCE * applied.range.max_value;
    if own.max <= limit {
        return Ok(());
    }
    let (mut positive_count, mut clipped_count) = (0_u64, 0_u64);
    for value in values {
        positive_count += u64::from(value > 0.0);
        clipped_count += u64::from(value > limit);
    }
    ensure!(
        clipped_count as f64 <= MAX_CLIPPED_SHARE * positive_count as f64,
        "the pixel values reach {}, and nearly all are above their range {applied}; {Advice}",
        own.max as f32
    );
    Ok(())
}
