"""A classifier's scores as the integers that its circuit computes.

Each is described by a derived model with the same units, so the evaluator, the lowering and the prover sum it as they
sum any votes.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tlc.model.definition import Leaf, ModelDefinition, Tree
from tlc.support.arrays import Ints

TRAINED_PROBABILITY_BITS = 8  # finer than the row counts of most leaves
IMPORTED_PROBABILITY_BITS = 17  # within 1e-5 of the source's probability


@dataclass(frozen=True)
class ClassScores:
    """The score of each class is `step` times its votes in `model`."""

    model: ModelDefinition
    step: float

    @classmethod
    def from_model(cls, model: ModelDefinition) -> ClassScores:
        """A single tree votes its leaf's probabilities. Two classes with leaf scores vote 0 and their difference."""
        if model.head.aggregation == "single_tree":
            scale, leaf_votes = _round_probabilities(model)
            voting_model = _replace_leaves(model, lambda _, index, __: Leaf.from_votes(leaf_votes[index]))
            return cls(voting_model, 1 / scale)
        step = float((model.origin and model.origin.score_per_vote) or 1)
        if not model.head.is_binary_score:
            return cls(model, step)
        model = _replace_leaves(model, lambda _, __, leaf: Leaf.from_votes({1: _subtract_votes(leaf.class_scores, 1)}))
        return cls(replace(model, base_votes={1: _subtract_votes(model.base_votes, 1)}), step)


@dataclass(frozen=True)
class BinaryScore:
    """The one score of two classes: an unsigned `word`, which is at least `threshold` for the positive class.

    The positive class's votes in `ClassScores` minus the other's are `min_difference + divisor * word`.
    """

    model: ModelDefinition  # its classes are the negative and the positive one, and the votes of the latter are `word`
    positive: int
    threshold: int
    max_word: int
    min_difference: int
    divisor: int

    @classmethod
    def from_model(cls, model: ModelDefinition, class_scores: ClassScores | None = None) -> BinaryScore:
        votes, positive = (class_scores or ClassScores.from_model(model)).model, model.positive_class
        is_count = votes.head.aggregation == "vote_count"
        leaves = [
            {i: _subtract_votes(leaf.class_scores, positive) for i, leaf in tree.leaves.items()} for tree in votes.trees
        ]
        ranges = [(-1, 1) if is_count else (min(tree.values()), max(tree.values())) for tree in leaves]
        weights = [_subtract_votes(table.votes, positive) for table in votes.tables]
        increments = [value - low for tree, (low, _) in zip(leaves, ranges, strict=True) for value in tree.values()]
        divisor = math.gcd(*increments, *weights, 2 * (is_count and bool(leaves))) or 1
        table_minimum = sum(min(weight, 0) for weight in weights)
        minimum = _subtract_votes(votes.base_votes, positive) + sum(low for low, _ in ranges) + table_minimum
        max_word = (sum(high - low for low, high in ranges) + sum(map(abs, weights))) // divisor

        def convert_leaf(tree: int, index: int, leaf: Leaf) -> Leaf:
            word = (leaves[tree][index] - ranges[tree][0]) // divisor
            return Leaf(int(leaf.class_index == positive)) if is_count else Leaf.from_votes({1: word})

        trees = _replace_leaves(votes, convert_leaf).trees
        word_model = replace(
            votes,
            classes=(model.classes[1 - positive], model.classes[positive]),
            trees=trees * (2 // divisor) if is_count else trees,  # a class leaf moves the difference by 2
            tables=tuple(
                replace(table, votes={1: weight // divisor} if weight else {})
                for table, weight in zip(votes.tables, weights, strict=True)
            ),
            base_votes={1: -table_minimum // divisor},
            operating_point=None,
        )
        min_positive = positive  # the first class wins a tie
        if model.head.aggregation == "single_tree":
            indices = (index for index, leaf in model.trees[0].leaves.items() if leaf.class_index == positive)
            min_positive = min((leaves[0][index] for index in indices), default=ranges[0][1] + 1)
        threshold = min(max(-((minimum - min_positive) // divisor), 0), max_word + 1)
        return cls(word_model, positive, threshold, max_word, minimum, divisor)

    @property
    def bits(self) -> int:
        """The width of the score and of the threshold."""
        return max(self.max_word, self.threshold, 1).bit_length()

    def convert_votes(self, votes: Ints) -> Ints:
        """Return the word for each row of `votes`, which are those of `ClassScores`."""
        return (votes[:, self.positive] - votes[:, 1 - self.positive] - self.min_difference) // self.divisor


def _subtract_votes(votes: Mapping[int, int], positive: int) -> int:
    return votes.get(positive, 0) - votes.get(1 - positive, 0)


def _replace_leaves(model: ModelDefinition, convert: Callable[[int, int, Leaf], Leaf]) -> ModelDefinition:
    """`convert` takes a reachable leaf's tree index, its node index and the leaf."""
    trees = []
    for tree_index, tree in enumerate(model.trees):
        leaves = {index: convert(tree_index, index, leaf) for index, leaf in tree.leaves.items()}
        trees.append(Tree(tuple(leaves.get(index, node) for index, node in enumerate(tree.nodes))))
    return replace(model, trees=tuple(trees))


def _round_probabilities(model: ModelDefinition) -> tuple[int, dict[int, dict[int, int]]]:
    """Return the votes for a probability of 1, and the votes of each leaf of a single tree by node index."""
    bits = model.probability_bits or (IMPORTED_PROBABILITY_BITS if model.origin else TRAINED_PROBABILITY_BITS)
    scale, leaves = 2**bits - 1, model.trees[0].leaves
    votes = {
        index: {label: round(scale * probability) for label, probability in leaf.normalised_probabilities.items()}
        for index, leaf in leaves.items()
    }
    if len(model.classes) == 2:  # rounding must not take a leaf across the threshold
        positive = model.positive_class
        levels = {index: counts.get(positive, 0) for index, counts in votes.items()}
        is_positive = {index: leaf.class_index == positive for index, leaf in leaves.items()}
        probabilities = {index: leaf.normalised_probabilities.get(positive, 0) for index, leaf in leaves.items()}
        lowest = min((probabilities[index] for index in leaves if is_positive[index]), default=2)
        is_separable = all(is_positive[index] or probabilities[index] < lowest for index in leaves)
        threshold = max(round(scale * lowest), 1) if is_separable else scale // 2 + 1
        for index, level in levels.items():
            count = max(level, threshold) if is_positive[index] else min(level, threshold - 1)
            votes[index] = {positive: count, 1 - positive: scale - count}
    divisor = math.gcd(scale, *(count for counts in votes.values() for count in counts.values()))
    return scale // divisor, {i: {label: n // divisor for label, n in counts.items()} for i, counts in votes.items()}
