"""Detectors and face recognition."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from PIL import Image
from pyranet import Detector, FaceRecognizer, PyraNetWarning, load_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import IMAGES, LABELS, ROOT, run_json_lines

PHOTOGRAPH = ROOT / "tests/fixtures/astronaut.jpg"


def test_every_type_of_image_gives_the_boxes_of_the_command() -> None:
    image, detector = Image.open(PHOTOGRAPH), pickle.loads(pickle.dumps(Detector()))
    image.save("photograph.png")
    expected = run_json_lines("detect", "builtin:face", "photograph.png")[0]["boxes"]
    assert len(expected) == 1
    for source in (image, np.asarray(image), np.asfortranarray(image), "photograph.png"):
        assert [box._asdict() for box in detector.detect(source)] == [pytest.approx(expected[0])]
    # Each array keeps its own size, however large.
    small, large = detector.detect_all([image, image.resize((1280, 1280))])
    assert large[0].x == pytest.approx(5 * small[0].x, abs=15)
    with pytest.raises(ValueError, match="threshold"):
        detector.detect(image, threshold=2)


def test_one_photograph_is_not_read_as_a_batch() -> None:
    pixels = np.asarray(Image.open(PHOTOGRAPH).convert("RGB"))
    for array in (pixels, pixels[..., 0]):
        with pytest.raises(ValueError, match="of one image"):
            Detector().detect_all(array)


def test_bgr_arrays_have_any_size_and_mix_with_pillow_images() -> None:
    image = Image.open(PHOTOGRAPH).convert("RGB")
    bgr, expected = np.asarray(image)[..., ::-1], Detector().detect(image)
    images: list[Any] = [bgr, image]
    assert Detector().detect_all(images, shape="8x8x3:bgr") == [expected] * 2
    assert Detector().detect_all(bgr[None], shape="8x8x3:bgr") == [expected] != Detector().detect_all(bgr[None])


def test_a_16_bit_image_with_transparency_keeps_its_levels() -> None:
    levels = np.asarray(Image.open(PHOTOGRAPH).convert("L")).astype(np.uint16) * 257
    Image.fromarray(levels).save("deep.png", transparency=0)
    assert len(Detector().detect(Image.open("deep.png"))) == 1


@pytest.mark.filterwarnings("error")
def test_many_people_are_enrolled_from_one_image_each() -> None:
    recognizer = FaceRecognizer(cropped=True, false_accept_rate=0.4).fit(IMAGES[:30], np.arange(30))
    assert recognizer.finetune(drop=range(2)).score(IMAGES[:30], np.arange(30)) > 0.5
    assert recognizer.classes_.tolist() == list(range(2, 30))


def test_a_trained_detector_is_the_file_of_the_command() -> None:
    generator, rows = np.random.default_rng(0), ["file,label,x,y,width,height"]
    for index in range(12):
        pixels, (left, top) = generator.integers(0, 99, (64, 64), np.uint8), generator.integers(0, 40, 2)
        pixels[top : top + 24, left : left + 24] += 150
        Image.fromarray(pixels).save(f"{index}.png")
        rows.append(f"{index}.png,square,{left},{top},24,24")
    Path("boxes.csv").write_text("\n".join(rows))
    detector = Detector.train("boxes.csv", epochs=1, max_roll=5)
    detector.save("python")
    run_json_lines("train", "boxes.csv", "--model", "detector", "--epochs", 1, "--max-roll", 5, "--out", "command")
    assert Path("python").read_bytes() == Path("command").read_bytes()
    loaded = load_model("command")
    assert isinstance(loaded, Detector) and loaded.evaluate("boxes.csv")["average_precision"][0] > 0.9
    with pytest.raises(ValueError, match="`patience` does not apply"):
        Detector.train("boxes.csv", patience=1)


def test_a_face_is_named_and_a_blank_image_is_not() -> None:
    image, blank = Image.open(PHOTOGRAPH), Image.new("L", (90, 90))
    with pytest.warns(PyraNetWarning, match="no face"):
        recognizer = FaceRecognizer().fit([image, blank], [7, 7])
    assert recognizer.predict([image.rotate(10), blank]).tolist() == [7, None]
    assert not recognizer.classify(blank).face_found
    assert [box.label for box in recognizer.detect(PHOTOGRAPH)] == [7]
    with pytest.raises(NotFittedError):
        clone(recognizer).predict([image])


def test_people_are_added_dropped_and_saved() -> None:
    recognizer = FaceRecognizer(cropped=True, false_accept_rate=0.2).fit(IMAGES[:3], LABELS[:3])
    recognizer = pickle.loads(pickle.dumps(recognizer)).finetune(IMAGES[3:5], LABELS[3:5], drop=1)
    assert recognizer.predict(IMAGES[[0, 2, 4]]).tolist() == [0, 2, 4]
    assert recognizer.evaluate(IMAGES[:5], LABELS[:5])["strangers"]["count"] == 1
    recognizer.save("people")
    recognizer.export_onnx("people.onnx")
    loaded = load_model("people")
    assert isinstance(loaded, FaceRecognizer) and loaded.classes_.tolist() == [0, 2, 3, 4]
    assert [Path(name).stat().st_mode & 0o777 for name in ("people", "people.onnx")] == [0o600] * 2
