"""The format of an integer or fixed-point word."""

import math
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CODE_BITS

FRACTION_BITS_RANGE = range(-1000, 1000)
MAX_INTEGER_BITS = 1000  # with the above, every word's value is a float64
SHORT_FORMAT = re.compile(r"([us])([0-9]{1,4})(?:f(-?[0-9]{1,4}))?")
# The HLS modes that may follow the widths say how a value becomes a word, which happens before the circuit.
HLS_FIXED_FORMAT = re.compile(r"ap_(u?)fixed<([0-9]{1,4}),(-?[0-9]{1,4})(?:,ap_[a-z_]+){0,2}(?:,[0-9]+)?>")
HLS_INTEGER_FORMAT = re.compile(r"ap_(u?)int<([0-9]{1,4})>")


@dataclass(frozen=True)
class FixedPointFormat:
    """A word's value is its integer divided by `2 ** fraction_bits`."""

    signed: bool
    bits: int
    fraction_bits: int = 0

    @classmethod
    def parse(cls, text: str) -> FixedPointFormat:
        compact = "".join(text.split()).lower()
        if match := SHORT_FORMAT.fullmatch(text.strip().lower()):
            parsed = cls(match[1] == "s", int(match[2]), int(match[3] or 0))
        elif match := HLS_FIXED_FORMAT.fullmatch(compact):
            parsed = cls(not match[1], int(match[2]), int(match[2]) - int(match[3]))
        elif match := HLS_INTEGER_FORMAT.fullmatch(compact):
            parsed = cls(not match[1], int(match[2]))
        else:
            raise InputError(
                f"{text!r} is not a word format: write u or s, the word's bits, then any fraction bits after an f, "
                "such as u8, s12 or s16f8, or an HLS type such as ap_fixed<16,6>"
            )
        max_bits = min(MAX_CODE_BITS, MAX_INTEGER_BITS + parsed.fraction_bits)
        if not 1 <= parsed.bits <= max_bits or parsed.fraction_bits not in FRACTION_BITS_RANGE:
            raise InputError(f"the word format {text!r} is out of range: a word has 1 to {MAX_CODE_BITS} bits")
        return parsed

    @classmethod
    def from_range(cls, low: float, high: float, fraction_bits: int) -> FixedPointFormat:
        """Return the narrowest format that has a word for `low` and for `high`."""
        first, last = (math.floor(math.ldexp(end, fraction_bits)) for end in (low, high))
        return cls(first < 0, max(max(last, ~first, 0).bit_length() + (first < 0), 1), fraction_bits)

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{self.bits}{f'f{self.fraction_bits}' if self.fraction_bits else ''}"

    @property
    def step(self) -> float:
        return math.ldexp(1, -self.fraction_bits)

    @property
    def min_word(self) -> int:
        return -self.signed << self.bits - 1

    @property
    def max_word(self) -> int:
        return self.min_word + (1 << self.bits) - 1

    def get_value_range(self, is_integer: bool) -> tuple[float, float]:
        """Return the limits of the values that do not saturate. A real upper limit shares the top word."""
        return self.min_word * self.step, (self.max_word + 1) * self.step - is_integer

    def decode_words(self, words: ArrayLike) -> Floats:
        return np.ldexp(np.asarray(words, float), -self.fraction_bits)

    def encode_values(self, values: ArrayLike) -> Ints:
        """Return the word of each value, rounded down and saturated."""
        with np.errstate(over="ignore"):
            scaled = np.floor(np.ldexp(np.asarray(values, float), self.fraction_bits))
        return np.clip(scaled, self.min_word, self.max_word).astype(np.int64)

    def round_values(self, values: Floats) -> Floats:
        """Return the value of each value's word. NaN stays NaN."""
        return np.where(np.isnan(values), np.nan, self.decode_words(self.encode_values(np.nan_to_num(values))))
