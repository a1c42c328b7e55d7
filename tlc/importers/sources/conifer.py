"""conifer's JSON model. It follows conifer's Python backend, which compares in float64 and has no missing values."""

from typing import Any

import numpy as np

from tlc.importers.registry import JSON_PARSERS
from tlc.importers.source import Node, NumericSplit, ObliqueSplit, SourceModel, UnsupportedModelError, get_next_float
from tlc.importers.sources.field_table import FieldTable, UnknownFieldError
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CLASSES, MAX_FEATURES, check_count

LEAF_FEATURE = -2
MODEL_FIELDS = FieldTable(
    "n_classes n_features n_trees init_predict norm splitting_convention feature_map trees library",
    "max_depth config metadata",
)
TREE_FIELDS = FieldTable("feature weight threshold value children_left children_right", "parent depth iLeaf")


@JSON_PARSERS.register("init_predict")
def _parse_document(document: dict[str, Any]) -> SourceModel:
    """One class is a regressor. Two classes have one score, which selects the second where it is above 0."""
    MODEL_FIELDS.check_names(document, "conifer field")
    if (convention := document.get("splitting_convention", "<=")) not in ("<", "<="):  # early releases have only <=
        raise UnknownFieldError(f"the conifer splitting_convention {convention!r}")
    class_count = check_count(document["n_classes"], MAX_CLASSES, "classes")
    column_count = check_count(document["n_features"], MAX_FEATURES, "features")
    outputs, norm = range(class_count == 2, class_count), float(document["norm"])
    if len(document["trees"]) != document["n_trees"]:
        raise InputError(f"n_trees is {document['n_trees']}, but there are {len(document['trees'])} entries in trees")
    if any(len(entries) != len(outputs) for entries in (document["init_predict"], *document["trees"])):
        raise UnsupportedModelError(
            f"a conifer model with n_classes={class_count} that does not have {len(outputs)} of each tree and of "
            "init_predict, as conifer writes for a random forest; import the original model"
        )
    return SourceModel(
        "conifer",
        column_count,
        _parse_feature_names(document.get("feature_map", {})),
        range(class_count) if class_count > 1 else (),
        [
            _parse_tree(tree, output, norm, convention, column_count)
            for stage in document["trees"]
            for output, tree in zip(outputs, stage, strict=True)
        ],
        {output: norm * base for output, base in zip(outputs, document["init_predict"], strict=True)},
        accepts_missing=False,
        log_odds=class_count > 1,
    )


def _parse_feature_names(indices: dict[str, int]) -> list[str] | None:
    if sorted(indices.values()) != list(range(len(indices))):
        raise InputError(f"feature_map must number its {len(indices)} features from 0")
    is_default = all(name in (f"f{index}", f"feat_{index}") for name, index in indices.items())
    return None if is_default else sorted(indices, key=indices.__getitem__)


def _parse_tree(tree: dict[str, Any], output: int, norm: float, convention: str, column_count: int) -> list[Node]:
    TREE_FIELDS.check_names(tree, "conifer tree field")
    lists = [tree[name] for name in ("feature", "threshold", "value", "children_left", "children_right")]
    nodes: list[Node] = []
    for index, (column, threshold, value, left, right) in enumerate(zip(*lists, strict=True)):
        if column == LEAF_FEATURE:
            nodes.append({output: norm * value})
            continue
        if "weight" in tree:  # it overrides `feature`
            weights = np.array(tree["weight"][index], dtype=float).reshape(column_count)
            if weights[weights != 0].tolist() != [1]:
                nodes.append(
                    ObliqueSplit(weights, -float(threshold), right, left)
                    if convention == "<="
                    else ObliqueSplit(-weights, float(threshold), left, right)
                )
                continue
            column = int(weights.argmax())
        threshold = get_next_float(threshold) if convention == "<=" else float(threshold)
        nodes.append(NumericSplit(column, threshold, True, right, left))
    return nodes
