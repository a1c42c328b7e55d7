"""Rounds units to few signed digits, picks each feature's step, and estimates how many rows that moves.

Rounding adds an error of deviation `sigma` to a unit's sum, which moves about `0.4 * density * sigma` of all rows
across its boundary. Area grows with a unit's term count times the logarithm of its precision, so the least area for
a given total gives each unit a fraction of that total in proportion to its term count.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tlc.model.definition import ThresholdUnit
from tlc.model.features import CategoryFeature, Feature, NumberFeature, Term
from tlc.model.margins import compute_sum_scale, get_default_scale
from tlc.quantisation.codes import compute_first_code_centre, get_min_step_exponent, get_range_exponent
from tlc.support.arrays import Bools, Floats, Ints

# Covers sampling error in the density: without it, the disagreement on held-out rows can equal the estimate.
SAFETY_FACTOR = 2
DISAGREEMENT_PER_SIGMA = SAFETY_FACTOR / math.sqrt(2 * math.pi)
INPUT_VARIANCE_FRACTION = 1 / 3  # of the error's variance: a bit of input costs about half as much as a bit of weight
MAX_SIGMA = 1 / 8  # of a sum's own spread, so that a unit that few rows reach still separates them
SCALES = 2 ** (np.arange(12) / 12)  # tried for each unit; a further factor of two changes no digit
DIGITS_PER_SIGMA = 0.5  # the digits that a term needs to reduce its error by a factor of e
FULL_PRECISION_BITS = 24  # of each weight and range, for a unit whose rows are unknown
FLOAT_ERROR = 8 * float(np.finfo(float).eps)


@dataclass(frozen=True)
class Rounding:
    """In each unit's own scale. Weights are per `Rounder.feature_scale` of the source's values."""

    exponents: Ints  # of each feature's step
    weights: Floats
    flag_weights: Floats
    biases: Floats
    disagreement: float


class Rounder:
    """Terms lie in flat arrays: values in one set, and flags (a category, a missing value) in another.

    Each feature is divided by a power of two near its range, and each unit by its sum's spread, so that every
    quantity is of moderate size at any scale of the inputs.
    """

    def __init__(self, features: Sequence[Feature], units: Sequence[ThresholdUnit], exact_features: set[int]) -> None:
        self.unit_count = len(units)
        self.numeric_features = {i: feature for i, feature in enumerate(features) if isinstance(feature, NumberFeature)}
        self.is_integer = np.array(
            [isinstance(feature, CategoryFeature) or feature.has_integer_values for feature in features]
        )
        self.min_exponent, self.max_exponent, self.range_exponent = np.zeros((3, len(features)), dtype=np.int64)
        for index, feature in self.numeric_features.items():
            self.min_exponent[index], self.range_exponent[index] = (
                get_min_step_exponent(feature),
                get_range_exponent(feature),
            )
            self.max_exponent[index] = (
                0 if index in exact_features else max(self.min_exponent[index], self.range_exponent[index] - 1)
            )
        self.feature_scale = np.ldexp(1.0, self.range_exponent)
        self.integer_step = np.where(self.is_integer, self.feature_scale, np.inf) ** -1
        self._gather_terms(features, units)
        self.density = np.array([max(unit.margins.boundary_density, 1e-12) if unit.margins else 1 for unit in units])
        self.has_ties = np.array([bool(unit.margins and unit.margins.tie_fraction) for unit in units])
        self.term_count = np.array([len({term.feature for term in unit.weights}) for unit in units])
        order = np.lexsort([np.abs(self.weight) * self.spread, self.unit])
        # The weight of each unit's largest term, which one of the scales makes a single digit.
        self.leading_weight = np.ones(self.unit_count)
        self.leading_weight[self.unit[order]] = np.abs(self.weight[order])

    def _gather_terms(self, features: Sequence[Feature], units: Sequence[ThresholdUnit]) -> None:
        ranges = {index: feature.code_range for index, feature in self.numeric_features.items()}
        default_spreads = {index: get_default_scale(feature) for index, feature in self.numeric_features.items()}
        values: list[tuple[float, ...]] = []
        flags: list[tuple[float, ...]] = []
        self.flag_terms: list[Term] = []
        self.bias = np.zeros(self.unit_count)
        for unit_index, unit in enumerate(units):
            centres, spreads = (unit.margins.location, unit.margins.scale) if unit.margins else ({}, {})
            spreads = {i: spreads.get(i) or default_spreads[i] for i, part in unit.weights if part == "value"}
            sum_spread = compute_sum_scale(unit, spreads)
            self.bias[unit_index] = float(unit.bias) / sum_spread
            implied = {Term(index, "missing"): 0 for index, _ in unit.weights if features[index].missing}
            value_indices: dict[int, int] = {}
            for term, weight in sorted({**implied, **unit.weights}.items(), key=lambda item: item[0].part != "value"):
                if term.part == "value":
                    low, high = ranges[index := term.feature]
                    centre, scale = min(max(centres.get(index, (low + high) / 2), low), high), self.feature_scale[index]
                    max_deviation = max(high - centre, centre - low)
                    extents = (
                        centre / scale,
                        min(spreads[index], max_deviation or scale) / scale,
                        max_deviation / scale,
                    )
                    value_indices[index] = len(values)
                    values.append((unit_index, index, float(weight) * scale / sum_spread, *extents))
                else:
                    value_index = value_indices.get(term.feature, -1)
                    flags.append((unit_index, term.feature, value_index, float(weight) / sum_spread))
                    self.flag_terms.append(term)
        value_columns, flag_columns = np.array(values).reshape(-1, 6).T.copy(), np.array(flags).reshape(-1, 4).T.copy()
        self.unit, self.feature = value_columns[:2].astype(np.int64)
        self.weight, self.centre, self.spread, self.max_deviation = value_columns[2:]
        self.flag_unit, flag_feature, self.flag_value = flag_columns[:3].astype(np.int64)
        self.flag_weight = flag_columns[3]
        # A row sets at most one of a feature's flags.
        keys, self.flag_group = np.unique(self.flag_unit * len(features) + flag_feature, return_inverse=True)
        self.group_unit = keys // len(features)

    def round(
        self,
        error_budget: float,
        guarded: Bools,
        full_precision: Bools,
        input_bits: int | None = None,
        weight_bits: int | None = None,
    ) -> Rounding:
        """Rounds so that about `error_budget` of all rows cross a boundary.

        A `guarded` unit never turns true where the source is false. A `full_precision` unit keeps
        `FULL_PRECISION_BITS` of each weight and range, whatever the budget.
        """
        sigma = error_budget * self.term_count / self.term_count.sum() / (DISAGREEMENT_PER_SIGMA * self.density)
        sigma = np.minimum(sigma, MAX_SIGMA)
        tolerance = sigma * np.sqrt(4 * (1 - INPUT_VARIANCE_FRACTION) / self.term_count)
        exponents = (
            self._choose_step_exponents(sigma)
            if input_bits is None
            else np.maximum(self.range_exponent - input_bits, self.min_exponent)
        )
        is_full = full_precision[self.unit]
        full_exponents = np.where(
            self.is_integer, 0, np.maximum(self.range_exponent - FULL_PRECISION_BITS, self.min_exponent)
        )
        np.minimum.at(exponents, self.feature[is_full], full_exponents[self.feature[is_full]])
        step, integer_step = (
            np.ldexp(1.0, exponents - self.range_exponent)[self.feature],
            self.integer_step[self.feature],
        )
        if weight_bits is None:
            tolerances = np.minimum(tolerance[self.unit] / self.spread, _get_full_tolerance(self.weight, is_full))
            tolerances[self.max_deviation == 0] = np.inf  # the term of a constant feature moves into the bias
            scale, weights = self._round_to_min_digits(sigma, tolerances)
        else:
            scale, weights = self._round_to_fixed_width(step, weight_bits)
        first_centres = np.zeros(len(exponents))
        for index, feature in self.numeric_features.items():
            first_centres[index] = compute_first_code_centre(feature, int(exponents[index])) / self.feature_scale[index]
        # Rounded weights pivot about the rows' centre. A missing value's flag cancels its feature's constant.
        exact_weights, centre_offsets = self.weight * scale[self.unit], first_centres[self.feature] - self.centre
        constants = exact_weights * self.centre + weights * centre_offsets
        exact_flags = self.flag_weight * scale[self.flag_unit] - np.append(constants, 0)[self.flag_value]
        if weight_bits is None:
            flag_limits = _get_full_tolerance(self.flag_weight * scale[self.flag_unit], full_precision[self.flag_unit])
            flag_limits = np.maximum(flag_limits, FLOAT_ERROR * np.abs(exact_flags))
            flags = _round_to_signed_digits(exact_flags, np.minimum((tolerance * scale)[self.flag_unit], flag_limits))[
                0
            ]
        else:
            flags = np.round(exact_flags)
        errors, flag_errors = np.abs(weights - exact_weights), np.zeros(len(self.group_unit))
        np.maximum.at(flag_errors, self.flag_group, np.abs(flags - exact_flags))
        worst_errors = errors * self.max_deviation + np.abs(weights) * (step - integer_step) / 2
        worst_errors += FLOAT_ERROR * np.abs(weights) * (np.abs(self.centre) + self.max_deviation)
        guard = guarded * self._sum_per_unit(worst_errors, flag_errors) * (1 + 1e-6)
        # Where most values lie within one step, as zeros do, their rounding errors add up instead of cancelling.
        centre_errors = centre_offsets + step * np.floor((step - integer_step) / 2 / step - centre_offsets / step)
        shift = self._sum_per_unit(weights * centre_errors * (step > integer_step), 0 * flag_errors)
        noise = weights**2 * (step**2 - integer_step**2) / 12
        noise = np.maximum(self._sum_per_unit(noise, 0 * flag_errors), shift**2)
        variance = noise + self._sum_per_unit((errors * self.spread * (self.max_deviation > 0)) ** 2, flag_errors**2)
        disagreements = DISAGREEMENT_PER_SIGMA * self.density * np.sqrt(variance + math.pi / 2 * guard**2) / scale
        biases = self.bias * scale + self._sum_per_unit(constants, 0 * flag_errors) - guard
        return Rounding(exponents, weights, flags, biases, min(float(disagreements.sum()), 1))

    def _sum_per_unit(self, value_terms: Floats, flag_terms: Floats) -> Floats:
        totals = np.bincount(self.unit, value_terms, self.unit_count) + np.bincount(
            self.group_unit, flag_terms, self.unit_count
        )
        return totals.astype(float)

    def _choose_step_exponents(self, sigma: Floats) -> Ints:
        sensitivity = np.zeros(len(self.is_integer))
        np.hypot.at(sensitivity, self.feature, self.weight * (np.sqrt(self.term_count) / sigma)[self.unit])
        reader_counts = np.bincount(self.feature, minlength=len(sensitivity))
        step = np.sqrt(12 * INPUT_VARIANCE_FRACTION * np.maximum(reader_counts, 1)) / np.maximum(sensitivity, 1e-300)
        exponents = self.range_exponent + np.round(np.log2(np.hypot(step, self.integer_step))).astype(np.int64)
        return np.clip(exponents, self.min_exponent, self.max_exponent)

    def _round_to_min_digits(self, sigma: Floats, tolerances: Floats) -> tuple[Floats, Floats]:
        scales = SCALES[:, None] / self.leading_weight
        targets = self.weight * scales[:, self.unit]
        weights, digits = _round_to_signed_digits(targets, tolerances * scales[:, self.unit])
        variances = np.array(
            [np.bincount(self.unit, row, self.unit_count) for row in ((weights - targets) * self.spread) ** 2]
        )
        sensitivity = np.sqrt(variances / (scales * sigma) ** 2 + INPUT_VARIANCE_FRACTION)
        costs = np.array([np.bincount(self.unit, row, self.unit_count) for row in digits])
        best = (costs + DIGITS_PER_SIGMA * self.term_count * sensitivity).argmin(axis=0)
        return scales[best, np.arange(self.unit_count)], weights[best[self.unit], np.arange(len(self.unit))]

    def _round_to_fixed_width(self, step: Floats, bits: int) -> tuple[Floats, Floats]:
        per_code = self.weight * step * (self.max_deviation > 0)
        largest, largest_flag = np.zeros((2, self.unit_count))
        np.maximum.at(largest, self.unit, np.abs(per_code))
        np.maximum.at(largest_flag, self.flag_unit, np.abs(self.flag_weight))
        largest = np.where(largest > 0, largest, np.where(largest_flag > 0, largest_flag, 1))
        scale = (2 ** (bits - 1) - 1) / largest
        return scale, np.round(per_code * scale[self.unit]) / step

    def make_units(self, rounding: Rounding) -> list[ThresholdUnit]:
        """Returns the units with integer weights on the features' codes."""
        weights: list[dict[Term, float]] = [{} for _ in range(self.unit_count)]
        per_code = np.ldexp(rounding.weights, (rounding.exponents - self.range_exponent)[self.feature])
        for unit, feature, weight in zip(self.unit.tolist(), self.feature.tolist(), per_code.tolist(), strict=True):
            weights[unit][Term(feature)] = weight
        for unit, term, weight in zip(self.flag_unit, self.flag_terms, rounding.flag_weights.tolist(), strict=True):
            weights[unit][term] = weight
        return [_make_integer_unit(*unit) for unit in zip(weights, rounding.biases.tolist(), strict=True)]


def _get_full_tolerance(weights: Floats, is_full_precision: Bools) -> Floats:
    return np.where(is_full_precision, np.ldexp(np.abs(weights), -FULL_PRECISION_BITS), np.inf)


def _round_to_signed_digits(targets: Floats, tolerances: Floats) -> tuple[Floats, Ints]:
    """Returns the shortest sums of signed powers of two within `tolerances` of `targets`, and their digit counts."""
    residuals, digits = targets.ravel().copy(), np.zeros(targets.size, dtype=np.int64)
    limits, sums = tolerances.ravel(), np.zeros(targets.size)
    active = np.flatnonzero(np.abs(residuals) > limits)
    while len(active):
        mantissa, exponent = np.frexp(residuals[active])
        digit = np.ldexp(np.sign(mantissa), exponent - (np.abs(mantissa) <= 0.75))
        sums[active] += digit
        residuals[active] -= digit
        digits[active] += 1
        active = active[np.abs(residuals[active]) > limits[active]]
    return sums.reshape(targets.shape), digits.reshape(targets.shape)


def _make_integer_unit(weights: Mapping[Term, float], bias: float) -> ThresholdUnit:
    """Sums are integer multiples of the weights' common divisor, so rounding the bias up changes no output."""
    ratios = {term: weight.as_integer_ratio() for term, weight in weights.items() if weight}
    scale = max((denominator for _, denominator in ratios.values()), default=1)
    scaled = {term: numerator * (scale // denominator) for term, (numerator, denominator) in ratios.items()}
    divisor = math.gcd(*scaled.values()) or 1
    numerator, denominator = bias.as_integer_ratio()
    integer_bias = -(-numerator * scale // (denominator * divisor))
    return ThresholdUnit({term: weight // divisor for term, weight in scaled.items()}, integer_bias)
