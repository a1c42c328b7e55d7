"""The distinct rows of a data set in a fixed order, and validation folds that keep the copies of a row together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tlc.data.dataset import Dataset, hash_rows
from tlc.model.features import CategoryFeature
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError

FOLD_COUNT = 5
MAX_REPEATS = 2**24  # float32 represents integers up to this exactly
MIN_ROWS_FOR_GCD = 10  # fewer rows may have a common factor by coincidence
MAX_DISCRETE_LEVELS = 16
MIN_GRID_COVERAGE = 0.5
MIN_CONFLICT_FRACTION = 0.05
MIN_NOMINAL_REPEATS = 20


@dataclass(frozen=True)
class DistinctRows:
    dataset: Dataset  # each distinct row once, with its total weight
    sample_counts: Ints  # the number of independent samples per row; copies count once
    group_indices: Ints  # rows with the same index are in the same fold

    def generate_folds(self, random: np.random.Generator) -> Iterator[Floats]:
        """Yield the fraction of each row's weight in each fold. Samples are assigned round-robin within a class."""
        counts = self.sample_counts
        order = np.argsort(np.arange(len(counts)) // FOLD_COUNT + random.random(len(counts)))
        ends = np.empty_like(counts)
        ends[order] = np.cumsum(counts[order])
        for fold in range(FOLD_COUNT):
            yield (((ends + fold) // FOLD_COUNT - (ends - counts + fold) // FOLD_COUNT) / counts)[self.group_indices]


def find_distinct_rows(dataset: Dataset) -> DistinctRows:
    """Merge duplicates and sort by class, then by hash, so that the model is independent of the row order.

    Integer weights count as repeats, except for a factor common to a class. That factor and fractional weights are
    importance weights, so the weights are scaled to a mean of 1 per independent sample.
    """
    weights = np.ones(len(dataset.labels)) if dataset.weights is None else dataset.weights
    if not weights.any():
        raise InputError("no training rows: every sample weight is zero")
    keys = hash_rows(dataset.rows, dataset.labels)
    order = np.argsort(keys)
    order = order[weights[order] > 0]
    order = order[np.argsort(dataset.labels[order].astype(np.min_scalar_type(len(dataset.classes))), kind="stable")]
    starts = np.flatnonzero(np.append(True, np.diff(keys[order]) != 0))
    totals, repeats = np.add.reduceat(weights[order], starts), np.diff(starts, append=len(order))
    selected = order[starts]
    if weights.max() <= MAX_REPEATS and (weights == np.floor(weights)).all():
        repeats = totals.astype(np.int64)
    distinct = replace(dataset, rows=np.take(dataset.rows.T, selected, axis=1).T, labels=dataset.labels[selected])
    _, first_indices, input_indices = np.unique(hash_rows(distinct.rows), return_index=True, return_inverse=True)
    if repeats.sum() > len(first_indices) and _has_independent_repeats(distinct, repeats, input_indices):
        group_indices = np.arange(len(selected))
        for class_repeats in np.split(repeats, np.flatnonzero(np.diff(distinct.labels)) + 1):
            if len(class_repeats) >= MIN_ROWS_FOR_GCD:
                class_repeats //= np.gcd.reduce(class_repeats)
    else:
        repeats, group_indices = np.ones_like(repeats), first_indices[input_indices]
    return DistinctRows(replace(distinct, weights=totals / (totals.sum() / repeats.sum())), repeats, group_indices)


def _has_independent_repeats(distinct: Dataset, repeats: Ints, input_indices: Ints) -> bool:
    """Whether rows repeat because there are few possible inputs, so that unseen rows will repeat them too.

    Grouping such rows in one fold would validate on unseen inputs, which do not occur in deployment.
    """
    level_counts, is_nominal = [], True
    for feature, values in zip(distinct.features, distinct.rows.T, strict=True):
        levels = np.unique(values[~np.isnan(values)])
        level_counts.append(len(levels) + feature.missing)
        if not isinstance(feature, CategoryFeature):
            is_nominal &= len(levels) <= 2
            if len(levels) > MAX_DISCRETE_LEVELS and np.ptp(levels) * MIN_GRID_COVERAGE > (
                len(levels) * np.diff(levels).min()
            ):
                return False  # a continuous feature
    labels_per_input = np.bincount(input_indices)
    conflict_fraction = np.average(labels_per_input[input_indices] > 1, weights=repeats)
    return bool(
        int(len(labels_per_input) / MIN_GRID_COVERAGE) >= math.prod(level_counts)
        or conflict_fraction >= MIN_CONFLICT_FRACTION  # copies would agree on their label
        or (is_nominal and repeats.sum() >= MIN_NOMINAL_REPEATS * len(labels_per_input))  # as with one-hot columns
    )
