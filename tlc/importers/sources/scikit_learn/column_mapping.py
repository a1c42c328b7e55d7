"""Rewrites the splits of an estimator behind per-column preprocessing as splits on the raw columns."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tlc.importers.preprocessing import Step, fold_steps
from tlc.importers.source import (
    AxisSplit,
    CategoricalSplit,
    Node,
    NumericSplit,
    ObliqueSplit,
    SourceModel,
    UnsupportedModelError,
    format_categories,
    format_category,
    get_next_float,
)
from tlc.importers.thresholds import find_float_thresholds
from tlc.model.features import Term
from tlc.support.errors import InputError


class DerivedColumn(NamedTuple):
    """A function of the raw column `raw`: its value after `steps`, or an entry of `table`."""

    raw: int
    steps: tuple[Step, ...] = ()  # with the constants of this column alone
    table: np.ndarray | None = None  # by category, then for an unknown one; a single entry holds for every value
    fill: Any = math.nan  # the result for a missing value


@dataclass
class RawColumns:
    """What the encoders imply about the raw columns."""

    categories: dict[int, np.ndarray] = field(default_factory=dict)
    required: set[int] = field(default_factory=set)
    closed: set[int] = field(default_factory=set)


def map_splits(source: SourceModel, columns: list[DerivedColumn], raw: RawColumns, raw_count: int) -> SourceModel:
    """`source` takes `columns`. The result takes the `raw_count` raw columns, and has no preprocessing steps."""
    if len(columns) != source.column_count:
        raise InputError(
            f"the transformers give {len(columns)} columns, but {source.estimator} takes {source.column_count}"
        )
    for index, column in enumerate(columns):
        if column.table is None and (column.raw in raw.categories or index in source.categories):
            raise UnsupportedModelError(f"column {column.raw} as both a number and a category; encode it exactly once")
        if not source.accepts_missing and column.fill != column.fill:
            raw.required.add(column.raw)
        if not source.accepts_missing and column.table is not None and math.isnan(column.table[-1]):
            raw.closed.add(column.raw)
    thresholds = _find_raw_thresholds(source, columns)

    def map_node(node: Node) -> Node:
        if isinstance(node, ObliqueSplit):
            return _map_oblique_split(node, columns, raw, raw_count)
        if not isinstance(node, AxisSplit):
            return node
        column = columns[node.column]
        [default_branch] = _route_values(source, node, [column.fill])
        if column.table is None:
            return NumericSplit(column.raw, thresholds[node], default_branch, node.true, node.false)
        branches = _route_values(source, node, column.table.tolist())
        if column.raw not in raw.categories:  # a missing-value indicator
            true, false = (node.false, node.true) if branches[0] else (node.true, node.false)
            return NumericSplit(column.raw, math.nan, default_branch != branches[0], true, false)
        members = frozenset(
            np.flatnonzero(np.broadcast_to(branches, len(raw.categories[column.raw]) + 1)[:-1]).tolist()
        )
        return CategoricalSplit(column.raw, members, default_branch, node.true, node.false, branches[-1])

    return replace(
        source,
        column_count=raw_count,
        trees=[list(map(map_node, nodes)) for nodes in source.trees],
        steps=(),
        categories={column: format_categories(values) for column, values in raw.categories.items()},
        category_values={column: values.tolist() for column, values in raw.categories.items()},
        accepts_missing=True,
        required_columns=frozenset(raw.required),
        closed_columns=frozenset(raw.closed),
        sparse_rows=source.sparse_rows and "refused",
        assign_categories=None,
    )


def _find_raw_thresholds(source: SourceModel, columns: list[DerivedColumn]) -> dict[AxisSplit, float]:
    splits_by_column = defaultdict(list)
    for split in source.iter_nodes(NumericSplit):
        splits_by_column[split.column].append(split)
    thresholds: dict[AxisSplit, float] = {}
    for index, splits in splits_by_column.items():
        if columns[index].table is None:
            steps = (*columns[index].steps, *source.steps)
            largest = find_float_thresholds(steps, [split._replace(column=0) for split in splits], "float64")
            for split, value in zip(splits, largest, strict=True):
                thresholds[split] = -math.inf if math.isnan(value) else get_next_float(value)
    return thresholds


def _route_values(source: SourceModel, split: AxisSplit, values: list[float]) -> list[bool]:
    """Whether each input value of the estimator takes the true branch."""
    if isinstance(split, NumericSplit):
        branches = (source.apply_steps(np.array(values, dtype=float)) >= split.threshold).tolist()
    else:
        by_name = {name: index in split.members for index, name in enumerate(source.categories[split.column])}
        branches = [by_name.get(format_category(value), split.unknown_branch) for value in values]
    return [branch if value == value else split.default_branch for value, branch in zip(values, branches, strict=True)]


def _map_oblique_split(split: ObliqueSplit, columns: list[DerivedColumn], raw: RawColumns, width: int) -> ObliqueSplit:
    """An unknown category has no term, so its contribution goes to the bias."""
    weights, bias, terms = np.zeros(width), split.bias, defaultdict[Term, float](float)
    for weight, column in zip(split.weights.tolist(), columns, strict=True):
        if column.table is None:
            slope, offset = fold_steps(column.steps, np.array([weight]), 0)
            weights[column.raw] += slope[0]
        else:
            *products, offset = (weight * np.nan_to_num(column.table)).tolist()
            for index, product in enumerate(products):
                terms[Term(column.raw, index)] += product - offset
        bias += offset
        if column.raw not in raw.required:
            terms[Term(column.raw, "missing")] += weight * column.fill - offset
    return ObliqueSplit(weights, bias, split.true, split.false, terms)
