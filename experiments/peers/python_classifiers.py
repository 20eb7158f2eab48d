"""The Python estimators beside scikit-learn's SVC and MLPClassifier, all with their defaults.

    python experiments/peers/python_classifiers.py DATA [METHOD...]

Every method gets the first 10,000 training images and the whole test split. scikit-learn's get flat `float32` rows
from 0 to 1, which are prepared before the timing.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from datasets import read_split
from pyranet import PyraNetClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

MAX_TRAINING_COUNT = 10_000
ESTIMATORS: dict[str, Any] = {
    "pyranet": PyraNetClassifier(verbose=False),
    "pyranet-grey": PyraNetClassifier(model="pyranet-grey", verbose=False),
    "mlp": MLPClassifier(random_state=0),
    "svc": SVC(),
}


def time_call(function: Callable[[], Any]) -> tuple[Any, str]:
    """The result, and the wall and CPU time as text."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    result = function()
    return result, f"{time.perf_counter() - wall_start:.3f} s (CPU {time.process_time() - cpu_start:.3f} s)"


def compare_methods(source: str, methods: list[str]) -> None:
    train, test = read_split(source, "train"), read_split(source, "test")
    labels = train.labels[:MAX_TRAINING_COUNT]
    images = [np.stack(train.images[:MAX_TRAINING_COUNT]), np.stack(test.images)]
    rows = [split.reshape(len(split), -1) / np.float32(255) for split in images]
    print(f"{source}: {len(labels)} training and {len(test.labels)} test images of {images[0].shape[1:]}")
    for method in methods:
        estimator = ESTIMATORS[method]
        train_X, test_X = images if isinstance(estimator, PyraNetClassifier) else rows
        _, fit_time = time_call(partial(estimator.fit, train_X, labels))
        predicted, predict_time = time_call(partial(estimator.predict, test_X))
        accuracy = (predicted == test.labels).mean()
        print(f"{method}: accuracy {accuracy:.2%}, fit {fit_time}, predict {predict_time}", flush=True)


if __name__ == "__main__":
    compare_methods(sys.argv[1], sys.argv[2:] or list(ESTIMATORS))
