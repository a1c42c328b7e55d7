"""IEEE float features: their bit patterns on the bus, and units on them as single comparisons."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tlc.model.definition import Number, ThresholdUnit, to_fraction
from tlc.model.features import Encoding, Feature, NumberFeature, Term, cast_float
from tlc.support.arrays import Floats, Ints

FLOAT_BITS = {"float32": 32, "float64": 64}


class FloatThreshold(NamedTuple):
    """A unit on a float. Its output is `if_missing` for NaN, and else `(value > threshold) == is_greater_than`."""

    feature: int
    threshold: float  # representable in the feature's encoding; may be infinite
    is_greater_than: bool
    if_missing: bool


def encode_floats(values: ArrayLike, encoding: Encoding) -> Ints:
    """Return the bit pattern of each value. That of a negative float64 is a negative integer."""
    return cast_float(values, encoding).view(np.uint32 if encoding == "float32" else np.int64).astype(np.int64)


def decode_floats(codes: Ints, encoding: Encoding) -> Floats:
    with np.errstate(invalid="ignore"):  # a signalling NaN counts as a quiet one
        return codes.astype(f"uint{FLOAT_BITS[encoding]}").view(encoding).astype(float)


def get_next_float(value: float, toward: float, encoding: Encoding) -> float:
    with np.errstate(over="ignore"):
        return float(np.nextafter(value, toward, dtype=encoding))


def get_encoding(feature: Feature) -> Encoding | None:
    return feature.encoding if isinstance(feature, NumberFeature) else None


def _is_representable(number: Number, encoding: Encoding) -> bool:
    return isinstance(number, int | float) and abs(number) < 2**53 and float(np.dtype(encoding).type(number)) == number


def get_float_threshold(unit: ThresholdUnit, features: Sequence[Feature]) -> FloatThreshold | None:
    """Return the comparison that equals `unit`, or None if its feature is not an IEEE float."""
    index = next((term.feature for term in unit.weights), None)
    if index is None or not (encoding := get_encoding(features[index])):
        return None
    weight, missing_weight = unit.weights.get(Term(index), 0), unit.weights.get(Term(index, "missing"))
    if_missing = to_fraction(unit.bias) + to_fraction(missing_weight) > 0 if missing_weight else unit.bias > 0
    if not weight:
        return FloatThreshold(index, math.inf, unit.bias <= 0, if_missing)
    if weight == 1 and _is_representable(unit.bias, encoding):
        return FloatThreshold(index, -float(unit.bias), True, if_missing)
    boundary, max_float = -to_fraction(unit.bias) / to_fraction(weight), to_fraction(float(np.finfo(encoding).max))
    # The nearest float is either the last below the boundary or the first above it.
    nearest = float(cast_float(float(min(max(boundary, -max_float), max_float)), encoding))
    is_lower = to_fraction(nearest) <= boundary if weight > 0 else to_fraction(nearest) < boundary
    threshold = nearest if is_lower else get_next_float(nearest, -math.inf, encoding)
    return FloatThreshold(index, threshold, weight > 0, if_missing)


def make_code_unit(comparison: FloatThreshold, threshold_code: int, allows_missing: bool) -> ThresholdUnit:
    """Return `comparison` as a unit on a code that is at most `threshold_code` for values up to the threshold."""
    weight, bias = (1, -threshold_code) if comparison.is_greater_than else (-1, threshold_code + 1)
    weights = {Term(comparison.feature): weight}
    if allows_missing and (bias > 0) != comparison.if_missing:
        weights[Term(comparison.feature, "missing")] = comparison.if_missing - bias
    return ThresholdUnit(weights, bias)
