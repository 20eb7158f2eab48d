//! The geometry and the response function of an S-layer.

use super::{Map, Window};
use crate::{Real, ShapeError, Size, ensure_shape, simd::LANES};

/// An S-cell's output function.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Response {
    /// Equation 1, which is above zero exactly when the cosine exceeds the threshold.
    Firing {
        /// θ
        threshold: f64,
    },
    /// The cosine between input and template, or 0 if that is negative.
    Cosine,
}

impl Response {
    /// Checks that a threshold lies between 0 and 1.
    pub fn check(self) -> Result<(), ShapeError> {
        if let Self::Firing { threshold } = self {
            ensure_shape!(threshold > 0.0 && threshold < 1.0, "a threshold must lie between 0 and 1, not {threshold}");
        }
        Ok(())
    }

    /// Both responses are [rise·B·d − cut·B·m]₊ / (floor + slope·B·m). Returns `[rise, cut, floor, slope]`.
    pub fn terms(self) -> [f64; 4] {
        match self {
            Self::Firing { threshold } => {
                let rise = threshold / (1.0 - threshold);
                [rise, rise * threshold, 1.0, threshold]
            }
            Self::Cosine => [1.0, 0.0, 0.0, 1.0],
        }
    }
}

/// The checked geometry of an S-layer, for any number of planes.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SCells {
    /// The fixed weights c, at stride 1.
    pub window: Window,
    /// The number of input planes.
    pub input_planes: usize,
    /// The cell's function.
    pub response: Response,
}

impl SCells {
    /// Added under the square roots of v and ‖w‖, whose derivative at zero is infinite.
    pub const EPSILON: f64 = 1e-12;
    /// The maximum number of a layer's input or output planes.
    pub const MAX_PLANE_COUNT: usize = 1 << 16;

    /// Cells at every position of `size`, with a mask c that falls to `rim` at `radius`.
    pub fn new(size: Size, input_planes: usize, radius: f64, rim: f64, response: Response) -> Result<Self, ShapeError> {
        ensure_shape!(
            (1..=Self::MAX_PLANE_COUNT).contains(&input_planes),
            "an S-layer reads from 1 to {} planes, not {input_planes}",
            Self::MAX_PLANE_COUNT
        );
        response.check()?;
        Ok(Self { window: Window::disc(size, size, 1, radius, rim)?, input_planes, response })
    }

    /// The same cells with another response.
    pub fn with_response(self, response: Response) -> Self {
        Self { response, ..self }
    }

    /// Weights in one template, which is stored `[taps, input planes]`.
    pub fn template_len(&self) -> usize {
        self.window.taps.len() * self.input_planes
    }

    /// Adds `strength`·√c·u around `position` to a template.
    pub fn accumulate_patch<T: Real>(&self, template: &mut [T], input: &Map<T>, position: usize, strength: f64) {
        let (row, column) = (position / self.window.input.width, position % self.window.input.width);
        for (tap, weights) in self.window.taps.iter().zip(template.chunks_exact_mut(self.input_planes)) {
            let factor = T::of(strength * tap.weight.sqrt());
            let values = self.window.source(row, column, tap).map_or(&[][..], |source| input.at(source));
            weights.iter_mut().zip(values).for_each(|(weight, &value)| *weight += factor * value);
        }
    }

    pub(super) fn input_groups(&self) -> usize {
        self.input_planes.div_ceil(LANES)
    }
}
