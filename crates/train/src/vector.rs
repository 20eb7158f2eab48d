//! The vectors that trainers work on. They stay on the objective's device, or in main memory.

use std::{borrow::Cow, ops::Range};

use burn::tensor::{DType, Device, Tensor};
use pyranet_models::flat;
use rayon::prelude::*;
use serde::{Deserialize, Serialize, Serializer};

/// The elements of a vector in one parallel task.
pub(crate) const PARALLEL_CHUNK_LENGTH: usize = 1 << 16;

/// Values in main memory or on a device. An operation with an operand on a device runs there. Saving
/// one reads it back, and a loaded one is in main memory.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "Vec<f32>")]
#[allow(clippy::large_enum_variant, reason = "a run has only a few vectors")]
pub(crate) enum Vector {
    Host(Vec<f32>),
    Device(Tensor<1>),
}

impl Default for Vector {
    fn default() -> Self {
        Self::Host(Vec::new())
    }
}

impl From<Vec<f32>> for Vector {
    fn from(values: Vec<f32>) -> Self {
        Self::Host(values)
    }
}

impl Serialize for Vector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_host().serialize(serializer)
    }
}

impl PartialEq for Vector {
    fn eq(&self, other: &Self) -> bool {
        self.to_host() == other.to_host()
    }
}

impl Vector {
    pub fn len(&self) -> usize {
        match self {
            Self::Host(values) => values.len(),
            Self::Device(tensor) => tensor.dims()[0],
        }
    }

    pub fn get_device(&self) -> Option<Device> {
        match self {
            Self::Host(_) => None,
            Self::Device(tensor) => Some(tensor.device()),
        }
    }

    pub fn to_host(&self) -> Cow<'_, [f32]> {
        match self {
            Self::Host(values) => Cow::Borrowed(values),
            Self::Device(tensor) => Cow::Owned(flat::to_vec(tensor.clone())),
        }
    }

    pub fn into_host(self) -> Vec<f32> {
        match self {
            Self::Host(values) => values,
            Self::Device(tensor) => flat::to_vec(tensor),
        }
    }

    pub fn to_tensor(&self, device: &Device) -> Tensor<1> {
        match self {
            Self::Host(values) => flat::upload(&values[..], device),
            Self::Device(tensor) => tensor.clone().to_device(device),
        }
    }

    /// Moves it to `device`, or with `None` to main memory.
    pub fn move_to(&mut self, device: Option<&Device>) {
        match (device, &*self) {
            (None, Self::Host(_)) => {}
            (None, _) => *self = Self::Host(self.to_host().into_owned()),
            (Some(device), _) => *self = Self::Device(self.to_tensor(device)),
        }
    }

    /// `length` copies of `value`, on this vector's device.
    pub fn create_filled(&self, length: usize, value: f32) -> Self {
        match self {
            Self::Host(_) => Self::Host(vec![value; length]),
            Self::Device(tensor) => Self::Device(Tensor::full([length], value, (&tensor.device(), DType::F32))),
        }
    }

    /// Prepares a trainer's state: fills it with `value` at the first step, and moves it to the device of `position`.
    pub fn prepare_like(&mut self, position: &Self, value: f32) {
        if self.len() == position.len() {
            self.move_to(position.get_device().as_ref());
        } else {
            *self = position.create_filled(position.len(), value);
        }
    }

    /// Replaces `range` with a function of itself and of `source` from `source_start`. The two closures
    /// are that function on numbers and on tensors.
    fn combine_range(
        &mut self,
        range: Range<usize>,
        (source, source_start): (&Self, usize),
        on_host: impl Fn(f32, f32) -> f32 + Copy + Send + Sync,
        on_device: impl FnOnce(Tensor<1>, Tensor<1>) -> Tensor<1>,
    ) {
        if let (Self::Host(targets), Self::Host(sources)) = (&mut *self, source) {
            let combine_chunk = move |(targets, sources): (&mut [f32], &[f32])| {
                targets.iter_mut().zip(sources).for_each(|(target, &source)| *target = on_host(*target, source));
            };
            let (targets, sources) = (&mut targets[range], &sources[source_start..]);
            if targets.len() <= PARALLEL_CHUNK_LENGTH {
                combine_chunk((targets, sources));
            } else {
                targets
                    .par_chunks_mut(PARALLEL_CHUNK_LENGTH)
                    .zip(sources.par_chunks(PARALLEL_CHUNK_LENGTH))
                    .for_each(combine_chunk);
            }
        } else if let Some(device) = self.get_device().or_else(|| source.get_device()) {
            let target = self.to_tensor(&device);
            let sources = slice_tensor(source.to_tensor(&device), source_start..source_start + range.len());
            let combined = on_device(slice_tensor(target.clone(), range.clone()), sources);
            *self = Self::Device(assign_range(target, range, combined));
        }
    }

    /// self ← self + factor·source
    pub fn add_scaled(&mut self, factor: f32, source: &Self) {
        self.combine_range(0..self.len(), (source, 0), move |y, x| y + factor * x, |y, x| y + x * factor);
    }

    /// self[range] ← factor·source[source_start..]
    pub fn assign_scaled(&mut self, range: Range<usize>, factor: f32, source: &Self, source_start: usize) {
        let scale_tensor = |_, x: Tensor<1>| if factor == 1.0 { x } else { x * factor };
        self.combine_range(range, (source, source_start), move |_, x| factor * x, scale_tensor);
    }

    /// Zeroes the values in `range` where `source` is below `bound`.
    pub fn zero_where_below(&mut self, range: Range<usize>, source: &Self, bound: f32) {
        self.combine_range(
            range.clone(),
            (source, range.start),
            move |y, x| if x < bound { 0.0 } else { y },
            |y, x| y.mask_fill(x.lower_elem(bound), 0.0),
        );
    }

    /// Raises the values in `range` to `bound`. It does not use `max`, which would hide a NaN.
    pub fn clamp_below(&mut self, range: Range<usize>, bound: f32) {
        match self {
            Self::Host(values) => values[range].par_chunks_mut(PARALLEL_CHUNK_LENGTH).for_each(move |values| {
                values.iter_mut().for_each(|value| *value = if *value < bound { bound } else { *value });
            }),
            Self::Device(tensor) => {
                let part = slice_tensor(tensor.clone(), range.clone());
                *tensor = assign_range(tensor.clone(), range, part.clone().mask_fill(part.lower_elem(bound), bound));
            }
        }
    }

    pub fn scale(&mut self, factor: f32) {
        match self {
            Self::Host(values) => values.iter_mut().for_each(|value| *value *= factor),
            Self::Device(tensor) => *tensor = tensor.clone() * factor,
        }
    }

    /// On a device, it reads back one number.
    pub fn is_finite(&self) -> bool {
        match self {
            Self::Host(values) => values.iter().fold(true, |finite, value| finite & value.is_finite()),
            Self::Device(tensor) => flat::to_vec::<f32, 1>(sum_in_order(tensor.clone()))[0].is_finite(),
        }
    }

    /// On a device, it reads back one number.
    pub fn dot(&self, other: &Self) -> f64 {
        match self.get_device().or_else(|| other.get_device()) {
            Some(device) => {
                flat::to_vec::<f32, 1>(sum_in_order(self.to_tensor(&device) * other.to_tensor(&device)))[0].into()
            }
            None => self.to_host().iter().zip(other.to_host().iter()).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum(),
        }
    }
}

/// The sum of `values`, with the same bits each time. On a GPU, Burn's `sum` adds with atomics in any order,
/// and its `sum_dim` gives each sum to one thread.
pub(crate) fn sum_in_order(values: Tensor<1>) -> Tensor<1> {
    const MAX_THREAD_LENGTH: usize = 512;
    let length = values.dims()[0];
    if length <= MAX_THREAD_LENGTH {
        return values.sum_dim(0);
    }
    let row_count = length.isqrt();
    let padding = Tensor::zeros([row_count - length % row_count], (&values.device(), values.dtype()));
    Tensor::cat(vec![values, padding], 0).reshape([row_count as i64, -1]).sum_dim(0).sum_dim(1).reshape([1])
}

/// Burn dispatches a copy even for a whole tensor, which this avoids.
fn slice_tensor(tensor: Tensor<1>, range: Range<usize>) -> Tensor<1> {
    if range.len() == tensor.dims()[0] { tensor } else { tensor.slice(range) }
}

fn assign_range(tensor: Tensor<1>, range: Range<usize>, values: Tensor<1>) -> Tensor<1> {
    if range.len() == tensor.dims()[0] { values } else { tensor.slice_assign(range, values) }
}
