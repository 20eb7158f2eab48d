"""Tests of the installed package. They need no data but scikit-learn's digits and the repository's fixtures."""

from pathlib import Path

import pytest
from pyranet import PyraNetClassifier
from support import IMAGES, LABELS


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def classifier() -> PyraNetClassifier:
    """The default network, briefly trained on the first 600 digits. Tests must not change it."""
    return PyraNetClassifier(epochs=8).fit(IMAGES[:600], LABELS[:600])
