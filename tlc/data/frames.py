"""Tables that are already in memory: data frames, dicts of columns, arrays and lists of rows."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlc.data.columns import FORTRAN_EXPONENT, NUMERIC_NA_STRINGS, Batch, EncodedStrings, ParsedNumbers
from tlc.data.number_bases import SAMPLE_SIZE, detect_base, is_fixed_width, parse_integer
from tlc.model.features import NumberBase
from tlc.support.errors import InputError
from tlc.support.limits import check_value_count

NUMBER_KINDS = "biuf"


@dataclass(frozen=True)
class ArrayColumn:
    values: np.ndarray
    declared_dtype: Any = None  # the type in a data frame, which says more than that of `values`

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype if self.values.dtype.kind in NUMBER_KINDS else np.dtype(float)

    @property
    def is_real(self) -> bool:
        """Whether the column holds floats, even if they all are integral."""
        if self.values.dtype.kind == "O":
            return any(isinstance(value, float | np.floating) and not math.isnan(value) for value in self.values)
        return self.values.dtype.kind == "f" and not str(self.declared_dtype).lower().startswith(("int", "uint"))

    @property
    def is_categorical(self) -> bool:
        return str(self.declared_dtype).lower().startswith(("categor", "enum"))

    def parse_numbers(self, base: NumberBase = 10) -> ParsedNumbers:
        if self.values.dtype.kind in NUMBER_KINDS:
            return ParsedNumbers(np.ascontiguousarray(self.values, dtype=float), np.zeros(len(self.values), dtype=bool))
        if base != 10:
            numbers = [parse_integer(v, base) if isinstance(v, str) else parse_number(v) for v in self.values]
            return ParsedNumbers.from_list(numbers, base if any(isinstance(v, str) for v in self.values) else 10)
        if is_fixed_width(map(format_value, self.values[:SAMPLE_SIZE]), 2):
            detect_base(self.encode_strings(), None, "convert the column to integers, as with int(text, 2)")
        return ParsedNumbers.from_list(list(map(parse_number, self.values)))

    def encode_strings(self) -> EncodedStrings:
        if self.values.dtype.kind in NUMBER_KINDS:
            distinct, indices = np.unique(self.values, return_inverse=True)
            return EncodedStrings([format_value(value) for value in distinct], indices)
        indices_by_text: dict[str, int] = {}
        order = [indices_by_text.setdefault(format_value(value), len(indices_by_text)) for value in self.values]
        return EncodedStrings(list(indices_by_text), np.array(order, dtype=np.int64))


def format_value(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "" if math.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def parse_number(value: Any) -> float | None:
    if isinstance(value, bool | float | np.bool_ | np.floating):
        return float(value)
    text = format_value(value).strip().lower()
    if text in NUMERIC_NA_STRINGS:
        return math.nan
    try:
        if "x" in text or "b" in text:
            return parse_integer(text, 0)
        text = re.sub(FORTRAN_EXPONENT, r"e\1", text) if "d" in text else text
        return None if "_" in text else float(text)  # Python would read the code 1_2 as twelve
    except ValueError:
        return None


def has_names(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def is_sparse(data: Any) -> bool:
    return hasattr(data, "toarray")


def to_dense_array(values: Any) -> np.ndarray:
    if is_sparse(values):
        check_value_count(math.prod(values.shape))
        return values.toarray()
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError("the rows differ in length") from error
    if np.ma.is_masked(values):
        return np.array(values.tolist(), dtype=object)
    # A list that mixes numbers and text keeps each value's own type.
    return np.array(values, dtype=object) if array.dtype.kind == "U" else array


def make_batch(data: Any) -> Batch:
    """All the rows. Columns that have no names are called x0, x1 and so on."""
    if isinstance(data, Batch):
        return data
    if not has_names(data):
        matrix = to_dense_array(data)
        if matrix.ndim != 2:
            raise InputError(f"expected a table with a row per sample, got an array of shape {matrix.shape}")
        return Batch(
            [f"x{i}" for i in range(matrix.shape[1])], [ArrayColumn(values) for values in matrix.T], len(matrix)
        )
    if hasattr(data, "items"):
        named_values = list(data.items())
    else:
        named_values = [(name, data[name]) for name in getattr(data, "column_names", None) or data.columns]
    arrays = [np.atleast_1d(to_dense_array(values)) for _, values in named_values]
    size = len(arrays[0]) if arrays else len(data)
    for (name, _), values in zip(named_values, arrays, strict=True):
        if values.shape != (size,):
            raise InputError(f"column {name!r} has shape {values.shape}, expected ({size},)")
    columns = [
        ArrayColumn(array, getattr(values, "dtype", None))
        for array, (_, values) in zip(arrays, named_values, strict=True)
    ]
    return Batch([str(name) for name, _ in named_values], columns, size)
