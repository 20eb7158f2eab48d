"""Invalid input gives an ordinary exception that names the keyword, and doubtful input a warning."""

import subprocess
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from pyranet import NeocognitronClassifier, PyraNetClassifier, PyraNetWarning, audit, load_model
from sklearn.exceptions import NotFittedError
from support import COMMAND, IMAGES, LABELS

X, y = IMAGES[:40], LABELS[:40]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"learning_rate": -1}, "`learning_rate` must be a number above 0"),
        ({"learning_rate": float("nan")}, "`learning_rate`"),
        ({"epochs": 2.5}, "`epochs` must be a whole number"),
        ({"epochs": 10**30}, "`epochs` must be a whole number"),
        ({"seed": -1}, "`seed`"),
        ({"hidden": object()}, "`hidden`"),
        ({"size": (0, 0)}, "0x0"),
        ({"model": "resnet"}, "`model` must be pyranet"),
        ({"optimizer": "rprop", "batch_size": 8}, "`batch_size` does not apply to `optimizer` rprop"),
        ({"shape": (4, 16)}, "`shape` does not match"),
        ({"shape": (8, -8)}, "`shape`"),
        ({"max_value": 0}, "`max_value` must be a number above 0"),
        ({"max_value": "white"}, "`max_value` must be a number"),
        ({"threads": 0}, "`threads`"),
        ({"threads": -1}, "`threads`"),
    ],
    ids=str,
)
def test_an_invalid_keyword_is_named(keywords: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        PyraNetClassifier(**keywords).fit(X, y)


def test_a_preset_of_another_family_is_refused() -> None:
    for estimator in (PyraNetClassifier(model="neocognitron"), NeocognitronClassifier(model="pyranet")):
        with pytest.raises(ValueError, match="`model`"):
            estimator.fit(X, y)


@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        (np.where(X > 0, X, np.nan), ValueError, "NaN"),
        (X - 128.0, ValueError, "0 must mean black"),
        (X / 100, ValueError, "`max_value`"),
        (X.reshape(40, 64)[:, :60], ValueError, "`shape`"),
        (X[:0], ValueError, "no images"),
        (X[:, :0], ValueError, "no images"),
        (X.reshape(40, 2, 2, 2, 8), ValueError, r"\[40, 2, 2, 2, 8\]"),
        (X.astype(complex), ValueError, "Complex"),
        (X.astype("datetime64[s]"), TypeError, "must hold numbers"),
        ([X[0], "file.png"], TypeError, "mixes paths"),
        ([X[0], None], TypeError, "must hold numbers"),
        ([], ValueError, "2D array"),
        (None, ValueError, "2D array"),
        ("missing", FileNotFoundError, "missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_images_are_refused(
    classifier: PyraNetClassifier, images: Any, error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        PyraNetClassifier().fit(images, y)
    with pytest.raises(error, match=message):
        classifier.predict(images)


def test_invalid_labels_are_refused(classifier: PyraNetClassifier) -> None:
    with pytest.raises(ValueError, match="40 images, but 39 labels"):
        PyraNetClassifier().fit(X, y[1:])
    with pytest.raises(ValueError, match="40 images, but y has 39 labels"):
        classifier.score(X, y[1:])
    with pytest.raises(ValueError, match="each path must be one image"):
        PyraNetClassifier().fit("sample:digits", y)
    with pytest.raises(ValueError, match="`folds`"):
        audit(X, y, folds=1)


def test_one_image_is_not_read_as_flat_rows(classifier: PyraNetClassifier) -> None:
    with pytest.raises(ValueError, match=r"classify\(X\)"):
        classifier.predict(np.kron(X[0], np.ones((2, 2), np.uint8)))


def test_model_files_give_os_errors_and_value_errors(classifier: PyraNetClassifier) -> None:
    with pytest.raises(NotFittedError):
        PyraNetClassifier().save("model")
    with pytest.raises(FileNotFoundError) as caught:
        load_model("model")
    assert caught.value.filename == "model"
    with pytest.raises(FileNotFoundError):
        classifier.export_onnx("missing/model.onnx")
    classifier.save("model")
    Path("model").write_bytes(Path("model").read_bytes()[:-1])
    with pytest.raises(ValueError, match="truncated"):
        load_model("model")


def test_warnings_point_at_the_caller_and_obey_filters(classifier: PyraNetClassifier) -> None:
    photograph = np.full((100, 100), 128, np.uint8)
    for image in (photograph, photograph / 255):
        with pytest.warns(PyraNetWarning, match="crop them first") as caught:
            classifier.classify(image)
        assert [warning.filename for warning in caught] == [__file__]
    estimator = PyraNetClassifier(epochs=1)
    with warnings.catch_warnings(action="error"), pytest.raises(PyraNetWarning, match="under two labels"):
        estimator.fit([*X, X[0]], [*y, 5])
    assert not hasattr(estimator, "classes_")


def test_the_command_has_the_exit_statuses_of_the_binary() -> None:
    for arguments, status in ((["--version"], 0), (["train", "missing"], 1), (["train", "--epochs", "x"], 2)):
        process = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, check=False)
        assert process.returncode == status and "Traceback" not in process.stderr
