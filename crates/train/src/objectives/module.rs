use burn::{
    module::Module,
    tensor::{DType, Device, Int, Tensor, activation::softmax},
};
use pyranet_kernels::{
    Gram, Loss, OutputEncoding, Score, ShapeError,
    image::{AugmentedSample, Examples},
};
use pyranet_models::{
    ImageNetwork, MAX_TENSOR_LENGTH, flat,
    loss::{TrainingLoss, compute_losses, encode_labels},
};

use super::{
    DeviceObjective, GaussNewton, Objective,
    device::evaluate_from_host,
    uploaded::{Pass, UploadedExamples},
};
use crate::{Error, vector::sum_in_order};

/// The loss of any Burn module, on any backend.
///
/// The examples are uploaded once, and trainers keep the parameters on the same device.
///
/// Running statistics, such as BatchNorm's, are untrainable tensors of the flat vector. A gradient pass
/// runs the module in training mode, and [`Fit`](crate::Fit) keeps the statistics of each accepted step.
/// Any other pass runs it in inference mode on the statistics in the vector. Validation, checkpoints and
/// the kept epoch therefore have the statistics that belong to their weights.
pub struct ModuleObjective<M> {
    module: M,
    data: UploadedExamples,
    example_count: usize,
    output_count: usize,
    has_jacobian: bool,
    has_running_statistics: bool,
    updated_parameters: Option<Tensor<1>>,
    loss: TrainingLoss,
    logit_scale: f64,
    images_per_pass: usize,
}

impl<M: ImageNetwork> ModuleObjective<M> {
    /// The loss of `module`, which must be on an autodiff device, on `examples`. Any dropout is the module's own.
    pub fn new(module: M, examples: &Examples, loss: impl Into<TrainingLoss>) -> Result<Self, Error> {
        let loss = loss.into();
        let device = module.devices().into_iter().find(|device| device.is_autodiff());
        let device = device.ok_or_else(|| ShapeError("the module needs parameters on an autodiff device".into()))?;
        let data = UploadedExamples::new(examples, &device.without_autodiff());
        let probe = data.iterate_passes(Some(&[AugmentedSample::plain(0)]), 1).next().map(|pass| pass.images);
        let probe = probe.ok_or_else(|| ShapeError("there are no examples".into()))?;
        let outputs = module.valid().forward(probe.clone());
        loss.loss.check_outputs(outputs.dims()[1], examples.classes())?;
        let has_running_statistics = flat::has_running_statistics(&module);
        let probe_module = copy_for_training(&module, has_running_statistics);
        Ok(Self {
            output_count: outputs.dims()[1],
            has_jacobian: probe_module.compute_jacobian(probe.autodiff(), outputs.autodiff()).is_some(),
            has_running_statistics,
            updated_parameters: None,
            module,
            data,
            example_count: examples.labels().len(),
            loss,
            logit_scale: 1.0,
            images_per_pass: 1024,
        })
    }

    /// Runs at most this many images through the module at once; 1,024 by default.
    pub fn with_images_per_pass(self, image_count: usize) -> Self {
        Self { images_per_pass: image_count.max(1), ..self }
    }

    /// Multiplies the outputs by `logit_scale` before the loss is taken.
    pub fn with_logit_scale(self, logit_scale: f64) -> Self {
        Self { logit_scale, ..self }
    }

    /// An objective with the same module and settings, on other `examples`.
    pub fn create_validation_objective(&self, examples: &Examples) -> Result<Self, Error> {
        let objective = Self::new(self.module.clone(), examples, self.loss)?;
        Ok(objective.with_images_per_pass(self.images_per_pass).with_logit_scale(self.logit_scale))
    }

    /// The module with the weights and running statistics in `parameters`, in inference mode.
    /// `Module::train` returns it to training mode.
    ///
    /// # Panics
    ///
    /// If `parameters` is shorter than the module's flat vector.
    pub fn create_trained_module(&self, parameters: &[f32]) -> M {
        flat::with_parameters(self.module.valid(), parameters)
    }

    /// The weighted sums, over one pass, of the loss and of the misclassified images.
    fn sum_scores(&self, outputs: Tensor<2>, targets: Tensor<2>) -> [Tensor<1>; 2] {
        let (labels, weights) = (targets.clone().narrow(1, 0, 1), targets.narrow(1, 1, 1));
        let values = outputs.clone().without_autodiff();
        let predicted = if OutputEncoding::new(self.output_count).is_single_output() {
            values.greater_elem(0.0).float()
        } else {
            values.argmax(1).float()
        };
        let misclassified = predicted.not_equal(labels.clone()).float();
        let losses = compute_losses(self.loss, outputs, labels);
        [losses * weights.clone(), misclassified * weights].map(|terms| sum_in_order(terms.reshape([-1])))
    }
}

/// A copy of `module` whose passes do not change the original. Clones share their running statistics.
fn copy_for_training<M: Module>(module: &M, has_running_statistics: bool) -> M {
    if has_running_statistics { module.valid().train() } else { module.clone() }
}

impl<M: ImageNetwork> Objective for ModuleObjective<M> {
    fn get_example_count(&self) -> usize {
        self.example_count
    }

    fn evaluate(
        &mut self,
        parameters: &[f32],
        batch: Option<&[AugmentedSample]>,
        gradient: Option<&mut [f32]>,
    ) -> Score {
        evaluate_from_host(self, parameters, batch, gradient)
    }

    fn as_gauss_newton(&mut self) -> Option<&mut dyn GaussNewton> {
        if self.has_jacobian { Some(self) } else { None }
    }

    fn as_device_objective(&mut self) -> Option<&mut dyn DeviceObjective> {
        Some(self)
    }
}

impl<M: ImageNetwork> DeviceObjective for ModuleObjective<M> {
    fn get_device(&self) -> &Device {
        self.data.get_device()
    }

    fn evaluate_on_device(
        &mut self,
        parameters: Tensor<1>,
        batch: Option<&[AugmentedSample]>,
        requires_gradient: bool,
    ) -> (Tensor<1>, Option<Tensor<1>>) {
        let module = if requires_gradient {
            copy_for_training(&self.module, self.has_running_statistics)
        } else {
            self.module.valid()
        };
        let module = flat::with_parameter_tensor(module, &parameters);
        let totals = self.data.iterate_passes(batch, self.images_per_pass).map(|pass| {
            let outputs = match (requires_gradient, &pass.dropout_keys) {
                (true, Some(keys)) => module.forward_with_keys(pass.images.autodiff(), keys),
                (true, None) => module.forward(pass.images.autodiff()),
                (false, _) => module.forward(pass.images),
            };
            let [loss, misclassified] = self.sum_scores(outputs * self.logit_scale, pass.targets);
            let mut parts = if requires_gradient { flat::gradients(&module, &loss.backward()) } else { Vec::new() };
            parts.extend([loss.without_autodiff(), misclassified]);
            Tensor::cat(parts.into_iter().map(|part| part.cast(DType::F32)).collect(), 0)
        });
        let gradient_length = if requires_gradient { parameters.dims()[0] } else { 0 };
        let means = match totals.reduce(Tensor::add) {
            Some(totals) => totals / batch.map_or(self.example_count, <[AugmentedSample]>::len) as f64,
            None => Tensor::zeros([gradient_length + 2], (self.get_device(), DType::F32)),
        };
        if requires_gradient && self.has_running_statistics {
            self.updated_parameters = Some(flat::concatenate_parameters(&module).cast(DType::F32));
        }
        (means.clone().narrow(0, gradient_length, 2), requires_gradient.then(|| means.narrow(0, 0, gradient_length)))
    }

    fn has_running_statistics(&self) -> bool {
        self.has_running_statistics
    }

    fn take_updated_parameters(&mut self) -> Option<Tensor<1>> {
        self.updated_parameters.take()
    }
}

impl<M: ImageNetwork> GaussNewton for ModuleObjective<M> {
    fn get_output_count(&self) -> usize {
        self.output_count
    }

    fn compute_matrix(&mut self, parameters: &[f32], indices: &[usize]) -> Gram {
        let module = flat::with_parameters(copy_for_training(&self.module, self.has_running_statistics), parameters);
        let images_per_pass = (MAX_TENSOR_LENGTH / parameters.len()).clamp(1, self.images_per_pass.min(1024));
        let column_indices: Vec<_> = indices.iter().map(|&index| index as i32).collect();
        let mut total: Option<Tensor<2>> = None;
        for Pass { images, targets, .. } in self.data.iterate_passes(None, images_per_pass) {
            let weights = targets.narrow(1, 1, 1) / self.example_count as f64;
            let columns = flat::upload::<1, Int>(&column_indices[..], &images.device());
            let probabilities = softmax(module.valid().forward(images.clone()) * self.logit_scale, 1);
            for output in 0..self.output_count {
                let class = OutputEncoding::new(self.output_count).get_class(output);
                let unit = encode_labels(weights.full_like(class as f32), self.output_count);
                // The loss's Hessian by the outputs is the sum of these directions' outer products.
                let directions = match self.loss.loss {
                    Loss::MeanSquare => unit * (weights.clone() * (2.0 / self.output_count as f64)).sqrt(),
                    Loss::CrossEntropy => {
                        (unit - probabilities.clone())
                            * (probabilities.clone().narrow(1, output, 1) * weights.clone()).sqrt()
                    }
                };
                if let Some(rows) = module.compute_jacobian(images.clone().autodiff(), directions * self.logit_scale) {
                    let rows = rows.select(1, columns.clone());
                    let product = rows.clone().transpose().matmul(rows);
                    total = Some(match total {
                        Some(total) => product + total,
                        None => product,
                    });
                }
            }
        }
        let entries: Vec<f32> = total.map_or_else(|| vec![0.0; indices.len().pow(2)], flat::to_vec);
        Gram::from_fn(indices.len(), |row, column| entries[column * indices.len() + row].into())
    }
}
