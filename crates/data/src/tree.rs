//! The names of everything below a directory, read once.

use std::path::{Path, PathBuf};

use itertools::{Either, Itertools};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::{
    Error,
    directory::{compare_file_names, get_file_name, is_image, keep_dangling_link, walk_directory},
    file_format::FileFormat,
    labels::compare_names,
};

/// A directory and its contents, each in natural order.
#[derive(Debug, Default)]
pub(crate) struct Tree {
    pub path: PathBuf,
    pub name: String,
    pub images: Vec<PathBuf>,
    /// Manifests and array files.
    pub data_files: Vec<PathBuf>,
    pub subdirectories: Vec<Tree>,
    /// Why a part of it could not be listed. That matters only if the directory is used.
    error: Option<Error>,
}

impl Tree {
    fn new(path: PathBuf) -> Self {
        Self { name: get_file_name(&path).into_owned(), path, ..Self::default() }
    }

    /// Lists `directory` down to `max_depth`.
    pub fn read(directory: &Path, max_depth: usize) -> Self {
        let mut root = Self::new(directory.into());
        // The directories from below the root to the current entry.
        let mut ancestors: Vec<Self> = Vec::new();
        let walked_path = if directory.as_os_str().is_empty() { Path::new(".") } else { directory };
        for entry in walk_directory(walked_path, WalkDir::new(walked_path).max_depth(max_depth)) {
            let (path, is_directory) = match entry {
                Ok(entry) if entry.file_type().is_dir() => (Ok(entry.into_path()), true),
                Ok(entry) if entry.file_type().is_file() => (Ok(entry.into_path()), false),
                Ok(_) => continue,
                Err(error) => (keep_dangling_link(error), false),
            };
            let parent = path.as_ref().unwrap_or_else(|error| &error.path).parent().map(Path::as_os_str);
            let is_current = |tree: &Self| {
                Some(tree.path.as_os_str()) == parent || path.as_ref().is_err_and(|error| error.path == tree.path)
            };
            while let Some(finished) = ancestors.pop_if(|tree| !is_current(tree)) {
                ancestors.last_mut().unwrap_or(&mut root).subdirectories.push(finished.into_sorted());
            }
            let current = ancestors.last_mut().unwrap_or(&mut root);
            match path {
                Ok(path) if is_directory => ancestors.push(Self::new(path)),
                Ok(path) if FileFormat::detect(&path).is_some() => current.data_files.push(path),
                Ok(path) if is_image(&path) => current.images.push(path),
                Ok(_) => {}
                Err(error) => current.error = Some(error),
            }
        }
        while let Some(finished) = ancestors.pop() {
            ancestors.last_mut().unwrap_or(&mut root).subdirectories.push(finished.into_sorted());
        }
        root.into_sorted()
    }

    fn into_sorted(mut self) -> Self {
        let mut named = self.images.into_iter().map(|path| (get_file_name(&path).into_owned(), path)).collect_vec();
        named.par_sort_by(|a, b| compare_names(&a.0, &b.0));
        self.images = named.into_iter().map(|(_, path)| path).collect();
        self.data_files.sort_by(|a, b| compare_file_names(a, b));
        self.subdirectories.sort_by(|a, b| compare_names(&a.name, &b.name));
        self
    }

    /// Fails if the directory's own entries could not be listed.
    pub fn check_listed(&self) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)
    }

    /// Whether there is an image at any depth, or may be one in a part that could not be listed.
    pub fn has_images(&self) -> bool {
        !self.images.is_empty() || self.error.is_some() || self.has_nested_images()
    }

    pub fn has_nested_images(&self) -> bool {
        self.subdirectories.iter().any(Self::has_images)
    }

    /// Whether there is a manifest or an array file at any depth.
    pub fn has_data_files(&self) -> bool {
        !self.data_files.is_empty() || self.subdirectories.iter().any(Self::has_data_files)
    }

    /// The subdirectories that have images.
    pub fn iter_image_directories(&self) -> impl Iterator<Item = &Self> {
        self.subdirectories.iter().filter(|directory| directory.has_images())
    }

    /// The images at any depth, with those of a subdirectory where its name sorts.
    pub fn list_images(&self) -> Vec<&Path> {
        let images = self.images.iter().map(Either::Left);
        let entries = images.merge_by(self.subdirectories.iter().map(Either::Right), |a, b| {
            let [a, b] = [a, b].map(|entry| entry.either(PathBuf::as_path, |tree| tree.path.as_path()));
            compare_file_names(a, b).is_le()
        });
        let mut paths = Vec::new();
        for entry in entries {
            match entry {
                Either::Left(image) => paths.push(image.as_path()),
                Either::Right(tree) => paths.extend(tree.list_images()),
            }
        }
        paths
    }

    /// Fails if any part could not be listed.
    pub fn check_all_listed(&self) -> Result<(), Error> {
        self.check_listed()?;
        self.subdirectories.iter().try_for_each(Self::check_all_listed)
    }
}
