"""`tlc.shrink`: knowledge distillation of a model into a LUT network."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from tlc.api.arguments import Data, Labels, ShrinkArguments
from tlc.api.datasets import open_rows
from tlc.api.model import Model, check_output, resolve_model, save_output, wrap_model
from tlc.api.notes import warn_notes
from tlc.api.probabilities import compute_probabilities
from tlc.api.results import ShrinkResult
from tlc.api.signatures import accept_arguments
from tlc.api.training import create_trainer
from tlc.data.dataset import Dataset, bin_targets
from tlc.data.frames import ArrayColumn, to_dense_array
from tlc.data.sentinels import exclude_sentinels
from tlc.importers.black_box import BlackBox, is_black_box, wrap_black_box
from tlc.importers.convert import convert_source
from tlc.importers.files import is_tlc_model, load_file
from tlc.importers.registry import parse_object
from tlc.importers.thresholds import MAX_INTEGER
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import CategoryFeature, Feature
from tlc.model.metrics import RegressionMetrics
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.training.accuracy import Evaluation, evaluate_model
from tlc.training.options import TrainOptions
from tlc.training.trainer import TrainedModel


@accept_arguments(ShrinkArguments)
def shrink(arguments: ShrinkArguments) -> Model[ShrinkResult]:
    """Train a LUT network within `max_luts` to imitate `teacher`. The rows need no labels.

    The teacher is a tlc model, a fitted estimator, an ONNX model, a file of any of these or one that `import_model`
    reads, or a function from an array of rows to labels, probabilities, logits or values.
    Raises `InputError` for invalid data or options, and `CheckError` if the result predicts only one class.
    """
    check_output(arguments.output, arguments.data, arguments.test)
    check_output(arguments.output, arguments.teacher, role="the teacher")
    teacher = _resolve_teacher(arguments)
    signature = teacher.signature
    if arguments.task not in (None, task := "regression" if signature.value_output else "classification"):
        raise InputError(f"`task` is {arguments.task}, but the teacher is for {task}")

    def read_rows(data: Data, labels: Labels | None) -> tuple[Floats, np.ndarray | None]:
        reader = open_rows(signature, data, arguments.label, labels)
        labelled_rows = reader.read_labelled_rows()
        warn_notes(reader.format_warnings())
        return labelled_rows

    training = read_rows(arguments.data, arguments.labels)
    rows, labels = training if arguments.test is None else read_rows(arguments.test, arguments.test_labels)
    expected = teacher.predict_rows(rows)
    student = distil_model(teacher, *training, arguments.convert_to(TrainOptions))
    student = replace(student, model=replace(student.model, operating_point=signature.operating_point))
    assert student.luts is not None
    result = ShrinkResult(
        model=save_output(student.model, arguments.output),
        luts=student.luts,
        teacher_units=len(signature.units),
        measured_on="training" if arguments.test is None else "test",
        rows=len(rows),
    )
    if signature.value_output:
        values = ModelEvaluator(student.model).compute_values(rows)
        result = replace(result, teacher_fit=RegressionMetrics.from_predictions(values, expected))
        if labels is not None:
            metrics = [RegressionMetrics.from_predictions(predictions, labels) for predictions in (expected, values)]
            result = replace(result, metrics_before=metrics[0], metrics_after=metrics[1])
        return wrap_model(student.model, result)
    actual = ModelEvaluator(student.model).classify_rows(rows)
    result = replace(
        result,
        agreement=float(np.mean(expected == actual)),
        validation_accuracy=None if training[1] is None else student.validation_accuracy,
    )
    if labels is not None:
        dataset = Dataset(signature.features, signature.classes, rows, labels)
        before, after = (Evaluation.from_predictions(classes, dataset) for classes in (expected, actual))
        result = replace(
            result,
            accuracy_before=before.accuracy,
            accuracy_after=after.accuracy,
            recall_before=before.compute_recall(signature),
            recall_after=after.compute_recall(signature),
        )
    return wrap_model(student.model, result)


def _resolve_teacher(arguments: ShrinkArguments) -> BlackBox:
    teacher = arguments.teacher
    if isinstance(teacher, str | PathLike):
        path = Path(teacher)
        teacher = resolve_model(path) if is_tlc_model(path) else load_file(path, arguments.trust_pickle)
    if not isinstance(model := getattr(teacher, "model_", teacher), ModelDefinition):
        if is_black_box(teacher):
            labels = arguments.labels
            strings = None if labels is None else ArrayColumn(to_dense_array(labels).ravel()).encode_strings()
            return wrap_black_box(teacher, arguments.data, arguments.label, strings, arguments.task)
        imported = convert_source(parse_object(teacher), arguments.data, label=arguments.label)
        warn_notes(imported.warnings)
        model = imported.model
    if model.operating_point and model.operating_point.max_fpr:
        raise InputError("shrinking would lose the threshold that `max_fpr` set: train with it and `max_luts` instead")
    evaluator = ModelEvaluator(model)
    if model.value_output:
        return BlackBox(model, evaluator.compute_values, evaluator.compute_values)
    return BlackBox(model, evaluator.classify_rows, partial(compute_soft_targets, model))


def distil_model(teacher: BlackBox, rows: Floats, labels: np.ndarray | None, options: TrainOptions) -> TrainedModel:
    """Train the student. Without `labels`, the teacher's predictions are the labels."""
    signature, rows = teacher.signature, np.array(rows, order="F")
    features = tuple(map(_fit_feature, signature.features, rows.T, strict=True))
    if labels is None:
        labels = teacher.predict_rows(rows)
    for feature, values in zip(features, rows.T, strict=True):
        if not isinstance(feature, CategoryFeature):
            np.clip(values, feature.low, feature.high, out=values)
    targets = labels if signature.value_output else None
    labels = labels if targets is None else bin_targets(targets)
    dataset, _ = exclude_sentinels(
        Dataset(features, signature.classes, rows, labels, label=signature.label, targets=targets)
    )
    if signature.operating_point:  # or the student's score could have the opposite sign
        options = replace(options, positive=signature.classes[signature.positive_class])
    student = create_trainer(options, teacher.compute_targets).fit(dataset)
    if targets is None:
        hint = 'try a larger `max_luts`, or training with `class_weight="balanced"` if a class is rare'
        evaluate_model(student.model, dataset).check_not_constant(student.model, hint)
    return student


def compute_soft_targets(teacher: ModelDefinition, rows: Floats) -> Floats:
    """Return a column per class: probabilities if the teacher has calibrated scores, or else its one-hot class."""
    if teacher.head.aggregation == "score_sum" and teacher.origin and teacher.origin.score_per_vote:
        return compute_probabilities(teacher, rows)
    return np.eye(len(teacher.classes))[ModelEvaluator(teacher).classify_rows(rows)]


def _fit_feature(feature: Feature, values: Floats) -> Feature:
    """Take the range and the missing flag from `values`: a float feature has no range, and the flag costs a bit."""
    if isinstance(feature, CategoryFeature):
        return feature
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
    if feature.word and feature.training_range:  # a narrower interval on the same word would need saturation logic
        low, high = feature.training_range
    has_missing = bool(np.isnan(values).any())
    if feature.encoding and len(finite) and not (finite % 1).any() and max(-low, high) < MAX_INTEGER:
        feature = replace(feature, integer=True)
    return replace(feature, low=low, high=high, missing=has_missing, code=None, encoding=None, training_range=None)
