"""Every form of input gives the model and the predictions of the command line."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image
from pyranet import NeocognitronClassifier, PyraNetClassifier, PyraNetWarning, load_model
from support import IMAGES, LABELS, ROOT, encode_model, run_json_lines, write_images

CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "flat": lambda images: images.reshape(len(images), -1),
    "nested lists": lambda images: images.tolist(),
    "Fortran order": np.asfortranarray,
    "negative strides": lambda images: images[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "one channel": lambda images: images[..., None],
    "grey as RGB": lambda images: np.broadcast_to(images[..., None], (*images.shape, 3)),
    "fractions": lambda images: images / 255,
    "float16": lambda images: images.astype(np.float16),
    "int64": lambda images: images.astype(np.int64),
    "big-endian 16 bits": lambda images: (images.astype(np.uint16) * 257).astype(">u2"),
    "list of arrays": list,
    "list of mixed types": lambda images: [image / 255 if index % 2 else image for index, image in enumerate(images)],
    "Pillow": lambda images: [Image.fromarray(image) for image in images],
    "Pillow modes": lambda images: [
        Image.fromarray(image).convert(["P", "RGB", "LA", "RGBA", "CMYK"][index % 5])
        for index, image in enumerate(images)
    ],
    "files": lambda images: write_images("images", images, np.zeros(len(images), int)),
    "array of file names": lambda images: np.array(write_images("images", images, np.zeros(len(images), int)), str),
}


@pytest.mark.parametrize("form", CONVERSIONS)
def test_each_form_of_the_same_images_gives_the_same_results(classifier: PyraNetClassifier, form: str) -> None:
    X, y = IMAGES[:100], LABELS[:100]
    converted = CONVERSIONS[form](X)
    np.testing.assert_array_equal(classifier.predict_proba(converted), classifier.predict_proba(X))
    estimator = PyraNetClassifier(model="pyranet-grey", epochs=30)
    assert estimator.fit(converted, y).loss_curve_ == estimator.fit(X, y).loss_curve_


@pytest.mark.filterwarnings("ignore:these classes are never predicted")
def test_the_model_file_is_that_of_the_command_line() -> None:
    np.savez("digits.npz", x=IMAGES[:300], y=LABELS[:300])
    run_json_lines("train", "digits.npz", "--epochs", 2, "--hidden", "6,5", "--no-flip", "--seed", 3, "--out", "model")
    estimator = PyraNetClassifier(epochs=2, hidden=(6, 5), flip=False, seed=3)
    expected = Path("model").read_bytes()
    assert encode_model(estimator.fit(IMAGES[:300], LABELS[:300])) == expected
    assert encode_model(estimator.fit("digits.npz")) == encode_model(load_model("model")) == expected
    assert estimator.classes_.tolist() == list(range(10))


def test_a_data_set_is_trained_scored_and_classified_as_the_command_line_does() -> None:
    write_images("digits/train", IMAGES[:200], LABELS[:200])
    write_images("digits/test", IMAGES[200:500], LABELS[200:500])
    (trained,) = run_json_lines("train", "digits", "--epochs", 5, "--size", "10x12", "--out", "model")
    estimator = PyraNetClassifier(epochs=5, size=(10, 12)).fit(Path("digits"))
    assert encode_model(estimator) == Path("model").read_bytes()
    assert estimator.score("digits") == estimator.test_score_ == trained["test"]["accuracy"]
    assert estimator.validation_score_ == trained["validation"]["accuracy"]
    lines, predictions = run_json_lines("predict", "model", "digits/test"), estimator.classify_all("digits/test")
    assert [(line["source"], int(line["label"])) for line in lines] == [(row.source, row.label) for row in predictions]


@pytest.mark.parametrize("name", ["pyranet-v1", "pyranet-v2", "neocognitron-v1", "neocognitron-v2"])
def test_released_model_files_load(name: str) -> None:
    fixtures = ROOT / "tests" / "fixtures"
    estimator, paths = load_model(fixtures / f"{name}.safetensors"), sorted(fixtures.glob("*.png"))
    assert type(estimator) is (PyraNetClassifier if name.startswith("pyranet") else NeocognitronClassifier)
    for path, line in zip(paths, run_json_lines("predict", fixtures / f"{name}.safetensors", *paths), strict=True):
        for image in (path, Image.open(path), np.asarray(Image.open(path))):
            prediction = estimator.classify(image)
            assert prediction.label == line["label"]
            assert prediction.outputs == pytest.approx(line["outputs"], abs=1e-4)
            assert prediction.confidence == pytest.approx(line["confidence"], abs=1e-4)


def test_colour_images_of_mixed_sizes_match_their_files() -> None:
    generator = np.random.default_rng(0)
    labels = np.arange(40) % 2
    images = [generator.integers(0, 128, (12 + index % 3, 13, 3), np.uint8) for index in range(40)]
    for image, label in zip(images, labels, strict=True):
        image[..., 2 * label] += 100
    paths = [write_images(f"{index}", image[None], labels[:1])[0] for index, image in enumerate(images)]
    estimator = PyraNetClassifier(epochs=20).fit(images, labels)
    assert estimator.input_shape_ == (13, 13, 3) and estimator.score(paths, labels) == 1
    expected = estimator.predict_proba(paths)
    np.testing.assert_array_equal(estimator.predict_proba(images), expected)
    resized = np.stack(images[::3])
    np.testing.assert_array_equal(estimator.predict_proba(resized), expected[::3])
    np.testing.assert_array_equal(estimator.predict_proba(resized.transpose(0, 3, 1, 2)), expected[::3])
    estimator.set_params(shape="12x13x3:bgr")
    np.testing.assert_array_equal(estimator.predict_proba(resized[..., ::-1]), expected[::3])
    estimator.set_params(shape=(3, 12, 13))
    np.testing.assert_array_equal(estimator.predict_proba(resized.transpose(0, 3, 1, 2).reshape(14, -1)), expected[::3])


def test_one_image_gets_the_result_that_it_has_in_a_batch(classifier: PyraNetClassifier) -> None:
    for image, expected in zip(IMAGES[-20:], classifier.classify_all(IMAGES[-20:]), strict=True):
        for form in (image, image.ravel(), np.asfortranarray(image), image / 255):
            prediction = classifier.classify(form)
            assert classifier.predict(form[None]).tolist() == [prediction.label] == [expected.label]
            assert prediction.outputs == pytest.approx(expected.outputs, abs=1e-4)


def test_value_ranges_follow_the_rules_of_array_files(classifier: PyraNetClassifier) -> None:
    masks = IMAGES[:20] > 100
    expected = classifier.predict_proba(masks * np.uint8(255))
    for form in (masks, masks.astype(np.uint8), [Image.fromarray(mask) for mask in masks]):
        np.testing.assert_array_equal(classifier.predict_proba(form), expected)
    levels = IMAGES[:100] // 15
    estimator = PyraNetClassifier(model="pyranet-grey", normalize="none", epochs=30, max_value=17).fit(
        levels, LABELS[:100]
    )
    expected = estimator.predict_proba(levels)
    np.testing.assert_array_equal(estimator.set_params(max_value=None).predict_proba(levels), expected)
    np.testing.assert_array_equal(estimator.predict_proba(IMAGES[:100] / 255), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of ru_maxrss varies")
def test_a_contiguous_uint8_array_is_not_copied() -> None:
    script = """if True:
        import resource, numpy as np, pyranet
        X = np.full((10_000, 64, 64), 100, np.uint8)
        X[1::2, 0] = 200
        estimator = pyranet.PyraNetClassifier(model="pyranet-grey", size="64x64", planes=1, epochs=1)
        estimator.fit(X[:8], [0, 1] * 4).predict(X[:512])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        estimator.predict(X)
        print(1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / X.nbytes)
    """
    assert float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 0.1


def test_unreadable_files_are_skipped_only_on_request() -> None:
    paths = write_images("digits", IMAGES[:60], LABELS[:60])
    paths[7].write_bytes(b"no image")
    estimator = PyraNetClassifier(model="pyranet-grey", epochs=60)
    with pytest.raises(OSError, match=r"`skip_unreadable`\n.*0007\.png"):
        estimator.fit("digits")
    with pytest.warns(PyraNetWarning, match="skipped 1 unreadable"):
        estimator.set_params(skip_unreadable=True).fit(paths, LABELS[:60])
    with pytest.warns(PyraNetWarning, match="skipped 1 unreadable"):
        assert len(estimator.classify_all(paths)) == 59
    with pytest.warns(PyraNetWarning, match="skipped 1 unreadable"):
        assert estimator.classify_all(paths[7]) == []
    with pytest.raises(OSError, match=r"0007\.png"):
        estimator.predict(paths)
