"""Winsorising, so that outliers within a feature's range move no mean, standard deviation or covariance."""

import numpy as np

from tlc.support.arrays import Ints

SAMPLE_SIZE = 512
# In robust scales from the median. A normal distribution's robust scale is 1.15 standard deviations.
HEAVY_TAIL_DISTANCE = 10
WINSOR_DISTANCE = 4


def find_heavy_tails(matrix: np.ndarray) -> Ints:
    """Return the indices of the columns that have outliers."""
    median, scale = _estimate_location_and_scale(matrix)
    distance = np.maximum(matrix.max(axis=0) - median, median - matrix.min(axis=0))
    return np.flatnonzero(distance / HEAVY_TAIL_DISTANCE > scale)


def winsorise(matrix: np.ndarray, columns: Ints) -> np.ndarray:
    """Return `matrix` with the outliers of `columns` clipped; the same object if `columns` is empty."""
    if not len(columns):
        return matrix
    clipped, selected = matrix.copy(), matrix[:, columns]
    median, scale = _estimate_location_and_scale(selected)
    clipped[:, columns] = np.clip(selected, median - WINSOR_DISTANCE * scale, median + WINSOR_DISTANCE * scale)
    return clipped


def winsorise_if_heavy_tailed(values: np.ndarray) -> np.ndarray:
    """`values` is one column without NaN."""
    matrix = values[:, None]
    return winsorise(matrix, find_heavy_tails(matrix))[:, 0]


def _estimate_location_and_scale(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median, and the upper quartile of its nonzero deviations, which suits sparse columns.

    The scale is infinite where the sample is constant.
    """
    sample = matrix[:: 1 + len(matrix) // SAMPLE_SIZE]
    median = np.sort(sample, axis=0)[len(sample) // 2]
    distances = np.sort(np.abs(sample - median), axis=0)
    ranks = len(sample) - 1 - np.count_nonzero(distances, axis=0) // 4
    scale = distances[ranks, np.arange(len(ranks))]
    return median, np.where(scale > 0, scale, np.inf)
