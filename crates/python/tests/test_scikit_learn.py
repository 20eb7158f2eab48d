"""The estimators under scikit-learn's checks and tools."""

import pickle
from typing import Any

import numpy as np
import pandas as pd
import pytest
from pyranet import NeocognitronClassifier, PyraNetClassifier, _native, load_model
from pyranet._images import ReadingKeywords
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import IMAGES, LABELS, encode_model


class TableInput:
    """The checks' tables are no images, so this declares each row to be one of 1×N, in which 10 means white."""

    @staticmethod
    def from_arrays(arrays: Any, labels: list[str] | None, *_: object) -> _native.ImageInput:
        return _native.ImageInput.from_arrays(arrays, labels, (1, arrays[0].shape[-1]), 10)


def list_expected_failures(estimator: object) -> dict[str, str]:
    failures = {"check_positive_only_tag_during_fit": "negative values are refused, but in other words"}
    if isinstance(estimator, NeocognitronClassifier):
        failures["check_classifiers_train"] = "it sees only contrast, so it cannot separate blobs of two pixels"
        failures["check_fit2d_1feature"] = "an image of one pixel is refused as blank"
    return failures


@pytest.mark.filterwarnings("ignore::pyranet.PyraNetWarning")
@parametrize_with_checks(  # type: ignore[untyped-decorator]
    [
        PyraNetClassifier(model="pyranet-grey", normalize="none", shift=0, epochs=30, learning_rate=0.05, threads=1),
        NeocognitronClassifier(size="12x12", stages=1, epochs=0, threads=1),
    ],
    expected_failed_checks=list_expected_failures,
    xfail_strict=True,
)
def test_estimator_check(estimator: Any, check: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("pyranet._images.ImageInput", TableInput)
    check(estimator)


def test_the_default_network_cross_validates_on_the_digits() -> None:
    X, y = load_digits(return_X_y=True)
    scores = cross_val_score(PyraNetClassifier(), X, y, cv=3, error_score="raise")
    print("three-fold accuracy", scores, scores.mean())
    assert scores.mean() >= 0.96


def test_a_grid_search_in_a_pipeline_runs_in_worker_processes() -> None:
    pipeline = make_pipeline(MinMaxScaler(clip=True), PyraNetClassifier(model="pyranet-grey", threads=1))
    search = GridSearchCV(
        pipeline, {"pyranetclassifier__epochs": np.array([1, 40])}, cv=2, n_jobs=2, error_score="raise"
    )
    search.fit(IMAGES[:600].reshape(600, 64), LABELS[:600])
    assert search.best_params_ == {"pyranetclassifier__epochs": 40} and search.best_score_ > 0.7


def test_the_keywords_are_the_settings_and_the_reading_options() -> None:
    keywords = {*PyraNetClassifier().get_params(), *NeocognitronClassifier().get_params()}
    settings = {key.replace("-", "_") for key in _native.list_settings()[0]}
    assert keywords == {*settings, *ReadingKeywords.__dataclass_fields__, "threads", "verbose"}
    for estimator in (PyraNetClassifier(), NeocognitronClassifier()):
        assert [name for name in estimator.get_params() if name not in str(estimator.__doc__)] == []
    assert repr(clone(PyraNetClassifier(hidden=[4], seed=2))) == "PyraNetClassifier(hidden=[4], seed=2)"


@pytest.mark.parametrize(
    "classes",
    [[10, -1, 9], ["b10", "b9", "NA"], ["1", "01", "2"], [2.0, 1.0, 10.0], [True, False], np.array([3, 1], np.uint8)],
    ids=str,
)
def test_labels_keep_their_type_and_probabilities_follow_classes(classes: Any) -> None:
    is_used = len(classes) > LABELS
    X, y = IMAGES[is_used], np.asarray(classes)[LABELS[is_used]]
    estimator = PyraNetClassifier(model="pyranet-grey", epochs=20).fit(X, y)
    estimator = pickle.loads(pickle.dumps(estimator))
    predicted = estimator.predict(X)
    assert predicted.dtype == y.dtype and (predicted == y).mean() > 0.9
    np.testing.assert_array_equal(estimator.classes_, np.unique(y), strict=True)
    np.testing.assert_array_equal(estimator.classes_[estimator.predict_proba(X).argmax(axis=1)], predicted)
    assert type(estimator.classify(X[0]).label) is type(y[0].item())
    estimator.save("model.safetensors")
    assert load_model("model.safetensors").score(X, y) == estimator.score(X, y) == (predicted == y).mean()


def test_a_data_frame_is_read_as_flat_rows() -> None:
    frame = pd.DataFrame(IMAGES[:200].reshape(200, 64)).add_prefix("pixel")
    labels = pd.Series(LABELS[:200]).map("digit {}".format).astype("category")
    estimator = PyraNetClassifier(epochs=2).fit(frame, labels)
    assert list(estimator.feature_names_in_) == list(frame.columns)
    assert encode_model(estimator) == encode_model(PyraNetClassifier(epochs=2).fit(IMAGES[:200], list(labels)))
    assert not hasattr(estimator.fit(IMAGES[:200], labels), "n_features_in_")


@pytest.mark.parametrize("keywords", [{}, {"model": "pyranet-grey", "loss": "mse"}], ids=str)
def test_probabilities_agree_with_the_confidence(keywords: dict[str, Any]) -> None:
    X, y = IMAGES[LABELS < 2], LABELS[LABELS < 2]
    estimator = PyraNetClassifier(epochs=3, **keywords).fit(X, y)
    predictions, probabilities = estimator.classify_all(X), estimator.predict_proba(X)
    is_inside = np.array([not prediction.out_of_distribution for prediction in predictions])
    confidences = np.array([prediction.confidence for prediction in predictions])
    assert is_inside.mean() > 0.9
    np.testing.assert_allclose(probabilities.max(axis=1)[is_inside], confidences[is_inside], atol=1e-5)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
