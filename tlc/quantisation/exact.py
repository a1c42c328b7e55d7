"""Exact quantisation of units on integer and categorical features."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from tlc.model.definition import ThresholdUnit, to_fraction
from tlc.model.features import CategoryFeature, Feature, NumberFeature, Term
from tlc.quantisation.codes import get_code_offset

MAX_EXACT_COMBINATIONS = 2**16  # up to here, a unit is exact whatever its weights
MAX_ENUMERATED_INPUTS = 2**18  # counts missing values and unknown categories too
SCREENING_INPUT_COUNT = 128  # the inputs closest to the boundary rule out most scales before all inputs are tried
SCALES = np.unique(np.round(2 ** np.arange(0, 30, 0.25)))


def has_integer_inputs(unit: ThresholdUnit, features: Sequence[Feature]) -> bool:
    values = (features[term.feature] for term in unit.weights if term.part == "value")
    return all(feature.has_integer_values for feature in values if isinstance(feature, NumberFeature))


def needs_exact_weights(unit: ThresholdUnit, features: Sequence[Feature]) -> bool:
    if not has_integer_inputs(unit, features):
        return False
    sizes = (_count_values(features[index]) for index in {term.feature for term in unit.weights})
    return _has_integer_weights(unit) or math.prod(sizes) <= MAX_EXACT_COMBINATIONS


def make_exact_unit(unit: ThresholdUnit, features: Sequence[Feature]) -> ThresholdUnit:
    """Returns an equivalent unit with integer weights, on codes that count from `get_code_offset`."""
    fractions = [to_fraction(weight) for weight in unit.weights.values()]
    scale = math.lcm(*(weight.denominator for weight in fractions))
    weights = {term: int(weight * scale) for term, weight in zip(unit.weights, fractions, strict=True)}
    bias = math.ceil(to_fraction(unit.bias) * scale)
    for term, weight in list(weights.items()):
        feature = features[term.feature]
        if term.part == "value" and isinstance(feature, NumberFeature) and not feature.code:
            offset = int(get_code_offset(feature))
            bias += weight * offset
            if feature.missing:
                missing_term = Term(term.feature, "missing")
                weights[missing_term] = weights.get(missing_term, 0) - weight * offset
    if len(weights) > 1 and not _has_integer_weights(unit):
        weights, bias = _minimise_weights(weights, bias, features)
    divisor = math.gcd(*weights.values()) or 1
    return ThresholdUnit({term: weight // divisor for term, weight in weights.items() if weight}, -(-bias // divisor))


def _has_integer_weights(unit: ThresholdUnit) -> bool:
    return all(weight == int(weight) for weight in unit.weights.values())


def _count_values(feature: Feature) -> int:
    if isinstance(feature, CategoryFeature):
        return len(feature.categories)
    low, high = feature.code_range
    return int(high - low) + 1


def _minimise_weights(weights: dict[Term, int], bias: int, features: Sequence[Feature]) -> tuple[dict[Term, int], int]:
    """Rounds at the coarsest scale at which some threshold still gives the same output for every input."""
    terms = list(weights)
    used = sorted({term.feature for term in terms})
    if (
        math.prod(_count_values(features[index]) + 2 * isinstance(features[index], CategoryFeature) for index in used)
        > MAX_ENUMERATED_INPUTS
    ):
        return weights, bias
    term_values = [_enumerate_term_values(index, features[index], terms) for index in used]

    def compute_sums(vector: np.ndarray) -> np.ndarray:
        return reduce(np.add.outer, [matrix @ vector for matrix in term_values]).ravel()

    largest = max(map(abs, weights.values()))
    original = np.array(list(weights.values()), dtype=np.int64 if largest < 2**40 and abs(bias) < 2**60 else object)
    margins = compute_sums(original) + bias
    is_active = margins > 0
    if is_active.all() or not is_active.any():
        return {}, int(is_active[0])
    candidates = np.round(np.outer(SCALES[largest > SCALES], [weight / largest for weight in weights.values()]))
    distances = np.abs(margins / largest).astype(float)
    nearest_inputs = np.argpartition(distances, min(SCREENING_INPUT_COUNT, len(distances) - 1))[
        : SCREENING_INPUT_COUNT + 1
    ]
    value_indices = np.unravel_index(nearest_inputs, [len(matrix) for matrix in term_values])
    nearest_sums = (
        candidates @ np.sum([matrix[pick] for matrix, pick in zip(term_values, value_indices, strict=True)], axis=0).T
    )
    lowest_true = nearest_sums.min(axis=1, where=is_active[nearest_inputs], initial=np.inf)
    for vector in candidates[
        lowest_true > nearest_sums.max(axis=1, where=~is_active[nearest_inputs], initial=-np.inf)
    ].astype(np.int64):
        totals = compute_sums(vector)
        if totals[is_active].min() > (highest_false := int(totals[~is_active].max())):
            return dict(zip(terms, vector.tolist(), strict=True)), -highest_false
    return weights, bias


def _enumerate_term_values(index: int, feature: Feature, terms: list[Term]) -> np.ndarray:
    """Returns a matrix with a row for each value of the feature, and that value's contribution to each term."""
    size = _count_values(feature)
    unknown = isinstance(feature, CategoryFeature) and feature.unknown
    matrix = np.zeros((size + feature.missing + unknown, len(terms)), dtype=np.int64)
    for column, term in enumerate(terms):
        if term.feature != index:
            continue
        if isinstance(feature, NumberFeature) and term.part == "value":
            matrix[:size, column] = np.arange(size) + int(
                feature.code_range[0] - (0 if feature.code else get_code_offset(feature))
            )
        else:
            matrix[term.part if isinstance(term.part, int) else size, column] = 1
    return matrix
