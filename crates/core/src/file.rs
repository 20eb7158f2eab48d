//! A classifier's tensors in its model file.

use std::{collections::HashMap, path::Path};

use half::f16;
use pyranet_kernels::ShapeError;
use safetensors::Dtype;

use crate::{
    builtin::{FACE_FEATURES, find_builtin},
    container::{
        Contents, TensorEntry, decode_file, decode_values, describes_detector, encode_file, parse_json, read_file,
    },
    distribution::{DistributionRegion, count_descriptor_values},
    error::{Error, ParseError},
    image_hashes::ImageHashes,
    model::{Model, ModelParts},
    statistics::FeatureStatistics,
};

/// The parameters, the statistics, the hashes and the distribution.
fn list_tensors(model: &ModelParts) -> Result<Vec<TensorEntry>, ShapeError> {
    let mut entries = Vec::new();
    for tensor in model.architecture.tensors()? {
        let dtype = if model.architecture.get_family().is_quantized(&tensor.name) { Dtype::I8 } else { Dtype::F32 };
        entries.push(TensorEntry { name: tensor.name, dtype, shape: tensor.shape });
    }
    if let Some(statistics) = &model.statistics {
        for (name, shape) in
            FeatureStatistics::TENSOR_NAMES.into_iter().zip(statistics.get_shapes(&model.architecture)?)
        {
            entries.push(TensorEntry { name: name.into(), dtype: Dtype::F16, shape });
        }
    }
    if let Some(hashes) = &model.training_images {
        let name = ImageHashes::TENSOR_NAME.into();
        entries.push(TensorEntry { name, dtype: Dtype::U32, shape: vec![hashes.get_count()] });
    }
    for index in 0..model.distribution.len() {
        let length = count_descriptor_values(&model.architecture)?;
        for (name, shape) in
            DistributionRegion::format_tensor_names(index).into_iter().zip([vec![length], vec![length; 2]])
        {
            entries.push(TensorEntry { name, dtype: Dtype::F32, shape });
        }
    }
    Ok(entries)
}

/// The bytes of each tensor, in the order of [`list_tensors`].
fn encode_tensors(model: &Model) -> Vec<Vec<u8>> {
    let mut tensors = Vec::new();
    for (tensor, values) in model.iter_tensors() {
        tensors.push(if model.get_architecture().get_family().is_quantized(&tensor.name) {
            values.iter().map(|&value| (value as i8).cast_unsigned()).collect()
        } else {
            values.iter().flat_map(|value| value.to_le_bytes()).collect()
        });
    }
    for values in model.get_statistics().into_iter().flat_map(FeatureStatistics::get_tensors) {
        tensors.push(values.iter().flat_map(|value| value.to_le_bytes()).collect());
    }
    if let Some(hashes) = model.get_training_images() {
        tensors.push(hashes.get_hashes().iter().flat_map(|hash| hash.to_le_bytes()).collect());
    }
    for values in model.get_distribution().iter().flat_map(|region| [&region.mean, &region.whitening]) {
        tensors.push(values.iter().flat_map(|value| value.to_le_bytes()).collect());
    }
    tensors
}

/// Fills in the values that the metadata in `parts` describes, from the bytes of each tensor by name.
fn decode_tensors(parts: &mut ModelParts, tensors: &HashMap<&str, &[u8]>) -> Result<(), ShapeError> {
    for tensor in parts.architecture.tensors()? {
        let bytes = tensors[tensor.name.as_str()];
        if parts.architecture.get_family().is_quantized(&tensor.name) {
            parts.parameters.extend(decode_values(bytes, i8::from_le_bytes).map(f32::from));
        } else {
            parts.parameters.extend(decode_values(bytes, f32::from_le_bytes));
        }
    }
    if let Some(statistics) = &mut parts.statistics {
        for (name, values) in FeatureStatistics::TENSOR_NAMES.into_iter().zip(statistics.get_tensors_mut()) {
            *values = decode_values(tensors[name], f16::from_le_bytes).collect();
        }
    }
    if let Some(hashes) = &mut parts.training_images {
        *hashes =
            ImageHashes::from_hashes(decode_values(tensors[ImageHashes::TENSOR_NAME], u32::from_le_bytes).collect());
    }
    for (index, region) in parts.distribution.iter_mut().enumerate() {
        [region.mean, region.whitening] = DistributionRegion::format_tensor_names(index)
            .map(|name| decode_values(tensors[name.as_str()], f32::from_le_bytes).collect());
    }
    Ok(())
}

impl Contents for ModelParts {
    type Model = Model;

    fn parse_metadata(json: &str) -> Result<Self, ParseError> {
        if describes_detector(json)? { Err(ParseError::NotClassifier) } else { parse_json(json) }
    }

    fn list_tensors(&self) -> Result<Vec<TensorEntry>, ShapeError> {
        list_tensors(self)
    }

    fn decode_model(mut self, tensors: &HashMap<&str, &[u8]>) -> Result<Model, ShapeError> {
        decode_tensors(&mut self, tensors)?;
        Model::from_parts(self)
    }
}

impl Model {
    /// Writes the model to `path` atomically. Equal models give equal bytes.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.get_file_access().write_file(path.as_ref(), &self.to_bytes()?)
    }

    /// The contents of the file that [`Self::save`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ShapeError> {
        encode_file(self.as_parts(), &encode_tensors(self))
    }

    /// A model of faces with the built-in first stage, and nobody enrolled.
    pub fn create_face_features() -> Result<Self, ShapeError> {
        Self::from_bytes(FACE_FEATURES).map_err(|cause| ShapeError(format!("the built-in face features are {cause}")))
    }

    /// Parses the contents of a model file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ParseError> {
        decode_file::<ModelParts>(bytes)
    }

    /// Reads a model file. Nothing past the header is read unless the header matches the file's length.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::load_with_version(path).map(|(model, _)| model)
    }

    /// As [`Self::load`], and also returns the file's format version.
    pub fn load_with_version(path: impl AsRef<Path>) -> Result<(Self, u64), Error> {
        let path = path.as_ref();
        if find_builtin(path)?.is_some() {
            return Err(Error::Parse { path: path.into(), cause: ParseError::NotClassifier });
        }
        read_file::<ModelParts>(path)
    }
}
