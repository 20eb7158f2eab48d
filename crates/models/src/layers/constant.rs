//! Fixed tensors that a layer needs beside its input.

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use burn::tensor::{Tensor, TensorData};

use crate::{counters, flat};

/// `values` on the device and in the number type of `like`.
pub(crate) fn upload_constant<const D: usize, const E: usize>(values: TensorData, like: &Tensor<E>) -> Tensor<D> {
    counters::record_upload();
    Tensor::from_data(values, (&like.device(), like.dtype()))
}

/// One constant's copy for each device and number type that has used it. Clones share the copies.
#[derive(Clone, Default)]
pub(crate) struct ConstantCache<const D: usize>(Arc<Mutex<Vec<Tensor<D>>>>);

impl<const D: usize> ConstantCache<D> {
    /// As [`upload_constant`]. `create_values` must always give the same values.
    pub fn get_or_upload<const E: usize>(
        &self,
        like: &Tensor<E>,
        create_values: impl FnOnce() -> TensorData,
    ) -> Tensor<D> {
        let plain = like.clone().without_autodiff();
        let mut copies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let copy = match copies.iter().find(|copy| copy.device() == plain.device() && copy.dtype() == plain.dtype()) {
            Some(copy) => copy.clone(),
            None => copies.push_mut(upload_constant(create_values(), &plain)).clone(),
        };
        flat::match_autodiff(copy, like)
    }
}

impl<const D: usize> fmt::Debug for ConstantCache<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ConstantCache")
    }
}
