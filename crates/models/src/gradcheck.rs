//! Checks a hand-derived backward pass against autodiff and against central differences.

use std::time::{Duration, Instant};

use burn::{
    module::Module,
    tensor::{DType, Device, Tensor, TensorData},
};
use rand::{RngExt, SeedableRng};

use crate::{GradientMode, GradientPathCounts, TensorInfo, flat, layers::upload_constant};

/// The result for one parameter tensor, or for the input.
///
/// Errors are the largest difference over the tensor, divided by its largest derivative.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// The tensor's name, or `input`.
    pub name: String,
    /// Its axes.
    pub shape: Vec<usize>,
    /// The hand-derived gradient's error against autodiff, on the device.
    pub against_autodiff: f64,
    /// Its error against central differences in `f64` on the CPU, at a sample of entries.
    pub against_differences: f64,
    /// Whether both are within the tolerances.
    pub passed: bool,
}

/// The result for a module.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    /// A row for each trainable tensor, then one for the input.
    pub rows: Vec<Row>,
    /// One forward and backward pass in the manual mode, after a warm-up.
    pub manual_time: Duration,
    /// The same in the autodiff mode.
    pub autodiff_time: Duration,
    /// The paths that this crate's layers took in the manual mode.
    pub manual_paths: GradientPathCounts,
    /// The same in the autodiff mode.
    pub autodiff_paths: GradientPathCounts,
}

impl Report {
    /// Whether every row passed, and no layer in the manual mode fell back to autodiff, which would
    /// compare autodiff with itself.
    pub fn passed(&self) -> bool {
        self.manual_paths.fallback_count == 0 && self.rows.iter().all(|row| row.passed)
    }
}

/// Entries of each tensor that central differences are taken at: half the largest, half at random.
const SAMPLE_COUNT: usize = 12;
const DIFFERENCE_STEP: f64 = 1e-6;

/// One forward and backward pass.
struct GradientPass {
    /// By the parameters, then by the input.
    gradient: Vec<f64>,
    duration: Duration,
    paths: GradientPathCounts,
}

/// Checks the gradient of a random weighted sum of `forward`'s output.
///
/// `module` and `input` must be on an autodiff device. `forward` runs the module in the mode that it
/// is given. `cpu` is a device with exact `f64`, for the differences. The tolerances against
/// autodiff and differences are 1e-10 and 1e-5 if `input` is `f64`, and both 2e-3 otherwise.
///
/// ```
/// use burn::tensor::{Device, Distribution, Tensor};
/// use pyranet_models::{Size, gradcheck, layers::PyramidalConfig};
///
/// let device = Device::flex().autodiff();
/// let layer = PyramidalConfig::new(Size::new(9, 7), 3, 1).init(&device)?;
/// let input = Tensor::<4>::random([2, 1, 9, 7], Distribution::Default, &device);
/// let report = gradcheck::check(&layer, input, &Device::flex(), |mut layer, input, mode| {
///     layer.mode = mode;
///     layer.forward(input)
/// });
/// assert!(report.passed() && report.manual_paths.manual_count == 1);
/// # Ok::<(), pyranet_models::ShapeError>(())
/// ```
pub fn check<M: Module, const I: usize, const O: usize>(
    module: &M,
    input: Tensor<I>,
    cpu: &Device,
    forward: impl Fn(M, Tensor<I>, GradientMode) -> Tensor<O>,
) -> Report {
    let mut rng = rand_pcg::Pcg32::seed_from_u64(0);
    let output_shape = forward(module.clone(), input.clone(), GradientMode::Autodiff).dims();
    let weights: Vec<f64> =
        (0..output_shape.iter().product()).map(|_| f64::from(rng.random_range(-1.0_f32..1.0))).collect();
    let compute_sum = |module: M, input: Tensor<I>, mode| {
        let output = forward(module, input, mode);
        (upload_constant(TensorData::new(weights.clone(), output_shape), &output) * output).sum()
    };
    let run_pass = |mode| {
        let start = Instant::now();
        let input = input.clone().detach().require_grad();
        let (sum, paths) = GradientPathCounts::record(|| compute_sum(module.clone(), input.clone(), mode));
        let gradients = sum.backward();
        let input_gradient = input.grad(&gradients).unwrap_or_else(|| input.without_autodiff().zeros_like());
        let tensors = flat::gradients(module, &gradients).into_iter().chain([input_gradient.reshape([-1])]);
        GradientPass { gradient: tensors.flat_map(flat::to_vec).collect(), duration: start.elapsed(), paths }
    };
    let [manual_pass, autodiff_pass] = [GradientMode::Manual, GradientMode::Autodiff].map(|mode| {
        let _warm_up = run_pass(mode);
        run_pass(mode)
    });
    let (manual, autodiff) = (&manual_pass.gradient, &autodiff_pass.gradient);

    let mut point = flat::parameters::<f64>(module);
    let parameter_count = point.len();
    point.extend(flat::to_vec::<f64, I>(input.clone()));
    let cpu_module = module.valid().to_device(cpu);
    let mut compute_difference = |index: usize| {
        let centre = point[index];
        let [above, below] = [centre + DIFFERENCE_STEP, centre - DIFFERENCE_STEP].map(|value| {
            point[index] = value;
            let input =
                Tensor::from_data(TensorData::new(point[parameter_count..].to_vec(), input.shape()), (cpu, DType::F64));
            compute_sum(flat::with_parameters(cpu_module.clone(), &point), input, GradientMode::Autodiff)
                .into_scalar::<f64>()
        });
        point[index] = centre;
        (above - below) / (2.0 * DIFFERENCE_STEP)
    };

    let [autodiff_tolerance, difference_tolerance] =
        if input.dtype() == DType::F64 { [1e-10, 1e-5] } else { [2e-3; 2] };
    let input_info = TensorInfo { name: "input".into(), shape: input.dims().to_vec(), trainable: true };
    let (mut rows, mut end) = (Vec::new(), 0);
    for info in flat::tensors(module).into_iter().chain([input_info]) {
        let mut entries: Vec<usize> = (end..end + info.count()).collect();
        end += info.count();
        if !info.trainable {
            continue;
        }
        entries.sort_by(|&a, &b| autodiff[b].abs().total_cmp(&autodiff[a].abs()));
        let scale = autodiff[entries[0]].abs().max(1e-3);
        let against_autodiff = find_max_magnitude(entries.iter().map(|&index| manual[index] - autodiff[index])) / scale;
        let sample = (0..SAMPLE_COUNT.min(entries.len()))
            .map(|rank| entries[if rank < SAMPLE_COUNT / 2 { rank } else { rng.random_range(rank..entries.len()) }]);
        let against_differences =
            find_max_magnitude(sample.map(|index| manual[index] - compute_difference(index))) / scale;
        let passed = against_autodiff <= autodiff_tolerance && against_differences <= difference_tolerance;
        rows.push(Row { name: info.name, shape: info.shape, against_autodiff, against_differences, passed });
    }
    Report {
        rows,
        manual_time: manual_pass.duration,
        autodiff_time: autodiff_pass.duration,
        manual_paths: manual_pass.paths,
        autodiff_paths: autodiff_pass.paths,
    }
}

/// The largest magnitude, or NaN if there is one.
fn find_max_magnitude(values: impl Iterator<Item = f64>) -> f64 {
    values.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}
