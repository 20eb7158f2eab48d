"""PyraNet in each form that an array library might run fastest. `xp` is `jax.numpy` or `torch`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from common import Case

FORMS = ("masked product", "separable products", "pooling")
# Sums each field of [batch, planes, height, width], given its side and the gap.
Pool = Callable[[Any, int, int], Any]


def network(case: Case, form: str, xp: Any, convert: Callable[[Any], Any], nn: Any, pool: Pool) -> Callable[..., Any]:
    """The function from parameters, normalised images and perhaps a dropout function to outputs."""
    functions = {"tanh": xp.tanh, "relu": nn.relu, "sigmoid": nn.sigmoid, "identity": lambda x: x}
    hidden, last = functions[case.config["activation"]], functions[case.config["output_activation"]]
    bands = [(convert(rows), convert(columns), convert(np.kron(rows, columns))) for rows, columns in case.bands()]

    def multiply(x: Any, weight: Any) -> Any:
        if weight.ndim == 3:
            return x * weight
        planes = x.reshape(len(x), *weight.shape[1:])
        return (planes[:, None] * weight).sum(2) if form == "pooling" else xp.einsum("bchw,pchw->bphw", planes, weight)

    def pyramid(x: Any, weight: Any, depth: int) -> Any:
        (rows, columns, mask), layer = bands[depth], case.config["layers"][depth]
        if form == "masked product":
            if weight.ndim == 4:
                return multiply(x, weight).reshape(-1, len(mask)) @ mask
            matrices = weight.reshape(len(weight), -1, 1) * mask
            if x.shape[1] == 1:
                return x.reshape(len(x), -1) @ xp.swapaxes(matrices, 0, 1).reshape(len(mask), -1)
            return xp.einsum("bpi,pio->bpo", x.reshape(len(x), len(weight), -1), matrices)
        if form == "separable products":
            return xp.einsum("bpiv,iu->bpuv", multiply(x, weight) @ columns, rows)
        return pool(multiply(x, weight), layer["field"], layer["field"] - layer["overlap"])

    def forward(parameters: Sequence[Any], images: Any, drop: Callable[[Any], Any] = lambda x: x) -> Any:
        x, layers = images[:, None], len(parameters) // 2
        for depth in range(layers):
            weight, bias = parameters[2 * depth], parameters[2 * depth + 1]
            sums = pyramid(x, weight, depth) if depth < len(bands) else x.reshape(len(x), -1) @ weight
            x = (last if depth == layers - 1 else hidden)(sums.reshape(len(x), *bias.shape) + bias)
            if depth == len(bands) - 1:
                x = drop(x)
        return x

    return forward


def error(case: Case, outputs: Any, targets: Any, nn: Any) -> Any:
    if case.metadata["loss"] == "mse":
        return ((outputs - targets) ** 2).mean()
    return -(nn.log_softmax(outputs, 1) * targets).sum(1).mean()
