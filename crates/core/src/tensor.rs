//! The named tensors of a flat parameter vector.

use std::ops::Range;

use pyranet_kernels::{ShapeError, ensure_shape};

/// One named tensor of a flat parameter vector.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TensorInfo {
    /// Such as `pyramid.0.weight`.
    pub name: String,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Whether training may change it.
    pub trainable: bool,
}

impl TensorInfo {
    /// The number of values.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The layer that it belongs to, such as `pyramid.0`.
    pub fn layer(&self) -> &str {
        self.name.rsplit_once('.').map_or(&self.name, |(layer, _)| layer)
    }
}

/// Maps each tensor's name to its range in a flat parameter vector.
///
/// ```
/// use pyranet_core::{Architecture, PyraNetArchitecture};
///
/// let layout = Architecture::PyraNet(PyraNetArchitecture::paper(2).unwrap()).create_layout()?;
/// assert_eq!(layout.list_layers(), ["pyramid.0", "pyramid.1", "dense.0"]);
/// assert_eq!(layout.get_range("pyramid.0.bias")?, 400..436);
/// assert_eq!(layout.count_parameters(), 481);
/// # Ok::<(), pyranet_core::ShapeError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParameterLayout {
    entries: Vec<(TensorInfo, Range<usize>)>,
}

impl ParameterLayout {
    /// The layout in which `tensors` follow each other without gaps.
    pub fn new(tensors: Vec<TensorInfo>) -> Self {
        let mut entries = Vec::new();
        let mut start = 0;
        for tensor in tensors {
            let end = start + tensor.count();
            entries.push((tensor, start..end));
            start = end;
        }
        Self { entries }
    }

    /// The length of the flat vector.
    pub fn count_parameters(&self) -> usize {
        self.entries.last().map_or(0, |(_, range)| range.end)
    }

    /// Each tensor with its range, in the order of the flat vector.
    pub fn iter(&self) -> impl Iterator<Item = (&TensorInfo, Range<usize>)> {
        self.entries.iter().map(|(tensor, range)| (tensor, range.clone()))
    }

    /// The range of the tensor `name`.
    pub fn get_range(&self, name: &str) -> Result<Range<usize>, ShapeError> {
        let entry = self.iter().find(|(tensor, _)| tensor.name == name);
        entry.map(|(_, range)| range).ok_or_else(|| ShapeError(format!("the network has no tensor `{name}`")))
    }

    /// A copy of `parameters` in which each tensor in `names` is replaced with `map` of its name and values.
    ///
    /// A replacement may have another length, for an architecture in which that tensor has another shape.
    pub fn map_tensors(
        &self,
        parameters: &[f32],
        names: &[String],
        mut map: impl FnMut(&str, &[f32]) -> Result<Vec<f32>, ShapeError>,
    ) -> Result<Vec<f32>, ShapeError> {
        self.check_length(parameters)?;
        for name in names {
            self.get_range(name)?;
        }
        let mut mapped = Vec::with_capacity(parameters.len());
        for (tensor, range) in self.iter() {
            if names.contains(&tensor.name) {
                mapped.extend(map(&tensor.name, &parameters[range])?);
            } else {
                mapped.extend_from_slice(&parameters[range]);
            }
        }
        Ok(mapped)
    }

    pub(crate) fn check_length(&self, parameters: &[f32]) -> Result<(), ShapeError> {
        let (actual, expected) = (parameters.len(), self.count_parameters());
        ensure_shape!(actual == expected, "the model has {actual} parameters, expected {expected}");
        Ok(())
    }

    /// The names of the layers that have parameters, from the input up.
    pub fn list_layers(&self) -> Vec<&str> {
        let mut layers: Vec<_> = self.iter().map(|(tensor, _)| tensor.layer()).collect();
        layers.dedup();
        layers
    }
}
