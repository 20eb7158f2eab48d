"""The order and the augmentation of training images. The random values are sampled before the timed work."""

from collections.abc import Callable
from typing import Any

import numpy as np
from common import MAX_SHIFT, Array, Case
from input_planes import compute_grey

# As `TrainerDefaults::for_input_planes`. A model file does not record these.
WARPED_SHARE = 0.5
GREYED_SHARE = 0.05
MAX_ZOOM = 0.1
MAX_ROTATION = 0.175
# As `AugmentedSample::WARP_UNIT`: the zoom or rotation that means 1.
WARP_UNIT_BITS = 10
WARP_UNIT = 1 << WARP_UNIT_BITS


def sample_shifts(count: int, max_shift: int, share: float) -> tuple[Array, Array]:
    """A random order, and a shift down and right for each image, as offsets into images padded by `max_shift`."""
    rng = np.random.default_rng(0)
    shifts = rng.integers(-max_shift, max_shift + 1, (count, 2)) * (rng.random((count, 1)) < share)
    return rng.permutation(count), shifts + max_shift


def sample_warps(count: int, max_shift: int) -> tuple[Array, Array]:
    """A random order, and for each image its `down`, `right`, `zoom`, `rotation` and `is_greyed`."""
    rng = np.random.default_rng(0)
    limits = np.array([max_shift, max_shift, MAX_ZOOM * WARP_UNIT, MAX_ROTATION * WARP_UNIT], np.int32)
    warps = rng.integers(-limits, limits + 1, (count, 4)) * (rng.random((count, 1)) < WARPED_SHARE)
    return rng.permutation(count), np.column_stack([warps, rng.random(count) < GREYED_SHARE]).astype(np.int32)


def sample_batches(case: Case, image_count: int) -> list[Array]:
    """The image indices and the shifts or warps of every timed step, each `[steps, batch, ...]`."""
    if case.input_planes:
        arrays = sample_warps(image_count, case.settings["shift"])
    else:
        arrays = sample_shifts(image_count, MAX_SHIFT, 0.5)
    return [np.resize(array, (case.count_steps(image_count), case.batch_size, *array.shape[1:])) for array in arrays]


def create_warp(
    shape: tuple[int, ...], is_batch_last: bool, xp: Any, convert: Callable[[Any], Any]
) -> Callable[[Any, Any, Any], Any]:
    """The function from byte images of `shape`, a batch's indices and its warps to the input of `extract_planes`.

    It samples the nearest neighbour and repeats the edges, as `AugmentedSample::apply` does.
    """
    height, width = shape[1:3]
    # Doubled coordinates from the centre are integers.
    coordinates = np.meshgrid(
        *(np.arange(1 - side, side, 2, dtype=np.int32) for side in (height, width)), indexing="ij"
    )
    y, x = (convert(array[..., None] if is_batch_last else array) for array in coordinates)
    sample_shape = (-1,) if is_batch_last else (-1, 1, 1)

    def warp_batch(images: Any, indices: Any, warps: Any) -> Any:
        down, right, zoom, rotation, is_greyed = (warps[:, index].reshape(sample_shape) for index in range(5))
        scale = WARP_UNIT + zoom
        rows = ((scale * y + rotation * x + WARP_UNIT * height) >> (WARP_UNIT_BITS + 1)) - down
        columns = ((scale * x - rotation * y + WARP_UNIT * width) >> (WARP_UNIT_BITS + 1)) - right
        sources = (indices.reshape(sample_shape) * height + rows.clip(0, height - 1)) * width + columns.clip(
            0, width - 1
        )
        pixels = images.reshape(len(images) * height * width, -1)[sources]
        channels = xp.asarray(xp.moveaxis(pixels, -1, 0), dtype=xp.float32)
        return channels if len(channels) == 1 else xp.where(is_greyed > 0, compute_grey(channels), channels)

    return warp_batch
