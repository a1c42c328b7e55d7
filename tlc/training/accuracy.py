"""Accuracy and the recall of each class, or a regressor's error."""

from dataclasses import dataclass

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.definition import ModelDefinition, format_label
from tlc.model.evaluator import ModelEvaluator
from tlc.model.metrics import RegressionMetrics
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import CheckError
from tlc.support.messages import quote_value

Recall = dict[str, float | None]  # by label; None for a class that has no rows


@dataclass(frozen=True)
class Evaluation:
    """Row weights, summed by class."""

    correct: Floats
    actual: Floats
    predicted: Floats

    @classmethod
    def from_predictions(cls, predictions: Ints, dataset: Dataset) -> Evaluation:
        labels, class_count = dataset.labels, len(dataset.classes)
        weights = np.ones(len(labels)) if dataset.weights is None else dataset.weights
        return cls(
            np.bincount(labels, weights * (predictions == labels), class_count),
            np.bincount(labels, weights, class_count),
            np.bincount(predictions, weights, class_count),
        )

    def __add__(self, other: Evaluation) -> Evaluation:
        return Evaluation(self.correct + other.correct, self.actual + other.actual, self.predicted + other.predicted)

    @property
    def accuracy(self) -> float:
        return float(self.correct.sum() / self.actual.sum())

    @property
    def is_constant(self) -> bool:
        """Whether rows of several classes all get one prediction."""
        return bool(np.count_nonzero(self.predicted) == 1 < np.count_nonzero(self.actual))

    def compute_recall(self, model: ModelDefinition) -> Recall:
        return {
            format_label(label): correct / actual if actual else None
            for label, correct, actual in zip(model.classes, self.correct.tolist(), self.actual.tolist(), strict=True)
        }

    def check_not_constant(self, model: ModelDefinition, hint: str) -> None:
        """Raises `CheckError` if `is_constant`. `hint` names the options that help."""
        if self.is_constant:
            label = quote_value(format_label(model.classes[self.predicted.argmax()]))
            raise CheckError(
                f"the model is constant: it predicts {label} for every row, "
                f"though the data has {np.count_nonzero(self.actual):,} classes; {hint}"
            )


def evaluate_model(model: ModelDefinition, dataset: Dataset) -> Evaluation:
    """Evaluate under the weights of `dataset`, which has the features and classes of `model`."""
    return Evaluation.from_predictions(ModelEvaluator(model).classify_rows(dataset.rows), dataset)


def evaluate_regressor(model: ModelDefinition, dataset: Dataset) -> RegressionMetrics:
    """As `evaluate_model`, for a data set with targets."""
    assert dataset.targets is not None
    values = ModelEvaluator(model).compute_values(dataset.rows)
    return RegressionMetrics.from_predictions(values, dataset.targets, dataset.weights)


def compute_accuracy(model: ModelDefinition, dataset: Dataset) -> float:
    return evaluate_model(model, dataset).accuracy
