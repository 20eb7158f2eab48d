"""The Python examples of the README and of docs/python.md, run as written."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from support import IMAGES, LABELS, ROOT, write_images


def test_the_examples_run() -> None:
    indices = np.flatnonzero(LABELS < 2)[:40]
    write_images("photos", IMAGES[indices], np.array(["cat", "dog"])[LABELS[indices]])
    Image.fromarray(IMAGES[0]).save("new.jpg")
    shutil.copy(ROOT / "tests/fixtures/astronaut.jpg", "portrait.jpg")
    for page in ("README.md", "docs/python.md"):
        names: dict[str, Any] = {}
        for block in (ROOT / page).read_text().split("```python\n")[1:]:
            exec(block.split("```")[0], names)
    assert names["prediction"].label == "cat" and names["face"].label == "Eileen"
    assert names["digits"].classes_.tolist() == list(range(10)) and Path("digits.onnx").is_file()
