"""Derives the names, ranges and categories of a source's columns from sample data and declared ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from tlc.data.columns import Batch, EncodedStrings, find_columns
from tlc.data.frames import has_names, is_sparse, make_batch
from tlc.data.row_encoding import RowEncoder
from tlc.importers.label_column import count_open_columns, find_label_column, find_positional_columns
from tlc.importers.source import InputContainer, SourceModel
from tlc.importers.thresholds import MAX_INTEGER
from tlc.model.definition import Label
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.messages import format_count, format_list, quote_value
from tlc.support.name_matching import NameIndex

MAX_FLOAT32_INTEGER = 2**24  # float32 represents every integer up to this

Bounds = tuple[float, float]
Ranges = Bounds | Mapping[str | None, Bounds]  # the key None applies to all other columns


class ValueRange(NamedTuple):
    low: float
    high: float
    is_integer: bool
    has_missing: bool
    is_declared: bool


@dataclass(frozen=True)
class ColumnInfo:
    names: Sequence[str]
    value_ranges: dict[int, ValueRange]
    rows: Floats | None
    label: str | None
    data_indices: Sequence[int]  # of the model's columns in the data
    container: InputContainer
    categories: Mapping[int, Sequence[str]]
    labels: EncodedStrings | None


def make_category_feature(source: SourceModel, column: int, name: str) -> CategoryFeature:
    return CategoryFeature(
        name, tuple(source.categories[column]), source.allows_missing(column), column not in source.closed_columns
    )


def read_columns(
    source: SourceModel, data: Any, ranges: Ranges | None, label: str | None, classes: Sequence[Label]
) -> ColumnInfo:
    names = source.feature_names or [f"x{column}" for column in range(source.column_count)]
    if len(names) != source.column_count:
        raise InputError(
            f"the model has {format_count(len(names), 'name')} for {format_count(source.column_count, 'column')}"
        )
    batch, rows, labels, value_ranges, container = None, None, None, {}, InputContainer()
    data_indices: Sequence[int] = ()
    if data is not None:
        batch, is_named = read_batch(data)
        if source.has_open_width:
            source = replace(source, column_count=count_open_columns(batch, source, label, classes, is_named))
            names = [f"x{column}" for column in range(source.column_count)]
        if is_named and (source.feature_names or (batch.has_header and set(names) <= set(batch.names))):
            data_indices = find_columns(batch, names)
            label = find_label_column(batch, data_indices, label, classes)
        else:
            data_indices, label = find_positional_columns(batch, source, label if is_named else None, classes, is_named)
            names = [batch.names[column] for column in data_indices]
    if source.assign_categories:
        assigned = source.assign_categories(names, batch, data_indices)
        source = replace(source, categories={**source.categories, **assigned})
    if batch is not None:
        labels = None if label is None else batch.encode_strings(batch.names.index(label))
        features = [
            make_category_feature(source, column, name)
            if column in source.categories
            else NumberFeature.from_float_encoding(name, "float64", source.allows_missing(column))
            for column, name in enumerate(names)
        ]
        rows = RowEncoder(features, is_imported=True).encode_batch(batch, data_indices)
        value_ranges = {
            column: value_range for column, values in enumerate(rows.T) if (value_range := _measure_range(values))
        }
        dtype = np.result_type(*{batch.columns[column].dtype for column in data_indices})
        has_large_integers = not is_named and dtype.kind in "iu" and np.abs(rows).max() > MAX_FLOAT32_INTEGER
        container = InputContainer(bool(dtype == np.float32), is_sparse(data), bool(has_large_integers))
    for column, bounds in _resolve_ranges(names, ranges).items():
        has_missing = source.allows_missing(column) and (rows is None or bool(np.isnan(rows[:, column]).any()))
        value_ranges[column] = _make_declared_range(bounds, has_missing, names[column])
    return ColumnInfo(names, value_ranges, rows, label, data_indices, container, source.categories, labels)


def read_batch(data: Any) -> tuple[Batch, bool]:
    """Returns the batch, and whether its columns have names."""
    if isinstance(data, str | PathLike):
        from tlc.data.reader import read_table  # rows in memory need no file reader

        batch, is_named = read_table(data), True
    else:
        batch, is_named = make_batch(data), has_names(data)
    if not batch.size:
        raise InputError("the data has no rows")
    return batch, is_named


def _measure_range(values: Floats) -> ValueRange | None:
    numbers = values[np.isfinite(values)]
    if not len(numbers):
        return None
    is_integer = not np.isinf(values).any() and not (numbers % 1).any() and np.abs(numbers).max() < MAX_INTEGER
    return ValueRange(float(numbers.min()), float(numbers.max()), bool(is_integer), bool(np.isnan(values).any()), False)


def _resolve_ranges(names: Sequence[str], ranges: Ranges | None) -> dict[int, Bounds]:
    ranges_by_name = ranges if isinstance(ranges, Mapping) else {} if ranges is None else {None: ranges}
    bounds = dict.fromkeys(range(len(names)), ranges_by_name[None]) if None in ranges_by_name else {}
    name_index = NameIndex(names, names=True)
    for name, pair in ranges_by_name.items():
        if name is not None:
            if (column := name_index.find_unique(str(name), -1)) < 0:
                raise InputError(
                    f"a range is given for {quote_value(str(name))}, but the columns are {format_list(names)}"
                )
            bounds[column] = pair
    return bounds


def _make_declared_range(bounds: Bounds, has_missing: bool, name: str) -> ValueRange:
    is_pair = np.shape(bounds) == (2,) and all(isinstance(end, Real) for end in bounds)
    if not is_pair or not -math.inf < bounds[0] <= bounds[1] < math.inf:
        raise InputError(
            f"the range of {quote_value(name)} must be two finite numbers, the lower first, got {bounds!r}"
        )
    is_integer = all(isinstance(end, Integral) and abs(int(end)) < MAX_INTEGER for end in bounds)
    return ValueRange(float(bounds[0]), float(bounds[1]), is_integer, has_missing, True)
