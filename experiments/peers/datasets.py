"""Reads labelled images, with the same training and test splits as pyranet."""

import gzip
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import Array
from PIL import Image

SAMPLE_DIGITS_DIRECTORY = Path(__file__).resolve().parents[2] / "crates" / "data" / "digits"


@dataclass
class Split:
    # Bytes, each of shape [height, width] or [height, width, 3]. Sizes may differ.
    images: list[Array]
    # Numbers or class names.
    labels: Array


@dataclass
class Dataset:
    """Images are bytes of shape [count, height, width, channels]; labels are class indices."""

    train_images: Array
    train_labels: Array
    test_images: Array
    test_labels: Array
    class_count: int


def read_idx(directory: Path, pattern: str) -> Array:
    """Reads the first IDX file of bytes, gzipped or not, that matches `pattern`."""
    path = min(directory.glob(pattern), default=None)
    if path is None:
        raise FileNotFoundError(f"no IDX file in {directory} matches {pattern}")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    dimension_count = content[3]
    shape = np.frombuffer(content, ">u4", dimension_count, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_image(path: Path) -> Array:
    with Image.open(path) as image:
        return np.asarray(image.convert("L" if Image.getmodebase(image.mode) == "L" else "RGB"))


def read_class_directories(directory: Path) -> Split:
    paths = sorted(path for path in directory.glob("*/*") if path.suffix.lower() in Image.registered_extensions())
    if not paths:
        raise FileNotFoundError(f"no images in the subdirectories of {directory}")
    return Split([read_image(path) for path in paths], np.array([path.parent.name for path in paths]))


def read_split(source: str, split_name: str) -> Split:
    directory = SAMPLE_DIGITS_DIRECTORY if source == "sample:digits" else Path(source)
    if (archive_path := directory / f"{split_name}.npz").is_file():
        with np.load(archive_path) as arrays:
            return Split(list(arrays["images"]), arrays["labels"])
    if (directory / split_name).is_dir():
        return read_class_directories(directory / split_name)
    prefix = "t10k" if split_name == "test" and any(directory.glob("t10k-*")) else split_name
    return Split(list(read_idx(directory, f"{prefix}-images*")), read_idx(directory, f"{prefix}-labels*"))


def resize_images(images: list[Array], height: int, width: int, mode: str) -> Array:
    resized = [
        np.asarray(Image.fromarray(image).convert(mode).resize((width, height), Image.Resampling.BILINEAR))
        for image in images
    ]
    return np.stack(resized).reshape(len(images), height, width, -1)


def load_dataset(source: str, max_pixel_count: int) -> Dataset:
    """Resizes both splits to the median training size, scaled down to about `max_pixel_count` if it is larger."""
    train, test = read_split(source, "train"), read_split(source, "test")
    median_size = np.median([image.shape[:2] for image in train.images], axis=0)
    scale = min(1.0, math.sqrt(max_pixel_count / median_size.prod()))
    height, width = (round(side * scale) for side in median_size)
    mode = "RGB" if any(image.ndim == 3 for image in train.images) else "L"
    classes = np.union1d(train.labels, test.labels)
    return Dataset(
        train_images=resize_images(train.images, height, width, mode),
        train_labels=np.searchsorted(classes, train.labels),
        test_images=resize_images(test.images, height, width, mode),
        test_labels=np.searchsorted(classes, test.labels),
        class_count=len(classes),
    )
