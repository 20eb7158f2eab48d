//! Finding the images in a directory.

use std::{
    borrow::Cow,
    cmp::Ordering,
    ffi::OsStr,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobSet};
use walkdir::{DirEntry, WalkDir};

use crate::{
    Error,
    aliases::{HIDDEN_DIRECTORIES, IMAGE_EXTENSIONS, NON_IMAGE_EXTENSIONS},
    decode::has_image_signature,
    error::WithPath,
    labels::compare_names,
};

/// The lower-case extension, ignoring a final `.gz` or `.bz2`.
pub(crate) fn get_extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    match (extension.as_str(), path.file_stem()) {
        ("gz" | "bz2", Some(stem)) => get_extension(Path::new(stem)),
        _ => extension,
    }
}

pub(crate) fn has_image_extension(name: &str) -> bool {
    let name = name.trim_end_matches(".gz").trim_end_matches(".bz2");
    name.rsplit_once('.')
        .is_some_and(|(_, extension)| IMAGE_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)))
}

pub(crate) fn is_image(path: &Path) -> bool {
    let extension = get_extension(path);
    let check_signature = || {
        let mut start = [0; 16];
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && has_image_signature(&start)
    };
    IMAGE_EXTENSIONS.contains(&extension.as_str())
        || (!NON_IMAGE_EXTENSIONS.contains(&extension.as_str()) && check_signature())
}

/// The last component of `path`, with invalid UTF-8 replaced.
pub(crate) fn get_file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The natural order of the entries of one directory.
pub(crate) fn compare_file_names(a: &Path, b: &Path) -> Ordering {
    compare_names(&get_file_name(a), &get_file_name(b))
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || HIDDEN_DIRECTORIES.iter().any(|hidden| name == *hidden)
}

/// The entries that `walker` finds below `directory`, depth first. Follows links, and skips hidden entries.
pub(crate) fn walk_directory(
    directory: &Path,
    walker: WalkDir,
) -> impl Iterator<Item = Result<DirEntry, Error>> + use<> {
    let entries = walker.min_depth(1).follow_links(true).into_iter();
    let (canonical_path, directory) = (directory.canonicalize().unwrap_or_default(), directory.to_owned());
    // A link from inside a class to an ancestor directory would put every class into that one.
    let is_link_to_ancestor = move |entry: &DirEntry| {
        entry.path_is_symlink() && entry.path().canonicalize().is_ok_and(|target| canonical_path.starts_with(target))
    };
    let entries = entries.filter_entry(move |entry| !is_hidden(entry.file_name()) && !is_link_to_ancestor(entry));
    entries.filter_map(move |entry| match entry {
        Ok(entry) => Some(Ok(entry)),
        Err(error) => convert_walk_error(&error, &directory).map(Err),
    })
}

/// Returns `None` for an error that can be ignored.
fn convert_walk_error(error: &walkdir::Error, directory: &Path) -> Option<Error> {
    let path = error.path().unwrap_or(directory);
    // A link loop reaches only entries that are already listed, and an editor's lock file is a hidden dangling link.
    if error.loop_ancestor().is_some() || (path != directory && path.file_name().is_some_and(is_hidden)) {
        return None;
    }
    Some(Error::new(path, error.io_error().map_or(error.to_string(), ToString::to_string)))
}

/// Lists a dangling link as a file, so that it is reported as unreadable.
pub(crate) fn keep_dangling_link(error: Error) -> Result<PathBuf, Error> {
    if error.path.is_symlink() && !error.path.is_dir() { Ok(error.path) } else { Err(error) }
}

/// Selects the files that match any of the glob patterns.
#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    root: PathBuf,
    patterns: GlobSet,
}

impl Filter {
    pub fn new(root: &Path, patterns: &[String]) -> Result<Self, Error> {
        let globs = patterns.iter().map(|pattern| GlobBuilder::new(pattern).case_insensitive(true).build());
        Ok(Self {
            root: root.into(),
            patterns: globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).with_path(root)?,
        })
    }

    /// A pattern may match the path below the root, or any suffix of its components, such as the file's name.
    pub fn is_match(&self, path: &Path) -> bool {
        if self.patterns.is_empty() {
            return true;
        }
        let mut suffix = path.strip_prefix(&self.root).unwrap_or(path).components();
        std::iter::from_fn(|| {
            let path = suffix.as_path();
            suffix.next().map(|_| path)
        })
        .any(|suffix| self.patterns.is_match(suffix))
    }

    /// Every image at any depth of `directory`, found lazily.
    pub fn walk_images(self, directory: &Path) -> impl Iterator<Item = Result<PathBuf, Error>> + use<> {
        let walker = WalkDir::new(directory).sort_by(|a, b| compare_file_names(a.path(), b.path()));
        walk_directory(directory, walker).filter_map(move |entry| match entry {
            Ok(entry) => (entry.file_type().is_file() && self.is_match(entry.path()) && is_image(entry.path()))
                .then(|| Ok(entry.into_path())),
            Err(error) => keep_dangling_link(error)
                .map(|link| (self.is_match(&link) && is_image(&link)).then_some(link))
                .transpose(),
        })
    }
}
