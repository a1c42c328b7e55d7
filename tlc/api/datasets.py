"""Labelled rows from each kind of `Data`: a file, a data frame, or arrays with labels."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any, cast

import numpy as np

from tlc.api.arguments import ClassWeight, ColumnOptions, Columns, Data, DatasetArguments, Labels
from tlc.api.notes import warn_notes
from tlc.data.columns import Batch, find_columns
from tlc.data.dataset import Dataset, bin_targets
from tlc.data.dataset_builder import make_dataset, read_dataset
from tlc.data.frames import ArrayColumn, has_names, make_batch, to_dense_array
from tlc.data.labels import read_targets
from tlc.data.row_encoding import RowReader, make_feature_batch
from tlc.model.definition import Label, ModelDefinition, format_label
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError
from tlc.support.progress import show_progress


def load_dataset(arguments: DatasetArguments) -> Dataset:
    """Read the data set for a new model, and warn about its columns."""
    data, labels, label = arguments.data, arguments.labels, arguments.label
    _check_label_source(data, label, labels)
    if isinstance(data, str | PathLike):
        categorical, ignore, keep = (
            _resolve_column_names(arguments, name, None) for name in ("categorical", "ignore", "keep")
        )
        with show_progress("Reading the data"):
            dataset, notes = read_dataset(data, label, categorical, ignore, keep, arguments.task == "regression")
        warn_notes(notes)
        return apply_class_weights(dataset, arguments.class_weight)
    batch = make_batch(data)
    names = {name: _resolve_column_names(arguments, name, batch) for name in ("categorical", "ignore", "keep")}
    if has_names(data):
        ignored = find_columns(batch, names["ignore"])
        indices = [index for index in range(len(batch.names)) if index not in ignored]
        if labels is None:
            label_indices = indices[-1:] if label is None else find_columns(batch, [label])
            if not label_indices or label_indices[0] in ignored:
                raise InputError("no column is left to be the label")
            indices.remove(label_index := label_indices[0])
            label, labels = batch.names[label_index], cast(ArrayColumn, batch.columns[label_index]).values
        data = Batch([batch.names[i] for i in indices], [batch.columns[i] for i in indices], batch.size)
    elif labels is None or names["ignore"]:
        raise InputError("an array must hold the features alone: pass `labels`, and leave out `label` and `ignore`")
    options = arguments.convert_to(ColumnOptions, categorical=names["categorical"], keep=names["keep"])
    if arguments.task == "regression":
        return build_regression_dataset(
            data, _check_labels(labels, batch.size), options, label or get_label_name(labels)
        )
    classes, class_indices = np.unique(_check_labels(labels, batch.size), return_inverse=True)
    if classes.dtype.kind == "f" and len(classes) > batch.size // 2 and (classes % 1).any():
        counts = f"{len(classes):,} values in {batch.size:,} rows"
        raise InputError(f'the labels are measurements, not classes: {counts}; predict them with `task="regression"`')
    return build_dataset(data, classes, class_indices, options, label or get_label_name(labels))


def build_dataset(
    data: Any,
    classes: np.ndarray,
    class_indices: Ints,
    options: ColumnOptions,
    label: str | None,
    weights: Floats | None = None,
) -> Dataset:
    """Build a data set from rows in memory that hold the features alone. `label` names the class column."""
    batch = make_batch(data)
    categorical, keep = (_resolve_column_names(options, name, batch) for name in ("categorical", "keep"))
    labels = (value.item() if isinstance(value, np.generic) else value for value in classes.tolist())
    model_classes = tuple(value if isinstance(value, Label) else str(value) for value in labels)
    dataset = make_dataset(batch, model_classes, class_indices.astype(np.int64), categorical, keep)
    return apply_class_weights(replace(dataset, weights=weights, label=label), options.class_weight)


def build_regression_dataset(
    data: Any, labels: np.ndarray, options: ColumnOptions, label: str | None, weights: Floats | None = None
) -> Dataset:
    """As `build_dataset`, for the numbers `labels`."""
    targets = read_targets(Batch([label or "target"], [ArrayColumn(labels)], len(labels)), 0)
    bins = bin_targets(targets) if len(targets) else np.zeros(0, np.int64)
    return replace(build_dataset(data, np.empty(0), bins, options, label, weights), targets=targets)


def get_label_name(labels: Any) -> str | None:
    name = getattr(labels, "name", None)
    return name if isinstance(name, str) and name else None


def apply_class_weights(dataset: Dataset, class_weight: ClassWeight) -> Dataset:
    """Multiply each row's weight by that of its class."""
    if class_weight is None:
        return dataset
    if isinstance(class_weight, Mapping):
        labels = {format_label(label): label for label in dataset.classes}  # the command line gives strings
        class_weight = {labels.get(cast(str, key), key): weight for key, weight in class_weight.items()}
        if (unknown := set(class_weight) - set(dataset.classes)) and set(dataset.classes) - set(class_weight):
            raise InputError(f"`class_weight` names {unknown.pop()!r}, which is not one of the classes")
        factors = np.array([class_weight.get(label, 1) for label in dataset.classes], dtype=float)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise InputError("class weights must be finite and not negative")
    else:
        totals = np.bincount(dataset.labels, dataset.weights, len(dataset.classes))
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    return replace(dataset, weights=factors[dataset.labels] * (1 if dataset.weights is None else dataset.weights))


def open_rows(model: ModelDefinition, data: Data, label: str | None, labels: Labels | None) -> RowReader:
    """Return a reader of `data` in the features and classes of `model`."""
    _check_label_source(data, label, labels)
    if isinstance(data, str | PathLike):
        return RowReader(model, data, label)
    batch = make_feature_batch(model.features, data, model.origin)
    if labels is not None:
        label = "_" + max(batch.names, key=len, default="") + "_labels"  # longer than any column's name
        column = ArrayColumn(_check_labels(labels, batch.size))
        batch = Batch([*batch.names, label], [*batch.columns, column], batch.size)
    return RowReader(model, batch, label)


def read_dataset_for_model(model: ModelDefinition, data: Data, label: str | None, labels: Labels | None) -> Dataset:
    """Read labelled rows in the features and classes of `model`, and warn about values that it was not made for."""
    reader = open_rows(model, data, label, labels)
    rows, class_indices = reader.read_labelled_rows()
    if class_indices is None:
        column = model.label or "class"
        raise InputError(f"{reader.source} has no column {column!r}: name the class column with `label`")
    warn_notes(reader.format_warnings())
    return Dataset(model.features, model.classes, rows, class_indices)


def _check_label_source(data: Data, label: str | None, labels: Labels | None) -> None:
    if labels is not None and (label is not None or isinstance(data, str | PathLike)):
        raise InputError("`labels` is for rows in memory that have no class column; otherwise name it with `label`")


def _check_labels(labels: Labels, row_count: int) -> np.ndarray:
    array = to_dense_array(labels)
    if array.shape != (row_count,):
        raise InputError(f"the labels must have shape ({row_count},), got {array.shape}")
    if "" in (strings := ArrayColumn(array).encode_strings()).distinct:
        raise InputError(f"the label of row {np.argmax(strings.indices == strings.distinct.index('')) + 1} is missing")
    if array.dtype == object and len({isinstance(label, str) for label in array}) > 1:
        raise InputError("the labels must be all strings or all numbers")
    return array


def _resolve_column_names(options: ColumnOptions, option_name: str, batch: Batch | None) -> list[str]:
    """Return the names of the columns that an option lists. Rows in memory (`batch`) also allow indices."""
    columns: Columns = getattr(options, option_name)
    names = batch.names if batch else []
    if columns is None:
        return []
    if isinstance(columns, str) or not all(
        isinstance(column, str) or (isinstance(column, Integral) and 0 <= column < len(names)) for column in columns
    ):
        indices = f" or indices of the {len(names)} columns" if batch else ""
        raise InputError(f"`{option_name}` must list names{indices}, got {columns!r}")
    return [column if isinstance(column, str) else names[column] for column in columns]
