//! Interpreting one array as images.

use pyranet_kernels::{
    Size,
    image::{Channels, SampleType},
};
use rayon::prelude::*;

use super::{
    array::{Array, ElementKind},
    axes::{Convention, ImageAxes, find_axes},
};
use crate::{
    DecodedImage,
    error::{ParseError, ensure},
    levels::{ChannelLayout, convert_levels, find_opaque_value, quantize_value, resembles_alpha},
    options::Setting,
    shape::{ChannelOrder, Shape},
    value_range::{AppliedRange, Declaration, RangeRules, ValueSummary, check_clipping},
};

const SHAPE: Setting = Setting::SHAPE;

/// An array of images, with its values as the file stores them.
#[derive(Debug)]
pub(super) struct ImageArray {
    array: Array,
    axes: ImageAxes,
    channels: ChannelLayout,
    /// For each of `channels`, its index along the channel axis.
    channel_indices: &'static [usize],
    /// Whether nothing says that the fourth channel is alpha.
    is_alpha_assumed: bool,
    pub summary: ValueSummary,
    /// The number of columns of its labels, if they are one-hot.
    pub one_hot_width: Option<usize>,
}

/// The factors from an array's values to levels.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Scales {
    colour: f64,
    alpha: f64,
}

impl ImageArray {
    /// `label_count` helps to determine whether the first axis or the last one indexes the images.
    pub fn new(
        array: Array,
        label_count: Option<usize>,
        convention: Convention,
        shape: Option<Shape>,
    ) -> Result<Self, ParseError> {
        ensure!(!array.is_text(), "the images are text, not numbers");
        ensure!(array.len() > 0, "it contains no images");
        let axes = find_axes(&array, label_count, convention, shape)?;
        let order = shape.and_then(|shape| shape.channel_order);
        let channel_indices = match axes.channels.len {
            1 => &[0],
            3 => order.unwrap_or(ChannelOrder::Rgb).get_indices(),
            _ => order.unwrap_or(ChannelOrder::Rgba).get_indices(),
        };
        let channels = match channel_indices.len() {
            1 => ChannelLayout::Grey,
            3 => ChannelLayout::Rgb,
            _ => ChannelLayout::Rgba,
        };
        let is_alpha_assumed = channels.has_alpha() && order.is_none();
        let summary = ValueSummary::EMPTY;
        let mut images =
            Self { array, axes, channels, channel_indices, is_alpha_assumed, summary, one_hot_width: None };
        images.summary = images.summarize_colours();
        ensure!(images.summary.is_finite, "the images contain NaN or infinite values");
        Ok(images)
    }

    pub fn len(&self) -> usize {
        self.axes.images.len
    }

    pub fn get_size(&self) -> Size {
        self.axes.get_size()
    }

    pub fn get_sample_type(&self) -> SampleType {
        self.array.sample_type
    }

    /// The channels that hold its images without loss.
    pub fn get_stored_channels(&self) -> Channels {
        if self.channels.count_colours() == 1 { Channels::Grey } else { Channels::Rgb }
    }

    /// Exchanges rows and columns.
    pub fn transpose(&mut self) {
        std::mem::swap(&mut self.axes.rows, &mut self.axes.columns);
    }

    fn has_byte_elements(&self) -> bool {
        (self.array.element.kind, self.array.element.size) == (ElementKind::Unsigned, 1)
    }

    /// The index in the array of each pixel's first channel, in row-major order.
    fn list_pixel_offsets(&self, image_index: usize) -> impl Iterator<Item = usize> + use<> {
        let ImageAxes { images, rows, columns, .. } = self.axes;
        (0..rows.len).flat_map(move |row| {
            (0..columns.len)
                .map(move |column| image_index * images.stride + row * rows.stride + column * columns.stride)
        })
    }

    fn get_value(&self, pixel_offset: usize, channel: usize) -> f64 {
        self.array.get_number(pixel_offset + self.channel_indices[channel] * self.axes.channels.stride)
    }

    fn list_colour_values(&self, image_index: usize) -> impl Iterator<Item = f64> {
        self.list_pixel_offsets(image_index).flat_map(move |offset| {
            (0..self.channels.count_colours()).map(move |channel| self.get_value(offset, channel))
        })
    }

    fn list_alpha_values(&self) -> impl Iterator<Item = f64> {
        let offsets = (0..self.len()).flat_map(|image_index| self.list_pixel_offsets(image_index));
        offsets.map(|offset| self.get_value(offset, 3))
    }

    fn summarize_colours(&self) -> ValueSummary {
        // Without a fourth channel, the values can be read in the order of memory.
        if self.axes.channels.len < 4 {
            if self.has_byte_elements() {
                return ValueSummary::from_unsigned_max(self.array.bytes.iter().copied().fold(0, u8::max));
            }
            let values = (0..self.array.len()).into_par_iter().map(|index| self.array.get_number(index));
            return values.map(ValueSummary::from_value).reduce(|| ValueSummary::EMPTY, ValueSummary::merge);
        }
        let summarize_image = |image_index| {
            self.list_colour_values(image_index)
                .map(ValueSummary::from_value)
                .fold(ValueSummary::EMPTY, ValueSummary::merge)
        };
        (0..self.len()).into_par_iter().map(summarize_image).reduce(|| ValueSummary::EMPTY, ValueSummary::merge)
    }

    /// `total` covers all values of this sample type in the data set.
    pub fn choose_range(&self, rules: &RangeRules, total: ValueSummary) -> Result<AppliedRange, ParseError> {
        let is_boolean = self.array.element.kind == ElementKind::Bool;
        let declaration = if is_boolean { Declaration::MaxValue(1.0) } else { Declaration::Array };
        let applied = rules.choose_range(self.get_sample_type(), declaration, self.summary, Some(total))?;
        let applied = applied.ok_or("the value range is undecided")?;
        check_clipping((0..self.len()).flat_map(|index| self.list_colour_values(index)), self.summary, applied)?;
        Ok(applied)
    }

    /// Fails if a fourth channel may be something other than alpha.
    pub fn find_scales(&self, max_value: f64) -> Result<Scales, ParseError> {
        let colour = 255.0 / max_value;
        if !self.channels.has_alpha() {
            return Ok(Scales { colour, alpha: colour });
        }
        let max_alpha = self.list_alpha_values().fold(0.0, f64::max);
        let alpha = 255.0 / find_opaque_value(self.get_sample_type(), max_value, max_alpha);
        let size = self.get_size();
        ensure!(
            !self.is_alpha_assumed
                || resembles_alpha(self.list_alpha_values().map(|value| quantize_value(value, alpha))),
            "the fourth channel is mostly neither opaque nor transparent, so it may be a band such as infrared; add \
             :rgbx to {SHAPE} to ignore it, as in {size}x4:rgbx, or :rgba if it is alpha"
        );
        Ok(Scales { colour, alpha })
    }

    /// The result is RGB only if `max_channels` is and a pixel has colour.
    pub fn convert_image(
        &self,
        image_index: usize,
        scales: Scales,
        max_channels: Channels,
    ) -> Result<DecodedImage, ParseError> {
        convert_levels(self.quantize_image(image_index, scales), self.get_size(), self.channels, max_channels)
    }

    fn quantize_image(&self, image_index: usize, scales: Scales) -> Vec<u8> {
        if self.has_row_major_bytes() && scales.colour == 1.0 {
            let byte_count = self.axes.images.stride;
            return self.array.bytes[image_index * byte_count..][..byte_count].to_vec();
        }
        let mut levels = Vec::with_capacity(self.get_size().area() * self.channels.count());
        self.list_pixel_offsets(image_index).for_each(|offset| {
            for channel in 0..self.channels.count() {
                let scale = if channel < self.channels.count_colours() { scales.colour } else { scales.alpha };
                levels.push(quantize_value(self.get_value(offset, channel), scale));
            }
        });
        levels
    }

    /// Whether the array has the layout of [`Images`](crate::Images).
    pub fn has_row_major_bytes(&self) -> bool {
        let (ImageAxes { images, rows, columns, channels }, size) = (self.axes, self.get_size());
        let has_interleaved_channels = match self.channel_indices {
            [0] => channels.len == 1,
            [0, 1, 2] => (channels.len, channels.stride) == (3, 1),
            _ => false,
        };
        self.has_byte_elements()
            && has_interleaved_channels
            && [images.stride, rows.stride, columns.stride]
                == [size.area(), size.width, 1].map(|len| len * channels.len)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.array.bytes
    }
}
