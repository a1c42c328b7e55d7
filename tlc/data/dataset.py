"""Labelled rows, the input of every trainer."""

from dataclasses import dataclass, replace

import numpy as np

from tlc.model.definition import Label
from tlc.model.features import Feature
from tlc.support.arrays import Floats, Ints
from tlc.support.limits import check_model_size

TARGET_BIN_COUNT = 8
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Dataset:
    features: tuple[Feature, ...]
    classes: tuple[Label, ...]  # empty for regression
    rows: Floats  # a column per feature, as `tlc.model.features` describes
    labels: Ints  # an index into `classes` for each row; for regression, its `bin_targets`, to stratify by
    weights: Floats | None = None  # None if all rows have equal weight
    label: str | None = None  # the name of the class or target column
    targets: Floats | None = None  # each row's value to learn; None for classification

    def __post_init__(self) -> None:
        check_model_size(len(self.features), len(self.classes))
        assert self.targets is None or len(self.targets) == len(self.rows)

    def select_rows(self, indices: np.ndarray) -> Dataset:
        weights, targets = (None if array is None else array[indices] for array in (self.weights, self.targets))
        return replace(self, rows=self.rows[indices], labels=self.labels[indices], weights=weights, targets=targets)


def bin_targets(targets: Floats) -> Ints:
    """Return the quantile bin of each target. The bins are numbered from 0, and none is empty."""
    edges = np.quantile(targets, np.arange(1, TARGET_BIN_COUNT) / TARGET_BIN_COUNT, method="inverted_cdf")
    bins = np.where(targets == targets.max(), len(edges), np.searchsorted(edges, targets))
    return np.unique(bins, return_inverse=True)[1]


def hash_rows(rows: Floats, seeds: Ints | None = None) -> np.ndarray:
    """Return a 64-bit hash of each row, starting from its entry in `seeds`."""
    keys = np.zeros(len(rows), np.uint64) if seeds is None else seeds.astype(np.uint64)
    for column in rows.T:
        bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        keys = (keys ^ (keys >> np.uint64(29))) * HASH_MULTIPLIER + bits
        keys = (keys ^ (keys >> np.uint64(32))) * HASH_MULTIPLIER
    return keys
