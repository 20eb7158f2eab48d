//! Images that are rows of one or more arrays.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use pyranet_kernels::{
    Size,
    image::{Channels, Images, SampleType},
};
use rayon::prelude::*;

pub(crate) use super::images::Scales;
use super::{array::Array, axes::Convention, images::ImageArray};
use crate::{
    ChannelMode, DecodedImage, Origins,
    error::ParseError,
    pixel_buffer::PixelBuffer,
    shape::Shape,
    value_range::{AppliedRange, RangeRules, ValueSummary},
};

/// The values stay as the files store them until they are loaded, since their range depends on the whole data set.
#[derive(Debug, Clone, Default)]
pub(crate) struct ArrayRows {
    arrays: Vec<Arc<ImageArray>>,
    /// Each array's path, followed by `#` and its split if the file has several.
    names: Vec<PathBuf>,
    rows: Vec<Row>,
    /// Whether a row is named after its own array, and not after its listing.
    keeps_origins: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Row {
    array_index: usize,
    image_index: usize,
}

impl ArrayRows {
    pub(super) fn new(name: &Path, array: ImageArray) -> Self {
        let rows = (0..array.len()).map(|image_index| Row { array_index: 0, image_index }).collect();
        Self { arrays: vec![Arc::new(array)], names: vec![name.into()], rows, keeps_origins: false }
    }

    /// The images of a table that has `column_count` of `values` in each row, in row-major order.
    pub fn from_table(
        name: &Path,
        values: &[f32],
        column_count: usize,
        shape: Option<Shape>,
    ) -> Result<Self, ParseError> {
        let array = Array::from_table(values, column_count)?;
        let row_count = array.shape[0];
        Ok(Self::new(name, ImageArray::new(array, Some(row_count), Convention::Idx, shape)?).keep_origins())
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The rows at `indices`, which share their values with these.
    pub fn select(&self, indices: &[usize]) -> Self {
        let rows = indices.iter().map(|&index| self.rows[index]).collect();
        Self { arrays: self.arrays.clone(), names: self.names.clone(), rows, keeps_origins: self.keeps_origins }
    }

    /// Makes [`Self::create_origins`] name each row after its own array.
    pub fn keep_origins(self) -> Self {
        Self { keeps_origins: true, ..self }
    }

    /// Adds the rows of `other`, which may have another size or sample type.
    pub fn append(&mut self, other: Self) {
        let offset = self.arrays.len();
        self.rows.extend(other.rows.into_iter().map(|row| Row { array_index: row.array_index + offset, ..row }));
        self.arrays.extend(other.arrays);
        self.names.extend(other.names);
        self.keeps_origins |= other.keeps_origins;
    }

    /// The name of each row's array, and its index there.
    pub fn iter_origins(&self) -> impl Iterator<Item = (&Path, usize)> {
        self.rows.iter().map(|row| (self.names[row.array_index].as_path(), row.image_index))
    }

    /// The rows' names in a listing called `listing_name`. Those of shards are named after their own arrays.
    pub fn create_origins(&self, listing_name: &Path) -> Origins {
        if self.keeps_origins || self.arrays.len() > 1 {
            Origins::Files(self.iter_origins().map(|(name, row)| format!("{}#{row}", name.display()).into()).collect())
        } else {
            Origins::Rows(listing_name.display().to_string(), self.rows.iter().map(|row| row.image_index).collect())
        }
    }

    pub fn list_sizes(&self) -> Vec<Size> {
        self.rows.iter().map(|row| self.arrays[row.array_index].get_size()).collect()
    }

    pub fn list_summaries(&self) -> impl Iterator<Item = (SampleType, ValueSummary)> {
        self.arrays.iter().map(|array| (array.get_sample_type(), array.summary))
    }

    pub fn list_one_hot_widths(&self) -> impl Iterator<Item = usize> {
        self.arrays.iter().filter_map(|array| array.one_hot_width)
    }

    /// `mode`, or [`ChannelMode::Grey`] in place of [`ChannelMode::Auto`] if no array can have colour.
    pub fn resolve_mode(&self, mode: ChannelMode) -> ChannelMode {
        let is_grey = self.arrays.iter().all(|array| array.get_stored_channels() == Channels::Grey);
        if mode == ChannelMode::Auto && is_grey { ChannelMode::Grey } else { mode }
    }

    /// Whether loading at `size` in `mode` can move the bytes of the only array, if they are 8-bit levels.
    pub fn is_movable(&self, size: Size, mode: ChannelMode) -> bool {
        let [array] = &self.arrays[..] else { return false };
        Arc::strong_count(array) == 1
            && self.resolve_mode(mode) == array.get_stored_channels().into()
            && array.has_row_major_bytes()
            && array.get_size() == size
            && self.rows.iter().map(|row| row.image_index).eq(0..array.len())
    }

    /// Each array's range, and the scales that it gives. `get_total` summarises the data set's values.
    pub fn choose_scales(
        &self,
        rules: &RangeRules,
        get_total: impl Fn(SampleType) -> ValueSummary,
    ) -> Result<(Vec<AppliedRange>, Vec<Scales>), ParseError> {
        let choose_range = |array: &Arc<ImageArray>| array.choose_range(rules, get_total(array.get_sample_type()));
        let ranges: Vec<_> = self.arrays.iter().map(choose_range).collect::<Result<_, _>>()?;
        let pairs = self.arrays.iter().zip(&ranges);
        let scales =
            pairs.map(|(array, applied)| array.find_scales(applied.range.max_value)).collect::<Result<_, _>>()?;
        Ok((ranges, scales))
    }

    /// The image at `index`, at its own size.
    pub fn convert_row(
        &self,
        index: usize,
        scales: &[Scales],
        max_channels: Channels,
    ) -> Result<DecodedImage, ParseError> {
        let Row { array_index, image_index } = self.rows[index];
        self.arrays[array_index].convert_image(image_index, scales[array_index], max_channels)
    }

    /// The images of all rows at `size`, and the range of each array.
    pub fn load(
        mut self,
        size: Size,
        mode: ChannelMode,
        rules: &RangeRules,
        get_total: impl Fn(SampleType) -> ValueSummary,
    ) -> Result<(Images, Vec<AppliedRange>), ParseError> {
        let (ranges, scales) = self.choose_scales(rules, get_total)?;
        let mut mode = self.resolve_mode(mode);
        loop {
            if self.is_movable(size, mode) && ranges[0].range.max_value == 255.0 {
                let array = self.arrays.pop().and_then(Arc::into_inner).ok_or("the array is shared")?;
                return Ok((Images::with_channels(size, array.get_stored_channels(), array.into_bytes())?, ranges));
            }
            match self.convert_rows(size, mode, &scales)? {
                Some(images) => return Ok((images, ranges)),
                None => mode = ChannelMode::Rgb,
            }
        }
    }

    /// Returns `None` at the first resized image with colour if `mode` is [`ChannelMode::Auto`].
    fn convert_rows(&self, size: Size, mode: ChannelMode, scales: &[Scales]) -> Result<Option<Images>, ParseError> {
        let mut buffer = PixelBuffer::new(self.len(), size, mode.get_min_channels())?;
        let format = buffer.get_format();
        let write_row = |(slot, row): (&mut [u8], &Row)| {
            let (array, scales) = (&self.arrays[row.array_index], scales[row.array_index]);
            let image = array.convert_image(row.image_index, scales, mode.get_max_channels())?;
            let is_written = format.try_write_image(&image, slot)?;
            if is_written && image.channels > format.channels {
                // Resizing removed its colour, and `ChannelMode::Grey` may round differently.
                return format.try_write_image(&array.convert_image(row.image_index, scales, Channels::Grey)?, slot);
            }
            Ok(is_written)
        };
        let outcomes = buffer.par_iter_slots().zip(&self.rows).map(write_row);
        match outcomes.find_any(|outcome| !matches!(outcome, Ok(true))) {
            Some(outcome) => outcome.map(|_| None),
            None => buffer.into_images().map(Some),
        }
    }
}
