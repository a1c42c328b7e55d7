"""Exact evaluation of threshold units. Floating point decides only where its rounding error cannot change the sign."""

from collections.abc import Sequence

import numpy as np

from tlc.model.definition import ModelDefinition, ThresholdUnit, to_fraction
from tlc.model.features import Feature, NumberFeature, Term
from tlc.model.floats import FloatThreshold, get_float_threshold
from tlc.support.arrays import Bools, Floats, Ints

EPSILON = float(np.finfo(float).eps)
TINY = float(np.finfo(float).tiny)


class Comparator:
    """Evaluates `unit`, whose terms are the given `columns` of a term matrix."""

    def __init__(self, unit: ThresholdUnit, columns: Ints, max_magnitudes: Floats, has_integer_terms: bool) -> None:
        self.unit, self.columns = unit, columns
        self.weights = np.array([float(weight) for weight in unit.weights.values()])
        self.bias = float(unit.bias)
        with np.errstate(over="ignore"):
            max_sum = abs(self.bias) + float(np.abs(self.weights) @ max_magnitudes)
        is_integer = has_integer_terms and all(n == int(n) for n in (unit.bias, *unit.weights.values()))
        # Bounds the error of `compute_sums`: each number, product and addition rounds once.
        self.error = 0.0 if is_integer and max_sum < 2**53 else (len(columns) + 4) * (EPSILON * max_sum + TINY)

    def compute_sums(self, terms: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return terms @ self.weights + self.bias

    def evaluate_terms(self, terms: Floats) -> Bools:
        """Return the unit's output for each row of `terms`, which holds this unit's columns only."""
        sums = self.compute_sums(terms)
        outputs = sums > 0
        if self.error and (is_undecided := ~(np.abs(sums) > self.error)).any():
            rows, inverse = np.unique(terms[is_undecided], axis=0, return_inverse=True)
            bias, weights = to_fraction(self.unit.bias), list(map(to_fraction, self.unit.weights.values()))
            exact_sums = (sum(w * to_fraction(x) for w, x in zip(weights, row, strict=True)) for row in rows.tolist())
            outputs[is_undecided] = np.array([bias + total > 0 for total in exact_sums])[inverse.ravel()]
        return outputs


class FloatComparator(Comparator):
    """Evaluates a unit on an IEEE float feature, which needs no sum."""

    def __init__(self, unit: ThresholdUnit, columns: Ints, comparison: FloatThreshold) -> None:
        self.unit, self.columns, self.comparison = unit, columns, comparison
        self.part_indices = {term.part: index for index, term in enumerate(unit.weights)}

    def evaluate_terms(self, terms: Floats) -> Bools:
        # Without a value term the threshold is infinite. Without a missing term a missing value counts as 0.
        comparison, indices = self.comparison, self.part_indices
        outputs = (terms[:, indices.get("value", 0)] > comparison.threshold) == comparison.is_greater_than
        if "missing" in indices:
            outputs[terms[:, indices["missing"]] > 0] = comparison.if_missing
        return outputs


def build_comparators(model: ModelDefinition, terms: Sequence[Term]) -> list[Comparator]:
    """Return a comparator for each unit of `model`, over a matrix with a column for each of `terms`."""
    term_columns = {term: column for column, term in enumerate(terms)}
    domains = [_get_term_domain(term, model.features[term.feature]) for term in terms]
    max_magnitudes = np.array([magnitude for magnitude, _ in domains], dtype=float)
    is_integer = np.array([flag for _, flag in domains], dtype=bool)

    def build_comparator(unit: ThresholdUnit) -> Comparator:
        columns = np.array([term_columns[term] for term in unit.weights], dtype=np.int64)
        if comparison := get_float_threshold(unit, model.features):
            return FloatComparator(unit, columns, comparison)
        return Comparator(unit, columns, max_magnitudes[columns], bool(is_integer[columns].all()))

    return list(map(build_comparator, model.units))


def _get_term_domain(term: Term, feature: Feature) -> tuple[float, bool]:
    """Return the term's maximum magnitude, and whether it is always an integer."""
    if term.shift is None or not isinstance(feature, NumberFeature):
        return 1, True
    return 2**feature.code.bits if feature.code else max(-feature.low, feature.high), feature.has_integer_values
