"""The built-in face detector on composed scenes, and a detector trained on blood cells."""

import csv
import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest
from helpers import DATA, assert_at_least, run_json, run_json_lines
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

SCENES, BCCD = DATA / "scenes", DATA / "bccd"


def write_rotated_scenes(degrees: int) -> str:
    """Writes each scene turned about its centre, and a manifest in which those without a face have an empty row."""
    with (SCENES / "boxes.csv").open() as file:
        faces = list(csv.DictReader(file))
    rows, (sine, cosine) = (
        ["file,x,y,width,height"],
        (function(math.radians(degrees)) for function in (math.sin, math.cos)),
    )
    for path in sorted(SCENES.glob("*.jpg")):
        image = Image.open(path)
        rotated = image.rotate(degrees, Image.Resampling.BICUBIC, expand=True)
        rotated.save(f"{path.stem}.pgm")
        cells = []
        for face in (face for face in faces if face["file"] == path.name):
            x, y, side = (float(face[key]) for key in ("x", "y", "width"))
            right, down = x + (side - image.width) / 2, y + (side - image.height) / 2
            x, y = rotated.width / 2 + right * cosine + down * sine, rotated.height / 2 + down * cosine - right * sine
            cells.append(f"{x - side / 2:.1f},{y - side / 2:.1f},{side},{side}")
        rows += [f"{path.stem}.pgm,{box}" for box in cells or [",,,"]]
    Path("boxes.csv").write_text("\n".join(rows))
    return "boxes.csv"


@pytest.mark.parametrize(("degrees", "min_found_count"), [(0, 57), (30, 44), (-30, 44)])
def test_builtin_face_on_the_scenes(degrees: int, min_found_count: int) -> None:
    scores = run_json("eval", "builtin:face", write_rotated_scenes(degrees))
    print(scores)
    assert (scores["count"], scores["objects"]) == (24, [59])
    assert scores["found"][0] >= min_found_count and (degrees != 0 or scores["false_boxes"][0] <= 2)


def read_coco_truth(names: list[str], classes: list[str]) -> Any:
    annotations: list[dict[str, Any]] = []
    for image_id, name in enumerate(names):
        for element in ElementTree.parse(BCCD / "Annotations" / f"{name}.xml").findall("object"):
            left, top, right, bottom = (
                float(element.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax")
            )
            box, category_id = [left, top, right - left, bottom - top], classes.index(element.findtext("name", ""))
            annotation = {"image_id": image_id, "category_id": category_id, "bbox": box, "area": box[2] * box[3]}
            annotations.append(annotation | {"id": len(annotations) + 1, "iscrowd": 0})
    truth: Any = COCO()
    truth.dataset = {
        "images": [{"id": index} for index in range(len(names))],
        "categories": [{"id": index} for index in range(len(classes))],
        "annotations": [annotation for annotation in annotations if annotation["area"] > 0],
    }
    truth.createIndex()
    return truth


def test_blood_cells_and_agreement_with_pycocotools() -> None:
    scores = run_json("train", BCCD, "--model", "detector", "--out", "model")["test"]
    classes, names = scores["classes"], (BCCD / "ImageSets/Main/test.txt").read_text().split()
    for name, minimum in (("WBC", 0.9), ("Platelets", 0.8), ("RBC", 0.65)):
        assert_at_least(name, scores["average_precision"][classes.index(name)], minimum)

    lines = run_json_lines(
        "detect", "model", *(BCCD / "JPEGImages" / f"{name}.jpg" for name in names), "--threshold", 0
    )
    results = [
        {"image_id": index, "category_id": classes.index(box["label"]), "score": box["confidence"]}
        | {"bbox": [box[key] for key in ("x", "y", "width", "height")]}
        for index, line in enumerate(lines)
        for box in line["boxes"]
    ]
    truth = read_coco_truth(names, classes)
    evaluation: Any = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    expected = evaluation.eval["precision"][0, :, :, 0, -1].mean(0)
    print(expected)
    assert scores["average_precision"] == pytest.approx(expected.tolist(), abs=1e-3)
