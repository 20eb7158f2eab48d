//! The pixel values of a file, as its decoder returns them.

use pyranet_kernels::{
    Size,
    image::{Channels, SampleType},
};

use crate::{
    DecodedImage,
    error::{ParseError, ensure},
    levels::{ChannelLayout, convert_levels, find_opaque_value, quantize_value, resembles_alpha},
    value_range::{AppliedRange, Declaration, RangeRules, ValueSummary, check_clipping},
};

/// Interleaved channels in row-major order.
pub(super) enum Samples {
    U8(Vec<u8>),
    U16(Vec<u16>),
    /// Also for signed and wider integers.
    F32(Vec<f32>),
}

/// Evaluates `$body` with `$values` bound to the vector of any variant.
macro_rules! with_values {
    ($samples:expr, $values:ident => $body:expr) => {
        match $samples {
            Samples::U8($values) => $body,
            Samples::U16($values) => $body,
            Samples::F32($values) => $body,
        }
    };
}

/// What the last channel means, if the [`ChannelLayout`] have alpha.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum AlphaKind {
    Straight,
    /// The colours are already multiplied by it.
    Premultiplied,
    /// The file does not say that it is alpha.
    Assumed,
}

/// EXIF's orientation: 1 is upright, 2 to 4 mirror the stored image, and 5 to 8 also transpose it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Orientation(pub u8);

impl Orientation {
    pub const UPRIGHT: Self = Self(1);

    pub fn apply_to_size(self, size: Size) -> Size {
        if matches!(self.0, 5..=8) { Size::new(size.width, size.height) } else { size }
    }

    fn apply_to_image(self, image: DecodedImage) -> Result<DecodedImage, ParseError> {
        if !matches!(self.0, 2..=8) {
            return Ok(image);
        }
        let pixels = match image.channels {
            Channels::Grey => self.reorder_pixels(&image.pixels, image.size)?,
            Channels::Rgb => self.reorder_pixels(image.pixels.as_chunks::<3>().0, image.size)?.into_flattened(),
        };
        Ok(DecodedImage { size: self.apply_to_size(image.size), channels: image.channels, pixels })
    }

    fn reorder_pixels<T: Copy>(self, stored: &[T], stored_size: Size) -> Result<Vec<T>, ParseError> {
        let (Size { height, width }, size) = (stored_size, self.apply_to_size(stored_size));
        let (is_transposed, flips_rows, flips_columns) =
            (self.0 >= 5, matches!(self.0, 3 | 4 | 6 | 7), matches!(self.0, 2 | 3 | 7 | 8));
        let mut pixels = Vec::new();
        pixels.try_reserve_exact(size.area())?;
        for upright_row in 0..size.height {
            pixels.extend((0..size.width).map(|upright_column| {
                let (row, column) =
                    if is_transposed { (upright_column, upright_row) } else { (upright_row, upright_column) };
                let row = if flips_rows { height - 1 - row } else { row };
                let column = if flips_columns { width - 1 - column } else { column };
                stored[row * width + column]
            }));
        }
        Ok(pixels)
    }
}

/// A decoded file, before its values become levels.
pub(crate) struct Raster {
    /// As stored, before `orientation` is applied.
    pub(super) size: Size,
    pub(super) channels: ChannelLayout,
    pub(super) samples: Samples,
    pub sample_type: SampleType,
    pub declaration: Declaration,
    /// The file's value for a sample of 1. It is below 1 if the decoder has stretched the values to fill their type.
    pub(super) sample_unit: f64,
    pub(super) alpha_kind: AlphaKind,
    pub(super) orientation: Orientation,
}

impl Raster {
    /// An upright raster that declares nothing.
    pub(super) fn new(size: Size, channels: ChannelLayout, samples: Samples) -> Result<Self, ParseError> {
        let (actual, expected) = (with_values!(&samples, values => values.len()), size.area() * channels.count());
        ensure!(actual == expected, "it has {actual} values, but the header declares {expected}");
        let sample_type = match samples {
            Samples::U8(_) => SampleType::Uint8,
            Samples::U16(_) => SampleType::Uint16,
            Samples::F32(_) => SampleType::Float,
        };
        Ok(Self {
            size,
            channels,
            samples,
            sample_type,
            declaration: Declaration::None,
            sample_unit: 1.0,
            alpha_kind: AlphaKind::Straight,
            orientation: Orientation::UPRIGHT,
        })
    }

    /// The values other than alpha, in the file's units.
    fn list_colour_values<T: Copy + Into<f64>>(&self, values: &[T]) -> impl Iterator<Item = f64> {
        let pixels = values.chunks_exact(self.channels.count());
        pixels.flat_map(|pixel| &pixel[..self.channels.count_colours()]).map(|&value| value.into() * self.sample_unit)
    }

    fn summarize_unsigned<T: Copy + Ord + Default + Into<f64>>(&self, values: &[T]) -> ValueSummary {
        let max = if self.channels.has_alpha() {
            let pixels = values.chunks_exact(self.channels.count());
            pixels.flat_map(|pixel| &pixel[..self.channels.count_colours()]).copied().fold(T::default(), T::max)
        } else {
            values.iter().copied().fold(T::default(), T::max)
        };
        ValueSummary::from_unsigned_max((max.into() * self.sample_unit).round())
    }

    pub fn summarize_colours(&self) -> ValueSummary {
        match &self.samples {
            Samples::U8(values) => self.summarize_unsigned(values),
            Samples::U16(values) => self.summarize_unsigned(values),
            Samples::F32(values) => self
                .list_colour_values(values)
                .map(ValueSummary::from_value)
                .fold(ValueSummary::EMPTY, ValueSummary::merge),
        }
    }

    /// `own` summarises this file. Returns `None` if `total`, which summarises the data set, is needed and not given.
    pub fn choose_range(
        &self,
        rules: &RangeRules,
        own: ValueSummary,
        total: Option<ValueSummary>,
    ) -> Result<Option<AppliedRange>, ParseError> {
        let applied = rules.choose_range(self.sample_type, self.declaration, own, total)?;
        if let Some(applied) = applied {
            with_values!(&self.samples, values => check_clipping(self.list_colour_values(values), own, applied))?;
        }
        Ok(applied)
    }

    fn quantize_values<T: Copy + Into<f64>>(&self, values: &[T], max_value: f64) -> Vec<u8> {
        let (channel_count, max_sample) = (self.channels.count(), max_value / self.sample_unit);
        let scale = 255.0 / max_sample;
        let mut levels: Vec<u8> = values.iter().map(|&value| quantize_value(value.into(), scale)).collect();
        if self.channels.has_alpha() {
            let alphas = values.iter().skip(channel_count - 1).step_by(channel_count).map(|&alpha| alpha.into());
            let opaque = find_opaque_value(self.sample_type, max_sample, alphas.clone().fold(0.0, f64::max));
            for (level, alpha) in levels.iter_mut().skip(channel_count - 1).step_by(channel_count).zip(alphas) {
                *level = quantize_value(alpha, 255.0 / opaque);
            }
        }
        levels
    }

    /// The upright image in which `max_value` is white. It is RGB only if `max_channels` is and a pixel has colour.
    pub fn convert_to_image(self, max_value: f64, max_channels: Channels) -> Result<DecodedImage, ParseError> {
        let mut levels = match self.samples {
            Samples::U8(values) if (max_value / self.sample_unit - 255.0).abs() < 1e-6 => values,
            ref samples => with_values!(samples, values => self.quantize_values(values, max_value)),
        };
        let channel_count = self.channels.count();
        match self.alpha_kind {
            AlphaKind::Straight => {}
            AlphaKind::Premultiplied => levels.chunks_exact_mut(channel_count).for_each(divide_by_alpha),
            AlphaKind::Assumed => {
                ensure!(
                    resembles_alpha(levels.iter().skip(channel_count - 1).step_by(channel_count).copied()),
                    "its last band is not declared to be alpha, and is mostly neither opaque nor transparent; save it \
                     without that band, or with the tag ExtraSamples"
                );
            }
        }
        self.orientation.apply_to_image(convert_levels(levels, self.size, self.channels, max_channels)?)
    }
}

fn divide_by_alpha(pixel: &mut [u8]) {
    if let [colours @ .., alpha @ 1..=u8::MAX] = pixel {
        for colour in colours {
            *colour = quantize_value((*colour).into(), 255.0 / f64::from(*alpha));
        }
    }
}
