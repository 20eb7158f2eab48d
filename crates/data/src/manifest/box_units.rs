//! Converting crop boxes to pixels, and noticing boxes that are not in pixels.

use itertools::Itertools;
use rayon::prelude::*;

use crate::{
    BoxUnits,
    decode::read_size,
    error::{ParseError, ensure},
    listing::Entry,
    options::Setting,
    region::Region,
};

/// The number of images whose sizes are compared with their boxes.
const SAMPLE_COUNT: usize = 16;
/// Allows for rounding in percentages.
const MAX_PERCENT: f64 = 101.0;
/// In an image with a side this long, boxes that all end before 100 leave a third of it unused.
const MIN_LARGE_SIDE: f64 = 150.0;
/// Fewer boxes than this may all be in one corner by chance.
const MIN_BOX_COUNT: usize = 4;

/// A box, with the width and height of its image.
struct Sample {
    crop_box: [f64; 4],
    actual_size: [f64; 2],
    declared_size: Option<[f64; 2]>,
}

fn get_box(entry: &Entry) -> Option<[f64; 4]> {
    if let Some(Region::Box(crop_box)) = entry.region { Some(crop_box) } else { None }
}

fn read_width_and_height(entry: &Entry) -> Option<[f64; 2]> {
    read_size(&entry.path).ok().map(|size| [size.width as f64, size.height as f64])
}

/// Scales the boxes of `entries` from `units` to pixels. An image that cannot be read is reported when it is loaded.
pub(super) fn convert_boxes(entries: &mut [Entry], units: BoxUnits) {
    let full_scale = match units {
        BoxUnits::Pixels => return,
        BoxUnits::Percent => 100.0,
        BoxUnits::Fraction => 1.0,
    };
    entries.par_chunk_by_mut(|a, b| a.path == b.path).for_each(|crops| {
        let Some([width, height]) = read_width_and_height(&crops[0]) else { return };
        for entry in crops {
            if let Some(Region::Box(crop_box)) = &mut entry.region {
                crop_box
                    .iter_mut()
                    .zip([width, height, width, height])
                    .for_each(|(value, side)| *value *= side / full_scale);
            }
        }
    });
}

/// Fails if the boxes of `entries` seem to be percentages, or were drawn on images of the other `declared_sizes`.
pub(super) fn check_boxes_in_pixels(entries: &[Entry], declared_sizes: &[Option<[f64; 2]>]) -> Result<(), ParseError> {
    const BOX_UNITS: Setting = Setting::BOX_UNITS;
    let boxes = entries.iter().enumerate().filter_map(|(index, entry)| Some((index, get_box(entry)?))).collect_vec();
    let read_sample = |&(index, crop_box): &(usize, _)| {
        Some(Sample {
            crop_box,
            actual_size: read_width_and_height(&entries[index])?,
            declared_size: declared_sizes[index],
        })
    };
    let samples = boxes.iter().step_by(boxes.len().div_ceil(SAMPLE_COUNT).max(1)).filter_map(read_sample).collect_vec();
    let is_usual =
        |predicate: fn(&Sample) -> bool| 2 * samples.iter().filter(|sample| predicate(sample)).count() > samples.len();
    ensure!(
        !is_usual(Sample::is_resized),
        "the images do not have the width and height that the rows declare, so each crop box may be for an image of \
         another size; scale the boxes, or set {BOX_UNITS} to `pixels`"
    );

    let fits_percent = |[x, y, width, height]: [f64; 4]| x.min(y) > -1.0 && (x + width).max(y + height) <= MAX_PERCENT;
    if boxes.iter().all(|(_, crop_box)| fits_percent(*crop_box)) {
        let has_fractions = boxes.iter().any(|(_, crop_box)| crop_box.iter().any(|value| value.fract() != 0.0));
        let is_in_corner = (boxes.len() >= MIN_BOX_COUNT || has_fractions) && is_usual(Sample::is_large);
        ensure!(
            !is_in_corner && !is_usual(Sample::overflows),
            "every crop box is within 0 to 100, and as pixels most would {}; set {BOX_UNITS} to `percent` or `pixels`",
            if is_in_corner { "be in the top left corner of a larger image" } else { "reach outside their images" }
        );
    }
    Ok(())
}

impl Sample {
    fn is_large(&self) -> bool {
        self.actual_size[0].max(self.actual_size[1]) >= MIN_LARGE_SIDE
    }

    /// Whether the box ends well beyond the image's right or bottom edge.
    fn overflows(&self) -> bool {
        const MAX_OVERFLOW: f64 = 1.15;
        let ([x, y, width, height], [image_width, image_height]) = (self.crop_box, self.actual_size);
        x + width > MAX_OVERFLOW * image_width || y + height > MAX_OVERFLOW * image_height
    }

    /// Beside two corners, `width` and `height` may also be those of the box.
    fn is_resized(&self) -> bool {
        let is_close = |a: [f64; 2], b: [f64; 2]| (a[0] - b[0]).abs().max((a[1] - b[1]).abs()) <= 1.0;
        let [_, _, width, height] = self.crop_box;
        self.declared_size.is_some_and(|size| !is_close(size, self.actual_size) && !is_close(size, [width, height]))
    }
}
