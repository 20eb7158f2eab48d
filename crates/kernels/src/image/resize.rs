//! Antialiased bilinear resizing in Pillow's fixed-point arithmetic, so that
//! Python can give an exported model exactly the pixels that it was trained on.

use std::borrow::Cow;

use super::Channels;
use crate::{
    InstructionSet, ShapeError, Size, ensure_shape,
    simd::{Isa, vectorised},
};

const FRACTION_BITS: u32 = 22;
const HALF: i32 = 1 << (FRACTION_BITS - 1);
/// The taps along a row are padded to fill whole vectors.
const ROW_TAP_MULTIPLE: usize = 8;

/// Resizes one row-major grey image of size `from`, ignoring its aspect ratio.
pub fn resize(pixels: &[u8], from: Size, to: Size) -> Result<Cow<'_, [u8]>, ShapeError> {
    resize_interleaved(pixels, Channels::Grey, from, to)
}

/// Resizes each of the interleaved `channels` of one row-major image of size `from`.
pub(super) fn resize_interleaved(
    pixels: &[u8],
    channels: Channels,
    from: Size,
    to: Size,
) -> Result<Cow<'_, [u8]>, ShapeError> {
    ensure_shape!(from.area() > 0 && to.area() > 0, "cannot resize {from} to {to}: an image needs at least one pixel");
    let expected = from.area().saturating_mul(channels.count());
    ensure_shape!(
        pixels.len() == expected,
        "an image of {from} in {channels} has {expected} bytes, but {} were given",
        pixels.len()
    );
    let mut pixels = Cow::Borrowed(pixels);
    if from.width != to.width {
        let resize_rows = match channels {
            Channels::Grey => resize_grey_rows::<f32>,
            Channels::Rgb => resize_rgb_rows::<f32>,
        };
        pixels = resize_rows(InstructionSet::best(), &pixels, from.width, to.width).into();
    }
    // To this pass, each channel of a pixel is a column of its own.
    if from.height != to.height {
        pixels = resize_columns::<f32>(InstructionSet::best(), &pixels, from.height, to.height).into();
    }
    Ok(pixels)
}

/// For each output position, the first input position that it reads and the weights from there.
struct Filter {
    starts: Vec<usize>,
    weights: Vec<i32>,
    taps: usize,
}

impl Filter {
    /// Every position gets the same number of taps, a multiple of `multiple`, padded with zeros.
    fn new(from: usize, to: usize, multiple: usize) -> Self {
        let scale = from as f64 / to as f64;
        let support = scale.max(1.0);
        let taps = (2 * support.ceil() as usize + 1).next_multiple_of(multiple).min(from);
        let mut weights = vec![0; to * taps];
        let mut starts = Vec::with_capacity(to);
        for (position, weights) in weights.chunks_exact_mut(taps).enumerate() {
            let centre = (position as f64 + 0.5) * scale;
            let inputs = (centre - support + 0.5) as usize..from.min((centre + support + 0.5) as usize);
            let triangle = |input: usize| (1.0 - ((input as f64 - centre + 0.5) * (1.0 / support)).abs()).max(0.0);
            let total: f64 = inputs.clone().map(triangle).sum();
            let start = inputs.start.min(from - taps);
            for input in inputs {
                weights[input - start] = (0.5 + triangle(input) / total * f64::from(1 << FRACTION_BITS)) as i32;
            }
            starts.push(start);
        }
        Self { starts, weights, taps }
    }

    #[inline(always)]
    fn positions(&self) -> impl Iterator<Item = (&usize, &[i32])> {
        self.starts.iter().zip(self.weights.chunks_exact(self.taps))
    }

    /// Filters one row of each of the `planes`, and interleaves the results in `resized`.
    #[inline(always)]
    fn resize_row<const N: usize>(&self, planes: [&[u8]; N], resized: &mut [u8]) {
        for (pixel, (&start, weights)) in resized.as_chunks_mut::<N>().0.iter_mut().zip(self.positions()) {
            for (level, plane) in pixel.iter_mut().zip(planes) {
                let mut sum = HALF;
                for (&input, &weight) in plane[start..][..weights.len()].iter().zip(weights) {
                    sum = sum.wrapping_add(i32::from(input).wrapping_mul(weight));
                }
                *level = round_to_level(sum);
            }
        }
    }
}

#[inline(always)]
fn round_to_level(sum: i32) -> u8 {
    (sum >> FRACTION_BITS).min(255) as u8
}

vectorised!(fn resize_grey_rows(pixels: &[u8], from: usize, to: usize) -> Vec<u8> = resize_grey_rows_with);
vectorised!(fn resize_rgb_rows(pixels: &[u8], from: usize, to: usize) -> Vec<u8> = resize_rgb_rows_with);
vectorised!(fn resize_columns(pixels: &[u8], from: usize, to: usize) -> Vec<u8> = resize_columns_with);

#[inline(always)]
fn resize_grey_rows_with(_: impl Isa, pixels: &[u8], from: usize, to: usize) -> Vec<u8> {
    let filter = Filter::new(from, to, ROW_TAP_MULTIPLE);
    let mut resized = vec![0; pixels.len() / from * to];
    for (row, resized) in pixels.chunks_exact(from).zip(resized.chunks_exact_mut(to)) {
        filter.resize_row([row], resized);
    }
    resized
}

#[inline(always)]
fn resize_rgb_rows_with(_: impl Isa, pixels: &[u8], from: usize, to: usize) -> Vec<u8> {
    let filter = Filter::new(from, to, ROW_TAP_MULTIPLE);
    let mut resized = vec![0; pixels.len() / from * to];
    // Each row is deinterleaved once, so that the filter reads contiguous bytes.
    let (mut reds, mut greens, mut blues) = (vec![0; from], vec![0; from], vec![0; from]);
    for (row, resized) in pixels.chunks_exact(3 * from).zip(resized.chunks_exact_mut(3 * to)) {
        let planar_pixels = reds.iter_mut().zip(greens.iter_mut()).zip(blues.iter_mut());
        for (((red, green), blue), pixel) in planar_pixels.zip(row.as_chunks::<3>().0) {
            *red = pixel[0];
            *green = pixel[1];
            *blue = pixel[2];
        }
        filter.resize_row([&reds[..], &greens[..], &blues[..]], resized);
    }
    resized
}

#[inline(always)]
fn resize_columns_with(_: impl Isa, pixels: &[u8], from: usize, to: usize) -> Vec<u8> {
    let (filter, width) = (Filter::new(from, to, 1), pixels.len() / from);
    let mut resized = vec![0; to * width];
    let mut sums = vec![0; width];
    for (resized, (&start, weights)) in resized.chunks_exact_mut(width).zip(filter.positions()) {
        sums.fill(HALF);
        for (row, &weight) in pixels[start * width..].chunks_exact(width).zip(weights) {
            for (sum, &pixel) in sums.iter_mut().zip(row) {
                *sum = sum.wrapping_add(i32::from(pixel).wrapping_mul(weight));
            }
        }
        for (resized, &sum) in resized.iter_mut().zip(&sums) {
            *resized = round_to_level(sum);
        }
    }
    resized
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downscaling_uses_a_triangle_filter_as_wide_as_the_scale() {
        // Weights 3/7, 3/7 and 1/7 from each end.
        let expected = [40, 170];
        assert_eq!(*resize(&[0, 49, 133, 247], Size::new(1, 4), Size::new(1, 2)).unwrap(), expected);
        assert_eq!(*resize(&[0, 49, 133, 247], Size::new(4, 1), Size::new(2, 1)).unwrap(), expected);
    }

    #[test]
    fn a_flat_image_stays_flat_at_any_size() {
        for (from, to) in [(1, 9), (9, 1), (57, 20), (20, 57), (300, 7)] {
            let (from, to) = (Size::new(from, from + 3), Size::new(to + 1, to));
            assert_eq!(*resize(&vec![255; from.area()], from, to).unwrap(), vec![255; to.area()]);
        }
    }

    #[test]
    fn a_buffer_of_the_wrong_length_is_rejected() {
        let error = resize(&[0; 12], Size::new(2, 2), Size::new(2, 2)).unwrap_err();
        assert!(error.to_string().contains("4 bytes"));
    }
}
