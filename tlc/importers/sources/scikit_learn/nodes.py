"""The node arrays of scikit-learn's trees. Its `predict` has no bounds checks, so every index is validated here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tlc.importers.source import (
    CategoricalSplit,
    Categories,
    Node,
    NumericSplit,
    UnsupportedModelError,
    decode_bitset,
    get_next_float,
)
from tlc.importers.sources.field_table import FieldTable
from tlc.support.arrays import Floats
from tlc.support.errors import InputError

LEAF_CHILD = -1
NUMERIC_SPLIT, BITSET_SPLIT, HASH_SPLIT = 0, 1, 2  # values of `split_kind`
TREE_STATE = FieldTable("node_count nodes values", "max_depth")
TREE_NODE = FieldTable(
    "left_child right_child feature threshold left_cat_bitset missing_go_to_left split_kind",
    "impurity n_node_samples weighted_n_node_samples",
)
HISTOGRAM_TREE = FieldTable("nodes raw_left_cat_bitsets", "binned_left_cat_bitsets")
HISTOGRAM_NODE = FieldTable(
    "value feature_idx num_threshold missing_go_to_left left right is_leaf is_categorical bitset_idx",
    "count gain depth bin_threshold",
)


def read_node_values(tree: Any, value_count: int) -> Floats:
    """A row of `value_count` class fractions or scores for each node."""
    if tree.node_count < 1 or tree.value.shape[1:] != (1, value_count):
        raise InputError(f"a tree's values have shape {tree.value.shape}, expected (node_count, 1, {value_count})")
    return tree.value[:, 0]


def read_tree_nodes(tree: Any, leaves: Sequence[Node], categories: Categories) -> list[Node]:
    """`leaves` has an entry for every node of `tree`."""
    state = tree.__getstate__()
    records = state["nodes"]
    TREE_STATE.check_names(state, "tree field")
    TREE_NODE.check_names(records.dtype.names, "tree node field")
    indices = np.flatnonzero(records["left_child"] != LEAF_CHILD)
    _check_children(indices, records, ("left_child", "right_child"))
    splits, nodes = records[indices], list(leaves)
    names = ("feature", "threshold", "missing_go_to_left", "split_kind", "left_child", "right_child")
    for index, column, threshold, missing_left, split_kind, left, right in zip(
        indices.tolist(), *(splits[name].tolist() for name in names), strict=True
    ):
        if split_kind == NUMERIC_SPLIT and column not in categories:
            nodes[index] = NumericSplit(column, get_next_float(threshold), not missing_left, right, left)
            continue
        if split_kind not in (NUMERIC_SPLIT, BITSET_SPLIT, HASH_SPLIT):
            raise UnsupportedModelError(f"a tree node with split_kind={split_kind}")
        codes, bitset = np.arange(_count_categories(categories, column)), records["left_cat_bitset"][index]
        if split_kind == BITSET_SPLIT:
            members = decode_bitset(bitset.tolist())
        else:  # a numeric split of a categorical feature separates its missing values
            goes_left = codes <= threshold if split_kind == NUMERIC_SPLIT else _hash_codes(codes, bitset[0]) & 1
            members = frozenset(np.flatnonzero(goes_left).tolist())
        nodes[index] = CategoricalSplit(
            column, members, bool(missing_left), left, right, unknown_branch=bool(missing_left)
        )
    return nodes


def _hash_codes(codes: np.ndarray, seed: np.uint32) -> np.ndarray:
    """The lowbias32 hash, whose lowest bit routes a category in a random split."""
    hashes = codes.astype(np.uint32) ^ seed
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        hashes = (hashes ^ hashes >> shift) * np.uint32(multiplier)
    return hashes ^ hashes >> 16


def read_histogram_nodes(predictor: Any, class_index: int, columns: list[int], categories: Categories) -> list[Node]:
    """`columns` maps the predictor's feature indices to the model's."""
    records = predictor.nodes
    HISTOGRAM_TREE.check_names(vars(predictor), "histogram tree field")
    HISTOGRAM_NODE.check_names(records.dtype.names, "histogram tree node field")
    _check_children(np.flatnonzero(records["is_leaf"] == 0), records, ("left", "right"))

    def read_node(record: np.void) -> Node:
        if record["is_leaf"]:
            return {class_index: float(record["value"])}
        column = columns[_check_index(record, "feature_idx", len(columns))]
        left, right, missing_left = int(record["left"]), int(record["right"]), bool(record["missing_go_to_left"])
        if not record["is_categorical"]:
            return NumericSplit(column, get_next_float(float(record["num_threshold"])), not missing_left, right, left)
        _count_categories(categories, column)
        bitsets = predictor.raw_left_cat_bitsets
        members = decode_bitset(bitsets[_check_index(record, "bitset_idx", len(bitsets))].tolist())
        return CategoricalSplit(column, members, missing_left, left, right, unknown_branch=missing_left)

    return list(map(read_node, records))


def _count_categories(categories: Categories, column: int) -> int:
    if column not in categories:
        raise InputError(f"a tree has a categorical split on feature {column}, which is not categorical")
    return len(categories[column])


def _check_index(record: np.void, field: str, count: int) -> int:
    if not 0 <= (index := int(record[field])) < count:
        raise InputError(f"a tree node has {field}={index}, expected 0 to {count - 1}")
    return index


def _check_children(parents: np.ndarray, records: np.ndarray, child_fields: tuple[str, str]) -> None:
    """Children follow their parent in the array, which also rules out cycles."""
    for field in child_fields:
        children = records[field][parents]
        if len(invalid := np.flatnonzero((children <= parents) | (children >= len(records)))):
            raise InputError(
                f"tree node {parents[invalid[0]]} has {field}={children[invalid[0]]}, "
                f"expected the index of a later node below node_count={len(records)}"
            )
