//! Messages that name settings, which each interface spells in its own way.

use std::fmt::Display;

use itertools::Itertools;

/// Spells a setting, given its key, such as `learning-rate`. The command line gives `--learning-rate`.
pub type SettingNames = fn(&str) -> String;

/// An error or a warning whose text may name settings. Its `Display` uses [`quote_setting`].
pub trait Describe {
    /// The text, with each setting spelt by `name`.
    fn describe(&self, name: SettingNames) -> String;
}

/// The key in backticks.
pub fn quote_setting(key: &str) -> String {
    format!("`{key}`")
}

/// The first `max_count` of `items`, and the number of the others, separated by commas.
pub fn join_truncated(items: impl IntoIterator<Item = impl Display>, max_count: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(max_count).join(", ");
    match items.count() {
        0 => shown,
        omitted_count => format!("{shown}, and {omitted_count} more"),
    }
}
