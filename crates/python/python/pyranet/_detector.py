"""Finding objects in whole photographs."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from . import _native
from ._images import (
    Image,
    Images,
    Path,
    ReadingKeywords,
    check_image_axis,
    convert_image,
    convert_images,
    take_reading_keywords,
    take_single,
)
from ._progress import ProgressBar
from ._settings import encode_settings


class Box(NamedTuple):
    """One object, as `pyranet detect --json` gives it, in the pixels of the upright image."""

    x: float
    y: float
    width: float
    height: float
    label: Any
    """Its class. For a `FaceRecognizer`, the person, or `None` for someone who is not enrolled."""
    confidence: float
    """From 0 to 1."""
    roll: float
    """The object's clockwise rotation, in degrees."""


def decode_boxes(rows: str) -> list[list[Box]]:
    return [[Box(**box) for box in boxes] for _, boxes in json.loads(rows)]


class Detector:
    """Finds objects in photographs.

    Parameters
    ----------
    model : path, default="builtin:face"
        A detector's model file, or the built-in face detector. `Detector.train` makes a new one.
    threads : int
        The number of threads. By default there is one for each core.

    Attributes
    ----------
    scores_ : dict or None
        After `train`, the result of `evaluate` on the test split, or else on the held-out images.
    """

    def __init__(self, model: Path = "builtin:face", *, threads: int | None = None) -> None:
        self._model = _native.Detector.load(model)
        self.threads = threads
        self.scores_: dict[str, Any] | None = None

    @classmethod
    def _from_model(cls, model: _native.Detector, threads: int | None = None, scores: str = "null") -> Self:
        detector = cls.__new__(cls)
        detector._model, detector.threads, detector.scores_ = model, threads, json.loads(scores)
        return detector

    @classmethod
    def train(
        cls,
        data: Path | list[Path],
        *,
        background: Path | None = None,
        threads: int | None = None,
        verbose: bool | None = None,
        **keywords: Any,
    ) -> Self:
        """Trains a detector, as `pyranet train --model detector` does.

        `data` is Pascal VOC, COCO, YOLO or a manifest of boxes; or crops, with `background` photographs that hold
        none. The keywords are the flags' names, such as `epochs`, `max_roll`, `flip`, `seed` and `skip_unreadable`.
        """
        images = convert_images(data, take_reading_keywords(keywords))
        with ProgressBar(verbose) as progress:
            model, scores = _native.Detector.train(images, background, encode_settings(keywords), threads, progress)
        return cls._from_model(model, threads, scores)

    @property
    def classes_(self) -> list[str]:
        """The class names."""
        return self._model.classes

    def detect(self, image: Image, *, threshold: float = 0.5, min_size: float | None = None) -> list[Box]:
        """The objects in one array (grey or RGB), Pillow image or file, most confident first.

        `threshold` is the least confidence, and `min_size` the shorter side of the smallest object to search for.
        """
        images = convert_image(image, ReadingKeywords())
        return take_single(decode_boxes(self._model.detect(images, threshold, min_size, self.threads)))

    def detect_all(
        self,
        X: Images,
        *,
        threshold: float = 0.5,
        min_size: float | None = None,
        shape: str | Sequence[int] | None = None,
        max_value: float | None = None,
    ) -> list[list[Box]]:
        """As `detect`, for each image of an array, a list or a path. The last two keywords are the estimators'."""
        keywords = ReadingKeywords(shape=shape, max_value=max_value)
        check_image_axis(X, keywords)
        images = convert_images(X, keywords)
        return decode_boxes(self._model.detect(images, threshold, min_size, self.threads))

    def evaluate(self, data: Path, *, verbose: bool | None = None, **keywords: Any) -> dict[str, Any]:
        """The result of `pyranet eval --json`, with the `average_precision` of each of its `classes`."""
        images = convert_images(data, ReadingKeywords(**keywords))
        with ProgressBar(verbose) as progress:
            return dict(json.loads(self._model.evaluate(images, self.threads, progress)))

    def save(self, path: Path) -> None:
        """Writes a model file that Python, Rust and the command line read. It replaces `path` atomically."""
        self._model.save(path)
