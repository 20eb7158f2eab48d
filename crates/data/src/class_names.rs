//! The spelling of class names, and matching a data set's with those of a model.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::aliases::{MISSING_NUMBERS, MISSING_VALUES};

/// Two class names that differ only in case or spacing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("class `{actual}` differs from class `{expected}` only in case or spacing")]
pub struct SimilarNames {
    /// The name in the data.
    pub actual: String,
    /// The name that it resembles.
    pub expected: String,
}

/// Characters without a glyph: the soft hyphen, zero-width spaces, direction marks and the byte-order mark.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// The spelling that all readers give a label: in Unicode's form NFC, trimmed, without invisible characters, and with
/// `1.0` as `1`. `01` stays, since it may be a code.
pub(crate) fn normalize_label(label: &str) -> String {
    let mut visible = String::with_capacity(label.len());
    for c in label.nfc().filter(|&c| !is_invisible(c)) {
        // Joiners are a part of the spelling of Persian words and of emoji, but not of Latin words.
        let is_joiner = matches!(c, '\u{200c}' | '\u{200d}');
        if !is_joiner || visible.chars().next_back().is_some_and(|previous| previous >= '\u{600}') {
            visible.push(if c.is_whitespace() && !c.is_control() { ' ' } else { c });
        }
    }
    let name = visible.trim();
    format_integer(name).unwrap_or_else(|| name.nfc().collect())
}

/// The integer that `name` writes with a sign or as a float, as in `+1`, `1.0`, `1,0` and `1.00e+00`.
fn format_integer(name: &str) -> Option<String> {
    /// Above this, a float does not hold every integer.
    const MAX_EXACT_VALUE: f64 = 1e15;
    let name = name.strip_suffix(",0").map_or(name.to_owned(), |digits| format!("{digits}.0"));
    let is_decorated = name.starts_with('+') || (name.contains('.') && !name.ends_with('.'));
    let value = name.parse::<f64>().ok().filter(|value| is_decorated && value.fract() == 0.0)?;
    (value.abs() < MAX_EXACT_VALUE).then(|| (value as i64).to_string())
}

/// Whether `label` is what some program writes for a missing value.
pub(crate) fn is_missing_value(label: &str) -> bool {
    MISSING_VALUES.contains(&label) || MISSING_NUMBERS.contains(&label)
}

/// The index of each of `classes` in `known`, whose names may not be normalized if an older model recorded them.
pub fn match_classes(classes: &[String], known: &[String]) -> Vec<Option<usize>> {
    let exact: HashMap<_, _> = known.iter().zip(0..).collect();
    let normalized: HashMap<_, _> = known.iter().map(|name| normalize_label(name)).zip(0..).collect();
    classes.iter().map(|class| exact.get(class).or_else(|| normalized.get(&normalize_label(class))).copied()).collect()
}

/// Underscores stand for spaces in file names. Hyphens stay, since `-1` and `1` are two classes.
fn fold_name(name: &str) -> String {
    normalize_label(name).chars().filter(|c| !matches!(c, ' ' | '_')).flat_map(char::to_uppercase).collect()
}

/// The `classes` that are not in `known`.
///
/// Fails if one of them differs from a known class only in case or spacing. It may be a misspelling, or a class of
/// its own as `A` is beside `a`, and a wrong guess would change the score.
pub fn find_unknown_classes<'a>(classes: &'a [String], known: &[String]) -> Result<Vec<&'a str>, SimilarNames> {
    let normalized: HashMap<_, _> = known.iter().map(|name| (fold_name(name), name)).collect();
    let mut unknown = Vec::new();
    for (class, _) in classes.iter().zip(match_classes(classes, known)).filter(|(_, index)| index.is_none()) {
        if let Some(&expected) = normalized.get(&fold_name(class)) {
            return Err(SimilarNames { actual: class.clone(), expected: expected.clone() });
        }
        unknown.push(class.as_str());
    }
    Ok(unknown)
}

/// The first two of `classes` that differ only in case or spacing.
pub(crate) fn find_similar_names(classes: &[String]) -> Option<SimilarNames> {
    let mut seen = HashMap::new();
    classes.iter().find_map(|class| {
        let earlier = seen.insert(fold_name(class), class)?;
        Some(SimilarNames { actual: class.clone(), expected: earlier.clone() })
    })
}
