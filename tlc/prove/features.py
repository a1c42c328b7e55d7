"""The specification of each feature's field on the input bus."""

import math
import struct
from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tlc.model.definition import Number, to_fraction
from tlc.model.features import Bit, CategoryFeature, Feature, HighBits, NumberFeature
from tlc.prove.graph import FALSE, Graph, Terms, Word, make_constant_word, to_terms
from tlc.prove.matching import Matcher

# (struct format of the bits, struct format of the float, bits of +infinity)
FLOAT_FORMATS = {"float32": ("<I", "<f", 0xFF << 23), "float64": ("<Q", "<d", 0x7FF << 52)}


class CodeField:
    """The integer code of a categorical or numeric feature. `entry` is its element of the manifest's `inputs`."""

    def __init__(self, matcher: Matcher, feature: Feature, entry: Mapping[str, Any], bits: Word) -> None:
        self.graph = graph = matcher.graph
        if isinstance(feature, CategoryFeature):
            self.code = bits
            self.is_missing = graph.make_equal_to(bits, entry["missing"]) if "missing" in entry else FALSE
            return
        assert feature.code
        code, self.is_missing = bits[: feature.code.bits], graph.make_or(bits[feature.code.bits :])
        if min_code := int(feature.code_range[0]):
            is_unclamped = graph.make_or([self.is_missing, graph.make_at_least(code, min_code)])
            code = graph.make_mux(is_unclamped, code, make_constant_word(min_code))
        self.code = matcher.match_word(code)
        matcher.add_cut_points(self.code)

    def make_terms(self, part: str | int | Bit | HighBits) -> Terms:
        """Return the value that a unit's weight on `part` multiplies."""
        if isinstance(part, Bit):
            return to_terms(self.code[part.position : part.position + 1])
        if isinstance(part, HighBits):
            return to_terms(self.code[part.shift :])
        if isinstance(part, int):
            return [(self.graph.make_equal_to(self.code, part), 1)]
        return to_terms(self.code) if part == "value" else [(self.is_missing, 1)]


class FloatField:
    """An IEEE 754 float. Floats are ordered like their ranks: their bits as sign-magnitude integers."""

    def __init__(self, graph: Graph, feature: NumberFeature, bits: Word) -> None:
        self.graph, self.magnitude, self.sign = graph, bits[:-1], bits[-1] if bits else FALSE
        self.integer_format, self.float_format, self.infinity_rank = FLOAT_FORMATS[str(feature.encoding)]

    @cached_property
    def is_nan(self) -> int:
        return self.graph.make_at_least(self.magnitude, self.infinity_rank + 1)

    def make_comparison(self, weight: Number, missing_weight: Number, bias: Number) -> int:
        """Return the literal for `bias + weight * value > 0`, or `bias + missing_weight > 0` where the value is NaN."""
        graph, slope, intercept = self.graph, to_fraction(weight), to_fraction(bias)

        def is_active(rank: int) -> bool:
            (magnitude,) = struct.unpack(self.float_format, struct.pack(self.integer_format, abs(rank)))
            if math.isinf(magnitude):
                return slope * rank > 0 if slope else intercept > 0
            return intercept + slope * to_fraction(math.copysign(magnitude, rank)) > 0

        # Find the first rank whose output differs from that of -infinity, among the ranks of one sign.
        initial_output = is_active(-self.infinity_rank)
        ranks = range(-self.infinity_rank, 0) if is_active(0) != initial_output else range(self.infinity_rank + 1)
        threshold = ranks.start + bisect_left(ranks, True, key=lambda rank: is_active(rank) != initial_output)
        if threshold > 0:
            reaches_threshold = graph.make_and([self.sign ^ 1, graph.make_at_least(self.magnitude, threshold)])
        else:
            reaches_threshold = graph.make_and([self.sign, graph.make_at_least(self.magnitude, 1 - threshold)]) ^ 1
        nan_output = int(intercept + to_fraction(missing_weight) > 0)
        return graph.make_mux(self.is_nan, [nan_output], [reaches_threshold ^ initial_output])[0]
