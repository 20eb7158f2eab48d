"""Checks that need real data or Python. `.ci/run` sets the four variables that they read."""

from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
