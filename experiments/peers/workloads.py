"""The rows of the benchmark, and the models and data that they run on."""

import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from common import Array, Case
from datasets import read_class_directories, read_idx
from PIL import Image

# A shape that no kernel is specialised for.
ODD = "pyranet-grey --size 45x31 --layers 7:3,2:0 --planes 3 --hidden 11"
# The default batch size of `pyranet`.
DEFAULT_BATCH_SIZE = 64


@dataclass
class Workload:
    name: str
    work: str
    model: Path
    data: Path
    peers: tuple[str, ...] = ()
    compile: bool = False
    batch_size: int = 128


@dataclass
class Inputs:
    folder: Path
    runner: Path
    mnist: Path
    faces: Path

    def digits(self, count: int) -> tuple[Array, Array]:
        chosen = np.arange(count) % 60_000
        images, labels = read_idx(self.mnist, "train-images*"), read_idx(self.mnist, "train-labels*")
        return images[chosen], labels[chosen].astype(np.int64)

    def portraits(self) -> tuple[list[Array], Array]:
        faces = read_class_directories(self.faces)
        _, labels = np.unique(faces.labels, return_inverse=True)
        return [np.asarray(Image.fromarray(image).convert("L")) for image in faces.images], labels

    def arrays(self, preset: str, count: int, size: str) -> Path:
        """Faces for the Neocognitron, odd against even digits for the paper's networks, and otherwise digits."""
        images, labels = self.portraits() if preset.startswith("neo") else self.digits(count)
        height, width = map(int, size.split("x"))
        resized = [
            np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)) for image in images
        ]
        np.savez(
            self.folder / "data.npz", images=resized, labels=labels % 2 if re.match(r"pyranet\d", preset) else labels
        )
        return self.folder / "data.npz"

    def create_model(self, preset: str, data: Path) -> Path:
        """Also exports it. A Neocognitron is trained in full, since its speed depends on how many of its cells fire."""
        path, epochs = self.folder / "model.safetensors", [] if preset.startswith("neo") else ["--epochs", "0"]
        train = ["train", data, "--model", *preset.split(), *epochs, "--out", path]
        for command in (train, ["export", path, "--out", path.with_suffix(".onnx")]):
            subprocess.run([self.runner, *map(str, command), "--force"], check=True, capture_output=True)
        return path

    def model(self, preset: str) -> Path:
        return self.create_model(preset, self.arrays(preset, 200, "57x57" if preset.startswith("neo") else "28x28"))

    def write_colour_arrays(self, count: int) -> Path:
        """Digits padded to 32x32, in 43 classes. A class has its own foreground and background colours."""
        coverage = np.pad(self.digits(count)[0], ((0, 0), (2, 2), (2, 2)))[..., None] / np.float32(255)
        labels, path = np.arange(count) % 43, self.folder / "data.npz"
        foreground, background = np.random.default_rng(0).uniform(0, 127, (2, 43, 1, 1, 3)).astype(np.float32)
        images = coverage * (128 + foreground[labels]) + (1 - coverage) * background[labels]
        np.savez(path, images=images.astype(np.uint8), labels=labels)
        return path

    def prepare_default_network(self, count: int, is_colour: bool) -> tuple[Path, Path]:
        data = self.write_colour_arrays(count) if is_colour else self.arrays("pyranet", count, "28x28")
        return self.create_model("pyranet", data), data

    def on_arrays(self, preset: str, count: int) -> tuple[Path, Path]:
        model = self.model(preset)
        return model, self.arrays(preset, count, Case.load("", str(model), "").config["input"])

    def on_files(self, count: int, photographs: bool) -> tuple[Path, Path]:
        """Digits as PNG, or faces enlarged to two-megapixel colour JPEG with some grain."""
        root = self.folder / f"files-{count}-{photographs}"
        if not root.exists():
            images, labels = self.portraits() if photographs else self.digits(count)
            grain = np.random.default_rng(0).normal(0, 4, (1200, 1600, 3))
            for index in range(count):
                image, folder = Image.fromarray(images[index % len(images)]), root / str(labels[index % len(images)])
                folder.mkdir(parents=True, exist_ok=True)
                if photographs:
                    colours = np.asarray(image.resize((1600, 1200)))[..., None] * [1.0, 0.85, 0.7] + grain
                    Image.fromarray(colours.clip(0, 255).astype(np.uint8)).save(folder / f"{index}.jpg", quality=90)
                else:
                    image.save(folder / f"{index}.png")
        return self.model("pyranet-grey"), root


def list_default_workloads(inputs: Inputs, only: str) -> Iterator[Workload]:
    """The CPU rows of the default network."""
    for is_colour, images in ((True, "32x32 colour"), (False, "28x28 grey")):
        if re.search(only, name := f"AdamW step, `pyranet`, batch {DEFAULT_BATCH_SIZE}, {images}"):
            paths = inputs.prepare_default_network(2048, is_colour)
            yield Workload(name, "default-step", *paths, ("jax", "torch"), True, DEFAULT_BATCH_SIZE)
    if re.search(only, name := "Prediction, `pyranet`, 8,192 images, 32x32 colour"):
        yield Workload(name, "predict", *inputs.prepare_default_network(8192, True), ("onnx",))
    if re.search(only, name := "One image, `pyranet`, 32x32 colour"):
        yield Workload(name, "predict-one", *inputs.prepare_default_network(200, True), ("onnx",))


def workloads(inputs: Inputs, only: str) -> Iterator[Workload]:
    yield from list_default_workloads(inputs, only)
    rows: list[tuple[str, str, Callable[[], tuple[Path, Path]], tuple[str, ...], bool]] = []

    def add(title: str, work: str, preset: str, count: int, *peers: str, compile: bool = False) -> None:
        shown = "odd shape" if preset == ODD else f"`{preset}`"
        name = f"{title}, {shown}" + (f", {count:,} images" if count and work != "predict-one" else "")
        rows.append((name, work, partial(inputs.on_arrays, preset, count), peers, compile))

    for preset in [f"pyranet{number}" for number in range(1, 10)] + [ODD]:
        for count in (200, 14_400, 144_000):
            add(
                "Gradient",
                "gradient",
                preset,
                count,
                "jax",
                "torch",
                compile=preset in ("pyranet2", ODD) and count == 14_400,
            )
    add("Gradient", "gradient", "pyranet-grey", 60_000, "jax", "torch")
    add("AdamW epoch", "adam", "pyranet-grey", 60_000, "jax", "torch", compile=True)
    add("LM epoch", "lm", "pyranet2", 14_400, "numpy")
    add("LM epoch against its product", "gram", "pyranet2", 14_400, "numpy")
    for preset in ("pyranet-grey", "pyranet2", "pyranet2 --normalize none", ODD):
        add("Prediction", "predict", preset, 60_000, "onnx")
        add("One image", "predict-one", preset, 200, "onnx")
    for preset, count in (("pyranet2", 14_400), ("pyranet-grey", 128), (ODD, 1000)):
        add("Module", "module", preset, count)
    for preset in ("neocognitron", "neocognitron-wide"):
        add("Prediction", "predict", preset, 0, "torch", compile=True)
        add("Fine-tuning epoch", "adam", preset, 0, "torch", compile=preset == "neocognitron")
    for count, photographs in ((1, False), (20_000, False), (200, True)):
        name = f"`predict`, {count:,} {'photograph' if photographs else 'PNG digit'}{'s' * (count > 1)}"
        rows.append((name, "predict-folder", partial(inputs.on_files, count, photographs), (), False))
    for count in (20_000, 200_000):
        rows.append(
            (
                f"Loading, {count:,} PNG digits",
                "load",
                partial(inputs.on_files, count, False),
                ("loader",) * (count == 20_000),
                False,
            )
        )

    for name, work, prepare, peers, compiled in rows:
        if re.search(only, name):
            yield Workload(name, work, *prepare(), peers, compiled)


def list_gpu_workloads(inputs: Inputs, only: str) -> Iterator[Workload]:
    """The rows for a GPU backend."""
    for batch_size in (64, 1024):
        if re.search(only, name := f"AdamW step, `pyranet-grey`, batch {batch_size:,}"):
            yield Workload(name, "step", *inputs.on_arrays("pyranet-grey", 60_000), ("jax", "torch"), True, batch_size)
        if re.search(only, name := f"AdamW step, `pyranet`, batch {batch_size:,}"):
            paths = inputs.prepare_default_network(60_000, is_colour=True)
            yield Workload(name, "default-step", *paths, ("jax", "torch"), True, batch_size)
    if re.search(only, name := "Gradient, `pyranet2`, 144,000 images"):
        yield Workload(name, "gradient", *inputs.on_arrays("pyranet2", 144_000), ("jax", "torch"), True)
    for preset in ("neocognitron", "neocognitron-wide"):
        if re.search(only, name := f"Prediction, `{preset}`"):
            yield Workload(name, "predict", *inputs.on_arrays(preset, 0), ("torch",), True)
    if re.search(only, name := "Fine-tuning epoch, `neocognitron`"):
        yield Workload(name, "adam", *inputs.on_arrays("neocognitron", 0), ("torch",))
