"""`FixedThresholdClassifier` and `TunedThresholdClassifierCV`, which are positive at score >= threshold."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

from tlc.importers.source import Node, ObliqueSplit, SourceModel, UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable
from tlc.importers.sources.scikit_learn.fields import register_fields
from tlc.model.definition import Leaf

THRESHOLD_TYPES = register_fields(
    FixedThresholdClassifier=FieldTable("estimator estimator_ threshold pos_label response_method"),
    TunedThresholdClassifierCV=FieldTable(
        "estimator_ best_threshold_ response_method _curve_scorer",
        "estimator scoring thresholds cv refit store_cv_results best_score_ cv_results_",
    ),
)


def get_inner_estimator(wrapper: Any) -> Any:
    return getattr(wrapper, "estimator_", wrapper.estimator)


def apply_threshold(source: SourceModel, wrapper: Any) -> SourceModel:
    """`source` is the parsed inner estimator."""
    name, inner = type(wrapper).__name__, get_inner_estimator(wrapper)
    if len(source.classes) != 2:
        raise UnsupportedModelError(f"a {name} of {len(source.classes)} classes")
    is_probability = wrapper.response_method != "decision_function" and hasattr(inner, "predict_proba")
    if hasattr(wrapper, "best_threshold_"):
        threshold, positive_label = float(wrapper.best_threshold_), wrapper._curve_scorer._get_pos_label()
    else:
        threshold = 0.5 * is_probability if wrapper.threshold == "auto" else float(wrapper.threshold)
        positive_label = wrapper.pos_label
    positive = 1 if positive_label is None else list(source.classes).index(positive_label)
    if not (0 < threshold <= 1 - 1e-7 * source.log_odds if is_probability else math.isfinite(threshold)):
        raise UnsupportedModelError(f"a {name} with the threshold {threshold}, which only rounding errors can cross")
    source = replace(source, estimator=f"{source.estimator} in {name}")
    if any(leaf.class_probabilities for leaf in source.iter_nodes(Leaf)):  # a decision tree

        def relabel_leaf(node: Node) -> Node:
            if not isinstance(node, Leaf):
                return node
            is_positive = node.class_probabilities.get(positive, 0) >= threshold
            return replace(node, class_index=positive if is_positive else 1 - positive)

        return replace(source, trees=[list(map(relabel_leaf, source.trees[0]))])
    if not is_probability:
        margin = Fraction(threshold)
    elif source.log_odds:
        margin = Fraction(math.log(threshold / (1 - threshold)) * source.score_divisor / (source.log_odds_scale or 1))
    elif source.fraction_divisor:  # the mean is rounded before the comparison, so the lower half-ulp counts as equal
        margin = (Fraction(threshold) + Fraction(math.nextafter(threshold, 0)) - 1) * Fraction(source.score_divisor)
    else:
        raise UnsupportedModelError(f"the probabilities of {source.estimator}; use response_method='decision_function'")
    margin *= 1 if positive else -1
    if not isinstance(split := source.trees[0][0], ObliqueSplit):
        return replace(source, threshold=margin, tie_to_second=bool(positive))
    sign = 1 if source.trees[0][split.true] == Leaf(1) else -1
    return replace(source, trees=[[split._replace(bias=split.bias - sign * float(margin)), *source.trees[0][1:]]])
