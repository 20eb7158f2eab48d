//! The checks of decoded data that every run makes.

use std::collections::HashSet;

use pyranet_data::{Dataset, Overlap, Size, Splits, find_unknown_classes};
use pyranet_models::Model;

use super::{error::TrainingError, event::DataRole, observer::TrainingObserver, warning::Warning};

/// Shrinking by more than this loses the details of most subjects.
const MAX_SHRINK_FACTOR: f64 = 8.0;
const MAX_ASPECT_RATIO_FACTOR: f64 = 1.25;
const MAX_STRETCHED_SHARE: f64 = 0.05;

/// Excludes the images that are in two splits, and warns of those and of whatever else makes a score doubtful.
pub fn validate_splits(splits: &mut Splits, observer: &mut dyn TrainingObserver) -> Result<Overlap, TrainingError> {
    for (data, role) in [
        (Some(&splits.train), DataRole::Training),
        (splits.validation.as_ref(), DataRole::Validation),
        (splits.test.as_ref(), DataRole::Test),
    ] {
        if data.is_some_and(|data| data.images.is_empty()) {
            return Err(TrainingError::EmptySplit(role));
        }
    }
    check_resizing(&splits.train, observer);
    check_duplicate_labels(&splits.train, observer);
    let overlap = splits.find_overlap()?;
    for (indices, data, role, other_role) in [
        (&overlap.validation_in_train, &splits.validation, DataRole::Validation, DataRole::Training),
        (&overlap.test_in_train, &splits.test, DataRole::Test, DataRole::Training),
        (&overlap.validation_in_test, &splits.validation, DataRole::Validation, DataRole::Test),
    ] {
        if let (Some(&first), Some(data)) = (indices.first(), data) {
            let (excluded_count, image_count, name) = (indices.len(), data.images.len(), data.origins.name(first));
            observer.on_warning(&Warning::ImagesExcluded { role, other_role, excluded_count, image_count, name });
        }
    }
    splits.remove_overlap(&overlap);

    let training_groups: HashSet<_> = splits.train.groups.iter().collect();
    for (data, role) in [(&splits.validation, DataRole::Validation), (&splits.test, DataRole::Test)] {
        let groups = data.iter().flat_map(|data| &data.groups);
        let image_count = groups.filter(|group| training_groups.contains(group)).count();
        if image_count > 0 {
            observer.on_warning(&Warning::SharedGroups { role, image_count });
        }
    }
    Ok(overlap)
}

/// Fails if a class of `data` has no image, since it could have no feature statistics.
pub(super) fn check_class_counts(data: &Dataset) -> Result<(), TrainingError> {
    let counted_classes = data.classes.iter().zip(data.class_counts());
    let classes: Vec<_> = counted_classes.filter(|&(_, count)| count == 0).map(|(class, _)| class.clone()).collect();
    if classes.is_empty() { Ok(()) } else { Err(TrainingError::EmptyClasses(classes)) }
}

fn check_duplicate_labels(data: &Dataset, observer: &mut dyn TrainingObserver) {
    let mut pairs = data.duplicates_in(data);
    pairs.retain(|&(first, second)| data.labels.get(first) != data.labels.get(second));
    if let Some(&(first, second)) = pairs.first() {
        let names = [first, second].map(|index| data.origins.name(index));
        observer.on_warning(&Warning::ConflictingLabels { pair_count: pairs.len(), names });
    }
}

/// Checks the validation and test classes against the `known_classes` that the model will have.
pub fn check_split_classes(
    splits: &Splits,
    known_classes: &[String],
    allows_unknown_test_classes: bool,
) -> Result<(), TrainingError> {
    if let Some(validation) = &splits.validation {
        check_classes(&validation.classes, known_classes, "the validation data", false)?;
    }
    if let Some(test) = &splits.test {
        check_classes(&test.classes, known_classes, "the test data", allows_unknown_test_classes)?;
    }
    Ok(())
}

/// Refuses a class of the data `name` that is a known one in another case or spacing and, unless `allows_unknown`, any
/// unknown class.
pub fn check_classes(
    classes: &[String],
    known_classes: &[String],
    name: &str,
    allows_unknown: bool,
) -> Result<(), TrainingError> {
    let unknown_classes = find_unknown_classes(classes, known_classes)
        .map_err(|cause| TrainingError::SimilarClasses { name: name.into(), cause })?;
    if allows_unknown || unknown_classes.is_empty() {
        return Ok(());
    }
    let unknown_classes = unknown_classes.into_iter().map(Into::into).collect();
    Err(TrainingError::UnknownClasses { name: name.into(), unknown_classes, known_classes: known_classes.to_vec() })
}

fn has_other_aspect_ratio(first: Size, second: Size) -> bool {
    let ratio = (first.width * second.height) as f64 / (first.height * second.width) as f64;
    ratio.max(ratio.recip()) > MAX_ASPECT_RATIO_FACTOR
}

/// How many times longer `larger` is than `smaller`, along the axis where that is most.
fn compute_magnification(larger: Size, smaller: Size) -> f64 {
    (larger.height as f64 / smaller.height as f64).max(larger.width as f64 / smaller.width as f64)
}

/// Warns if resizing has discarded much, or has stretched some images unlike the others.
pub fn check_resizing(data: &Dataset, observer: &mut dyn TrainingObserver) {
    let Some(median) = data.median_size() else { return };
    let size = data.images.size();
    let factor = compute_magnification(median, size);
    if factor > MAX_SHRINK_FACTOR {
        observer.on_warning(&Warning::ImagesShrunk { median, size, factor });
    }
    let image_count = data.sizes.iter().filter(|&&original| has_other_aspect_ratio(original, median)).count();
    if image_count as f64 > MAX_STRETCHED_SHARE * data.sizes.len() as f64 {
        observer.on_warning(&Warning::MixedAspectRatios { image_count, size });
    }
}

/// A warning for the first image that is so much larger than the training images of `model` that it looks uncropped.
pub fn find_uncropped_image(model: &Model, data: &Dataset) -> Option<Warning> {
    let training_size = model.get_source_size()?;
    let is_uncropped = |&size: &Size| {
        compute_magnification(size, training_size) > if has_other_aspect_ratio(size, training_size) { 2.0 } else { 4.0 }
    };
    let index = data.sizes.iter().position(is_uncropped)?;
    Some(Warning::UncroppedImage { name: data.origins.name(index), size: data.sizes[index], training_size })
}
