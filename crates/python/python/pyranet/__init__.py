"""Tiny image classifiers, detectors and face recognition that train in seconds: PyraNet and the Neocognitron."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._native import PyraNetWarning as PyraNetWarning
from ._native import __version__ as __version__

if TYPE_CHECKING:
    from ._audit import Finding as Finding
    from ._audit import audit as audit
    from ._classifier import Prediction as Prediction
    from ._detector import Box as Box
    from ._detector import Detector as Detector
    from ._estimators import NeocognitronClassifier as NeocognitronClassifier
    from ._estimators import PyraNetClassifier as PyraNetClassifier
    from ._faces import FacePrediction as FacePrediction
    from ._faces import FaceRecognizer as FaceRecognizer
    from ._loading import load_model as load_model
else:
    # Imported on first use, because scikit-learn takes a second to import and the command line does not need it.
    _MODULES = {
        "Box": "_detector",
        "Detector": "_detector",
        "FacePrediction": "_faces",
        "FaceRecognizer": "_faces",
        "Finding": "_audit",
        "NeocognitronClassifier": "_estimators",
        "Prediction": "_classifier",
        "PyraNetClassifier": "_estimators",
        "audit": "_audit",
        "load_model": "_loading",
    }
    __all__ = ["PyraNetWarning", *_MODULES]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
