"""A circuit's precision, recall and ROC curve, as `sim` and `report` print them."""

from bisect import bisect_right
from typing import TYPE_CHECKING

from tlc.cli.recall import format_recall
from tlc.support.messages import quote_value

if TYPE_CHECKING:
    from tlc.simulation.class_metrics import ClassMetrics

FALSE_POSITIVE_LIMITS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def format_class_metrics(metrics: ClassMetrics) -> list[str]:
    lines = format_recall({"precision": metrics.precision, "recall": metrics.recall}, title="Class")
    if metrics.auc is None:
        return lines
    if len(metrics.recall) > 2:
        return [*lines, f"AUC: {metrics.auc:.4f}, as the mean of each class against the rest"]
    [(label, curve)] = metrics.roc.items()
    indices = sorted({bisect_right(curve.fpr, limit) - 1 for limit in FALSE_POSITIVE_LIMITS} - {0})
    lines.append(f"AUC: {metrics.auc:.4f}, with {quote_value(label)} as the positive class")
    lines += ["ROC: threshold  false positives  true positives"] * bool(indices)
    return lines + [f"{curve.thresholds[i]:14}  {curve.fpr[i]:15.2%}  {curve.tpr[i]:14.2%}" for i in indices]
