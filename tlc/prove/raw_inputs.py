"""The specification of a raw input's encoder: the manifest's formula, with float64 rounding."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from tlc.model.features import NumberFeature
from tlc.prove.errors import UndecidedError
from tlc.prove.graph import FALSE, TRUE, Word, make_constant_word, resize_word, to_terms
from tlc.prove.matching import Matcher

MANTISSA_BITS = 53
MIN_SHIFT_STEP = 2.0**-960  # with a smaller step, differences can be subnormal
MAX_THRESHOLDS = 1 << 16


class RawInput:
    """A fixed-point input word, held in offset binary so that it is non-negative."""

    def __init__(self, matcher: Matcher, feature: NumberFeature, entry: Mapping[str, Any], bus: Word) -> None:
        assert feature.code
        self.matcher, self.graph, self.feature, self.encoding = matcher, matcher.graph, feature, feature.code
        end = entry["lsb"] + entry["bits"] - ("missing" in entry)  # the code of a missing value is the top bit
        *low_bits, msb = bus[entry["lsb"] : end]
        self.word = [*low_bits, msb ^ entry["signed"]]
        self.word_range = range(1 << len(self.word))
        self.min_integer, self.resolution = -entry["signed"] << len(low_bits), Fraction(float(entry["step"]))
        self.missing_bits = [bus[entry.get("empty_bit", end)]] if entry.keys() & {"empty_bit", "missing"} else []
        self.max_code = int(feature.code_range[1])

    def make_code(self) -> Word:
        """Return the feature's field as a build without raw inputs receives it."""
        graph, step = self.graph, self.encoding.step
        is_shift = math.frexp(step)[0] == 0.5 and step >= MIN_SHIFT_STEP and self.max_code < 1 << MANTISSA_BITS - 1
        code = self._encode_by_shifts() if is_shift else self._encode_by_thresholds()
        code = graph.make_mux(graph.make_or(self.missing_bits), [], resize_word(code, self.encoding.bits))
        return [*self.matcher.match_word(code), *self.missing_bits]

    def make_saturation_flag(self) -> int:
        low, high = (
            math.floor(Fraction(float(limit)) / self.resolution) - self.min_integer
            for limit in self.feature.observed_range
        )
        in_range = self.graph.make_and([self._make_at_least(low), self._make_at_least(high + 1) ^ 1])
        return self.graph.make_or([in_range, *self.missing_bits]) ^ 1

    def _make_at_least(self, word_value: int) -> int:
        return self.graph.make_at_least(self.word, word_value)

    def _compute_code(self, word_value: int) -> int:
        """Non-decreasing in `word_value`, since rounding is monotonic."""
        value = float(word_value + self.min_integer) * float(self.resolution)
        steps = (value - float(self.encoding.offset)) / float(self.encoding.step)
        return math.floor(min(max(steps, 0), self.max_code))

    def _find_threshold(self, code: int) -> int:
        """Return the smallest word value whose code is at least `code`."""
        return bisect_left(self.word_range, code, key=self._compute_code)

    def _encode_by_thresholds(self) -> Word:
        graph, thresholds = self.graph, [0]
        while (threshold := self._find_threshold(self._compute_code(thresholds[-1]) + 1)) in self.word_range:
            thresholds.append(threshold)
            if len(thresholds) > MAX_THRESHOLDS:
                raise UndecidedError(f"raw input {self.feature.name!r} needs more than {MAX_THRESHOLDS} thresholds")
        comparisons = {threshold: self.matcher.match_bit(self._make_at_least(threshold)) for threshold in thresholds}
        self.matcher.add_cut_points(comparisons.values())
        code = []
        for position in range(self.encoding.bits):
            toggles: list[int] = []  # the comparisons at which this bit of the code changes
            for threshold in thresholds:
                if self._compute_code(threshold) >> position & 1 != len(toggles) % 2:
                    toggles.append(comparisons[threshold])
            intervals = zip(toggles[::2], [*toggles[1::2], FALSE], strict=False)
            code.append(graph.make_or(graph.make_and([start, end ^ 1]) for start, end in intervals))
        return code

    def _encode_by_shifts(self) -> Word:
        """Encode for a power-of-two step, where only the subtraction of the offset rounds.

        A difference within half an ULP below `k * step` rounds up to it, and the ULP is constant for `k` in
        (2^n, 2^(n+1)]. Within each such interval, the code is therefore an addition and a right shift.
        """
        graph, width, step = self.graph, self.encoding.bits, Fraction(float(self.encoding.step))
        quantum = min(step, self.resolution)
        shift, scale = int(step / quantum).bit_length() - 1, int(self.resolution / quantum)
        min_difference = self.min_integer * self.resolution - Fraction(float(self.encoding.offset))
        half_ulps = [step / (1 << MANTISSA_BITS - exponent) for exponent in range(self.max_code.bit_length())]
        addends = [math.floor((min_difference + half_ulp) / quantum) for half_ulp in half_ulps]
        code: Word = []
        for exponent, addend in enumerate(addends):
            if addend not in addends[:exponent]:
                total = graph.make_sum([*to_terms(self.word, scale), (TRUE, addend % (1 << shift + width))])
                in_interval = self._make_at_least(self._find_threshold(1 << exponent))
                code = graph.make_mux(in_interval, total[shift:][:width], code)
        is_clamped = self._make_at_least(self._find_threshold(self.max_code))
        return graph.make_mux(is_clamped, make_constant_word(self.max_code), code)
