"""Keywords as the Rust library's settings, which it validates."""

import json
import math
from collections.abc import Mapping

import numpy as np


def encode_settings(keywords: Mapping[str, object]) -> str:
    """A JSON object with the flags' names as keys. `None` leaves a setting to its default."""
    settings = {name.replace("_", "-"): _convert_value(value) for name, value in keywords.items() if value is not None}
    if isinstance(size := settings.get("size"), list):
        settings["size"] = "x".join(map(str, size))
    return json.dumps(settings)


def _convert_value(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_convert_value(item) for item in value]
    # As text, any other value gets the library's message for that setting.
    is_json = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_json else str(value)
