//! Opening and decoding data, with progress, warnings and memory checks.

use std::path::Path;

use pyranet_data::{Dataset, Listing, LoadedImages, Options, Size, Source};

use super::{error::TrainingError, observer::TrainingObserver, warning::Warning};
use crate::{
    Error,
    memory::{Allocation, check_allocation},
};

/// Lists the source at `paths`, and reports the reader's remarks as warnings.
pub fn open_source(
    paths: &[impl AsRef<Path>],
    options: &Options,
    observer: &mut dyn TrainingObserver,
) -> Result<Source, TrainingError> {
    let mut source = Source::open_all(paths, options)?;
    report_notes(&mut source, observer);
    Ok(source)
}

pub(crate) fn report_notes(source: &mut Source, observer: &mut dyn TrainingObserver) {
    for note in source.notes.drain(..) {
        observer.on_warning(&Warning::SourceNote(note));
    }
}

/// The readable images at `size`, and the errors of the others.
pub fn decode_listing(
    listing: Listing,
    size: Size,
    observer: &mut dyn TrainingObserver,
) -> Result<(Dataset, Vec<pyranet_data::Error>), TrainingError> {
    decode_indexed(listing, size, observer).map(|loaded| (loaded.data, loaded.errors))
}

fn decode_indexed(
    listing: Listing,
    size: Size,
    observer: &mut dyn TrainingObserver,
) -> Result<LoadedImages, TrainingError> {
    check_allocation(Allocation::Images, listing.count_load_bytes(size))?;
    let on_image = observer.on_decoding(listing.len());
    Ok(listing.load_indexed(size, &*on_image)?)
}

/// The images at `size`. All must be readable or, with `skips_unreadable`, at least one.
pub fn load_listing(
    listing: Listing,
    size: Size,
    skips_unreadable: bool,
    observer: &mut dyn TrainingObserver,
) -> Result<Dataset, TrainingError> {
    Ok(load_readable_images(listing, size, skips_unreadable, observer)?.0)
}

/// As [`load_listing`], with the indices of the images that were skipped.
pub(crate) fn load_readable_images(
    listing: Listing,
    size: Size,
    skips_unreadable: bool,
    observer: &mut dyn TrainingObserver,
) -> Result<(Dataset, Vec<usize>), TrainingError> {
    let name = listing.name().to_owned();
    let LoadedImages { data, errors, failed_indices } = decode_indexed(listing, size, observer)?;
    check_unreadable(&name, &errors, data.images.len(), skips_unreadable, observer)?;
    Ok((data, failed_indices))
}

/// Fails if no image of the listing `name` is readable, or if some have `errors` that may not be skipped.
pub(crate) fn check_unreadable(
    name: &Path,
    errors: &[pyranet_data::Error],
    readable_count: usize,
    skips_unreadable: bool,
    observer: &mut dyn TrainingObserver,
) -> Result<(), TrainingError> {
    let reasons: Vec<_> = errors.iter().map(ToString::to_string).collect();
    if readable_count == 0 || (!reasons.is_empty() && !skips_unreadable) {
        return Err(TrainingError::UnreadableImages { name: name.into(), reasons, readable_count });
    }
    if !reasons.is_empty() {
        observer.on_warning(&Warning::ImagesSkipped(reasons));
    }
    Ok(())
}

/// The median size of the images, from their headers.
pub fn find_median_size(listing: &Listing) -> Result<Size, TrainingError> {
    match listing.median_size() {
        Some(size) => Ok(size),
        // Only decoding gives the reason why each file is unreadable.
        None => Ok(load_listing(listing.clone(), Size::new(1, 1), true, &mut ())?.sizes[0]),
    }
}

/// Fails if `listing` has no labels.
pub fn require_labels(listing: &Listing) -> Result<(), TrainingError> {
    if listing.classes().is_empty() { Err(TrainingError::NoLabels(listing.name().to_owned())) } else { Ok(()) }
}

/// Fails unless `image_count` more images of the size of those in `data` fit in memory.
pub fn check_copy(data: &Dataset, image_count: usize) -> Result<(), Error> {
    check_allocation(Allocation::Images, image_count * data.images.count_image_bytes())
}

/// A clone of `data`, if it fits in memory.
pub fn copy_dataset(data: &Dataset) -> Result<Dataset, Error> {
    check_copy(data, data.images.len())?;
    Ok(data.clone())
}
