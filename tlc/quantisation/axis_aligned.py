"""Limits the width of features that are only compared with constants, as in imported trees.

The code spans the thresholds, since all values beyond them are equivalent, and each threshold moves to the nearest edge
between two codes. A threshold that is a round number moves to an edge that keeps that number on its own side.
"""

import math
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from statistics import median_low
from typing import NamedTuple

from tlc.model.definition import ModelDefinition, ThresholdUnit, to_fraction
from tlc.model.features import Code, Encoding, NumberFeature, Term, cast_float
from tlc.model.floats import FloatThreshold, get_float_threshold, get_next_float, make_code_unit

MAX_FINITE_THRESHOLD = 1e30  # a threshold beyond this separates only the infinities from finite values
OFFSET_MARGIN = 1e-6  # of a step, so that a value on the first threshold stays on its side


class BoundaryValue(NamedTuple):
    """Of the two floats around a threshold, the one with the shorter decimal form. Rows often hold exactly it."""

    value: float
    is_above: bool
    resolution: float  # the unit of its last decimal digit

    @classmethod
    def from_threshold(cls, threshold: float, encoding: Encoding) -> BoundaryValue:
        sides = (threshold, get_next_float(threshold, math.inf, encoding))
        decimals = [Decimal(str(cast_float(side, encoding))).normalize() for side in sides]
        decimal_exponents = [min(int(decimal.as_tuple().exponent), 0) for decimal in decimals]
        is_above = decimal_exponents[1] > decimal_exponents[0]
        return cls(float(decimals[is_above]), is_above, 10.0 ** decimal_exponents[is_above])


def find_axis_splits(model: ModelDefinition) -> dict[int, tuple[NumberFeature, dict[int, FloatThreshold]]]:
    """Returns, by column, each feature without a code that is only compared with constants, and its splits by unit."""
    splits: dict[int, dict[int, FloatThreshold]] = defaultdict(dict)
    summed_columns = set[int]()
    for index, unit in enumerate(model.units):
        if split := get_float_threshold(unit, model.features) or (model.origin and _get_integer_threshold(unit, model)):
            splits[split.feature][index] = split
        else:
            summed_columns.update(term.feature for term in unit.weights)
    return {
        column: (feature, splits[column])
        for column in splits
        if column not in summed_columns and isinstance(feature := model.features[column], NumberFeature)
    }


def limit_input_bits(model: ModelDefinition, bits: int | None) -> ModelDefinition:
    """Gives each such feature a code of at most `bits`. Returns `model` itself if no feature changes."""
    if bits is None:
        return model
    features, units = list(model.features), list(model.units)
    for column, (feature, axis_splits) in find_axis_splits(model).items():
        if feature.integer and feature.high - feature.low < 2**bits:
            continue
        edges = [
            split.threshold + feature.integer
            for split in axis_splits.values()
            if abs(split.threshold) < MAX_FINITE_THRESHOLD
        ] or [0]
        code = (
            _choose_real_code(edges, bits, feature.encoding) if feature.encoding else _choose_integer_code(edges, bits)
        )
        high = code.offset + code.step * 2**bits - feature.integer
        features[column] = replace(feature, low=code.offset, high=high, code=code, encoding=None)
        for index, split in axis_splits.items():
            units[index] = make_code_unit(split, _find_last_code_below(split.threshold, feature, code), feature.missing)
    return model if tuple(features) == model.features else replace(model, features=tuple(features), units=tuple(units))


def _find_last_code_below(threshold: float, feature: NumberFeature, code: Code) -> int:
    if abs(threshold) >= MAX_FINITE_THRESHOLD:
        return 2**code.bits - 1 if threshold > 0 else -1
    first_above = round((threshold + feature.integer - code.offset) / code.step)
    if (
        feature.encoding
        and (boundary := BoundaryValue.from_threshold(threshold, feature.encoding)).resolution >= code.step
    ):
        first_above = math.floor((boundary.value - code.offset) / code.step) + (not boundary.is_above)
    return min(max(first_above, 1), 2**code.bits - 1) - 1


def _get_integer_threshold(unit: ThresholdUnit, model: ModelDefinition) -> FloatThreshold | None:
    """Returns the split of a unit of the form `value > threshold` on an integer feature."""
    columns = {term.feature for term in unit.weights}
    if len(columns) != 1 or unit.weights.get(Term(column := columns.pop())) != 1:
        return None
    feature = model.features[column]
    if not (isinstance(feature, NumberFeature) and feature.integer and not feature.code):
        return None
    bias, threshold = to_fraction(unit.bias), math.floor(-to_fraction(unit.bias))
    reachable = (
        threshold if feature.low <= threshold < feature.high else math.copysign(math.inf, threshold - feature.low)
    )
    return FloatThreshold(column, reachable, True, bias + to_fraction(unit.weights.get(Term(column, "missing"), 0)) > 0)


def _choose_real_code(edges: list[float], bits: int, encoding: Encoding) -> Code:
    first = min(edges) if bits > 1 else median_low(edges)
    step = max((max(edges) - min(edges)) / max(2**bits - 2, 1) or 1, abs(first) * 2**-40, 1 / MAX_FINITE_THRESHOLD)
    boundary = BoundaryValue.from_threshold(first, encoding)
    return Code(boundary.value - step * (1 + OFFSET_MARGIN if boundary.is_above else 1 - OFFSET_MARGIN), step, bits)


def _choose_integer_code(edges: list[float], bits: int) -> Code:
    """The step is a power of two, so that a user's own words need no divider."""
    first, step = min(edges) if bits > 1 else median_low(edges), 1
    while bits > 1 and step * (2**bits - 1.5) < max(edges) - first:
        step *= 2
    return Code(first - step, step, bits)
