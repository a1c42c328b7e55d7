"""Finds the rows on which one LUT entry or leaf decides the class, so that an error in it is observable."""

from collections.abc import Iterator

import numpy as np

from tlc.model.definition import Leaf
from tlc.model.evaluator import ModelEvaluator
from tlc.support.arrays import Bools, Floats, Ints


def find_decisive_rows(evaluator: ModelEvaluator, matrix: Floats) -> Ints:
    """Row indices: the first that each LUT entry decides, and for each leaf those with the smallest margins."""
    scores = _ScoreMargins(evaluator.compute_votes(matrix))
    row_groups = [
        *_find_lut_entry_rows(evaluator, matrix, scores),
        *_find_minimum_margin_rows(evaluator, matrix, scores),
    ]
    return np.unique(np.concatenate([np.zeros(0, np.int64), *row_groups]))


class _ScoreMargins:
    def __init__(self, votes: Ints) -> None:
        row_indices, class_count = np.arange(len(votes)), votes.shape[1]
        self.totals = (votes - votes.max(axis=1, keepdims=True)) - np.arange(
            class_count
        ) / class_count  # breaks ties by index
        self.winners = self.totals.argmax(axis=1)
        self.best, others = self.totals[row_indices, self.winners], self.totals.copy()
        others[row_indices, self.winners] = -np.inf
        self.second = others.max(axis=1)

    def compute_margins(self, class_index: int, rows: Ints | slice = slice(None)) -> Floats:
        """The class's score minus the highest other score; negative where the class loses."""
        best_other = np.where(self.winners[rows] == class_index, self.second[rows], self.best[rows])
        return self.totals[rows, class_index] - best_other


def _find_lut_entry_rows(evaluator: ModelEvaluator, matrix: Floats, scores: _ScoreMargins) -> Iterator[Ints]:
    """Critical path tracing back from the scores. It is approximate where paths reconverge."""
    unit_count = len(evaluator.model.units)
    observable: dict[int, Bools] = {}  # by signal: whether inverting it changes the class
    for signal, (table, addresses) in reversed(list(enumerate(evaluator.compute_lut_addresses(matrix), unit_count))):
        is_observable = observable.pop(signal, np.zeros(len(matrix), dtype=bool))
        for class_index, count in table.votes.items():
            margins = scores.compute_margins(class_index)
            is_observable |= evaluator.model.head.is_regression
            is_observable |= (margins > 0) != (margins + np.where(table.entries[addresses], -count, count) > 0)
        rows = np.flatnonzero(is_observable)
        yield rows[np.unique(addresses[rows], return_index=True)[1]]
        for position, source in enumerate(table.inputs):
            if source >= unit_count:
                flips = table.entries != table.entries[np.arange(len(table.entries)) ^ 1 << position]
                observable.setdefault(source, np.zeros(len(matrix), dtype=bool))[rows[flips[addresses[rows]]]] = True


def _find_minimum_margin_rows(evaluator: ModelEvaluator, matrix: Floats, scores: _ScoreMargins) -> Iterator[Ints]:
    for tree in evaluator.model.trees:
        for index, rows in evaluator.walk_tree(tree, matrix):
            if isinstance(leaf := tree.nodes[index], Leaf):
                rows = np.sort(rows)
                margins = scores.compute_margins(leaf.class_index, rows)
                yield rows[[np.where(side, np.abs(margins), np.inf).argmin() for side in (margins > 0, margins < 0)]]
