"""`--model faces` on ORL. `experiments/peers/face_recognition.py` measures the means over random splits."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import DATA, assert_at_least, copy_by_class, run_json, run_json_lines
from PIL import Image

ORL = DATA / "orl"


@pytest.mark.parametrize(("photograph_count", "minimum"), [(1, 0.65), (5, 0.9)])
def test_half_of_the_people_are_named_and_the_others_rejected(photograph_count: int, minimum: float) -> None:
    files = [
        ORL / f"train/s{person}/{index + 1}.pgm" for person in range(1, 41, 2) for index in range(photograph_count)
    ]
    run_json("train", copy_by_class(files, "people"), "--model", "faces", "--out", "model")
    scores = run_json("eval", "model", ORL / "test")
    point = next(point for point in scores["curve"] if point["false_accept_rate"] == 0.01)
    assert_at_least("named at 1% of impostors", point["identification_rate"], minimum)
    assert (scores["strangers"]["count"], scores["faces_not_found"]) == (100, 0) and scores["false_accept_rate"] <= 0.03

    lines = run_json_lines("predict", "model", DATA / "scenery")
    assert all(line["label"] is None for line in lines) and sum(line["face_found"] for line in lines) <= 6


def test_onnx_runtime_and_opencv_reproduce_predict() -> None:
    run_json("train", copy_by_class(ORL.glob("train/s[1-4]/[1-3].pgm"), "people"), "--model", "faces", "--out", "model")
    side = int(run_json("export", "model", "--out", "model.onnx")["size"].split("x")[0])
    onnx.checker.check_model("model.onnx", full_check=True)
    crops = np.stack(
        [np.asarray(Image.open(path).resize((side, side))) for path in sorted(ORL.glob("test/s[3-6]/6.pgm"))]
    )
    np.savez("crops.npz", images=crops)
    lines = run_json_lines("predict", "model", "crops.npz", "--cropped")
    expected = [line["outputs"] for line in lines]
    actual, confidences = onnxruntime.InferenceSession("model.onnx").run(["outputs", "confidence"], {"images": crops})
    np.testing.assert_allclose(confidences, [line["confidence"] for line in lines], atol=1e-3)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    network = cv2.dnn.readNetFromONNX("model.onnx")
    network.setInput(crops)
    np.testing.assert_allclose(network.forward("outputs"), expected, atol=1e-3)
