//! The rules for label values that all formats share: one spelling, and which values mean "no label".

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    Error, Listing, Options,
    aliases::{MISSING_NUMBERS, MISSING_VALUES, UNLABELLED_NAMES},
    class_names::normalize_label,
    labels::Labels,
    options::Setting,
    split_kind::PerSplit,
};

/// Normalizes the class names of `splits`, and removes the images that have no label. A split in which none has one
/// keeps its images, without labels.
pub(crate) fn clean_labels(
    splits: &mut PerSplit<Listing>,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    let declared = options.unlabelled.iter().map(|value| normalize_label(value)).collect_vec();
    let is_unlabelled =
        |name: &String| declared.contains(name) || UNLABELLED_NAMES.contains(&name.to_lowercase().as_str());
    for listing in splits.iter_mut().flatten() {
        listing.labels = std::mem::take(&mut listing.labels).rename_classes(normalize_label);
        let is_removed = listing.classes().iter().map(is_unlabelled).collect_vec();
        let kept = listing.labels.indices.iter().positions(|&class| !is_removed[class]).collect_vec();
        if kept.is_empty() {
            listing.labels = Labels::default();
        } else if kept.len() < listing.len() {
            let (removed_count, name) = (listing.len() - kept.len(), listing.name.display());
            notes.push(format!("{removed_count} images of {name} have no label and are skipped"));
            *listing = listing.select(&kept);
        }
    }
    if declared.iter().any(String::is_empty) { Ok(()) } else { check_no_missing_values(splits, &options.known_classes) }
}

/// Fails on a label that may be a class or may mean "no label", unless the model has it as a class.
fn check_no_missing_values(splits: &PerSplit<Listing>, known_classes: &[String]) -> Result<(), Error> {
    let all_classes: BTreeSet<_> = splits.iter().flatten().flat_map(Listing::classes).map(String::as_str).collect();
    for listing in splits.iter().flatten() {
        let is_ambiguous = |class: &String| may_mean_missing(class, &all_classes) && !known_classes.contains(class);
        let Some((index, class)) = listing.classes().iter().find_position(|class| is_ambiguous(class)) else {
            continue;
        };
        let image_count = listing.labels.indices.iter().filter(|&&label| label == index).count();
        let reason = format!(
            "{image_count} images have the label `{class}`, which may be a class or may mean that they have none; set \
             {} to `{class}` to skip them, or to '' to make it a class",
            Setting::UNLABELLED
        );
        return Err(Error::new(&listing.name, reason));
    }
    Ok(())
}

fn may_mean_missing(label: &str, all_classes: &BTreeSet<&str>) -> bool {
    if !MISSING_NUMBERS.contains(&label) {
        return MISSING_VALUES.contains(&label);
    }
    let others = all_classes.iter().filter(|&&class| class != label).collect_vec();
    let is_sign = label == "-1" && others.iter().all(|&&class| class == "1");
    let has_other_negative = others.iter().any(|class| class.parse::<f64>().is_ok_and(|value| value < 0.0));
    !is_sign && !has_other_negative
}
