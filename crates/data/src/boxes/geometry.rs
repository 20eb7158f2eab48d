//! Converting boxes to pixels, and validating them against their images.

use itertools::Itertools;
use rayon::prelude::*;

use super::annotations::AnnotatedImage;
use crate::{
    BoxUnits, Error,
    decode::read_size,
    error::{ParseError, ensure},
};

/// The number of images of each path whose declared sizes are compared with their headers.
const SAMPLE_COUNT: usize = 256;
/// A box may overhang its image, but a larger extent is in other units.
const MAX_FRACTION: f64 = 2.0;

/// Leaves every box in pixels, inside its image and with an area above 0.
pub(super) fn resolve_boxes(image_lists: &mut [Vec<AnnotatedImage>], notes: &mut Vec<String>) -> Result<(), Error> {
    let mut skipped_locations = Vec::new();
    for images in image_lists {
        let stride = images.len().div_ceil(SAMPLE_COUNT).max(1);
        let sizes: Vec<_> =
            images.par_iter().enumerate().map(|(index, image)| find_image_size(image, index % stride == 0)).collect();
        // A wrong size is reported first, since it also puts boxes outside their images.
        let sizes: Vec<_> = sizes.into_iter().try_collect()?;
        for (image, size) in images.iter_mut().zip(sizes) {
            if size.is_none() && image.units != BoxUnits::Pixels {
                image.boxes.clear();
            }
            let file = &image.annotation_file;
            for mut raw_box in std::mem::take(&mut image.boxes) {
                match resolve_bounds(raw_box.bounds, image.units, size) {
                    Ok(Some(bounds)) => {
                        raw_box.bounds = bounds;
                        image.boxes.push(raw_box);
                    }
                    Ok(None) => skipped_locations.push(format!("{}, {}", file.display(), raw_box.location)),
                    Err(error) => return Err(raw_box.location.create_error(file, error)),
                }
            }
        }
    }
    if let Some(first) = skipped_locations.first() {
        let box_count = skipped_locations.len();
        notes.push(format!("{box_count} boxes have zero area and are skipped; the first is in {first}"));
    }
    Ok(())
}

/// The upright width and height, if they are known and needed. Fails if the image is missing.
fn find_image_size(image: &AnnotatedImage, is_sampled: bool) -> Result<Option<[f64; 2]>, Error> {
    let create_error = |reason: String| match &image.location {
        Some(location) => location.create_error(&image.annotation_file, reason),
        None => Error::new(&image.annotation_file, reason),
    };
    let name = image.path.display();
    if !image.path.is_file() {
        return Err(create_error(format!("the image {name} does not exist")));
    }
    let declared_size = image.declared_size.filter(|&[width, height]| width > 0.0 && height > 0.0);
    if image.boxes.is_empty() || (declared_size.is_some() && !is_sampled) {
        return Ok(declared_size);
    }
    // An unreadable image is reported when it is loaded.
    let Ok(size) = read_size(&image.path) else { return Ok(declared_size) };
    let [width, height] = [size.width as f64, size.height as f64];
    let is_close = |a: f64, b: f64| (a - b).abs() <= 1.0;
    if let Some([declared_width, declared_height]) = declared_size
        && !(is_close(declared_width, width) && is_close(declared_height, height))
    {
        let cause = if is_close(declared_width, height) && is_close(declared_height, width) {
            "the boxes may ignore its EXIF rotation; remove the orientation tag, or rotate the boxes"
        } else {
            "it may have been resized after annotation; restore the original, or scale the boxes and the declared size"
        };
        return Err(create_error(format!(
            "the declared size is {declared_width} wide and {declared_height} high, but {name} is {width} wide and \
             {height} high, so {cause}"
        )));
    }
    Ok(Some([width, height]))
}

/// `bounds` in pixels, clipped to an image of `size`; `None` if the area is zero.
fn resolve_bounds(bounds: [f64; 4], units: BoxUnits, size: Option<[f64; 2]>) -> Result<Option<[f64; 4]>, ParseError> {
    let [x, y, width, height] = bounds;
    ensure!(width >= 0.0 && height >= 0.0, "the box is {width} wide and {height} high, and neither may be negative");
    ensure!(
        units != BoxUnits::Fraction || width.max(height) <= MAX_FRACTION,
        "the box is {width} wide and {height} high, expected fractions of the image from 0 to 1"
    );
    // The test is on the public type, in which a tiny extent is also zero.
    if width.min(height) as f32 == 0.0 {
        return Ok(None);
    }
    let Some([image_width, image_height]) = size else { return Ok(Some(bounds)) };
    let [x_scale, y_scale] = [image_width, image_height].map(|side| match units {
        BoxUnits::Pixels => 1.0,
        BoxUnits::Percent => side / 100.0,
        BoxUnits::Fraction => side,
    });
    let [x, y, width, height] = [x * x_scale, y * y_scale, width * x_scale, height * y_scale];
    let [left, top] = [x.max(0.0), y.max(0.0)];
    let [right, bottom] = [(x + width).min(image_width), (y + height).min(image_height)];
    ensure!(
        left < right && top < bottom,
        "the box at x {x}, y {y}, {width} wide and {height} high in pixels, is outside the image, which is \
         {image_width} wide and {image_height} high"
    );
    Ok(Some([left, top, right - left, bottom - top]))
}
