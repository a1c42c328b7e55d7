"""Leaf scores in the form that needs the fewest bits. Only the differences between class totals decide the class."""

from dataclasses import replace
from typing import NamedTuple

from tlc.model.definition import Leaf, ModelDefinition, Tree


class TreeScores(NamedTuple):
    """What one tree adds to one class, by leaf node. The minimum is 0."""

    tree: int
    votes: dict[int, int]


class NormalisedScores(NamedTuple):
    """Addends and bases by class. With two classes, class 0 has no addends: its base is the threshold for class 1."""

    addends: list[list[TreeScores]]
    bases: list[int]  # the minimum is 0
    offset: int  # subtracted from every base

    @classmethod
    def from_model(cls, model: ModelDefinition, by_class: bool = False) -> NormalisedScores:
        """With `by_class`, two classes keep their own addends, as more classes do."""
        class_count = len(model.score_names)
        addends: list[list[TreeScores]] = [[] for _ in range(class_count)]
        bases = [model.base_votes.get(index, 0) for index in range(class_count)]
        for tree_index, tree in enumerate(model.trees):
            leaf_votes = {index: leaf.class_scores for index, leaf in tree.leaves.items()}
            if class_count == 2 and not by_class:
                leaf_votes = {leaf: {1: scores.get(1, 0) - scores.get(0, 0)} for leaf, scores in leaf_votes.items()}
            for index in {index for scores in leaf_votes.values() for index in scores}:
                minimum = min(scores.get(index, 0) for scores in leaf_votes.values())
                votes = {leaf: scores.get(index, 0) - minimum for leaf, scores in leaf_votes.items()}
                bases[index] += minimum
                if any(votes.values()):
                    addends[index].append(TreeScores(tree_index, votes))
        return cls(addends, [base - min(bases) for base in bases], min(bases))

    @property
    def bits(self) -> int:
        """The signed width of any total or, with two classes, of their difference."""
        spans = [sum(max(addend.votes.values()) for addend in addends) for addends in self.addends]
        offset = -self.bases[0] if len(spans) == 2 else self.offset
        totals = [offset + base + votes for base, span in zip(self.bases, spans, strict=True) for votes in (0, span)]
        return 1 + max(max(totals), ~min(totals)).bit_length()

    def apply_to_model(self, model: ModelDefinition) -> ModelDefinition:
        """Return `model`, from which these scores were derived, with them as its leaf votes and base votes."""
        leaf_votes: list[dict[int, dict[int, int]]] = [{} for _ in model.trees]
        for index, addends in enumerate(self.addends):
            for tree, votes in addends:
                for leaf, count in votes.items():
                    if count:
                        leaf_votes[tree].setdefault(leaf, {})[index] = count
        trees = tuple(
            Tree(tuple(Leaf.from_votes(new.get(i, {})) if isinstance(n, Leaf) else n for i, n in enumerate(tree.nodes)))
            for tree, new in zip(model.trees, leaf_votes, strict=True)
        )
        bases = {index: self.offset + base for index, base in enumerate(self.bases) if self.offset + base}
        return replace(model, trees=trees, base_votes=bases)


def compute_score_offset(model: ModelDefinition) -> int:
    """The constant that the circuit subtracts from every class's votes, so that no score is negative."""
    scored_trees = model.trees if model.head.aggregation == "score_sum" else ()
    trees = [[leaf.class_scores for leaf in tree.leaves.values()] for tree in scored_trees]
    return min(
        model.base_votes.get(index, 0)
        + sum(min(table.votes.get(index, 0), 0) for table in model.tables)
        + sum(min(class_scores.get(index, 0) for class_scores in leaves) for leaves in trees)
        for index in range(len(model.classes))
    )
