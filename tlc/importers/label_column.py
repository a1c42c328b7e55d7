"""Detects the label column of a dataset, and so the feature columns of a model without feature names."""

from collections.abc import Sequence
from itertools import count

from tlc.data.column_inference import detect_id_column
from tlc.data.columns import Batch, find_columns
from tlc.data.row_encoding import BOOLEAN_VALUES
from tlc.importers.source import SourceModel
from tlc.model.definition import Label, format_label
from tlc.support.messages import format_count, format_list
from tlc.support.name_matching import NameIndex, make_name_key, make_value_key

DEFINITE_LABEL_NAMES = ("label", "labels", "target")
LIKELY_LABEL_NAMES = ("class", "y")  # these are also common feature names
HINT = "name the label column with `label`, or give only the model's columns"


def has_label_name(name: str | None) -> bool:
    return make_name_key(name or "") in (*DEFINITE_LABEL_NAMES, *LIKELY_LABEL_NAMES)


def find_label_column(batch: Batch, features: Sequence[int], label: str | None, classes: Sequence[Label]) -> str | None:
    """The name of the label among the columns not in `features`, or None if it is absent or ambiguous."""
    if label is not None:
        return batch.names[find_columns(batch, [label])[0]]
    others = [column for column, name in enumerate(batch.names) if name and column not in features]
    candidates = [column for column in others if _has_few_values(batch, column, classes)]
    labels = _filter_by_name(batch, others, classes) or _filter_by_classes(batch, candidates, classes) or candidates
    return batch.names[labels[0]] if len(labels) == 1 else None


def find_positional_columns(
    batch: Batch, source: SourceModel, label: str | None, classes: Sequence[Label], is_named: bool
) -> tuple[list[int], str | None]:
    """The feature indices and the label's name. Ambiguity is an error, since a wrong guess would shift the columns."""
    columns = [column for column, name in enumerate(batch.names) if name]
    expected = f"the model takes {format_count(source.column_count, 'column')} in order"
    labels = [] if label is None else find_columns(batch, [label])
    if is_named and not labels and len(columns) > source.column_count:
        labels = _filter_by_name(batch, columns, classes)
    elif is_named and not labels:  # a label may hide that a feature is absent
        labels = [
            c
            for c in columns
            if make_name_key(batch.names[c]) in DEFINITE_LABEL_NAMES and _has_few_values(batch, c, classes)
        ]
    if is_named and len(columns) - len(labels) > source.column_count:
        columns = [column for column in columns if column in labels or not _is_row_index(batch, column)]
        if not labels and len(columns) - source.column_count in (0, 1):
            labels = _filter_by_values(batch, columns, source, classes)
            if len(columns) > source.column_count and not labels:
                raise batch.make_error(f"{expected}, and none of the {len(columns)} columns is a label; {HINT}")
    if len(labels) > 1:
        raise batch.make_error(f"{expected}, and any of {_format_names(batch, labels)} may be the label; {HINT}")
    columns = [column for column in columns if column not in labels]
    if len(columns) != source.column_count:
        suffix = f" besides {_format_names(batch, labels)}, which seems to be the label; {HINT}" if labels else ""
        raise batch.make_error(f"{expected}, but there are {len(columns)}{suffix}")
    return columns, batch.names[labels[0]] if labels else None


def count_open_columns(
    batch: Batch, source: SourceModel, label: str | None, classes: Sequence[Label], is_named: bool
) -> int:
    """The feature count of a model whose input width is open, so that no count can confirm a guess at the label."""
    columns = [column for column, name in enumerate(batch.names) if name]
    if (numbered_count := next(index for index in count() if f"x{index}" not in batch.names)) >= source.column_count:
        return numbered_count
    if is_named:
        labels = find_columns(batch, [label]) if label else _filter_by_name(batch, columns, classes)
        labels = labels or [column for column in columns if has_strings(batch, column)]
        columns = [column for column in columns if column not in labels and not _is_row_index(batch, column)]
        candidates = [column for column in columns if _has_few_values(batch, column, classes)]
        if candidates and not labels and len(columns) > source.column_count:
            raise batch.make_error(
                f"the model's width is open, and {_format_names(batch, candidates)} may be the label; {HINT}"
            )
    return max(len(columns), source.column_count)


def _format_names(batch: Batch, columns: Sequence[int]) -> str:
    return format_list([batch.names[column] for column in columns], 4)


def _filter_by_name(batch: Batch, columns: Sequence[int], classes: Sequence[Label]) -> list[int]:
    definite, likely = (
        [c for c in columns if make_name_key(batch.names[c]) in names]
        for names in (DEFINITE_LABEL_NAMES, LIKELY_LABEL_NAMES)
    )
    return definite or [column for column in likely if _has_few_values(batch, column, classes)]


def _filter_by_values(batch: Batch, columns: Sequence[int], source: SourceModel, classes: Sequence[Label]) -> list[int]:
    """The columns whose values are consistent with a label."""
    candidates = [column for column in columns if _has_few_values(batch, column, classes)]
    if not source.categories and (string_columns := [column for column in candidates if has_strings(batch, column)]):
        return string_columns
    # Classes 0, 1, ... may be only the library's class indices, which a feature's values can match by chance.
    if list(classes) != list(range(len(classes))) and (matching := _filter_by_classes(batch, candidates, classes)):
        candidates = matching
    return [c for c in candidates if len(batch.encode_strings(c).distinct) > 1 or c in (columns[0], columns[-1])]


def _get_distinct_values(batch: Batch, column: int) -> set[str]:
    return set(map(make_value_key, batch.encode_strings(column).distinct)) - {""}


def _has_few_values(batch: Batch, column: int, classes: Sequence[Label]) -> bool:
    if not classes:  # a regressor's target may be any column of numbers
        return not batch.parse_numbers(column).is_invalid.any()
    distinct_count = len(batch.encode_strings(column).distinct)
    return distinct_count <= 2 * len(classes) + 1 and 0 < len(_get_distinct_values(batch, column)) <= len(classes)


def _filter_by_classes(batch: Batch, columns: Sequence[int], classes: Sequence[Label]) -> list[int]:
    class_index = NameIndex([format_label(label) for label in classes])
    return [column for column in columns if all(map(class_index.find_all, _get_distinct_values(batch, column)))]


def has_strings(batch: Batch, column: int) -> bool:
    return bool(batch.parse_numbers(column).is_invalid.any()) and not _get_distinct_values(batch, column) <= set(
        BOOLEAN_VALUES
    )


def _is_row_index(batch: Batch, column: int) -> bool:
    return detect_id_column(batch.names[column], batch.encode_strings(column).indices.astype(float)) is not None
