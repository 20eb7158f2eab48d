import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits

ROOT = Path(__file__).parents[3]
COMMAND = Path(sys.executable).with_name("pyranet")
_DIGITS = load_digits()
IMAGES: NDArray[np.uint8] = (_DIGITS.images * 15).astype(np.uint8)
LABELS: NDArray[np.int64] = _DIGITS.target


def run_json_lines(*arguments: object) -> list[Any]:
    """Runs the wheel's `pyranet` command, and returns the JSON objects that it prints."""
    process = subprocess.run([COMMAND, *map(str, arguments), "--json"], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def write_images(directory: str, images: NDArray[np.uint8], labels: NDArray[Any]) -> list[Path]:
    """Writes a PNG file for each image, in a directory for each class."""
    paths = [Path(directory, str(label), f"{index:04}.png") for index, label in enumerate(labels)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


def encode_model(estimator: Any) -> bytes:
    estimator.save("encoded.safetensors")
    return Path("encoded.safetensors").read_bytes()
