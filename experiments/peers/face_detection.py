"""`builtin:face` beside OpenCV's Haar cascade and YuNet, on one thread.

    python experiments/peers/face_detection.py PYRANET SCENES [--yunet face_detection_yunet_2023mar.onnx]

SCENES has JPEG photographs and `boxes.csv`. It needs opencv-contrib-python-headless, NumPy and Pillow.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]
ROUND_COUNT = 5
# The detectors draw boxes of different sizes around a face, so the usual 0.5 would count some of the peers' as false.
MIN_OVERLAP = 0.3


def compute_overlap(first: Box, second: Box) -> float:
    width, height = (
        max(0.0, min(first[axis] + first[axis + 2], second[axis] + second[axis + 2]) - max(first[axis], second[axis]))
        for axis in (0, 1)
    )
    return width * height / (first[2] * first[3] + second[2] * second[3] - width * height)


def write_rotated(scenes: Path, degrees: float, directory: Path) -> dict[Path, list[Box]]:
    """Writes each photograph turned about its centre, on a canvas that holds it, and returns the faces of each."""
    with (scenes / "boxes.csv").open() as file:
        rows = list(csv.DictReader(file))
    faces: dict[Path, list[Box]] = {}
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    for path in sorted(scenes.glob("*.jpg")):
        image, target = Image.open(path), directory / f"{degrees}-{path.stem}.png" if degrees else path
        rotated = image.rotate(degrees, Image.Resampling.BICUBIC, expand=True)
        if degrees:
            rotated.save(target, compress_level=1)
        faces[target] = []
        for row in (row for row in rows if row["file"] == path.name):
            x, y, width, height = (float(row[key]) for key in ("x", "y", "width", "height"))
            right, down = x + (width - image.width) / 2, y + (height - image.height) / 2
            x, y = rotated.width / 2 + right * cosine + down * sine, rotated.height / 2 + down * cosine - right * sine
            faces[target].append((x - width / 2, y - height / 2, width, height))
    return faces


def count_matches(faces: dict[Path, list[Box]], boxes: list[list[Box]]) -> tuple[int, int]:
    """The faces that are found, and the false boxes."""
    found_count = sum(
        any(compute_overlap(face, box) >= MIN_OVERLAP for box in found)
        for expected, found in zip(faces.values(), boxes, strict=True)
        for face in expected
    )
    return found_count, sum(map(len, boxes)) - found_count


def run_detect(pyranet: Path, paths: list[Path]) -> list[list[Box]]:
    command: list[Any] = [pyranet, "detect", "builtin:face", *paths, "--threads", "1", "--json"]
    lines = map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines())
    return [[(box["x"], box["y"], box["width"], box["height"]) for box in line["boxes"]] for line in lines]


def create_peers(yunet_path: Path | None) -> dict[str, Callable[[Any], list[Box]]]:
    """Functions from a grey image to its boxes."""
    import cv2

    opencv: Any = cv2
    opencv.setNumThreads(1)
    haar = opencv.CascadeClassifier(opencv.data.haarcascades + "haarcascade_frontalface_alt2.xml")

    def run_yunet(image: Any) -> list[Box]:
        yunet.setInputSize(image.shape[::-1])
        rows = yunet.detect(np.dstack([image] * 3))[1]
        return [] if rows is None else [tuple(row[:4]) for row in rows]

    peers = {"Haar alt2": lambda image: [tuple(box) for box in haar.detectMultiScale(image, 1.1, 3)]}
    if yunet_path:
        yunet = opencv.FaceDetectorYN.create(str(yunet_path), "", (320, 320))
        peers["YuNet"] = run_yunet
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pyranet", "scenes", "--yunet"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    peers = create_peers(arguments.yunet)
    with tempfile.TemporaryDirectory() as directory:
        for degrees in (0, 30, -30):
            faces = write_rotated(arguments.scenes, degrees, Path(directory))
            images = [np.asarray(Image.open(path).convert("L")) for path in faces]
            milliseconds: dict[str, list[float]] = {}
            # The rounds alternate between the methods, so that a change in the machine's speed affects all of them.
            for _ in range(1 if degrees else ROUND_COUNT):
                results = {}
                for name in ("builtin:face", *peers):
                    start = time.perf_counter()
                    is_peer = name in peers
                    results[name] = (
                        list(map(peers[name], images)) if is_peer else run_detect(arguments.pyranet, list(faces))
                    )
                    milliseconds.setdefault(name, []).append(1000 * (time.perf_counter() - start) / len(images))
            for name, boxes in results.items():
                found_count, false_count = count_matches(faces, boxes)
                duration = statistics.median(milliseconds[name])
                print(f"{degrees:3} degrees, {name:12}: {found_count} found, {false_count} false, {duration:.1f} ms")


if __name__ == "__main__":
    main()
