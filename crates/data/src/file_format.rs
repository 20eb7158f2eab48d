//! Recognising a file of many images by its name.

use std::path::Path;

use crate::{
    arrays::idx,
    directory::{get_extension, get_file_name},
};

/// The format of a file that lists or holds many images.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileFormat {
    Manifest,
    Npz,
    Mat,
    Idx,
}

impl FileFormat {
    pub fn detect(path: &Path) -> Option<Self> {
        match get_extension(path).as_str() {
            "csv" | "tsv" | "jsonl" => Some(Self::Manifest),
            "npz" => Some(Self::Npz),
            "mat" => Some(Self::Mat),
            _ => idx::is_images_file(path).then_some(Self::Idx),
        }
    }
}

/// The name of a data file without its extensions: `train.0` for `train.0.csv.gz`.
pub(crate) fn get_data_stem(path: &Path) -> String {
    let name = get_file_name(path);
    let name = name.trim_end_matches(".gz").trim_end_matches(".bz2");
    let has_extension = FileFormat::detect(path).is_some_and(|format| format != FileFormat::Idx);
    name.rsplit_once('.').filter(|_| has_extension).map_or(name, |(stem, _)| stem).to_owned()
}
