use crate::{
    InstructionSet, Real,
    layout::{lanes_to_rows, rows_to_lanes},
    scratch::Scratch,
    simd::{Isa, LANES, Lanes, vectorised},
};

/// The planes of one layer for one image, position by position. Each position's planes are padded
/// with zeros to whole vectors.
#[derive(Clone)]
pub struct Map<T: Real> {
    pub(super) values: Scratch<T>,
    positions: usize,
    planes: usize,
}

impl<T: Real> Map<T> {
    pub(super) fn zeros(positions: usize, planes: usize) -> Self {
        Self { values: Scratch::zeros(positions * planes.div_ceil(LANES)), positions, planes }
    }

    /// From values stored plane by plane.
    pub fn from_planes(values: &[T], positions: usize) -> Self {
        let mut map = Self::zeros(positions, values.len() / positions);
        rows_to_lanes(InstructionSet::best(), values, positions, &mut map.values);
        map
    }

    /// Writes the values plane by plane.
    pub fn write_planes(&self, values: &mut [T]) {
        lanes_to_rows(InstructionSet::best(), &self.values, self.positions, values);
    }

    /// A map for each run of `planes` planes.
    #[inline(always)]
    pub(super) fn split(&self, planes: usize) -> Vec<Self> {
        let part = |first: usize| {
            let mut part = Self::zeros(self.positions, planes);
            let (from, to) =
                (self.values.chunks_exact(self.groups()), part.values.chunks_exact_mut(planes.div_ceil(LANES)));
            for (from, to) in from.zip(to) {
                to.as_flattened_mut()[..planes].copy_from_slice(&from.as_flattened()[first..][..planes]);
            }
            part
        };
        (0..self.planes).step_by(planes).map(part).collect()
    }

    /// The number of positions.
    pub fn positions(&self) -> usize {
        self.positions
    }

    /// The number of planes.
    pub fn planes(&self) -> usize {
        self.planes
    }

    /// Every plane's value at `position`.
    #[inline(always)]
    pub fn at(&self, position: usize) -> &[T] {
        &self.vectors(position).as_flattened()[..self.planes]
    }

    /// Each plane's largest value and the first position that has it.
    pub fn peaks(&self) -> Vec<(T, usize)> {
        peaks(InstructionSet::best(), self)
    }

    /// Vectors at each position.
    #[inline(always)]
    pub(super) fn groups(&self) -> usize {
        self.planes.div_ceil(LANES)
    }

    #[inline(always)]
    pub(super) fn vectors(&self, position: usize) -> &[Lanes<T>] {
        &self.values[position * self.groups()..][..self.groups()]
    }

    #[inline(always)]
    pub(super) fn vectors_mut(&mut self, position: usize) -> &mut [Lanes<T>] {
        let groups = self.groups();
        &mut self.values[position * groups..][..groups]
    }
}

vectorised!(fn peaks(map: &Map<T>) -> Vec<(T, usize)> = peaks_with);

#[inline(always)]
fn peaks_with<I: Isa>(isa: I, map: &Map<I::T>) -> Vec<(I::T, usize)> {
    let mut peaks = Vec::with_capacity(map.groups() * LANES);
    for group in 0..map.groups() {
        let (mut best, mut peak_position) = (isa.constant(f64::NEG_INFINITY), isa.constant(0.0));
        for (position, lanes) in map.values[group..].iter().step_by(map.groups()).enumerate() {
            peak_position =
                isa.max(peak_position, isa.where_positive(isa.load(lanes) - best, isa.constant(position as f64)));
            best = isa.max(best, isa.load(lanes));
        }
        peaks
            .extend(isa.lanes(best).into_iter().zip(isa.lanes(peak_position).map(|position| position.wide() as usize)));
    }
    peaks.truncate(map.planes);
    peaks
}
