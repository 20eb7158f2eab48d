"""The command line and the output that the accuracy peers share."""

import argparse
import json
from collections.abc import Callable

import numpy as np
from common import Array
from datasets import Dataset, load_dataset


def report_accuracy(classify_test_images: Callable[[Dataset, int], Array], max_pixel_count: int) -> None:
    """Calls `classify_test_images(dataset, seed)`, and prints its accuracy under the keys of `pyranet train --json`."""
    parser = argparse.ArgumentParser()
    parser.add_argument("source", metavar="DATA", help="a data set, as for accuracy.py")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dataset = load_dataset(options.source, max_pixel_count)
    is_correct = classify_test_images(dataset, options.seed) == dataset.test_labels
    print(json.dumps({"test": {"accuracy": float(np.mean(is_correct)), "count": len(is_correct)}}))
