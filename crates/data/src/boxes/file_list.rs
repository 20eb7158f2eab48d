//! The files below a directory, and the splits that their paths name.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{
    Error,
    directory::{compare_file_names, get_extension, get_file_name, is_image, keep_dangling_link, walk_directory},
    split_name::SplitName,
    words::join_words,
};

/// Allows for wrappers, as in `archive/VOCtest/VOCdevkit/VOC2007/ImageSets/Main/test.txt`.
const MAX_DEPTH: usize = 8;

/// Paths in natural order.
#[derive(Default)]
pub(super) struct FileList {
    pub root: PathBuf,
    pub images: Vec<PathBuf>,
    pub other_files: Vec<PathBuf>,
    /// The entries that could not be listed.
    pub errors: Vec<Error>,
}

impl FileList {
    pub fn read(root: &Path) -> Self {
        let mut list = Self { root: root.into(), ..Self::default() };
        let walker = WalkDir::new(root).max_depth(MAX_DEPTH).sort_by(|a, b| compare_file_names(a.path(), b.path()));
        for entry in walk_directory(root, walker) {
            let path = match entry {
                Ok(entry) if entry.file_type().is_file() => Ok(entry.into_path()),
                Ok(_) => continue,
                Err(error) => keep_dangling_link(error),
            };
            match path {
                Ok(path) if is_image(&path) => list.images.push(path),
                Ok(path) => list.other_files.push(path),
                Err(error) => list.errors.push(error),
            }
        }
        list
    }

    /// The files, other than images, that have one of the lower-case `extensions`.
    pub fn find_files(&self, extensions: &[&str]) -> Vec<&Path> {
        let paths = self.other_files.iter().map(PathBuf::as_path);
        paths.filter(|path| extensions.contains(&get_extension(path).as_str())).collect()
    }
}

/// The parent of `path`, which is `.` for a bare file name.
pub(super) fn get_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn get_stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the last component of `path` is one of `names`, in any case.
pub(super) fn has_name(path: &Path, names: &[&str]) -> bool {
    let own_name = get_file_name(path);
    names.iter().any(|name| name.eq_ignore_ascii_case(&own_name))
}

/// The split that the innermost directory of `file` below `root` names, or else `root` itself.
pub(super) fn find_directory_split(root: &Path, file: &Path) -> Option<SplitName> {
    let mut names = get_directory(file).strip_prefix(root).into_iter().flatten().rev();
    let inner_split = names.find_map(|name| SplitName::parse(&name.to_string_lossy()));
    // The root is often named after a project, such as `speed_test`.
    inner_split.or_else(|| SplitName::parse_plain(&get_file_name(root)))
}

/// The split that the name or the directory gives a file that describes many images.
pub(super) fn find_file_split(root: &Path, file: &Path) -> Option<SplitName> {
    let stem = get_stem(file);
    // Without a split, its images are trained on unless another file assigns them to validation.
    if join_words(&stem).contains("trainval") {
        return None;
    }
    SplitName::parse(&stem).or_else(|| find_directory_split(root, file))
}
