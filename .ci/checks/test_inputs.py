"""Files written by other programs."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import scipy.io
from helpers import DATA, INPUTS, run_json
from PIL import Image


def read_network_input(data: Path | str, size: tuple[int, int], *flags: str) -> Any:
    """The first image, read back from the contact sheet."""
    (height, width), zoom = size, max(1, 84 // max(size))
    result = run_json("data", "inspect", data, "--size", f"{height}x{width}", "--plot", "sheet.png", "--force", *flags)
    assert result["unreadable"] == []
    return np.asarray(Image.open("sheet.png").convert("L"), int)[
        4 : 4 + height * zoom : zoom, 4 : 4 + width * zoom : zoom
    ]


@pytest.mark.parametrize("name", sorted(file.name for file in INPUTS.iterdir()))
def test_every_saved_form_reads_as_the_reference(name: str) -> None:
    reference = np.asarray(Image.open(INPUTS / "reference.png").convert("L"), int)
    assert np.abs(read_network_input(INPUTS / name, (reference.shape[0], reference.shape[1])) - reference).max() <= 4


@pytest.mark.parametrize("size", [(7, 5), (32, 26), (57, 57), (112, 40), (200, 300)])
def test_pillow_gives_exactly_the_runners_pixels(size: tuple[int, int]) -> None:
    Image.open(DATA / "scenery" / "photo-000.jpg").save("colour.png")
    for file in (Path("colour.png"), DATA / "orl" / "train" / "s1" / "1.pgm"):
        expected = Image.open(file).convert("L").resize((size[1], size[0]), Image.Resampling.BILINEAR)
        np.testing.assert_array_equal(read_network_input(file, size), np.asarray(expected))


def test_arrays_written_by_numpy_and_scipy() -> None:
    images = np.random.default_rng(0).integers(0, 256, (3, 6, 4), np.uint8)
    np.savez_compressed("a.npz", images=np.asfortranarray(images / 255).astype(np.float16), labels=["a", "b", "é"])
    np.testing.assert_array_equal(read_network_input("a.npz", (6, 4)), images[0])
    rows = images.transpose(0, 2, 1).reshape(3, -1)
    for compress, kind in ((True, np.uint8), (False, np.float32), (True, np.int16)):
        scipy.io.savemat("a.mat", {"note": "text", "fea": rows.astype(kind), "gnd": [1, 2, 3]}, do_compression=compress)
        np.testing.assert_array_equal(read_network_input("a.mat", (6, 4), "--shape", "6x4"), images[0])


def test_crop_boxes_in_real_scenes() -> None:
    boxes = DATA / "scenes" / "boxes.csv"
    name, x, y, width, height = boxes.read_text().splitlines()[1].split(",")
    crop = (
        Image.open(boxes.parent / name).convert("L").crop((int(x), int(y), int(x) + int(width), int(y) + int(height)))
    )
    assert (
        np.abs(read_network_input(boxes, (20, 20)) - np.asarray(crop.resize((20, 20), Image.Resampling.BILINEAR))).max()
        <= 2
    )


def test_a_100_megapixel_photograph_loads() -> None:
    Image.new("RGB", (11_600, 8_700), (90, 90, 90)).save("large.jpg")
    assert (read_network_input("large.jpg", (8, 8)) == 90).all()
