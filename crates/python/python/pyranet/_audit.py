"""Finding wrong labels, duplicates and outliers."""

import json
import os
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from . import _native
from ._images import Images, convert_images, list_items, take_reading_keywords
from ._labels import encode_labels, format_label
from ._progress import ProgressBar
from ._settings import encode_settings


@dataclass(frozen=True)
class Finding:
    """One suspect image, as `pyranet audit --json` gives it."""

    kind: Literal["label_error", "duplicate", "outlier"]
    index: int
    """Its index in `X`. In a data set, it counts the readable images of the training, validation and test splits."""
    source: str
    """Its path, or its array's name and its row."""
    label: Any
    predicted_label: Any
    """Its class out of fold, or `None` if it is in no fold."""
    confidence: float
    split: Literal["training", "validation", "test"]
    duplicate_of: str | None
    """For a duplicate, the source of the image in an earlier split."""


def audit(
    X: Images,
    y: ArrayLike | None = None,
    *,
    folds: int = 5,
    threads: int | None = None,
    verbose: bool | None = None,
    **keywords: Any,
) -> list[Finding]:
    """Label errors, then duplicates across splits, then outliers, each by descending confidence, as `pyranet audit`.

    Parameters
    ----------
    X, y
        As for `PyraNetClassifier.fit`. For a data set's path, labels are given as its class names.
    folds : int
        The number of networks to train, each without its share of the images.
    threads, verbose, **keywords
        Any of the estimators' keywords, such as `model`, `epochs` or `shape`.
    """
    reading = take_reading_keywords(keywords)
    if folds < 0:
        raise ValueError(f"`folds` must be at least 2, not {folds}")
    labels = None if y is None else encode_labels(y)
    images = convert_images(X, reading, labels.names if labels else None)
    with ProgressBar(verbose) as progress:
        rows = json.loads(_native.audit_data(images, encode_settings(keywords), folds, threads, progress))
    if labels and reading.skip_unreadable:
        # The native index leaves out the files that were skipped.
        items = enumerate(list_items(X) or [])
        indices = {os.fspath(item): index for index, item in items if isinstance(item, str | os.PathLike)}
        rows = [row | {"index": indices.get(row["source"], row["index"])} for row in rows]
    classes = {format_label(label): label for label in labels.classes.tolist()} if labels else {}
    return [
        Finding(**row | {key: classes.get(row[key], row[key]) for key in ("label", "predicted_label")}) for row in rows
    ]
