"""What every peer needs: the model file, the data, and one way of timing."""

import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Array = NDArray[Any]
Work = Callable[[], object]
# Each form of the work, and the numbers that must match ours.
Forms = Mapping[str, tuple[Work, Array]]
# The steps in one timed call, for each work whose time is reported per step.
STEP_COUNTS = {"step": 96, "default-step": 32}
# Of a network without input planes, in pixels.
MAX_SHIFT = 1


@dataclass
class Case:
    work: str
    model: Path
    data: Path
    device: str
    metadata: dict[str, Any]
    tensors: dict[str, Array]
    # Of the works `step` and `default-step`.
    batch_size: int

    @staticmethod
    def load(work: str, model: str, data: str, device: str = "cpu", batch_size: str = "128") -> "Case":
        with safe_open(model, "numpy") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
            metadata = json.loads(file.metadata()["pyranet"])
        return Case(work, Path(model), Path(data), device, metadata, tensors, int(batch_size))

    @property
    def config(self) -> dict[str, Any]:
        return dict(*self.metadata["architecture"].values())

    @property
    def input_planes(self) -> dict[str, Any] | None:
        """The planes that the network computes from an image, if any."""
        return self.config.get("input_planes")

    @property
    def settings(self) -> dict[str, Any]:
        """The training settings that the model file records."""
        return dict(self.metadata["training"][-1])

    @property
    def dropout(self) -> float:
        return float(self.settings["dropout"]) if self.input_planes else 0.0

    @property
    def label_smoothing(self) -> float:
        return float(self.settings["label_smoothing"]) if self.input_planes else 0.0

    def count_steps(self, image_count: int) -> int:
        """The steps of one timed call: enough to hide its launch, or the whole batches of an epoch."""
        return STEP_COUNTS.get(self.work, image_count // self.batch_size)

    def arrays(self) -> tuple[Array, Array]:
        """The images as bytes, and their labels."""
        with np.load(self.data) as arrays:
            return arrays["images"], arrays["labels"]

    def inputs(self) -> tuple[Array, Array]:
        """The normalised images, and their labels."""
        images, labels = self.arrays()
        blocks = [
            normalise(images[at : at + 4096], self.metadata["normalization"]) for at in range(0, len(images), 4096)
        ]
        return np.concatenate(blocks), labels

    def pyranet_parameters(self) -> list[Array]:
        """Weights and biases in turn, in the order of our flat vector."""
        layers = [f"pyramid.{index}" for index in range(len(self.config["layers"]))]
        layers += [f"dense.{index}" for index in range(len(self.config["hidden"]) + 1)]
        first, *others = [self.tensors[f"{layer}.{part}"] for layer in layers for part in ("weight", "bias")]
        if self.input_planes:
            first = first.reshape(self.config["planes"], -1, *first.shape[1:])
        return [first, *others]

    def bands(self) -> list[tuple[Array, Array]]:
        """For each pyramidal layer and axis, a 0/1 matrix from input positions to the fields that cover them."""

        def band(side: int, field: int, overlap: int) -> Array:
            gap = field - overlap
            offsets = np.arange(side)[:, None] - gap * np.arange((side - overlap) // gap)
            return np.asarray((offsets >= 0) & (offsets < field), np.float32)

        shapes = [self.tensors[f"pyramid.{index}.weight"].shape for index in range(len(self.config["layers"]))]
        return [
            (band(h, **layer), band(w, **layer)) for (_, h, w), layer in zip(shapes, self.config["layers"], strict=True)
        ]

    def targets(self, labels: Array) -> Array:
        """±1 for MSE and one-hot for cross-entropy."""
        outputs = self.config["outputs"]
        hot = np.asarray(labels[:, None] if outputs == 1 else labels[:, None] == np.arange(outputs), np.float32)
        smoothed = np.asarray((1 - self.label_smoothing) * hot + self.label_smoothing / outputs, np.float32)
        return 2 * hot - 1 if self.metadata["loss"] == "mse" else smoothed


def normalise(images: Array, normalization: str) -> Array:
    levels = images.reshape(len(images), -1)
    if normalization == "equalize":
        bins = (levels + 256 * np.arange(len(levels))[:, None]).ravel()
        cdf = np.bincount(bins, minlength=256 * len(levels)).reshape(-1, 256).cumsum(1)
        darkest = np.take_along_axis(cdf, levels.min(1, keepdims=True), 1)
        span = np.maximum(levels.shape[1] - darkest, 1)
        levels = np.take_along_axis((510 * (cdf - darkest) + span) // (2 * span), levels, 1)
    if normalization == "standardize":
        values = (levels - levels.mean(1, keepdims=True)) / (levels.std(1, keepdims=True) + 1)
    else:
        values = levels / 255 if normalization == "unit" else levels / 127.5 - 1
    return np.asarray(values, np.float32).reshape(images.shape)


def flat(*arrays: Any) -> Array:
    return np.concatenate([np.ravel(array) for array in arrays])


def median_seconds(work: Work, give_up_past: float = float("inf")) -> float:
    """The median of at least five samples and half a second of them, after a warm-up."""
    work()
    samples: list[float] = []
    while len(samples) < 5 or sum(samples) < 0.5:
        start = time.perf_counter()
        work()
        samples.append(time.perf_counter() - start)
        if len(samples) >= 2 and min(samples) > give_up_past:
            break
    return statistics.median(samples)


def report(forms: Callable[[Case], Forms], per: Callable[[Case], int] = lambda _: 1) -> None:
    """Times each form of the case on the command line, and prints what `bench.py` reads."""
    case = Case.load(*sys.argv[1:])
    seconds: dict[str, float] = {}
    checks = {}
    for name, (work, check) in forms(case).items():
        seconds[name] = median_seconds(work, 2 * min(seconds.values(), default=float("inf")))
        checks[name] = check.tolist()
    divisor = case.count_steps(len(case.arrays()[1])) if case.work in STEP_COUNTS else per(case)
    print(json.dumps({"seconds": {name: value / divisor for name, value in seconds.items()}, "checks": checks}))
