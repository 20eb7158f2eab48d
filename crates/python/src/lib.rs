//! `pyranet._native`, the compiled part of the Python package. `pyranet/_native.pyi` has its signatures.
//!
//! | File | Holds |
//! |---|---|
//! | `input` | `ImageInput`: arrays, files or a data set from Python, as listings or borrowed pixels |
//! | `runtime` | Running Rust without the GIL: threads, progress, Ctrl-C, warnings and panics |
//! | `error` | Rust's errors as Python's exceptions |
//! | `classifier`, `photographs`, `training` | The bindings |

mod classifier;
mod error;
mod input;
mod photographs;
mod runtime;
mod training;

use std::{ffi::OsString, io::Write, path::PathBuf};

use pyo3::prelude::*;
use pyranet_models::SavedModel;

use crate::{
    classifier::NativeClassifier,
    error::Result,
    photographs::{NativeDetector, NativeFaceRecognizer},
    runtime::{ThreadCount, run_detached, run_parallel},
};

/// Reads a model file into the native class for its kind.
#[pyfunction]
fn load_model(py: Python<'_>, path: PathBuf) -> Result<Py<PyAny>> {
    Ok(match run_detached(py, || Ok(SavedModel::load(path)?))? {
        SavedModel::Detector(detector) => Py::new(py, NativeDetector { detector: detector.into() })?.into_any(),
        SavedModel::Classifier(model) if model.get_architecture().as_faces().is_some() => {
            let recognizer = run_parallel(py, ThreadCount::ALL_CORES, |_| NativeFaceRecognizer::from_model(*model))?;
            Py::new(py, recognizer)?.into_any()
        }
        SavedModel::Classifier(model) => Py::new(py, NativeClassifier::from_model(*model)?)?.into_any(),
    })
}

/// Runs the `pyranet` command, and returns its exit status. It takes over the process's signals.
#[pyfunction]
fn run_command_line(py: Python<'_>, arguments: Vec<OsString>) -> Result<u8> {
    run_detached(py, || {
        let status = pyranet::run_with_arguments(&arguments, &[]);
        // Only a Rust `main` flushes at exit. The command has already reported any failure to write.
        let _ = std::io::stdout().flush();
        Ok(status)
    })
}

#[pymodule(name = "_native")]
fn initialize_module(module: &Bound<'_, PyModule>) -> PyResult<()> {
    pyranet::silence_decoder_panics();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("PyraNetWarning", module.py().get_type::<error::PyraNetWarning>())?;
    module.add_class::<input::ImageInput>()?;
    module.add_class::<NativeClassifier>()?;
    module.add_class::<NativeDetector>()?;
    module.add_class::<NativeFaceRecognizer>()?;
    module.add_function(wrap_pyfunction!(load_model, module)?)?;
    module.add_function(wrap_pyfunction!(run_command_line, module)?)?;
    module.add_function(wrap_pyfunction!(training::list_settings, module)?)?;
    module.add_function(wrap_pyfunction!(training::train_classifier, module)?)?;
    module.add_function(wrap_pyfunction!(training::finetune_classifier, module)?)?;
    module.add_function(wrap_pyfunction!(training::audit_data, module)?)
}
