"""Finds the columns of a LightGBM model's pandas categories.

LightGBM replaces each pandas category with its code, and saves the category lists in column order, without their
columns. An ordered or undeclared category is split as a number, and a declared integer column has no list.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlc.data.category_index import CategoryIndex, parse_float
from tlc.data.columns import Batch, EncodedStrings
from tlc.data.row_encoding import BOOLEAN_VALUES
from tlc.support.errors import InputError
from tlc.support.messages import format_list


class ColumnRange(NamedTuple):
    """The training values of a column that may have held category codes."""

    low: float
    high: float
    is_categorical: bool


@dataclass(frozen=True)
class PandasCategories:
    lists: Sequence[Sequence[str]]
    ranges: dict[int, ColumnRange]

    def assign_columns(
        self, names: Sequence[str], batch: Batch | None, data_columns: Sequence[int]
    ) -> dict[int, Sequence[str]]:
        """The category list by column. `data_columns` has the index in `batch` of each of the model's columns."""
        candidates, required = self._find_candidates(batch, data_columns)
        # Strings are tried on categorical columns first. If that is wrong, the first row of strings is an error.
        preferred = [
            [column for column in columns if self.ranges[column].is_categorical]
            if _has_strings(categories)
            else columns
            for categories, columns in zip(self.lists, candidates, strict=True)
        ]
        if not (matches := _match_in_order(preferred, required) or _match_in_order(candidates, required)):
            source = "the data" if batch else "feature_infos"
            raise InputError(f"the LightGBM model's pandas_categorical lists do not match the columns of {source}")
        assigned = {}
        for categories, (first, *others) in zip(self.lists, matches, strict=True):
            if not others:
                assigned[first] = categories
            elif list(categories) != [str(code) for code in range(len(categories))]:  # else values equal codes
                hint = "fit the model to the categories' codes" if batch else "give the training rows as `data`"
                raise InputError(
                    "the LightGBM model does not record which column has the pandas categories "
                    f"{format_list(categories, 4)}"
                    f", and both of {format_list([names[first], names[others[0]]])} match them; {hint}"
                )
        return assigned

    def _find_candidates(self, batch: Batch | None, data_columns: Sequence[int]) -> tuple[list[list[int]], list[int]]:
        """The columns that each list fits, and the columns whose values in `batch` require some list."""
        candidates: list[list[int]] = [[] for _ in self.lists]
        required = []
        lookups = [CategoryIndex(categories) for categories in self.lists]
        for column, codes in self.ranges.items():
            gains = {index: 0 for index, categories in enumerate(self.lists) if codes.high < len(categories)}
            if batch and gains:
                strings = batch.encode_strings(data_columns[column])
                gains = {index: _count_gain(lookups[index], codes, strings) for index in gains}
            if best_gain := max([0, *gains.values()]):
                required.append(column)
            for index, gain in gains.items():
                if gain == best_gain:
                    candidates[index].append(column)
        return candidates, required


def _count_gain(lookup: CategoryIndex, codes: ColumnRange, strings: EncodedStrings) -> int:
    """The number of rows that hold one of the categories, less the number that hold a raw training value."""
    row_counts = np.bincount(strings.indices, minlength=len(strings.distinct))
    is_listed = lookup.find_indices(strings.distinct) < len(lookup.categories)
    is_raw = [codes.low <= _parse_number(text) <= codes.high for text in strings.distinct]
    return int(row_counts[is_listed].sum() - row_counts[is_raw].sum())


def _parse_number(text: str) -> float:
    """NaN for a string that a numeric column would not accept."""
    return BOOLEAN_VALUES.get(text.lower(), parse_float(text))


def _has_strings(categories: Sequence[str]) -> bool:
    return any(math.isnan(_parse_number(category)) for category in categories)


def _match_in_order(candidates: list[list[int]], required: list[int]) -> list[list[int]]:
    """Each list's candidates that occur in an increasing sequence of columns that includes all `required` ones.

    Empty if there is no such sequence.
    """
    reachable = _prune_forward(candidates, required)
    mirrored = [[-column for column in columns] for columns in reversed(reachable)]
    matches = _prune_forward(mirrored, sorted(-column for column in required))
    return [sorted(-column for column in columns) for columns in reversed(matches)] if all(matches) else []


def _prune_forward(candidates: list[list[int]], required: list[int]) -> list[list[int]]:
    """Keeps a candidate if one of the previous list precedes it with no `required` column between them."""
    pruned = []
    lowest_previous = {0: -math.inf}  # by the number of required columns up to it
    for columns in candidates:
        pruned.append([c for c in columns if lowest_previous.get(bisect_left(required, c), math.inf) < c])
        lowest_previous = {bisect_right(required, column): column for column in sorted(pruned[-1], reverse=True)}
    return pruned
