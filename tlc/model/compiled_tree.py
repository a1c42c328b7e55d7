"""Traverses one tree in code that numba compiles, directly on a row matrix. Only `ModelEvaluator` imports this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from tlc.model.comparators import Comparator
from tlc.model.definition import Branch, ModelDefinition
from tlc.model.features import NumberFeature, Term
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.caches import ensure_cache_directory

ensure_cache_directory("numba")

BATCH_SIZE = 128  # rows that descend in lockstep, which hides the latency of each row's comparisons


class CompiledTree(NamedTuple):
    """A tree as arrays. A row's terms are its feature values, followed by the `indicators`."""

    lows: Floats  # by feature, as are the next three
    highs: Floats
    is_integer: Bools
    is_required: Bools  # whether a missing value is invalid
    codes: Floats  # a row per coded feature: its index, offset, step and maximum code
    is_aligned: Bools  # by feature: `has_aligned_code`
    observed_ranges: Floats  # a row per feature
    indicators: Ints  # a row per indicator: a feature, and a category or -1 for a missing value
    links: np.ndarray  # by node: the false child, the true child, and the start and end of its `weights`
    constants: Floats  # by node: the bias, and the bound on the sum's error or -1 if it is exact
    weights: Floats
    columns: np.ndarray  # the term that each weight multiplies
    scales: Floats  # 2 ** -shift for each weight on high bits, else 1

    @classmethod
    def from_model(cls, model: ModelDefinition, terms: list[Term], comparators: Sequence[Comparator]) -> CompiledTree:
        nodes = model.trees[0].nodes
        numeric = [feature if isinstance(feature, NumberFeature) else None for feature in model.features]
        codes = [(i, f.code.offset, f.code.step, 2**f.code.bits - 1) for i, f in enumerate(numeric) if f and f.code]
        indicators = [term for term in terms if term.shift is None]
        term_columns = {term: column for column, term in enumerate([*map(Term, range(len(numeric))), *indicators])}
        column_map = np.array([term_columns.get(term, term.feature) for term in terms], dtype=np.uint32)
        scale_map = np.array([0.5 ** (term.shift or 0) for term in terms])
        links, constants = np.zeros((len(nodes), 4), np.uint32), np.zeros((len(nodes), 2))
        weights, columns, start = [np.empty(0)], [np.empty(0, np.int64)], 0
        for index, node in enumerate(nodes):
            if isinstance(node, Branch):
                comparator = comparators[node.unit]
                links[index] = node.false, node.true, start, start + len(comparator.weights)
                constants[index] = comparator.bias, comparator.error or -1
                weights.append(comparator.weights)
                columns.append(comparator.columns)
                start += len(comparator.weights)
        return cls(
            np.array([feature.low if feature else -1 for feature in numeric], float),
            np.array([feature.high if feature else np.inf for feature in numeric], float),
            np.array([bool(feature and feature.integer) for feature in numeric], bool),
            np.array([bool(feature and not feature.missing) for feature in numeric], bool),
            np.array(codes, float).reshape(-1, 4),
            np.array([bool(feature and feature.has_aligned_code) for feature in numeric], bool),
            np.array([f.observed_range if f else (-1, np.inf) for f in numeric], float).reshape(-1, 2),
            np.array([(i, -1 if part == "missing" else part) for i, part in indicators], np.int64).reshape(-1, 2),
            links,
            constants,
            np.concatenate(weights),
            column_map[np.concatenate(columns)],
            scale_map[np.concatenate(columns)],
        )

    def find_leaves(self, rows: np.ndarray) -> tuple[Ints, bool, Bools]:
        """As `ModelEvaluator.find_leaves`, but the leaf is -1 for a row that floating point cannot decide."""
        leaves, is_clamped = np.empty(len(rows), dtype=np.int64), np.empty(len(rows), dtype=bool)
        return leaves, _traverse_tree(tuple(self), rows, leaves, is_clamped), is_clamped


@njit(cache=True, nogil=True)
def _traverse_tree(tree: tuple, rows: np.ndarray, leaves: Ints, is_clamped: Bools) -> bool:
    lows, highs, is_integer, is_required, codes, is_aligned, observed_ranges = tree[:7]
    indicators, links, constants, weights, columns, scales = tree[7:]
    row_count, feature_count = rows.shape
    terms = np.empty((BATCH_SIZE, feature_count + len(indicators)))
    active_rows, active_nodes = np.empty(BATCH_SIZE, np.uint32), np.empty(BATCH_SIZE, np.uint32)
    is_invalid = False
    for start in range(0, row_count, BATCH_SIZE):
        size = min(BATCH_SIZE, row_count - start)
        for i in range(size):
            row, is_outside = np.uint64(start + i), False
            for j in range(feature_count):
                value = np.float64(rows[row, j])
                is_missing = value != value
                is_invalid |= (is_missing & is_required[j]) | (is_integer[j] & (np.floor(value) < value))
                is_outside |= (value < observed_ranges[j, 0]) | (value > observed_ranges[j, 1])
                value = lows[j] if value < lows[j] else value
                value = highs[j] if value > highs[j] else value
                terms[i, j] = 0.0 if is_missing else value
            for j in range(len(codes)):
                column = np.uint64(codes[j, 0])
                value, offset, step = terms[i, column], codes[j, 1], codes[j, 2]
                value = np.floor(value / step) * step if is_aligned[column] else value
                code = min(max(np.floor((value - offset) / step), 0.0), codes[j, 3])
                terms[i, column] = 0.0 if rows[row, column] != rows[row, column] else code
            for j in range(len(indicators)):
                value = np.float64(rows[row, indicators[j, 0]])
                terms[i, feature_count + j] = value != value if indicators[j, 1] < 0 else value == indicators[j, 1]
            active_rows[i], active_nodes[i], leaves[row], is_clamped[row] = i, 0, 0, is_outside
        active_count = size if links[0, 0] else 0
        while active_count:
            next_count = np.uint64(0)
            for slot in range(active_count):
                i, node = active_rows[slot], active_nodes[slot]
                total = constants[node, 0]
                for k in range(links[node, 2], links[node, 3]):
                    value = terms[i, columns[k]] * scales[k]
                    total += weights[k] * (np.floor(value) if scales[k] < 1 else value)
                child, is_decided = links[node, np.uint64(total > 0)], abs(total) > constants[node, 1]
                leaves[np.uint64(start + i)] = np.int64(child) if is_decided else -1
                active_rows[next_count], active_nodes[next_count] = i, child
                next_count += np.uint64(is_decided & (links[child, 0] != 0))
            active_count = np.int64(next_count)
    return not is_invalid
