//! The choice of a mini-batch's images and of their augmentation, on the device.

use burn_cubecl::{
    CubeDevice,
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::{Size, image::AugmentedSample};

use crate::{
    EpochSampler,
    gpu::buffer::{allocate, launch, upload},
    sampling::{
        ROTATION_AXIS, ZOOM_AXIS, get_dropout_key, sample_flip, sample_greying, sample_index, sample_shift,
        to_threshold,
    },
};

/// An [`AugmentedSample`]: its index, `down` with `zoom`, `right` with `rotation`, and its dropout key with two flags.
pub(super) type Draw = Vector<i32, Const<DRAW_WORD_COUNT>>;
pub(super) const DRAW_WORD_COUNT: usize = 4;
/// After a group's inputs come its labels, weights in the loss, dropout keys and step index.
pub(super) const METADATA_COUNT: usize = 4;
/// No warp brings a pixel back from this far.
const MAX_SHIFT: i32 = 64 * Size::MAX_INPUT_SIDE as i32;
const WARP_UNIT: i32 = AugmentedSample::WARP_UNIT;
const DOUBLED_WARP_BIT_COUNT: i32 = WARP_UNIT.ilog2() as i32 + 1;

pub(super) fn upload_draws(device: &CubeDevice, draws: impl Iterator<Item = AugmentedSample>) -> CubeTensor {
    let encode = |draw: AugmentedSample| {
        let [down, right] = [draw.down, draw.right].map(|shift| shift.clamp(i32::MIN as _, i32::MAX as _) as i32);
        [
            draw.index as i32,
            pack_move(down, draw.zoom.into()),
            pack_move(right, draw.rotation.into()),
            pack_key(draw.dropout_key, draw.is_greyed, draw.flip),
        ]
    };
    upload(device, &draws.map(encode).collect::<Vec<_>>())
}

pub(super) fn sample_draws(device: &CubeDevice, sampler: &EpochSampler) -> CubeTensor {
    let EpochSampler { key, image_count, augmentation } = *sampler;
    let draws = allocate(device, [image_count as usize * DRAW_WORD_COUNT]);
    let [max_zoom, max_rotation] = augmentation.get_warp_limits();
    launch!(write_draws[image_count as usize](
        draws;
        key,
        sampler.get_bit_count(),
        augmentation.shift.into(),
        max_zoom,
        max_rotation,
        to_threshold(augmentation.shifted_share),
        to_threshold(augmentation.greyed_share),
        augmentation.flip.into()
    ));
    draws
}

#[cube]
fn pack_move(shift: i32, warp: i32) -> i32 {
    (shift.clamp(-MAX_SHIFT, MAX_SHIFT) << 16) | (warp & 0xffff)
}

#[cube]
fn pack_key(dropout_key: u32, is_greyed: bool, flip: bool) -> i32 {
    ((dropout_key << 2) | ((is_greyed as u32) << 1) | flip as u32) as i32
}

#[cube(launch)]
fn write_draws(
    image_count: usize,
    draws: &mut [i32],
    key: u32,
    bit_count: u32,
    max_shift: u32,
    max_zoom: u32,
    max_rotation: u32,
    move_threshold: u32,
    greying_threshold: u32,
    may_flip: u32,
) {
    if ABSOLUTE_POS < image_count {
        let position = ABSOLUTE_POS as u32;
        let start = ABSOLUTE_POS * DRAW_WORD_COUNT;
        let zoom = sample_shift(key, position, ZOOM_AXIS, max_zoom, move_threshold);
        let rotation = sample_shift(key, position, ROTATION_AXIS, max_rotation, move_threshold);
        let (is_greyed, flip) = (sample_greying(key, position, greying_threshold), sample_flip(key, position));
        draws[start] = sample_index(key, position, image_count as u32, bit_count) as i32;
        draws[start + 1] = pack_move(sample_shift(key, position, 0u32, max_shift, move_threshold), zoom);
        draws[start + 2] = pack_move(sample_shift(key, position, 1u32, max_shift, move_threshold), rotation);
        draws[start + 3] = pack_key(get_dropout_key(key, position), is_greyed, flip && may_flip == 1);
    }
}

#[cube]
pub(super) fn get_image_index(draw: Draw) -> usize {
    draw.extract(0usize) as usize
}

#[cube]
pub(super) fn unpack_dropout_key(draw: Draw) -> i32 {
    draw.extract(3usize) >> 2
}

#[cube]
pub(super) fn is_greyed(draw: Draw) -> bool {
    draw.extract(3usize) & 2 == 2
}

/// One element of [`AugmentedSample::list_sources`].
#[cube]
pub(super) fn find_source(draw: Draw, pixel: usize, #[comptime] size: Size) -> usize {
    let (height, width) = (comptime!(size.height as i32), comptime!(size.width as i32));
    let (vertical, horizontal) = (draw.extract(1usize), draw.extract(2usize));
    let (scale, rotation) = (((vertical << 16) >> 16) + WARP_UNIT, (horizontal << 16) >> 16);
    let direction = 1 - 2 * (draw.extract(3usize) & 1);
    let x = direction * (2 * (pixel % size.width) as i32 + 1 - width);
    let y = 2 * (pixel / size.width) as i32 + 1 - height;
    let column =
        ((scale * x - rotation * y + comptime!(WARP_UNIT * width)) >> DOUBLED_WARP_BIT_COUNT) - (horizontal >> 16);
    let row = ((scale * y + rotation * x + comptime!(WARP_UNIT * height)) >> DOUBLED_WARP_BIT_COUNT) - (vertical >> 16);
    (row.clamp(0i32, comptime!(height - 1)) * width + column.clamp(0i32, comptime!(width - 1))) as usize
}
