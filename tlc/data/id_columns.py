"""Detects identifier columns: row indices, ids and time stamps. They predict the class only in a sorted file."""

import re
from collections.abc import Collection

import numpy as np

from tlc.data.dataset import Dataset, hash_rows
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError
from tlc.support.messages import quote_value

MIN_ROW_COUNT = 20  # with fewer rows, distinct values are no evidence of an identifier
INDEX_NAME = re.compile(r"(?i)|unnamed: \d+(\.\d+)?|index|idx|level_0|#|\.\.\.1|row[ _.]?(n|no|num|number|names?|id)?")
IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uid|uuid)|id[\W_].*|(serial|s|sr|sl)[\W_]*(no|number)\.?)|.*[a-z]I[dD]"
)
# These match a name in snake case. The second kind may also be a measurement.
SEQUENCE_NAME = re.compile(
    r"(.*_)?(time_?stamp|date_?time|unix_?time|(created|updated|recorded)_at"
    r"|(event|evt|seq|sequence|record|frame|packet|sample|entry)_?(no|nr|num|number|idx|index))(_.*)?"
)
AMBIGUOUS_NAME = re.compile(
    r"(t|ts|time|date|epoch|utc|uptime|clock|ticks?|event|evt|seq|sequence|record|frame|sample|entry|run|counter)"
    r"(_([mun]?s|sec|seconds|utc|no|num|number))?"
)
DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?")
UNIX_TIME_RANGE = (9e8, 4.2e9)  # in seconds: the years 1998 to 2103
MAX_REVERSED_FRACTION = 0.1  # of a time stamp's steps
# Of the class changes along a column to those in a shuffled file. A fixed step is suspect on weaker evidence.
MAX_CHANGE_RATIO, MAX_FIXED_STEP_CHANGE_RATIO = 0.05, 0.4


def detect_id_column(name: str, values: Floats) -> str | None:
    """Return the reason to drop a column of integers whose `name` and distinct `values` mark it as an identifier."""
    is_index, is_identifier = INDEX_NAME.fullmatch(name), IDENTIFIER_NAME.fullmatch(name)
    if not (is_index or is_identifier):
        return None
    level_count = len(np.unique(values))
    if is_index and (level_count == len(values) or name.startswith("Unnamed: ")):
        return "it is a saved row index"
    if is_identifier and (level_count == len(values) or level_count > max(MIN_ROW_COUNT, 0.9 * len(values))):
        return "it is an identifier"
    return None


def find_identifiers(dataset: Dataset, exempt: Collection[int], drop_hint: str) -> dict[int, str]:
    """Return the reason to drop each identifier, by feature index, other than those in `exempt`.

    Raises `InputError` for one that may equally be a measurement, with `drop_hint` formatted with its `name`.
    """
    unique_indices = np.sort(np.unique(hash_rows(dataset.rows), return_index=True)[1])  # copies would hide a count
    labels, reasons = dataset.labels[unique_indices], {}
    for index, feature in enumerate(dataset.features):
        if index in exempt:
            continue
        if isinstance(feature, CategoryFeature):
            if len(feature.categories) > 1 and all(map(DATE.fullmatch, feature.categories)):
                reasons[index] = "it holds dates, which later rows will not repeat"
            continue
        values = dataset.rows[unique_indices, index]
        present = ~np.isnan(values)
        if reason := _explain_identifier(feature, values[present]):
            reasons[index] = reason
        elif _is_suspect(feature, values[present], labels[present]):
            name = quote_value(feature.name)
            raise InputError(
                f"column {name} predicts the class as a time stamp or a row number does in a sorted file; "
                f"{drop_hint.format(name=name)} if it is one, or pass `keep=[{name}]` if it is a measurement"
            )
    return reasons


def _explain_identifier(feature: NumberFeature, values: Floats) -> str | None:
    """Return the reason to drop a column whose name or magnitude marks it as an identifier."""
    if len(values) < MIN_ROW_COUNT:
        return None
    if feature.integer and (reason := detect_id_column(feature.name, values)):
        return reason
    is_sequence = SEQUENCE_NAME.fullmatch(_to_snake_case(feature.name))
    if not (is_sequence or _may_be_time(feature)):
        return None
    level_count = len(np.unique(values))
    is_ordered = _count_reversals(values) <= MAX_REVERSED_FRACTION * np.count_nonzero(np.diff(values))
    is_identifier = is_ordered or (is_sequence and level_count > len(values) / 2)
    return "it is a time stamp or a sequence number" if is_identifier and level_count >= MIN_ROW_COUNT else None


def _to_snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()


def _may_be_time(feature: NumberFeature) -> bool:
    start, end = UNIX_TIME_RANGE
    is_unix_time = any(start * unit < feature.low and feature.high < end * unit for unit in (1, 1e3, 1e6, 1e9))
    return is_unix_time or bool(AMBIGUOUS_NAME.fullmatch(_to_snake_case(feature.name)))


def _is_suspect(feature: NumberFeature, values: Floats, labels: Ints) -> bool:
    """Whether a column resembles a counter, even in shuffled rows, and a model could read the class from it."""
    if len(values) < MIN_ROW_COUNT or values.min() < 0:
        return False
    is_ordered = _count_reversals(values) <= min(int(labels.max()), MAX_REVERSED_FRACTION * len(values))
    level_count = len(np.unique(values))
    is_permutation = level_count == len(values) == np.ptp(values) + 1  # of consecutive numbers
    if not (is_permutation or ((is_ordered or _may_be_time(feature)) and level_count > len(values) / 2)):
        return False
    steps = np.diff(values)
    has_fixed_step = np.mean(steps == np.median(steps)) > 1 - MAX_REVERSED_FRACTION  # it may restart in each class
    if has_fixed_step and _is_grouped(labels, MAX_FIXED_STEP_CHANGE_RATIO):
        return True
    return _is_grouped(labels[np.argsort(values, kind="stable")], MAX_CHANGE_RATIO)


def _count_reversals(values: Floats) -> int:
    steps = np.diff(values)
    return int(min(np.count_nonzero(steps < 0), np.count_nonzero(steps > 0)))


def _is_grouped(labels: Ints, max_ratio: float) -> bool:
    """Whether each class comes in a few long runs."""
    counts = np.bincount(labels)
    shuffled_changes = len(labels) - counts @ counts / len(labels)
    changes, min_changes = np.count_nonzero(np.diff(labels)), np.count_nonzero(counts) - 1
    return bool(0 < changes <= max(min_changes, max_ratio * shuffled_changes) < shuffled_changes / 2)
