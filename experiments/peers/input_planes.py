"""The default network's input planes, as `InputPlanesLayer` computes them. `xp` is `jax.numpy` or `torch`."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

RED_WEIGHT, BLUE_WEIGHT = 0.299, 0.114
ENERGY_OFFSET = 0.01
CONTRAST_SIDE = 5
CONTRAST_OFFSET = 4.0


def slice_axis(x: Any, axis: int, start: int, stop: int, step: int = 1) -> Any:
    return x[(slice(None),) * axis + (slice(start, stop, step),)]


def sum_squares(x: Any, row_axis: int, side: int, stride: int) -> Any:
    """Sums each `side` by `side` window of the axes `row_axis` and `row_axis + 1`, by adding slices."""
    for axis in (row_axis, row_axis + 1):
        span = x.shape[axis] - side + 1
        x = reduce(operator.add, (slice_axis(x, axis, start, start + span, stride) for start in range(side)))
    return x


def create_plane_extractor(
    config: dict[str, Any], is_batch_last: bool, xp: Any, convert: Callable[[Any], Any], nn: Any
) -> Callable[[Any], Any]:
    """The function from images to standardised planes.

    Images are `[channels, batch, height, width]`, from 0 to 255, and planes are `[batch, planes, rows, columns]`.
    With `is_batch_last`, they are `[channels, height, width, batch]` and `[rows, columns, planes, batch]`.
    """
    cell, row_axis, plane_axis = config["cell"], int(not is_batch_last), 2 if is_batch_last else 1
    spatial_axes, shape = (row_axis, row_axis + 1), (-1, 1) if is_batch_last else (-1, 1, 1)
    means, deviations = (convert(np.array(config[key], np.float32).reshape(shape)) for key in ("means", "deviations"))

    def repeat_edges(x: Any, axis: int, count: int) -> Any:
        first, last = slice_axis(x, axis, 0, 1), slice_axis(x, axis, -1, x.shape[axis])
        return xp.concatenate([first] * count + [x] + [last] * count, axis)

    def get_neighbours(x: Any, axis: int) -> list[Any]:
        padded = repeat_edges(x, axis, 1)
        return [slice_axis(padded, axis, start, start + x.shape[axis]) for start in (0, 2)]

    def average_cells(x: Any) -> Any:
        return sum_squares(x, row_axis, cell, cell) / cell**2

    def extract_planes(images: Any) -> Any:
        grey = compute_grey(images)
        (up, down), (left, right) = (get_neighbours(grey, axis) for axis in spatial_axes)
        dx, dy, spot = (right - left) / 2, (down - up) / 2, grey - (left + right + up + down) / 4
        energy = average_cells(dx * dx + dy * dy) + ENERGY_OFFSET
        padded_energy = reduce(lambda x, axis: repeat_edges(x, axis, CONTRAST_SIDE // 2), spatial_axes, energy)
        contrast = xp.sqrt(sum_squares(padded_energy, row_axis, CONTRAST_SIDE, 1)) / CONTRAST_SIDE + CONTRAST_OFFSET
        orientations = [x - abs(y) for x, y in ((dx, dy), (-dx, dy), (dy, dx), (-dy, dx))]
        orientations += [xp.minimum(x, y) for x in (dx, -dx) for y in (dy, -dy)]
        brightness = average_cells(grey)
        centred = brightness - brightness.mean(spatial_axes, keepdims=True)
        planes_by_kind = {
            "orientations": [average_cells(nn.relu(response)) / contrast for response in orientations],
            "spots": [average_cells(nn.relu(response)) / contrast for response in (spot, -spot)],
            "energy": [xp.sqrt(xp.sqrt(energy))],
            "brightness": [brightness],
            "grey": [centred / (xp.sqrt((centred * centred).mean(spatial_axes, keepdims=True)) + 1)],
            "colour": [average_cells(images[channel]) - brightness for channel in (2, 0) if len(images) == 3],
        }
        planes = [plane for kind in config["kinds"] for plane in planes_by_kind[kind]]
        return (xp.stack(planes, plane_axis) - means) / deviations

    return extract_planes


def compute_grey(images: Any) -> Any:
    """Reduces the first axis, which has one channel or three."""
    if len(images) == 1:
        return images[0]
    return (images[0] - images[1]) * RED_WEIGHT + (images[2] - images[1]) * BLUE_WEIGHT + images[1]
