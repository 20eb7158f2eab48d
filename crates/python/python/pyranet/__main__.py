"""The `pyranet` command."""

import sys

from . import _native


def main() -> None:
    sys.exit(_native.run_command_line(["pyranet", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
