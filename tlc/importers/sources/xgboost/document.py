"""Parses an XGBoost model document. XGBoost compares in float32, and takes the left branch if value < threshold."""

import json
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from tlc.importers.preprocessing import CAST_FLOAT32
from tlc.importers.source import (
    CategoricalSplit,
    Node,
    NumericSplit,
    SourceModel,
    UnsupportedModelError,
    treat_as_missing,
)
from tlc.importers.sources.boosters import index_category_codes
from tlc.importers.sources.field_table import UnknownFieldError
from tlc.importers.sources.xgboost.schema import CategoryTable, Forest, Learner, TreeEntry, decode_document
from tlc.model.features import cast_float
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CLASSES, check_count
from tlc.support.messages import quote_value

# The margin above which XGBClassifier.predict gives the second class.
BINARY_OBJECTIVES = {"binary:logistic": 0, "reg:logistic": 0, "binary:hinge": 0, "binary:logitraw": 0.5}
CLASS_OBJECTIVES = ("multi:softmax", "multi:softprob")
VALUE_OBJECTIVES = (
    "reg:squarederror",
    "reg:linear",
    "reg:squaredlogerror",
    "reg:pseudohubererror",
    "reg:absoluteerror",
    "reg:quantileerror",
)
MAX_MAJOR_VERSION = 3
BASE_SCORE_CLAMP_VERSION, BASE_SCORE_EPSILON = (3, 2), np.float32(1e-6)
UTF8_CATEGORY_VERSION = (3, 4)
# By the `type` of a list of categories. UBJSON stores unsigned values as signed ones of the same width.
CATEGORY_DTYPES = dict(enumerate(["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"], start=9))

Version = tuple[int, int, int]


def parse_document(
    document: Any, stops_early: bool | None = None, missing: float | None = None, is_sparse: bool = False
) -> SourceModel:
    """`XGBClassifier.predict` stops at the best iteration and `Booster.predict` does not. A file records its class.

    `missing` is XGBoost's parameter, or None if it is not known. `is_sparse` makes 0 a missing value too.
    """
    # These come before the schema, which lacks the fields of other objectives and boosters.
    objective, booster_name = (document["learner"][key]["name"] for key in ("objective", "gradient_booster"))
    if objective not in (*BINARY_OBJECTIVES, *CLASS_OBJECTIVES, *VALUE_OBJECTIVES):
        raise UnsupportedModelError(
            f"XGBoost's objective {quote_value(str(objective))}: it has a link function, or is for ranking or unknown"
        )
    if booster_name not in ("gbtree", "dart"):
        raise UnsupportedModelError(f"XGBoost's booster {quote_value(str(booster_name))}")
    decoded = decode_document(document)
    learner, version = decoded.learner, decoded.version
    parameters, booster = learner.learner_model_param, learner.gradient_booster
    wrapper_metadata = dict(json.loads(learner.attributes.scikit_learn or "{}"))
    if version[0] > MAX_MAJOR_VERSION:
        raise UnknownFieldError(f"XGBoost version {'.'.join(map(str, version))}")
    if objective == "reg:logistic" and wrapper_metadata.get("_estimator_type") == "regressor":
        raise UnsupportedModelError("an XGBRegressor with the objective 'reg:logistic': it has a link function")
    if parameters.num_target > 1:
        raise UnsupportedModelError("a multilabel or multi-output XGBoost model")
    if not (forest := (booster.gbtree or booster).model):
        raise InputError("gradient_booster has no field 'model'")
    if missing is None:
        missing = wrapper_metadata.get("missing")  # releases before 2.0 save it
    missing_values = {0.0} if is_sparse else set()
    if missing is not None and not math.isnan(missing):
        missing_values.update(_round_to_float32([missing]))
    is_binary = objective in BINARY_OBJECTIVES
    is_regression = objective in VALUE_OBJECTIVES
    output_count = 1 if is_binary or is_regression else check_count(parameters.num_class, MAX_CLASSES, "classes")
    tree_count, warnings = _count_used_trees(learner, forest, output_count, stops_early)
    category_names = _parse_category_names(forest.cats, version)
    trees = _parse_trees(forest, booster.weight_drop or forest.weight_drop, is_binary)[:tree_count]
    missing_codes = [int(value) for value in missing_values if value.is_integer()]
    for value in missing_values:
        _apply_missing_value(trees, value, category_names)
    return SourceModel(
        "XGBoost",
        parameters.num_feature,
        learner.feature_names,
        () if is_regression else range(output_count + is_binary),
        trees,
        _parse_base_scores(parameters.base_score, objective, output_count, version),
        (CAST_FLOAT32,),
        index_category_codes(trees, lambda _: missing_codes, category_names),
        score_dtype="float32",
        log_odds=True,
        threshold=Fraction(BINARY_OBJECTIVES.get(objective, 0)),
        warnings=warnings,
        sparse_rows="no_stored_zeros" if 0 in missing_values else "refused",
        apply_missing_value=(lambda value: parse_document(document, stops_early, value)) if missing is None else None,
    )


def _round_to_float32(values: list[float]) -> list[float]:
    return cast_float(values, "float32").tolist()


def _count_used_trees(
    learner: Learner, forest: Forest, output_count: int, stops_early: bool | None
) -> tuple[int, tuple]:
    tree_count, best = len(forest.trees), learner.attributes.best_iteration
    if best is None:
        return tree_count, ()
    per_round = output_count * forest.gbtree_model_param.num_parallel_tree
    best_count = forest.iteration_indptr[best + 1] if forest.iteration_indptr else (best + 1) * per_round
    if best_count >= tree_count:
        return tree_count, ()
    if learner.attributes.scikit_learn if stops_early is None else stops_early:
        return best_count, (
            f"kept the {best_count} of {tree_count} trees up to the best iteration, as XGBClassifier.predict does",
        )
    return tree_count, (
        f"kept all {tree_count} trees, as Booster.predict does; save booster[:{best + 1}] to stop at the best",
    )


def _parse_base_scores(text: str, objective: str, output_count: int, version: Version) -> dict[int, float]:
    bases = _round_to_float32([float(value) for value in text.strip("[]").split(",")])
    if objective not in BINARY_OBJECTIVES:
        return dict(zip(range(output_count), bases * output_count if len(bases) == 1 else bases, strict=True))
    [base] = bases
    if objective.endswith(":logistic"):  # XGBoost converts it to a margin in float32, which matters near 1
        if version >= BASE_SCORE_CLAMP_VERSION and 0 <= base <= 1:
            base = float(np.clip(base, BASE_SCORE_EPSILON, 1 - BASE_SCORE_EPSILON))
        if not 0 < base < 1:
            raise InputError(f"base_score is {base}, which is not a probability")
        with np.errstate(over="ignore"):
            base = -math.log(np.float32(1) / np.float32(base) - np.float32(1))
    return {1: base}


def _parse_trees(forest: Forest, weights: list[float], is_binary: bool) -> list[list[Node]]:
    """Trees that were added without dropout may have no entry in `weights`, and have weight 1."""
    if len(weights) > len(forest.trees):
        raise InputError(f"weight_drop has {len(weights)} weights for {len(forest.trees)} trees")
    if any(entry.id not in (None, index) for index, entry in enumerate(forest.trees)):
        raise InputError("the trees are not in the order of their `id`")
    weights = _round_to_float32(weights) + [1] * (len(forest.trees) - len(weights))
    entries = zip(forest.trees, forest.tree_info, weights, strict=True)
    return [_parse_tree(entry, group + is_binary, weight) for entry, group, weight in entries]


def _parse_tree(entry: TreeEntry, first_class: int, weight: float) -> list[Node]:
    segments = zip(entry.categories_nodes, entry.categories_segments, entry.categories_sizes, strict=True)
    members = {index: frozenset(entry.categories[start : start + size]) for index, start, size in segments}
    size, vectors = entry.tree_param.size_leaf_vector, _round_to_float32(entry.leaf_weights or entry.base_weights)
    values = _round_to_float32(entry.split_conditions)
    columns = zip(
        entry.left_children, entry.right_children, entry.split_indices, values, entry.default_left, strict=True
    )
    nodes: list[Node] = []
    for index, (left, right, column, value, default_left) in enumerate(columns):
        if left == -1 and size > 1:
            start = size * (right if entry.leaf_weights else index)
            if not 0 <= start <= len(vectors) - size:
                raise InputError(f"leaf {index} has no scores")
            nodes.append({offset: weight * vectors[start + offset] for offset in range(size)})
        elif left == -1:
            nodes.append({first_class: weight * value})
        elif (index in members) != (entry.split_type[index] if entry.split_type else 0):
            raise InputError(f"split_type and categories_nodes disagree on node {index}")
        elif index in members:
            nodes.append(CategoricalSplit(column, members[index], not default_left, right, left))
        else:
            nodes.append(NumericSplit(column, value, not default_left, right, left))
    return nodes


def _apply_missing_value(trees: list[list[Node]], value: float, category_names: Mapping[int, Sequence[str]]) -> None:
    """Sends `value` along each split's default branch."""
    if any(value in range(len(names)) for names in category_names.values()):
        raise UnsupportedModelError(
            f"an XGBoost model whose missing value, {value:g}, is also the code of a data frame's category"
        )
    for nodes in trees:
        for index, node in enumerate(nodes.copy()):
            if isinstance(node, NumericSplit):
                treat_as_missing(nodes, index, (value, value))
            elif isinstance(node, CategoricalSplit) and node.column not in category_names and value.is_integer():
                members = node.members | {int(value)} if node.default_branch else node.members - {int(value)}
                nodes[index] = node._replace(members=members)


def _parse_category_names(categories: CategoryTable, version: Version) -> dict[int, list[str]]:
    """XGBoost 3.1 and later store them for a model that was fitted to a data frame."""
    names = {}
    for column, entry in enumerate(categories.enc):
        values = np.array(entry.values, dtype=np.int64)
        if entry.offsets is None:
            if entry.type not in CATEGORY_DTYPES:
                raise UnknownFieldError(f"the XGBoost category type {entry.type} of column {column}")
            names[column] = [str(value) for value in values.astype(CATEGORY_DTYPES[entry.type]).tolist()]
        elif entry.offsets:
            content = values.astype(np.uint8).tobytes()
            if version < UTF8_CATEGORY_VERSION and not content.isascii():
                raise UnsupportedModelError(
                    "non-ASCII category names from XGBoost before 3.4, which saves them truncated"
                )
            names[column] = [content[start:end].decode() for start, end in pairwise(entry.offsets)]
    return names
