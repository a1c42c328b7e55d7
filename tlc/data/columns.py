"""Columns and batches from any source, the spellings of a missing value, and column lookup."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tlc.model.features import NumberBase
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.errors import InputError
from tlc.support.messages import format_list, quote_value
from tlc.support.name_matching import NameIndex

NA_STRINGS = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NULL", "null", "\\N"])
# Among words these may be real categories ("none", "Na"), but among numbers they can only mean no value.
NUMERIC_NA_STRINGS = frozenset(
    [*map(str.lower, NA_STRINGS), "none", "nil", "missing", "n.a.", "-nan", ".", "--", *"-\N{EN DASH}\N{EM DASH}"]
)
LABEL_NAMES = ("class", "label", "labels", "target", "y")
FORTRAN_EXPONENT = r"[dD]([+-]\d+)"  # without the sign, 1d2 is more likely a code


class ParsedNumbers(NamedTuple):
    values: Floats  # NaN where a value is missing or invalid
    is_invalid: Bools  # where a value is neither a number nor missing
    base: NumberBase = 10

    @classmethod
    def from_list(cls, numbers: list[float | None], base: NumberBase = 10) -> ParsedNumbers:
        """None in `numbers` is an invalid value."""
        return cls(np.array(numbers, dtype=float), np.array([number is None for number in numbers], dtype=bool), base)


class EncodedStrings(NamedTuple):
    distinct: list[str]
    indices: Ints  # of each row's value in `distinct`

    def map_values(self, function: Callable[[str], Any], dtype: type) -> np.ndarray:
        """Return `function` of each row's value, calling it once for each distinct value."""
        return np.array(list(map(function, self.distinct)), dtype=dtype)[self.indices]


class Column(Protocol):
    @property
    def dtype(self) -> np.dtype:
        """The NumPy type of the column's numbers."""

    def parse_numbers(self, base: NumberBase) -> ParsedNumbers:
        """`base` applies to strings of digits, unless the file's options give another."""

    def encode_strings(self) -> EncodedStrings: ...


class SchemaHint(NamedTuple):
    """The columns that a model expects in a file."""

    names: Sequence[str] = ()  # these distinguish the header from any title above it
    allows_all_missing: bool = False  # whether all of these columns may be missing in one row
    label: str | None = None


class ValueParseError(Exception):
    """An error in one value of a column. The batch adds its location."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row, self.cause = row, cause


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table."""

    names: Sequence[str]
    columns: Sequence[Column]
    size: int
    source: str = ""
    row_offset: int = 0
    line_numbers: Ints | None = None  # where each row starts, in a text file
    notes: Sequence[str] = ()  # on how the file was read
    encoding_warning: str = ""  # why a string that is not ASCII may have been misread
    has_header: bool = True  # False if a file's column names are generated

    def parse_numbers(self, column: int, base: NumberBase = 10) -> ParsedNumbers:
        try:
            return self.columns[column].parse_numbers(base)
        except ValueParseError as error:
            raise self.make_value_error(error.row, column, error.cause) from None

    def encode_strings(self, column: int) -> EncodedStrings:
        return self.columns[column].encode_strings()

    def make_error(self, cause: str) -> InputError:
        return InputError(f"{self.source}: {cause}" if self.source else cause)

    def reject_values(self, is_invalid: Bools, column: int, cause: str) -> None:
        if is_invalid.any():
            raise self.make_value_error(is_invalid, column, cause)

    def make_value_error(self, rows: int | Bools, column: int, cause: str) -> InputError:
        """The error for one row, or the first that a mask selects. Its value replaces `{value}` in `cause`."""
        row = rows if isinstance(rows, int) else int(rows.argmax())
        line = "" if self.line_numbers is None else f" (line {self.line_numbers[row]})"
        strings = self.encode_strings(column)
        cause = cause.replace("{value}", quote_value(strings.distinct[strings.indices[row]]), 1)
        return self.make_error(
            f"row {self.row_offset + row + 1}{line}, column {quote_value(self.names[column])}: {cause}"
        )


def generate_names(width: int, hint: SchemaHint, by_position: bool) -> list[str]:
    """Name `width` unnamed columns x0, x1, ..., or after the features in `hint` if there is one for each."""
    is_generated = all(re.fullmatch(r"x\d+", name) for name in hint.names)
    if len(hint.names) == width and (by_position or is_generated):
        return list(hint.names)
    # Features that a header named x1, x2, ... would otherwise be read one column to the right.
    if hint.names and not (is_generated and ("x0" in hint.names or re.fullmatch(r"x\d+", hint.label or ""))):
        raise InputError(
            f"no header names the features {format_list(hint.names)}; add one, or give exactly those "
            f"{len(hint.names)} columns in order (the file has {width}), for a text file with `header_line=0`"
        )
    return [f"x{column}" for column in range(width)]


def find_columns(batch: Batch, names: Sequence[str]) -> list[int]:
    """The index of each named column."""
    name_index = NameIndex(batch.names, names=True)
    matches = [name_index.find_all(name) for name in names]
    owners: dict[int, str] = {}
    absent = []
    exact_names = set(batch.names)  # an exact match takes precedence
    for name, candidates in sorted(zip(names, matches, strict=True), key=lambda pair: pair[0] not in exact_names):
        if len(candidates) > 1:
            raise batch.make_error(
                f"columns {candidates[0] + 1} and {candidates[1] + 1} are both named {quote_value(name)}; rename one"
            )
        if not candidates or owners.setdefault(candidates[0], name) != name:
            absent.append(name)
    if absent:
        warning = f"; {batch.encoding_warning}" if batch.encoding_warning and not "".join(batch.names).isascii() else ""
        raise batch.make_error(
            f"no column named {format_list(absent)}; the columns are {format_list(batch.names)}{warning}"
        )
    return [candidates[0] for candidates in matches]
