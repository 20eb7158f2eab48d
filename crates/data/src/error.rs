use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

/// A failure to read or parse data.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct Error {
    /// The file or directory that caused it.
    pub path: PathBuf,
    /// The cause.
    pub reason: String,
}

impl Error {
    pub(crate) fn new(path: &Path, reason: impl Display) -> Self {
        Self { path: path.into(), reason: reason.to_string() }
    }
}

/// A parse error without path context.
pub(crate) type ParseError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) trait WithPath<T> {
    /// Adds `path` to the error as context.
    fn with_path(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Display> WithPath<T> for Result<T, E> {
    fn with_path(self, path: &Path) -> Result<T, Error> {
        self.map_err(|reason| Error::new(path, reason))
    }
}

/// Returns a [`ParseError`] with a formatted message if the condition is false.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let condition: bool = $condition;
        if !condition {
            return Err(format!($($message)+).into());
        }
    };
}
pub(crate) use ensure;
