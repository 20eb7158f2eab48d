//! The models that are compiled in. `docs/detection.md` and `docs/faces.md` have their data, credits and limits.

use std::path::Path;

use crate::error::{Error, ParseError};

pub(crate) const FACE_DETECTOR: &[u8] = include_bytes!("../weights/face-detector.safetensors");
/// A model of faces with nobody enrolled. `examples/face_features.rs` of `pyranet-train` makes it.
pub(crate) const FACE_FEATURES: &[u8] = include_bytes!("../weights/face-features.safetensors");

/// The model file that `path` names as `builtin:NAME`; `None` for any other path.
pub(crate) fn find_builtin(path: &Path) -> Result<Option<&'static [u8]>, Error> {
    match path.to_str().and_then(|name| name.strip_prefix("builtin:")) {
        Some("face") => Ok(Some(FACE_DETECTOR)),
        Some(_) => Err(Error::Parse { path: path.into(), cause: ParseError::UnknownBuiltin }),
        None => Ok(None),
    }
}
