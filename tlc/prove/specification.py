"""Builds the quantised model as graph nodes from its definition, independently of the compiler's lowering."""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from tlc.model.definition import Branch, Leaf, ModelDefinition, ThresholdUnit, Tree, to_fraction
from tlc.model.features import Term
from tlc.prove.features import CodeField, FloatField
from tlc.prove.graph import FALSE, TRUE, Terms, Word, make_constant_word, normalise_terms, scale_terms, to_terms
from tlc.prove.matching import Matcher
from tlc.support.progress import show_progress

Coefficients = Mapping[int, int]  # a linear combination of the class scores, by class index


class ScoreWord(NamedTuple):
    """The integer `word + offset`."""

    word: Word
    offset: int


class _ArgmaxState(NamedTuple):
    """The two highest scores in a range of classes, and the first class with the highest score."""

    best_score: Word
    second_score: Word
    class_index: Word


class Specification:
    """Each intermediate signal is replaced by the design's signal as soon as `matcher` proves them equivalent."""

    def __init__(self, model: ModelDefinition, fields: Sequence[CodeField | FloatField], matcher: Matcher) -> None:
        self.model, self.fields, self.matcher, self.graph = model, fields, matcher, matcher.graph
        self._signals: dict[int, int] = {}  # by signal index: units, then LUTs
        matcher.stop_rewriting_at_cut_points()
        with show_progress("Proving units and LUTs", len(indices := self._find_used_signals())) as progress:
            for index in indices:
                self._signals[index] = self._make_signal(index)
                matcher.add_cut_points([self._signals[index]])
                progress.update()
        self._leaf_conditions = list(map(self._make_leaf_conditions, model.trees))

    def replace_votes(self, model: ModelDefinition) -> Specification:
        """Return the specification of `model`, which has the same units and LUTs as this one, and other votes."""
        if model is self.model:
            return self
        other = copy.copy(self)
        for name in ("scores", "_aligned_scores"):
            vars(other).pop(name, None)
        other.model, other._leaf_conditions = model, list(map(self._make_leaf_conditions, model.trees))
        return other

    @cached_property
    def scores(self) -> list[ScoreWord]:
        """The score of each class."""
        return self.make_scores([{index: 1} for index in range(len(self.model.score_names))])

    def make_scores(self, combinations: Sequence[Coefficients]) -> list[ScoreWord]:
        """Return linear combinations of the class scores, such as `{0: -1, 1: 1}` for a binary decision function."""
        model, matcher, sums = self.model, self.matcher, []
        for coefficients in combinations:
            terms = [(TRUE, _combine_votes(model.base_votes, coefficients)), *self._make_tree_terms(coefficients)]
            for index, table in enumerate(model.tables, len(model.units)):
                terms.append((self._signals.get(index, FALSE), _combine_votes(table.votes, coefficients)))
            if model.sum_unit is not None:
                terms += self._make_weighted_sum(model.units[model.sum_unit])
            sums.append(terms)
        matcher.stop_rewriting_at_cut_points()
        if model.head.aggregation == "score_sum":
            matcher.rewriter.propagate_upper_bounds(matcher.unrolling.evaluator.additions)
        lower_bound = min(normalise_terms(terms)[1] for terms in sums)
        return [ScoreWord(*matcher.match_sum(terms, lower_bound)) for terms in sums]

    def make_class_index(self) -> Word:
        if self.model.head.aggregation == "single_tree":
            return self._make_one_hot_mux([(active, leaf.class_index) for active, leaf in self._leaf_conditions[0]])
        return self._make_argmax(needs_second_score=False).class_index

    def make_margin(self) -> Word:
        """Return the highest score minus the second highest."""
        best, second, _ = self._make_argmax(needs_second_score=True)
        return self.graph.make_sum([*to_terms(best), *to_terms(second, -1), (TRUE, 1 << len(best))])[: len(best)]

    def _make_argmax(self, needs_second_score: bool) -> _ArgmaxState:
        make_mux = self.graph.make_mux
        level = [_ArgmaxState(word, [], make_constant_word(index)) for index, word in enumerate(self._aligned_scores)]
        while len(level) > 1:
            merged = []
            for left, right in zip(level[::2], level[1::2], strict=False):
                selects_left = self._make_greater_equal(left.best_score, right.best_score)
                best, second, class_index = (make_mux(selects_left, *pair) for pair in zip(left, right, strict=True))
                if needs_second_score:
                    other = make_mux(selects_left, right.best_score, left.best_score)
                    second = make_mux(self._make_greater_equal(other, second), other, second)
                merged.append(_ArgmaxState(best, second, class_index))
            level = merged + level[2 * len(merged) :]
        return level[0]

    @cached_property
    def _aligned_scores(self) -> list[Word]:
        """An unsigned word per class. All differ from the scores by the same amount, so they compare alike."""
        scores = self.make_scores([{}, {0: -1, 1: 1}]) if self.model.head.is_binary_score else self.scores
        min_offset = min(offset for _, offset in scores)
        return [self.graph.make_sum([*to_terms(word), (TRUE, offset - min_offset)]) for word, offset in scores]

    def _find_used_signals(self) -> list[int]:
        nodes = (tree.nodes[index] for tree in self.model.trees for index in tree.topological_order)
        used = {node.unit for node in nodes if isinstance(node, Branch)}
        for index, table in reversed(list(enumerate(self.model.tables, len(self.model.units)))):
            if index in used or table.votes:
                used.update([index, *table.inputs])
        return sorted(used)

    def _make_signal(self, index: int) -> int:
        if (table_index := index - len(self.model.units)) < 0:
            return self._make_unit_output(self.model.units[index], f"unit{index}")
        table = self.model.tables[table_index]
        output = self.graph.make_gate(table.init, [self._signals[source] for source in table.inputs])
        return self.matcher.match_bit(output, f"table{table_index}")

    def _make_unit_output(self, unit: ThresholdUnit, hint: str) -> int:
        scale = math.lcm(*(to_fraction(number).denominator for number in (unit.bias, *unit.weights.values())))
        terms = [(TRUE, int(scale * to_fraction(unit.bias)) - 1)]
        for (feature, part), weight in unit.weights.items():
            if isinstance(field := self.fields[feature], FloatField):
                assert all(term.feature == feature for term in unit.weights), "a float must be a unit's only feature"
                slope, missing_weight = (unit.weights.get(Term(feature, part), 0) for part in ("value", "missing"))
                return self.matcher.match_bit(field.make_comparison(slope, missing_weight, unit.bias), hint)
            terms += scale_terms(field.make_terms(part), int(scale * to_fraction(weight)))
        output = self.matcher.match_bit(self.graph.make_non_negative(terms), hint)
        self.matcher.cut_points.add_comparison(output, terms)
        return output

    def _make_weighted_sum(self, unit: ThresholdUnit) -> Terms:
        terms = [(TRUE, int(unit.bias))]
        for (feature, part), weight in unit.weights.items():
            field = self.fields[feature]
            assert isinstance(field, CodeField), "a regressor's sum weighs only codes and categories"
            terms += scale_terms(field.make_terms(part), int(weight))
        return terms

    def _make_leaf_conditions(self, tree: Tree) -> list[tuple[int, Leaf]]:
        """Return each leaf with its path condition. The conditions are one-hot."""
        incoming: dict[int, list[int]] = defaultdict(list, {0: [TRUE]})
        leaves = []
        for index in tree.topological_order:
            active = self.graph.make_or(incoming.pop(index))
            if isinstance(node := tree.nodes[index], Branch):
                incoming[node.true].append(self.graph.make_and([active, self._signals[node.unit]]))
                incoming[node.false].append(self.graph.make_and([active, self._signals[node.unit] ^ 1]))
            else:
                leaves.append((active, node))
        return leaves

    def _make_one_hot_mux(self, cases: Sequence[tuple[int, int]]) -> Word:
        """`cases` holds (select literal, non-negative constant) pairs."""
        width = max(value for _, value in cases).bit_length()
        return [self.graph.make_or(select for select, value in cases if value >> bit & 1) for bit in range(width)]

    def _make_tree_terms(self, coefficients: Coefficients) -> Terms:
        terms: list[tuple[int, int]] = []
        unmatched: dict[int, tuple[Word, int]] = {}  # by tree: its score minus its minimum, and an upper bound on that
        for index, leaves in enumerate(self._leaf_conditions):
            cases = [(active, _combine_votes(leaf.class_scores, coefficients)) for active, leaf in leaves]
            low, high = min(score for _, score in cases), max(score for _, score in cases)
            terms.append((TRUE, low))
            if high > low:
                unmatched[index] = (
                    self._make_one_hot_mux([(active, score - low) for active, score in cases]),
                    high - low,
                )
        for group in [*self.matcher.find_tree_groups(), *((index,) for index in unmatched)]:
            if len(set(group) & unmatched.keys()) < len(group):
                continue
            expected = self.graph.make_sum([term for index in group for term in to_terms(unmatched[index][0])])
            match = self.matcher.find_word(expected, "_".join(f"tree{index}" for index in group))
            if match or len(group) == 1:
                word = match or list(map(self.matcher.match_bit, expected))
                self.matcher.rewriter.add_upper_bound(word, sum(unmatched.pop(index)[1] for index in group))
                self.matcher.add_cut_points(match or ())
                terms += to_terms(word)
        return terms

    def _make_greater_equal(self, first: Word, second: Word) -> int:
        comparison = self.graph.make_non_negative([*to_terms(first), *to_terms(second, -1)])
        return self.matcher.match_bit(comparison, max_refined=0)


def _combine_votes(votes: Mapping[int, int], coefficients: Coefficients) -> int:
    return sum(coefficient * votes.get(index, 0) for index, coefficient in coefficients.items())
