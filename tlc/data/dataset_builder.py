"""Builds a `Dataset` from a data file, a data frame or an array."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from tlc.data.column_inference import infer_column
from tlc.data.columns import Batch, find_columns
from tlc.data.dataset import Dataset, bin_targets
from tlc.data.frames import make_batch
from tlc.data.id_columns import find_identifiers
from tlc.data.labels import read_labels, read_targets, select_label_column
from tlc.data.sentinels import exclude_sentinels
from tlc.model.definition import Label
from tlc.model.features import CategoryFeature, Feature
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError
from tlc.support.messages import format_count, quote_value


def read_dataset(
    source: str | PathLike[str],
    label: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    is_regression: bool = False,
) -> tuple[Dataset, list[str]]:
    """Return the data set in the file `source` ("-" is standard input), and notes on how its columns were read.

    The other parameters name columns: the class column (by default the last), those whose numbers are categories,
    those to drop, and those to use although they look like identifiers. Raises `InputError` if the file is ambiguous.
    """
    from tlc.data.reader import read_table, release_memory  # imports pyarrow, which rows in memory do not need

    batch = read_table(source)
    columns = _select_columns(batch, ignore)
    label_column = select_label_column(batch, columns, label)
    targets = read_targets(batch, label_column) if is_regression else None
    classes, labels, label_notes = (
        read_labels(batch, label_column, label is not None) if targets is None else ((), bin_targets(targets), [])
    )
    table = _FeatureTable(batch, [column for column in columns if column != label_column], categorical, keep)
    notes = [*batch.notes, *_describe_unnamed_columns(batch), *label_notes]
    label, error_prefix = batch.names[label_column], batch.source
    del batch
    release_memory()
    dataset = Dataset(table.features, classes, table.rows, labels, label=label, targets=targets)
    table.drop_identifiers(dataset, "give `ignore=[{name}]`")
    notes += table.notes
    if not (used := [index for index in range(len(table.features)) if index not in table.dropped]):
        raise InputError("; ".join([f"{error_prefix}: there is no column to learn {quote_value(label)} from", *notes]))
    if table.dropped:
        dataset = replace(dataset, features=tuple(table.features[index] for index in used), rows=table.rows.T[used].T)
    dataset, sentinel_notes = exclude_sentinels(dataset)
    return dataset, notes + sentinel_notes


def make_dataset(
    data: Any, classes: tuple[Label, ...], labels: Ints, categorical: Sequence[str] = (), keep: Sequence[str] = ()
) -> Dataset:
    """Return the data set of a data frame or an array. Notes become warnings, and a dropped column a constant."""
    table = _FeatureTable.from_memory(data, categorical, keep)
    table.drop_identifiers(dataset := Dataset(table.features, classes, table.rows, labels), "drop it")
    dataset, sentinel_notes = exclude_sentinels(dataset)
    for note in table.notes + sentinel_notes:
        warnings.warn(note, stacklevel=3)
    return dataset


def infer_features_and_rows(
    data: Any, categorical: Sequence[str] = (), keep: Collection[str] = ()
) -> tuple[tuple[Feature, ...], Floats]:
    """As `make_dataset`, for rows without labels."""
    table = _FeatureTable.from_memory(data, categorical, list(keep))
    for note in table.notes:
        warnings.warn(note, stacklevel=4)
    return table.features, table.rows


class _FeatureTable:
    """The features and row matrix of `columns`. A dropped feature is made constant, so that indices stay valid."""

    def __init__(self, batch: Batch, columns: list[int], categorical: Sequence[str], keep: Sequence[str]) -> None:
        categorical_columns, kept_columns = set(find_columns(batch, categorical)), set(find_columns(batch, keep))
        if unusable := kept_columns - set(columns):
            name = quote_value(batch.names[min(unusable)])
            raise batch.make_error(f"`keep` names {name}, which is the label or is ignored")
        self.rows = np.empty((batch.size, len(columns)), order="F")
        self.declared = {i for i, column in enumerate(columns) if column in categorical_columns | kept_columns}
        self.notes, self.dropped, features = list[str](), set[int](), []
        for index, column in enumerate(columns):
            inferred = infer_column(batch, column, column in categorical_columns, column in kept_columns)
            features.append(inferred.feature)
            self.rows[:, index] = inferred.values
            if inferred.drop_reason:
                self._drop_feature(index, inferred.feature, inferred.drop_reason)
            elif inferred.note:
                self.notes.append(f"column {quote_value(inferred.feature.name)} {inferred.note}")
        self.features = tuple(features)

    @classmethod
    def from_memory(cls, data: Any, categorical: Sequence[str], keep: Sequence[str]) -> _FeatureTable:
        batch = make_batch(data)
        if not (columns := _select_columns(batch, ignore=())) or not batch.size:
            row_count, column_count = format_count(batch.size, "row"), format_count(len(columns), "column")
            raise InputError(f"cannot learn from {row_count} of {column_count}")
        return cls(batch, columns, categorical, keep)

    def drop_identifiers(self, dataset: Dataset, drop_hint: str) -> None:
        if len(self.features) - len(self.dropped) > 1:  # a sole feature is meant to be used
            for index, reason in find_identifiers(dataset, self.declared | self.dropped, drop_hint).items():
                self._drop_feature(index, self.features[index], reason)

    def _drop_feature(self, index: int, feature: Feature, reason: str) -> None:
        self.rows[:, index] = 0 if isinstance(feature, CategoryFeature) else feature.low
        self.dropped.add(index)
        self.notes.append(f"column {quote_value(feature.name)} is left out: {reason}; `keep` keeps it")


def _select_columns(batch: Batch, ignore: Sequence[str]) -> list[int]:
    """Return the columns that have a name and are not in `ignore`."""
    ignored = set(find_columns(batch, ignore))
    columns = [column for column, name in enumerate(batch.names) if name and column not in ignored]
    find_columns(batch, [batch.names[column] for column in columns])  # raises on a duplicate name
    return columns


def _describe_unnamed_columns(batch: Batch) -> list[str]:
    return [
        f"column {column + 1} is left out: it has no name" + ("" if column else ", like a saved row index")
        for column, name in enumerate(batch.names)
        if not name and any(text.strip() for text in batch.encode_strings(column).distinct)
    ]
