"""Measures the fine-tuning table of docs/command-line.md, and prints it as Markdown.

    python3 experiments/fine_tuning.py path/to/pyranet SIGNS ORL      needs numpy and pillow

SIGNS has train.npz and test.npz, each with `images` and `labels`.
ORL has train/s1 to train/s40, and the same under test.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

SEEDS = range(3)
REPETITION_COUNT = 5
METHODS = {"Default": [], "`--replay`": ["--replay", "base.npz"], "`--no-replay`": ["--no-replay"]}


@dataclass
class Split:
    images: np.ndarray
    labels: np.ndarray

    def save(self, path: Path, classes: list[int], rows: slice = slice(None)) -> None:
        """Writes `rows` of each of `classes`."""
        indices = np.concatenate([np.flatnonzero(self.labels == label)[rows] for label in classes])
        np.savez(path, images=self.images[indices], labels=self.labels[indices])


@dataclass
class Task:
    title: str
    train: Split
    test: Split
    flags: list[str]
    old_classes: list[int]
    new_classes: list[int]
    # The rows of each class that train the model, that revisit an old class, and that add a new one.
    base_rows: slice
    subset_rows: slice
    new_rows: slice


def load_arrays(path: Path) -> Split:
    file = np.load(path)
    return Split(file["images"], file["labels"])


def load_faces(directory: Path) -> Split:
    files = sorted(directory.glob("s*/*"))
    return Split(
        np.stack([np.asarray(Image.open(file)) for file in files]),
        np.array([int(file.parent.name[1:]) for file in files]),
    )


def measure_seed(binary: Path, directory: Path, task: Task, seed: int) -> dict[str, list[float]]:
    """Returns each method's accuracy on the old classes after the subset, and on old and new after the addition."""

    def run_command(*arguments: object) -> Any:
        process = subprocess.run(
            [binary, *map(str, arguments), "--json"], cwd=directory, capture_output=True, check=True
        )
        return json.loads(process.stdout)

    def finetune_model(model: str, data: str, flags: list[str], output: str) -> str:
        run_command("finetune", model, data, *flags, "--seed", seed, "--out", output, "--force")
        return output

    def measure_accuracy(model: str, data: str) -> float:
        return float(100 * run_command("eval", model, data)["accuracy"])

    run_command("train", "base.npz", *task.flags, "--seed", seed, "--out", "base.st", "--force")
    before = measure_accuracy("base.st", "old-test.npz")
    results = {"Before": [before, before, np.nan]}
    for method, flags in METHODS.items():
        model = "base.st"
        for repetition in range(REPETITION_COUNT if method == "Default" else 1):
            model = finetune_model(model, "subset.npz", flags, f"subset{repetition}.st")
        extended = finetune_model("base.st", "new.npz", flags, "extended.st")
        cases = [(model, "old-test.npz"), (extended, "old-test.npz"), (extended, "new-test.npz")]
        results[method] = [measure_accuracy(*case) for case in cases]
    replaced = finetune_model("base.st", "new.npz", ["--replace-classes"], "replaced.st")
    results["`--replace-classes`"] = [np.nan, np.nan, measure_accuracy(replaced, "new-test.npz")]
    return results


def print_task(binary: Path, task: Task) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        task.train.save(directory / "base.npz", task.old_classes, task.base_rows)
        task.train.save(directory / "subset.npz", task.old_classes[:2], task.subset_rows)
        task.train.save(directory / "new.npz", task.new_classes, task.new_rows)
        task.test.save(directory / "old-test.npz", task.old_classes)
        task.test.save(directory / "new-test.npz", task.new_classes)
        results = [measure_seed(binary, directory, task, seed) for seed in SEEDS]
    for method in results[0]:
        columns = np.array([result[method] for result in results]).T
        cells = ["" if np.isnan(column[0]) else f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in columns]
        print(f"| {task.title if method == 'Before' else ''} | {method} | {' | '.join(cells)} |", flush=True)
    losses = [np.subtract(result["Before"], result["Default"])[:2].max() for result in results]
    print(f"{task.title}: the default method's largest loss is {max(losses):.1f} points", file=sys.stderr)


def main() -> None:
    binary, signs_directory, orl_directory = (Path(argument).resolve() for argument in sys.argv[1:])
    signs = load_arrays(signs_directory / "train.npz"), load_arrays(signs_directory / "test.npz")
    faces = load_faces(orl_directory / "train"), load_faces(orl_directory / "test")
    sign_rows, face_rows = (slice(-30), slice(-30, None), slice(-30, None)), (slice(4), slice(4, 5), slice(5))
    sign_classes, face_classes = (list(range(1, 11)), [11, 12]), (list(range(1, 31)), [31, 32])
    for task in [
        Task("`pyranet`, signs", *signs, [], *sign_classes, *sign_rows),
        Task("`pyranet-grey`, signs", *signs, ["--model", "pyranet-grey"], *sign_classes, *sign_rows),
        Task("`pyranet6`, signs", *signs, ["--model", "pyranet6"], *sign_classes, *sign_rows),
        Task("`pyranet-grey`, ORL", *faces, ["--model", "pyranet-grey"], *face_classes, *face_rows),
        Task("`neocognitron`, ORL", *faces, ["--model", "neocognitron"], *face_classes, *face_rows),
    ]:
        print_task(binary, task)


if __name__ == "__main__":
    main()
