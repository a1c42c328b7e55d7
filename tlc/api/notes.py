"""Notes about the input, as warnings that point at the caller's line."""

import warnings
from collections.abc import Iterable
from pathlib import Path

PACKAGE_PREFIX = f"{Path(__file__).parents[1]}/"


def warn_notes(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, skip_file_prefixes=(PACKAGE_PREFIX,))
