//! A detector's tensors in its model file.

use std::{collections::HashMap, path::Path};

use half::f16;
use pyranet_kernels::ShapeError;
use safetensors::Dtype;

use super::{detect::Detector, parts::DetectorParts};
use crate::{
    atomic::write_atomically,
    builtin::find_builtin,
    container::{
        Contents, TensorEntry, decode_file, decode_values, describes_detector, encode_file, parse_json, read_file,
    },
    error::{Error, ParseError},
};

/// The tensors of each stage of each cascade in turn.
fn list_stage_tensors(parts: &DetectorParts) -> Result<Vec<Vec<TensorEntry>>, ShapeError> {
    parts.check_shape()?;
    let mut stages = Vec::new();
    for (cascade_index, cascade) in parts.cascades.iter().enumerate() {
        for (stage_index, stage) in cascade.stages.iter().enumerate() {
            let layout = stage.create_architecture(parts.channels, cascade.classes.len()).create_layout()?;
            let entries = layout.iter().map(|(tensor, _)| TensorEntry {
                name: format!("cascade.{cascade_index}.stage.{stage_index}.{}", tensor.name),
                dtype: Dtype::F16,
                shape: tensor.shape.clone(),
            });
            stages.push(entries.collect());
        }
    }
    Ok(stages)
}

impl Contents for DetectorParts {
    type Model = Detector;

    fn parse_metadata(json: &str) -> Result<Self, ParseError> {
        if describes_detector(json)? { parse_json(json) } else { Err(ParseError::NotDetector) }
    }

    fn list_tensors(&self) -> Result<Vec<TensorEntry>, ShapeError> {
        Ok(list_stage_tensors(self)?.into_iter().flatten().collect())
    }

    fn decode_model(mut self, tensors: &HashMap<&str, &[u8]>) -> Result<Detector, ShapeError> {
        let stage_tensors = list_stage_tensors(&self)?;
        for (stage, entries) in self.cascades.iter_mut().flat_map(|cascade| &mut cascade.stages).zip(stage_tensors) {
            for entry in entries {
                stage.parameters.extend(decode_values(tensors[entry.name.as_str()], f16::from_le_bytes).map(f32::from));
            }
        }
        Detector::from_parts(self)
    }
}

impl Detector {
    /// Reads a detector's model file, or `builtin:face`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        match find_builtin(path)? {
            Some(bytes) => Self::from_bytes(bytes).map_err(|cause| Error::Parse { path: path.into(), cause }),
            None => read_file::<DetectorParts>(path).map(|(detector, _)| detector),
        }
    }

    /// Parses the contents of a detector's model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ParseError> {
        decode_file::<DetectorParts>(bytes)
    }

    /// Writes the detector to `path` atomically. Equal detectors give equal bytes.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        write_atomically(path.as_ref(), &self.to_bytes()?)
    }

    /// The contents of the file that [`Self::save`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ShapeError> {
        let parts = self.as_parts();
        let mut values = parts.cascades.iter().flat_map(|cascade| &cascade.stages).flat_map(|stage| &stage.parameters);
        let encode_tensor = |entry: &TensorEntry| {
            let values = values.by_ref().take(entry.shape.iter().product());
            values.flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect()
        };
        encode_file(parts, &parts.list_tensors()?.iter().map(encode_tensor).collect::<Vec<_>>())
    }
}
