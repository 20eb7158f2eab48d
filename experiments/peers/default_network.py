"""The loss of the default network on a batch of byte images. `xp` is `jax.numpy` or `torch`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from augmentation import create_warp
from common import Array, Case
from input_planes import create_plane_extractor, sum_squares
from pyranet_forms import Pool, error, network

BATCH_LAST = "batch last"
# The masked product is no faster than separable products here, and pooling is slower.
DEFAULT_NETWORK_FORMS = (BATCH_LAST, "separable products")


@dataclass
class DefaultNetwork:
    # From our parameters to those that `compute_loss` takes. It runs once, before the timed steps.
    arrange_parameters: Callable[[Sequence[Any]], list[Any]]
    # Takes the parameters, all images, all targets, a batch's indices, its warps, and a dropout function.
    compute_loss: Callable[..., Any]


def get_check_batch(case: Case) -> tuple[Array, Array]:
    """The indices and warps on which a peer must reproduce our gradient: the first images, unchanged."""
    return np.arange(case.batch_size), np.zeros((case.batch_size, 5), np.int32)


def create_default_network(
    case: Case,
    form: str,
    xp: Any,
    convert: Callable[[Any], Any],
    nn: Any,
    pool: Pool,
    materialize: Callable[[Any], Any] = lambda values: values,
) -> DefaultNetwork:
    """`materialize` stops a compiler from recomputing the warp or the planes in each operation that reads them."""
    is_batch_last, layers = form == BATCH_LAST, case.config["layers"]
    warp_batch = create_warp(case.arrays()[0].shape, is_batch_last, xp, convert)
    extract_planes = create_plane_extractor(case.config["input_planes"], is_batch_last, xp, convert, nn)

    def arrange_batch_last(parameters: Sequence[Any]) -> list[Any]:
        """Moves the rows and columns first, so that the first layer is one matrix product for each position."""
        first_weight, *pyramidal, dense_weight, dense_bias = parameters
        dense_weight = xp.moveaxis(dense_weight.reshape(*pyramidal[-1].shape, -1), 0, 2).reshape(dense_weight.shape)
        pyramidal = [xp.moveaxis(tensor, 0, 2)[..., None] for tensor in pyramidal]
        return [xp.moveaxis(first_weight, (2, 3), (0, 1)), *pyramidal, dense_weight, dense_bias]

    def forward_batch_last(parameters: Sequence[Any], x: Any, drop: Callable[[Any], Any]) -> Any:
        for depth, layer in enumerate(layers):
            weight, bias = parameters[2 * depth], parameters[2 * depth + 1]
            products = weight * x if depth else weight @ x
            x = nn.relu(sum_squares(products, 0, layer["field"], layer["field"] - layer["overlap"]) + bias)
        return drop(x).reshape(-1, x.shape[-1]).T @ parameters[-2] + parameters[-1]

    forward = forward_batch_last if is_batch_last else network(case, form, xp, convert, nn, pool)

    def compute_loss(
        parameters: Sequence[Any], images: Any, targets: Any, indices: Any, warps: Any, drop: Callable[[Any], Any]
    ) -> Any:
        planes = materialize(extract_planes(materialize(warp_batch(images, indices, warps))))
        return error(case, forward(parameters, planes, drop), targets[indices], nn)

    return DefaultNetwork(arrange_batch_last if is_batch_last else list, compute_loss)
