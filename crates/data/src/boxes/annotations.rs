//! What the reader of each format returns, before validation.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::{
    BoxUnits, Error,
    class_names::normalize_label,
    compression::read_decompressed,
    error::{ParseError, WithPath, ensure},
    split_name::SplitName,
};

/// The contents of one path.
#[derive(Default)]
pub(super) struct Annotations {
    pub description: String,
    pub images: Vec<AnnotatedImage>,
    pub files: Vec<PathBuf>,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub(super) struct AnnotatedImage {
    /// The expected path, if the image is missing.
    pub path: PathBuf,
    pub annotation_file: PathBuf,
    /// Where `annotation_file` names the image, if it describes several.
    pub location: Option<Location>,
    pub split: Option<SplitName>,
    /// The width and height of the image that the boxes were drawn on.
    pub declared_size: Option<[f64; 2]>,
    pub units: BoxUnits,
    pub boxes: Vec<RawBox>,
}

impl AnnotatedImage {
    pub fn new(path: PathBuf, annotation_file: &Path) -> Self {
        Self {
            path,
            annotation_file: annotation_file.into(),
            location: None,
            split: None,
            declared_size: None,
            units: BoxUnits::Pixels,
            boxes: Vec::new(),
        }
    }
}

#[derive(Clone)]
pub(super) struct RawBox {
    pub class: String,
    /// Left, top, width and height.
    pub bounds: [f64; 4],
    pub is_ignored: bool,
    pub location: Location,
}

impl RawBox {
    pub fn new(class: &str, bounds: [f64; 4], is_ignored: bool, location: Location) -> Result<Self, ParseError> {
        let class = normalize_label(class);
        ensure!(!class.is_empty(), "the box has no class name");
        ensure!(!class.contains(char::REPLACEMENT_CHARACTER), "the class name `{class}` is not valid UTF-8");
        Ok(Self { class, bounds, is_ignored, location })
    }
}

/// A position in an annotation file.
#[derive(Clone)]
pub(super) enum Location {
    Line(u64),
    /// A COCO record, such as `annotation 7`.
    Record(String),
}

impl Location {
    pub fn create_error(&self, path: &Path, reason: impl fmt::Display) -> Error {
        Error::new(path, format!("{self}: {reason}"))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Record(name) => f.write_str(name),
        }
    }
}

/// Reads UTF-8, or UTF-16 with a byte-order mark. Invalid bytes are replaced, since they are usually in a stale path.
pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    Ok(encoding_rs::UTF_8.decode(&read_decompressed(path).with_path(path)?).0.into_owned())
}

/// The trimmed lines that are not empty, with their numbers.
pub(super) fn iter_lines(text: &str) -> impl Iterator<Item = (Location, &str)> {
    (1..).map(Location::Line).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
}

pub(super) fn parse_coordinate(text: &str) -> Result<f64, ParseError> {
    let number = text.parse::<f64>().ok().filter(|number| number.abs() < 1e9);
    number.ok_or_else(|| format!("`{text}` is not a coordinate").into())
}
