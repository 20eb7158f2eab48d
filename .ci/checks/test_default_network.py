"""The default network on real data, with no flags. Each minimum is about a point under the manual's mean."""

from pathlib import Path

import numpy as np
import pytest
from helpers import DATA, assert_at_least, run_json, run_json_lines


@pytest.mark.parametrize(
    ("data", "flags", "minimum"),
    [
        (DATA / "textures", "", 0.84),
        (DATA / "lights", "", 0.99),
        (DATA / "gender", "", 0.93),
        (DATA / "orl", "", 0.985),
        (DATA / "signs", "--model pyranet-small", 0.94),
    ],
)
def test_accuracy(data: Path, flags: str, minimum: float) -> None:
    result = run_json("train", data, *flags.split())["test"]
    assert_at_least(f"{data.name} {flags}", result["accuracy"], minimum)
    assert_at_least("in distribution", 1 - result["out_of_distribution"] / result["count"], 0.97)


def test_accuracy_and_calibration_on_signs() -> None:
    result = run_json("train", DATA / "signs")
    assert_at_least("signs", result["test"]["accuracy"], 0.965)
    assert_at_least("1 - calibration error", 1 - result["test"]["calibration_error"], 0.95)
    assert not result["flip"]


def test_a_digits_model_is_not_confident_about_other_images() -> None:
    result = run_json("train", "sample:digits", "--out", "model")["test"]
    assert_at_least("digits", result["accuracy"], 0.978)
    assert_at_least("in distribution", 1 - result["out_of_distribution"] / result["count"], 0.97)

    levels = np.arange(256, dtype=np.uint8)
    np.savez("blank.npz", images=np.broadcast_to(levels[:, None, None], (256, 28, 28)))
    noise = np.random.default_rng(0).integers(0, levels[1:, None, None], (255, 28, 28), np.uint8, endpoint=True)
    np.savez("noise.npz", images=noise)
    for source in ("blank.npz", "noise.npz", DATA / "textures"):
        confidences = np.array([line["confidence"] for line in run_json_lines("predict", "model", source)])
        assert_at_least(f"{source}: confidence at most 0.5", float((confidences <= 0.5).mean()), 0.97)
