"""Detects from labelled rows that an XGBoost model was fitted with a `missing` value, which it does not record."""

import math
from collections.abc import Callable

import numpy as np

from tlc.data.category_index import parse_float
from tlc.importers.class_labels import count_confusion, find_label_classes, pair_labels
from tlc.importers.columns import ColumnInfo
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.errors import InputError

MAX_ROW_COUNT = 5000
CANDIDATE_COUNT = 3  # of the most frequent values, and of the most frequent column extremes
MIN_Z_SCORE = 3.5  # of a sign test on the rows whose correctness changes


def check_missing_value(columns: ColumnInfo, build_model: Callable[[], ModelDefinition]) -> None:
    """Raises if the model is significantly more accurate with some value read as missing.

    `build_model` returns the model with a missing-value code for every feature.
    """
    if columns.rows is None or columns.labels is None:
        return
    sample = np.random.default_rng(0).permutation(len(columns.rows))[:MAX_ROW_COUNT]
    rows = columns.rows[sample]
    is_numeric = np.array([column not in columns.categories for column in range(rows.shape[1])])
    if not (candidates := _find_candidates(rows[:, is_numeric])):
        return
    model = build_model()
    evaluator = ModelEvaluator(model)
    label_classes = find_label_classes(columns.labels.distinct, model.classes)
    labels, targets = columns.labels.indices[sample], np.array(list(map(parse_float, columns.labels.distinct)))

    def compute_errors(value: float) -> Floats:
        masked = np.where((rows == value) & is_numeric, np.nan, rows)
        if model.value_output:
            return np.abs(evaluator.compute_values(masked) - targets[labels])
        return 1.0 - _compare_labels(evaluator.classify_rows(masked), labels, label_classes, len(model.classes))

    baseline = compute_errors(math.nan)
    results = {value: compute_errors(value) for value in candidates}
    value, errors = min(results.items(), key=lambda result: np.nansum(result[1]))
    better_count, worse_count = (errors < baseline).sum(), (errors > baseline).sum()
    if better_count - worse_count > MIN_Z_SCORE * math.sqrt(better_count + worse_count):
        text, before, after = repr(value).removesuffix(".0"), np.nanmean(baseline), np.nanmean(errors)
        comparison = (
            f"mean error on the data is {before:.3g}, but {after:.3g}"
            if model.value_output
            else f"accuracy on the data is {1 - before:.1%}, but {1 - after:.1%}"
        )
        raise InputError(
            f"the model's {comparison} with {text} as a "
            f"missing value. XGBoost does not save that parameter, which is 0 for sparse rows; give `missing={text}`, "
            "or `missing=nan` if the model was fitted to dense rows with the default"
        )


def _find_candidates(rows: Floats) -> list[float]:
    """A sentinel is 0, a frequent value or an extreme of its column, and recurs often enough to be significant."""
    values, counts = np.unique(rows[~np.isnan(rows)], return_counts=True)
    values = values[np.argsort(-counts, kind="stable")][: np.count_nonzero(counts > MIN_Z_SCORE**2)]
    extremes = values[np.isin(values, [np.fmin.reduce(rows), np.fmax.reduce(rows)])]
    candidates = [values[values == 0], values[:CANDIDATE_COUNT], extremes[:CANDIDATE_COUNT]]
    if len(values):
        candidates.append(np.array([values.min(), values.max()]))
    return list(dict.fromkeys(np.concatenate(candidates).tolist()))


def _compare_labels(predictions: Ints, labels: Ints, label_classes: Ints, class_count: int) -> Bools:
    """Where the labels are not the model's class names, they are paired with classes so that the most rows agree."""
    if np.count_nonzero(label_classes < class_count) < min(class_count, len(label_classes)):
        confusion = count_confusion(labels, predictions, (len(label_classes), class_count))
        label_indices, class_indices = pair_labels(confusion)
        label_classes = np.full(len(label_classes), class_count)
        label_classes[label_indices] = class_indices
    return label_classes[labels] == predictions
