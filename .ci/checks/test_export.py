"""ONNX Runtime and OpenCV against `predict`."""

import json

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import DATA, run_json, run_json_lines
from PIL import Image

ORL = DATA / "orl"


def resize_image(image: Image.Image, width: int, height: int) -> np.ndarray:
    for size in ((width, image.height), (width, height)):
        image = image.resize(size, Image.Resampling.BILINEAR)
    return np.asarray(image)


def run_onnx_runtime(images: np.ndarray, keys: list[str]) -> list[np.ndarray]:
    return list(onnxruntime.InferenceSession("model.onnx").run(keys, {"images": images}))


def run_opencv(images: np.ndarray, keys: list[str]) -> list[np.ndarray]:
    network = cv2.dnn.readNetFromONNX("model.onnx", engine=cv2.dnn.ENGINE_OPENCV)
    network.setInput(images)
    return list(network.forward(keys))


@pytest.mark.parametrize(
    "flags",
    [
        "--model pyranet-grey",
        "--normalize equalize --hidden 9 --activation sigmoid",
        "--normalize equalize --size 9x8 --epochs 5",
        "--normalize equalize --size 224x184 --planes 1 --layers 16:0 --epochs 2",
        "--normalize none --layers 5x3:0x1,2:1 --planes 3 --activation identity",
        "--model pyranet8 --epochs 100",
        "--model neocognitron --epochs 3 --reject-rate 0.1",
        "--model neocognitron-wide --epochs 0 --size 50x41",
        "--model neocognitron-paper --epochs 0",
    ],
)
def test_onnx_runtime_and_opencv_reproduce_predict(flags: str) -> None:
    trained = run_json("train", ORL, *flags.split(), "--out", "model")
    height, width = map(int, run_json("export", "model", "--out", "model.onnx")["size"].split("x"))
    onnx.checker.check_model("model.onnx", full_check=True)

    nearly_flat = np.full((height, width), 250, np.uint8)
    nearly_flat[3, 3] = 251
    Image.fromarray(nearly_flat).save("nearly-flat.png")
    Image.new("L", (9, 9), 0).save("black.png")
    predictions = run_json_lines("predict", "model", ORL / "test", "nearly-flat.png", "black.png")
    images = np.stack([resize_image(Image.open(line["source"]), width, height) for line in predictions])
    for run_graph in (run_onnx_runtime, run_opencv):
        for batch in (images, images[:1]):
            expected = [line["outputs"] for line in predictions[: len(batch)]]
            difference = np.abs(run_graph(batch, ["outputs"])[0] - expected)
            print(flags, run_graph.__name__, "largest difference", difference.max())
            assert difference.max() < 1e-4
    session = onnxruntime.InferenceSession("model.onnx")
    assert [output.name for output in session.get_outputs()] == ["outputs"]

    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == trained["test"]["classes"]
    if trained["rejection"]:
        assert float(metadata["rejection_threshold"]) == pytest.approx(trained["rejection"]["threshold"])


@pytest.mark.parametrize(
    ("data", "flags", "mode"),
    [
        ("lights", "", "RGB"),
        ("lights", "--model pyranet-small --loss mse", "RGB"),
        ("lights", "--input-planes energy,colour --size 23x31 --hidden 7", "RGB"),
        ("lights", "--input-planes orientations,spots", "L"),
        ("orl", "", "L"),
    ],
)
def test_onnx_runtime_and_opencv_reproduce_input_planes_and_confidence(data: str, flags: str, mode: str) -> None:
    run_json("train", DATA / data, *flags.split(), "--epochs", 4, "--out", "model")
    height, width = map(int, run_json("export", "model", "--out", "model.onnx")["size"].split("x"))
    onnx.checker.check_model("model.onnx", full_check=True)

    # PNG copies, since JPEG decoders differ.
    originals = [Image.open(file).convert(mode) for file in sorted((DATA / data / "test").glob("*/*"))[::5]]
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
    others = [noise.convert(mode), Image.new(mode, (9, 9), "black"), Image.new(mode, (9, 9), "white")]
    inputs = originals + [image.convert("L") for image in originals[:5]] + others
    for index, image in enumerate(inputs):
        image.save(f"{index}.png")
    predictions = run_json_lines("predict", "model", *(f"{index}.png" for index in range(len(inputs))))
    images = np.stack([resize_image(image.convert(mode), width, height) for image in inputs])

    keys = ["outputs", "confidence", "out_of_distribution"]
    for run_graph in (run_onnx_runtime, run_opencv):
        results = run_graph(images, keys)
        for key, actual in zip(keys, results, strict=True):
            expected = np.array([line[key] for line in predictions], float)
            print(flags, run_graph.__name__, key, "largest difference", np.abs(actual - expected).max())
            np.testing.assert_allclose(actual, expected, atol=1e-3, err_msg=f"{key} in {run_graph.__name__}")
        assert results[2][-3:].all() and results[2][: len(originals)].mean() < 0.1
