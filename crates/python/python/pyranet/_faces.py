"""Recognising enrolled people in whole photographs."""

import json
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from . import _native
from ._detector import Box, decode_boxes
from ._images import (
    Image,
    Images,
    Path,
    ReadingKeywords,
    check_image_axis,
    convert_image,
    convert_images,
    list_values,
    take_single,
)
from ._labels import EncodedLabels, decode_class_names, encode_labels
from ._progress import ProgressBar
from ._settings import encode_settings


class FacePrediction(NamedTuple):
    """The result for the main face of one image, as `pyranet predict --json` gives it."""

    label: Any
    """One of `classes_`, or `None` for no face or someone who is not enrolled."""
    confidence: float
    """The best person's score less the mean of the others, which `threshold_` applies to."""
    face_found: bool
    outputs: list[float]
    """Each person's score, in the order of `classes_`."""
    source: str | None
    """The file that the image is from, or `None` for an image in memory."""


def _encode_people(y: ArrayLike) -> EncodedLabels:
    with warnings.catch_warnings():
        # With one photograph a person, scikit-learn suspects a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return encode_labels(y)


@dataclass(kw_only=True, eq=False, repr=False)
class FaceRecognizer(ReadingKeywords, BaseEstimator):  # type: ignore[misc]
    """Names enrolled people, from one photograph each, and rejects everyone else.

    Its files and pickles hold biometric templates. It has no liveness check, and is not for access control.

    Parameters
    ----------
    false_accept_rate : float
        The share of impostors that the threshold is set to accept. By default it is the model's, or 0.01.
    cropped : bool
        Whether the images are crops of faces, so that none is searched for.
    shape, max_value, include, label_pattern, label_column, unlabelled, box_units, skip_unreadable, threads, verbose
        As for `PyraNetClassifier`.

    Attributes
    ----------
    classes_ : ndarray
        The people, in the order of the model file.
    threshold_ : float
        The least confidence for a name.
    """

    false_accept_rate: float | None = None
    cropped: bool = False
    threads: int | None = None
    verbose: bool | None = None

    classes_: NDArray[Any] = field(init=False)
    threshold_: float | None = field(init=False)

    def fit(self, X: Images, y: ArrayLike | None = None) -> Self:
        """Enrols people in a new model, as `pyranet train --model faces` does.

        `X` is a directory with a subdirectory for each person, or images with the names `y`.
        """
        if X is None:
            raise ValueError("fit() needs the images X")
        return self._enrol(None, X, y, None)

    def finetune(self, X: Images | None = None, y: ArrayLike | None = None, *, drop: object = None) -> Self:
        """Adds people or photographs in place, and removes those in `drop`. Nobody else's templates change."""
        if X is None and y is not None:
            raise ValueError("y needs the images X")
        return self._enrol(self._get_model(), X, y, drop)

    def predict(self, X: Images) -> NDArray[Any]:
        """The person in each image, or `None`, as an array of objects."""
        check_image_axis(X, self)
        predictions = self._classify_images(convert_images(X, self, may_skip=False))
        return np.array([prediction.label for prediction in predictions], object)

    def score(self, X: Images, y: ArrayLike | None = None) -> float:
        """The share of the enrolled people's images that get the right name."""
        rate = self.evaluate(X, y)["identification_rate"]
        if rate is None:
            raise ValueError("X has no image of an enrolled person")
        return float(rate)

    def classify(self, image: Image) -> FacePrediction:
        """The result for the largest face in one array, Pillow image or file."""
        return take_single(self._classify_images(convert_image(image, self)))

    def classify_all(self, X: Images) -> list[FacePrediction]:
        """As `classify`, for each image of an array, a list or a path. `skip_unreadable` applies."""
        check_image_axis(X, self)
        return self._classify_images(convert_images(X, self))

    def detect(self, image: Image, *, threshold: float = 0.5, min_size: float | None = None) -> list[Box]:
        """Finds and names every face in one image. `threshold` and `min_size` are those of `Detector.detect`."""
        rows = self._get_model().detect(convert_image(image, self), threshold, min_size, self.threads)
        return [box._replace(label=self._labels.get(box.label)) for box in take_single(decode_boxes(rows))]

    def evaluate(self, X: Images, y: ArrayLike | None = None) -> dict[str, Any]:
        """The result of `pyranet eval --json`, with the `curve` of the identification rate."""
        images = convert_images(X, self, None if y is None else _encode_people(y).names)
        with ProgressBar(self.verbose) as progress:
            return dict(json.loads(self._get_model().evaluate(images, self.cropped, self.threads, progress)))

    def save(self, path: Path) -> None:
        """Writes a model file that only its owner can read. It replaces `path` atomically."""
        self._get_model().save(path)

    def export_onnx(self, path: Path) -> None:
        """Writes an ONNX file that takes crops of faces, and that only its owner can read."""
        self._get_model().export_onnx(path)

    def _get_model(self) -> _native.FaceRecognizer:
        if not hasattr(self, "_model"):
            raise NotFittedError("nobody is enrolled in this FaceRecognizer; call `fit` first")
        return self._model

    def _set_model(self, model: _native.FaceRecognizer, *known_classes: NDArray[Any]) -> Self:
        self._model: _native.FaceRecognizer = model
        self.classes_, self.threshold_ = decode_class_names(model.classes, *known_classes), model.threshold
        self._labels = dict(zip(model.classes, self.classes_.tolist(), strict=True))
        return self

    def _enrol(self, earlier: _native.FaceRecognizer | None, X: Any, y: ArrayLike | None, drop: object) -> Self:
        labels = None if y is None else _encode_people(y)
        images = None if X is None else convert_images(X, self, labels.names if labels else None)
        keywords = {name: getattr(self, name) for name in ("false_accept_rate", "cropped", "skip_unreadable")}
        settings = encode_settings(keywords)
        with ProgressBar(self.verbose) as progress:
            model = _native.FaceRecognizer.enrol(earlier, images, list_values(drop), settings, self.threads, progress)
        return self._set_model(model, *([self.classes_] if earlier else []), *([labels.classes] if labels else []))

    def _classify_images(self, images: _native.ImageInput) -> list[FacePrediction]:
        rows = json.loads(self._get_model().classify(images, self.cropped, self.threads))
        return [
            FacePrediction(self._labels.get(name), confidence, face_found, outputs, source)
            for source, (name, confidence, face_found, outputs) in rows
        ]
