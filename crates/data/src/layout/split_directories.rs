//! Telling directories that are splits from classes with names such as `train` and `test_tube`.

use std::collections::HashSet;

use itertools::Itertools;

use crate::{
    Error,
    aliases::UNLABELLED_DIRECTORY_WORDS,
    split_kind::SplitKind,
    split_name::SplitName,
    tree::Tree,
    words::{are_shard_names, has_word},
};

#[derive(Clone)]
pub(super) struct SplitDirectory<'a> {
    pub name: SplitName,
    pub tree: &'a Tree,
}

/// What is known besides the directories' names.
pub(super) struct SplitEvidence {
    /// Whether a manifest or a pattern can label images that are in no class directory.
    pub has_other_labels: bool,
    /// Whether a file beside the directories is named after a split.
    pub has_split_files: bool,
    /// Whether the directories are already inside a split.
    pub is_inside_split: bool,
}

/// Whether `tree` can have labels of its own, which a class directory of loose images cannot.
fn is_structured(tree: &Tree) -> bool {
    tree.has_nested_images() || tree.has_data_files()
}

fn count_shared_classes(a: &Tree, b: &Tree) -> usize {
    let names: HashSet<_> = a.iter_image_directories().map(|class| &class.name).collect();
    b.iter_image_directories().filter(|class| names.contains(&class.name)).count()
}

pub(super) fn parse_directories<'a>(directories: impl IntoIterator<Item = &'a Tree>) -> Vec<SplitDirectory<'a>> {
    let parse = |tree: &'a Tree| Some(SplitDirectory { name: SplitName::parse(&tree.name)?, tree });
    let mut named = directories.into_iter().filter_map(parse).collect_vec();
    SplitName::resolve_held_out(named.iter_mut().map(|directory| &mut directory.name));
    named
}

/// The splits among `directories`, the training split first; none if they are classes.
pub(super) fn find_split_directories<'a>(
    directories: &[&'a Tree],
    evidence: &SplitEvidence,
) -> Vec<SplitDirectory<'a>> {
    let named = parse_directories(directories.iter().copied());
    let is_unlabelled = |tree: &&&Tree| has_word(&tree.name, UNLABELLED_DIRECTORY_WORDS);
    let labelled_count = directories.len() - directories.iter().filter(is_unlabelled).count();
    // `seg_train` is a split beside `seg_test`, and `final_test` beside a `train` that has the same classes.
    let are_counterparts = |a: &SplitDirectory<'_>, b: &SplitDirectory<'_>| {
        let can_have_labels = evidence.has_other_labels || is_structured(a.tree) || is_structured(b.tree);
        a.name.kind != b.name.kind
            && ((a.name.stem == b.name.stem && can_have_labels)
                || (named.len() >= labelled_count && count_shared_classes(a.tree, b.tree) >= 2))
    };
    let is_split = |a: &&SplitDirectory<'_>| a.name.is_plain() || named.iter().any(|b| are_counterparts(a, b));
    let splits = named.iter().filter(is_split).cloned().sorted_by_key(|split| split.name.kind as usize).collect_vec();

    let train = splits.iter().filter(|split| split.name.kind == SplitKind::Train).collect_vec();
    let is_layout = if splits.len() < labelled_count {
        let has_held_out = train.len() < splits.len() || evidence.has_split_files;
        has_held_out && train.iter().any(|split| is_structured(split.tree))
    } else {
        splits.iter().any(|split| is_structured(split.tree))
            || (!evidence.is_inside_split && (!train.is_empty() || evidence.has_split_files))
    };
    if is_layout { splits } else { Vec::new() }
}

/// Whether `tree` has a training split and another, with the same classes.
pub(super) fn is_split_data_set(tree: &Tree) -> bool {
    let splits = parse_directories(tree.iter_image_directories());
    let (train, held_out): (Vec<_>, Vec<_>) = splits.iter().partition(|split| split.name.kind == SplitKind::Train);
    train.iter().cartesian_product(&held_out).any(|(a, b)| count_shared_classes(a.tree, b.tree) >= 2)
}

/// Of the directories of one split, the shards or the one with the plainest name.
pub(super) fn choose_directories<'a>(candidates: &[SplitDirectory<'a>]) -> Result<Vec<&'a Tree>, Error> {
    if are_shard_names(&candidates.iter().map(|candidate| &candidate.tree.name).collect_vec()) {
        return Ok(candidates.iter().map(|candidate| candidate.tree).collect());
    }
    let get_rank = |candidate: &&SplitDirectory<'_>| {
        (!candidate.tree.has_nested_images(), !candidate.name.is_exact, !candidate.name.is_plain())
    };
    match candidates.iter().min_set_by_key(get_rank)[..] {
        [first, second, ..] if !first.name.is_exact => Err(Error::new(
            &first.tree.path,
            format!(
                "it and {} may each be the {} split; give the directories to read as separate paths",
                second.tree.path.display(),
                first.name.kind.get_name()
            ),
        )),
        ref best => Ok(best.iter().take(1).map(|candidate| candidate.tree).collect()),
    }
}
