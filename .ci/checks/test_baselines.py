"""The experiment runner's k-NN and SVM against scikit-learn's, on the same images."""

import json
from pathlib import Path

import numpy as np
from helpers import DATA, run_json_lines
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

PLAN = """
title = "baselines"
[[study]]
title = "baselines"
[[study.grid]]
model = "knn"
normalize = "none"
neighbours = [1, 5]
[[study.grid]]
model = "svm"
normalize = "none"
penalty = 3
gamma = 0.02
"""


def test_knn_and_svm_agree_with_scikit_learn() -> None:
    train, test = (np.load(DATA / "faces20" / f"{split}.npz") for split in ("train", "test"))
    x, y, x_test, y_test = train["images"][::8], train["labels"][::8], test["images"], test["labels"]
    np.savez("data.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    Path("plan.toml").write_text(PLAN)
    run_json_lines("experiment", "plan.toml", "--data", "data.npz", "--out", "out")
    actual = [run["test"]["accuracy"] for run in json.loads(Path("out/results.json").read_text())["runs"]]

    x, x_test = (images.reshape(len(images), -1) / 127.5 - 1 for images in (x, x_test))
    peers = [KNeighborsClassifier(1), KNeighborsClassifier(5), SVC(C=3, gamma=0.02)]
    expected = [peer.fit(x, y).score(x_test, y_test) for peer in peers]
    print("ours", actual, "scikit-learn", expected)
    np.testing.assert_allclose(actual, expected, atol=0.002)
