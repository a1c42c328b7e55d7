"""Comparators on IEEE 754 floats. Magnitudes are ordered as integers, so each takes one comparison and one gate."""

import math

from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import Value, invert_bits, slice_bits
from tlc.model.features import Encoding
from tlc.model.floats import FLOAT_BITS, FloatThreshold, encode_floats


class FloatInput:
    def __init__(self, builder: NetlistBuilder, word: Value, encoding: Encoding, name: str) -> None:
        self.builder, self.encoding, self.name = builder, encoding, name
        msb = FLOAT_BITS[encoding] - 1
        self.magnitude, sign = slice_bits(word, 0, msb), slice_bits(word, msb)
        is_nan = builder.add_threshold([(1, self.magnitude)], self._encode_magnitude(math.inf) + 1, f"{name}_nan")
        is_positive = builder.add_and([invert_bits(sign), invert_bits(is_nan)], f"{name}_plus")
        is_negative = builder.add_and([sign, invert_bits(is_nan)], f"{name}_minus")
        # By (negative sign, NaN included). The magnitude of NaN exceeds that of every number.
        self.sign_tests = {
            (False, False): is_positive,
            (True, False): is_negative,
            (False, True): invert_bits(is_negative),
            (True, True): invert_bits(is_positive),
        }

    def _encode_magnitude(self, value: float) -> int:
        return int(encode_floats(abs(value), self.encoding))

    def lower_comparator(self, split: FloatThreshold, name: str) -> Value:
        builder, is_negative = self.builder, split.threshold < 0
        is_active_beyond = split.is_greater_than != is_negative  # beyond: the threshold's sign, a larger magnitude
        relation = ">" if split.is_greater_than else "<="
        with builder.attach_comment(
            f"{name}: {self.name} {relation} {split.threshold!r}; {split.if_missing:d} for NaN"
        ):
            min_magnitude = self._encode_magnitude(split.threshold) + (not is_negative)
            bits = [
                builder.add_threshold([(1, self.magnitude)], min_magnitude, f"{name}_magnitude"),
                self.sign_tests[is_negative, split.if_missing == is_active_beyond],
            ]
            return builder.add_and(bits, name) if is_active_beyond else builder.add_or(map(invert_bits, bits), name)
