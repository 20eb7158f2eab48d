//! Choosing a backend, with no silent fallback.

use anyhow::Result;
use burn::tensor::Device;
use clap::{Args, ValueEnum};
use pyranet_kernels::InstructionSet;
use pyranet_models::{DeviceCounter, Engine, GradientMode};

use crate::{
    console,
    flags::parse_choice,
    usage::{create_usage_error, ensure_usage},
};

/// A Burn backend. Each has a feature of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    /// Burn's CPU backend
    Flex,
    /// Burn's older CPU backend
    Ndarray,
    /// A GPU, through Vulkan, Metal or DirectX 12
    Wgpu,
}

impl Backend {
    fn is_compiled_in(self) -> bool {
        [cfg!(feature = "flex"), cfg!(feature = "ndarray"), cfg!(feature = "wgpu")][self as usize]
    }

    fn create_engine(self, device: &Device, is_fused: bool, mode: GradientMode) -> Engine {
        match self {
            _ if !is_fused => Engine::Burn { device: device.clone(), mode },
            Self::Wgpu => Engine::FusedGpu { device: device.clone() },
            Self::Flex | Self::Ndarray => Engine::Fused,
        }
    }

    /// The device, and the name of the hardware behind it.
    fn open(self) -> Result<(Device, String)> {
        #[allow(unused_variables, reason = "not every build has a CPU backend")]
        let cpu = || format!("CPU, {}, {} threads", InstructionSet::best(), rayon::current_num_threads());
        match self {
            #[cfg(feature = "flex")]
            Self::Flex => Ok((Device::flex(), cpu())),
            #[cfg(feature = "ndarray")]
            #[allow(deprecated, reason = "burn-ndarray is a supported backend")]
            Self::Ndarray => Ok((Device::ndarray(), cpu())),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => {
                let unavailable = |cause| {
                    anyhow::anyhow!(
                        "the wgpu backend found no usable adapter; install a Vulkan, Metal or DirectX 12 driver, or choose another --backend ({cause})"
                    )
                };
                let (device, setup) = Device::wgpu_options()
                    .tasks_max(pyranet_models::gpu::DISPATCHES_PER_SUBMISSION)
                    .init_with_setup()
                    .map_err(unavailable)?;
                let adapter = setup.adapter.get_info();
                Ok((device, format!("{}, {}", adapter.name, adapter.backend)))
            }
            #[allow(unreachable_patterns, reason = "a build may have every backend")]
            _ => Err(create_usage_error(format!(
                "the {self} backend is not compiled in; build with `--features {self}`"
            ))),
        }
    }
}

/// What runs a network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    /// The kernels, a whole network at a time
    Fused,
    /// The Burn modules
    Burn,
}

/// Where and how to compute. `None` chooses the default.
#[derive(Debug, Clone, Copy, Default, Args)]
pub struct ComputeOptions {
    /// Burn backend [default: the first that is compiled in]
    #[arg(long, global = true)]
    pub backend: Option<Backend>,
    /// What runs the network [default: fused, but burn on ndarray or with autodiff gradients]
    #[arg(long, global = true)]
    pub engine: Option<EngineKind>,
    /// Hand-derived gradients, or Burn's autodiff [default: manual]
    #[arg(long, global = true, value_name = "MODE", value_parser = parse_choice::<GradientMode>())]
    pub gradients: Option<GradientMode>,
}

impl ComputeOptions {
    /// Fails if they select anything but the CPU kernels, on which `subject` always runs.
    pub(crate) fn require_cpu_kernels(self, subject: &str) -> Result<()> {
        ensure_usage!(
            self.backend.is_none_or(|backend| backend == Backend::Flex)
                && self.engine != Some(EngineKind::Burn)
                && self.gradients.is_none_or(|mode| mode == GradientMode::Manual),
            "{subject} runs only on the CPU kernels; omit --backend, --engine and --gradients"
        );
        Ok(())
    }
}

/// An open device, and the engine that runs on it.
pub struct Compute {
    pub(crate) backend: Backend,
    pub(crate) adapter: String,
    pub(crate) device: Device,
    pub(crate) mode: GradientMode,
    pub(crate) engine: Engine,
    /// On a GPU backend.
    pub(crate) counter: Option<DeviceCounter>,
}

impl Compute {
    /// Fails if the backend is not compiled in or has no adapter.
    pub fn open(options: ComputeOptions) -> Result<Self> {
        let first = Backend::value_variants().iter().copied().find(|backend| backend.is_compiled_in());
        let (backend, mode) =
            (options.backend.or(first).unwrap_or(Backend::Flex), options.gradients.unwrap_or_default());
        let prefers_fused = backend != Backend::Ndarray && mode == GradientMode::Manual;
        let is_fused = options.engine.map_or(prefers_fused, |kind| kind == EngineKind::Fused);
        ensure_usage!(
            !is_fused || mode == GradientMode::Manual,
            "--gradients {mode} does not apply to --engine fused, which has only hand-derived gradients"
        );
        let (device, adapter) = backend.open()?;
        let engine = backend.create_engine(&device, is_fused, mode);
        let counter = (backend == Backend::Wgpu).then(DeviceCounter::start);
        Ok(Self { backend, adapter, device, mode, engine, counter })
    }

    /// As [`Self::open`], and prints what was chosen.
    pub(crate) fn open_and_print(options: ComputeOptions) -> Result<Self> {
        let compute = Self::open(options)?;
        console::print_status("Backend", compute.describe());
        Ok(compute)
    }

    /// An engine on the same device. `None` keeps this one's kind or mode, as far as the other argument allows.
    pub(crate) fn select_engine(&self, kind: Option<EngineKind>, mode: Option<GradientMode>) -> Engine {
        let mode = mode.unwrap_or(self.mode);
        let stays_fused = mode == GradientMode::Manual && !matches!(self.engine, Engine::Burn { .. });
        self.backend.create_engine(&self.device, kind.map_or(stays_fused, |kind| kind == EngineKind::Fused), mode)
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} ({}), {} engine, {} gradients", self.backend, self.adapter, self.engine.name(), self.mode)
    }

    /// A device that computes in `f64`.
    pub(crate) fn get_f64_device(&self) -> Device {
        #[cfg(feature = "wgpu")]
        if self.backend == Backend::Wgpu {
            return Device::flex();
        }
        self.device.clone()
    }
}
