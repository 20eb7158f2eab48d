"""Accuracy on real data, with default settings and the default seed."""

import random
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA, MNIST, assert_at_least, copy_by_class, run_json
from PIL import Image

ORL = DATA / "orl"


def list_orl_files(split: str, people: range) -> list[Path]:
    return [file for person in people for file in (ORL / split / f"s{person}").iterdir()]


def test_the_five_trainers_on_faces() -> None:
    epochs = {}
    for optimizer in ("gd", "gdmv", "rprop", "cg", "lm"):
        train = ["train", DATA / "faces20", "--model", "pyranet2", "--optimizer", optimizer]
        assert_at_least(f"pyranet2, {optimizer}", run_json(*train)["test"]["accuracy"], 0.96)
        result = run_json(*train, "--target-loss", 0.04, "--epochs", 30_000)
        assert result["stop_reason"] == "target_loss"
        epochs[optimizer] = result["epochs"]
    print("epochs to MSE 0.04:", epochs)
    assert min(epochs, key=epochs.__getitem__) == "lm"


@pytest.mark.parametrize(
    ("data", "flags", "minimum"),
    [
        (MNIST, "--model pyranet-grey", 0.984),
        (ORL, "--model pyranet-grey", 0.85),
        (DATA / "faces20", "--model pyranet-grey --flip", 0.99),
        (ORL, "--model neocognitron --epochs 0", 0.93),
    ],
)
def test_accuracy(data: Path, flags: str, minimum: float) -> None:
    assert_at_least(f"{data.name} {flags}", run_json("train", data, *flags.split())["test"]["accuracy"], minimum)


@pytest.mark.parametrize(
    ("data", "flags", "minimum"), [(Path("sample:digits"), "", 0.955), (DATA / "gender", "--flip --size 26x22", 0.90)]
)
def test_mean_accuracy_of_the_grey_network(data: Path, flags: str, minimum: float) -> None:
    # On these small test sets, the seed moves a run by over a point.
    train = ["train", data, "--model", "pyranet-grey", *flags.split()]
    accuracies = [run_json(*train, "--seed", seed)["test"]["accuracy"] for seed in range(6)]
    assert_at_least(f"{data.name} {flags}, mean of {accuracies}", float(np.mean(accuracies)), minimum)


def test_the_neocognitron_on_orl_and_on_shifted_faces() -> None:
    # Rounding alone can move a run by a point, so the mean of several seeds is checked too.
    train = ["train", ORL, "--model", "neocognitron"]
    accuracies = [run_json(*train, "--seed", seed, "--out", f"seed{seed}")["test"]["accuracy"] for seed in range(5)]
    print("ORL, by seed:", accuracies)
    assert_at_least("ORL", accuracies[0], 0.975)
    assert_at_least("ORL, mean", float(np.mean(accuracies)), 0.975)
    rng = np.random.default_rng(0)
    # The shift is in the network's own 57x57 pixels, which are larger than the original's.
    for file in sorted(Path(copy_by_class(list_orl_files("test", range(1, 41)), "shifted")).glob("*/*")):
        padded = np.pad(np.asarray(Image.open(file).resize((57, 57), Image.Resampling.BILINEAR)), 5, "edge")
        top, left = rng.integers(0, 11, 2)
        Image.fromarray(padded[top : top + 57, left : left + 57]).save(file)
    assert_at_least("ORL, shifted by up to 5", run_json("eval", "seed0", "shifted")["accuracy"], 0.95)


def test_the_neocognitron_on_cmu_faces() -> None:
    rng = random.Random(0)
    for person in sorted((DATA / "cmu-faces").iterdir()):
        files = sorted(person.iterdir())
        rng.shuffle(files)
        copy_by_class(files[:10], "cmu/train")
        copy_by_class(files[10:], "cmu/test")
    assert_at_least("CMU Faces", run_json("train", "cmu", "--model", "neocognitron")["test"]["accuracy"], 0.98)


def test_the_wide_neocognitron_on_3000_digits() -> None:
    images = np.fromfile(MNIST / "train-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
    labels = np.fromfile(MNIST / "train-labels-idx1-ubyte", np.uint8, offset=8)
    np.savez("few.npz", images=images[:3000], labels=labels[:3000])
    assert_at_least(
        "MNIST", run_json("train", "few.npz", "--test", MNIST, "--model", "neocognitron-wide")["test"]["accuracy"], 0.96
    )


def test_unknown_people_and_scenery_are_rejected() -> None:
    known = copy_by_class(list_orl_files("train", range(1, 31)), "known")
    test = copy_by_class(list_orl_files("test", range(1, 41)) + list_orl_files("train", range(31, 41)), "test")
    result = run_json(
        "train", known, "--test", test, "--model", "neocognitron", "--reject-rate", 0.1, "--out", "model"
    )["test"]
    scenery = run_json("eval", "model", DATA / "scenery")["strangers"]
    assert_at_least("unknown people rejected", result["strangers"]["rejected"] / 100, 0.70)
    assert_at_least("scenery rejected", scenery["rejected"] / scenery["count"], 0.95)
    assert_at_least("known faces accepted", 1 - result["rejected"] / result["count"], 0.75)


def test_the_fortieth_person_is_enrolled_from_five_images() -> None:
    others, new_person = (
        copy_by_class(list_orl_files("test", people), f"test-{people[0]}") for people in (range(1, 40), range(40, 41))
    )
    train = copy_by_class(list_orl_files("train", range(1, 40)), "old")
    before = run_json("train", train, "--test", others, "--model", "neocognitron", "--out", "39")["test"]["accuracy"]
    after = run_json(
        "finetune", "39", copy_by_class(list_orl_files("train", range(40, 41)), "new"), "--test", others, "--out", "40"
    )
    assert_at_least("change on the other 39", after["test"]["accuracy"] - before, -0.01)
    assert_at_least("the new person", run_json("eval", "40", new_person)["accuracy"], 0.8)
