"""An estimator for each model family."""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import cleandoc
from textwrap import dedent

from ._classifier import ImageClassifier

_SHARED_DOCUMENTATION = """\
    size : (height, width) or str
        What images are resized to.
    optimizer : {"adam", "rprop", "gd", "gdmv", "cg", "lm"}
        The trainer.
    loss : {"ce", "mse"}
        Cross-entropy, or the mean square error.
    epochs : int
        Passes over the data.
    target_loss : float
        Stops at this training loss.
    patience : int
        Stops after this many epochs without a lower validation loss.
    learning_rate, momentum, weight_decay : float
        The trainer's settings. `momentum` is for gdmv, and `weight_decay` for adam.
    batch_size : int
        The images in one of adam's steps.
    shift : int
        Shifts training images at random by up to this many pixels.
    flip : bool
        Mirrors half of the training images.
    validation : float
        The share of images held out, to calibrate the confidence or to choose the epoch to keep.
    balance : bool
        Weights every class equally.
    reject_rate : float
        Calibrates a threshold that rejects about this share of the known classes' images.
    seed : int, default=0
        Seeds the split, the initial weights and the batches. Equal data and keywords give equal models.
    shape : tuple or str
        The layout of an array's images, such as `(28, 28)`, `(3, 32, 32)` or `"32x32x3:bgr"`. Flat rows need it
        unless they are grey squares.
    max_value : float
        The pixel value that means white. By default it is inferred.
    include, label_pattern, label_column, unlabelled, box_units, skip_unreadable
        How a path is read.
    threads : int
        The number of threads. By default there is one for each core.
    verbose : bool
        Whether to show a progress bar. By default there is one in a terminal or a notebook.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    input_shape_ : tuple
        What images are converted to: (height, width), or (height, width, 3) for a colour model.
    loss_curve_ : list of float
        The training loss before the last phase, and after each of its epochs.
    validation_score_, test_score_ : float or None
        The accuracy on the held-out images, and on the test split of a data set's path.
    n_features_in_ : int
        The length of a row, if `fit` was given flat rows.
"""


@dataclass(kw_only=True, eq=False, repr=False)
class PyraNetClassifier(ImageClassifier):
    """A PyraNet (Phung and Bouzerdoum, 2007). The default network needs no tuning.

    The keywords are the flags of `pyranet train`. `None` leaves one to the preset.

    Parameters
    ----------
    model : str, default="pyranet"
        The preset: "pyranet", "pyranet-small", "pyranet-grey", or the paper's "pyranet1" to "pyranet9".
    layers : list of str
        The pyramidal layers as `field:overlap`, such as `["5:2", "4:2"]`.
    planes : int
        Pyramids side by side.
    hidden : list of int
        The sizes of the dense layers before the output layer.
    outputs : "per-class"
        An output for each class, even for two classes under the mean square error.
    activation : {"relu", "tanh", "sigmoid", "identity"}
        The function of every layer but the last.
    input_planes : list of str
        What the first layer reads: any of "orientations", "spots", "energy", "brightness", "grey" and "colour".
    normalize : {"equalize", "standardize", "none"}
        How grey levels become inputs. The first layer then reads the grey image.
    """

    _FAMILY = "pyranet"

    model: str = "pyranet"
    layers: str | Sequence[str] | None = None
    planes: int | None = None
    hidden: int | str | Sequence[int] | None = None
    outputs: str | None = None
    activation: str | None = None
    input_planes: str | Sequence[str] | None = None
    normalize: str | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class NeocognitronClassifier(ImageClassifier):
    """A Neocognitron (Saito and others, 2005), which recognises people from a few cropped faces each.

    The keywords are the flags of `pyranet train`. `None` leaves one to the preset.

    Parameters
    ----------
    model : str, default="neocognitron"
        The preset: "neocognitron", "neocognitron-wide" or "neocognitron-paper".
    stages : int
        The number of stages.
    learn_thresholds, recognise_thresholds : list of float
        Each stage's threshold while it learns, and afterwards.
    radii, c_radii : list of float
        The radius of each S-layer, and of each C-layer.
    alpha : float
        The C-cells' saturation constant.
    caps : list of int
        The most planes in each stage.
    """

    _FAMILY = "neocognitron"

    model: str = "neocognitron"
    stages: int | None = None
    learn_thresholds: str | Sequence[float] | None = None
    recognise_thresholds: str | Sequence[float] | None = None
    radii: str | Sequence[float] | None = None
    c_radii: str | Sequence[float] | None = None
    alpha: float | None = None
    caps: str | Sequence[int] | None = None


for _estimator in (PyraNetClassifier, NeocognitronClassifier):
    # Python 3.13 and later remove a docstring's indentation.
    _estimator.__doc__ = f"{cleandoc(_estimator.__doc__ or '')}\n{dedent(_SHARED_DOCUMENTATION)}"
    # Pickles name the public module.
    _estimator.__module__ = "pyranet"
