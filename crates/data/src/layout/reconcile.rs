//! Choosing between what a directory's subdirectories say and what its manifests and array files say.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use super::{
    data_files::{DataFiles, Failure, FileReading},
    reader::Reader,
};
use crate::{
    Error, Listing,
    aliases::GENERIC_WORDS,
    class_names::normalize_label,
    labels::is_one_to_one,
    options::Setting,
    split_kind::{PerSplit, SplitKind},
    tree::Tree,
    words::{are_shard_names, has_word, is_generic_name},
};

/// What the subdirectories and loose images of a directory hold.
pub(super) struct DirectoryReading {
    pub splits: PerSplit<Listing>,
    pub notes: Vec<String>,
    pub explanations: Vec<String>,
}

impl DirectoryReading {
    fn is_split(&self) -> bool {
        self.splits[1..].iter().any(Option::is_some)
    }

    /// Whether the directories of `split` are like `images_001` and `images_002`, or there are none.
    fn has_containers(&self, split: SplitKind) -> bool {
        let names = self.splits[split as usize].as_ref().map(Listing::classes).unwrap_or_default();
        names.iter().all(|name| is_generic_name(name)) || (are_shard_names(names) && has_word(&names[0], GENERIC_WORDS))
    }

    /// Whether `split` has labels that a manifest must agree with.
    fn has_classes(&self, split: SplitKind) -> bool {
        let Some(listing) = &self.splits[split as usize] else { return false };
        !self.has_containers(split)
            && (listing.classes().len() >= 2 || self.is_split() || !listing.container_files.is_empty())
    }
}

fn iter_listings(splits: &PerSplit<Listing>) -> impl Iterator<Item = &Listing> {
    splits.iter().flatten()
}

/// The images of the labelled splits.
fn collect_labelled_paths(splits: &PerSplit<Listing>) -> HashSet<&Path> {
    iter_listings(splits).filter(|listing| listing.has_labels()).flat_map(Listing::iter_paths).collect()
}

/// Takes from `fallback` each split that `splits` lacks, or has without labels, unless its images are already used.
/// Returns whether there was one.
fn fill_splits(splits: &mut PerSplit<Listing>, fallback: PerSplit<Listing>) -> bool {
    let used_paths = collect_labelled_paths(splits);
    let fallback =
        fallback.map(|listing| listing.filter(|listing| !listing.iter_paths().any(|path| used_paths.contains(path))));
    let mut is_filled = false;
    for (listing, other) in splits.iter_mut().zip(fallback) {
        let is_better = |other: &Listing| listing.as_ref().is_none_or(|own| other.has_labels() && !own.has_labels());
        if let Some(other) = other.filter(is_better) {
            *listing = Some(other);
            is_filled = true;
        }
    }
    is_filled
}

/// Each distinct pair of a label from `directories` and one from `files` that an image has.
fn pair_labels(directories: &PerSplit<Listing>, files: &PerSplit<Listing>) -> Vec<(String, String)> {
    fn iter_labels(splits: &PerSplit<Listing>) -> impl Iterator<Item = (&Path, &str)> {
        iter_listings(splits).flat_map(|listing| listing.iter_paths().zip(listing.labels.iter_names()))
    }
    let directory_labels: HashMap<_, _> = iter_labels(directories).collect();
    let labelled = iter_labels(files).filter(|(_, label)| !label.is_empty());
    let pairs: HashSet<_> = labelled.filter_map(|(path, label)| Some((*directory_labels.get(path)?, label))).collect();
    pairs.into_iter().map(|(a, b)| (normalize_label(a), normalize_label(b))).collect()
}

/// Whether `files` have a split that `directories` lack, or groups or boxes.
fn has_more_than_labels(files: &PerSplit<Listing>, directories: &PerSplit<Listing>) -> bool {
    files.iter().zip(directories).any(|(listing, other)| {
        listing.as_ref().is_some_and(|listing| {
            let has_regions = listing.content.get_entries().iter().any(|entry| entry.region.is_some());
            other.is_none() || !listing.groups.is_empty() || has_regions
        })
    })
}

impl Reader<'_> {
    pub(super) fn reconcile(
        &mut self,
        tree: &Tree,
        directories: DirectoryReading,
        found: DataFiles<'_>,
    ) -> Result<PerSplit<Listing>, Error> {
        if found.is_empty() {
            self.notes.extend(directories.notes);
            self.explanations.extend(directories.explanations);
            return Ok(directories.splits);
        }
        let has_split_directories = iter_listings(&directories.splits).all(|listing| listing.name != tree.path);
        // Plain class directories are all of the data, so no array adds a split to them.
        let is_complete = !has_split_directories && directories.has_classes(SplitKind::Train);
        let files = self.read_data_files(found, |split| is_complete || directories.has_classes(split))?;
        let prefers_files = self.should_prefer_files(&directories, &files)?;
        for Failure { error, split } in &files.failures {
            let has_labels =
                |splits: &PerSplit<Listing>| splits[*split as usize].as_ref().is_some_and(Listing::has_labels);
            if !is_complete
                && !has_labels(&files.splits)
                && (!has_labels(&directories.splits) || directories.has_containers(*split))
            {
                return Err(error.clone());
            }
            self.notes.push(format!("skipped {error}"));
        }
        if prefers_files {
            self.note_unlisted_images(&directories, &files);
        }

        let (mut splits, fallback) =
            if prefers_files { (files.splits, directories.splits) } else { (directories.splits, files.splits) };
        let uses_both = has_split_directories && fill_splits(&mut splits, fallback);
        if !prefers_files || uses_both {
            self.notes.extend(directories.notes);
            self.explanations.extend(directories.explanations);
        }
        if prefers_files || uses_both {
            self.notes.extend(files.notes);
            self.explanations.extend(files.explanations);
        }
        Ok(splits)
    }

    fn note_unlisted_images(&mut self, directories: &DirectoryReading, files: &FileReading) {
        let listed_paths: HashSet<_> = iter_listings(&files.splits).flat_map(Listing::iter_paths).collect();
        let replaced = directories.splits.iter().zip(&files.splits).filter(|(_, listing)| listing.is_some());
        let paths = replaced.flat_map(|(listing, _)| listing).flat_map(Listing::iter_paths);
        let mut unlisted = paths.filter(|path| !listed_paths.contains(path));
        if let Some(first) = unlisted.next().filter(|_| !listed_paths.is_empty()) {
            let image_count = unlisted.count() + 1;
            self.notes
                .push(format!("{image_count} images are in no manifest and are skipped, such as {}", first.display()));
        }
    }

    /// Whether `files` give the labels of the images that both readings have. Fails if the two contradict each other.
    fn should_prefer_files(&mut self, directories: &DirectoryReading, files: &FileReading) -> Result<bool, Error> {
        let has_classes = SplitKind::ALL.into_iter().any(|split| directories.has_classes(split));
        let Some(first) = iter_listings(&files.splits).find(|listing| listing.has_labels()) else {
            return Ok(self.should_prefer_unlabelled_files(directories, files, has_classes));
        };
        if !has_classes || self.options.label_column.is_some() {
            return Ok(true);
        }
        let pairs = pair_labels(&directories.splits, &files.splits);
        if pairs.is_empty() {
            return Ok(false);
        }
        let manifest = first.container_files.first().unwrap_or(&first.name);
        if !is_one_to_one(pairs.iter().map(|(a, b)| (a, b))) {
            // `images` beside `plots` is no class.
            if pairs.iter().all(|(directory, _)| is_generic_name(directory)) {
                return Ok(true);
            }
            // A table of class ids and names has one row for each class, and its ids may be images' names by chance.
            let image_count: usize = iter_listings(&directories.splits).map(Listing::len).sum();
            let is_class_table = first.len() == first.classes().len() && first.len() < image_count;
            if !files.is_label_inferred && !is_class_table {
                let reason = format!(
                    "its labels contradict the names of the directories; to use its labels set {}, and to use the name \
                     of each image's directory set {} to '([^/]+)/[^/]+$'",
                    Setting::LABEL_COLUMN,
                    Setting::LABEL_PATTERN
                );
                return Err(Error::new(manifest, reason));
            }
        } else if has_more_than_labels(&files.splits, &directories.splits) {
            self.explanations
                .push(format!("{} agrees with the directories, and adds splits, groups or boxes", manifest.display()));
            return Ok(true);
        }
        if pairs.iter().any(|(a, b)| a != b) {
            self.notes.push(format!(
                "the classes are the directories' names; to take them from {}, set {}",
                first.label_source,
                Setting::LABEL_COLUMN
            ));
        } else {
            self.explanations.push(format!("{} adds nothing to the directories, and is not used", manifest.display()));
        }
        Ok(false)
    }

    /// Files without labels are the data only if there are no image files.
    fn should_prefer_unlabelled_files(
        &mut self,
        directories: &DirectoryReading,
        files: &FileReading,
        has_classes: bool,
    ) -> bool {
        let Some(first) = iter_listings(&files.splits).next() else { return false };
        if iter_listings(&directories.splits).all(Listing::is_empty) {
            return true;
        }
        if !has_classes {
            // They say why the manifest has no labels.
            self.notes.extend(files.notes.iter().cloned());
        } else if has_more_than_labels(&files.splits, &directories.splits) {
            let manifest = first.container_files.first().unwrap_or(&first.name);
            self.notes
                .push(format!("{} has no labels, so its splits, groups and boxes are not used", manifest.display()));
        }
        false
    }
}
