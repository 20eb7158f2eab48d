use std::cell::LazyCell;

use burn::tensor::{Device, Tensor};
use pyranet_kernels::{
    Score,
    image::{AugmentedSample, Examples},
};
use pyranet_models::gpu::{FusedConfig, FusedPyraNet};

use super::{DeviceObjective, GaussNewton, Objective, device::evaluate_from_host};
use crate::Error;

type ModuleFactory = Box<dyn FnOnce() -> Option<Box<dyn Objective>> + Send>;

/// The loss of a PyraNet on the fused GPU kernels. AdamW runs whole epochs of it on the device.
pub struct GpuObjective {
    network: FusedPyraNet,
    device: Device,
    example_count: usize,
    /// The same loss on the Burn modules, which give the Gauss-Newton matrix.
    modules: LazyCell<Option<Box<dyn Objective>>, ModuleFactory>,
}

impl GpuObjective {
    /// Uploads `examples` to `device`. Fails if the kernels do not cover `config`.
    pub fn new(config: FusedConfig, examples: &Examples, device: &Device) -> Result<Self, Error> {
        let device = device.clone().without_autodiff();
        let network = FusedPyraNet::new(config, examples, &device)?;
        Ok(Self { network, device, example_count: examples.labels().len(), modules: LazyCell::new(Box::new(|| None)) })
    }

    /// `create_modules` is called only if Levenberg-Marquardt needs the modules.
    pub(super) fn with_modules(
        self,
        create_modules: impl FnOnce() -> Option<Box<dyn Objective>> + Send + 'static,
    ) -> Self {
        Self { modules: LazyCell::new(Box::new(create_modules)), ..self }
    }
}

impl Objective for GpuObjective {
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
        LazyCell::force_mut(&mut self.modules).as_mut()?.as_gauss_newton()
    }

    fn as_device_objective(&mut self) -> Option<&mut dyn DeviceObjective> {
        Some(self)
    }
}

impl DeviceObjective for GpuObjective {
    fn get_device(&self) -> &Device {
        &self.device
    }

    fn evaluate_on_device(
        &mut self,
        parameters: Tensor<1>,
        batch: Option<&[AugmentedSample]>,
        requires_gradient: bool,
    ) -> (Tensor<1>, Option<Tensor<1>>) {
        self.network.evaluate(parameters, batch, requires_gradient)
    }

    fn get_fused_network(&self) -> Option<&FusedPyraNet> {
        Some(&self.network)
    }
}
