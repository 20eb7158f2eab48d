"""`--model faces` beside OpenCV's LBPH: accuracy on random open-set splits, speed, and growth with the gallery.

    python experiments/peers/face_recognition.py PYRANET PEOPLE [--splits N] [--only accuracy|speed]

PEOPLE has a directory for each person, at any depth. It needs opencv-contrib-python-headless, NumPy and Pillow.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

CROP_SIDE = 72
ROUND_COUNT = 5


@dataclass
class Faces:
    """The photographs, their people, and the detector's box in each as a crop."""

    paths: list[Path]
    people: NDArray[Any]
    crops: NDArray[np.uint8]


def run_pyranet(pyranet: Path, *arguments: object) -> list[Any]:
    process = subprocess.run([pyranet, *map(str, arguments), "--json"], capture_output=True, check=True)
    return [json.loads(line) for line in process.stdout.splitlines()]


def load_faces(pyranet: Path, directory: Path) -> Faces:
    lines = run_pyranet(pyranet, "detect", "builtin:face", directory.resolve(), "--threshold", 0)
    paths, crops = [Path(line["source"]) for line in lines], []
    for path, line in zip(paths, lines, strict=True):
        left, top, width, height = (line["boxes"][0][key] for key in ("x", "y", "width", "height"))
        image = Image.open(path).convert("L").crop((left, top, left + width, top + height))
        crops.append(np.asarray(image.resize((CROP_SIDE, CROP_SIDE), Image.Resampling.BILINEAR)))
    return Faces(paths, np.array([path.parent.name for path in paths]), np.stack(crops))


def train_lbph(faces: Faces, indices: NDArray[Any]) -> Any:
    import cv2

    opencv: Any = cv2
    opencv.setNumThreads(1)
    recognizer = opencv.face.LBPHFaceRecognizer_create()
    recognizer.train(list(faces.crops[indices]), indices.astype(np.int32))
    return recognizer


def compute_identification_rate(
    names: NDArray[Any], scores: NDArray[Any], people: NDArray[Any], is_known: Any
) -> float:
    """The share of known faces that get the right name, at the threshold that accepts at most 1% of impostors."""
    impostor_scores = np.sort(scores[~is_known])[::-1]
    return float(((names == people) & (scores > impostor_scores[len(impostor_scores) // 100]))[is_known].mean())


def score_split(pyranet: Path, faces: Faces, gallery: NDArray[Any], work: Path, runs_peer: bool) -> list[float]:
    """Our identification rate, false accept rate and identification rate at our threshold; and LBPH's first figure."""
    probes = np.setdiff1d(np.arange(len(faces.paths)), gallery)
    people = faces.people[probes]
    is_known = np.isin(people, faces.people[gallery])
    manifest, model = work / "gallery.csv", work / "model"
    manifest.write_text("file,label\n" + "".join(f"{faces.paths[index]},{faces.people[index]}\n" for index in gallery))
    classes = run_pyranet(pyranet, "train", manifest, "--model", "faces", "--out", model, "--force")[0]["classes"]
    lines = run_pyranet(pyranet, "predict", model, *(faces.paths[index] for index in probes))
    names = np.array(classes)[np.argmax([line["outputs"] for line in lines], 1)]
    scores, labels = (np.array([line[key] for line in lines]) for key in ("confidence", "label"))
    rates = [
        compute_identification_rate(names, scores, people, is_known),
        float(np.mean([label is not None for label in labels[~is_known]])),
        float((labels == people)[is_known].mean()),
    ]
    if runs_peer:
        indices, distances = zip(*map(train_lbph(faces, gallery).predict, faces.crops[probes]), strict=True)
        rates.append(compute_identification_rate(faces.people[list(indices)], -np.array(distances), people, is_known))
    return rates


def measure_accuracy(pyranet: Path, faces: Faces, split_count: int, work: Path) -> None:
    generator, everyone = np.random.default_rng(0), np.unique(faces.people)
    half = len(everyone) // 2
    print("people, photographs: named at 1%; impostors accepted and named at the default threshold; LBPH named at 1%")
    for person_count, photograph_count in [(half, 1), (half, 3), (half, 5), (5, 1), (5, 3), (2, 1), (2, 3)]:
        rates = []
        for _ in range(split_count):
            own_indices = [np.flatnonzero(faces.people == person) for person in generator.permutation(everyone)]
            gallery = [generator.permutation(indices)[:photograph_count] for indices in own_indices[:person_count]]
            rates.append(score_split(pyranet, faces, np.concatenate(gallery), work, person_count == half))
        print(f"{person_count:2}, {photograph_count}:", (100 * np.mean(rates, 0)).round(1), flush=True)


def time_prediction(pyranet: Path, model: Path, probes: Path) -> float:
    start = time.perf_counter()
    run_pyranet(pyranet, "predict", model, probes, "--threads", 1)
    return time.perf_counter() - start


def measure_speed(pyranet: Path, faces: Faces, work: Path) -> None:
    """A crop's time is that of the command on many crops, less its time on one, which is mostly loading the model."""
    generator, model = np.random.default_rng(0), work / "model"
    np.savez(work / "one.npz", images=faces.crops[:1])
    for photograph_count, probe_count in [(300, 100), (1000, 50), (10_000, 20)]:
        indices = np.arange(photograph_count) % len(faces.crops)
        noisy = (faces.crops[indices] + generator.integers(-4, 5, (photograph_count, CROP_SIDE, CROP_SIDE))).clip(
            0, 255
        )
        np.savez(work / "gallery.npz", images=noisy.astype(np.uint8), labels=np.arange(photograph_count) // 5)
        np.savez(work / "many.npz", images=faces.crops[: probe_count + 1])
        flags = ["--model", "faces", "--cropped", "--out", model, "--force"]
        seconds = run_pyranet(pyranet, "train", work / "gallery.npz", *flags)[0]["seconds"]
        lbph = train_lbph(faces, indices) if photograph_count == 300 else None
        rounds = []
        for _ in range(ROUND_COUNT if lbph else 1):
            load_seconds, total_seconds = (
                time_prediction(pyranet, model, work / name) for name in ("one.npz", "many.npz")
            )
            start = time.perf_counter()
            if lbph:
                for crop in faces.crops[:probe_count]:
                    lbph.predict(crop)
            rounds.append((load_seconds, total_seconds - load_seconds, time.perf_counter() - start))
        load_seconds, own_seconds, peer_seconds = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{photograph_count} photographs: enrolled in {seconds:.1f} s, {model.stat().st_size / 1e6:.1f} MB, "
            f"loaded in {load_seconds:.2f} s, {1000 * own_seconds / probe_count:.1f} ms a crop"
            + (f"; LBPH {1000 * peer_seconds / probe_count:.1f} ms" if lbph else "")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pyranet", "people"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--only", choices=["accuracy", "speed"])
    arguments = parser.parse_args()
    faces = load_faces(arguments.pyranet, arguments.people)
    with tempfile.TemporaryDirectory() as directory:
        if arguments.only != "speed":
            measure_accuracy(arguments.pyranet, faces, arguments.splits, Path(directory))
        if arguments.only != "accuracy":
            measure_speed(arguments.pyranet, faces, Path(directory))


if __name__ == "__main__":
    main()
