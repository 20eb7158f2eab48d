//! The out-of-distribution flag as ONNX operators.

use pyranet_kernels::planes::{InputPlanes, PlaneKind};

use super::{graph::Value, proto::FLOAT};
use crate::distribution::DistributionRegion;

/// The distance from the nearest of `regions`, as `[batch]`; `None` if there are none. `summary` is `[batch, values]`.
pub(super) fn build_distance<'a>(
    planes: &InputPlanes,
    regions: &[DistributionRegion],
    summary: Value<'a>,
) -> Option<Value<'a>> {
    let (graph, descriptor) = (summary.graph(), build_descriptor(planes, summary));
    let build_for_region = |region: &DistributionRegion| {
        let length = region.mean.len();
        let centred = descriptor - graph.floats(&[length], region.mean.iter().copied());
        let whitened = centred.with("MatMul", graph.floats(&[length, length], region.whitening.iter().copied()));
        whitened.reduce("ReduceSumSquare", &[1], false)
    };
    regions.iter().map(build_for_region).reduce(|nearest, distance| nearest.with("Min", distance))
}

fn build_descriptor<'a>(planes: &InputPlanes, summary: Value<'a>) -> Value<'a> {
    let (graph, colour) = (summary.graph(), planes.find_planes(PlaneKind::Colour));
    if colour.is_empty() {
        return summary;
    }
    let [offsets, scales] = [&planes.means, &planes.deviations]
        .map(|values| graph.floats(&[colour.len()], values[colour.clone()].iter().copied()));
    let means = summary.slice(1, colour.clone()) * scales + offsets;
    let deviations =
        summary.slice(1, planes.count_planes() + colour.start..planes.count_planes() + colour.end) * scales;
    let level = Value::concatenate(&[means, deviations]).reduce("ReduceL1", &[1], true);
    let is_grey = level.with("Less", graph.float(DistributionRegion::MIN_COLOUR_LEVEL.into()));
    Value::concatenate(&[summary, is_grey.cast(FLOAT)])
}
