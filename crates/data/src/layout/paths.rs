//! Reading the paths that the user gave.

use std::path::Path;

use itertools::Itertools;

use super::reader::Reader;
use crate::{
    Error, Listing,
    directory::{Filter, get_file_name, is_image},
    error::WithPath,
    file_format::{FileFormat, get_data_stem},
    labels::Labels,
    manifest::{ManifestContext, read_manifest},
    merge::{assign_split, merge_splits},
    options::Setting,
    sample::is_sample,
    split_kind::{PerSplit, SplitKind},
    split_name::SplitName,
    tree::Tree,
};

impl Reader<'_> {
    pub fn read_paths(&mut self, paths: &[&Path]) -> Result<PerSplit<Listing>, Error> {
        let mut parts: Vec<_> = paths.iter().map(|path| self.read_path(path)).collect::<Result<_, _>>()?;
        if paths.len() == 1 {
            return merge_splits(parts);
        }
        let mut names = paths.iter().map(|path| SplitName::parse(&get_data_stem(path))).collect_vec();
        SplitName::resolve_held_out(names.iter_mut().flatten());

        let are_splits = names.iter().all(|name| name.as_ref().is_some_and(SplitName::is_plain));
        let is_unlabelled =
            |part: &PerSplit<Listing>| matches!(part, [Some(listing), None, None] if !listing.has_labels());
        if !are_splits && paths.iter().all(|path| path.is_dir()) && parts.iter().all(is_unlabelled) {
            self.explanations.push("each directory holds images without labels, so it is a class".into());
            for (listing, path) in parts.iter_mut().flatten().flatten().zip(paths) {
                let name = get_file_name(&std::path::absolute(path).with_path(path)?).into_owned();
                listing.labels = Labels::from_names(std::iter::repeat_n(name, listing.len()));
                listing.label_source = "directory names".into();
            }
            return merge_splits(parts);
        }

        let has_train = names.iter().flatten().any(|name| name.kind == SplitKind::Train);
        for ((part, name), path) in parts.iter_mut().zip(names).zip(paths) {
            // A directory such as `test_tube` is not a split unless it has a counterpart.
            if let Some(name) = name.filter(|name| name.is_plain() || has_train || !path.is_dir()) {
                self.explain_split(path, name.kind);
                *part = assign_split(std::mem::take(part), name.kind);
            }
        }
        merge_splits(parts)
    }

    fn read_path(&mut self, path: &Path) -> Result<PerSplit<Listing>, Error> {
        self.filter = Filter::new(path, &self.options.include)?;
        self.set_known_classes([]);
        if is_sample(path) {
            return self.read_array(path, None);
        }
        if path.metadata().with_path(path)?.is_dir() {
            let splits = self.read_directory(&Tree::read(path, usize::MAX), None)?;
            let has_manifest = splits.iter().flatten().any(|listing| !listing.container_files.is_empty());
            // With known classes, this may be the test data of a run whose training data has the column.
            if self.options.label_column.is_some()
                && self.needs_labels
                && !has_manifest
                && self.options.known_classes.is_empty()
            {
                return Err(Error::new(
                    path,
                    format!("{} is set, but no manifest in it has that column", Setting::LABEL_COLUMN),
                ));
            }
            return Ok(splits);
        }
        match FileFormat::detect(path) {
            Some(FileFormat::Manifest) => self.read_given_manifest(path),
            format @ Some(_) => self.read_array(path, format),
            None if is_image(path) => {
                Ok([Some(Listing { name: path.into(), ..Listing::of_files([path.into()]) }), None, None])
            }
            None => Err(Error::new(
                path,
                "it is not a directory, an image, a .csv, .tsv or .jsonl manifest, or a .npz, .mat or IDX images file",
            )),
        }
    }

    fn read_given_manifest(&mut self, path: &Path) -> Result<PerSplit<Listing>, Error> {
        let context = ManifestContext {
            options: self.options,
            filter: &self.filter,
            needs_labels: self.needs_labels,
            tree: None,
            split: SplitName::parse(&get_data_stem(path)).map(|name| name.kind),
        };
        let manifest = read_manifest(path, &context).with_path(path)?;
        let manifest = manifest
            .ok_or_else(|| Error::new(path, "there is no `path` column, and none names image files or has pixels"))?;
        if let Some(reason) = manifest.no_label_reason {
            if self.options.label_column.is_some() {
                return Err(Error::new(path, reason));
            }
            self.notes.push(format!("{}: {reason}", path.display()));
        }
        self.notes.extend(manifest.notes);
        self.explanations.extend(manifest.explanations);
        Ok(manifest.splits)
    }
}
