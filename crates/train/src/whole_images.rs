//! Decoding photographs at their own sizes, with progress and the rule for unreadable files.

use pyranet_data::{DecodedImage, ImageReader, Listing};

use crate::run::{TrainingError, TrainingObserver, check_unreadable};

/// What [`map_whole_images`] gives.
#[derive(Debug)]
pub struct MappedImages<R> {
    /// The index and the result of each readable image.
    pub results: Vec<(usize, R)>,
    /// For the images' names, labels and value ranges.
    pub reader: ImageReader,
}

/// Decodes each image of `listing` and keeps the result of `convert` on it. All must be readable or, with
/// `skips_unreadable`, at least one.
pub fn map_whole_images<R: Send>(
    listing: Listing,
    skips_unreadable: bool,
    observer: &mut dyn TrainingObserver,
    convert: impl Fn(usize, DecodedImage) -> Result<R, TrainingError> + Sync,
) -> Result<MappedImages<R>, TrainingError> {
    let name = listing.name().to_owned();
    let mut reader = ImageReader::new(listing)?;
    let (image_count, mut results, mut errors) = (reader.count_images(), Vec::new(), Vec::new());
    let on_image = observer.on_decoding(image_count);
    // A thread that waits within one image may start another, so a batch bounds how many are in memory.
    let batch_size = 8 * rayon::current_num_threads();
    for start in (0..image_count).step_by(batch_size) {
        let outcomes = reader.map_images(start..image_count.min(start + batch_size), |index, image| {
            on_image();
            convert(index, image)
        });
        for (index, outcome) in (start..).zip(outcomes) {
            match outcome {
                Ok(result) => results.push((index, result?)),
                Err(error) => errors.push(error),
            }
        }
    }
    drop(on_image);
    check_unreadable(&name, &errors, results.len(), skips_unreadable, observer)?;
    Ok(MappedImages { results, reader })
}
