"""The methods that the classifiers of all model families share."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from . import _native
from ._images import Image, Images, Path, ReadingKeywords, convert_image, convert_images, list_values
from ._labels import decode_class_names, encode_labels
from ._progress import ProgressBar
from ._settings import encode_settings

_TRAINING_KEYWORDS, _FINE_TUNING_KEYWORDS = (
    {key.replace("-", "_") for key in keys} - {"method"} for keys in _native.list_settings()
)
_INTP = np.dtype(np.intp)


class Prediction(NamedTuple):
    """The result for one image, as `pyranet predict --json` gives it."""

    label: Any
    """One of `classes_`, or `None` if the image is rejected."""
    confidence: float
    """From 0 to 1. It is below 0.5 for an image that is out of distribution."""
    out_of_distribution: bool
    """Whether the image is unlike the training images. Only a PyraNet with input planes can tell."""
    outputs: list[float]
    """The last layer before any softmax, in the order of the model file's classes."""
    source: str | None
    """The file that the image is from, or `None` for an image in memory."""


class _LabelledInput(NamedTuple):
    images: _native.ImageInput
    known_classes: list[NDArray[Any]]


@dataclass(kw_only=True, eq=False, repr=False)
class ImageClassifier(ReadingKeywords, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of the estimators, with the keywords of the training loop."""

    _FAMILY: ClassVar[str]

    model: str
    size: str | Sequence[int] | None = None
    optimizer: str | None = None
    loss: str | None = None
    epochs: int | None = None
    target_loss: float | None = None
    patience: int | None = None
    learning_rate: float | None = None
    momentum: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    shift: int | None = None
    flip: bool | None = None
    validation: float | None = None
    balance: bool | None = None
    reject_rate: float | None = None
    seed: int = 0
    threads: int | None = None
    verbose: bool | None = None

    classes_: NDArray[Any] = field(init=False)
    input_shape_: tuple[int, ...] = field(init=False)
    loss_curve_: list[float] = field(init=False)
    validation_score_: float | None = field(init=False)
    test_score_: float | None = field(init=False)

    def fit(self, X: Images, y: ArrayLike | None = None) -> Self:
        """Trains a new model, as `pyranet train` does.

        Parameters
        ----------
        X : array, list or path
            An array of images (N×H×W, N×H×W×3, or flat rows); a list of arrays, Pillow images or image files, of any
            sizes; or the path of a data set.
        y : array-like of shape (N,), optional
            The labels. A data set's path needs none.
        """
        if not str(self.model).startswith(self._FAMILY):
            raise ValueError(f"`model` must be {self._FAMILY} or another preset of that family, not {self.model!r}")
        tables: list[Any] = []
        data = self._convert_labelled(X, y, tables)
        settings = encode_settings(
            {key: value for key, value in self.get_params().items() if key in _TRAINING_KEYWORDS}
        )
        with ProgressBar(self.verbose) as progress:
            model, summary = _native.train_classifier(data.images, settings, self.threads, progress)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        for table in tables:
            validate_data(self, table, skip_check_array=True)
        return self._set_model(model, data.known_classes, summary)

    def finetune(
        self,
        X: Images | None = None,
        y: ArrayLike | None = None,
        *,
        replay: Path | tuple[Images, ArrayLike] | None = None,
        no_replay: bool = False,
        replace_classes: bool = False,
        drop: object = None,
        **keywords: object,
    ) -> Self:
        """Trains this model further, in place, as `pyranet finetune` does. New labels add classes.

        Parameters
        ----------
        X, y
            As for `fit`. Without them, only `drop` applies.
        replay : path or (X, y), optional
            Earlier images to mix in. Every layer is then trained.
        no_replay : bool
            Trains every layer on the new images alone, which may forget the old classes.
        replace_classes : bool
            Replaces the classes with those of `y`, and trains every layer.
        drop : label or list of labels, optional
            Classes to remove.
        **keywords
            `freeze`, `reject_rate`, and the keywords of the training loop, such as `epochs`. Of those, only `seed`
            defaults to the estimator's.
        """
        model, dropped_names = self._get_model(), list_values(drop)
        if unknown := keywords.keys() - _FINE_TUNING_KEYWORDS:
            raise TypeError(f"finetune() got an unexpected keyword argument {min(unknown)!r}")
        flags = {"image_replay": replay is not None, "no_replay": no_replay, "replace_classes": replace_classes}
        methods = [method for method, is_given in flags.items() if is_given]
        if len(methods) > 1:
            raise ValueError("give at most one of `replay`, `no_replay` and `replace_classes`")
        if dropped_names and replace_classes:
            raise ValueError("`drop` does not apply to `replace_classes`, which removes every class")
        known_classes = [] if replace_classes else [self.classes_]
        if X is None:
            if y is not None or methods or keywords or not dropped_names:
                raise ValueError("without X, finetune() only removes classes, and takes only `drop`")
            return self._set_model(model.drop_classes(dropped_names, self.threads), known_classes)

        data, replay_images = self._convert_labelled(X, y), None
        if replay is not None:
            replay_X, replay_y = replay if isinstance(replay, tuple) else (replay, None)
            replay_images, replay_classes = self._convert_labelled(replay_X, replay_y)
            known_classes += replay_classes
        method = methods[0] if methods else None
        settings = encode_settings({"seed": self.seed, "method": method, "drop": dropped_names} | keywords)
        with ProgressBar(self.verbose) as progress:
            model, summary = _native.finetune_classifier(
                model, data.images, replay_images, settings, self.threads, progress
            )
        return self._set_model(model, known_classes + data.known_classes, summary)

    def predict(self, X: Images) -> NDArray[Any]:
        """The likeliest of `classes_` for each image of `X`, which has any form that `fit` takes.

        If the model has a rejection threshold, the array holds objects, with `None` for a rejected image.
        """
        model = self._get_model()
        if type(X) is np.ndarray and (index := model.predict_single(X, self.shape, self.max_value)) is not None:
            return self._label_rows[index].copy()
        images = convert_images(X, self, may_skip=False, check_rows=self._check_rows)
        return self._label_table.take(np.frombuffer(model.predict(images, self.threads), _INTP))

    def predict_proba(self, X: Images) -> NDArray[np.float32]:
        """The probability of each of `classes_`, in a row for each image of `X`."""
        model = self._get_model()
        images = convert_images(X, self, may_skip=False, check_rows=self._check_rows)
        probabilities = np.frombuffer(model.predict_probabilities(images, self.threads), np.float32)
        return probabilities.reshape(-1, len(self.classes_)).take(self._output_indices, axis=1)

    def score(self, X: Images, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, in which a rejected image is a mistake.

        Without `y`, `X` is the path of a data set, and the result is that of `pyranet eval` on its test split.
        """
        model = self._get_model()
        if y is None:
            if sample_weight is not None:
                raise ValueError("`sample_weight` needs y")
            with ProgressBar(self.verbose) as progress:
                return model.evaluate(convert_images(X, self), self.threads, progress)
        # By name, so that a loaded model is also scored against labels of another type.
        expected = np.array(encode_labels(y).names, object)
        images = convert_images(X, self, may_skip=False, check_rows=self._check_rows)
        actual = np.array([*model.classes, None], object).take(
            np.frombuffer(model.predict(images, self.threads), _INTP)
        )
        if len(actual) != len(expected):
            raise ValueError(f"X has {len(actual)} images, but y has {len(expected)} labels")
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(actual == expected, weights=weights))

    def classify(self, image: Image) -> Prediction:
        """The label and the confidence of one image: an array (H×W or H×W×3), a Pillow image or a file."""
        model = self._get_model()
        if type(image) is np.ndarray and (
            row := model.classify_single(image, self._labels, self.shape, self.max_value)
        ):
            # The constructor would add half a microsecond.
            return tuple.__new__(Prediction, row)
        rows = model.classify(convert_image(image, self), self._labels, self.threads)
        if len(rows) != 1:
            raise ValueError(f"classify() takes one image, but {image!r} has {len(rows)}; use classify_all()")
        return Prediction(*rows[0])

    def classify_all(self, X: Images) -> list[Prediction]:
        """As `classify`, for each image of `X`. With `skip_unreadable`, unreadable files are left out."""
        model, images = self._get_model(), convert_images(X, self, check_rows=self._check_rows)
        return [Prediction(*row) for row in model.classify(images, self._labels, self.threads)]

    def save(self, path: Path) -> None:
        """Writes the model file that `load_model`, Rust and the command line read. An existing file is replaced."""
        self._get_model().save(path)

    def export_onnx(self, path: Path) -> None:
        """Writes an ONNX file, which takes `uint8` images of `input_shape_`. An existing file is replaced."""
        self._get_model().export_onnx(path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.positive_only = True
        return tags

    def _get_model(self) -> _native.Classifier:
        try:
            return self._model
        except AttributeError:
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit(), or use load_model()") from None

    def _set_model(
        self, model: _native.Classifier, known_classes: Sequence[NDArray[Any]] = (), summary: str = "{}"
    ) -> Self:
        labels = decode_class_names(model.classes, *known_classes)
        self.classes_, self._output_indices = np.unique(labels, return_index=True)
        # These are indexed by the model's outputs.
        self._labels: list[Any] = labels.tolist()
        self._label_table = labels if model.rejection_threshold is None else np.array([*self._labels, None], object)
        self._label_rows: list[NDArray[Any]] = list(self._label_table[:, None])
        height, width, channel_count = model.input_shape
        self.input_shape_ = (height, width) if channel_count == 1 else model.input_shape
        scores = json.loads(summary)
        self.loss_curve_ = scores.get("loss_curve", [])
        self.validation_score_ = scores.get("validation_score")
        self.test_score_ = scores.get("test_score")
        self._model: _native.Classifier = model
        return self

    def _convert_labelled(self, X: Images, y: ArrayLike | None, tables: list[Any] | None = None) -> _LabelledInput:
        """`X` is appended to `tables` if it has flat rows. Without `tables`, such rows must suit the model."""
        labels = None if y is None else encode_labels(y)
        check_rows = self._check_rows if tables is None else tables.append
        images = convert_images(X, self, labels.names if labels else None, check_rows=check_rows)
        return _LabelledInput(images, [labels.classes] if labels else [])

    def _check_rows(self, X: Any) -> None:
        """Refuses flat rows of an unexpected length, which may be the rows of a single image."""
        if hasattr(self, "n_features_in_"):
            if type(X) is not np.ndarray or X.shape[1] != self.n_features_in_:
                validate_data(self, X, reset=False, skip_check_array=True)
        elif self.shape is None:
            row_count, length = np.shape(X)
            sizes = (self._model.source_size or (0, 0), self.input_shape_[:2])
            if all(length not in (height * width, 3 * height * width) for height, width in sizes):
                raise ValueError(
                    f"X has 2 axes, so it is read as {row_count} flat images of {length} values, which is not the size "
                    "of the training images; for one image use classify(X) or [X], and for flat images set `shape`"
                )
