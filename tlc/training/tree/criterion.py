"""Brent's discrete criterion. His entropy of a node is the logarithm of the number of ways to label its rows."""

import math

import numpy as np
from scipy.special import gammaln

from tlc.support.arrays import Floats, Ints
from tlc.training.kernel import kernel

LOG_FACTORIALS = np.append(0.0, np.cumsum(np.log(np.arange(1, 16385))))
TIE_TOLERANCE = 1e-6


def compute_entropy(counts: Floats) -> float:
    """Return the total entropy in nats of nodes with these class counts. Classes are on the last axis."""
    return float(gammaln(counts.sum(axis=-1) + 1).sum() - gammaln(counts + 1).sum())


@kernel
def log_factorial(count: float) -> float:
    """Exact for an integer `count`, and linearly interpolated for weighted rows."""
    if count >= len(LOG_FACTORIALS) - 1:
        return (count + 0.5) * math.log(count) - count + 0.9189385332046727 + 1 / (12 * count)
    index = np.uint32(max(count, 0.0))
    lower = LOG_FACTORIALS[index]
    return lower + (count - index) * (LOG_FACTORIALS[index + np.uint32(1)] - lower)


@kernel
def fill_best_thresholds(
    projections: np.ndarray,
    order: Ints,
    labels: Ints,
    weights: np.ndarray,
    totals: Floats,
    min_gaps: Floats,
    gains: Floats,
    thresholds: Floats,
) -> None:
    """For each projection, find the gap of highest information gain, the widest in a tie, and take its midpoint.

    `order` sorts each projection. Moving one row across the threshold changes four terms of the criterion.
    """
    left_counts, class_terms = np.empty(len(totals)), np.empty(len(totals))
    for index in range(len(projections)):
        values, total, left_total = projections[index], 0.0, 0.0
        for k in range(len(totals)):
            total += totals[k]
            left_counts[k], class_terms[k] = 0.0, log_factorial(totals[k])
        class_sum = log_factorial(total)
        best_gain, best_gap, threshold = -1.0, 0.0, 0.0
        for rank in range(len(labels) - 1):
            row = np.uint64(order[index, rank])
            label = np.uint64(labels[row])
            left_counts[label] += weights[row]
            left_total += weights[row]
            term = log_factorial(left_counts[label]) + log_factorial(totals[label] - left_counts[label])
            class_sum += term - class_terms[label]
            class_terms[label] = term
            gap = np.float64(values[np.uint64(order[index, rank + 1])]) - values[row]
            if gap > min_gaps[index]:
                gain = class_sum - log_factorial(left_total) - log_factorial(total - left_total)
                if gain > best_gain + TIE_TOLERANCE or (gain > best_gain - TIE_TOLERANCE and gap > best_gap):
                    best_gain, best_gap, threshold = gain, gap, values[row] + gap / 2
        gains[index], thresholds[index] = best_gain, threshold
