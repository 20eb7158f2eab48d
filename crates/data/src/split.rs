//! Stratified splits that never divide a group.
//!
//! `groups` has a number for each image, or is empty, in which case each image is its own group.
//! [`crate::Dataset::find_split_groups`] gives groups that also keep duplicates and crops of one file together.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::{Rng, seq::SliceRandom};

/// Fewer validation images than this select an epoch little better than chance.
pub const MIN_VALIDATION_COUNT: usize = 100;
const DEFAULT_FRACTION: f64 = 0.1;
/// The largest share of one class, and of all images, that the default validation split takes.
const MAX_DEFAULT_CLASS_SHARE: f64 = 0.25;
const MAX_DEFAULT_TOTAL_SHARE: f64 = 0.15;

struct Group {
    images: Vec<usize>,
    /// Its number of images in each class.
    classes: BTreeMap<usize, usize>,
}

impl Group {
    fn add_counts(&self, class_counts: &mut [usize]) {
        for (&class, count) in &self.classes {
            class_counts[class] += count;
        }
    }
}

#[derive(Clone)]
struct Fold {
    images: Vec<usize>,
    class_counts: Vec<usize>,
}

/// The groups in random order, and each class's number of images.
fn shuffle_groups(labels: &[usize], groups: &[usize], rng: &mut impl Rng) -> (Vec<Group>, Vec<usize>) {
    let mut class_sizes = vec![0; labels.iter().max().map_or(0, |label| label + 1)];
    let mut groups_by_number = BTreeMap::new();
    for (image, &label) in labels.iter().enumerate() {
        let group = groups_by_number
            .entry(*groups.get(image).unwrap_or(&image))
            .or_insert(Group { images: Vec::new(), classes: BTreeMap::new() });
        group.images.push(image);
        *group.classes.entry(label).or_default() += 1;
        class_sizes[label] += 1;
    }
    let mut groups: Vec<_> = groups_by_number.into_values().collect();
    groups.shuffle(rng);
    (groups, class_sizes)
}

/// The images to hold out: about `fraction` of each class, at least one where the groups allow, and
/// never all of a class. No class loses more than half of its images, unless `fraction` is above 0.5.
/// They are in ascending order.
pub fn hold_out(labels: &[usize], groups: &[usize], fraction: f64, rng: &mut impl Rng) -> Vec<usize> {
    let max_class_share = if fraction > 0.5 { 1.0 } else { 0.5 };
    hold_out_at_most(labels, groups, fraction, max_class_share, rng)
}

/// The validation images when no fraction is given: about a tenth, and at most a quarter of any class.
///
/// There are none if they would be fewer than [`MIN_VALIDATION_COUNT`], or if classes or groups are so coarse that they
/// would be more than 15% of the images, which costs more accuracy than choosing an epoch gains.
pub fn hold_out_by_default(labels: &[usize], groups: &[usize], rng: &mut impl Rng) -> Vec<usize> {
    let held_out = hold_out_at_most(labels, groups, DEFAULT_FRACTION, MAX_DEFAULT_CLASS_SHARE, rng);
    let image_count = labels.len() as f64;
    let is_large_enough = held_out.len().min((DEFAULT_FRACTION * image_count) as usize) >= MIN_VALIDATION_COUNT;
    if is_large_enough && held_out.len() as f64 <= MAX_DEFAULT_TOTAL_SHARE * image_count {
        held_out
    } else {
        Vec::new()
    }
}

fn hold_out_at_most(
    labels: &[usize],
    groups: &[usize],
    fraction: f64,
    max_class_share: f64,
    rng: &mut impl Rng,
) -> Vec<usize> {
    let (groups, class_sizes) = shuffle_groups(labels, groups, rng);
    let (mut held_out_counts, mut images) = (vec![0; class_sizes.len()], Vec::new());
    let get_target =
        |class: usize| if fraction > 0.0 { (fraction * class_sizes[class] as f64).round().max(1.0) } else { 0.0 };
    let get_limit = |class: usize| ((max_class_share * class_sizes[class] as f64) as usize).min(class_sizes[class] - 1);
    // The second round gives a group beyond the target to classes that the first left with none.
    let mut remaining_groups = groups;
    for only_missing_classes in [false, true] {
        remaining_groups.retain(|group| {
            let compute_deviation =
                |class, count: usize| (count as f64 - get_target(class)).powi(2) / class_sizes[class] as f64;
            let gain: f64 = group
                .classes
                .iter()
                .map(|(&class, count)| {
                    compute_deviation(class, held_out_counts[class])
                        - compute_deviation(class, held_out_counts[class] + count)
                })
                .sum();
            let is_useful = if only_missing_classes {
                group.classes.keys().any(|&class| held_out_counts[class] == 0 && fraction > 0.0)
            } else {
                gain > 0.0
            };
            let is_held_out = is_useful
                && group.classes.iter().all(|(&class, count)| held_out_counts[class] + count <= get_limit(class));
            if is_held_out {
                group.add_counts(&mut held_out_counts);
                images.extend(&group.images);
            }
            !is_held_out
        });
    }
    images.sort_unstable();
    images
}

/// The test images of each of `count` folds, in ascending order. A group that contains a whole class is
/// in none, so it always stays in training.
pub fn folds(labels: &[usize], groups: &[usize], count: usize, rng: &mut impl Rng) -> Vec<Vec<usize>> {
    let (mut groups, class_sizes) = shuffle_groups(labels, groups, rng);
    groups.retain(|group| group.classes.iter().all(|(&class, &images)| images < class_sizes[class]));
    groups.sort_by_key(|group| std::cmp::Reverse(group.images.len()));
    let mut folds = vec![Fold { images: Vec::new(), class_counts: vec![0; class_sizes.len()] }; count];
    for group in groups {
        // The fold with the smallest share of the group's classes, and of those the smallest.
        let compute_cost = |fold: &Fold| {
            let shares = group
                .classes
                .iter()
                .map(|(&class, count)| (fold.class_counts[class] * count) as f64 / (class_sizes[class] as f64).powi(2));
            (shares.sum::<f64>().to_bits(), fold.images.len())
        };
        if let Some(fold) = folds.iter_mut().min_by_key(|fold| compute_cost(fold)) {
            group.add_counts(&mut fold.class_counts);
            fold.images.extend(group.images);
        }
    }
    folds.into_iter().map(|fold| fold.images.into_iter().sorted_unstable().collect()).collect()
}

/// Up to `count` random images of each class, in ascending order. Groups are not considered.
pub fn per_class(labels: &[usize], count: usize, rng: &mut impl Rng) -> Vec<usize> {
    let (singles, class_sizes) = shuffle_groups(labels, &[], rng);
    let mut selected_counts = vec![0; class_sizes.len()];
    let mut images: Vec<_> = singles.iter().map(|single| single.images[0]).collect();
    images.retain(|&image| {
        selected_counts[labels[image]] += 1;
        selected_counts[labels[image]] <= count
    });
    images.sort_unstable();
    images
}
