"""Rows as the trainer holds them: a float32 matrix with a column for each feature.

A numeric column holds the feature's code minus its median code. A categorical one holds the category's index. NaN is
a missing value. `Encoder.append_indicators` adds a 0/1 column for each set of categories and each missing flag.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tlc.data.dataset import Dataset
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.support.arrays import Floats, Ints

Matrix = NDArray[np.float32]

MAX_CATEGORY_SETS = 24  # of each kind, for one feature
MAX_STATISTICS_ROWS = 1 << 14
HEAVY_TAIL_SCALES = 6  # a column that extends this many scales from its median is compressed by `normalise`


class Indicator(NamedTuple):
    feature: int
    categories: tuple[int, ...] = ()  # none for the missing flag


class Encoder:
    def __init__(self, dataset: Dataset) -> None:
        """Each numeric feature of `dataset` has a code, from `assign_word_codes`."""
        self.features = features = dataset.features
        self.is_numeric = np.array([isinstance(feature, NumberFeature) for feature in features])
        self.medians, self.indicators = np.zeros(len(features), np.int64), list[Indicator]()
        self.scales, self.is_heavy_tailed = np.ones(len(features), np.float32), np.zeros(len(features), bool)
        # By end and feature: the range of the training values, and the interval that the code covers.
        self.ranges, self.intervals = np.zeros((2, 2, len(features)), np.float32)
        for index, feature in enumerate(features):
            is_known = ~np.isnan(dataset.rows[:, index])
            values = dataset.rows[is_known, index]
            if isinstance(feature, CategoryFeature):
                sets = _find_category_sets(feature, values.astype(np.int64), dataset.labels[is_known])
                self.indicators += [Indicator(index, categories) for categories in sets]
            elif len(values):
                assert feature.code
                sample = np.clip(values[:: 1 + len(values) // MAX_STATISTICS_ROWS], *feature.observed_range)
                codes = feature.encode_values(np.append(sample, feature.observed_range))
                self._fit_column(index, codes, 2**feature.code.bits - 1)
            if feature.missing and 0 < len(values) < len(is_known):
                self.indicators.append(Indicator(index))

    def _fit_column(self, index: int, codes: Floats, max_code: int) -> None:
        self.medians[index] = median = int(np.median(codes))
        self.ranges[:, index] = codes.min() - median, codes.max() - median
        self.intervals[:, index] = -median, max_code - median
        # Rows at the median are left out, or a column of mostly zeros would have no scale.
        distances = np.abs(codes[codes != median] - median)
        if len(distances):
            lower, upper = np.quantile(distances, [0.25, 0.75])
            self.is_heavy_tailed[index] = distances.max() > HEAVY_TAIL_SCALES * upper
            self.scales[index] = np.sqrt(lower * upper) if self.is_heavy_tailed[index] else upper

    def encode_rows(self, rows: Floats) -> Matrix:
        matrix = np.empty((len(self.features), len(rows)), np.float32)
        for index, feature in enumerate(self.features):
            if isinstance(feature, NumberFeature):
                offsets = feature.encode_values(rows[:, index]) - self.medians[index]
                matrix[index] = np.clip(offsets, *self.ranges[:, index])
            else:
                matrix[index] = rows[:, index]
        return np.ascontiguousarray(matrix.T)

    def decode_rows(self, matrix: Matrix) -> Floats:
        """The inverse of `encode_rows`, to within a step."""
        rows = np.array(matrix, float, order="F")
        for index, feature in enumerate(self.features):
            if isinstance(feature, NumberFeature) and feature.code:
                rows[:, index] = (rows[:, index] + self.medians[index]) * feature.code.step + feature.code.offset
        return rows

    def append_indicators(self, matrix: Matrix) -> Matrix:
        columns = [
            np.isin(matrix[:, feature], categories) if categories else np.isnan(matrix[:, feature])
            for feature, categories in self.indicators
        ]
        return np.ascontiguousarray(np.column_stack([matrix, *columns])) if columns else matrix

    def normalise(self, matrix: Matrix) -> Matrix:
        """With indicators, for a teacher or a distance: every column is finite and of about unit scale."""
        result = self.append_indicators(matrix) * np.pad(
            self.is_numeric / self.scales, (0, len(self.indicators)), constant_values=1
        )
        heavy_tailed = np.flatnonzero(self.is_heavy_tailed)
        result[:, heavy_tailed] = np.arcsinh(result[:, heavy_tailed]) * np.float32(0.75)
        return np.nan_to_num(result, copy=False) if any(feature.missing for feature in self.features) else result


def _find_category_sets(feature: CategoryFeature, codes: Ints, labels: Ints) -> list[tuple[int, ...]]:
    """The most frequent categories alone, and for each of the most frequent classes the categories that favour it."""
    counts = np.zeros((len(feature.categories) + 1, labels.max(initial=0) + 1))
    np.add.at(counts, (codes, labels), 1)
    counts = counts[:-1]
    by_category, by_class = counts.sum(axis=1), counts.sum(axis=0)
    frequent = np.argsort(-by_category, kind="stable")[:MAX_CATEGORY_SETS]
    sets: list[tuple[int, ...]] = [(int(code),) for code in frequent if by_category[code]]
    if len(sets) <= 2:
        return sets[1:]
    for label in np.argsort(-by_class, kind="stable")[:MAX_CATEGORY_SETS]:
        expected = by_category * by_class[label] / by_class.sum()
        sets.append(tuple(np.flatnonzero(counts[:, label] > expected + np.sqrt(expected) / 2).tolist()))
    return [categories for categories in dict.fromkeys(sets) if categories]
