//! Listing images under the names of their directories.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{
    masks::{Masks, remove_masks},
    reader::Reader,
    split_directories::parse_directories,
};
use crate::{
    Error, Listing,
    labels::Labels,
    listing::{Content, Entry},
    split_kind::{PerSplit, SplitKind},
    split_name::SplitName,
    tree::Tree,
};

/// The images of one class in one split.
pub(super) struct ClassPart<'a> {
    class: String,
    split: SplitKind,
    tree: &'a Tree,
    /// Whether the images of its subdirectories are a part of it.
    is_recursive: bool,
}

impl<'a> ClassPart<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { class: tree.name.clone(), split: SplitKind::Train, tree, is_recursive: true }
    }
}

fn has_train_and_held_out(kinds: impl Iterator<Item = SplitKind> + Clone) -> bool {
    kinds.clone().contains(&SplitKind::Train) && !kinds.into_iter().all_equal()
}

/// The parts of `cat/train`, `cat/test` and so on. What a class has outside such directories is training data.
pub(super) fn find_splits_inside_classes<'a>(classes: &[&'a Tree]) -> Option<Vec<ClassPart<'a>>> {
    let mut parts = Vec::new();
    let mut split_class_count = 0;
    for &class in classes {
        let mut splits = parse_directories(class.iter_image_directories());
        splits.retain(|split| split.name.is_plain() || split.name.stem.concat() == class.name.to_lowercase());
        if splits.len() < class.iter_image_directories().count() || splits.is_empty() {
            parts.push(ClassPart::new(class));
            continue;
        }
        split_class_count += 1;
        parts.push(ClassPart { is_recursive: false, ..ClassPart::new(class) });
        parts.extend(splits.iter().map(|split| ClassPart {
            split: split.name.kind,
            tree: split.tree,
            ..ClassPart::new(class)
        }));
    }
    let split_kinds = parts.iter().filter(|part| part.class != part.tree.name).map(|part| part.split);
    (classes.len() >= 2 && 2 * split_class_count >= classes.len() && has_train_and_held_out(split_kinds))
        .then_some(parts)
}

/// The parts of `cat_train`, `cat_test`, `dog_train` and so on, or of `trainA`, `testA` and `trainB`.
pub(super) fn find_splits_in_class_names<'a>(directories: &[&'a Tree]) -> Option<Vec<ClassPart<'a>>> {
    let is_separator = |c: char| matches!(c, '_' | '-' | ' ' | '.');
    let parse_part = |&tree: &&'a Tree| {
        let suffixed = tree.name.rsplit_once(is_separator);
        let prefixed = tree.name.split_once(is_separator).map(|(split, class)| (class, split));
        let camel_case = tree.name.find(char::is_uppercase).map(|index| (&tree.name[index..], &tree.name[..index]));
        [suffixed, prefixed, camel_case].into_iter().flatten().find_map(|(class, split)| {
            let split = SplitName::parse_plain(split)?.kind;
            Some(ClassPart { class: class.into(), split, ..ClassPart::new(tree) })
        })
    };
    // `train_1` and `train_2` with subdirectories are shards.
    let parts: Vec<_> =
        directories.iter().map(|tree| parse_part(tree).filter(|_| !tree.has_nested_images())).collect::<Option<_>>()?;
    let parts = parts.into_iter().sorted_by(|a, b| a.class.cmp(&b.class)).collect_vec();
    let classes = parts.chunk_by(|a, b| a.class == b.class).collect_vec();
    let is_split = |class: &&[ClassPart<'_>]| has_train_and_held_out(class.iter().map(|part| part.split));
    (classes.iter().copied().filter(is_split).count() >= 2).then_some(parts)
}

impl Reader<'_> {
    /// Those of `images` that the filter selects and that are not masks. They are below `directory`.
    fn select_images(&mut self, directory: &Path, mut images: Vec<&Path>, masks: &mut Masks) -> Vec<Entry> {
        images.retain(|image| self.filter.is_match(image));
        remove_masks(directory, &mut images, masks);
        images.into_iter().map(|image| image.to_owned().into()).collect()
    }

    /// The images directly in `tree`, without labels.
    pub(super) fn list_loose_images(&mut self, tree: &Tree) -> Listing {
        let mut masks = Masks::default();
        let entries = self.select_images(&tree.path, tree.images.iter().map(PathBuf::as_path).collect(), &mut masks);
        self.notes.extend(masks.list_notes());
        Listing::new(&tree.path, Content::Files(entries))
    }

    pub(super) fn note_loose_images(&mut self, tree: &Tree) {
        let mut images = tree.images.iter().filter(|image| self.filter.is_match(image));
        if let Some(first) = images.next() {
            let image_count = images.count() + 1;
            self.notes.push(format!(
                "{image_count} images are in no class directory and are skipped, such as {}",
                first.display()
            ));
        }
    }

    /// Lists `parts`, which are below `tree`. If none has a selected image, lists the loose images instead.
    pub(super) fn list_classes(&mut self, tree: &Tree, parts: &[ClassPart<'_>]) -> Result<PerSplit<Listing>, Error> {
        let is_lossy_twin = |[a, b]: &&[ClassPart<'_>; 2]| {
            a.tree.name == b.tree.name && a.tree.path.parent() == b.tree.path.parent() && a.tree.path != b.tree.path
        };
        if let Some([_, twin]) = parts.array_windows().find(is_lossy_twin) {
            let reason = "its name is not UTF-8, and is identical to another class's after lossy conversion";
            return Err(Error::new(&twin.tree.path, reason));
        }
        let is_split = parts.iter().any(|part| part.split != SplitKind::Train);
        let (mut splits, mut masks) = (PerSplit::default(), Masks::default());
        for kind in SplitKind::ALL.into_iter().filter(|&kind| parts.iter().any(|part| part.split == kind)) {
            let (mut entries, mut names) = (Vec::new(), Vec::new());
            for part in parts.iter().filter(|part| part.split == kind) {
                part.tree.check_all_listed()?;
                let images = if part.is_recursive {
                    part.tree.list_images()
                } else {
                    part.tree.images.iter().map(PathBuf::as_path).collect()
                };
                if is_split && !images.is_empty() && part.class == part.tree.name {
                    self.notes.push(format!(
                        "{} images of {} are in no split directory, and are used for training",
                        images.len(),
                        part.tree.path.display()
                    ));
                }
                entries.extend(self.select_images(&part.tree.path, images, &mut masks));
                names.resize(entries.len(), part.class.as_str());
            }
            let name = if is_split { kind.qualify_path(&tree.path) } else { tree.path.clone() };
            let listing = Listing::new(&name, Content::Files(entries));
            splits[kind as usize] =
                Some(Listing { labels: Labels::from_names(names), label_source: "directory names".into(), ..listing });
        }
        if splits.iter().flatten().all(Listing::is_empty) {
            return Ok([Some(self.list_loose_images(tree)), None, None]);
        }
        self.notes.extend(masks.list_notes());
        self.note_loose_images(tree);
        let is_empty = |directory: &&Tree| !directory.list_images().iter().any(|image| self.filter.is_match(image));
        let empty_names = tree.subdirectories.iter().filter(is_empty).map(|directory| &directory.name).join(", ");
        if !empty_names.is_empty() {
            self.notes.push(format!(
                "in {}, these directories contain no images and are not classes: {empty_names}",
                tree.path.display()
            ));
        }
        Ok(splits)
    }
}
