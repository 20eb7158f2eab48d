"""The commands, the plan, the manifest and the scripts in the docs, run as written."""

import bz2
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from helpers import DATA, PYRANET, ROOT, read_code_blocks, run_json, run_json_lines
from PIL import Image

ORL = DATA / "orl"


def test_every_pyranet_command() -> None:
    shutil.copytree(ROOT / "experiments", "experiments")
    for name, person in (("cat", "s1"), ("dog", "s2")):
        shutil.copytree(ORL / "train" / person, Path("photos", name))
    Image.open(ORL / "test" / "s1" / "6.pgm").save("new.jpg")
    run_json("train", "photos", "--epochs", 20, "--out", "model.safetensors")
    pages = ["README.md", *(f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md")))]
    commands = [line for page in pages for block in read_code_blocks(page, "sh") for line in block.splitlines()]
    pyranet_commands = [shlex.split(command)[1:] for command in commands if command.startswith("pyranet ")]
    assert len(pyranet_commands) > 10
    for arguments in pyranet_commands:
        process = subprocess.run([PYRANET, *arguments], capture_output=True, text=True, check=False)
        assert process.returncode == 0, (arguments, process.stderr)


def test_the_example_plan() -> None:
    Path("plan.toml").write_text(read_code_blocks("docs/experiments.md", "toml")[0])
    assert len(run_json_lines("experiment", "plan.toml")[0]["rows"]) == 8


def test_the_example_manifest() -> None:
    Path("faces").mkdir()
    Image.open(ORL / "train" / "s1" / "1.pgm").convert("RGB").save("face.ppm")
    Path("faces/ann-1.ppm.bz2").write_bytes(bz2.compress(Path("face.ppm").read_bytes()))
    Image.open(ORL / "train" / "s2" / "1.pgm").save("faces/bob-1.png")
    Path("faces.csv").write_text(read_code_blocks("docs/data.md", "csv")[0])
    result = run_json("data", "inspect", "faces.csv")
    assert (result["classes"], result["counts"], result["groups"]) == (["female", "male"], [1, 1], 2)


def test_the_python_that_reads_and_runs_a_model() -> None:
    run_json("train", ORL, "--epochs", 5, "--out", "model.safetensors")
    run_json("export", "model.safetensors", "--out", "model.onnx")
    shutil.copyfile(ORL / "test" / "s3" / "7.pgm", "face.png")
    names: dict[str, Any] = {}
    for block in read_code_blocks("docs/model-file.md", "python"):
        exec(block, names)
    prediction = run_json("predict", "model.safetensors", "face.png")
    assert names["weights"].shape == (32 * 13, 18, 14) and names["metadata"]["classes"][0] == "s1"
    assert names["label"] == prediction["label"]
    np.testing.assert_allclose(names["outputs"][0], prediction["outputs"], atol=1e-4)
    np.testing.assert_allclose(names["opencv_outputs"][0], prediction["outputs"], atol=1e-4)
