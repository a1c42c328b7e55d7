"""Converts a `SourceModel` to a tlc model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tlc.importers.agreement import check_agreement
from tlc.importers.axis_units import AxisUnitBuilder
from tlc.importers.class_labels import has_other_labels, rename_classes
from tlc.importers.columns import ColumnInfo, Ranges, read_columns
from tlc.importers.label_column import has_label_name
from tlc.importers.linear_value import build_linear_regressor
from tlc.importers.missing_value import check_missing_value
from tlc.importers.oblique_units import ObliqueUnitBuilder
from tlc.importers.preprocessing import CAST_FLOAT32, count_output_columns, estimate_relative_error
from tlc.importers.score_quantiser import ScoreFidelity, ScoreQuantiser
from tlc.importers.source import AxisSplit, Node, ObliqueSplit, SourceModel
from tlc.model.definition import Branch, Label, Leaf, ModelDefinition, ThresholdUnit, Tree, format_label
from tlc.model.evaluator import ModelEvaluator
from tlc.model.reader import parse_model
from tlc.model.writer import serialise_model
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CLASSES, MAX_FEATURES, check_count, check_model_size

PROBABILITY_DIGITS = 7
LABEL_HINT = "name the classes in order with `classes`, or the label column with `label`"


@dataclass(frozen=True)
class ImportResult:
    model: ModelDefinition
    is_oblique: bool
    warnings: tuple[str, ...]
    fidelity: ScoreFidelity | None  # None if the model keeps no scores
    rows: Floats | None  # of `data`, with a column per feature


def convert_source(
    source: SourceModel,
    data: Any = None,
    ranges: Ranges | None = None,
    classes: Sequence[Label] | None = None,
    label: str | None = None,
    missing: float | None = None,
) -> ImportResult:
    """Raises `InputError` if the model cannot be represented, or differs from the source's `predict`.

    `data` and `ranges` give the features' ranges, `classes` the class names, `label` the label column of `data`,
    and `missing` the missing value of a source that does not record it.
    """
    if missing is not None:
        if not source.apply_missing_value:
            raise InputError(f"`missing` is for XGBoost files and Boosters; {source.estimator} records its own")
        source = source.apply_missing_value(missing)
    _validate_source(source)
    if classes is not None and len(classes) != len(source.classes):
        raise InputError(f"the model has {len(source.classes)} classes, but {len(classes)} names are given")
    can_rename = classes is None
    classes = source.classes if classes is None else classes
    columns = read_columns(source, data, ranges, label, classes)
    source = replace(source, column_count=len(columns.names))  # the data determines an open width
    if source.fitted and any(columns.container):
        source = source.fitted.reparse(columns.container)
    source = replace(source, categories=columns.categories)
    if source.apply_missing_value and not columns.container.is_sparse:
        check_missing_value(
            columns, lambda: convert_source(replace(source, fitted=None), classes=classes or None).model
        )
    is_oblique = source.is_oblique
    builder = ObliqueUnitBuilder(source, columns) if is_oblique else AxisUnitBuilder(source, columns)
    quantiser = ScoreQuantiser(source)
    units: dict[tuple, tuple[int, ThresholdUnit]] = {}  # deduplicates equal units

    def convert_node(node: Node) -> Branch | Leaf:
        if isinstance(node, Leaf):
            probabilities = {i: float(f"{p:.{PROBABILITY_DIGITS}g}") for i, p in node.class_probabilities.items()}
            return replace(node, class_probabilities=probabilities)
        if isinstance(node, dict):
            return quantiser.build_leaf(node)
        unit, true, false = builder.build_branch(node)
        index, _ = units.setdefault((unit.bias, *unit.weights.items()), (len(units), unit))
        return Branch(index, true, false)

    trees = tuple(Tree(tuple(map(convert_node, nodes))) for nodes in source.trees)
    model = ModelDefinition(
        tuple(builder.features),
        tuple(classes),
        tuple(unit for _, unit in units.values()),
        trees,
        base_votes=quantiser.base_votes if len(trees) > 1 or not source.fraction_divisor else {},
        value_output=quantiser.value_output,
        label=columns.label,
        origin=replace(quantiser.origin, sparse_rows=None if source.is_projected else source.sparse_rows),
    )
    fidelity = quantiser.fidelity
    if source.is_linear_value:
        steps = (*source.steps, CAST_FLOAT32) if columns.container.is_float32 else source.steps
        model, fidelity = build_linear_regressor(model, estimate_relative_error(steps))
    model = _validate_model(model)
    if model.head.aggregation == "single_tree" and any(
        leaf.class_probabilities for leaf in model.trees[0].leaves.values()
    ):
        fidelity = ScoreFidelity(10.0**-PROBABILITY_DIGITS * len(classes), 1)
    if isinstance(builder, ObliqueUnitBuilder) and not source.is_linear_value:
        model = builder.add_margins(model)
    check_agreement(model, source, columns, data, fidelity)
    is_guess = label is None and bool(source.feature_names) and not has_label_name(columns.label)
    model, notes = _match_labels(model, columns, can_rename, is_guess)
    return ImportResult(model, is_oblique, (*source.warnings, *notes), fidelity, columns.rows)


def _match_labels(
    model: ModelDefinition, columns: ColumnInfo, can_rename: bool, is_guess: bool
) -> tuple[ModelDefinition, list[str]]:
    """Names numbered classes after the data's labels. A guessed label column that does not match is not the label."""
    if columns.rows is None or not (
        model.classes and columns.labels and has_other_labels(columns.labels, model.classes)
    ):
        return model, []
    try:
        classes = rename_classes(
            model.classes, columns.labels, ModelEvaluator(model).classify_rows(columns.rows), LABEL_HINT, can_rename
        )
    except InputError:
        if is_guess:
            return replace(model, label=None), []
        raise
    pairs = [f"{format_label(old)} is {new}" for old, new in zip(model.classes, classes, strict=True)]
    note = f"named the classes after the labels that they agree with: {', '.join(pairs)}; `classes` overrides that"
    return _validate_model(replace(model, classes=classes)), [note]


def _validate_source(source: SourceModel) -> None:
    check_count(source.column_count, MAX_FEATURES, "features")
    check_count(len(source.classes), MAX_CLASSES, "classes", 0)
    node_count = sum(map(len, source.trees))
    weights = (
        node_count // 2 * source.column_count * source.is_projected
    )  # after a projection, each split has a weight per column
    check_model_size(nodes=node_count, weights=weights)
    width = count_output_columns(source.steps, source.column_count)
    for index, nodes in enumerate(source.trees):
        for node in nodes:
            if isinstance(node, AxisSplit) and not 0 <= node.column < width:
                raise InputError(f"tree {index} reads column {node.column}, but there are {width} columns")
            if isinstance(node, ObliqueSplit) and len(node.weights) != width:
                raise InputError(f"there are {len(node.weights)} weights for {width} columns")


def _validate_model(model: ModelDefinition) -> ModelDefinition:
    """A round trip through the model reader detects the remaining errors, such as a cycle or a duplicate name."""
    try:
        return parse_model(serialise_model(model))
    except (InputError, UnicodeError) as error:
        raise InputError(f"invalid model: {error}") from error
