"""Python's labels, and the class names that a model file has for them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets


class EncodedLabels(NamedTuple):
    """The distinct labels in `y`, and each image's class name."""

    classes: NDArray[Any]
    names: list[str]


def format_label(label: object) -> str:
    """The class name that the command line gives this value in an array file."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, bool) or (isinstance(label, float) and label.is_integer()):
        return str(int(label))
    return str(label)


def encode_labels(y: ArrayLike) -> EncodedLabels:
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    classes, indices = np.unique(labels, return_inverse=True)
    class_names = [format_label(label) for label in classes]
    return EncodedLabels(classes, [class_names[index] for index in indices.tolist()])


def decode_class_names(names: Sequence[str], *known_classes: NDArray[Any]) -> NDArray[Any]:
    """The label for each of `names`, from the last of `known_classes` that has it.

    If some name is in none of them, the labels are integers if all names are, and otherwise the names themselves.
    """
    labels = {format_label(label): label for classes in known_classes for label in classes}
    if all(name in labels for name in names):
        dtypes = {classes.dtype for classes in known_classes}
        return np.array([labels[name] for name in names], dtypes.pop() if len(dtypes) == 1 else None)
    has_text = any(isinstance(labels.get(name), str) for name in names)
    if not has_text and all(re.fullmatch("0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array([int(name) for name in names])
    return np.array(names)
