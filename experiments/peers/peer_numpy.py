"""A Levenberg-Marquardt epoch of a one-plane, one-output tanh PyraNet, with an analytic Jacobian in NumPy."""

import numpy as np
import scipy.linalg
from common import Array, Case, Forms, flat, report


def forms(case: Case) -> Forms:
    images, labels = case.inputs()
    x, targets = images.reshape(len(images), -1), case.targets(labels)
    masks = [np.kron(rows, columns) for rows, columns in case.bands()]
    tensors = case.pyranet_parameters()
    start, ends = flat(*tensors), np.cumsum([tensor.size for tensor in tensors])[:-1]
    jacobian = np.empty((len(x), len(start)), np.float32)
    blocks = np.split(jacobian, ends, 1)

    def forward(vector: Array) -> list[Array]:
        parts, values = np.split(vector, ends), [x]
        matrices = [weight[:, None] * mask for weight, mask in zip(parts[::2], masks, strict=False)] + [
            parts[-2][:, None]
        ]
        for matrix, bias in zip(matrices, parts[1::2], strict=True):
            values.append(np.tanh(values[-1] @ matrix + bias))
        return values

    def fill_jacobian() -> Array:
        parts, values = np.split(start, ends), forward(start)
        sensitivity = 1 - values[-1] ** 2
        for depth in reversed(range(len(masks) + 1)):
            covering = sensitivity @ masks[depth].T if depth < len(masks) else sensitivity
            np.multiply(values[depth], covering, out=blocks[2 * depth])
            blocks[2 * depth + 1][:] = sensitivity
            if depth > 0:
                sensitivity = (1 - values[depth] ** 2) * parts[2 * depth] * covering
        return np.asarray(values[-1] - targets).ravel()

    def epoch() -> float:
        """The best case: the first damping that is tried is accepted."""
        errors = fill_jacobian()
        matrix = (jacobian.T @ jacobian).astype(np.float64) + 0.05 * len(x) * np.eye(len(start))
        step = scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(matrix, check_finite=False), -(errors @ jacobian), check_finite=False
        )
        return float(np.mean((forward(start + step.astype(np.float32))[-1] - targets) ** 2))

    errors = fill_jacobian()
    check = flat(np.mean(errors**2), 2 / len(x) * (errors @ jacobian))
    if case.work == "gram":
        return {"NumPy, JᵀJ alone": (lambda: jacobian.T @ jacobian, check)}
    return {"NumPy, analytic Jacobian": (epoch, check)}


if __name__ == "__main__":
    report(forms)
