//! A Burn module's parameters as one flat vector, in the order in which the module declares them.
//!
//! Running statistics, such as BatchNorm's, are part of the vector, as tensors that are not trainable.

use burn::{
    module::{Module, ModuleMapper, ModuleVisitor, Param},
    tensor::{Device, Element, Gradients, Tensor, TensorData, kind::Basic},
};

use crate::{TensorInfo, counters};

/// Calls a function with each parameter's dotted name and the parameter as a vector.
struct ParameterVisitor<'a, F> {
    path: Vec<String>,
    gradients: Option<&'a Gradients>,
    visit: F,
}

impl<F: FnMut(TensorInfo, Tensor<1>)> ModuleVisitor for ParameterVisitor<'_, F> {
    fn enter_module(&mut self, name: &str, container: &str) {
        // An enum's variant is no part of a name.
        self.path.push(if container.starts_with("Enum") { String::new() } else { name.to_owned() });
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, parameter: &Param<Tensor<D>>) {
        let tensor = parameter.val();
        let name = self.path.iter().filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(".");
        let info = TensorInfo { name, shape: tensor.dims().to_vec(), trainable: tensor.is_require_grad() };
        let values = match self.gradients {
            Some(gradients) => tensor.grad(gradients).unwrap_or_else(|| tensor.without_autodiff().zeros_like()),
            None => tensor.without_autodiff(),
        };
        (self.visit)(info, values.reshape([-1]));
    }
}

fn visit_parameters(module: &impl Module, gradients: Option<&Gradients>, visit: impl FnMut(TensorInfo, Tensor<1>)) {
    module.visit(&mut ParameterVisitor { path: Vec::new(), gradients, visit });
}

/// The name and shape of each parameter. Only a module on an autodiff device has trainable ones.
pub fn tensors(module: &impl Module) -> Vec<TensorInfo> {
    let mut tensors = Vec::new();
    visit_parameters(module, None, |info, _| tensors.push(info));
    tensors
}

/// A tensor's values in row-major order.
pub fn to_vec<E: Element, const D: usize>(tensor: Tensor<D>) -> Vec<E> {
    counters::record_readback();
    tensor.into_data().iter().collect()
}

/// A tensor on `device`, in the number type of `data`.
pub fn upload<const D: usize, K: Basic>(data: impl Into<TensorData>, device: &Device) -> Tensor<D, K> {
    counters::record_upload();
    let data = data.into();
    let dtype = data.dtype();
    Tensor::from_data(data, (device, dtype))
}

/// The parameters' values.
pub fn parameters<E: Element>(module: &impl Module) -> Vec<E> {
    let mut values = Vec::new();
    // `valid` applies the pending update of the running statistics.
    visit_parameters(&module.valid(), None, |_, tensor| values.extend(to_vec::<E, 1>(tensor)));
    values
}

/// As [`parameters`], but still on the device. Panics if the module has no parameters.
pub fn concatenate_parameters(module: &impl Module) -> Tensor<1> {
    let mut tensors = Vec::new();
    visit_parameters(&module.valid(), None, |_, tensor| tensors.push(tensor));
    Tensor::cat(tensors, 0)
}

/// Whether the module has a `RunningState`, which its training passes update.
pub fn has_running_statistics(module: &impl Module) -> bool {
    // Burn lets every other tensor require a gradient.
    tensors(&module.valid().train().unfreeze()).iter().any(|tensor| !tensor.trainable)
}

/// Each parameter's gradient, still on the device; zeros for those that have none.
pub fn gradients(module: &impl Module, gradients: &Gradients) -> Vec<Tensor<1>> {
    let mut tensors = Vec::new();
    visit_parameters(module, Some(gradients), |_, tensor| tensors.push(tensor));
    tensors
}

/// The module with `values`, in their number type, as its parameters. Panics if there are too few.
///
/// Clones of a module share their running statistics, so those are replaced in every clone.
pub fn with_parameters<M: Module, E: Element>(module: M, values: &[E]) -> M {
    struct ParameterReplacer<'a, E>(&'a [E]);

    impl<E: Element> ModuleMapper for ParameterReplacer<'_, E> {
        fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
            parameter.map(|old| {
                let (head, rest) = self.0.split_at(old.shape().num_elements());
                self.0 = rest;
                let new: Tensor<D> = upload(TensorData::new(head.to_vec(), old.shape()), &old.device());
                new.set_require_grad(old.is_require_grad())
            })
        }
    }
    // Applies any pending update of the running statistics, which would later overwrite `values`.
    module.valid();
    module.map(&mut ParameterReplacer(values))
}

/// As [`with_parameters`], for `values` that are on the module's device, without autodiff.
pub fn with_parameter_tensor<M: Module>(module: M, values: &Tensor<1>) -> M {
    struct ParameterReplacer<'a> {
        values: &'a Tensor<1>,
        offset: usize,
    }

    impl ModuleMapper for ParameterReplacer<'_> {
        fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<D>>) -> Param<Tensor<D>> {
            parameter.map(|old| {
                let length = old.shape().num_elements();
                let new: Tensor<D> = self.values.clone().narrow(0, self.offset, length).reshape(old.shape());
                self.offset += length;
                match_autodiff(new, &old).set_require_grad(old.is_require_grad())
            })
        }
    }
    module.map(&mut ParameterReplacer { values, offset: 0 })
}

/// `tensor`, which has no autodiff, with the autodiff setting of `like`.
pub(crate) fn match_autodiff<const D: usize, const E: usize>(tensor: Tensor<D>, like: &Tensor<E>) -> Tensor<D> {
    match like.gradient_checkpointing_strategy() {
        Some(strategy) => tensor.autodiff().with_gradient_checkpointing_strategy(strategy),
        None => tensor,
    }
}
