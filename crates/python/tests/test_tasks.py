"""Fine-tuning, rejection, auditing and export."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from pyranet import NeocognitronClassifier, PyraNetClassifier, PyraNetWarning, audit
from support import IMAGES, LABELS, encode_model, run_json_lines, write_images

IS_OLD = LABELS[:600] < 7
OLD_X, OLD_Y, NEW_X, NEW_Y = IMAGES[:600][IS_OLD], LABELS[:600][IS_OLD], IMAGES[:600][~IS_OLD], LABELS[:600][~IS_OLD]


@pytest.fixture(scope="module")
def old_classifier() -> PyraNetClassifier:
    return PyraNetClassifier(epochs=8).fit(OLD_X, OLD_Y)


@pytest.mark.filterwarnings("ignore::pyranet.PyraNetWarning")
@pytest.mark.parametrize(
    ("keywords", "flags", "classes"),
    [
        ({}, "", range(10)),
        ({"replay": (OLD_X, OLD_Y), "drop": 0}, "--replay old.npz --drop 0", range(1, 10)),
        ({"replay": "old.npz"}, "--replay old.npz", range(10)),
        ({"no_replay": True, "freeze": ["pyramid.0"]}, "--no-replay --freeze pyramid.0", range(10)),
        ({"replace_classes": True}, "--replace-classes", range(7, 10)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fine_tuning_gives_the_model_of_the_command_line(
    old_classifier: PyraNetClassifier, keywords: dict[str, Any], flags: str, classes: range
) -> None:
    np.savez("old.npz", x=OLD_X, y=OLD_Y)
    np.savez("new.npz", x=NEW_X, y=NEW_Y)
    old_classifier.save("old")
    run_json_lines("finetune", "old", "new.npz", "--epochs", 3, *flags.split(), "--out", "new")
    estimator = copy.deepcopy(old_classifier).finetune(NEW_X, NEW_Y, epochs=3, **keywords)
    assert encode_model(estimator) == Path("new").read_bytes()
    assert estimator.classes_.tolist() == list(classes)


def test_classes_are_dropped_without_data(old_classifier: PyraNetClassifier) -> None:
    estimator = copy.deepcopy(old_classifier)
    with pytest.raises(ValueError, match="`drop`"):
        estimator.finetune(drop=9)
    with pytest.raises(ValueError, match="at most one"):
        estimator.finetune(NEW_X, NEW_Y, no_replay=True, replace_classes=True)
    with pytest.raises(TypeError, match="'planes'"):
        estimator.finetune(NEW_X, NEW_Y, planes=3)
    assert set(estimator.finetune(drop=[0, 1]).predict(OLD_X)) == {2, 3, 4, 5, 6}


def test_a_rejected_image_has_no_label() -> None:
    estimator = PyraNetClassifier(epochs=8, reject_rate=0.2).fit(OLD_X, OLD_Y)
    labels = estimator.predict(NEW_X).tolist()
    assert labels.count(None) > len(labels) / 2
    assert labels == [prediction.label for prediction in estimator.classify_all(NEW_X)]
    assert estimator.score(OLD_X, OLD_Y) == (estimator.predict(OLD_X) == OLD_Y).mean() < 1


@pytest.mark.filterwarnings("ignore:stage . reached its cap")
def test_a_neocognitron_learns_and_gives_probabilities() -> None:
    estimator = NeocognitronClassifier(epochs=2, caps=[20, 40, 100], size=(30, 30)).fit(IMAGES[:100], LABELS[:100])
    predicted = estimator.predict(IMAGES[:100])
    assert (predicted == LABELS[:100]).mean() > 0.8
    np.testing.assert_array_equal(estimator.predict_proba(IMAGES[:100]).argmax(axis=1), predicted)


def test_an_audit_finds_a_wrong_label_as_the_command_line_does() -> None:
    X, y = IMAGES[LABELS < 3], LABELS[LABELS < 3]
    y[9] = 2 if y[9] == 0 else 0
    np.savez("digits.npz", x=X, y=y)
    findings = audit(X.reshape(-1, 64), y, folds=3, epochs=5, shape=(8, 8))
    assert (findings[0].kind, findings[0].index, findings[0].label) == ("label_error", 9, y[9])
    lines = run_json_lines("audit", "digits.npz", "--folds", 3, "--epochs", 5)
    assert [(row.kind, row.confidence) for row in findings] == [(line["kind"], line["confidence"]) for line in lines]


def test_an_audits_index_counts_skipped_files() -> None:
    X, y = IMAGES[LABELS < 2][:60], LABELS[LABELS < 2][:60]
    y[9] = 1 - y[9]
    paths = write_images("digits", X, y)
    paths[0].write_text("not an image")
    with pytest.warns(PyraNetWarning):
        assert audit(paths, y, folds=3, epochs=5, skip_unreadable=True)[0].index == 9


def test_the_onnx_file_is_that_of_the_command_line(classifier: PyraNetClassifier) -> None:
    classifier.save("model")
    classifier.export_onnx(Path("python.onnx"))
    run_json_lines("export", "model", "--out", "command.onnx")
    assert Path("python.onnx").read_bytes() == Path("command.onnx").read_bytes()
