//! Recognising a split in the name of a directory, of a file or in a cell.

use itertools::Itertools;

use crate::{
    aliases::{GENERIC_WORDS, HELD_OUT_SPLIT},
    split_kind::SplitKind,
    words::{is_distinctive, join_words, split_words},
};

/// A name that has a split's word in it. `test_tube` is one too, so the caller decides from `stem` and its context.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SplitName {
    pub kind: SplitKind,
    /// The other distinctive words: `seg` for `seg_train`, and none for `training_set`.
    pub stem: Vec<String>,
    /// Whether the name is the split's word alone.
    pub is_exact: bool,
    /// Whether the word is one like `eval`, which gives way to `test`.
    is_held_out: bool,
}

impl SplitName {
    pub fn parse(name: &str) -> Option<Self> {
        if let Some(parsed) = Self::parse_word(&join_words(name)) {
            return Some(parsed);
        }
        let (matches, others): (Vec<_>, Vec<_>) =
            split_words(name).into_iter().map(|word| Self::parse_word(&word).ok_or(word)).partition_result();
        // `train_val` is trained on, and `train_test_split` is no split.
        let first = matches.iter().min_by_key(|name| name.kind as usize)?;
        let has_train_and_test =
            first.kind == SplitKind::Train && matches.iter().any(|name| name.kind == SplitKind::Test);
        let stem = others.into_iter().filter(|word| is_distinctive(word)).collect();
        (!has_train_and_test).then(|| Self { stem, is_exact: false, ..first.clone() })
    }

    /// Parses `train`, or `train` joined to a generic word, as in `trainset`.
    fn parse_word(word: &str) -> Option<Self> {
        let stripped =
            GENERIC_WORDS.iter().flat_map(|generic| [word.strip_suffix(generic), word.strip_prefix(generic)]);
        std::iter::once(word).chain(stripped.flatten()).find_map(|alias| {
            let is_held_out = HELD_OUT_SPLIT.contains(&alias);
            let kind = if is_held_out { SplitKind::Test } else { SplitKind::from_name(alias)? };
            Some(Self { kind, stem: Vec::new(), is_exact: alias == word, is_held_out })
        })
    }

    /// Parses `name` only if it says nothing but the split.
    pub fn parse_plain(name: &str) -> Option<Self> {
        Self::parse(name).filter(Self::is_plain)
    }

    pub fn is_plain(&self) -> bool {
        self.stem.is_empty()
    }

    /// Makes `eval` the validation split, if `names` have a test split and no validation split.
    pub fn resolve_held_out<'a>(names: impl IntoIterator<Item = &'a mut Self>) {
        let (held_out, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| name.is_held_out);
        let has_split = |kind| others.iter().any(|name| name.kind == kind);
        for name in held_out {
            if has_split(SplitKind::Test) && !has_split(SplitKind::Validation) {
                name.kind = SplitKind::Validation;
            } else {
                name.is_exact &= !has_split(SplitKind::Test);
            }
        }
    }
}
