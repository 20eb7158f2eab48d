//! Selecting manifests with box columns, and grouping their rows by image.

use std::path::Path;

use indexmap::IndexMap;

use super::{
    annotations::{AnnotatedImage, Annotations, Location, RawBox},
    file_list::{find_directory_split, find_file_split, get_stem},
};
use crate::{
    BoxUnits, Error, Options,
    aliases::{BOX_MANIFEST_STEMS, NON_DATA_TABLE_WORDS},
    error::{ParseError, WithPath},
    manifest::{BoxRow, BoxTable, read_box_table},
    split_name::SplitName,
    words::{has_word, join_words},
};

/// The class of every box in a manifest without a label column.
const DEFAULT_CLASS: &str = "object";

struct Candidate<'a> {
    path: &'a Path,
    /// An error matters only if this manifest is selected.
    table: Result<BoxTable, ParseError>,
}

/// Reads those of `paths` that have box columns: one for each directory and split.
pub(super) fn read_manifests(root: &Path, paths: &[&Path], options: &Options) -> Result<Option<Annotations>, Error> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for &path in paths.iter().filter(|path| paths.len() == 1 || !has_word(&get_stem(path), NON_DATA_TABLE_WORDS)) {
        let split = find_file_split(root, path);
        if let Some(table) = read_box_table(path, split.as_ref().map(|name| name.kind), options).transpose() {
            let key = (path.parent(), split.map(|name| name.kind));
            groups.entry(key).or_default().push(Candidate { path, table });
        }
    }
    let mut annotations = Annotations { description: "manifest with a row for each box".into(), ..Default::default() };
    for candidates in groups.into_values() {
        let Candidate { path, table } = select_candidate(candidates)?;
        let BoxTable { rows, notes } = table.with_path(path)?;
        annotations.images.extend(group_rows(root, path, rows, options)?);
        annotations.notes.extend(notes.iter().map(|note| format!("{}: {note}", path.display())));
        annotations.files.push(path.into());
    }
    Ok((!annotations.files.is_empty()).then_some(annotations))
}

fn select_candidate(mut candidates: Vec<Candidate<'_>>) -> Result<Candidate<'_>, Error> {
    let is_preferred =
        |candidate: &Candidate<'_>| BOX_MANIFEST_STEMS.contains(&join_words(&get_stem(candidate.path)).as_str());
    if candidates.iter().any(is_preferred) {
        candidates.retain(is_preferred);
    }
    if let [first, second, ..] = &candidates[..] {
        let reason = format!("both this file and {} have boxes; give one as the path", second.path.display());
        return Err(Error::new(first.path, reason));
    }
    Ok(candidates.swap_remove(0))
}

fn group_rows(root: &Path, path: &Path, rows: Vec<BoxRow>, options: &Options) -> Result<Vec<AnnotatedImage>, Error> {
    let file_split = find_file_split(root, path);
    let mut images = IndexMap::new();
    for row in rows {
        let location = Location::Line(row.line);
        let image = images.entry((row.image.clone(), row.split)).or_insert_with(|| AnnotatedImage {
            location: Some(location.clone()),
            split: (row.split.and_then(|kind| SplitName::parse(kind.get_name())))
                .or_else(|| file_split.clone())
                .or_else(|| find_directory_split(root, &row.image).filter(SplitName::is_plain)),
            // Explicit units override the declared size, as they do for crop boxes.
            declared_size: row.declared_size.filter(|_| options.box_units.is_none()),
            units: options.box_units.unwrap_or(BoxUnits::Pixels),
            ..AnnotatedImage::new(row.image, path)
        });
        if let Some(bounds) = row.bounds {
            let raw_box = RawBox::new(row.label.as_deref().unwrap_or(DEFAULT_CLASS), bounds, false, location.clone());
            image.boxes.push(raw_box.map_err(|error| location.create_error(path, error))?);
        }
    }
    Ok(images.into_values().collect())
}
