//! Seed selection for every stage but the last: one pass, in which a plane is made wherever there is a
//! strong feature to which no plane responds. Planes never change afterwards.

use pyranet_kernels::neocognitron::{Stimulus, Templates};

use super::{
    features::{BLOCK_SIZE, Features},
    planes::{Planes, has_nonzero_input},
    progress::ProgressCallback,
    quota::Quota,
};
use crate::Error;

/// A seed needs at least this fraction of the image's strongest inhibition.
const MIN_SEED_INHIBITION_RATIO: f32 = 0.2;

/// Returns false immediately if a plane is needed beyond a [`Quota::Greedy`].
pub(super) fn grow_planes(
    planes: &mut Planes,
    features: &Features<'_>,
    order: &[usize],
    quota: Quota,
    report_progress: ProgressCallback<'_>,
) -> Result<bool, Error> {
    let mut known_templates = planes.create_templates(0..planes.len());
    for (index, block) in order.chunks(BLOCK_SIZE).enumerate() {
        let presented_count = index * BLOCK_SIZE + block.len();
        if matches!(quota, Quota::Paced { .. }) && planes.len() >= quota.get_limit(presented_count) {
            report_progress(planes.len(), presented_count)?;
            continue;
        }
        if known_templates.planes() < planes.len() {
            known_templates = planes.create_templates(0..planes.len());
        }
        let find_candidates = |stimulus: &Stimulus<f32>| {
            let v = &stimulus.inhibition;
            let min_inhibition = MIN_SEED_INHIBITION_RATIO * v.iter().copied().fold(0.0, f32::max);
            let mut candidates: Vec<_> = (0..v.len())
                .filter(|&position| v[position] > min_inhibition && has_nonzero_input(v[position]))
                .collect();
            remove_covered(&mut candidates, planes, &known_templates, stimulus);
            candidates
        };
        for (offset, (stimulus, mut candidates)) in
            features.compute_stimuli(block, find_candidates).into_iter().enumerate()
        {
            // Only planes made since the candidates were last checked can change them.
            let mut checked_count = known_templates.planes();
            while !candidates.is_empty() {
                remove_covered(
                    &mut candidates,
                    planes,
                    &planes.create_templates(checked_count..planes.len()),
                    &stimulus,
                );
                checked_count = planes.len();
                let v = |candidate: usize| stimulus.inhibition[candidates[candidate]];
                let Some(strongest) = (0..candidates.len()).rev().max_by(|&a, &b| v(a).total_cmp(&v(b))) else { break };
                if planes.len() >= quota.get_limit(index * BLOCK_SIZE + offset + 1) {
                    match quota {
                        Quota::Greedy { .. } => return Ok(false),
                        Quota::Paced { .. } => break,
                    }
                }
                planes.seed(&stimulus, candidates.remove(strongest));
                // One block can seed a whole stage, and the callback checks its memory.
                report_progress(planes.len(), index * BLOCK_SIZE + offset)?;
            }
        }
        report_progress(planes.len(), presented_count)?;
    }
    Ok(true)
}

/// Removes the candidates at or near which one of `templates` fires.
fn remove_covered(candidates: &mut Vec<usize>, planes: &Planes, templates: &Templates<f32>, stimulus: &Stimulus<f32>) {
    if templates.planes() == 0 {
        return;
    }
    let (cosines, size, radius) = (templates.respond(stimulus), planes.cells.window.input, planes.config.competition);
    let is_firing = |position| cosines.at(position).iter().any(|&cosine| planes.is_firing(cosine));
    let get_neighbourhood = |centre: usize, side: usize| {
        centre.saturating_sub(radius)..side.min(centre.saturating_add(radius).saturating_add(1))
    };
    candidates.retain(|position| {
        !get_neighbourhood(position / size.width, size.height).any(|row| {
            get_neighbourhood(position % size.width, size.width).any(|column| is_firing(row * size.width + column))
        })
    });
}
