use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};
use pyranet_data::split::{folds, hold_out, hold_out_by_default};
use rand::SeedableRng;
use rand_pcg::Pcg32;

fn count_in_class(images: &[usize], labels: &[usize], class: usize) -> usize {
    images.iter().filter(|&&image| labels[image] == class).count()
}

#[test]
fn five_images_a_class_are_enough_and_a_class_of_one_stays_in_training() {
    let labels: Vec<_> = [vec![0; 5], vec![1; 5], vec![2; 1], vec![3; 100]].concat();
    let counts = |images: &[usize]| [0, 1, 2, 3].map(|class| count_in_class(images, &labels, class));
    assert_eq!(counts(&hold_out(&labels, &[], 0.1, &mut Pcg32::seed_from_u64(0))), [1, 1, 0, 10]);
    assert_eq!(
        folds(&labels, &[], 5, &mut Pcg32::seed_from_u64(0)).iter().map(|fold| counts(fold)).collect::<Vec<_>>(),
        [[1, 1, 0, 20]; 5]
    );
}

#[test]
fn the_default_validation_split_excludes_small_classes_and_large_groups() {
    let mut rng = Pcg32::seed_from_u64(0);
    for (class_size, expected_count) in [(3, 0), (5, 0), (10, 400)] {
        let labels: Vec<_> = (0..400 * class_size).map(|index| index / class_size).collect();
        assert_eq!(hold_out_by_default(&labels, &[], &mut rng).len(), expected_count, "{class_size}");
    }
    // Class 1 has three images, and class 2 has two groups of 20.
    let labels = [vec![0; 2000], vec![1; 3], vec![2; 40]].concat();
    let groups = [(0..2003).collect(), vec![3000; 20], vec![3001; 20]].concat();
    let held_out = hold_out_by_default(&labels, &groups, &mut rng);
    assert_eq!([0, 1, 2].map(|class| count_in_class(&held_out, &labels, class)), [200, 0, 0]);
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn groups_stay_together_and_every_class_keeps_an_image(images in vec((0..4_usize, 0..25_usize), 1..80), fraction in 0.0..0.9, seed: u64) {
        let ((labels, groups), mut rng): ((Vec<_>, Vec<_>), _) = (images.into_iter().unzip(), Pcg32::seed_from_u64(seed));
        let (held_out, folds) = (hold_out(&labels, &groups, fraction, &mut rng), folds(&labels, &groups, 3, &mut rng));
        for subset in folds.iter().chain([&held_out]) {
            let subset_groups: Vec<_> = subset.iter().map(|&image| groups[image]).collect();
            prop_assert!((0..labels.len()).all(|image| subset.contains(&image) == subset_groups.contains(&groups[image])));
        }
        prop_assert!((0..labels.len()).all(|image| folds.iter().filter(|fold| fold.contains(&image)).count() <= 1));
        prop_assert!(fraction > 0.5 || (0..4).all(|class| 2 * count_in_class(&held_out, &labels, class) <= labels.iter().filter(|&&label| label == class).count()));
        prop_assert!(labels.iter().all(|&class| count_in_class(&held_out, &labels, class) < labels.iter().filter(|&&label| label == class).count()));
    }
}
