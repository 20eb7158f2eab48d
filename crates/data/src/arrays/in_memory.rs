//! Arrays that a program has in memory. They follow the rules of array files, except that the first axis indexes the
//! images unless the shape says otherwise.

use std::{hash::Hash, path::Path};

use pyranet_kernels::{
    Size,
    image::{Channels, SampleType, ValueRange},
};

use super::{
    array::{Array, Element, ElementKind},
    axes::{Convention, find_axes},
    images::ImageArray,
    rows::ArrayRows,
};
use crate::{
    ChannelOrder, Error, Listing, Options, Source,
    error::{ParseError, WithPath, ensure},
    labels::Labels,
    listing::Content,
    range_scope::Totals,
    value_range::{Declaration, RangeRules, ValueSummary},
};

/// What the elements of an [`ArrayView`] are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumberKind {
    /// 0 or 1.
    Bool,
    /// Integers in two's complement.
    Signed,
    /// Integers from 0.
    Unsigned,
    /// IEEE 754 numbers.
    Float,
}

/// A borrowed row-major array of images.
#[derive(Debug, Clone, Copy)]
pub struct ArrayView<'a> {
    /// The elements, in this machine's byte order.
    pub bytes: &'a [u8],
    /// The length of each axis.
    pub dimensions: &'a [usize],
    /// What the elements are.
    pub kind: NumberKind,
    /// The bytes in one element.
    pub element_size: usize,
}

/// Borrowed 8-bit images of one size, stored contiguously.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImageBatch<'a> {
    pixels: &'a [u8],
    size: Size,
    channels: Channels,
}

impl<'a> ImageBatch<'a> {
    /// All the pixels.
    pub fn get_pixels(self) -> &'a [u8] {
        self.pixels
    }

    /// The size of each image.
    pub fn get_size(self) -> Size {
        self.size
    }

    /// The channels of each pixel.
    pub fn get_channels(self) -> Channels {
        self.channels
    }

    /// The number of bytes in one image.
    pub fn count_image_bytes(self) -> usize {
        self.size.area() * self.channels.count()
    }

    /// The number of images.
    pub fn count_images(self) -> usize {
        self.pixels.len() / self.count_image_bytes()
    }

    /// The first `max_count` images, and the rest.
    pub fn split_at(self, max_count: usize) -> (Self, Self) {
        let (first, rest) = self.pixels.split_at(max_count.min(self.count_images()) * self.count_image_bytes());
        (Self { pixels: first, ..self }, Self { pixels: rest, ..self })
    }
}

impl<'a> From<&'a crate::Images> for ImageBatch<'a> {
    fn from(images: &'a crate::Images) -> Self {
        Self { pixels: images.pixels(), size: images.size(), channels: images.channels() }
    }
}

impl<'a> ArrayView<'a> {
    fn get_element(self) -> Element {
        let kind = match self.kind {
            NumberKind::Bool => ElementKind::Bool,
            NumberKind::Signed => ElementKind::Signed,
            NumberKind::Unsigned => ElementKind::Unsigned,
            NumberKind::Float => ElementKind::Float,
        };
        Element { kind, size: self.element_size, is_big_endian: cfg!(target_endian = "big") }
    }

    /// `None` if it overflows.
    fn count_expected_bytes(self) -> Option<usize> {
        self.dimensions.iter().try_fold(self.element_size, |count, &length| count.checked_mul(length))
    }

    fn copy_images(self, options: &Options) -> Result<ImageArray, ParseError> {
        let (dimensions, byte_count) = (self.dimensions, self.bytes.len());
        ensure!(
            self.count_expected_bytes() == Some(byte_count),
            "the shape {dimensions:?} does not match {byte_count} bytes"
        );
        let array = Array::read(self.bytes, dimensions.to_vec(), false, self.get_element())?;
        ImageArray::new(array, None, Convention::Idx, options.shape)
    }

    /// The images without a copy, if the bytes already are the levels that a [`Listing`] of them would give a model
    /// with the `recorded` ranges. Otherwise `None`, also where that listing would fail.
    pub fn borrow_levels(self, options: &Options, recorded: &[ValueRange]) -> Option<ImageBatch<'a>> {
        let has_bytes = (self.kind, self.element_size) == (NumberKind::Unsigned, 1);
        // Above 1, the range does not depend on the largest value, so the search may stop there.
        if !has_bytes
            || self.count_expected_bytes() != Some(self.bytes.len())
            || !self.bytes.chunks(64).any(|block| block.iter().fold(0, |bits, level| bits | level) > 1)
        {
            return None;
        }
        let (sample_type, summary) = (SampleType::Uint8, ValueSummary::from_unsigned_max(u8::MAX));
        let rules = RangeRules { max_value: options.max_value, recorded: recorded.to_vec(), is_model_fixed: true };
        let applied = rules.choose_range(sample_type, Declaration::Array, summary, Some(summary)).ok()??;

        let (shape, element) = (self.dimensions.to_vec(), self.get_element());
        let header = Array { shape, is_column_major: false, element, sample_type, bytes: Vec::new() };
        let axes = find_axes(&header, None, Convention::Idx, options.shape).ok()?;
        let order = options.shape.and_then(|shape| shape.channel_order).unwrap_or(ChannelOrder::Rgb);
        let channels = match (axes.channels.len, axes.channels.stride, order) {
            (1, ..) => Channels::Grey,
            (3, 1, ChannelOrder::Rgb) => Channels::Rgb,
            _ => return None,
        };
        let size = axes.get_size();
        let is_row_major = [axes.images.stride, axes.rows.stride, axes.columns.stride]
            == [size.area(), size.width, 1].map(|length| length * channels.count());
        (is_row_major && applied.range.max_value == 255.0).then_some(ImageBatch { pixels: self.bytes, size, channels })
    }
}

impl Listing {
    /// Unlabelled copies of the images of all `arrays`, which may differ in size and sample type. Of `options`, it
    /// uses `shape` and `max_value`. Messages call the data `name`.
    pub fn from_arrays(name: &str, arrays: &[ArrayView<'_>], options: &Options) -> Result<Self, Error> {
        if arrays.is_empty() {
            return Err(Error::new(name.as_ref(), "it contains no images"));
        }
        let format_name = |index: usize| if arrays.len() > 1 { format!("{name}[{index}]") } else { name.to_owned() };
        let (mut copies, mut totals) = (Vec::new(), Totals::new());
        for (index, array) in arrays.iter().enumerate() {
            let copy = array.copy_images(options).with_path(format_name(index).as_ref())?;
            let total = totals.entry(copy.get_sample_type()).or_insert(copy.summary);
            *total = total.merge(copy.summary);
            copies.push(copy);
        }
        let mut rows = ArrayRows::default();
        for (index, mut copy) in copies.into_iter().enumerate() {
            // By itself, a nearly black image would be read as a mask of 0 and 1.
            copy.summary = totals[&copy.get_sample_type()];
            rows.append(ArrayRows::new(format_name(index).as_ref(), copy));
        }
        let mut listing = Self::new(Path::new(name), Content::Array(rows));
        listing.set_max_value(options.max_value);
        Ok(listing)
    }

    /// Gives each image the class in `names`, as it is spelt there. Fails unless there is one for each image.
    pub fn with_labels(self, names: impl IntoIterator<Item = impl AsRef<str> + Hash + Eq>) -> Result<Self, Error> {
        let labels = Labels::from_names(names);
        let (image_count, label_count) = (self.len(), labels.indices.len());
        if label_count != image_count {
            return Err(Error::new(&self.name, format!("there are {image_count} images, but {label_count} labels")));
        }
        Ok(Self { labels, label_source: "the caller".into(), ..self })
    }
}

impl From<Listing> for Source {
    /// A source with only a training split.
    fn from(train: Listing) -> Self {
        Self { train, validation: None, test: None, notes: Vec::new(), explanations: Vec::new() }
    }
}
