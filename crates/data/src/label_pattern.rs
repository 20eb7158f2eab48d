//! Taking labels from file names.

use std::path::Path;

use regex::Regex;

use crate::{
    Error, Listing,
    class_names::match_classes,
    directory::get_file_name,
    error::{ParseError, WithPath, ensure},
    labels::Labels,
    options::Setting,
    split_kind::PerSplit,
};

const LABEL_PATTERN: Setting = Setting::LABEL_PATTERN;

/// A regular expression whose first group is the class.
pub(crate) struct LabelPattern(Regex);

impl LabelPattern {
    pub fn new(pattern: &str) -> Result<Self, ParseError> {
        let regex = Regex::new(pattern).map_err(|error| {
            // The last line has the cause, and those before it quote the pattern.
            let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            format!("{LABEL_PATTERN} `{pattern}` is not a regular expression: {cause}")
        })?;
        ensure!(regex.captures_len() > 1, "{LABEL_PATTERN} `{pattern}` needs a group in parentheses around the class");
        Ok(Self(regex))
    }

    fn find_label(&self, path: &Path) -> Option<String> {
        // With alternatives, as in `(cat)|(dog)`, only one group takes part.
        let capture = |text: &str| Some(self.0.captures(text)?.iter().skip(1).flatten().next()?.as_str().to_owned());
        let capture_in_path = || capture(&path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        capture(&get_file_name(path)).or_else(|| self.0.as_str().contains('/').then(capture_in_path)?)
    }

    /// Replaces the labels of `splits`. A held-out split in which no name matches keeps its own, or has none, and so
    /// does data that is already labelled with `known_classes`.
    pub fn apply(&self, splits: &mut PerSplit<Listing>, known_classes: &[String]) -> Result<(), Error> {
        for (index, listing) in splits.iter_mut().flatten().enumerate() {
            let names: Vec<_> = listing.iter_paths().map(|path| self.find_label(path)).collect();
            let is_known = match_classes(listing.classes(), known_classes).iter().any(Option::is_some);
            if names.iter().all(Option::is_none) && (index > 0 || is_known || listing.is_empty()) {
                continue;
            }
            self.check_all_match(listing, &names).with_path(&listing.name)?;
            listing.labels = Labels::from_names(names.into_iter().flatten());
            listing.label_source = format!("file names, by the pattern `{}`", self.0);
        }
        Ok(())
    }

    fn check_all_match(&self, listing: &Listing, names: &[Option<String>]) -> Result<(), ParseError> {
        ensure!(!names.is_empty(), "{LABEL_PATTERN} is for image files, but this source is an array");
        let mut unmatched = listing.iter_paths().zip(names).filter(|(_, name)| name.is_none());
        let Some((first, _)) = unmatched.next() else { return Ok(()) };
        Err(format!(
            "{LABEL_PATTERN} `{}` does not match {} of {} file names, such as `{}`; change it, or select files with {}",
            self.0,
            unmatched.count() + 1,
            names.len(),
            get_file_name(first),
            Setting::INCLUDE
        )
        .into())
    }
}
