"""Tree alternating optimisation (TAO) of integer units against their LUT cost.

With the rest of the tree fixed, each row at a node has a gain: how much lower its loss is in the true subtree than in
the false one. The best unit for those gains is then found without reference to the tree or the loss.
"""

from dataclasses import dataclass, replace

import numpy as np

from tlc.support.arrays import Bools, Floats, Ints
from tlc.training.kernel import kernel
from tlc.training.tree.builder import Examples, Node, PlaneTree
from tlc.training.tree.integer_design import IntegerExamples
from tlc.training.tree.integer_rounding import refit_unit
from tlc.training.tree.integer_units import (
    BIAS,
    TERM_COUNT,
    UNIT_SIZE,
    SearchData,
    compute_penalty,
    find_axis_unit,
    gather_columns,
    get_columns,
    improve_unit,
)

MAX_GAIN_ROWS = 8000  # per node: rows on which units are compared
MAX_SEARCH_ROWS = 1000  # of those, rows on which units are searched
MAX_SEARCH_COLUMNS = 40
STUMP_ITERATIONS = 2
GROWTH_PENALTY = 0.005  # per LUT, as a fraction of the gain of a perfect split


@dataclass(frozen=True)
class UnitOptimiser:
    examples: IntegerExamples
    lut_penalty: float  # in training errors
    random: np.random.Generator

    def optimise_tree(self, tree: PlaneTree, restart: bool, column_masks: Bools | None = None) -> PlaneTree:
        """Optimise each unit once, from the root down. `column_masks` has the columns that each node may read."""
        examples, tree = self.examples, replace(tree, planes=tree.planes.copy())
        leaves = examples.fit_leaves(tree.counts)
        for node, rows in tree.route_rows(examples):  # lazy, so each node's rows reflect its new ancestors
            if tree.children[node, 0] and len(rows) > 1:
                rows, scale = self._sample_rows(rows)
                nodes = np.empty((2, len(rows)), np.int64)
                _fill_leaves(examples.matrix, rows, tree.planes, tree.children, node, nodes)
                gains = scale * examples.compute_gains(rows, leaves, *nodes)
                mask = None if column_masks is None else column_masks[node]
                tree.planes[node] = self._optimise_unit(tree.planes[node], rows, gains, restart, mask)
        return tree.recount_classes(examples)

    def learn_unit(self, _: Examples, node: Node) -> Floats | None:
        """A `Learner`: alternate between a stump's unit and its two leaves."""
        examples, (rows, scale) = self.examples, self._sample_rows(node.rows)
        unit: Floats = np.zeros(UNIT_SIZE)
        gains = examples.compute_initial_gains(rows)
        for iteration in range(STUMP_ITERATIONS):
            penalty = self.lut_penalty / 3 + GROWTH_PENALTY * scale * float(gains[gains > 0].sum())
            unit = replace(self, lut_penalty=penalty)._optimise_unit(unit, rows, scale * gains, restart=not iteration)
            is_active = examples.compute_sums(unit, rows) > 0
            if is_active.all() or not is_active.any():
                return None
            counts = np.array([examples.count_classes(rows[is_active == side]) for side in (0, 1)])
            gains = examples.compute_gains(rows, examples.fit_leaves(counts), 0, 1)
        return unit

    def _sample_rows(self, rows: Ints) -> tuple[Ints, float]:
        """Return at most `MAX_GAIN_ROWS` of `rows`, and the factor that restores their total weight."""
        if len(rows) <= MAX_GAIN_ROWS:
            return rows, 1.0
        return np.sort(self.random.choice(rows, MAX_GAIN_ROWS, replace=False)), len(rows) / MAX_GAIN_ROWS

    def _optimise_unit(
        self, unit: Floats, rows: Ints, gains: Floats, restart: bool, mask: Bools | None = None
    ) -> Floats:
        """Return the best of `unit`, its local optimum, and the optimum from a new start.

        That start is the best single term if `restart`, and else a logistic regression.
        """
        examples, magnitudes = self.examples, np.abs(gains)
        if not magnitudes.any():
            return unit
        probabilities = np.minimum(magnitudes / max(magnitudes.sum() / MAX_SEARCH_ROWS, 0.3 * magnitudes.max()), 1)
        sample = np.flatnonzero(self.random.random(len(rows)) < probabilities)
        if len(sample) < 2:
            return unit
        columns = np.arange(len(examples.bits)) if mask is None else np.flatnonzero(mask)
        data = self._gather_data(rows[sample], columns, gains[sample] / probabilities[sample])
        if len(columns) > MAX_SEARCH_COLUMNS:
            correlations = np.abs(data.z_scores[:-1] @ (data.gains - data.gains.mean()))
            columns = np.union1d(columns[np.argsort(-correlations)[:MAX_SEARCH_COLUMNS]], get_columns(unit)).astype(int)
            data = self._gather_data(rows[sample], columns, data.gains)
        continued = unit.copy()
        get_columns(continued)[:] = np.searchsorted(columns, get_columns(unit))
        restarted = continued.copy()
        if restart:
            find_axis_unit(data, restarted)
            improve_unit(data._replace(penalty=data.penalty / 2), restarted, 3)
        else:
            refit_unit(data, restarted)
        improve_unit(data, restarted, 1)
        candidates = [restarted]
        if unit[TERM_COUNT]:
            improve_unit(data, continued, 2)
            candidates.append(continued)
        for candidate in candidates:
            get_columns(candidate)[:] = columns[get_columns(candidate).astype(int)]

        def compute_score(candidate: Floats) -> float:
            gain = gains @ (examples.compute_sums(candidate, rows) > 0)
            return float(gain - compute_penalty(candidate, examples.bits, self.lut_penalty))

        return max([unit, *candidates], key=compute_score) if unit[TERM_COUNT] else restarted

    def _gather_data(self, rows: Ints, columns: Ints, gains: Floats) -> SearchData:
        width, examples = len(columns), self.examples
        codes, z_scores = np.empty((width, len(rows))), np.ones((width + 1, len(rows)), np.float32)
        data = SearchData(
            codes, z_scores, np.empty(width), np.empty(width), examples.bits[columns], gains, self.lut_penalty
        )
        gather_columns(examples.matrix, rows, columns, data)
        return data


@kernel
def _fill_leaves(matrix: Floats, rows: Ints, units: Floats, children: Ints, parent: int, leaves: Ints) -> None:
    """Find the leaf that each row reaches from each child of `parent`."""
    for side in range(2):
        for i in range(len(rows)):
            node, row = np.uint64(children[parent, side]), np.uint64(rows[i])
            while children[node, 0]:
                total = units[node, BIAS]
                for index in range(2, 2 + 2 * int(units[node, TERM_COUNT]), 2):
                    total += np.trunc(units[node, index + 1] * matrix[row, np.uint64(units[node, index])])
                node = np.uint64(children[node, np.uint64(total > 0)])
            leaves[side, i] = node
