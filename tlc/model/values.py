"""A regressor's output: from its integer score to the word on `value_o`, and from that word to the value."""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tlc.model.definition import ModelDefinition
from tlc.model.features import Bit, NumberFeature
from tlc.support.arrays import Floats, Ints
from tlc.support.word_format import FixedPointFormat


@dataclass(frozen=True)
class ValueEncoding:
    """`word = (multiplier * score + addend) >> shift`, saturated to `format`, and `value = offset + step * word`."""

    format: FixedPointFormat
    offset: float
    step: float
    multiplier: int
    addend: int
    shift: int
    is_scaled: bool = False  # whether the model has an output format; without one, no word saturates

    @classmethod
    def from_model(cls, model: ModelDefinition) -> ValueEncoding:
        """Without an output format, the word is the score less its minimum, which needs no logic."""
        output = model.value_output
        assert output
        if output.format is None:
            low, high = compute_score_range(model)
            offset = float(Fraction(output.offset) + Fraction(output.step) * low)
            return cls(FixedPointFormat(False, max((high - low).bit_length(), 1)), offset, output.step, 1, -low, 0)
        word_format = FixedPointFormat.parse(output.format)
        word_step = Fraction(2) ** -word_format.fraction_bits
        multiplier, denominator = (Fraction(output.step) / word_step).as_integer_ratio()
        addend = math.floor(Fraction(output.offset) / word_step * denominator)
        return cls(word_format, 0, float(word_step), multiplier, addend, denominator.bit_length() - 1, True)

    def encode_scores(self, scores: Ints) -> Ints:
        """Return the word of each score, as a signed integer."""
        fits_int64 = (self.multiplier * (int(np.abs(scores).max(initial=0)) + 1) + abs(self.addend)).bit_length() < 63
        words = (scores if fits_int64 else scores.astype(object)) * self.multiplier + self.addend >> self.shift
        return np.clip(words, self.format.min_word, self.format.max_word).astype(np.int64)

    def to_patterns(self, words: Ints) -> Ints:
        """Return the bits of each word on `value_o`, as an unsigned integer."""
        return words & (1 << self.format.bits) - 1

    def decode_patterns(self, patterns: Ints) -> Floats:
        """Return the value of each bit pattern on `value_o`."""
        return self.decode_words(self.to_patterns(patterns - self.format.min_word) + self.format.min_word)

    def decode_words(self, words: Ints) -> Floats:
        return self.offset + self.step * words.astype(float)

    def decode_scores(self, scores: Ints) -> Floats:
        """Return the value of each score."""
        return self.decode_words(self.encode_scores(scores))


def compute_vote_range(model: ModelDefinition) -> tuple[int, int]:
    """Return bounds on the total of a regressor's votes: the sums of the minima and of the maxima of its addends."""
    addends = [[leaf.class_scores.get(0, 0) for leaf in tree.leaves.values()] for tree in model.trees]
    addends += [[0, table.votes.get(0, 0)] for table in model.tables] + [[model.base_votes.get(0, 0)]]
    return sum(map(min, addends)), sum(map(max, addends))


def compute_score_range(model: ModelDefinition) -> tuple[int, int]:
    """As `compute_vote_range`, with the weighted sum."""
    addends = [list(compute_vote_range(model))]
    if (index := model.sum_unit) is not None:
        category_weights: dict[int, list[int]] = defaultdict(lambda: [0])
        for term, weight in model.units[index].weights.items():
            if not isinstance(feature := model.features[term.feature], NumberFeature):
                category_weights[term.feature].append(int(weight))
            elif term.part == "missing" or isinstance(term.part, Bit):
                addends.append([0, int(weight)])
            else:
                assert feature.code
                addends.append([0, int(weight) * (2**feature.code.bits - 1 >> (term.shift or 0))])
        addends += [*category_weights.values(), [int(model.units[index].bias)]]
    return sum(map(min, addends)), sum(map(max, addends))
