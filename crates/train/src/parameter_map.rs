//! The map between the flat parameter vector and a trainer's position, which holds only the trainable
//! parameters, each divided by its segment's rate scale.

use std::ops::Range;

#[cfg(feature = "wgpu")]
use pyranet_models::gpu::TensorUpdate;

use crate::{Segment, vector::Vector};

/// Consecutive trainable segments with the same scale and bound.
struct Block {
    parameter_range: Range<usize>,
    position_range: Range<usize>,
    scale: f32,
    lower_bound: f32,
}

/// Consecutive values of a position that all have weight decay, or all lack it.
pub(crate) struct DecayRange {
    pub range: Range<usize>,
    pub has_weight_decay: bool,
}

pub(crate) struct TrainableParameterMap {
    blocks: Vec<Block>,
    decay_ranges: Vec<DecayRange>,
    parameter_count: usize,
    trainable_count: usize,
}

impl TrainableParameterMap {
    pub fn new(segments: impl IntoIterator<Item = Segment>) -> Self {
        let mut map = Self { blocks: Vec::new(), decay_ranges: Vec::new(), parameter_count: 0, trainable_count: 0 };
        for segment in segments {
            let length = segment.tensor.count();
            if segment.tensor.trainable && !segment.frozen && length > 0 {
                map.append_trainable(&segment, length);
                map.trainable_count += length;
            }
            map.parameter_count += length;
        }
        map
    }

    /// Merges adjacent ranges, because each range costs a tensor operation on a device.
    fn append_trainable(&mut self, segment: &Segment, length: usize) {
        let Segment { rate_scale: scale, lower_bound, has_weight_decay, .. } = *segment;
        let parameter_range = self.parameter_count..self.parameter_count + length;
        let position_range = self.trainable_count..self.trainable_count + length;
        match self.decay_ranges.last_mut() {
            Some(last) if last.has_weight_decay == has_weight_decay => last.range.end += length,
            _ => self.decay_ranges.push(DecayRange { range: position_range.clone(), has_weight_decay }),
        }
        if let Some(last) = self.blocks.last_mut()
            && last.parameter_range.end == parameter_range.start
            && (last.scale, last.lower_bound) == (scale, lower_bound)
        {
            last.parameter_range.end += length;
            last.position_range.end += length;
        } else {
            self.blocks.push(Block { parameter_range, position_range, scale, lower_bound });
        }
    }

    /// The length of the flat parameter vector.
    pub fn get_parameter_count(&self) -> usize {
        self.parameter_count
    }

    /// The length of a position.
    pub fn get_trainable_count(&self) -> usize {
        self.trainable_count
    }

    /// Whether a position is the flat vector itself.
    pub fn is_identity(&self) -> bool {
        self.trainable_count == self.parameter_count
            && self.blocks.iter().all(|block| block.scale == 1.0 && !block.lower_bound.is_finite())
    }

    /// Ranges that cover a position, in order.
    pub fn get_decay_ranges(&self) -> &[DecayRange] {
        &self.decay_ranges
    }

    /// For each value of a position, its index in the flat vector.
    pub fn list_parameter_indices(&self) -> Vec<usize> {
        self.blocks.iter().flat_map(|block| block.parameter_range.clone()).collect()
    }

    /// For each value of a position, its rate scale.
    pub fn list_scales(&self) -> Vec<f32> {
        self.blocks.iter().flat_map(|block| block.position_range.clone().map(|_| block.scale)).collect()
    }

    pub fn extract_position(&self, parameters: &Vector) -> Vector {
        let mut position = parameters.create_filled(self.trainable_count, 0.0);
        for block in &self.blocks {
            let start = block.parameter_range.start;
            position.assign_scaled(block.position_range.clone(), block.scale.recip(), parameters, start);
        }
        position
    }

    pub fn write_parameters(&self, position: &Vector, parameters: &mut Vector) {
        for block in &self.blocks {
            parameters.assign_scaled(block.parameter_range.clone(), block.scale, position, block.position_range.start);
            if block.lower_bound.is_finite() {
                parameters.clamp_below(block.parameter_range.clone(), block.lower_bound);
            }
        }
    }

    /// Converts the gradient by the parameters to the gradient by the position.
    pub fn write_gradient(&self, parameter_gradient: &Vector, gradient: &mut Vector) {
        for block in &self.blocks {
            let start = block.parameter_range.start;
            gradient.assign_scaled(block.position_range.clone(), block.scale, parameter_gradient, start);
        }
    }

    /// Zeroes `gradient` where `position` is below its bound, since the parameter is constant there.
    pub fn zero_infeasible_gradient(&self, position: &Vector, gradient: &mut Vector) {
        for block in self.blocks.iter().filter(|block| block.lower_bound.is_finite()) {
            gradient.zero_where_below(block.position_range.clone(), position, block.lower_bound / block.scale);
        }
    }

    /// Clamps `position` to the lower bounds.
    pub fn project(&self, position: &mut Vector) {
        for block in self.blocks.iter().filter(|block| block.lower_bound.is_finite()) {
            position.clamp_below(block.position_range.clone(), block.lower_bound / block.scale);
        }
    }

    /// How the fused GPU step updates each tensor of the flat vector. `None` if a tensor is scaled or
    /// bounded, or its values are not all treated alike.
    #[cfg(feature = "wgpu")]
    pub fn find_tensor_updates(&self, tensor_lengths: &[usize]) -> Option<Vec<TensorUpdate>> {
        let contains = |range: &Range<usize>, start, length| range.start <= start && start + length <= range.end;
        let (mut parameter_start, mut position_start, mut updates) = (0, 0, Vec::new());
        for &length in tensor_lengths {
            match self.blocks.iter().find(|block| contains(&block.parameter_range, parameter_start, length)) {
                None => updates.push(TensorUpdate::Frozen),
                Some(block) if block.scale != 1.0 || block.lower_bound.is_finite() => return None,
                Some(_) => {
                    let decay =
                        self.decay_ranges.iter().find(|decay| contains(&decay.range, position_start, length))?;
                    updates.push(TensorUpdate::Trainable { has_weight_decay: decay.has_weight_decay });
                    position_start += length;
                }
            }
            parameter_start += length;
        }
        (position_start == self.trainable_count).then_some(updates)
    }
}
