"""A feature's range: that of its training values, less isolated sentinels such as -9999. A heavy tail counts."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import bdtrc

from tlc.data.dataset import Dataset
from tlc.model.features import NumberFeature
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.messages import format_count, quote_value

MAX_SENTINELS = 4  # distinct values at each end of a column
MIN_ROW_COUNT = 20  # within the range
MAX_DISCRETE_LEVELS = 16
MIN_GAP_RATIO, MAX_GAP_RATIO = 4, 100  # of the gap before a sentinel to the span of the other values
MAX_MERGED_FRACTION = 0.1
SIGNIFICANCE = 1e-3


def exclude_sentinels(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """Narrows each numeric feature's range, with a note. The rows keep their values: trainers clamp like the model."""
    features, notes = list(dataset.features), []
    for index, (feature, values) in enumerate(zip(dataset.features, dataset.rows.T, strict=True)):
        if isinstance(feature, NumberFeature) and (bounds := _find_range(values, dataset.labels)):
            low, high = bounds
            features[index] = replace(feature, low=low, high=high)
            outliers = values[(values < low) | (values > high)]
            notes.append(
                f"column {quote_value(feature.name)} has {format_count(len(outliers), 'isolated value')}, "
                f"such as {outliers[0]:.10g}; the model clamps to {low:g}..{high:g}"
            )
    return replace(dataset, features=tuple(features)), notes


def _find_range(values: Floats, labels: Ints) -> tuple[float, float] | None:
    """The narrowest range that leaves out only sentinels, or None if there are none."""
    levels = np.unique(values[~np.isnan(values)])
    trims = sorted(product(range(MAX_SENTINELS + 1), repeat=2), key=sum, reverse=True)[:-1]
    for low_count, high_count in trims:
        if low_count + high_count + 2 > len(levels):
            continue
        body = levels[low_count : len(levels) - high_count]
        low, high, min_gap = float(body[0]), float(body[-1]), _compute_min_gap(body)
        if low_count and low - levels[low_count - 1] <= min_gap:
            continue
        if high_count and levels[-high_count] - high <= min_gap:
            continue
        if np.count_nonzero((low <= values) & (values <= high)) < MIN_ROW_COUNT:
            continue
        # Clamping must not erase information. One informative value stays apart, a span away; several are data.
        low_apart, high_apart = _is_informative(values < low, labels), _is_informative(values > high, labels)
        if not (low_apart and low_count > 1) and not (high_apart and high_count > 1):
            return low - low_apart * (high - low), high + high_apart * (high - low)
    return None


def _compute_min_gap(levels: Floats) -> float:
    """Wide gaps are ordinary in a heavy tail and among a few discrete levels, so a sentinel must lie further out."""
    span = float(levels[-1] - levels[0])
    if len(levels) <= MAX_DISCRETE_LEVELS:
        return span * MAX_GAP_RATIO
    interquartile_range = float(levels[3 * len(levels) // 4] - levels[len(levels) // 4])
    return span * min(max(span / interquartile_range / 2, MIN_GAP_RATIO), MAX_GAP_RATIO)


def _is_informative(selected: Bools, labels: Ints) -> bool:
    """Whether the selected rows are common, or hold more of some class than chance explains."""
    totals = np.bincount(labels)
    counts = np.bincount(labels[selected], minlength=len(totals))
    p_values = bdtrc(counts - 1, counts.sum(), totals / len(labels))
    return bool(selected.mean() > MAX_MERGED_FRACTION or p_values.min() * len(totals) < SIGNIFICANCE)
