"""Selects a data file's label column, and reads its classes or regression targets."""

import re
from functools import cache

import numpy as np

from tlc.data.column_inference import describe_near_duplicates, sort_strings
from tlc.data.columns import Batch, find_columns
from tlc.data.frames import parse_number
from tlc.data.id_columns import MIN_ROW_COUNT
from tlc.support.arrays import Floats, Ints
from tlc.support.messages import quote_value

MAX_TARGET = 1e100  # sums of squares stay within float64
MAX_PLAUSIBLE_CLASSES = 32  # a first column with more values is taken for a feature, unless the last has yet more
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")


def select_label_column(batch: Batch, columns: list[int], label: str | None) -> int:
    """Return the column named `label`, or else the last of `columns`."""
    if label is not None:
        return find_columns(batch, [label])[0]
    if not columns:
        raise batch.make_error("no column is left to be the label")
    if not batch.has_header and len(columns) > 1 and _may_start_with_label(batch, columns):
        options = " or ".join(f'`label="{batch.names[column]}"`' for column in (columns[0], columns[-1]))
        raise batch.make_error(f"there is no header, and the label may be the first column or the last; give {options}")
    return columns[-1]


def _may_start_with_label(batch: Batch, columns: list[int]) -> bool:
    get_values = cache(lambda column: {text.strip() for text in batch.encode_strings(column).distinct})
    first, last = get_values(columns[0]), get_values(columns[-1])
    if not 1 < len(first) <= batch.size // 2:
        return False
    first_is_text, last_is_text = (all(parse_number(text) is None for text in values) for values in (first, last))
    if len(first) < len(last) or first_is_text > last_is_text:
        return True
    if len(first) > MAX_PLAUSIBLE_CLASSES or last_is_text > first_is_text or any(map(FRACTION.fullmatch, first)):
        return False
    # Both could be classes. The first is a feature if another feature has the same values, and none has the last's.
    return not any(get_values(c) == first for c in columns[1:-1]) or any(get_values(c) == last for c in columns[1:-1])


def read_targets(batch: Batch, column: int) -> Floats:
    """Return each row's regression target. Raises `InputError` for one that is missing or not a finite number."""
    targets = batch.parse_numbers(column).values
    cause = f"a regression target must be a number of magnitude at most {MAX_TARGET:g}, got {{value}}"
    batch.reject_values(~(np.abs(targets) <= MAX_TARGET), column, cause)
    return np.array(targets)


def read_labels(batch: Batch, column: int, is_explicit: bool) -> tuple[tuple[str, ...], Ints, list[str]]:
    """Return the classes, each row's class index, and notes. Unless `is_explicit`, an implausible label is an error."""
    name, notes = quote_value(batch.names[column]), []
    classes, labels = sort_strings(batch.encode_strings(column), frozenset([""]))
    if (labels < 0).any():
        raise batch.make_value_error(labels < 0, column, "the label is empty; fill it in or remove the row")
    hint = "name the class column with `label`"
    if not is_explicit and len(classes) == 1:
        raise batch.make_error(f"the last column, {name}, is {quote_value(classes[0])} in every row; {hint}")
    if near_duplicates := describe_near_duplicates(classes):
        notes.append(f"column {name} {near_duplicates}")
    if len(classes) > max(MIN_ROW_COUNT, batch.size // 2):
        if not is_explicit and any(re.fullmatch(r"-?\d*[.,]\d+", text) for text in classes):
            counts = f"{len(classes):,} values in {batch.size:,} rows"
            hint += ', or predict it with `task="regression"`'
            raise batch.make_error(f"the last column, {name}, holds measurements and not classes ({counts}); {hint}")
        notes.append(f"the label, {name}, has {len(classes):,} classes in only {batch.size:,} rows")
    candidates = [quote_value(other) for other in batch.names if other.lower() in ("class", "label", "target")]
    if not is_explicit and candidates and name not in candidates:
        notes.append(f"the label is the last column, {name}; to learn {candidates[0]}, use `label`")
    return classes, labels, notes
