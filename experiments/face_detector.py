"""Retrains `builtin:face`.

    python experiments/face_detector.py PYRANET DATA OUT

DATA holds `faces20`, `gender` and `scenery`, which `docs/detection.md` describes. It needs NumPy and Pillow.
"""

import argparse
import string
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

TRAINING_FLAGS = ["--model", "detector", "--max-roll", "42", "--planes", "24", "--hidden", "50", "--epochs", "150"]
# The square from the brows to the chin, which is what `faces20` has, within a `gender` image.
GENDER_ROWS = slice(7, 49)
SYNTHETIC_SIDE = 480


def write_faces(data: Path, directory: Path) -> list[Path]:
    """Writes the faces of each set as an array file. A photograph that is in both sets is one group."""
    paths = []
    for name in ("faces20", "gender"):
        splits = [np.load(data / name / f"{split}.npz") for split in ("train", "test")]
        images, labels, groups = (
            np.concatenate([split[key] for split in splits]) for key in ("images", "labels", "groups")
        )
        if name == "faces20":
            is_face = splits[0]["classes"][labels] == "face"
            images, groups = images[is_face], groups[is_face]
        else:
            images = images[:, GENDER_ROWS]
        paths.append(directory / f"{name}.npz")
        np.savez(paths[-1], images=images, labels=np.zeros(len(images), int), classes=["face"], groups=groups)
    return paths


def draw_shapes(generator: np.random.Generator, textures: list[Image.Image]) -> Image.Image:
    """Overlapping shaded shapes of every size, which have the edges and blobs of a cluttered photograph."""
    side = SYNTHETIC_SIDE
    image = Image.new("L", (side, side), int(generator.integers(256)))
    for radius in np.sort(4 / generator.uniform(0.0007, 1, generator.integers(100, 1500)) ** 0.55)[::-1]:
        width, height = (int(2 * radius * generator.uniform(0.3, 1.3)) + 2 for _ in range(2))
        mask = Image.new("L", (width, height))
        draw_shape = ImageDraw.Draw(mask).ellipse if generator.random() < 0.7 else ImageDraw.Draw(mask).rectangle
        draw_shape((0, 0, width - 1, height - 1), 255)
        mask = mask.rotate(generator.uniform(0, 180) * generator.integers(2), Image.Resampling.BILINEAR, expand=True)
        if generator.random() < 0.3:
            texture = textures[generator.integers(len(textures))]
            left, top = (int(generator.integers(max(length - 100, 1))) for length in texture.size)
            fill = texture.crop((left, top, left + 100, top + 100))
        else:
            fill = Image.fromarray(
                np.clip(generator.normal(generator.integers(256), 25, (2, 2)), 0, 255).astype(np.uint8)
            )
        left, top = (int(generator.integers(-length // 2, side - length // 2)) for length in mask.size)
        image.paste(fill.resize(mask.size, Image.Resampling.BILINEAR), (left, top), mask)
    return image.filter(ImageFilter.GaussianBlur(generator.uniform(0, 1.2)))


def draw_text(generator: np.random.Generator) -> Image.Image:
    """Lines of random characters, as on signs and pages."""
    ink, paper = generator.permutation([generator.integers(100), generator.integers(150, 256)]).tolist()
    image = Image.new("L", (SYNTHETIC_SIDE, SYNTHETIC_SIDE), paper)
    characters, top = list(string.ascii_letters + string.digits + ".,-:()" + " " * 12), 0.0
    while top < SYNTHETIC_SIDE:
        size = 7 * 8 ** generator.random() ** 2
        text, font = "".join(generator.choice(characters, 150)), ImageFont.load_default(size)
        ImageDraw.Draw(image).text((0, top), text, ink, font, stroke_width=int(size / 20 * generator.random()))
        top += size * generator.uniform(0.9, 1.5)
    return image.filter(ImageFilter.GaussianBlur(generator.uniform(0, 1)))


def write_background(data: Path, directory: Path) -> None:
    """The scenery, as it is, inverted and equalised, and synthetic clutter and text."""
    generator = np.random.default_rng(0)
    photographs = [Image.open(path).convert("L") for path in sorted((data / "scenery").glob("*.jpg"))]
    images = photographs + [ImageOps.invert(image) for image in photographs]
    images += [ImageOps.equalize(image) for image in photographs]
    images += [draw_shapes(generator, photographs) for _ in range(120)] + [draw_text(generator) for _ in range(15)]
    directory.mkdir()
    for index, image in enumerate(images):
        image.save(directory / f"{index}.pgm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pyranet", "data", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        faces, background = write_faces(arguments.data, Path(name)), Path(name, "background")
        write_background(arguments.data, background)
        flags = [*TRAINING_FLAGS, "--validation", "0.1", "--background", str(background)]
        subprocess.run([arguments.pyranet, "train", *faces, *flags, "--out", arguments.out, "--force"], check=True)


if __name__ == "__main__":
    main()
