"""Yggdrasil Decision Forests (`ydf`): objects, saved directories and serialised models. It compares in float32."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from tlc.data.frames import to_dense_array
from tlc.importers.preprocessing import CAST_FLOAT32
from tlc.importers.registry import DIRECTORY_PARSERS, FILE_PARSERS, OBJECT_PARSERS, FileFormat, import_extra, run_loader
from tlc.importers.source import (
    ANOMALY_CLASSES,
    CategoricalSplit,
    FittedObject,
    InputContainer,
    Node,
    NumericSplit,
    ObliqueSplit,
    ScoreLeaf,
    SourceModel,
    UnsupportedModelError,
    estimate_path_length,
)
from tlc.importers.sources.field_table import FieldTable
from tlc.model.features import Term

TASKS = ("CLASSIFICATION", "REGRESSION", "ANOMALY_DETECTION")
LOSSES = (  # those with no link function, or with a sigmoid or softmax for classes
    "BINOMIAL_LOG_LIKELIHOOD",
    "BINARY_FOCAL_LOSS",
    "MULTINOMIAL_LOG_LIKELIHOOD",
    "SQUARED_ERROR",
    "MEAN_AVERAGE_ERROR",
)
CONDITION_FIELDS = FieldTable("missing attribute attributes weights threshold na_replacements mask", "score")
UNKNOWN_CATEGORY = 0  # the index of "<OOD>"


def _load_model(function_name: str, argument: Any) -> Any:
    ydf = import_extra("ydf", "ydf")
    return run_loader(lambda: getattr(ydf, function_name)(argument))


DIRECTORY_PARSERS["data_spec.pb"] = lambda path: _load_model("load_model", str(path))
FILE_PARSERS[FileFormat("YDF", rb"BS\x01\0")] = partial(_load_model, "deserialize_model")


@OBJECT_PARSERS.register("ydf.GradientBoostedTreesModel", "ydf.RandomForestModel", "ydf.IsolationForestModel")
def _parse_model(original: Any, _container: InputContainer) -> SourceModel:
    model = _load_model("deserialize_model", original.serialize())  # a copy, whose output is switched to logits
    if (task := model.task().name) not in TASKS:
        raise UnsupportedModelError(f"the YDF task {task}")
    features, specification = model.input_features(), model.data_spec()
    categories = {}
    for column, feature in enumerate(features):
        if feature.semantic.name == "CATEGORICAL":
            vocabulary = specification.columns[feature.column_idx].categorical
            if vocabulary.is_already_integerized:
                raise UnsupportedModelError(f"the YDF feature {feature.name!r} with is_already_integerized")
            categories[column] = sorted(vocabulary.items, key=lambda name: vocabulary.items[name].index)[1:]
        elif feature.semantic.name not in ("NUMERICAL", "BOOLEAN"):
            raise UnsupportedModelError(f"the YDF feature {feature.name!r} of the semantic {feature.semantic.name}")
    source = SourceModel(
        f"YDF {type(model).__name__}",
        len(features),
        [feature.name for feature in features],
        model.label_classes() if task == "CLASSIFICATION" else (),
        [],
        steps=(CAST_FLOAT32,),
        categories=categories,
        category_values=categories,
        required_columns=frozenset(i for i, feature in enumerate(features) if feature.semantic.name == "BOOLEAN"),
        score_dtype="float32",
        score_divisor=model.num_trees(),
    )
    if task == "ANOMALY_DETECTION":  # YDF has no threshold, so this takes the usual anomaly score of 0.5
        divisor = model.num_trees() * estimate_path_length(model.num_examples_per_tree())
        source = replace(source, classes=ANOMALY_CLASSES, score_divisor=divisor, threshold=-Fraction(divisor))
    elif hasattr(model, "initial_predictions"):
        source = _parse_boosting(model, source)
    elif source.classes:
        source = replace(source, fraction_divisor=1)
    columns = {feature.column_idx: column for column, feature in enumerate(features)}
    outputs = list(source.base_scores) or [0]
    trees = [
        _parse_tree(model, tree, columns, outputs[index % len(outputs)])
        for index, tree in enumerate(model.iter_trees())
    ]
    predict_scores = partial(_predict_scores, model, source)
    fitted = FittedObject(partial(_parse_model, original), lambda rows: _select_labels(source, predict_scores(rows)))
    return replace(source, trees=trees, fitted=fitted, predict_scores=predict_scores)


def _parse_boosting(model: Any, source: SourceModel) -> SourceModel:
    from yggdrasil_decision_forests.model.gradient_boosted_trees.gradient_boosted_trees_pb2 import Loss

    if (loss := Loss.Name(model._model.loss())) not in LOSSES:
        raise UnsupportedModelError(f"the YDF loss {loss}: it has a link function, or is unknown")
    if source.classes:
        model.set_output_logits(True)
    bases = model.initial_predictions().tolist()
    first_output = int(len(bases) < len(source.classes))
    return replace(source, base_scores=dict(enumerate(bases, first_output)), score_divisor=1, log_odds=True)


def _parse_tree(model: Any, tree: Any, columns: dict[int, int], output: int) -> list[Node]:
    queue, nodes = [(tree.root, 0)], list[Node]()
    for node, depth in queue:
        if node.is_leaf:
            nodes.append(_parse_leaf(model, node.value, depth, output))
        else:
            nodes.append(_parse_condition(node.condition, columns, len(queue), len(queue) + 1))
            queue += [(node.pos_child, depth + 1), (node.neg_child, depth + 1)]
    return nodes


def _parse_leaf(model: Any, value: Any, depth: int, output: int) -> ScoreLeaf:
    if hasattr(value, "num_examples_without_weight"):
        return {1: -(depth + estimate_path_length(value.num_examples_without_weight))}
    if not hasattr(value, "probability"):
        return {output: value.value}
    return {int(np.argmax(value.probability)): 1} if model.winner_takes_all() else dict(enumerate(value.probability))


def _parse_condition(condition: Any, columns: dict[int, int], true: int, false: int) -> Node:
    CONDITION_FIELDS.check_names(vars(condition), "YDF condition field")
    match type(condition).__name__:
        case "NumericalHigherThanCondition":
            return NumericSplit(columns[condition.attribute], condition.threshold, condition.missing, true, false)
        case "IsTrueCondition":
            return NumericSplit(columns[condition.attribute], 0.5, condition.missing, true, false)
        case "CategoricalIsInCondition":
            members = frozenset(index - 1 for index in condition.mask if index != UNKNOWN_CATEGORY)
            is_unknown_true = UNKNOWN_CATEGORY in condition.mask
            return CategoricalSplit(
                columns[condition.attribute], members, condition.missing, true, false, is_unknown_true
            )
        case "NumericalSparseObliqueCondition" if condition.na_replacements:  # the negation of sum >= threshold
            weights, indices = np.zeros(len(columns)), [columns[attribute] for attribute in condition.attributes]
            np.subtract.at(weights, indices, condition.weights)
            fills = zip(indices, condition.na_replacements, strict=True)
            terms = {Term(column, "missing"): weights[column] * fill for column, fill in fills}
            return ObliqueSplit(weights, condition.threshold, false, true, terms)
        case name:
            raise UnsupportedModelError(f"the YDF condition {name}")


def _predict_scores(model: Any, source: SourceModel, rows: Any) -> np.ndarray:
    table = {}
    for column, (feature, values) in enumerate(zip(model.input_features(), to_dense_array(rows).T, strict=True)):
        if column in source.categories:
            table[feature.name] = np.array(["" if value is None or value != value else str(value) for value in values])
        else:
            numbers = values.astype(np.float32)
            table[feature.name] = numbers >= 0.5 if column in source.required_columns else numbers
    output = model.predict(table).astype(float)
    if model.task().name == "ANOMALY_DETECTION":
        return np.log(output) / math.log(2)
    return 2 * output - 1 if source.fraction_divisor and output.ndim == 1 else output


def _select_labels(source: SourceModel, scores: np.ndarray) -> np.ndarray:
    if not source.classes:
        return scores
    indices = scores.argmax(axis=1) if scores.ndim == 2 else scores > float(source.threshold) / source.score_divisor
    return np.array(source.classes)[indices.astype(int)]
