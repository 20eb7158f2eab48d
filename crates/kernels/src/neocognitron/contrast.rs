use super::{Map, Window};
use crate::{
    InstructionSet, Real, ShapeError, Size, ensure_shape,
    scratch::Scratch,
    simd::{Isa, LANES, Wide, vectorised},
};

/// The contrast-extracting layer: a difference of Gaussians, split into an on-centre and an
/// off-centre plane. It repeats the edge pixels.
#[derive(Debug, Clone, PartialEq)]
pub struct Contrast {
    window: Window,
}

impl Contrast {
    /// Responses below this are rounding noise from flat areas, which S-cells would amplify.
    pub const DEAD_ZONE: f64 = 1e-4;
    /// The planes of an image: on-centre, then off-centre.
    pub const PLANES: usize = 2;

    /// A filter whose positive taps sum to 1 and whose negative taps sum to −1.
    pub fn new(size: Size, centre_radius: f64, surround_radius: f64) -> Result<Self, ShapeError> {
        let gaussian = |square: f64, radius: f64| 0.05_f64.powf(square / (radius * radius)) / (radius * radius);
        let mut window = Window::from_profile(size, size, 1, surround_radius, |square| {
            gaussian(square, centre_radius) - gaussian(square, surround_radius)
        })?;
        let total = |sign: f64| window.taps.iter().map(|tap| (sign * tap.weight).max(0.0)).sum::<f64>();
        let (positive, negative) = (total(1.0), total(-1.0));
        ensure_shape!(
            centre_radius > 0.0 && centre_radius < surround_radius && positive > 0.0 && negative > 0.0,
            "the contrast layer's centre radius ({centre_radius}) must be positive and far enough below its surround radius ({surround_radius}) to give taps of both signs"
        );
        for tap in &mut window.taps {
            tap.weight /= if tap.weight > 0.0 { positive } else { negative };
        }
        Ok(Self { window })
    }

    /// The filter.
    pub fn window(&self) -> &Window {
        &self.window
    }

    /// The two planes of each image in turn. Grey levels count as level / 255.
    pub(super) fn apply<T: Real>(&self, set: InstructionSet, images: &[u8]) -> Map<T> {
        let area = self.window.input.area();
        let mut map = Map::zeros(area, images.len() / area * Self::PLANES);
        for (index, image) in images.chunks_exact(area).enumerate() {
            apply(set, &self.window, image, (&mut map, index * Self::PLANES));
        }
        map
    }
}

vectorised!(fn apply(window: &Window, image: &[u8], planes: (&mut Map<T>, usize)) = apply_with);

#[inline(always)]
fn apply_with<I: Isa>(isa: I, window: &Window, image: &[u8], (map, first_plane): (&mut Map<I::T>, usize)) {
    const SPAN: usize = 4 * LANES;
    let (Size { height, width }, [top, left]) = (window.input, window.padding);
    // The filter sums to zero, so subtracting the minimum only reduces rounding error in bright, low-contrast images.
    let min_level = image.iter().fold(u8::MAX, |min_level, &level| min_level.min(level));
    let stride = width.next_multiple_of(SPAN) + 2 * left;
    let mut padded = Scratch::<I::T>::new(((height + 2 * top) * stride).div_ceil(LANES));
    let padded = padded.as_flattened_mut();
    for (row, values) in padded.chunks_exact_mut(stride).enumerate() {
        let levels = &image[row.saturating_sub(top).min(height - 1) * width..][..width];
        let value = |level: u8| I::T::of(level.wrapping_sub(min_level).into()) * I::T::of(1.0 / 255.0);
        values[..left].fill(value(levels[0]));
        values[left..].iter_mut().zip(levels).for_each(|(slot, &level)| *slot = value(level));
        values[left + width..].fill(value(levels[width - 1]));
    }

    let (groups, lane) = (map.groups(), first_plane % LANES);
    for row in 0..height {
        for first in (0..width).step_by(SPAN) {
            let mut sum = Wide::<I, 4>::zero(isa);
            for tap in &window.taps {
                let values = &padded[(row + tap.row) * stride + first + tap.column..][..SPAN];
                sum = Wide::load(isa, &values.as_chunks().0.as_chunks().0[0]).mul_add(sum.constant(tap.weight), sum);
            }
            let (mut on, mut off) = ([[I::T::of(0.0); LANES]; 4], [[I::T::of(0.0); LANES]; 4]);
            let (dead_zone, negated) = (sum.constant(Contrast::DEAD_ZONE), sum.constant(0.0) - sum);
            (sum - dead_zone).where_positive(sum).store(&mut on);
            (negated - dead_zone).where_positive(negated).store(&mut off);
            let positions = &mut map.values[(row * width + first) * groups..(row + 1) * width * groups];
            let values = on.as_flattened().iter().zip(off.as_flattened());
            for (planes, (&on, &off)) in positions[first_plane / LANES..].iter_mut().step_by(groups).zip(values) {
                (planes[lane], planes[lane + 1]) = (on, off);
            }
        }
    }
}
