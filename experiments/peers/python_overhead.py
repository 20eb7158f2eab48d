"""What prediction costs from Python, beside Rust on the same model and test images.

    cargo build --release -p pyranet-python --example time_prediction
    python experiments/peers/python_overhead.py target/release/examples/time_prediction DATA MODEL...

The two alternate, so that both see the same machine, and each figure is the median of the rounds.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyranet
from datasets import read_split

ROUND_COUNT = 31
SINGLE_IMAGE_COUNT = 1000


def measure_mean_seconds(function: Callable[[Any], object], arguments: Sequence[Any]) -> float:
    start = time.perf_counter()
    for argument in arguments:
        function(argument)
    return (time.perf_counter() - start) / len(arguments)


def compare_model(executable: str, source: str, model_path: str) -> None:
    estimator, images = pyranet.load_model(model_path), np.stack(read_split(source, "test").images)
    if images.shape[1:] != estimator.input_shape_:
        raise ValueError(f"the images are {images.shape[1:]}, but the model takes {estimator.input_shape_}")
    singles = list(images[:SINGLE_IMAGE_COUNT])
    batches_of_one = [image[None] for image in singles]
    rounds = []
    with subprocess.Popen([executable, model_path, source], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as rust:
        assert rust.stdin and rust.stdout
        for _ in range(ROUND_COUNT):
            rust.stdin.write(b"\n")
            rust.stdin.flush()
            rounds.append(
                [
                    *map(float, rust.stdout.readline().split()),
                    measure_mean_seconds(estimator.predict, [images]),
                    measure_mean_seconds(estimator.classify, singles),
                    measure_mean_seconds(estimator.predict, batches_of_one),
                ]
            )
    rust_batch, rust_one, python_batch, classify_one, predict_one = np.median(rounds, axis=0)
    print(
        f"{model_path}: {len(images)} images: Rust {1e3 * rust_batch:.2f} ms, Python {1e3 * python_batch:.2f} ms; one "
        f"image: Rust {1e6 * rust_one:.2f} µs, classify {1e6 * classify_one:.2f} µs, predict {1e6 * predict_one:.2f} µs"
    )


if __name__ == "__main__":
    for path in sys.argv[3:]:
        compare_model(sys.argv[1], sys.argv[2], path)
