//! Numbering class names and group names.

use std::{cmp::Ordering, collections::HashSet, hash::Hash};

use indexmap::IndexSet;
use itertools::Itertools;
use sha2::{Digest, Sha256};

/// Class names, and each image's index into them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Labels {
    pub classes: Vec<String>,
    pub indices: Vec<usize>,
}

impl Labels {
    /// Numbers the classes in natural order: 1, 2, 10.
    pub fn from_names(names: impl IntoIterator<Item = impl AsRef<str> + Hash + Eq>) -> Self {
        let mut unique_names = IndexSet::new();
        let indices = names.into_iter().map(|name| unique_names.insert_full(name).0).collect();
        let classes = unique_names.iter().map(|name| name.as_ref().to_owned()).collect_vec();
        let order = (0..classes.len()).sorted_by(|&a, &b| compare_names(&classes[a], &classes[b])).collect_vec();
        Self { classes, indices }.reorder_classes(&order)
    }

    /// Renames each class. Classes that get the same name become one.
    pub fn rename_classes(self, rename: impl Fn(&str) -> String) -> Self {
        let names = self.classes.iter().map(|class| rename(class)).collect_vec();
        if names == self.classes {
            return self;
        }
        let merged = Self::from_names(names);
        Self { indices: self.indices.iter().map(|&index| merged.indices[index]).collect(), classes: merged.classes }
    }

    /// Each image's class name.
    pub fn iter_names(&self) -> impl Iterator<Item = &str> {
        self.indices.iter().map(|&index| self.classes[index].as_str())
    }

    /// Removes the classes that no image has.
    pub fn remove_empty_classes(self) -> Self {
        let order = self.indices.iter().copied().sorted_unstable().dedup().collect_vec();
        self.reorder_classes(&order)
    }

    /// `order` has the old index of each class that is kept.
    fn reorder_classes(self, order: &[usize]) -> Self {
        let mut new_indices = vec![0; self.classes.len()];
        for (new_index, &old_index) in order.iter().enumerate() {
            new_indices[old_index] = new_index;
        }
        Self {
            classes: order.iter().map(|&old_index| self.classes[old_index].clone()).collect(),
            indices: self.indices.iter().map(|&old_index| new_indices[old_index]).collect(),
        }
    }
}

/// Natural order. Ties, such as `a 1` and `a1`, are broken by byte order.
pub(crate) fn compare_names(a: &str, b: &str) -> Ordering {
    natord::compare(a, b).then_with(|| a.cmp(b))
}

/// Whether the first and the second values of `pairs` divide the pairs in the same way, whatever their names.
pub(crate) fn is_one_to_one<T: Hash + Eq + Copy>(pairs: impl Iterator<Item = (T, T)>) -> bool {
    let unique_pairs: HashSet<_> = pairs.collect();
    let (firsts, seconds): (HashSet<_>, HashSet<_>) = unique_pairs.iter().copied().unzip();
    firsts.len() == unique_pairs.len() && seconds.len() == unique_pairs.len()
}

/// A group's number. It depends only on `name`, so it is the same in every split.
pub(crate) fn hash_group_name(name: impl AsRef<[u8]>) -> usize {
    usize::from_le_bytes(Sha256::digest(name).first_chunk().copied().unwrap_or_default())
}
