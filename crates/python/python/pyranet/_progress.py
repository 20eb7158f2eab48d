"""A progress bar that needs only a carriage return, which terminals and notebooks both understand."""

import sys
import time
from typing import Self

_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.1


class ProgressBar:
    """The `progress` argument of the native functions. Leaving its `with` block erases it."""

    def __init__(self, verbose: bool | None) -> None:
        if verbose is None:
            verbose = "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
        self._is_shown = bool(verbose) and sys.stderr is not None
        self._line_length = 0
        self._draw_time = time.monotonic()

    def __call__(self, label: str, position: int, length: int) -> None:
        if self._is_shown and length > 0 and time.monotonic() - self._draw_time >= _REDRAW_SECONDS:
            bar = "#" * (_BAR_WIDTH * min(position, length) // length)
            self._draw_line(f"{label} [{bar:{_BAR_WIDTH}}] {position}/{length}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._line_length > 0:
            self._draw_line("", end="\r")

    def _draw_line(self, line: str, end: str = "") -> None:
        print(f"\r{line:{self._line_length}}", end=end, file=sys.stderr, flush=True)
        self._line_length = len(line)
        self._draw_time = time.monotonic()
