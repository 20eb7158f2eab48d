"""Reduces every accepted type of image to arrays or paths, which the native module reads."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array

from ._labels import format_label
from ._native import ImageInput


class PillowImage(Protocol):
    """Stands for `PIL.Image.Image`, since Pillow is optional."""

    @property
    def __array_interface__(self) -> Any: ...


Path: TypeAlias = str | PathLike[str]
Image: TypeAlias = ArrayLike | PillowImage | Path
Images: TypeAlias = Image | Sequence[Image]

_Result = TypeVar("_Result")
_UINT8 = np.dtype(np.uint8)
_PILLOW_ARRAY_MODES = {"1", "L", "I", "I;16", "I;16B", "I;16L", "F", "RGB"}


@dataclass(kw_only=True, eq=False, repr=False)
class ReadingKeywords:
    """The keywords that say how images are read, as the flags with these names do."""

    shape: str | Sequence[int] | None = None
    max_value: float | None = None
    include: str | Sequence[str] | None = None
    label_pattern: str | None = None
    label_column: str | int | None = None
    unlabelled: str | int | Sequence[str | int] | None = None
    box_units: str | None = None
    skip_unreadable: bool = False


def take_reading_keywords(keywords: dict[str, Any]) -> ReadingKeywords:
    """Removes from `keywords` those that say how images are read."""
    names = [name for name in ReadingKeywords.__dataclass_fields__ if name in keywords]
    return ReadingKeywords(**{name: keywords.pop(name) for name in names})


def convert_images(
    X: Any,
    keywords: ReadingKeywords,
    labels: list[str] | None = None,
    *,
    may_skip: bool = True,
    check_rows: Callable[[Any], None] | None = None,
) -> ImageInput:
    """Converts an array of images, a path, or a list of arrays, Pillow images or paths. No contiguous array is copied.

    `labels` has each image's class name. Without `may_skip`, an unreadable file is an error whatever `keywords` says.
    `check_rows` is called with `X` if that is a table of flat rows.
    """
    if type(X) is np.ndarray and X.dtype is _UINT8 and X.ndim > 1:
        array = np.ascontiguousarray(X)
    elif (items := list_items(X)) is None:
        array = _make_contiguous(check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X"))
    elif all(isinstance(item, str | PathLike) for item in items):
        return _convert_paths(items, keywords, labels, may_skip)
    else:
        if _is_bgr(keywords):
            items = [item[..., ::-1] if getattr(item, "shape", ())[2:] == (3,) else item for item in items]
        # Pillow knows the meaning of its channels, so `shape` does not apply.
        shape = None if _is_bgr(keywords) or any(map(_is_pillow_image, items)) else keywords.shape
        return ImageInput.from_arrays(_convert_items(items), labels, shape, keywords.max_value)
    if array.ndim == 4 and array.shape[-1] == 3 and _is_bgr(keywords):
        return ImageInput.from_arrays((np.ascontiguousarray(array[..., ::-1]),), labels, None, keywords.max_value)
    if check_rows is not None and array.ndim == 2:
        check_rows(X)
    return ImageInput.from_arrays((array,), labels, keywords.shape, keywords.max_value)


def convert_image(image: Any, keywords: ReadingKeywords) -> ImageInput:
    """As `convert_images`, for one array without an axis of images, one Pillow image or one path."""
    if type(image) is np.ndarray:
        return convert_images(image[None], keywords)
    return convert_images([image], keywords, may_skip=False)


def check_image_axis(X: object, keywords: ReadingKeywords) -> None:
    """Refuses an array that looks like one photograph, whose rows would otherwise be read as images."""
    if isinstance(X, np.ndarray) and keywords.shape is None and X.ndim > 1 and X.shape[2:] in ((), (3,), (4,)):
        raise ValueError(f"X has the shape {X.shape} of one image; give [X] or, for flat images, set `shape`")


def take_single(results: list[_Result]) -> _Result:
    """The result for the input of `convert_image`, which a path with several images has not."""
    if len(results) != 1:
        raise ValueError(f"expected one image, but the input has {len(results)}")
    return results[0]


def list_values(value: object) -> list[str]:
    """The values of a keyword whose flag may be repeated."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [format_label(item) for item in value]
    return [] if value is None else [format_label(value)]


def _is_bgr(keywords: ReadingKeywords) -> bool:
    """Whether arrays are as OpenCV has them. Those with their own axes may then have any size."""
    return isinstance(keywords.shape, str) and keywords.shape.endswith("x3:bgr")


def _is_pillow_image(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, sys.modules["PIL.Image"].Image)


def _is_image_or_path(value: object) -> bool:
    return isinstance(value, str | PathLike) or _is_pillow_image(value) or getattr(value, "ndim", 0) > 1


def list_items(X: Any) -> list[Any] | None:
    """The paths or separate images in `X`; `None` if it is one array."""
    if isinstance(X, str | PathLike) or _is_pillow_image(X):
        return [X]
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return list(X) if is_list and len(X) > 0 and _is_image_or_path(next(iter(X))) else None


def _make_contiguous(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"images must hold numbers, not {array.dtype}")
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def _convert_paths(
    paths: list[Path], keywords: ReadingKeywords, labels: list[str] | None, may_skip: bool
) -> ImageInput:
    values = {name: getattr(keywords, name) for name in ReadingKeywords.__dataclass_fields__}
    values |= {name: list_values(values[name]) for name in ("include", "unlabelled")}
    values["skip_unreadable"] = may_skip and keywords.skip_unreadable
    return ImageInput.from_paths(paths, labels, values)


def _convert_items(items: list[Any]) -> list[NDArray[Any]]:
    """Arrays that each have an axis of images: one if all `items` are alike, and otherwise one for each."""
    if any(isinstance(item, str | PathLike) for item in items):
        raise TypeError("X mixes paths with images in memory; give only one of the two")
    arrays = [_make_contiguous(_convert_pillow(item) if _is_pillow_image(item) else np.asarray(item)) for item in items]
    if len(arrays) > 1 and len({(array.shape, array.dtype) for array in arrays}) == 1:
        return [np.stack(arrays)]
    return [array[None] for array in arrays]


def _convert_pillow(image: Any) -> NDArray[Any]:
    """The upright pixels, as the image's file would be read."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    # RGBA would clip values of more than 8 bits.
    if image.has_transparency_data and not image.mode.startswith(("I", "F")):
        image = image.convert("RGBA")
    elif image.mode not in _PILLOW_ARRAY_MODES:
        image = image.convert("RGB")
    # Pillow stores a true bit as 255, which is no valid NumPy boolean.
    return np.asarray(image.convert("L") if image.mode == "1" else image)
