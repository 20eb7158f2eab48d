//! One augmented image of a mini-batch.

use super::{Channels, grey};
use crate::{InstructionSet, Size};

/// One image of a mini-batch, and its augmentation. Pixels are sampled at the nearest neighbour, since interpolation
/// would blur only the training images. Edge pixels are repeated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AugmentedSample {
    /// The image's index.
    pub index: usize,
    /// The downward shift in pixels.
    pub down: isize,
    /// The rightward shift in pixels.
    pub right: isize,
    /// With `rotation`, a scaling and rotation about the centre, after the shift. The pixel at (x, y) from the centre
    /// shows the one at (x + zoom·x − rotation·y, y + zoom·y + rotation·x), both in units of 1/[`Self::WARP_UNIT`].
    pub zoom: i16,
    /// See `zoom`.
    pub rotation: i16,
    /// Whether to mirror it afterwards, left to right.
    pub flip: bool,
    /// Whether a colour image loses its colour.
    pub is_greyed: bool,
    /// Determines which neurons dropout zeroes for it.
    pub dropout_key: u32,
}

impl AugmentedSample {
    /// The value of `zoom` and `rotation` that means 1. Integers give the same pixels on every device.
    pub const WARP_UNIT: i32 = 1024;

    /// The image at `index` without augmentation.
    pub fn plain(index: usize) -> Self {
        Self { index, ..Self::default() }
    }

    /// Whether any pixel moves.
    pub fn is_moved(self) -> bool {
        self.flip || (self.down, self.right, self.zoom, self.rotation) != (0, 0, 0, 0)
    }

    /// The row-major position in the original image of each pixel of the augmented one.
    pub fn list_sources(self, size: Size) -> Vec<u32> {
        const UNIT: i32 = AugmentedSample::WARP_UNIT;
        let (height, width) = (size.height as i32, size.width as i32);
        let limit = 64 * Size::MAX_INPUT_SIDE as isize;
        let [down, right] = [self.down, self.right].map(|shift| shift.clamp(-limit, limit) as i32);
        let (scale, rotation, direction) =
            (UNIT + i32::from(self.zoom), i32::from(self.rotation), if self.flip { -1 } else { 1 });
        let mut sources = vec![0; size.area()];
        InstructionSet::vectorise(
            #[inline(always)]
            || {
                for (row, sources) in (0..).zip(sources.chunks_exact_mut(size.width)) {
                    for (column, source) in sources.iter_mut().enumerate() {
                        // Doubled coordinates from the centre are whole numbers.
                        let (x, y) = (direction * (2 * column as i32 + 1 - width), 2 * row + 1 - height);
                        let source_column = ((scale * x - rotation * y + UNIT * width) >> (UNIT.ilog2() + 1)) - right;
                        let source_row = ((scale * y + rotation * x + UNIT * height) >> (UNIT.ilog2() + 1)) - down;
                        *source =
                            (source_row.min(height - 1).max(0) * width + source_column.min(width - 1).max(0)) as u32;
                    }
                }
            },
        );
        sources
    }

    /// Writes the augmented `image`, which is grey or RGB, to `output`.
    pub fn apply(self, image: &[u8], size: Size, output: &mut [u8]) {
        let channels = if image.len() == size.area() { Channels::Grey } else { Channels::Rgb };
        match channels {
            Channels::Grey => self.move_pixels::<1>(image.as_chunks().0, size, output.as_chunks_mut().0),
            Channels::Rgb => self.move_pixels::<3>(image.as_chunks().0, size, output.as_chunks_mut().0),
        }
        if self.is_greyed && channels == Channels::Rgb {
            output.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = [grey(*pixel); 3]);
        }
    }

    fn move_pixels<const N: usize>(self, image: &[[u8; N]], size: Size, output: &mut [[u8; N]]) {
        if (self.zoom, self.rotation) == (0, 0) {
            return self.shift_pixels(image, size, output);
        }
        for (pixel, source) in output.iter_mut().zip(self.list_sources(size)) {
            *pixel = image[source as usize];
        }
    }

    /// One long copy is much faster than one for each pixel; the edges are overwritten afterwards.
    fn shift_pixels<const N: usize>(self, image: &[[u8; N]], size: Size, output: &mut [[u8; N]]) {
        let Size { height, width } = size;
        let limit = |shift: isize, side: usize| shift.clamp(1 - side as isize, side as isize - 1);
        let (down, right) = (limit(self.down, height), limit(self.right, width));

        let offset = down * width as isize + right;
        let (from, to) = ((-offset).max(0) as usize, offset.max(0) as usize);
        let len = size.area() - from - to;
        output[to..][..len].copy_from_slice(&image[from..][..len]);
        let inside = down.max(0) as usize..height - (-down).max(0) as usize;
        for edge in 0..right.unsigned_abs() {
            let (column, source) = if right > 0 { (edge, 0) } else { (width - 1 - edge, width - 1) };
            for row in inside.clone() {
                output[row * width + column] = image[row.saturating_add_signed(-down) * width + source];
            }
        }
        for row in (0..inside.start).chain(inside.end..height) {
            let nearest = row.clamp(inside.start, inside.end - 1) * width;
            output.copy_within(nearest..nearest + width, row * width);
        }
        if self.flip {
            output.chunks_exact_mut(width).for_each(<[_]>::reverse);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_matches_the_source_of_each_pixel() {
        let size = Size::new(3, 4);
        let image: Vec<u8> = (0..36).collect();
        for case in 0..11 * 11 * 2 {
            let (down, right) = (case % 11 - 5, case / 11 % 11 - 5);
            let sample = AugmentedSample { down, right, flip: case >= 121, ..AugmentedSample::default() };
            let mut output = [99; 36];
            sample.apply(&image, size, &mut output);
            let expected =
                sample.list_sources(size).into_iter().flat_map(|source| [0, 1, 2].map(|c| 3 * source as u8 + c));
            assert!(output.into_iter().eq(expected), "{sample:?}");
        }
    }

    #[test]
    fn a_warp_rotates_and_scales_about_the_centre() {
        let unit = AugmentedSample::WARP_UNIT as i16;
        let list_sources =
            |zoom, rotation, size| AugmentedSample { zoom, rotation, ..Default::default() }.list_sources(size);
        assert_eq!(list_sources(-unit, unit, Size::new(3, 3)), [2, 5, 8, 1, 4, 7, 0, 3, 6]);
        assert_eq!(list_sources(-unit / 2, 0, Size::new(1, 8)), [2, 2, 3, 3, 4, 4, 5, 5]);
    }
}
