"""Trains pyranet's default network, a small CNN, and HOG with an SVM, and prints a Markdown table of test accuracy.

Accuracy is the mean over the seeds. Time is the median wall time of the whole process: start-up, reading, training and
testing. Each run's figures, with its CPU time, go to standard error.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import HERE, run

HEADER = ["Set", "Ours", "Time", "CNN", "Time", "HOG + SVM", "Time", "Our errors / best peer's", "CNN's time / ours"]


@dataclass
class Measurement:
    accuracy: float
    seconds: float


def get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def measure_run(label: str, command: Sequence[object]) -> Measurement:
    start_seconds, start_cpu_seconds = time.perf_counter(), get_child_cpu_seconds()
    output, _ = run(command)
    seconds, cpu_seconds = time.perf_counter() - start_seconds, get_child_cpu_seconds() - start_cpu_seconds
    test = json.loads(output.splitlines()[-1]).get("test")
    if test is None:
        sys.exit(f"{label}: the data set has no test split")
    figures = f"{test['accuracy']:.2%} of {test['count']} images, {seconds:.1f} s wall, {cpu_seconds:.1f} s CPU"
    print(f"{label}: {figures}", file=sys.stderr)
    return Measurement(test["accuracy"], seconds)


def aggregate_runs(runs: Sequence[Measurement]) -> Measurement:
    return Measurement(statistics.mean(one.accuracy for one in runs), statistics.median(one.seconds for one in runs))


def measure_pyranet(binary: str, source: str, seed_count: int) -> Measurement:
    runs = []
    for seed in range(seed_count):
        with tempfile.TemporaryDirectory() as directory:
            command = [binary, "train", source, "--seed", seed, "--out", Path(directory, "model.safetensors"), "--json"]
            runs.append(measure_run(f"{source}, pyranet, seed {seed}", command))
    return aggregate_runs(runs)


def measure_peer(peer: str, source: str, seed_count: int) -> Measurement:
    command = [sys.executable, HERE / f"peer_{peer}.py", source, "--seed"]
    runs = [measure_run(f"{source}, {peer}, seed {seed}", [*command, seed]) for seed in range(seed_count)]
    return aggregate_runs(runs)


def format_measurement(measurement: Measurement | None) -> list[str]:
    return [f"{measurement.accuracy:.2%}", f"{measurement.seconds:.1f} s"] if measurement else ["", ""]


def format_error_ratio(accuracy: float, peer_accuracy: float) -> str:
    if peer_accuracy == 1:
        return "no errors" if accuracy == 1 else "∞"
    return f"{(1 - accuracy) / (1 - peer_accuracy):.2f}"


def measure_row(source: str, options: argparse.Namespace) -> list[str]:
    ours = None if options.no_ours else measure_pyranet(options.pyranet, source, options.seeds)
    cnn = None if options.only_ours else measure_peer("cnn", source, options.seeds)
    # HOG and the SVM are deterministic.
    hog = None if options.only_ours else measure_peer("hog", source, seed_count=1)
    ratios = ["", ""]
    if ours and cnn and hog:
        best_peer_accuracy = max(cnn.accuracy, hog.accuracy)
        ratios = [format_error_ratio(ours.accuracy, best_peer_accuracy), f"{cnn.seconds / ours.seconds:.1f}"]
    return [Path(source).name, *format_measurement(ours), *format_measurement(cnn), *format_measurement(hog), *ratios]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="DATA",
        help="sample:digits, or a directory with train.npz and test.npz, with train/ and test/, or with IDX files",
    )
    parser.add_argument(
        "--pyranet", metavar="BIN", default=HERE.parents[1] / "target" / "release" / "pyranet", help="our executable"
    )
    parser.add_argument("--seeds", metavar="N", type=int, default=1, help="train with seeds 0 to N - 1")
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument("--only-ours", action="store_true", help="skip the peers")
    selection.add_argument("--no-ours", action="store_true", help="skip pyranet")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error(f"--seeds is {options.seeds}, expected at least 1")
    for source in options.sources:
        if source != "sample:digits" and not Path(source).is_dir():
            parser.error(f"DATA is {source}, expected a directory or sample:digits")
    return options


def main() -> None:
    options = parse_options()
    # Printed last, so that the lines on standard error do not interleave with the table.
    rows = [measure_row(source, options) for source in options.sources]
    for cells in [HEADER, ["---"] * len(HEADER), *rows]:
        print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
