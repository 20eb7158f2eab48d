//! Reading a directory: its subdirectories are splits, shards, a wrapper or classes.

use itertools::Itertools;

use super::{
    classes::{ClassPart, find_splits_in_class_names, find_splits_inside_classes},
    masks::is_mask_directory,
    reader::Reader,
    reconcile::DirectoryReading,
    split_directories::{SplitDirectory, SplitEvidence, choose_directories, find_split_directories, is_split_data_set},
};
use crate::{
    Error, Listing,
    aliases::{MASK_WORDS, SHARD_WORDS},
    merge::{assign_split, merge_splits},
    options::Setting,
    split_kind::{PerSplit, SplitKind},
    split_name::SplitName,
    tree::Tree,
    words::{are_shard_names, has_word, is_generic_name},
};

impl Reader<'_> {
    /// Reads `tree`, which is inside the directory of `split` if there is one.
    pub(super) fn read_directory(&mut self, tree: &Tree, split: Option<SplitKind>) -> Result<PerSplit<Listing>, Error> {
        tree.check_listed()?;
        let files = self.find_data_files(tree, split);
        let evidence = SplitEvidence {
            has_other_labels: files.has_manifests() || self.options.label_pattern.is_some(),
            has_split_files: files.has_split_names(),
            is_inside_split: split.is_some(),
        };
        let (note_count, explanation_count) = (self.notes.len(), self.explanations.len());
        let splits = self.read_subdirectories(tree, split, &evidence)?;
        let notes = self.notes.split_off(note_count);
        let explanations = self.explanations.split_off(explanation_count);
        self.reconcile(tree, DirectoryReading { splits, notes, explanations }, files)
    }

    fn read_subdirectories(
        &mut self,
        tree: &Tree,
        split: Option<SplitKind>,
        evidence: &SplitEvidence,
    ) -> Result<PerSplit<Listing>, Error> {
        let directories = self.list_content_directories(tree);
        // A model of vehicles may be given a directory with only its class `train`.
        let is_known_class = |directory: &&Tree| self.is_known_class(&directory.name) && !directory.has_nested_images();
        if directories.iter().all(is_known_class) {
            return self.read_class_directories(tree, &directories);
        }
        if let Some(parts) = find_splits_in_class_names(&directories).filter(|_| split.is_none()) {
            self.explanations.push(format!("the directory names in {} have a class and a split", tree.path.display()));
            return self.list_classes(tree, &parts);
        }
        let splits = find_split_directories(&directories, evidence);
        if !splits.is_empty() {
            return self.read_split_directories(tree, &directories, &splits);
        }
        let wrappers = self.find_wrappers(tree, &directories);
        if !wrappers.is_empty() {
            return self.read_wrappers(tree, &wrappers, split);
        }
        if let Some(parts) = find_splits_inside_classes(&directories).filter(|_| split.is_none()) {
            self.explanations
                .push(format!("each directory in {} is a class, with its splits inside it", tree.path.display()));
            return self.list_classes(tree, &parts);
        }
        self.read_class_directories(tree, &directories)
    }

    fn read_class_directories(&mut self, tree: &Tree, directories: &[&Tree]) -> Result<PerSplit<Listing>, Error> {
        let mut classes = directories.iter().copied().filter(|directory| directory.has_images()).collect_vec();
        if let Some(index) = classes.iter().position(|class| is_nested_copy(class, &classes)) {
            let copy = classes.remove(index);
            self.notes.push(format!("{} has the same classes as its parent, and is skipped", copy.path.display()));
        }
        if have_same_subdirectories(&classes) && !classes.iter().all(|class| self.is_known_class(&class.name)) {
            self.notes.push(format!(
                "the classes in {} all have the same subdirectories; if those are the classes, give the directories to \
                 read as the paths, such as {}",
                tree.path.display(),
                classes[0].path.display()
            ));
        }
        let parts = classes.into_iter().map(ClassPart::new).collect_vec();
        if !parts.is_empty() {
            self.explanations.push(format!("each directory in {} is a class", tree.path.display()));
        }
        self.list_classes(tree, &parts)
    }

    /// Those of `directories` that each hold the data set or a part of it, rather than one class.
    fn find_wrappers<'t>(&mut self, parent: &Tree, directories: &[&'t Tree]) -> Vec<&'t Tree> {
        let are_all_wrappers = match directories {
            [only] => self.is_wrapper(parent, only),
            _ => are_shard_directories(directories) || self.are_labelled_parts(directories),
        };
        if are_all_wrappers {
            return directories.to_vec();
        }
        let (data_sets, others): (Vec<&Tree>, Vec<_>) = directories.iter().partition(|tree| is_split_data_set(tree));
        match data_sets[..] {
            [] => {}
            [only] if !self.is_known_class(&only.name) => {
                let describe_skipped = |other: &&Tree| {
                    format!("{} is outside the splits of {}, and is skipped", other.path.display(), only.path.display())
                };
                self.notes.extend(others.iter().map(describe_skipped));
                return data_sets;
            }
            [first, ..] => self.notes.push(format!(
                "{} is read as one class; if it is a data set, give it as the path",
                first.path.display()
            )),
        }
        Vec::new()
    }

    /// The subdirectories that can be a part of the data. An empty split is one, so that it is reported.
    fn list_content_directories<'t>(&mut self, tree: &'t Tree) -> Vec<&'t Tree> {
        let has_images = tree.has_images();
        let is_content = |directory: &&Tree| {
            directory.has_images()
                || SplitName::parse(&directory.name).is_some_and(|name| name.is_exact || directory.has_data_files())
                || (!has_images && directory.has_data_files())
        };
        let directories = tree.subdirectories.iter().filter(is_content).collect_vec();
        let (masks, others): (Vec<_>, _) =
            directories.iter().partition(|directory| is_mask_directory(directory, &directories));
        self.notes.extend(
            masks
                .iter()
                .map(|masks: &&Tree| format!("{} has segmentation masks, and is skipped", masks.path.display())),
        );
        others
    }

    fn read_split_directories(
        &mut self,
        tree: &Tree,
        directories: &[&Tree],
        splits: &[SplitDirectory<'_>],
    ) -> Result<PerSplit<Listing>, Error> {
        let (mut parts, mut used_paths) = (Vec::new(), Vec::new());
        for candidates in splits.chunk_by(|a, b| a.name.kind == b.name.kind) {
            let kind = candidates[0].name.kind;
            for directory in choose_directories(candidates)? {
                self.explain_split(&directory.path, kind);
                parts.push(assign_split(self.read_directory(directory, Some(kind))?, kind));
                used_paths.push(&directory.path);
            }
            self.set_known_classes(parts.iter().flatten().flatten().flat_map(Listing::classes));
        }
        for skipped in directories.iter().filter(|directory| !used_paths.contains(&&directory.path)) {
            self.notes
                .push(format!("{} is not the train, val or test directory, and is skipped", skipped.path.display()));
        }
        self.note_loose_images(tree);
        merge_splits(parts)
    }

    /// Whether `only`, the one directory in `parent`, holds the data set rather than one class of it.
    fn is_wrapper(&mut self, parent: &Tree, only: &Tree) -> bool {
        if self.is_known_class(&only.name) {
            return false;
        }
        let has_wrapper_name = only.name.eq_ignore_ascii_case(&parent.name) || is_generic_name(&only.name);
        let has_splits = only.subdirectories.iter().any(|directory| SplitName::parse(&directory.name).is_some());
        if !only.has_nested_images() {
            // `alice/alice` is a new class to a model, and `test/test` is none.
            let is_class_name = !is_generic_name(&only.name) && SplitName::parse(&only.name).is_none();
            return !only.has_images() || self.has_own_labels(only) || (has_wrapper_name && !is_class_name);
        }
        // No network is trained on one class, but a model may be given one, with its images in subdirectories.
        if has_wrapper_name
            || has_splits
            || only.has_data_files()
            || !self.has_known_classes()
            || self.wraps_known_class(only)
        {
            return true;
        }
        self.notes.push(format!(
            "{} is read as one class; if its subdirectories are the classes, give it as the path",
            only.path.display()
        ));
        false
    }

    /// Whether a manifest in `tree` divides its images into classes, so that it is not one class itself.
    fn has_own_labels(&self, tree: &Tree) -> bool {
        !tree.data_files.is_empty() && self.find_data_files(tree, None).has_several_classes()
    }

    /// Whether each of `directories` has a manifest whose labels take precedence over the directory's name.
    fn are_labelled_parts(&mut self, directories: &[&Tree]) -> bool {
        if !directories.iter().all(|tree| self.has_own_labels(tree)) {
            return false;
        }
        let may_be_class =
            |tree: &&&Tree| !is_generic_name(&tree.name) && self.find_data_files(tree, None).has_inferred_labels();
        let Some(class) = directories.iter().find(may_be_class) else { return true };
        self.notes.push(format!(
            "{} is read as one class; to take the labels from its manifest, set {}",
            class.path.display(),
            Setting::LABEL_COLUMN
        ));
        false
    }

    fn wraps_known_class(&self, tree: &Tree) -> bool {
        let directories = tree.iter_image_directories().collect_vec();
        directories.iter().any(|directory| self.is_known_class(&directory.name))
            || matches!(directories[..], [only] if self.wraps_known_class(only))
    }

    fn read_wrappers(
        &mut self,
        tree: &Tree,
        wrappers: &[&Tree],
        split: Option<SplitKind>,
    ) -> Result<PerSplit<Listing>, Error> {
        let role = if wrappers.len() == 1 {
            "the only directory with data, so it is not a class"
        } else {
            "a part of the data, with labels of its own"
        };
        let mut parts = Vec::new();
        for wrapper in wrappers {
            self.explanations.push(format!("{} is {role}", wrapper.path.display()));
            parts.push(self.read_directory(wrapper, split)?);
        }
        self.note_loose_images(tree);
        merge_splits(parts)
    }
}

/// Whether `directories` are like `part_1` and `part_2`, each with labels of its own.
fn are_shard_directories(directories: &[&Tree]) -> bool {
    let is_shard =
        |tree: &&Tree| has_word(&tree.name, SHARD_WORDS) && (tree.has_nested_images() || tree.has_data_files());
    // Names such as `batch_1` and `images_001` need the evidence of the same classes in each.
    let is_generic_shard = |tree: &&Tree| is_generic_name(&tree.name) && !is_split_data_set(tree);
    (directories.iter().all(is_shard)
        || (directories.iter().all(is_generic_shard) && have_same_subdirectories(directories)))
        && are_shard_names(&directories.iter().map(|tree| &tree.name).collect_vec())
}

/// Whether `directories` all have subdirectories of the same names, at least two of which could be classes.
fn have_same_subdirectories(directories: &[&Tree]) -> bool {
    let may_be_class = |name: &&String| !is_generic_name(name) && !has_word(name, MASK_WORDS);
    let mut names = directories.iter().map(|tree| tree.iter_image_directories().map(|child| &child.name).collect_vec());
    directories.len() >= 2
        && names.all_equal_value().is_ok_and(|names| names.into_iter().filter(may_be_class).count() >= 2)
}

/// Whether `directory`, which is one of `classes`, holds only directories that are named as all the others are.
fn is_nested_copy(directory: &Tree, classes: &[&Tree]) -> bool {
    let other_names = classes.iter().map(|class| &class.name).filter(|&name| *name != directory.name);
    classes.len() >= 3
        && directory.images.is_empty()
        && directory.iter_image_directories().map(|child| &child.name).eq(other_names)
}
