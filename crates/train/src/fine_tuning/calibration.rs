//! Chooses the images on which a fine-tuned model's rejection threshold is recalibrated.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;

use crate::Generator;

/// Labelled images, some of which the model has been trained on.
#[derive(Debug, Clone, Copy)]
pub struct CalibrationCandidates<'a> {
    /// Each image's class.
    pub labels: &'a [usize],
    /// Each image's group. A group is held out whole, and only if all its images are unseen.
    pub groups: &'a [usize],
    /// Whether each image is known not to be a training image.
    pub is_unseen: &'a [bool],
}

impl CalibrationCandidates<'_> {
    /// The indices of the unseen images to hold out, in ascending order: about `fraction` of each class and at least
    /// one image, where the class has any. Each class keeps an image to train on.
    pub fn hold_out(&self, fraction: f64, generator: &mut Generator) -> Vec<usize> {
        let mut class_sizes = BTreeMap::<usize, usize>::new();
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        for (index, ((&label, &group), _)) in self.labels.iter().zip(self.groups).zip(self.is_unseen).enumerate() {
            *class_sizes.entry(label).or_default() += 1;
            groups.entry(group).or_default().push(index);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.retain(|group| group.iter().all(|&index| self.is_unseen[index]));
        groups.shuffle(generator);

        let (mut held_counts, mut held_out) = (BTreeMap::<usize, usize>::new(), Vec::new());
        for group in groups {
            let mut group_counts = BTreeMap::<usize, usize>::new();
            group.iter().for_each(|&index| *group_counts.entry(self.labels[index]).or_default() += 1);
            let count_held = |label: &usize| held_counts.get(label).copied().unwrap_or(0);
            let compute_target = |label: &usize| ((fraction * class_sizes[label] as f64).round() as usize).max(1);
            let is_needed = group_counts.keys().any(|label| count_held(label) < compute_target(label));
            let leaves_images =
                group_counts.iter().all(|(label, count)| count_held(label) + count < class_sizes[label]);
            if is_needed && leaves_images {
                group_counts.into_iter().for_each(|(label, count)| *held_counts.entry(label).or_default() += count);
                held_out.extend(group);
            }
        }
        held_out.sort_unstable();
        held_out
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn seen_images_their_groups_and_the_last_image_of_a_class_are_not_held_out() {
        let candidates = CalibrationCandidates {
            labels: &[0, 0, 0, 1, 1, 1, 2],
            groups: &[0, 0, 1, 2, 3, 3, 4],
            is_unseen: &[false, true, true, false, true, true, true],
        };
        for seed in 0..8 {
            assert_eq!(candidates.hold_out(0.5, &mut Generator::seed_from_u64(seed)), [2, 4, 5]);
        }
    }
}
