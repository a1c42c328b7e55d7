"""Matches the values in a user's column with a feature's categories."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tlc.model.features import cast_float
from tlc.support.arrays import Ints
from tlc.support.name_matching import NameIndex


def parse_float(text: str) -> float:
    """NaN if `text` is not a number."""
    try:
        return math.nan if "_" in text else float(text)
    except ValueError:
        return math.nan


class CategoryIndex:
    def __init__(self, categories: Sequence[str]) -> None:
        self.categories, self._names = categories, NameIndex(categories)

    def find_indices(self, texts: Sequence[str]) -> Ints:
        """The index of each text's category, or the category count if it has none."""
        return np.array([self._find_index(text) for text in texts], dtype=np.int64)

    def _find_index(self, text: str) -> int:
        matches = self._names.find_all(text)
        # Writers format one float differently, such as 1e+10 and 10000000000. Codes such as 007 and 1e3 stay strings.
        if not matches and ("." in text or "e+" in text or "e-" in text):
            matches = self._indices_by_value.get(parse_float(text), [])
        return matches[0] if len(matches) == 1 else len(self.categories)

    @cached_property
    def _indices_by_value(self) -> dict[float, list[int]]:
        indices = defaultdict(list)
        for index, value in enumerate(map(parse_float, self.categories)):
            single = cast_float(value, "float32")[()]
            for key in {value, float(str(single))} if float(single) == value else {value}:  # float32 prints shorter
                indices[key].append(index)
        return indices

    @cached_property
    def has_integer_codes(self) -> bool:
        return all(category.removeprefix("-").isdigit() for category in self.categories)
