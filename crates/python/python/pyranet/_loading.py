"""Reading a model file into the class for its kind."""

from typing import Any

from . import _native
from ._detector import Detector
from ._estimators import NeocognitronClassifier, PyraNetClassifier
from ._faces import FaceRecognizer
from ._images import Path


def load_model(path: Path) -> Any:
    """Reads a model file that Python, Rust or the command line wrote, or `builtin:face`, with default keywords.

    The result is a `PyraNetClassifier`, `NeocognitronClassifier`, `Detector` or `FaceRecognizer`, as the file says.
    The file has class names as text. `classes_` has integers if all of them are integers, and otherwise strings.
    """
    model = _native.load_model(path)
    if isinstance(model, _native.Detector):
        return Detector._from_model(model)
    if isinstance(model, _native.FaceRecognizer):
        return FaceRecognizer()._set_model(model)
    estimator = NeocognitronClassifier() if model.family == "neocognitron" else PyraNetClassifier()
    return estimator._set_model(model)
