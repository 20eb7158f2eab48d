import json
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PYRANET, DATA, INPUTS, MNIST = (Path(os.environ[name]) for name in ("PYRANET", "DATA", "INPUTS", "MNIST"))


def run_json_lines(*arguments: object) -> list[Any]:
    """Runs the command line, and returns the JSON objects that it prints."""
    process = subprocess.run([PYRANET, *map(str, arguments), "--json"], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def run_json(*arguments: object) -> Any:
    return run_json_lines(*arguments)[0]


def assert_at_least(description: str, value: float, minimum: float) -> None:
    print(f"{description}: {value:.4f} (minimum {minimum})")
    assert value >= minimum, description


def copy_by_class(files: Iterable[Path], directory: str) -> str:
    """Copies each file into a directory with the name of its parent directory."""
    for file in files:
        Path(directory, file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, Path(directory, file.parent.name, file.name))
    return directory


def read_code_blocks(page: str, language: str) -> list[str]:
    return [block.split("```")[0] for block in (ROOT / page).read_text().split(f"```{language}\n")[1:]]
