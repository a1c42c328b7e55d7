"""Converts a raw input word to its feature's code: offset, step and saturation, exactly as float64 computes them."""

import math
from bisect import bisect_left
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tlc.hardware.lowering.trees import MAX_FAN_IN
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import (
    Concat,
    Value,
    get_max_value,
    get_width,
    invert_bits,
    shift_left,
    slice_bits,
    split_bits,
)
from tlc.model.fixed_point import RawInputField
from tlc.support.errors import InputError
from tlc.support.fpga import LUT_INPUTS
from tlc.support.limits import MAX_CODE_BITS

MAX_ROM_ADDRESS_BITS = 10  # above this, one comparator per code is the smaller circuit
MAX_COMPARATORS = 4096
MAX_EXACT_INTEGER = 2**52  # in float64, with one bit to spare
MAX_GATE_LEVELS = 3  # a comparison with a constant that has at most this many runs of equal bits needs no carry chain


class UnsaturatedCode(NamedTuple):
    """Bits of a word that equal its code, unless the word is below or above the code's range."""

    bits: Value
    underflow: Value
    overflow: Value


class InputEncoder:
    """The encoder of one feature. Its `word` is in offset binary, so that the format's minimum is 0."""

    def __init__(
        self, builder: NetlistBuilder, field: RawInputField, word: Value, is_missing: Value, name: str
    ) -> None:
        self.builder, self.field, self.is_missing, self.name = builder, field, is_missing, name
        self.word, self.min_word, self.word_bits = word, field.format.min_word, split_bits(word)
        if field.format.signed:
            msb = field.value_bits - 1
            parts = filter(None, (slice_bits(word, 0, msb), shift_left(invert_bits(slice_bits(word, msb)), msb)))
            self.word = builder.add_cell(Concat(), tuple(parts), get_max_value(word), f"{name}_biased")
            self.word_bits[-1] = invert_bits(self.word_bits[-1])
        self.unsaturated = self._select_code_bits(word)

    def encode_word(self) -> Value:
        """The feature's code, which is 0 for a missing value. With `unsaturated`, it is clamped to `min_code` too."""
        code = self._saturate_code(self.unsaturated) if self.unsaturated else self._encode_present_word()
        return self.builder.add_mux(self.is_missing, 0, code, f"{self.name}_masked")

    def detect_saturation(self) -> Value:
        """1 if the word is present and outside the feature's range."""
        low, high = self.field.word_range
        sides = [invert_bits(self._compare_word(low, "from_min")), self._compare_word(high + 1, "past_max")]
        is_outside = self.builder.add_or(sides, f"{self.name}_outside")
        if not self.is_missing:
            return is_outside
        return self.builder.add_and([is_outside, invert_bits(self.is_missing)], f"{self.name}_saturated")

    def _compare_word(self, threshold: int, suffix: str) -> Value:
        """1 if the word is at least `threshold`."""
        constant, name = max(threshold - self.min_word, 0), f"{self.name}_{suffix}"
        digits = [(constant >> position & 1, bit) for position, bit in enumerate(self.word_bits)]
        runs = [(digit, [bit for _, bit in run]) for digit, run in groupby(digits, key=lambda pair: pair[0])]
        if not 0 < constant <= get_max_value(self.word) or len(runs) - (not constant & 1) > MAX_GATE_LEVELS:
            return self.builder.add_greater_equal(self.word, constant, name)
        result: Value = 1
        for digit, bits in runs:
            add_gate = self.builder.add_and if digit else self.builder.add_or
            result = bits[0] if digit and result == 1 and len(bits) == 1 else add_gate([result, *bits], name)
        return result

    def _select_code_bits(self, word: Value) -> UnsaturatedCode | None:
        """None unless the offset is a multiple of half the code's span, so that subtracting it needs no adder."""
        field, code = self.field, self.field.code
        shift = math.frexp(code.step)[1] - 1 + field.format.fraction_bits  # of the code's LSB within the word
        if not field.feature.has_aligned_code or not code.bits or code.bits + max(shift, 0) > MAX_CODE_BITS:
            return None
        half_spans, remainder = divmod(code.offset / code.step, 2 ** (code.bits - 1))
        if remainder:
            return None
        extension = slice_bits(word, field.value_bits - 1) if field.format.signed else 0
        bits = [
            0 if position < 0 else slice_bits(word, position) if position < field.value_bits else extension
            for position in range(shift, shift + code.bits)
        ]
        if half_spans % 2:
            bits[-1] = invert_bits(bits[-1])
        # The first words that are within and beyond the code's range.
        limits = (field.code_field.min_code, field.code_field.max_code + 1)
        start, stop = (math.ceil((int(code.offset / code.step) + limit) * Fraction(2) ** shift) for limit in limits)
        underflow, overflow = invert_bits(self._compare_word(start, "in_range")), self._compare_word(stop, "overflow")
        return UnsaturatedCode(self.builder.add_concat(bits, f"{self.name}_bits"), underflow, overflow)

    def _saturate_code(self, code: UnsaturatedCode) -> Value:
        builder, field, name = self.builder, self.field.code_field, self.name
        capped = builder.add_mux(code.overflow, field.max_code, code.bits, f"{name}_capped")
        return builder.add_mux(code.underflow, field.min_code, capped, f"{name}_code")

    def _encode_present_word(self) -> Value:
        field = self.field
        first_code, last_code = field.quantise_words([self.min_word, field.format.max_word]).tolist()
        mantissa, exponent = math.frexp(field.code.step)
        fraction_bits = max(field.format.fraction_bits, 1 - exponent)  # resolves both the word and the step
        step_shift = exponent - 1 + fraction_bits
        can_shift = mantissa == 0.5 and last_code + 1 << step_shift <= MAX_EXACT_INTEGER
        if last_code - first_code <= (1 << LUT_INPUTS if can_shift else MAX_COMPARATORS):
            edges = np.unique(field.find_first_word(np.arange(first_code + 1, last_code + 1))).tolist()
            ignored_bits = math.gcd(*(edge - self.min_word for edge in edges), 1 << field.value_bits).bit_length() - 1
            if field.value_bits - ignored_bits <= (LUT_INPUTS if can_shift else MAX_ROM_ADDRESS_BITS):
                return self._encode_with_rom(ignored_bits)
            if not can_shift:
                return self._encode_with_comparators(first_code, edges)
        if not can_shift:
            raise InputError(
                f"{field.feature.name!r} has {last_code - first_code + 1} codes and a step of {field.code.step}. "
                f"`raw_inputs` takes at most {MAX_COMPARATORS} codes unless the step is a power of two: "
                "try `input_bits=12`"
            )
        return self._encode_with_shift(fraction_bits, step_shift)

    def _encode_with_rom(self, ignored_bits: int) -> Value:
        """The code does not depend on the lowest `ignored_bits` bits of the word."""
        address = [slice_bits(self.word, position) for position in range(ignored_bits, self.field.value_bits)]
        addresses = np.arange(1 << len(address))
        codes, bits = self.field.quantise_words((addresses << ignored_bits) + self.min_word), []
        for position in range(self.field.code_field.value_bits):
            entries = codes >> position & 1
            wires = [bit for index, bit in enumerate(address) if (entries == addresses >> index & 1).all()]
            name = f"{self.name}_bit{position}"
            bits.append(wires[0] if wires else self.builder.add_lookup(address, entries.tolist(), name))
        return self.builder.add_concat(bits, f"{self.name}_code")

    def _encode_with_comparators(self, first_code: int, edges: list[int]) -> Value:
        """`edges` are the words at which the code changes. Each code bit is an OR of intervals between them."""
        comparisons = [1, *(self._compare_word(edge, f"edge{index}") for index, edge in enumerate(edges))]
        codes, bits = [first_code, *self.field.quantise_words(edges).tolist()], []
        for position in range(self.field.code_field.value_bits):
            name, states = f"{self.name}_bit{position}", [code >> position & 1 for code in codes]
            transitions = zip(comparisons, states, [0, *states], strict=False)
            toggles = [comparison for comparison, state, previous in transitions if state != previous]
            intervals = [
                self.builder.add_and([start, invert_bits(stop)], f"{name}_run")
                for start, stop in zip(toggles[::2], [*toggles[1::2], 0], strict=False)
            ]
            bits.append(self.builder.add_or_tree(intervals, name, MAX_FAN_IN))
        return self.builder.add_concat(bits, f"{self.name}_code")

    def _encode_with_shift(self, fraction_bits: int, step_shift: int) -> Value:
        """Subtracts the offset in units of `2 ** -fraction_bits`, shifts right by `step_shift`, and saturates."""
        builder, field, name = self.builder, self.field, self.name
        word_shift, max_code = fraction_bits - field.format.fraction_bits, field.code_field.max_code
        offset = math.ceil(Fraction(field.code.offset) * Fraction(2) ** fraction_bits)

        # For large enough words, float64 subtraction rounds away an offset that is slightly above an integer.
        def is_rounded_up(word: int) -> bool:
            difference = float(field.format.decode_words(word)) - field.code.offset
            return math.floor(math.ldexp(difference, fraction_bits)) > (word << word_shift) - offset

        start, stop = (-(-(offset + units) >> word_shift) for units in (0, max_code << step_shift))
        words = range(max(start, self.min_word), min(stop, field.format.max_word + 1))
        total, constant = shift_left(self.word, word_shift), (self.min_word << word_shift) - offset
        if words and is_rounded_up(words[-1]):
            correction = self._compare_word(words[bisect_left(words, True, key=is_rounded_up)], "rounds_up")
            total = builder.add_sum(total, correction, f"{name}_rounded")
        ignored_bits = math.gcd(constant, 1 << step_shift).bit_length() - 1
        total = slice_bits(total, ignored_bits, get_width(total))
        constant, step_shift = constant >> ignored_bits, step_shift - ignored_bits
        can_overflow = get_max_value(total) + constant >> step_shift > max_code
        width = max(get_width(total), constant.bit_length()) + (constant > 0)
        difference = builder.add_sum(total, constant % (1 << width), f"{name}_offset")
        steps = slice_bits(difference, step_shift, max(width - step_shift, 0))
        overflow = builder.add_greater_equal(steps, max_code + 1, f"{name}_overflow") if can_overflow else 0
        code = builder.add_mux(overflow, max_code, slice_bits(steps, 0, field.code_field.value_bits), f"{name}_capped")
        return builder.add_mux(slice_bits(difference, width) if constant < 0 else 1, code, 0, f"{name}_code")
