//! A disc-shaped window on the device.

use std::sync::{Mutex, PoisonError};

use burn_cubecl::{
    CubeDevice,
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::neocognitron::Window;

use super::buffer::upload;

/// A tap's row and column, then the bits of its weight and of that weight's square root.
pub(super) type Tap = Vector<u32, Const<4>>;

/// A window's geometry, which kernels are compiled for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Grid {
    pub height: usize,
    pub width: usize,
    pub row_count: usize,
    pub column_count: usize,
    /// Input positions. Also the result of [`find_source`] for padding.
    pub position_count: usize,
    /// Output cells. Also the result of [`find_reader`] where there is none.
    pub cell_count: usize,
    pub stride: usize,
    pub top: usize,
    pub left: usize,
    pub tap_count: usize,
}

#[derive(Debug, Clone)]
pub(crate) struct DeviceWindow {
    pub(super) grid: Grid,
    pub(super) taps: CubeTensor,
}

impl DeviceWindow {
    pub fn new(window: &Window, device: &CubeDevice) -> Self {
        let [top, left] = window.padding;
        let grid = Grid {
            height: window.input.height,
            width: window.input.width,
            row_count: window.output.height,
            column_count: window.output.width,
            position_count: window.input.area(),
            cell_count: window.output.area(),
            stride: window.stride,
            top,
            left,
            tap_count: window.taps.len(),
        };
        let taps = window.taps.iter().map(|tap| {
            let [weight, root] = [tap.weight, tap.weight.abs().sqrt()].map(|value| (value as f32).to_bits());
            [tap.row as u32, tap.column as u32, weight, root]
        });
        Self { grid, taps: upload(device, &taps.collect::<Vec<_>>()) }
    }
}

/// One window's copy on each device that has used it.
#[derive(Debug, Default)]
pub(crate) struct WindowCache(Mutex<Vec<DeviceWindow>>);

impl WindowCache {
    pub fn get_or_upload(&self, window: &Window, device: &CubeDevice) -> DeviceWindow {
        let mut copies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match copies.iter().find(|copy| copy.taps.device == *device) {
            Some(copy) => copy.clone(),
            None => copies.push_mut(DeviceWindow::new(window, device)).clone(),
        }
    }
}

#[cube]
pub(super) fn get_tap_weight(tap: Tap) -> f32 {
    f32::reinterpret(tap.extract(2usize))
}

#[cube]
pub(super) fn get_tap_root(tap: Tap) -> f32 {
    f32::reinterpret(tap.extract(3usize))
}

/// The input position that `cell` reads through `tap`.
#[cube]
pub(super) fn find_source(cell: usize, tap: Tap, #[comptime] grid: Grid) -> usize {
    // In the padding before the input, these wrap past the sides.
    let row = cell / grid.column_count * grid.stride + tap.extract(0usize) as usize - grid.top;
    let column = cell % grid.column_count * grid.stride + tap.extract(1usize) as usize - grid.left;
    select(row < grid.height && column < grid.width, row * grid.width + column, grid.position_count)
}

/// The cell that reads `position` through `tap`.
#[cube]
pub(super) fn find_reader(position: usize, tap: Tap, #[comptime] grid: Grid) -> usize {
    // Before the first cell, these wrap past the counts.
    let row = position / grid.width + grid.top - tap.extract(0usize) as usize;
    let column = position % grid.width + grid.left - tap.extract(1usize) as usize;
    let (cell_row, cell_column) = (row / grid.stride, column / grid.stride);
    let exists = cell_row < grid.row_count
        && cell_column < grid.column_count
        && cell_row * grid.stride == row
        && cell_column * grid.stride == column;
    select(exists, cell_row * grid.column_count + cell_column, grid.cell_count)
}

/// `values[start + index]`, or 0 if `index` is not below `count`. It has no branch, so loads overlap.
#[cube]
pub(super) fn load_or_zero(values: &[f32], start: usize, index: usize, #[comptime] count: usize) -> f32 {
    select(index < count, values[start + index.min(comptime!(count - 1))], 0.0f32)
}
