//! The errors of reading, writing and using a model.

use std::{io, path::PathBuf};

use pyranet_kernels::ShapeError;

/// Why a model could not be read, written or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Inconsistent sizes or settings.
    #[error(transparent)]
    Shape(#[from] ShapeError),
    /// The file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The file's contents are not a valid model.
    #[error("{} is {cause}", path.display())]
    Parse {
        /// The file.
        path: PathBuf,
        /// What is invalid.
        cause: ParseError,
    },
}

impl Error {
    /// Whether a valid model file was of the other kind: a classifier for a detector, or the reverse.
    pub fn is_wrong_kind(&self) -> bool {
        matches!(self, Self::Parse { cause: ParseError::NotClassifier | ParseError::NotDetector, .. })
    }
}

/// Why bytes are not a valid model file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// They do not start as a safetensors file does.
    #[error("not a pyranet model: it is not a safetensors file")]
    NotSafetensors,
    /// They are a safetensors file without the `pyranet` metadata entry.
    #[error("not a pyranet model: it is a safetensors file from another program")]
    MissingMetadata,
    /// A later release wrote them.
    #[error("in format version {version}, newer than this release's {max_version}; upgrade pyranet")]
    NewerFormat {
        /// The file's format version.
        version: u64,
        /// The newest format version that this release reads.
        max_version: u64,
    },
    /// They are a detector, where a classifier is expected.
    #[error("a detector, not a classifier")]
    NotClassifier,
    /// They are a classifier, where a detector is expected.
    #[error("a classifier, not a detector")]
    NotDetector,
    /// The name starts with `builtin:`, and no model has it.
    #[error("not a built-in model; the only one is builtin:face")]
    UnknownBuiltin,
    /// They were truncated or modified after they were saved.
    #[error("damaged: {0}")]
    Damaged(Corruption),
}

impl From<Corruption> for ParseError {
    fn from(corruption: Corruption) -> Self {
        Self::Damaged(corruption)
    }
}

/// The check that a damaged model file failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Corruption {
    /// The length prefix is 0 or above the limit.
    #[error("it claims a header of {0} bytes")]
    HeaderLength(u64),
    /// The file ends within its header.
    #[error("it is truncated within its header")]
    TruncatedHeader,
    /// The header does not parse. The value is the parser's message.
    #[error("its header cannot be read: {0}")]
    InvalidHeader(String),
    /// The file's length is not the one that its header implies.
    #[error(
        "it is {}: {actual} bytes, where its header describes {expected}",
        if actual < expected { "truncated" } else { "too long" }
    )]
    FileLength {
        /// The length in bytes that the header implies.
        expected: u64,
        /// The file's length in bytes.
        actual: u64,
    },
    /// The stored checksum is not that of the contents.
    #[error("its checksum does not match, so it was altered after it was saved")]
    Checksum,
    /// A tensor that the metadata implies is absent, or has another type or shape.
    #[error("it has no {dtype} tensor `{name}` of shape {shape:?}")]
    MissingTensor {
        /// The tensor's name.
        name: String,
        /// The expected element type, such as `F32`.
        dtype: String,
        /// The expected shape.
        shape: Vec<usize>,
    },
    /// The contents fail [`Model::from_parts`](crate::Model::from_parts).
    #[error(transparent)]
    InvalidModel(ShapeError),
}
