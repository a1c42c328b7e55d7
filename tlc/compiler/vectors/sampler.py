"""Samples a pool of rows of valid codes that covers every part of a model's trees."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tlc.compiler.vectors.float_ranks import FloatRanks
from tlc.model.definition import Branch, ModelDefinition, ThresholdUnit, Tree
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature
from tlc.model.input_layout import InputLayout
from tlc.support.arrays import Bools, Floats, Ints

POOL_ELEMENTS = 100_000  # times the effort
POOL_ROWS = 2_000  # times the effort
BOX_ELEMENTS = 2_000_000  # times the effort, for each tree
MAX_SAMPLED_NODES = 4_000  # of an ensemble, at effort 1
MIN_ROWS_PER_SIDE = 4  # on each side of a unit
BOUNDARY_ROUNDS, BOUNDARY_SAMPLES = 8, 24  # the second is per side and round
EXTRAPOLATION_ROUNDS = 4
LARGE_MODEL_UNITS = 200  # times the effort; above it, the rounds are halved to bound the compile time
MAX_STEP = 2.0**53


def _subsample_trees(model: ModelDefinition) -> ModelDefinition:
    """A subset of a large ensemble, which has is_other_side more nodes than a short simulation has rows."""
    stride = 1 + model.node_count // MAX_SAMPLED_NODES
    return replace(model, trees=model.trees[::stride]) if stride > 1 and len(model.trees) > 1 else model


def get_axis_split(unit: ThresholdUnit) -> tuple[int, int, bool] | None:
    """For a unit on one numeric feature: its index, the last code below the threshold, and whether it is 1 above."""
    terms = [(term, weight) for term, weight in unit.weights.items() if term.part != "missing"]
    if len(terms) != 1 or terms[0][0].part != "value" or len({term.feature for term in unit.weights}) > 1:
        return None
    [(term, weight)] = terms
    return term.feature, (-int(unit.bias) + (weight < 0)) // int(weight), weight > 0


class PoolSampler:
    """`model` is quantised; the margins of `source` give the distribution of rows. Run time grows with `effort`.

    The rows are for `ranked_model`, in which floats are small integers.
    """

    def __init__(self, model: ModelDefinition, source: ModelDefinition, effort: int = 1) -> None:
        self.model, self.source, self.effort = model, source, effort
        self.evaluator, self.ranks = ModelEvaluator(model), FloatRanks(model)
        self.ranked_model = _subsample_trees(self.ranks.model) if effort == 1 else self.ranks.model
        self.ranked_layout = InputLayout(self.ranked_model)
        self.ranked_evaluator = self.evaluator if self.ranked_model is model else ModelEvaluator(self.ranked_model)
        self.generator = np.random.default_rng(0)
        fields = self.ranked_layout.fields
        self.min_codes = np.array([field.min_code for field in fields], dtype=np.int64)
        self.max_codes = np.array([field.max_code for field in fields], dtype=np.int64)
        self.code_counts = np.array([1 << field.bits for field in fields], dtype=np.int64)
        self.is_number = np.array([isinstance(field.feature, NumberFeature) for field in fields], dtype=bool)

    def build_term_matrix(self, codes: Ints) -> Floats:
        return self.ranked_evaluator.build_term_matrix(self.ranked_layout.decode_inputs(codes))

    def sample_pool(self) -> Ints:
        count = self.effort * min(POOL_ROWS, POOL_ELEMENTS // max(len(self.code_counts), 1))
        boxes = [self._sample_leaf_boxes(tree) for tree in self.ranked_model.trees]
        pool = np.vstack([self._sample_from_margins(count), *boxes, self._sample_uniform(count)])
        if not any(len(unit.weights) > 1 and not get_axis_split(unit) for unit in self.ranked_model.units):
            return pool  # the boxes cover an axis-aligned tree
        round_divisor = 2 if len(self.ranked_model.units) > LARGE_MODEL_UNITS * self.effort else 1
        for _ in range(BOUNDARY_ROUNDS // round_divisor):
            if not len(crossed := self._cross_boundaries(pool, count)):
                break
            pool = np.vstack([crossed, pool])
        for _ in range(EXTRAPOLATION_ROUNDS // round_divisor):
            pool = np.vstack([self._extrapolate_rows(pool, count // EXTRAPOLATION_ROUNDS), pool])
        return pool

    def _iterate_visits(self, matrix: Floats) -> Iterator[tuple[int | None, Ints]]:
        """Each unit, or None for a leaf, with rows that reach it."""
        for tree in self.ranked_model.trees:
            for index, rows in self.ranked_evaluator.walk_tree(tree, matrix):
                node = tree.nodes[index]
                yield node.unit if isinstance(node, Branch) else None, self.generator.permutation(rows)
        for unit in self.ranked_model.table_units:
            yield unit, self.generator.permutation(len(matrix))

    def _iterate_sums(self, matrix: Floats) -> Iterator[tuple[int, Ints, Floats]]:
        """Each unit, with the rows that reach it and its sum on each."""
        for unit, rows in self._iterate_visits(matrix):
            if unit is not None:
                comparator = self.ranked_evaluator.comparators[unit]
                yield unit, rows, comparator.compute_sums(matrix[rows[:, None], comparator.columns])

    def _sample_uniform(self, count: int) -> Ints:
        codes = self.generator.integers(self.min_codes, self.max_codes + 1, size=(count, len(self.min_codes)))
        for column, field in enumerate(self.ranked_layout.fields):
            for code in field.special_codes:
                codes[self.generator.random(count) < 0.1, column] = code
        return codes

    def _sample_from_margins(self, count: int) -> Ints:
        margins = [unit.margins for unit in self.source.units if unit.margins]
        location, scale = np.full((2, len(margins), len(self.code_counts)), np.nan)
        for row, summary in enumerate(margins):
            location[row, list(summary.location)] = list(summary.location.values())
            scale[row, list(summary.scale)] = list(summary.scale.values())
        picks = np.arange(max(count, len(margins)) if margins else 0) % max(len(margins), 1)
        values = location[picks] + scale[picks] * self.generator.normal(0, 0.7, (len(picks), len(self.code_counts)))
        return np.where(
            np.isnan(values),
            self._sample_uniform(len(picks)),
            np.maximum(self.ranked_layout.encode_rows(values), self.min_codes),
        )

    def _sample_leaf_boxes(self, tree: Tree) -> Ints:
        """A row for each leaf, within the bounds that the one-term units on its path set."""
        boxes: dict[int, dict[int, tuple[int, int]]] = {0: {}}
        leaves = []
        for index in tree.topological_order:
            if (box := boxes.pop(index, None)) is None:
                continue
            if not isinstance(node := tree.nodes[index], Branch):
                leaves.append(box)
                continue
            if not (split := get_axis_split(self.ranked_model.units[node.unit])):
                boxes[node.true] = boxes[node.false] = box
                continue
            column, last_below, is_increasing = split
            field = self.ranked_layout.fields[column]
            low, high = box.get(column, (field.min_code, field.max_code))
            below, above = (node.false, node.true) if is_increasing else (node.true, node.false)
            for child, bounds in ((below, (low, min(high, last_below))), (above, (max(low, last_below + 1), high))):
                if bounds[0] <= bounds[1]:
                    boxes[child] = box | {column: bounds}
        leaves = [box for box in leaves if box]
        leaves = leaves[:: 1 + len(leaves) * len(self.code_counts) // (self.effort * BOX_ELEMENTS)]
        codes = self._sample_uniform(len(leaves))
        for row, box in enumerate(leaves):
            for column, (low, high) in box.items():
                codes[row, column] = low + codes[row, column] % (high - low + 1)
        return codes

    def _cross_boundaries(self, pool: Ints, max_count: int) -> Ints:
        """Where few rows take one side of a unit, moves the nearest other rows across in random directions."""
        matrix, candidates = self.build_term_matrix(pool), []
        for unit, rows, sums in self._iterate_sums(matrix):
            for is_other_side in (sums > 0, sums <= 0):
                if is_other_side.any() and len(rows) - is_other_side.sum() < MIN_ROWS_PER_SIDE:
                    nearest = rows[is_other_side][np.abs(sums[is_other_side]).argsort()[:BOUNDARY_SAMPLES]]
                    candidates += [(unit, row) for row in np.resize(nearest, BOUNDARY_SAMPLES)]
        units, rows = self.generator.permutation(np.array(candidates, np.int64).reshape(-1, 2))[:max_count].T
        weights, biases = self._get_hyperplanes(units)
        slopes, sums = self._select_value_weights(weights), np.einsum("ij,ij->i", matrix[rows], weights) + biases - 0.5
        with np.errstate(all="ignore"):
            directions = slopes * (self.code_counts * self.generator.random(slopes.shape) ** 2) ** 2
            lengths = -sums / (slopes * directions).sum(axis=1) * (1 + self.generator.exponential(size=len(rows)))
            steps = np.clip(np.nan_to_num(directions * lengths[:, None]), -MAX_STEP, MAX_STEP)
        return self._apply_steps(pool[rows], np.floor(steps + self.generator.random(steps.shape)).astype(np.int64))

    def _extrapolate_rows(self, pool: Ints, count: int) -> Ints:
        """Each unit's extreme rows with some features increased, since real rows may never set an adder's MSBs."""
        matrix, starts = self.build_term_matrix(pool), []
        for _, rows, sums in self._iterate_sums(matrix):
            starts += [rows[sums.argmin()], rows[sums.argmax()], rows[0]]
        codes = pool[np.resize(self.generator.permutation(np.array(starts, np.int64)), count if starts else 0)]
        probabilities, sizes = self.generator.random((2, len(codes), 1))
        moves = (self.generator.random(codes.shape) < probabilities) * (self.max_codes - codes)
        return self._apply_steps(codes, (moves * self.generator.random(codes.shape) ** sizes).astype(np.int64))

    def _get_hyperplanes(self, units: Ints) -> tuple[Floats, Floats]:
        """A row of weights for each unit, with a column per term, and the biases."""
        weights, biases = np.zeros((len(units), len(self.ranked_evaluator.terms))), np.zeros(len(units))
        for row, unit in enumerate(units.tolist()):
            comparator = self.ranked_evaluator.comparators[unit]
            weights[row, comparator.columns], biases[row] = comparator.weights, comparator.bias
        return weights, biases

    def _select_value_weights(self, weights: Floats) -> Floats:
        """The weights of the value terms, with one column per feature."""
        by_feature = np.zeros((len(weights), len(self.code_counts)))
        for column, term in enumerate(self.ranked_evaluator.terms):
            if term.shift is not None:
                by_feature[:, term.feature] += weights[:, column] * 0.5**term.shift
        return by_feature

    def _apply_steps(self, codes: Ints, steps: Ints) -> Ints:
        return np.where(self._mask_numeric_codes(codes), np.clip(codes + steps, self.min_codes, self.max_codes), codes)

    def _mask_numeric_codes(self, codes: Ints) -> Bools:
        return self.is_number & (codes <= self.max_codes)
