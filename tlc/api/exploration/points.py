"""A point of the Pareto front: a model trained within a budget, with its area, accuracy and latency."""

from collections.abc import Iterable

from tlc.api.circuit_meter import CompilerMeter
from tlc.api.training import create_trainer
from tlc.data.dataset import Dataset
from tlc.model.writer import serialise_model
from tlc.report.pareto_points import ParetoPoint, find_pareto_front
from tlc.training.accuracy import evaluate_model, evaluate_regressor
from tlc.training.options import TrainOptions


def train_point(dataset: Dataset, options: TrainOptions) -> tuple[ParetoPoint, str]:
    """Return the point and its model file's text. This writes nothing, since it may run on another machine."""
    trained = create_trainer(options).fit(dataset)
    assert options.max_luts is not None and trained.luts is not None
    latency = CompilerMeter(options).estimate_latency(trained.model)
    if dataset.targets is not None:
        metrics = trained.validation_metrics or evaluate_regressor(trained.model, dataset)
        is_held_out = trained.validation_metrics is not None
        point = ParetoPoint(options.max_luts, trained.luts, metrics.r2, is_held_out, latency, rmse=metrics.rmse)
        return point, serialise_model(trained.model)
    held_out = trained.validation_accuracy
    training = evaluate_model(trained.model, dataset)
    recall = tuple((trained.validation_recall or training.compute_recall(trained.model)).items())
    accuracy = training.accuracy if held_out is None else held_out
    point = ParetoPoint(
        options.max_luts, trained.luts, accuracy, held_out is not None, latency, recall, training.is_constant
    )
    return point, serialise_model(trained.model)


def find_smallest_point(points: Iterable[ParetoPoint], min_accuracy: float) -> ParetoPoint | None:
    return next((point for point in find_pareto_front(points) if point.accuracy >= min_accuracy), None)
