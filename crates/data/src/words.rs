//! The words of the name of a file or directory.

use itertools::Itertools;

use crate::aliases::{GENERIC_WORDS, TEST_SPLIT, VERSION_WORDS};

/// The words and numbers of `name`, in lower case: `trainImages_v2` has `train`, `images`, `v` and `2`.
pub(crate) fn split_words(name: &str) -> Vec<String> {
    let is_same_word = |a: &char, b: &char| a.is_numeric() == b.is_numeric() && !(a.is_lowercase() && b.is_uppercase());
    let mut words = Vec::new();
    for piece in name.split(|c: char| !c.is_alphanumeric()) {
        // MNIST's `t10k` is one word.
        if TEST_SPLIT.contains(&piece) {
            words.push(piece.to_owned());
        } else {
            let characters = piece.chars().collect_vec();
            words.extend(characters.chunk_by(is_same_word).map(|word| String::from_iter(word).to_lowercase()));
        }
    }
    words
}

/// `name` in lower case, with only its letters and digits.
pub(crate) fn join_words(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub(crate) fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `name` has one of `words`.
pub(crate) fn has_word(name: &str, words: &[&str]) -> bool {
    split_words(name).iter().any(|word| words.contains(&word.as_str()))
}

/// Whether `word` tells one directory's contents from another's.
pub(crate) fn is_distinctive(word: &str) -> bool {
    !is_number(word) && !GENERIC_WORDS.contains(&word)
}

/// Whether `name` is like `images` or `data_01`, which hold images of any class.
pub(crate) fn is_generic_name(name: &str) -> bool {
    has_word(name, GENERIC_WORDS) && !split_words(name).iter().any(|word| is_distinctive(word))
}

/// Whether `names` differ only in their numbers, and those count parts rather than versions or copies.
pub(crate) fn are_shard_names(names: &[impl AsRef<str>]) -> bool {
    let get_template = |name: &str| {
        let words = split_words(name);
        let is_version = words.array_windows().any(|[a, b]| VERSION_WORDS.contains(&a.as_str()) && is_number(b));
        let is_shard = words.iter().any(|word| is_number(word)) && !is_version && !name.contains('(');
        is_shard.then(|| words.into_iter().filter(|word| !is_number(word)).collect_vec())
    };
    matches!(names.iter().map(|name| get_template(name.as_ref())).all_equal_value(), Ok(Some(_)))
}
