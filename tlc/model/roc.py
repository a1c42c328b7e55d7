"""ROC curves of integer scores, accumulated in bounded memory."""

from dataclasses import dataclass

import numpy as np

from tlc.support.arrays import Bools, Floats, Ints

MAX_LEVEL_COUNT = 1 << 16
MAX_CURVE_POINTS = 300
MIN_SAMPLED_RATE = 1e-6


@dataclass(frozen=True)
class RocCurve:
    """The rates of `score >= threshold`, for falling thresholds. `auc` counts a tie as half."""

    auc: float
    thresholds: list[int]
    fpr: list[float]
    tpr: list[float]


class ScoreHistogram:
    """Counts negative and positive rows by score. Beyond `max_level_count` distinct scores, it drops their low bits."""

    def __init__(self, max_level_count: int = MAX_LEVEL_COUNT) -> None:
        self.max_level_count, self.shift = max_level_count, 0
        self.levels, self.counts = np.zeros(0, np.int64), np.zeros((2, 0))

    def add_rows(self, scores: Ints, is_positive: Bools) -> None:
        """`scores` are not negative."""
        levels = np.concatenate([self.levels, scores >> self.shift])
        while len(np.unique(levels)) > self.max_level_count:
            levels, self.shift = levels >> 1, self.shift + 1
        self.levels, indices = np.unique(levels, return_inverse=True)
        self.counts = np.array(
            [np.bincount(indices, row) for row in np.hstack([self.counts, [~is_positive, is_positive]])]
        )

    def compute_curve(self) -> RocCurve | None:
        """None unless there are both negative and positive rows."""
        if not (totals := self.counts.sum(axis=1, keepdims=True)).all():
            return None
        fpr, tpr = np.pad(self.counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0))) / totals
        thresholds = np.append(self.levels, self.levels[-1] + 1)[::-1] << self.shift
        kept = _select_points(fpr, tpr)
        return RocCurve(
            float(np.trapezoid(tpr, fpr)), thresholds[kept].tolist(), fpr[kept].tolist(), tpr[kept].tolist()
        )


def _select_points(fpr: Floats, tpr: Floats) -> Ints:
    """All indices of a short curve. Of a long one, some along its length and some along a logarithmic `fpr` axis."""
    if len(fpr) <= MAX_CURVE_POINTS:
        return np.arange(len(fpr))
    linear = np.searchsorted(fpr + tpr, np.linspace(0, 2, MAX_CURVE_POINTS // 2))
    logarithmic = np.searchsorted(fpr, np.geomspace(MIN_SAMPLED_RATE, 1, MAX_CURVE_POINTS // 2), side="right") - 1
    return np.union1d(linear, logarithmic)
