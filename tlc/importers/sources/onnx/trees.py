"""ONNX's two operators for tree ensembles. Where the standard does not specify the label, it follows ONNX Runtime."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tlc.importers.source import (
    Node,
    NumericSplit,
    ScoreLeaf,
    SourceModel,
    UnsupportedModelError,
    append_node,
    get_next_float,
    make_range_split,
)
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CLASSES, MAX_NODES, check_count

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
AVERAGE, SUM = 0, 1
NO_TRANSFORM, SOFTMAX, LOGISTIC = 0, 1, 2

Attributes = Mapping[str, Any]


class BranchNode(NamedTuple):
    mode: str
    column: int
    values: list[float]  # one value, except for BRANCH_MEMBER
    tracks_true: bool
    true: Hashable
    false: Hashable


Graph = dict[Hashable, BranchNode | ScoreLeaf]


def _get_floats(attributes: Attributes, name: str) -> list[float]:
    return attributes.get(f"{name}_as_tensor") or attributes.get(name, [])


def _parse_node_lists(attributes: Attributes, prefix: str, outputs: list[int]) -> list[list[Node]]:
    """A tree's first node is its root. `prefix` starts the names of the leaf attributes, which score `outputs`."""
    keys = list(zip(attributes["nodes_treeids"], attributes["nodes_nodeids"], strict=True))
    lists = [attributes[f"nodes_{name}"] for name in ("modes", "featureids", "truenodeids", "falsenodeids")]
    tracks_missing = attributes.get("nodes_missing_value_tracks_true") or [0] * len(keys)
    graph: Graph = {}
    roots: dict[int, Hashable] = {}
    for key, value, tracked, mode, column, true, false in zip(
        keys, _get_floats(attributes, "nodes_values"), tracks_missing, *lists, strict=True
    ):
        graph[key] = (
            {} if mode == "LEAF" else BranchNode(mode, column, [value], tracked == 1, (key[0], true), (key[0], false))
        )
        roots.setdefault(key[0], key)
    leaf_keys = zip(attributes[f"{prefix}_treeids"], attributes[f"{prefix}_nodeids"], strict=True)
    for key, index, weight in zip(leaf_keys, outputs, _get_floats(attributes, f"{prefix}_weights"), strict=True):
        if isinstance(leaf := graph[key], dict):
            leaf[index] = leaf.get(index, 0) + weight
    return [_build_tree(graph, root) for root in roots.values()]


def parse_regressor(attributes: Attributes, source: SourceModel) -> SourceModel:
    """TreeEnsembleRegressor."""
    if (aggregate := attributes.get("aggregate_function", "SUM")) not in ("SUM", "AVERAGE"):
        raise UnsupportedModelError(f"a TreeEnsembleRegressor with aggregate_function={aggregate}")
    trees = _parse_node_lists(attributes, "target", attributes["target_ids"])
    divisor = max(len(trees), 1) if aggregate == "AVERAGE" else 1
    [base] = _get_floats(attributes, "base_values") or [0]
    return replace(source, trees=trees, base_scores={0: base * divisor}, score_divisor=divisor)


def parse_classifier(attributes: Attributes, source: SourceModel) -> SourceModel:
    """TreeEnsembleClassifier."""
    scored_classes = set(outputs := attributes["class_ids"])
    weights, bases = _get_floats(attributes, "class_weights"), _get_floats(attributes, "base_values")
    has_one_score = len(source.classes) == 2 and len(scored_classes) == 1
    trees = _parse_node_lists(attributes, "class", [1] * len(outputs) if has_one_score else outputs)
    leaves = [[node for node in nodes if isinstance(node, dict)] for nodes in trees]
    source = replace(source, trees=trees, log_odds=attributes.get("post_transform", "NONE") != "NONE")
    if not any(bases):
        source = _detect_forest(source, weights)
    if has_one_score:
        if scored_classes != {0} and any(bases):
            raise UnsupportedModelError(
                "a binary TreeEnsembleClassifier with base values that scores class 1: runtimes differ on it"
            )
        base, threshold = bases[0] if bases else 0, 0.5 * (min(weights) >= 0)
        if threshold and not source.log_odds:  # the score is a probability p, so the difference of both is 2p - 1
            source = replace(source, base_scores={1: base - threshold}, score_divisor=0.5)
        else:
            source = replace(source, base_scores={1: base}, threshold=Fraction(threshold))
        return replace(source, tie_to_second=_is_tie_rounded_up(source, max(weights)))
    if len(source.classes) == 2 and (bases or not _is_second_score_decisive(leaves)):
        raise UnsupportedModelError(
            "a binary TreeEnsembleClassifier with two scores: ONNX Runtime's label ignores the first"
        )
    if len(source.classes) == 2 and not isinstance(source.classes[0], str) and list(source.classes) != [0, 1]:
        raise UnsupportedModelError(
            "a binary TreeEnsembleClassifier with two scores and classlabels_int64s other than 0 and 1"
        )
    always_scored = {index for tree in leaves if tree for index in set.intersection(*map(set, tree))}
    if not bases and len(always_scored) < len(source.classes) and min(weights, default=0) <= 0:
        raise UnsupportedModelError(
            "a TreeEnsembleClassifier in which a class may get no score at all: runtimes differ on it"
        )
    return replace(source, base_scores=dict(enumerate(bases)))


def _is_reciprocal(weight: float, divisor: int, source: SourceModel) -> bool:
    return abs(weight * divisor - 1) <= float(np.finfo(source.score_dtype).eps)


def _detect_forest(source: SourceModel, weights: list[float]) -> SourceModel:
    """Converters divide a forest's class fractions by its tree count, so a pure leaf has the reciprocal as weight."""
    if not weights or not all(0 <= weight <= 1 for weight in weights) or max(weights) < 1 / MAX_NODES:
        return source
    divisor = round(1 / max(weights))
    return replace(
        source, fraction_divisor=divisor if _is_reciprocal(max(weights), divisor, source) else len(source.trees)
    )


def _is_tie_rounded_up(source: SourceModel, weight: float) -> bool:
    """Whether the pure leaves of half of a forest's trees, added in order as floats, sum to more than 0.5."""
    divisor = source.fraction_divisor
    if divisor % 2 or not _is_reciprocal(weight, divisor, source):
        return False
    return bool(np.cumsum(np.full(divisor // 2, weight, dtype=source.score_dtype))[-1] > 0.5)


def _is_second_score_decisive(leaves: list[list[ScoreLeaf]]) -> bool:
    """ONNX Runtime gives the second of two classes where its score is above 0, regardless of the first score."""
    pairs = [(leaf.get(0, 0), leaf.get(1, math.nan)) for tree in leaves for leaf in tree]
    if len(leaves) == 1:
        return all(second > max(first, 0) or second <= min(first, 0) for first, second in pairs)
    return all(first == -second for first, second in pairs)


def parse_ensemble(attributes: Attributes, source: SourceModel) -> SourceModel:
    """TreeEnsemble gives scores and no label. The largest wins; a single one is a value, or if logistic a class."""
    targets = check_count(attributes["n_targets"], MAX_CLASSES, "targets")
    transform, aggregate = attributes.get("post_transform", NO_TRANSFORM), attributes.get("aggregate_function", SUM)
    if targets == 1 and transform == SOFTMAX:
        raise UnsupportedModelError("a TreeEnsemble with one target and a softmax, whose output is constant")
    is_binary = targets == 1 and transform == LOGISTIC
    if aggregate not in (AVERAGE, SUM) or transform not in (NO_TRANSFORM, SOFTMAX, LOGISTIC):
        raise UnsupportedModelError(
            "a TreeEnsemble that takes its trees' minimum or maximum, or ends in SOFTMAX_ZERO or PROBIT"
        )
    scores = enumerate(zip(attributes["leaf_targetids"], attributes["leaf_weights"], strict=True))
    graph: Graph = {(1, index): {target + is_binary: weight} for index, (target, weight) in scores}
    member_sets, set_index = defaultdict(list), 0
    for value in attributes.get("membership_values", []):  # each set ends in a NaN
        if math.isnan(value):
            set_index += 1
        else:
            member_sets[set_index].append(value)
    trues, falses = (
        zip(attributes[f"nodes_{side}leafs"], attributes[f"nodes_{side}nodeids"], strict=True)
        for side in ("true", "false")
    )
    lists = [attributes[f"nodes_{name}"] for name in ("modes", "featureids", "splits")]
    tracks_missing, set_index = attributes.get("nodes_missing_value_tracks_true") or [0] * len(lists[0]), 0
    for index, (tracked, true, false, mode, column, split) in enumerate(
        zip(tracks_missing, trues, falses, *lists, strict=True)
    ):
        is_set = MODES[mode] == "BRANCH_MEMBER"
        graph[0, index] = BranchNode(
            MODES[mode], column, member_sets[set_index] if is_set else [split], tracked == 1, true, false
        )
        set_index += is_set
    trees = [_build_tree(graph, (0, root)) for root in attributes["tree_roots"]]
    if targets > 1:
        source = _detect_forest(replace(source, trees=trees), attributes["leaf_weights"])
    divisor = max(len(trees), 1) if aggregate == AVERAGE else 1
    classes = range(targets + is_binary) if targets + is_binary > 1 else ()
    return replace(source, classes=classes, trees=trees, score_divisor=divisor, log_odds=transform != NO_TRANSFORM)


def _build_tree(graph: Graph, root: Hashable) -> list[Node]:
    keys, indices = [root], {root: 0}
    for key in keys:
        if isinstance(branch := graph[key], BranchNode):
            for child in (branch.false, branch.true):
                if indices.setdefault(child, len(keys)) == len(keys):
                    keys.append(child)
    nodes: list[Node] = [{} for _ in keys]
    for index, key in enumerate(keys):
        node = graph[key]
        nodes[index] = (
            _build_split(nodes, node, indices[node.true], indices[node.false]) if isinstance(node, BranchNode) else node
        )
    return nodes


def _build_split(nodes: list[Node], branch: BranchNode, true: int, false: int) -> NumericSplit:
    mode, column, values, tracks_true = branch[:4]
    if mode not in MODES:
        raise InputError(f"a node has the unknown mode {mode!r}")
    if not values or any(map(math.isnan, values)):  # no number is equal to NaN, above it or below it
        is_always = mode == "BRANCH_NEQ"
        return NumericSplit(column, -math.inf if is_always else math.nan, tracks_true or is_always, true, false)
    if mode in ("BRANCH_LEQ", "BRANCH_LT"):
        return NumericSplit(
            column, get_next_float(values[0]) if mode == "BRANCH_LEQ" else values[0], not tracks_true, false, true
        )
    if mode in ("BRANCH_GT", "BRANCH_GTE"):
        return NumericSplit(
            column, get_next_float(values[0]) if mode == "BRANCH_GT" else values[0], tracks_true, true, false
        )
    if mode == "BRANCH_NEQ":
        return make_range_split(nodes, column, (values[0], values[0]), False, false, true)
    for value in values[1:]:
        false = append_node(nodes, make_range_split(nodes, column, (value, value), False, true, false))
    return make_range_split(nodes, column, (values[0], values[0]), tracks_true, true, false)
