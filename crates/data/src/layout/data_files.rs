//! Finding the manifests and array files of a directory, and choosing among them.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::reader::Reader;
use crate::{
    Error, Listing,
    aliases::{ANNOTATION_DIRECTORIES, NON_DATA_ARRAY_WORDS, NON_DATA_TABLE_WORDS},
    directory::compare_file_names,
    error::WithPath,
    file_format::{FileFormat, get_data_stem},
    manifest::{Manifest, ManifestContext, read_manifest},
    merge::{assign_split, merge_splits},
    split_kind::{PerSplit, SplitKind},
    split_name::SplitName,
    tree::Tree,
    words::{are_shard_names, has_word, join_words, split_words},
};

/// A file that may hold a split, or all of the data.
pub(super) struct DataFile<'a> {
    path: &'a Path,
    stem: String,
    name: Option<SplitName>,
    format: FileFormat,
    /// A manifest is read to see whether it is one. An array is read only if it is chosen.
    manifest: Option<Manifest>,
}

impl<'a> DataFile<'a> {
    fn new(path: &'a Path) -> Option<Self> {
        let (format, stem) = (FileFormat::detect(path)?, get_data_stem(path));
        let file = Self { path, name: SplitName::parse(&stem), stem, format, manifest: None };
        let excluded_words = if format == FileFormat::Manifest { NON_DATA_TABLE_WORDS } else { NON_DATA_ARRAY_WORDS };
        (!has_word(&file.stem, excluded_words)).then_some(file)
    }

    /// A file without a split in its name is training data.
    fn get_split(&self) -> SplitKind {
        self.name.as_ref().map_or(SplitKind::Train, |name| name.kind)
    }

    fn is_exact(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.is_exact)
    }

    fn has_labels(&self) -> bool {
        self.manifest.as_ref().is_none_or(|manifest| manifest.splits.iter().flatten().any(Listing::has_labels))
    }
}

/// A file that could not be read. That is an error only if nothing else gives the labels of its split.
pub(super) struct Failure {
    pub error: Error,
    pub split: SplitKind,
}

#[derive(Default)]
pub(super) struct DataFiles<'a> {
    files: Vec<DataFile<'a>>,
    pub failures: Vec<Failure>,
}

impl DataFiles<'_> {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.failures.is_empty()
    }

    pub fn has_manifests(&self) -> bool {
        self.files.iter().any(|file| file.manifest.is_some())
    }

    /// Whether a manifest has a column of labels with more than one value.
    pub fn has_several_classes(&self) -> bool {
        let manifests = self.files.iter().filter_map(|file| file.manifest.as_ref());
        let mut listings = manifests.flat_map(|manifest| manifest.splits.iter().flatten());
        listings.any(|listing| listing.classes().len() >= 2)
    }

    /// Whether a manifest's labels are from a column whose name does not say so.
    pub fn has_inferred_labels(&self) -> bool {
        self.files.iter().filter_map(|file| file.manifest.as_ref()).any(|manifest| manifest.is_label_inferred)
    }

    pub fn has_split_names(&self) -> bool {
        self.files.iter().any(|file| file.name.is_some())
    }
}

/// What the data files of a directory hold.
#[derive(Default)]
pub(super) struct FileReading {
    pub splits: PerSplit<Listing>,
    /// Whether the labels are from a column whose name does not say so.
    pub is_label_inferred: bool,
    pub notes: Vec<String>,
    pub explanations: Vec<String>,
    pub failures: Vec<Failure>,
}

/// The array files directly in `directory` that are named after a split.
pub(crate) fn list_split_arrays(directory: &Path) -> Vec<PathBuf> {
    let is_split_array = |path: &PathBuf| {
        DataFile::new(path).is_some_and(|file| {
            let is_split = file.name.is_some_and(|name| name.is_plain() || file.format == FileFormat::Idx);
            is_split && file.format != FileFormat::Manifest && !file.stem.starts_with('.') && path.is_file()
        })
    };
    let paths = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let paths = paths.filter(is_split_array).sorted_by(|a, b| compare_file_names(a, b));
    paths.dedup_by(|a, b| get_data_stem(a) == get_data_stem(b)).collect()
}

impl Reader<'_> {
    pub(super) fn find_data_files<'t>(&self, tree: &'t Tree, split: Option<SplitKind>) -> DataFiles<'t> {
        let has_images = tree.has_images();
        let is_annotations =
            |directory: &&Tree| has_images && ANNOTATION_DIRECTORIES.contains(&join_words(&directory.name).as_str());
        let annotations = tree.subdirectories.iter().filter(is_annotations).flat_map(|directory| &directory.data_files);
        let annotations = annotations.filter(|path| FileFormat::detect(path) == Some(FileFormat::Manifest));
        let mut found = DataFiles::default();
        for mut file in tree.data_files.iter().chain(annotations).filter_map(|path| DataFile::new(path)) {
            if file.format != FileFormat::Manifest {
                found.files.push(file);
                continue;
            }
            if has_images && self.options.label_pattern.is_some() {
                continue;
            }
            let context = ManifestContext {
                options: self.options,
                filter: &self.filter,
                needs_labels: self.needs_labels,
                tree: Some(tree),
                split: file.name.as_ref().map(|name| name.kind).or(split),
            };
            match read_manifest(file.path, &context).with_path(file.path) {
                Ok(Some(manifest)) if manifest.has_images || file.is_exact() => {
                    file.manifest = Some(manifest);
                    found.files.push(file);
                }
                Ok(None) if file.is_exact() => {
                    let error =
                        Error::new(file.path, "there is no `path` column, and none names image files or has pixels");
                    found.failures.push(Failure { error, split: file.get_split() });
                }
                Ok(Some(manifest)) if has_images && file.name.is_none() => {
                    let labelled = manifest.splits.iter().flatten().filter(|listing| listing.has_labels());
                    if let Some(missing) = labelled.flat_map(Listing::iter_paths).next() {
                        let reason = format!("it names images that do not exist, such as {}", missing.display());
                        found.failures.push(Failure { error: Error::new(file.path, reason), split: file.get_split() });
                    }
                }
                Ok(_) => {}
                Err(error) => found.failures.push(Failure { error, split: file.get_split() }),
            }
        }
        // Beside images, an array without a split's name is something else, such as their embeddings.
        if has_images && (found.has_manifests() || !found.has_split_names()) {
            found.files.retain(|file| file.manifest.is_some() || file.name.is_some());
        }
        SplitName::resolve_held_out(found.files.iter_mut().filter_map(|file| file.name.as_mut()));
        found
    }

    /// Reads the best of `found` for each split. An array is skipped if `is_labelled` says that its split already is.
    pub(super) fn read_data_files(
        &self,
        found: DataFiles<'_>,
        is_labelled: impl Fn(SplitKind) -> bool,
    ) -> Result<FileReading, Error> {
        let DataFiles { mut files, failures } = found;
        let mut reading = FileReading { failures, ..FileReading::default() };
        let has_exact_splits = !files.iter().filter(|file| file.is_exact()).map(DataFile::get_split).all_equal();
        let mut parts = Vec::new();
        for split in SplitKind::ALL {
            let candidates = files.extract_if(.., |file| file.get_split() == split).collect_vec();
            let chosen = choose_files(candidates, has_exact_splits, &mut reading.notes).unwrap_or_else(|error| {
                reading.failures.insert(0, Failure { error, split });
                Vec::new()
            });
            for file in chosen {
                let splits = match file.manifest {
                    Some(manifest) => {
                        reading.is_label_inferred |= manifest.is_label_inferred;
                        reading.notes.extend(manifest.notes);
                        let no_label_reason = manifest.no_label_reason.filter(|_| split == SplitKind::Train);
                        reading
                            .notes
                            .extend(no_label_reason.map(|reason| format!("{}: {reason}", file.path.display())));
                        reading.explanations.extend(manifest.explanations);
                        manifest.splits
                    }
                    None if is_labelled(split) => {
                        reading
                            .explanations
                            .push(format!("{} is not read, as directories have that split", file.path.display()));
                        continue;
                    }
                    None => self.read_array(file.path, Some(file.format))?,
                };
                if file.name.is_some() {
                    reading.explanations.push(format!(
                        "{} is in the {} split, by its name",
                        file.path.display(),
                        split.get_name()
                    ));
                }
                parts.push(if file.name.is_some() { assign_split(splits, split) } else { splits });
            }
        }
        Ok(FileReading { splits: merge_splits(parts)?, ..reading })
    }
}

/// Of the files of one split, the only one with labels, its shards, or the one that is named exactly.
fn choose_files<'a>(
    mut files: Vec<DataFile<'a>>,
    has_exact_splits: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<DataFile<'a>>, Error> {
    if files.iter().any(DataFile::has_labels) {
        files.retain(DataFile::has_labels);
    }
    // An IDX file is often kept beside its compressed form.
    files.dedup_by(|a, b| a.format == FileFormat::Idx && split_words(&a.stem) == split_words(&b.stem));
    let are_shards = |files: &[DataFile<'_>]| are_shard_names(&files.iter().map(|file| &file.stem).collect_vec());
    if files.len() <= 1 || are_shards(&files) {
        return Ok(files);
    }
    let paths = files.iter().map(|file| file.path.display().to_string()).collect_vec();
    let first_path = files[0].path;
    // One `train.csv` among other manifests is only a guess, but with `test.csv` it is a layout.
    let (mut chosen, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.is_exact() && (has_exact_splits || file.manifest.is_none()));
    let mut skipped = chosen.split_off(chosen.len().min(1));
    if chosen.is_empty() {
        let is_named_array = |file: &DataFile<'_>| file.name.is_some() && file.manifest.is_none();
        (chosen, skipped) = others.into_iter().partition(is_named_array);
    } else {
        skipped.extend(others);
    }
    if chosen.len() != 1 && !are_shards(&chosen) {
        let reason = format!(
            "it and {} may each be the data; give the path of the one to read, or of all that are",
            paths[1..].iter().take(3).join(" and ")
        );
        return Err(Error::new(first_path, reason));
    }
    notes.extend(
        skipped
            .iter()
            .map(|file| format!("{} is skipped in favour of {}", file.path.display(), chosen[0].path.display())),
    );
    Ok(chosen)
}
