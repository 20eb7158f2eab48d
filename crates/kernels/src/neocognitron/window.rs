use crate::{ShapeError, Size, ensure_shape};

/// One position of a mask.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tap {
    /// The row within the window.
    pub row: usize,
    /// The column within the window.
    pub column: usize,
    /// The mask's value there.
    pub weight: f64,
}

/// A disc-shaped mask, and how it is placed on an input grid to give an output grid.
///
/// The two grids share their centre. Where that puts cells between input positions, the window has
/// an even side.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Window {
    /// The input grid.
    pub input: Size,
    /// The output grid.
    pub output: Size,
    /// Input positions between neighbouring cells.
    pub stride: usize,
    /// The rectangle around the disc.
    pub side: Size,
    /// Rows and columns by which the first cell's window overhangs the input.
    pub padding: [usize; 2],
    /// The positions inside the disc, in row-major order.
    pub taps: Vec<Tap>,
}

impl Window {
    /// The largest radius of a disc.
    pub const MAX_RADIUS: f64 = 16.0;

    /// A disc whose weights fall from 1 at the centre to `rim` at `radius`, as rim^(r²/radius²).
    pub fn disc(input: Size, output: Size, stride: usize, radius: f64, rim: f64) -> Result<Self, ShapeError> {
        ensure_shape!(rim > 0.0 && rim <= 1.0, "a mask's value at its rim must be above 0 and at most 1, not {rim}");
        Self::from_profile(input, output, stride, radius, |square| rim.powf(square / (radius * radius)))
    }

    /// A disc whose weights are `profile` of the squared distance from its centre.
    pub(super) fn from_profile(
        input: Size,
        output: Size,
        stride: usize,
        radius: f64,
        profile: impl Fn(f64) -> f64,
    ) -> Result<Self, ShapeError> {
        input.check_as_input()?;
        output.check_as_input()?;
        ensure_shape!(
            (0.75..=Self::MAX_RADIUS).contains(&radius),
            "a radius must be from 0.75 to {}, not {radius}",
            Self::MAX_RADIUS
        );
        ensure_shape!(
            (1..=Size::MAX_INPUT_SIDE).contains(&stride),
            "a stride must be from 1 to {}, not {stride}",
            Size::MAX_INPUT_SIDE
        );
        let axis = |input: usize, output: usize| -> Result<_, ShapeError> {
            let span = (output - 1) * stride;
            let on_grid = (input - 1 + span).is_multiple_of(2);
            let side = if on_grid { 2 * radius as usize + 1 } else { 2 * (radius + 0.5) as usize };
            ensure_shape!(
                span + side >= input,
                "{output} cells of radius {radius} at stride {stride} do not cover {input} positions"
            );
            Ok((side, (span + side - input) / 2))
        };
        let ((height, top), (width, left)) = (axis(input.height, output.height)?, axis(input.width, output.width)?);
        let offset = |position: usize, side: usize| position as f64 - (side - 1) as f64 / 2.0;
        let taps = (0..height * width).filter_map(|index| {
            let (row, column) = (index / width, index % width);
            let square = offset(row, height).powi(2) + offset(column, width).powi(2);
            (square <= radius * radius).then(|| Tap { row, column, weight: profile(square) })
        });
        Ok(Self { input, output, stride, side: Size::new(height, width), padding: [top, left], taps: taps.collect() })
    }

    /// The same window with weights that sum to `total`.
    pub fn summing_to(mut self, total: f64) -> Self {
        let sum: f64 = self.taps.iter().map(|tap| tap.weight).sum();
        for tap in &mut self.taps {
            tap.weight *= total / sum;
        }
        self
    }

    /// The weights as a row-major rectangle, zero outside the disc.
    pub fn rectangle(&self) -> Vec<f64> {
        let weights: Vec<_> = self.taps.iter().map(|tap| tap.weight).collect();
        self.expand_templates(&weights, 1)
    }

    /// Templates of shape `[planes, taps, input_plane_count]` as convolution masks of shape
    /// `[planes, input_plane_count, height, width]`, which are zero outside the disc.
    pub fn expand_templates<T: Copy + Default>(&self, templates: &[T], input_plane_count: usize) -> Vec<T> {
        let mut masks = Vec::new();
        for template in templates.chunks_exact((self.taps.len() * input_plane_count).max(1)) {
            for input_plane in 0..input_plane_count {
                let start = masks.len();
                masks.resize(start + self.side.area(), T::default());
                for (tap, weights) in self.taps.iter().zip(template.chunks_exact(input_plane_count)) {
                    masks[start + tap.row * self.side.width + tap.column] = weights[input_plane];
                }
            }
        }
        masks
    }

    /// The input position that `tap` of the cell at `row` and `column` reads, unless it is padding.
    #[inline(always)]
    pub fn source(&self, row: usize, column: usize, tap: &Tap) -> Option<usize> {
        let row = (row * self.stride + tap.row).wrapping_sub(self.padding[0]);
        let column = (column * self.stride + tap.column).wrapping_sub(self.padding[1]);
        (row < self.input.height && column < self.input.width).then(|| row * self.input.width + column)
    }

    /// Each cell's row and column, in row-major order.
    #[inline(always)]
    pub(super) fn cells(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let Size { height, width } = self.output;
        (0..height).flat_map(move |row| (0..width).map(move |column| (row, column)))
    }

    /// The taps as runs along a row, of at most `max_len`.
    pub(super) fn runs(&self, max_len: usize) -> Vec<Run> {
        let rows = self.taps.chunk_by(|left, right| left.row == right.row);
        let runs = rows.flat_map(|row| row.chunks(max_len.max(1))).scan(0, |first_tap, taps| {
            *first_tap += taps.len();
            Some(Run { first_tap: *first_tap - taps.len(), len: taps.len(), row: taps[0].row, column: taps[0].column })
        });
        runs.collect()
    }
}

/// Neighbouring taps in one row of a window.
#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    pub first_tap: usize,
    pub len: usize,
    pub row: usize,
    pub column: usize,
}

/// A [`Run`] of one cell, placed on the input and clipped to its edges.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct PlacedRun {
    pub cell: usize,
    pub first_tap: usize,
    pub first_position: usize,
    pub len: usize,
}

impl Run {
    /// Calls `visit` for each cell in which the run overlaps the input.
    #[inline(always)]
    pub fn for_each_placement(self, window: &Window, mut visit: impl FnMut(PlacedRun)) {
        let (Size { height, width }, [top, left], stride, output) =
            (window.input, window.padding, window.stride, window.output);
        for cell_row in 0..output.height {
            let row = (cell_row * stride + self.row).wrapping_sub(top);
            for column in 0..if row < height { output.width } else { 0 } {
                let start = column * stride + self.column;
                let (first, end) = (start.max(left), (start + self.len).min(left + width));
                if first < end {
                    let (first_tap, first_position) = (self.first_tap + first - start, row * width + first - left);
                    visit(PlacedRun {
                        cell: cell_row * output.width + column,
                        first_tap,
                        first_position,
                        len: end - first,
                    });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_expand_to_one_mask_for_each_input_plane() {
        let cross = Window::disc(Size::new(3, 3), Size::new(3, 3), 1, 1.0, 0.7).unwrap();
        let masks = cross.expand_templates(&(1..=20).collect::<Vec<_>>(), 2);
        let expected = [
            [0, 1, 0, 3, 5, 7, 0, 9, 0],
            [0, 2, 0, 4, 6, 8, 0, 10, 0],
            [0, 11, 0, 13, 15, 17, 0, 19, 0],
            [0, 12, 0, 14, 16, 18, 0, 20, 0],
        ];
        assert_eq!(masks, expected.as_flattened());
    }

    #[test]
    fn the_papers_layer_sizes_give_centred_windows() {
        // Input side, output side, stride and radius; then the window's side, taps and padding.
        for (input, output, stride, radius, expected) in [
            (57, 20, 3, 3.4, (6, 32, 3)),
            (20, 20, 1, 1.5, (3, 9, 1)),
            (20, 13, 2, 3.4, (6, 32, 5)),
            (13, 7, 2, 2.5, (5, 21, 2)),
            (7, 7, 1, 3.5, (7, 37, 3)),
            (7, 3, 2, 1.5, (3, 9, 0)),
        ] {
            let window = Window::disc(Size::new(input, input), Size::new(output, output), stride, radius, 0.7).unwrap();
            assert_eq!((window.side.width, window.taps.len(), window.padding[0]), expected);
        }
    }
}
