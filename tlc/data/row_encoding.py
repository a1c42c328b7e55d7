"""Encodes a user's table as the row matrix of a model's features, and counts the values that it does not cover."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np

from tlc.data.category_index import CategoryIndex, parse_float
from tlc.data.columns import NA_STRINGS, Batch, SchemaHint, find_columns
from tlc.data.frames import has_names, is_sparse, make_batch
from tlc.model.definition import ModelDefinition, Origin, format_label
from tlc.model.features import CategoryFeature, Feature, NumberFeature
from tlc.support.arrays import Bools, Floats
from tlc.support.errors import InputError
from tlc.support.escaping import escape_csv_fields
from tlc.support.messages import format_count, format_list, quote_value
from tlc.support.name_matching import NameIndex, make_value_key

WARNING_MESSAGES = {  # by JSON key
    "clamped": "had a value outside the model's range, where it may be clamped",
    "unseen": "had a category that the model has not seen",
    "empty": "had a missing value where the model expects none, read as an unseen category",
}
MISSING_VALUE_ERROR = "the value is missing ({value}), and the model has no code for a missing value in this column"
MAX_LISTED_COLUMNS = 5
BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}

type RowSource = str | PathLike[str] | Batch
type EncodedColumn = tuple[Floats, dict[str, Bools]]  # the values, and a mask of rows for each kind of warning


class RowEncoder:
    def __init__(self, features: Sequence[Feature], is_imported: bool = False) -> None:
        self.features, self.is_imported, self.row_count = features, is_imported, 0
        self._row_counts = dict.fromkeys(WARNING_MESSAGES, 0)
        self._column_counts = {kind: Counter[str]() for kind in WARNING_MESSAGES}
        self._categories = {f.name: CategoryIndex(f.categories) for f in features if isinstance(f, CategoryFeature)}

    def encode_batch(self, batch: Batch, columns: Sequence[int] | None = None) -> Floats:
        """Return the row matrix of `batch`. `columns` gives each feature's column; by default they match by name."""
        if columns is None:
            columns = find_columns(batch, [feature.name for feature in self.features])
        rows = np.empty((batch.size, len(self.features)), order="F")
        row_masks = {kind: np.zeros(batch.size, dtype=bool) for kind in WARNING_MESSAGES}
        for index, (feature, column) in enumerate(zip(self.features, columns, strict=True)):
            if isinstance(feature, NumberFeature):
                rows[:, index], warning_masks = _encode_numbers(feature, batch, column)
            else:
                rows[:, index], warning_masks = self._encode_categories(feature, batch, column)
            for kind, mask in warning_masks.items():
                if count := int(np.count_nonzero(mask)):
                    self._column_counts[kind][feature.name] += count
                    row_masks[kind] |= mask
        for kind, mask in row_masks.items():
            self._row_counts[kind] += int(np.count_nonzero(mask))
        self.row_count += batch.size
        return rows

    def get_counts(self) -> dict[str, Any]:
        """Return the number of rows so far and, for each kind of warning, its counts of rows and by column."""
        by_kind = self._column_counts.items()
        return {"rows": self.row_count} | {k: {"rows": self._row_counts[k], "columns": dict(c)} for k, c in by_kind}

    def format_warnings(self) -> list[str]:
        messages = []
        for kind, counts in self._column_counts.items():
            parts = [f"{count:,} in {quote_value(name)}" for name, count in counts.most_common(MAX_LISTED_COLUMNS)]
            if len(counts) > MAX_LISTED_COLUMNS:
                parts.append(f"and in {format_count(len(counts) - MAX_LISTED_COLUMNS, 'more column')}")
            if parts:
                fraction = f"{self._row_counts[kind]:,} of {format_count(self.row_count, 'row')}"
                messages.append(f"{fraction} {WARNING_MESSAGES[kind]} ({', '.join(parts)})")
        return messages

    def _encode_categories(self, feature: CategoryFeature, batch: Batch, column: int) -> EncodedColumn:
        strings, category_index = batch.encode_strings(column), self._categories[feature.name]
        indices = category_index.find_indices(strings.distinct).astype(float)[strings.indices]
        is_unknown = indices == len(feature.categories)
        is_missing = is_unknown & strings.map_values(lambda text: text.strip() in NA_STRINGS, bool)
        is_unseen, cause = is_unknown & ~is_missing, "{value} is not one of the model's categories"
        if batch.encoding_warning and not all(map(str.isascii, feature.categories)):
            is_non_ascii = ~strings.map_values(str.isascii, bool)
            if is_non_ascii.any() and is_unseen[is_non_ascii].all():
                raise batch.make_value_error(is_non_ascii, column, f"{cause}; {batch.encoding_warning}")
        if not feature.unknown:
            batch.reject_values(is_unseen, column, cause)
            batch.reject_values(is_missing & (not feature.missing), column, MISSING_VALUE_ERROR)
        if self.is_imported and is_unseen.any() and category_index.has_integer_codes:
            # XGBoost and LightGBM truncate a fractional code, so it must not count as an unseen category.
            is_invalid = is_unseen & ~strings.map_values(lambda text: parse_float(text).is_integer(), bool)
            batch.reject_values(is_invalid, column, "{value} is not an integer, but the model's categories are")
        if feature.missing:
            return np.where(is_missing, np.nan, indices), {"unseen": is_unseen}
        return indices, {"unseen": is_unseen, "empty": is_missing}


def _encode_numbers(feature: NumberFeature, batch: Batch, column: int) -> EncodedColumn:
    values, is_invalid, base = batch.parse_numbers(column, feature.number_base)
    if is_invalid.any():
        strings = batch.encode_strings(column)
        booleans = strings.map_values(lambda text: BOOLEAN_VALUES.get(make_value_key(text), math.nan), float)
        values, notation = np.where(is_invalid, booleans, values), "" if base == 10 else f" in base {base}"
        batch.reject_values(is_invalid & np.isnan(booleans), column, "{value} is not a number" + notation)
    if not feature.missing:
        batch.reject_values(np.isnan(values), column, MISSING_VALUE_ERROR)
    if feature.integer:
        batch.reject_values(np.floor(values) < values, column, "{value} is a fraction, but the feature is an integer")
    low, high = feature.observed_range
    is_clamped = (values < low) | (values > high)
    if feature.number_base == 2 != base and is_clamped.any():  # as after pandas.read_csv
        digits = "".join(batch.encode_strings(column).distinct)
        cause = "{value} looks like a bit string that was parsed as decimal; pass the column as strings"
        batch.reject_values(is_clamped & (set(digits) <= {"0", "1"}), column, cause)
    return values, {"clamped": is_clamped}


def _read_batches(source: RowSource, features: Sequence[Feature], label: str | None) -> Iterator[Batch]:
    if isinstance(source, Batch):
        return iter([source])
    from tlc.data.reader import read_batches  # imports pyarrow, which rows in memory do not need

    return read_batches(source, SchemaHint([f.name for f in features], all(f.missing for f in features), label))


def _check_sparse(origin: Origin, data: Any) -> None:
    """tlc reads an absent entry as 0, and XGBoost as a missing value."""
    if origin.sparse_rows == "refused":
        raise InputError(
            "XGBoost reads an absent entry of a sparse matrix as missing, but this model was imported for dense rows; "
            "import it with the sparse matrix as `data`, or give dense rows"
        )
    if origin.sparse_rows == "no_stored_zeros" and data.count_nonzero() < data.nnz:
        raise InputError("XGBoost tells a stored 0 from an absent entry, and tlc cannot; call eliminate_zeros() first")


def make_feature_batch(features: Sequence[Feature], data: Any, origin: Origin | None) -> Batch:
    """Return rows in memory as a batch. Unnamed columns take the names of `features`, by position."""
    if origin and is_sparse(data):
        _check_sparse(origin, data)
    batch, names = make_batch(data), [feature.name for feature in features]
    is_numbered = list(batch.names) == [str(column) for column in range(len(batch.names))]  # pandas' default
    if has_names(data) and not (is_numbered and set(names) - set(batch.names)):
        return batch
    if len(batch.names) != len(names):
        raise InputError(f"the model takes {format_count(len(names), 'column')}, but the rows have {len(batch.names)}")
    return Batch(names, batch.columns, batch.size)


def encode_rows(
    features: Sequence[Feature], data: Any, origin: Origin | None = None, label: str | None = None
) -> Floats:
    """Return the row matrix of a data file, data frame or dict (matched by name) or of an array (by position)."""
    encoder = RowEncoder(features, origin is not None)
    source = data if isinstance(data, str | PathLike) else make_feature_batch(features, data, origin)
    rows = np.concatenate([encoder.encode_batch(batch) for batch in _read_batches(source, features, label)])
    for note in encoder.format_warnings():
        warnings.warn(note, stacklevel=3)
    return rows


class RowReader:
    """Streams a data file as row matrices, with each row's index into `model.classes` if the file has labels.

    For a regressor, the labels are the targets, and NaN where one is not a number.
    """

    def __init__(self, model: ModelDefinition, data: RowSource, label: str | None = None) -> None:
        self.model, self.data, self.label = model, data, label
        self.source = "the data" if isinstance(data, Batch) else str(data)
        self._encoder, self._unknown_label_count = RowEncoder(model.features), 0
        self._classes = NameIndex(class_names := [format_label(label) for label in model.classes])
        self._escaped_classes = {name: index for index, name in enumerate(escape_csv_fields(class_names))}

    def __iter__(self) -> Iterator[tuple[Floats, np.ndarray | None]]:
        self._encoder = RowEncoder(self.model.features, self.model.origin is not None)
        self._unknown_label_count = 0
        for batch in _read_batches(self.data, self.model.features, self.model.label):
            rows, labels = self._encoder.encode_batch(batch), self._encode_labels(batch)
            if labels is not None:
                is_unknown = ~np.isfinite(labels) if self.model.value_output else labels < 0
                self._unknown_label_count += int(np.count_nonzero(is_unknown))
            if batch.size:
                yield rows, labels

    def read_labelled_rows(self) -> tuple[Floats, np.ndarray | None]:
        """Return all rows and their class indices. Raises `InputError` for a label that the model lacks."""
        if not (batches := list(self)):
            raise InputError(f"{self.source} has no rows")
        rows, parts = np.concatenate([rows for rows, _ in batches]), [part for _, part in batches if part is not None]
        labels = np.concatenate(parts) if parts else None
        if labels is not None and self._unknown_label_count:
            if self.model.value_output:
                row = np.isfinite(labels).argmin() + 1
                raise InputError(f"{self.source}, data row {row}: the target is not a finite number")
            classes = format_list([format_label(label) for label in self.model.classes])
            raise InputError(
                f"{self.source}, data row {labels.argmin() + 1}: the label is none of the model's classes, {classes}; "
                "a new class needs `tlc train`, and `classes` names those of an imported model"
            )
        return rows, labels

    def _encode_labels(self, batch: Batch) -> np.ndarray | None:
        """Return each row's class index, or -1 for a label that the model lacks; None without a label column."""
        if self.label is not None:
            columns = find_columns(batch, [self.label])
        else:
            names = NameIndex(batch.names, names=True)
            features = find_columns(batch, [feature.name for feature in self.model.features])
            default = "target" if self.model.value_output else "class"
            matches = [column for name in (self.model.label, default) if name for column in names.find_all(name)]
            columns = [column for column in matches if column not in features]
        if not columns:
            return None
        if self.model.value_output:
            return np.array(batch.parse_numbers(columns[0]).values)
        return batch.encode_strings(columns[0]).map_values(
            lambda text: self._escaped_classes.get(text, self._classes.find_unique(text, -1)), np.int64
        )

    def get_counts(self) -> dict[str, Any]:
        return self._encoder.get_counts()

    def format_warnings(self) -> list[str]:
        return self._encoder.format_warnings()

    def format_label_warnings(self) -> list[str]:
        """Return warnings that matter only where accuracy is reported."""
        if not self._unknown_label_count:
            return []
        rows = format_count(self._unknown_label_count, "row")
        if self.model.value_output:
            return [f"{rows} had a target that is not a finite number, which RMSE and R² leave out"]
        return [f"{rows} had a label that is none of the model's classes, which counts as a misclassification"]
