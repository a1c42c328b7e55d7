"""`tlc.train`, and the choice of trainer."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tlc.api.arguments import TrainArguments
from tlc.api.datasets import apply_class_weights, load_dataset, read_dataset_for_model
from tlc.api.model import Model, check_output, resolve_model, save_output, wrap_model
from tlc.api.results import TrainResult
from tlc.api.signatures import accept_arguments
from tlc.data.dataset import Dataset
from tlc.data.input_words import record_input_formats
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.value_rounding import check_output_format, round_values
from tlc.support.errors import CheckError, InputError
from tlc.training.accuracy import evaluate_model, evaluate_regressor
from tlc.training.options import Hyperparameters, TrainOptions
from tlc.training.trainer import Teacher, TrainedModel, Trainer


@accept_arguments(TrainArguments)
def train(arguments: TrainArguments) -> Model[TrainResult]:
    """Train a tree of threshold units, or with `max_luts` a LUT network, or with `like` a successor to a model.

    Raises `InputError` for invalid data or options, and `CheckError` if the model is constant.
    """
    check_output(arguments.output, arguments.data, arguments.like)
    if arguments.like is None:
        dataset = load_dataset(arguments)
        trained = create_trainer(arguments.convert_to(TrainOptions)).fit(dataset)
        model = trained.model
    else:
        from tlc.api.retraining import create_retrainer

        trainer = create_retrainer(reference := resolve_model(arguments.like), arguments)
        dataset = read_dataset_for_model(reference, arguments.data, arguments.label, arguments.labels)
        trained = trainer.fit(dataset := apply_class_weights(dataset, arguments.class_weight))
        model = replace(trained.model, family=reference.family, label=arguments.label or reference.label)
    if evaluation := None if model.value_output else evaluate_model(model, dataset):
        evaluation.check_not_constant(model, format_constant_model_hint(arguments))
    else:
        check_values_not_constant(model, dataset, arguments)
    result = TrainResult(
        model=save_output(model, arguments.output),
        rows=len(dataset.labels),
        features=len(model.features),
        classes=len(model.classes),
        units=len(model.units),
        weights=model.weight_count,
        tables=len(model.tables),
        training_accuracy=evaluation.accuracy if evaluation else None,
        validation_accuracy=trained.validation_accuracy,
        training_recall=evaluation.compute_recall(model) if evaluation else None,
        validation_recall=trained.validation_recall,
        luts=trained.luts,
        training_metrics=None if evaluation else evaluate_regressor(model, dataset),
        validation_metrics=trained.validation_metrics,
    )
    return wrap_model(model, result)


@dataclass(frozen=True)
class TargetedTrainer:
    """Runs the trainer for a data set's task on the requested words, and records the FPGA family in its model."""

    options: TrainOptions
    teacher: Teacher | None

    def fit(self, dataset: Dataset) -> TrainedModel:
        if (output_format := self.options.output_format) is not None:
            if dataset.targets is None:
                raise InputError('`output_format` needs `task="regression"`')
            check_output_format(output_format, dataset.targets)
        trainer = _create_model_trainer(self.options, self.teacher, is_regression=dataset.targets is not None)
        trained = trainer.fit(record_input_formats(dataset, self.options.input_formats))
        model = round_values(trained.model, output_format).model
        return replace(trained, model=replace(model, family=self.options.family))


def create_trainer(options: TrainOptions, teacher: Teacher | None = None) -> Trainer:
    """Return the trainer that `options` select."""
    if options.positive is None:
        return TargetedTrainer(options, teacher)
    from tlc.training.operating_point import OperatingPointTrainer

    return OperatingPointTrainer(partial(TargetedTrainer, teacher=teacher), options)


def _create_model_trainer(options: TrainOptions, teacher: Teacher | None, is_regression: bool) -> Trainer:
    """Each trainer is imported on demand, since it loads compiled kernels."""
    if options.max_luts is None and is_regression:
        from tlc.training.regression_tree import RegressionTreeTrainer

        return RegressionTreeTrainer(options)
    if options.max_luts is None:
        from tlc.training.tree.trainer import TreeTrainer

        return TreeTrainer(options)
    from tlc.api.circuit_meter import CompilerMeter
    from tlc.training.lut_network.regression.trainer import LutRegressionTrainer
    from tlc.training.lut_network.score_trainer import LutScoreTrainer
    from tlc.training.lut_network.trainer import LutNetworkTrainer

    trainer_type = LutRegressionTrainer if is_regression else LutScoreTrainer if options.max_fpr else LutNetworkTrainer
    return trainer_type(options, CompilerMeter(options), teacher)


def check_values_not_constant(model: ModelDefinition, dataset: Dataset, options: Hyperparameters) -> None:
    """Raises `CheckError` if a regressor predicts one value although the targets of `dataset` vary."""
    targets, values = dataset.targets, ModelEvaluator(model).compute_values(dataset.rows)
    if targets is not None and np.ptp(targets) and not np.ptp(values):
        raise CheckError(
            f"the model is constant: it predicts {values[0]:g} for every row, though the targets run from "
            f"{targets.min():.10g} to {targets.max():.10g}; remove any row whose target is a sentinel, "
            f"or try {_format_larger_model_hint(options)}"
        )


def _format_larger_model_hint(options: Hyperparameters) -> str:
    return "a larger `max_luts`" if options.max_luts else "`prune=False`"


def format_constant_model_hint(options: Hyperparameters) -> str:
    alternative = _format_larger_model_hint(options)
    if options.max_fpr:
        return f"no score level stays within `max_fpr`: try a higher rate, more rows, or {alternative}"
    return f'try `class_weight="balanced"` if a class is rare, or {alternative}'
