//! Finding the files that a manifest's rows name, when a row is not their path from the manifest's directory.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use super::{row_reference::RowReference, table::Table};
use crate::{
    aliases::{ANNOTATION_DIRECTORIES, ID_COLUMNS, MASK_WORDS, PATH_COLUMNS},
    class_names::normalize_label,
    directory::{get_file_name, has_image_extension},
    error::ParseError,
    sample::is_sample,
    split_kind::SplitKind,
    split_name::SplitName,
    tree::Tree,
    words::{has_word, is_number, join_words},
};

/// How far below a manifest's directory its images are searched for.
const MAX_SEARCH_DEPTH: usize = 5;
/// Label Studio's prefix for a file on its own disk.
const LOCAL_FILE_PREFIX: &str = "/data/local-files/?d=";
/// Label Studio's prefix for an uploaded file, whose name it starts with 8 hexadecimal digits and a hyphen.
const UPLOAD_PREFIX: &str = "/data/upload/";

/// The column that names the images.
pub(super) struct PathColumn {
    pub index: usize,
    /// Whether its cells are paths from the manifest's directory. Otherwise they are looked up by name.
    pub is_literal: bool,
    /// Whether any of the sampled rows names a file that exists.
    pub has_images: bool,
}

/// The images below a directory, by the stems of their names.
#[derive(Default)]
struct ImageIndex {
    images: HashMap<String, Vec<IndexedImage>>,
    directory_names: HashSet<String>,
}

struct IndexedImage {
    path: PathBuf,
    stem: String,
    /// In lower case.
    extension: String,
    directory: Rc<IndexedDirectory>,
}

#[derive(Default)]
struct IndexedDirectory {
    /// The keys of its name and of its ancestors' below the root, innermost first.
    names: Vec<String>,
    split: Option<SplitKind>,
    has_masks: bool,
}

fn get_name_key(name: &str) -> String {
    normalize_label(name).to_lowercase()
}

/// The same key for `IMG.JPG` and `img`, and for `007.png` and `7`, whose zeros a spreadsheet drops.
fn get_stem_key(name: &str) -> String {
    let stem = get_name_key(split_extension(name).0);
    if is_number(&stem) { stem.trim_start_matches('0').into() } else { stem }
}

/// The stem and the extension, which is empty unless it is an image's.
fn split_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.').filter(|_| has_image_extension(name)).unwrap_or((name, ""))
}

/// The path in `cell`, without the parts of a URL that are not in a file's path.
fn decode_cell(cell: &str) -> String {
    let path = match cell.split_once(LOCAL_FILE_PREFIX) {
        Some((_, path)) => path,
        None if cell.contains("://") || cell.starts_with(UPLOAD_PREFIX) => cell.split('?').next().unwrap_or(cell),
        None => return cell.replace('\\', "/"),
    };
    percent_decode_str(path).decode_utf8_lossy().replace('\\', "/")
}

impl ImageIndex {
    fn new(tree: &Tree) -> Self {
        let mut index = Self::default();
        index.add_directory(tree, &Rc::default());
        index
    }

    fn add_directory(&mut self, tree: &Tree, directory: &Rc<IndexedDirectory>) {
        for path in &tree.images {
            let name = get_file_name(path);
            let (stem, extension) = split_extension(&name);
            let image = IndexedImage {
                path: path.clone(),
                stem: stem.into(),
                extension: extension.to_lowercase(),
                directory: directory.clone(),
            };
            self.images.entry(get_stem_key(&name)).or_default().push(image);
        }
        for child in &tree.subdirectories {
            let name = get_name_key(&child.name);
            self.directory_names.insert(name.clone());
            let indexed = IndexedDirectory {
                names: [&[name], &directory.names[..]].concat(),
                split: directory.split.or_else(|| Some(SplitName::parse(&child.name)?.kind)),
                has_masks: directory.has_masks || has_word(&child.name, MASK_WORDS),
            };
            self.add_directory(child, &Rc::new(indexed));
        }
    }

    /// The images that `cell` fits best. `split` prefers those in its directory.
    fn find_matches(&self, cell: &str, split: Option<SplitKind>) -> Vec<&PathBuf> {
        let path = decode_cell(cell);
        let mut components = path.rsplit('/').filter(|component| !matches!(*component, "" | "." | ".."));
        let Some(mut name) = components.next() else { return Vec::new() };
        let mut directories = components.map(get_name_key).collect_vec();
        if cell.contains(UPLOAD_PREFIX) {
            directories.clear();
            if !self.images.contains_key(&get_stem_key(name)) {
                name = name.split_once('-').map_or(name, |(_, original)| original);
            }
        }
        let (stem, extension) = split_extension(name);
        let extension = extension.to_lowercase();
        let is_local = directories.iter().map(|name| self.directory_names.contains(name)).collect_vec();
        let rank_image = |image: &IndexedImage| {
            let directory = &image.directory;
            let shared_count = directories.iter().zip(&directory.names).take_while(|(a, b)| a == b).count();
            // `cat/1.png` is missing, and is not `dog/1.png`, if there is a directory `cat`.
            let is_elsewhere = is_local.get(shared_count) == Some(&true) && shared_count < directory.names.len();
            // A manifest without splits describes the training images, if others have the same names.
            let is_in_split = directory.split == Some(split.unwrap_or(SplitKind::Train));
            let is_match = !is_elsewhere && (extension.is_empty() || extension == image.extension);
            is_match.then(|| (shared_count, is_in_split, !directory.has_masks, stem == image.stem))
        };
        let candidates = self.images.get(&get_stem_key(name)).into_iter().flatten();
        let ranked = candidates.filter_map(|image| Some((&image.path, rank_image(image)?)));
        ranked.max_set_by_key(|(_, rank)| *rank).into_iter().map(|(path, _)| path).collect()
    }
}

/// Resolves the cells of one manifest.
pub(crate) struct ImageLocator<'a> {
    directory: &'a Path,
    tree: Option<&'a Tree>,
    index: OnceCell<ImageIndex>,
}

impl<'a> ImageLocator<'a> {
    /// `tree` is the directory in which `manifest` was found, if it has been read.
    pub fn new(manifest: &'a Path, tree: Option<&'a Tree>) -> Self {
        Self { directory: manifest.parent().unwrap_or(manifest), tree, index: OnceCell::new() }
    }

    fn get_index(&self) -> &ImageIndex {
        self.index.get_or_init(|| match self.tree {
            Some(tree) => ImageIndex::new(tree),
            None => {
                let is_annotations =
                    ANNOTATION_DIRECTORIES.contains(&join_words(&get_file_name(self.directory)).as_str());
                let root = self.directory.parent().filter(|_| is_annotations).unwrap_or(self.directory);
                ImageIndex::new(&Tree::read(root, MAX_SEARCH_DEPTH))
            }
        })
    }

    fn get_literal_path(&self, cell: &str) -> PathBuf {
        self.directory.join(cell.replace('\\', "/"))
    }

    /// The row of an existing array that `cell` names, if it names one.
    pub fn find_row(&self, cell: &str) -> Option<RowReference> {
        let reference = RowReference::parse(cell, self.directory)?;
        (is_sample(&reference.array.path) || reference.array.path.is_file()).then_some(reference)
    }

    /// The first column that names existing files, or else one with the name of a path column.
    pub(super) fn find_path_column(&self, table: &Table) -> Result<Option<PathColumn>, ParseError> {
        let named_column = table.find_column(PATH_COLUMNS)?;
        let sample_cells =
            |column| table.sample_rows().map(move |row| row.get_cell(column)).filter(|cell| !cell.is_empty());
        let with_extensions = (0..table.names.len())
            .filter(|&column| sample_cells(column).any(|cell| has_image_extension(&decode_cell(cell))));
        let with_extensions = with_extensions.collect_vec();
        // Beside a path column, an id is a row number, which may be an image's name by chance.
        let id_columns = if named_column.is_some() { Vec::new() } else { table.find_columns(ID_COLUMNS) };
        for index in [table.find_columns(PATH_COLUMNS), with_extensions.clone(), id_columns].concat() {
            let is_literal =
                sample_cells(index).any(|cell| self.get_literal_path(cell).is_file() || self.find_row(cell).is_some());
            if is_literal || sample_cells(index).any(|cell| !self.get_index().find_matches(cell, None).is_empty()) {
                return Ok(Some(PathColumn { index, is_literal, has_images: true }));
            }
        }
        let index = named_column.or(with_extensions.first().copied());
        Ok(index.map(|index| PathColumn { index, is_literal: true, has_images: false }))
    }

    /// The file that `cell` names. If there is none, its literal path, which loading reports as unreadable.
    pub(super) fn locate_image(
        &self,
        cell: &str,
        column: &PathColumn,
        split: Option<SplitKind>,
    ) -> Result<PathBuf, ParseError> {
        let literal_path = self.get_literal_path(cell);
        if column.is_literal && (has_image_extension(cell) || literal_path.is_file()) {
            return Ok(literal_path);
        }
        self.search_index(cell, split)
    }

    /// The file at the literal path `cell`, or else the one that `cell` fits best, or else that missing path.
    pub fn find_image(&self, cell: &str, split: Option<SplitKind>) -> Result<PathBuf, ParseError> {
        let literal_path = self.get_literal_path(cell);
        if literal_path.is_file() { Ok(literal_path) } else { self.search_index(cell, split) }
    }

    fn search_index(&self, cell: &str, split: Option<SplitKind>) -> Result<PathBuf, ParseError> {
        match self.get_index().find_matches(cell, split)[..] {
            [] => Ok(self.get_literal_path(cell)),
            [image] => Ok(image.clone()),
            [first, second, ..] => Err(format!(
                "`{cell}` may be {} or {}; write its path from the manifest's directory, with its extension",
                first.display(),
                second.display()
            )
            .into()),
        }
    }
}
