//! Limits a PyraNet's loss on the old classes.

use pyranet_kernels::ShapeError;
use pyranet_models::{PyraNetArchitecture, strongest_class};

use super::{head::DenseHead, output_layer::list_output_tensors};
use crate::fine_tuning::{
    family::GuardInput,
    guard::{CorrectProbe, Guard, GuardReport, ProbeConfig, choose_offset},
};

/// The fractions of the update that are tried in turn.
const UPDATE_SCALES: [f32; 7] = [1.0, 0.8, 0.6, 0.4, 0.2, 0.1, 0.0];

const PROBES: ProbeConfig = ProbeConfig {
    count: 4096,
    min_noise_scale: 1.0,
    noise_slope: 0.04,
    max_noise_scale: 1.6,
    shrinkage: 0.3,
    attraction: 0.1,
    small_class_attraction: 0.1,
};

/// Input planes give features that put the classes farther apart, so the probes must move farther to be as hard as real
/// images are.
const INPUT_PLANES_PROBES: ProbeConfig = ProbeConfig { attraction: 0.2, ..PROBES };

/// Scales down the update from the initial parameters to `parameters`, and lowers the new classes' biases.
pub(super) fn limit_update(
    architecture: &PyraNetArchitecture,
    parameters: &mut [f32],
    guard: &Guard<'_>,
    input: &GuardInput<'_>,
) -> Result<GuardReport, ShapeError> {
    let initial_parameters = input.initial_parameters;
    let head = DenseHead::new(architecture, input.layer_index)?;
    let (output_count, old_class_count) = (head.output_count, guard.gaussians.count_classes());
    let probes = if architecture.input_planes.is_some() { &INPUT_PLANES_PROBES } else { &PROBES };
    let classify = |parameters: &[f32]| {
        guard.classify_probes(probes, output_count, |features, labels| {
            let logits = head.compute_logits(parameters, features);
            let rows = logits.chunks_exact(output_count).zip(labels);
            rows.filter_map(|(logits, &label)| {
                let (old_logits, new_logits) = logits.split_at(old_class_count);
                let (predicted, old_max) = strongest_class(old_logits);
                let new_max = new_logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                (predicted == label).then_some(CorrectProbe { label, margin: new_max - old_max })
            })
            .collect()
        })
    };
    let initially_correct = classify(initial_parameters);
    let max_lost_count = guard.compute_max_lost_count(probes);

    let layout = architecture.create_layout()?;
    let [weights, biases] = list_output_tensors(architecture);
    let (weights, biases) = (layout.get_range(&weights)?, layout.get_range(&biases)?);
    let is_new_output = |index: usize| {
        [&weights, &biases]
            .iter()
            .any(|range| range.contains(&index) && (index - range.start) % output_count >= old_class_count)
    };
    // Each repetition on one data set overfits it further, in directions that the Gaussians do not resolve.
    // Halving the update each time bounds the sum.
    let max_update_scale = 0.5_f32.powf(guard.repetition_count as f32);
    let trained_parameters = parameters.to_vec();
    let (mut update_scale, mut correct) = (0.0, Vec::new());
    for scale in UPDATE_SCALES {
        update_scale = scale * max_update_scale;
        for index in (0..initial_parameters.len()).filter(|&index| !is_new_output(index)) {
            let initial = initial_parameters[index];
            parameters[index] = initial + update_scale * (trained_parameters[index] - initial);
        }
        correct = classify(parameters);
        if guard.count_lost(&initially_correct, &correct) <= max_lost_count {
            break;
        }
    }

    let score_offset = choose_offset(&correct, max_lost_count);
    parameters[biases][old_class_count..].iter_mut().for_each(|bias| *bias -= score_offset);
    correct.retain(|probe| probe.margin <= score_offset);
    let accuracy_loss = guard.count_lost(&initially_correct, &correct) as f64 / probes.count as f64;
    Ok(GuardReport { update_scale, score_offset, accuracy_loss })
}
