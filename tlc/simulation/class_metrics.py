"""The ROC curves, precision and recall of a circuit on labelled rows."""

from dataclasses import dataclass

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.model.roc import MAX_LEVEL_COUNT, RocCurve, ScoreHistogram
from tlc.support.arrays import Floats, Ints

MAX_TOTAL_LEVELS = 1 << 22  # in the histograms of all classes


@dataclass(frozen=True)
class ClassMetrics:
    """By label. A rate is None where it has no rows to be a fraction of."""

    precision: dict[str, float | None]
    recall: dict[str, float | None]
    roc: dict[str, RocCurve]  # each class against the rest; of two classes, only the positive one
    auc: float | None  # the mean over `roc`


class ClassMetricsAccumulator:
    def __init__(self, build: BuildDirectory) -> None:
        self.build, class_count = build, len(build.model.classes)
        scored_classes = [build.model.positive_class] if class_count == 2 else range(class_count)
        max_level_count = min(MAX_LEVEL_COUNT, MAX_TOTAL_LEVELS // max(class_count, 1))
        self.histograms = {index: ScoreHistogram(max_level_count) for index in scored_classes}
        self.counts = np.zeros((3, class_count), np.int64)  # correct, predicted and actual rows

    def add_batch(self, rows: Floats, labels: Ints, classes: Ints) -> None:
        """`classes` are the circuit's. A label of -1, which is not a class, is negative for every class."""
        if len(self.build.model.classes) < 2:
            return
        for counts, indices in zip(
            self.counts, (classes[classes == labels], classes, labels[labels >= 0]), strict=True
        ):
            counts += np.bincount(indices, minlength=len(counts))
        for (index, histogram), scores in zip(
            self.histograms.items(), self.build.compute_score_words(rows).T, strict=True
        ):
            histogram.add_rows(scores, labels == index)

    def compute_metrics(self) -> ClassMetrics | None:
        """None without labelled rows, or for a model of fewer than two classes."""
        if not self.counts.any():
            return None
        names, (correct, *totals) = self.build.model.score_names, self.counts.tolist()
        precision, recall = (
            {name: count / total if total else None for name, count, total in zip(names, correct, row, strict=True)}
            for row in totals
        )
        roc = {names[i]: curve for i, histogram in self.histograms.items() if (curve := histogram.compute_curve())}
        return ClassMetrics(
            precision, recall, roc, sum(curve.auc for curve in roc.values()) / len(roc) if roc else None
        )
