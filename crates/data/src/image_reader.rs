//! Decoding a listing's images at their own sizes, for work on whole photographs.

use std::{ops::Range, sync::Arc};

use indexmap::IndexSet;
use itertools::Itertools;
use pyranet_kernels::image::SampleType;
use rayon::prelude::*;

use crate::{
    DecodedImage, Error, Listing, Origins,
    arrays::rows::{ArrayRows, Scales},
    decode::read_raster,
    error::{ParseError, WithPath},
    listing::{Content, Entry},
    range_scope::{RangeScope, Totals},
    value_range::{AppliedRange, ValueRanges},
};

/// Reads the images of a [`Listing`] without resizing them. An image is grey if its file is, whatever the channel mode.
#[derive(Debug)]
pub struct ImageReader {
    listing: Listing,
    /// The names of the rows and the scales of the arrays, if the images are in arrays.
    origins: Option<Origins>,
    scales: Vec<Scales>,
    scope: Arc<RangeScope>,
    totals: Totals,
    value_ranges: ValueRanges,
}

enum Attempt<T> {
    Done(T, Option<AppliedRange>),
    /// The value range depends on the other files of this sample type.
    NeedsTotal(SampleType),
}

impl Listing {
    /// The same files whole and once each, without labels: a manifest's crop boxes are dropped.
    pub fn into_whole_images(self) -> Self {
        let Content::Files(entries) = self.content else { return self };
        let paths: IndexSet<_> = entries.into_iter().map(|entry| entry.path).collect();
        let entries = paths.into_iter().map(Entry::from).collect();
        Self { content: Content::Files(entries), labels: Default::default(), groups: Vec::new(), ..self }
    }
}

impl ImageReader {
    /// Fails if `listing` is an array whose value range is ambiguous.
    pub fn new(listing: Listing) -> Result<Self, Error> {
        let rows = listing.content.get_rows();
        let paths = listing.content.get_entries().iter().map(|entry| &entry.path);
        let create_scope =
            || RangeScope::from_paths(rows.into_iter().flat_map(ArrayRows::list_summaries), paths).into();
        let scope = listing.range_scope.clone().unwrap_or_else(create_scope);
        let choose_scales = |rows: &ArrayRows| rows.choose_scales(&listing.range_rules, |kind| scope.find_total(kind));
        let (ranges, scales) = rows.map(choose_scales).transpose().with_path(&listing.name)?.unwrap_or_default();
        let origins = rows.map(|rows| rows.create_origins(&listing.name));
        Ok(Self { listing, origins, scales, scope, totals: Totals::new(), value_ranges: ranges.into_iter().collect() })
    }

    /// The number of images.
    pub fn count_images(&self) -> usize {
        self.listing.len()
    }

    /// The path of image `index`, or its array's name and its row.
    pub fn get_name(&self, index: usize) -> String {
        match &self.origins {
            Some(origins) => origins.name(index),
            None => self.listing.content.get_entries()[index].path.display().to_string(),
        }
    }

    /// The index of the class of image `index`, if there are labels.
    pub fn get_label(&self, index: usize) -> Option<usize> {
        self.listing.get_label(index)
    }

    /// The group of image `index`, if there are groups.
    pub fn get_group(&self, index: usize) -> Option<usize> {
        self.listing.groups.get(index).copied()
    }

    /// How the pixel values of the images so far became levels.
    pub fn get_value_ranges(&self) -> &ValueRanges {
        &self.value_ranges
    }

    /// Decodes the images at `indices` on all cores, and gives the result of `convert` on each index and image.
    pub fn map_images<R: Send>(
        &mut self,
        indices: Range<usize>,
        convert: impl Fn(usize, DecodedImage) -> R + Sync,
    ) -> Vec<Result<R, Error>> {
        let mut results: Vec<_> = indices.clone().map(|_| None).collect();
        loop {
            let pending = indices.clone().zip(&mut results).filter(|(_, result)| result.is_none()).collect_vec();
            let attempt = |(index, result): (usize, &mut Option<_>)| match self.read_image(index) {
                Ok(Attempt::Done(image, range)) => {
                    *result = Some(Ok((convert(index, image), range)));
                    None
                }
                Ok(Attempt::NeedsTotal(sample_type)) => Some(sample_type),
                Err(error) => {
                    *result = Some(Err(error));
                    None
                }
            };
            let missing_types: Vec<_> = pending.into_par_iter().with_max_len(1).filter_map(attempt).collect();
            if missing_types.is_empty() {
                break;
            }
            for sample_type in missing_types.into_iter().sorted().dedup() {
                self.totals.insert(sample_type, self.scope.find_total(sample_type));
            }
        }
        self.value_ranges.extend(results.iter().flatten().flatten().filter_map(|(_, range)| *range));
        results.into_iter().flatten().map(|result| result.map(|(value, _)| value)).collect()
    }

    fn read_image(&self, index: usize) -> Result<Attempt<DecodedImage>, Error> {
        match &self.listing.content {
            Content::Files(entries) => self.decode_entry(&entries[index]).with_path(&entries[index].path),
            Content::Array(rows) => {
                let image = rows.convert_row(index, &self.scales, self.listing.channel_mode.get_max_channels());
                Ok(Attempt::Done(image.with_path(&self.listing.name)?, None))
            }
        }
    }

    fn decode_entry(&self, entry: &Entry) -> Result<Attempt<DecodedImage>, ParseError> {
        let max_channels = self.listing.channel_mode.get_max_channels();
        let raster = read_raster(&entry.path, max_channels)?;
        let total = self.totals.get(&raster.sample_type).copied();
        let Some(applied) = raster.choose_range(&self.listing.range_rules, raster.summarize_colours(), total)? else {
            return Ok(Attempt::NeedsTotal(raster.sample_type));
        };
        let image = raster.convert_to_image(applied.range.max_value, max_channels)?;
        let crop = entry.region.map(|region| region.crop_image(&image)).transpose()?;
        Ok(Attempt::Done(crop.unwrap_or(image), Some(applied)))
    }
}
