//! Which planes there are, and their sizes and constants.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{ShapeError, Size, ensure_shape, image::Channels};

/// A measurement of an image, averaged over each cell of a grid.
///
/// Here g is the grey level from 0 to 255, dx and dy are its halved central differences, E is a cell's mean of
/// dx² + dy², and the local contrast is √(the mean of E over 5×5 cells) + 4. Edges repeat.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PlaneKind {
    /// Eight planes: the positive parts of ±dx − |dy|, ±dy − |dx| and min(±dx, ±dy), over the local contrast.
    Orientations,
    /// Two planes: the positive parts of ±(g − the mean of its four neighbours), over the local contrast.
    Spots,
    /// The fourth root of E.
    Energy,
    /// g itself.
    Brightness,
    /// (g − its mean) / (its standard deviation + 1), over the cells of the image.
    #[serde(alias = "gray")]
    #[strum(serialize = "gray", to_string = "grey")]
    Grey,
    /// Two planes: blue − g and red − g.
    #[serde(alias = "color")]
    #[strum(serialize = "color", to_string = "colour")]
    Colour,
}

impl PlaneKind {
    /// The number of planes of all kinds together.
    pub const PLANE_COUNT: usize = 15;

    /// The indices of its planes among those of all kinds.
    pub const fn get_range(self) -> Range<usize> {
        match self {
            Self::Orientations => 0..8,
            Self::Spots => 8..10,
            Self::Energy => 10..11,
            Self::Brightness => 11..12,
            Self::Grey => 12..13,
            Self::Colour => 13..15,
        }
    }

    /// The number of its planes.
    pub fn count_planes(self) -> usize {
        self.get_range().len()
    }
}

/// The planes that a network reads, each standardised by a fixed mean and deviation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InputPlanes {
    /// In the order of [`PlaneKind`]'s variants, without repeats.
    pub kinds: Vec<PlaneKind>,
    /// The side of a cell, in pixels. The rows and columns after the last whole cell are ignored.
    pub cell: usize,
    /// What is subtracted from each plane.
    pub means: Vec<f32>,
    /// What each plane is then divided by.
    pub deviations: Vec<f32>,
}

impl InputPlanes {
    /// The weights of red, green and blue in g (ITU-R BT.601).
    pub const GREY_WEIGHTS: [f64; 3] = [0.299, 0.587, 0.114];
    /// The side, in cells, of the square over which the local contrast is measured.
    pub const CONTRAST_SIDE: usize = 5;
    /// Added to the local contrast, so that noise in a flat area is not amplified.
    pub const CONTRAST_OFFSET: f64 = 4.0;
    /// Added to E, whose roots would otherwise magnify rounding errors near zero.
    pub const ENERGY_OFFSET: f64 = 0.01;
    /// The number of cells that a grid should not much exceed.
    const TARGET_CELL_COUNT: f64 = 256.0;
    /// The default size keeps at most this many pixels along the side of a cell.
    const MAX_DEFAULT_CELL: f64 = 4.0;

    /// The planes of `kinds`, not standardised, on a grid that suits images of `size`.
    pub fn new(mut kinds: Vec<PlaneKind>, size: Size) -> Self {
        kinds.sort_unstable();
        kinds.dedup();
        let plane_count = kinds.iter().map(|kind| kind.count_planes()).sum();
        let cell = (Self::compute_cell(size).round() as usize).min(size.height).min(size.width).max(1);
        Self { kinds, cell, means: vec![0.0; plane_count], deviations: vec![1.0; plane_count] }
    }

    /// The side of a cell before rounding. A tiny image has no pixels to spare.
    fn compute_cell(size: Size) -> f64 {
        let side = (size.area() as f64 / Self::TARGET_CELL_COUNT).sqrt();
        if side < 1.0 { 1.0 } else { side.max(2.0) }
    }

    /// What images of about `original` are best resized to: a whole number of cells, and about 256 at most.
    pub fn choose_image_size(original: Size) -> Size {
        let exact_cell = Self::compute_cell(original);
        if exact_cell == 1.0 {
            return original;
        }
        let cell = (exact_cell + 0.25).min(Self::MAX_DEFAULT_CELL) as usize;
        // The default layers cover every cell only if both counts are even.
        let choose_side = |side: usize| {
            let cell_count = 2 * (side as f64 / exact_cell / 2.0).round().max(1.0) as usize;
            (cell * cell_count).min(Size::MAX_INPUT_SIDE)
        };
        Size::new(choose_side(original.height), choose_side(original.width))
    }

    /// The number of planes.
    pub fn count_planes(&self) -> usize {
        self.kinds.iter().map(|kind| kind.count_planes()).sum()
    }

    /// The indices of the planes of `kind`; empty if there are none.
    pub fn find_planes(&self, kind: PlaneKind) -> Range<usize> {
        let start = self.kinds.iter().filter(|&&other| other < kind).map(|other| other.count_planes()).sum();
        start..start + if self.kinds.contains(&kind) { kind.count_planes() } else { 0 }
    }

    /// The channels of the images that it reads.
    pub fn get_channels(&self) -> Channels {
        if self.kinds.contains(&PlaneKind::Colour) { Channels::Rgb } else { Channels::Grey }
    }

    /// The size of a plane for images of `size`. Fails if the fields are inconsistent.
    pub fn compute_grid(&self, size: Size) -> Result<Size, ShapeError> {
        size.check_as_input()?;
        ensure_shape!(!self.kinds.is_empty(), "there must be at least one input plane");
        ensure_shape!(self.kinds.is_sorted_by(|a, b| a < b), "the kinds of input plane are repeated or out of order");
        ensure_shape!(
            (1..=size.height.min(size.width)).contains(&self.cell),
            "a cell of side {} does not fit images of {size}",
            self.cell
        );
        let (plane_count, lengths) = (self.count_planes(), [self.means.len(), self.deviations.len()]);
        ensure_shape!(
            lengths == [plane_count; 2],
            "the input planes' means and deviations have the lengths {lengths:?}, expected {plane_count}"
        );
        ensure_shape!(
            self.means.iter().all(|mean| mean.is_finite())
                && self.deviations.iter().all(|&deviation| deviation.is_normal() && deviation > 0.0),
            "the input planes' means must be finite, and their deviations above 0"
        );
        Ok(Size::new(size.height / self.cell, size.width / self.cell))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_size_has_a_bounded_grid_for_any_original() {
        let sides = [1, 2, 7, 8, 15, 16, 20, 28, 42, 50, 92, 112, 333, 3000, 4000, 60_000];
        for original in sides.iter().flat_map(|&height| sides.map(|width| Size::new(height, width))) {
            let size = InputPlanes::choose_image_size(original);
            let grid = InputPlanes::new(vec![PlaneKind::Grey], size).compute_grid(size).unwrap();
            assert!(grid.area() <= 512, "{original} is resized to {size}, with a grid of {grid}");
        }
        let choose = |height, width| InputPlanes::choose_image_size(Size::new(height, width)).to_string();
        assert_eq!(
            [choose(8, 8), choose(28, 28), choose(50, 42), choose(3000, 4000)],
            ["8x8", "28x28", "54x42", "56x72"]
        );
    }
}
