"""The code of each number feature. Steps are powers of two, and are held as their exponents."""

import math
from dataclasses import replace

from tlc.model.features import Code, NumberFeature
from tlc.support.limits import MAX_CODE_BITS

MAX_REAL_BITS = 50
MIN_STEP_EXPONENT = -1070  # float64 holds no smaller step


def get_range_exponent(feature: NumberFeature) -> int:
    """Returns the exponent of the step that spans the feature's range, at which its code has 0 bits."""
    if feature.code or feature.encoding:
        return feature.code.bits if feature.code else 0
    return _compute_span_exponent(feature, get_code_offset(feature))


def get_code_offset(feature: NumberFeature) -> float:
    """Returns the offset for a feature without a code.

    With a word, it is a multiple of half the code's span. The code is then bits of the word, the highest perhaps
    inverted, so that the encoder needs no adder.
    """
    if feature.word and feature.low < feature.high:
        min_exponent = _compute_span_exponent(feature, feature.low)
        for exponent in (min_exponent, min_exponent + 1):
            half_span = math.ldexp(1, exponent - 1)
            offset = math.floor(feature.low / half_span) * half_span
            if _compute_span_exponent(feature, offset) <= exponent <= (MAX_CODE_BITS if feature.integer else exponent):
                return offset
    return feature.low


def _compute_span_exponent(feature: NumberFeature, offset: float) -> int:
    mantissa, exponent = math.frexp(feature.high - offset)
    return exponent - (not feature.integer and mantissa == 0.5)  # a real's maximum may share the top code


def get_min_step_exponent(feature: NumberFeature) -> int:
    if feature.has_integer_values or feature.encoding or feature.low == feature.high:
        return 0
    full = get_range_exponent(feature)
    return max(full - MAX_REAL_BITS, min(full, MIN_STEP_EXPONENT))


def compute_first_code_centre(feature: NumberFeature, exponent: int) -> float:
    """Returns the mean of the source values that map to code 0."""
    return (0 if feature.code else get_code_offset(feature)) + (2.0**exponent - feature.has_integer_values) / 2


def assign_code(feature: NumberFeature, exponent: int) -> NumberFeature:
    base = feature.code or Code(get_code_offset(feature), 1, 0)
    return replace(
        feature, code=Code(base.offset, math.ldexp(base.step, exponent), get_range_exponent(feature) - exponent)
    )
