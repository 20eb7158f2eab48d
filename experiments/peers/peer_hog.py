"""Histograms of oriented gradients and an RBF support vector machine, with the same settings for every data set."""

import math

import numpy as np
from accuracy_peer import report_accuracy
from common import Array
from datasets import Dataset
from skimage.feature import hog
from sklearn.svm import SVC

MAX_PIXEL_COUNT = 64 * 64
CELLS_PER_SIDE = 6


def compute_descriptors(images: Array) -> Array:
    _, height, width, _ = images.shape
    cell_side = round(math.sqrt(height * width) / CELLS_PER_SIDE)
    return np.stack(
        [hog(image, pixels_per_cell=(cell_side,) * 2, cells_per_block=(2, 2), channel_axis=-1) for image in images]
    )


def classify_test_images(dataset: Dataset, _seed: int) -> Array:
    classifier = SVC(C=10, cache_size=1000).fit(compute_descriptors(dataset.train_images), dataset.train_labels)
    return np.asarray(classifier.predict(compute_descriptors(dataset.test_images)))


if __name__ == "__main__":
    report_accuracy(classify_test_images, MAX_PIXEL_COUNT)
