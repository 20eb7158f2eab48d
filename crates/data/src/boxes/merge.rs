//! Assigning each image to one split.

use std::{collections::HashMap, path::PathBuf};

use itertools::Itertools;

use super::annotations::{AnnotatedImage, RawBox};
use crate::{split_kind::SplitKind, split_name::SplitName};

/// The first occurrence of an image.
struct Occurrence {
    split: SplitKind,
    index: usize,
    list_index: usize,
}

/// The images of each split, in the order of [`SplitKind::ALL`]. `image_lists` has a list for each of the user's paths.
pub(super) fn merge_images(
    mut image_lists: Vec<Vec<AnnotatedImage>>,
    notes: &mut Vec<String>,
) -> [Vec<AnnotatedImage>; 3] {
    SplitName::resolve_held_out(image_lists.iter_mut().flatten().filter_map(|image| image.split.as_mut()));
    let images =
        image_lists.into_iter().enumerate().flat_map(|(index, list)| list.into_iter().map(move |image| (index, image)));
    // Images without a split come last, so that a file of all images does not move held-out ones into training.
    let get_rank = |image: &AnnotatedImage| image.split.as_ref().map_or(usize::MAX, |name| name.kind as usize);

    let mut splits: [Vec<AnnotatedImage>; 3] = Default::default();
    let mut occurrences = HashMap::<PathBuf, Occurrence>::new();
    let (mut in_two_splits, mut in_two_files) = (Vec::new(), Vec::new());
    for (list_index, image) in images.sorted_by_key(|(_, image)| get_rank(image)) {
        let split = image.split.as_ref().map_or(SplitKind::Train, |name| name.kind);
        let canonical_path = image.path.canonicalize().unwrap_or_else(|_| image.path.clone());
        let Some(first) = occurrences.get(&canonical_path) else {
            occurrences.insert(canonical_path, Occurrence { split, index: splits[split as usize].len(), list_index });
            splits[split as usize].push(image);
            continue;
        };
        let kept = &mut splits[first.split as usize][first.index];
        let new_boxes = image.boxes.into_iter().filter(|raw_box| !has_box(kept, raw_box)).collect_vec();
        if first.split != split {
            in_two_splits.push(format!("{}, which stays in `{}`", image.path.display(), first.split.get_name()));
        } else if first.list_index != list_index {
            kept.boxes.extend(new_boxes);
        } else if !new_boxes.is_empty() {
            let [used, unused] = [&kept.annotation_file, &image.annotation_file].map(|file| file.display());
            in_two_files.push(format!("{}, whose boxes are from {used} and not {unused}", image.path.display()));
        }
    }
    for (examples, problem) in [(in_two_splits, "are listed in two splits"), (in_two_files, "are annotated twice")] {
        if let Some(first) = examples.first() {
            notes.push(format!("{} images {problem}; the first is {first}", examples.len()));
        }
    }
    splits
}

fn has_box(image: &AnnotatedImage, raw_box: &RawBox) -> bool {
    /// In pixels. Allows for the rounding of a conversion between formats.
    const TOLERANCE: f64 = 0.5;
    let is_close = |other: &RawBox| other.bounds.iter().zip(raw_box.bounds).all(|(a, b)| (a - b).abs() <= TOLERANCE);
    image.boxes.iter().any(|other| other.class == raw_box.class && is_close(other))
}
