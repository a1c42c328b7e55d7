"""Quantises float scores to integer votes, with an error no larger than that of the source's own float additions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np

from tlc.importers.source import SourceModel
from tlc.model.definition import Leaf, Origin
from tlc.model.head import ValueOutput
from tlc.support.errors import InputError

EXTRA_ROUNDING_COUNT = 8  # the base score, the tree weights, and the sigmoid or softmax after the sum
MAX_SCORE = 1e30
VALUE_TOLERANCE = (
    1e-6  # of a regressor's span. Real rows cover only part of that, so it is a tenth of the promised 1e-5
)
EXACT_SUM_BITS = 20  # fractions of this many bits add and average without a rounding that could change their order


def _is_exact_at_scale(scores: Iterable[float], scale: float) -> bool:
    return all(float(score * scale).is_integer() for score in scores)


def _choose_scale(binary_scale: Fraction, scores: Iterable[float], fraction_divisor: int) -> Fraction:
    """Votes per unit of score, at most `binary_scale`.

    A forest's leaves are fractions with small denominators, and often tie. A scale that is a multiple of those
    denominators keeps such ties exact, where a power of two would round 1/3 + 1/3 + 1/3 away from 1.
    """
    if not 0 < fraction_divisor <= binary_scale or _is_exact_at_scale(scores, float(binary_scale)):
        return binary_scale
    multiple = 1
    for denominator in count(2):
        if math.lcm(multiple, denominator) * fraction_divisor > binary_scale:
            break
        multiple = math.lcm(multiple, denominator)
    scale = multiple * fraction_divisor
    return Fraction(scale * (binary_scale // scale))


class ScoreFidelity(NamedTuple):
    """How the imported scores, or values, relate to the source's."""

    error: float  # a bound on their difference, with the source's own rounding, once `offset` is added
    span: float  # the maximum minus the minimum that the leaves allow
    offset: float = 0  # subtracted from a two-class score, so that the decision threshold is 0


class ScoreQuantiser:
    def __init__(self, source: SourceModel) -> None:
        self.source = source
        leaves = [[node for node in nodes if isinstance(node, dict)] for nodes in source.trees]
        self.origin, self.base_votes = Origin(source.estimator), dict[int, int]()
        self.value_output: ValueOutput | None = None
        self.fidelity: ScoreFidelity | None = None  # None if the leaves hold classes
        if source.is_linear_value or not any(leaves):
            return
        max_sum, term_count = self._measure_sums([*leaves, [source.base_scores]])
        scores = {score for tree in leaves for leaf in tree for score in leaf.values()}
        span = sum(_measure_span(tree) for tree in leaves if tree)
        # A bound per addition. A sigmoid's result has the precision of numbers near 1, however small the sum is.
        rounding_error = float(np.finfo(source.score_dtype).eps) / 2 * max(max_sum, bool(source.classes))
        max_step = 2 * rounding_error if source.classes else VALUE_TOLERANCE * span / (term_count or 1) or 1
        self.scale = _choose_scale(Fraction(2) ** -math.floor(math.log2(max_step)), scores, source.fraction_divisor)
        self.scaled_scores = {score: round(Fraction(score) * self.scale) for score in scores}
        self.divisor = math.gcd(*self.scaled_scores.values()) or 1
        offset = self._quantise_bases() if source.classes else 0
        step = float(self.divisor / self.scale) / source.score_divisor
        error = (term_count + EXTRA_ROUNDING_COUNT) * rounding_error + term_count / float(2 * self.scale)
        error = float(f"{(2 if source.classes else 1) * error / source.score_divisor * 1.05:.1e}")
        self.fidelity = ScoreFidelity(error, span / source.score_divisor, offset / source.score_divisor)
        if source.classes:
            is_exact = source.score_dtype == "float64" and _is_exact_at_scale(scores, 2**EXACT_SUM_BITS)
            near_tie = 0 if source.fraction_divisor and is_exact else error
            self.origin = Origin(
                source.estimator, step, near_tie, source.log_odds, log_odds_scale=source.log_odds_scale
            )
        else:
            self.value_output = ValueOutput(source.base_scores.get(0, 0) / source.score_divisor, step)

    def _quantise_bases(self) -> float:
        """Sets `base_votes`, and reduces `divisor` to represent them. Returns what a two-class sum is lowered by."""
        source = self.source
        bases = [round(Fraction(source.base_scores.get(index, 0)) * self.scale) for index in range(len(source.classes))]
        if len(bases) != 2:
            self.divisor = math.gcd(self.divisor, *bases)
            self.base_votes = {index: base // self.divisor for index, base in enumerate(bases) if base}
            return 0
        base = bases[1] - bases[0]
        if not source.fraction_divisor or 2 * base % self.divisor == 0:  # a forest keeps its few bits
            self.divisor = math.gcd(self.divisor, base)
        # An integer sum exceeds the rounded threshold exactly when it exceeds the unrounded one.
        shifted = Fraction(base - source.threshold * self.scale, self.divisor)
        votes = math.floor(shifted) + 1 if source.tie_to_second else math.ceil(shifted)
        self.base_votes = {1: votes} if votes else {}
        return float((base - votes * self.divisor) / self.scale)

    def _measure_sums(self, trees: Iterable[Iterable[Mapping[int, float]]]) -> tuple[float, int]:
        """The maximum magnitude of any class's partial sum, and the maximum number of terms in a sum."""
        totals: dict[int, float] = defaultdict(float)
        term_counts: Counter[int] = Counter()
        for leaves in trees:
            magnitudes: dict[int, float] = defaultdict(float)
            for index, score in (pair for leaf in leaves for pair in leaf.items()):
                if not 0 <= index < (len(self.source.classes) or 1):
                    raise InputError(f"a leaf scores class {index}, but there are {len(self.source.classes)} classes")
                if not abs(score) < MAX_SCORE:
                    raise InputError(f"a leaf score is {score}, expected a magnitude below {MAX_SCORE:g}")
                magnitudes[index] = max(magnitudes[index], abs(score))
            for index, magnitude in magnitudes.items():
                totals[index] += magnitude
                term_counts[index] += 1
        return max(totals.values(), default=0), max(term_counts.values(), default=0)

    def build_leaf(self, scores: Mapping[int, float]) -> Leaf:
        votes = {index: self.scaled_scores[score] // self.divisor for index, score in scores.items()}
        if len(self.source.trees) > 1 or not self.source.fraction_divisor:
            return Leaf.from_votes({index: vote for index, vote in votes.items() if vote})
        # A forest of one tree has no sum, so its leaves hold classes and probabilities.
        totals = [votes.get(index, 0) + self.base_votes.get(index, 0) for index in range(len(self.source.classes))]
        is_one_score = len(totals) == 2 and bool(self.source.base_scores)
        fractions = {0: 1 - scores.get(1, 0), 1: scores.get(1, 0)} if is_one_score else scores
        return Leaf(totals.index(max(totals)), {index: value for index, value in fractions.items() if value > 0})


def _measure_span(leaves: list[dict[int, float]]) -> float:
    """The widest range of any one score in a tree."""
    columns = ([leaf.get(index, 0) for leaf in leaves] for index in set().union(*leaves))
    return max((max(column) - min(column) for column in columns), default=0)
