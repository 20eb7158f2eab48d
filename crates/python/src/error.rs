//! Rust's errors and warnings as Python's, with settings spelt as keywords.

use std::{ffi::CString, io, path::Path};

use pyo3::{
    create_exception,
    exceptions::{PyMemoryError, PyOSError, PyUserWarning, PyValueError},
    prelude::*,
};
use pyranet_models::Error as ModelError;
use pyranet_train::{Describe, TrainingError, Warning};

create_exception!(pyranet, PyraNetWarning, PyUserWarning, "Something that makes a result doubtful.");

/// The number of detail lines that a message shows.
const MAX_DETAIL_COUNT: usize = 10;

/// A Python exception. `?` makes one from a `PyErr`, or from anything that converts to a [`TrainingError`].
pub struct Error(PyErr);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn create_value_error(message: impl ToString) -> Self {
        Self(PyValueError::new_err(message.to_string()))
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl From<PyErr> for Error {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

macro_rules! convert_through_training_error {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self(create_exception(&error.into()))
            }
        }
    )*};
}
convert_through_training_error!(
    TrainingError,
    ModelError,
    pyranet_data::Error,
    pyranet_models::ShapeError,
    pyranet_train::ConfigError,
    pyranet_train::fine_tuning::PlanError
);

fn create_exception(error: &TrainingError) -> PyErr {
    let message = format_message(error, error.get_details());
    let os_error = match error {
        TrainingError::Model(ModelError::Read { path, cause } | ModelError::Write { path, cause }) => {
            Some(create_os_error(&cause.to_string(), path).unwrap_or_else(|| create_io_error(cause, &message)))
        }
        TrainingError::Data(cause) => create_os_error(&cause.reason, &cause.path),
        TrainingError::UnreadableImages { .. } => Some(PyOSError::new_err(message.clone())),
        _ => None,
    };
    match os_error {
        Some(exception) => exception,
        None if error.is_out_of_memory() => PyMemoryError::new_err(message),
        None => PyValueError::new_err(message),
    }
}

/// The subclass of `OSError` for the error number in `reason`, if it ends with one. The readers keep only the text.
fn create_os_error(reason: &str, path: &Path) -> Option<PyErr> {
    let (description, number) = reason.strip_suffix(')')?.rsplit_once(" (os error ")?;
    let arguments = (number.parse::<i32>().ok()?, description.to_owned(), path.as_os_str().to_owned());
    // Windows has other numbers than `errno`.
    Some(if cfg!(windows) { io::Error::from_raw_os_error(arguments.0).into() } else { PyOSError::new_err(arguments) })
}

fn create_io_error(cause: &io::Error, message: &str) -> PyErr {
    io::Error::new(cause.kind(), message).into()
}

fn format_keyword(key: &str) -> String {
    format!("`{}`", key.replace('-', "_"))
}

fn format_message(subject: &impl Describe, details: &[String]) -> String {
    let details = details.iter().take(MAX_DETAIL_COUNT).map(|line| pyranet_data::spell_settings(line, format_keyword));
    details.fold(subject.describe(format_keyword), |message, line| format!("{message}\n  {line}"))
}

/// Passes `warning` to Python's `warnings`, whose filters may turn it into an exception.
pub fn emit_warning(py: Python<'_>, warning: &Warning) -> Result<()> {
    let message = format_message(warning, warning.get_details()).replace('\0', "\\0");
    let message = CString::new(message).map_err(Error::create_value_error)?;
    Ok(PyErr::warn(py, &py.get_type::<PyraNetWarning>(), &message, find_caller_level(py).unwrap_or(1))?)
}

/// The stack level of the first frame outside this package.
fn find_caller_level(py: Python<'_>) -> PyResult<i32> {
    let (mut frame, mut level) = (py.import("sys")?.call_method0("_getframe")?, 1);
    while frame.getattr("f_globals")?.get_item("__name__")?.extract::<String>()?.starts_with("pyranet.") {
        frame = frame.getattr("f_back")?;
        level += 1;
    }
    Ok(level)
}
