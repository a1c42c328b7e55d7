"""Linear regression with small-integer weights on the high bits of each code, within an area."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.definition import ModelDefinition, ThresholdUnit
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import HighBits, NumberFeature, Term
from tlc.model.head import ValueOutput
from tlc.model.value_rounding import round_values
from tlc.support.arrays import Floats

MAX_FEATURE_COUNT = 2048  # those that correlate most with the target
MAX_DIGIT_COUNT = 3  # signed powers of two in a weight; each is an input of an adder
MAX_WEIGHT_BITS = 16  # from the lowest digit of any weight to the highest
MAX_CODE_BITS = 24  # of a term; lower bits are dropped
MANTISSAS = np.arange(16, 32)  # of the largest weight
PENALTIES = np.geomspace(1e-13, 1, 60)  # for one LUT, as a fraction of the targets' variance
MIN_ERROR, ERROR_TOLERANCE = 1e-12, 1.02  # a smaller sum is preferred up to this ratio of squared errors
RIDGE = 1e-10


class _Candidate(NamedTuple):
    area: int  # estimated: a LUT for each bit of each addend but the widest
    error: float  # estimated, as a fraction of the targets' variance
    step: float
    weights: Floats  # by column, for the whole code, in units of `step`
    shifts: np.ndarray


class WeightedSumSearch:
    """It reads the numeric features that have no missing values."""

    def __init__(self, dataset: Dataset, output_format: str | None) -> None:
        assert dataset.targets is not None
        self.dataset, self.output_format = dataset, output_format
        features = {
            index: feature
            for index, feature in enumerate(dataset.features)
            if isinstance(feature, NumberFeature) and feature.code and not feature.missing
        }
        self.columns = np.array(list(features), np.int64)
        self.bits = np.array([feature.code.bits for feature in features.values() if feature.code], np.int64)
        codes = np.array([feature.encode_values(dataset.rows[:, i]) for i, feature in features.items()])
        self.candidates = [_Candidate(0, 1, 1, np.zeros(0), np.zeros(0, np.int64))]
        if len(self.columns) and np.ptp(dataset.targets):
            self._add_candidates(np.vstack([codes, dataset.targets]))

    def _add_candidates(self, values: Floats) -> None:
        """`values` has a row for each column, then the targets."""
        probabilities = np.ones(values.shape[1]) if self.dataset.weights is None else self.dataset.weights
        probabilities = probabilities / probabilities.sum()
        values = (values - (values @ probabilities)[:, None]) * np.sqrt(probabilities)
        stds = np.maximum(np.linalg.norm(values, axis=1), np.finfo(float).tiny)
        values /= stds[:, None]
        correlations = values[:-1] @ values[-1]
        kept = np.argsort(-np.abs(correlations), kind="stable")[:MAX_FEATURE_COUNT]
        kept = kept[np.ptp(values[kept], axis=1) > 0]
        self.columns, self.bits, covariance = self.columns[kept], self.bits[kept], values[kept] @ values[kept].T
        solution = np.linalg.solve(covariance + RIDGE * np.eye(len(kept)), correlations[kept])
        if not solution.any():
            return
        min_error, factors = max(1 - solution @ correlations[kept], 0), stds[kept] / stds[-1]
        slopes = solution / factors  # in the targets' unit, for one step of a code
        anchor = abs(slopes[np.abs(solution).argmax()])
        shifts = np.arange(self.bits.max())
        widths = np.maximum(self.bits[:, None] - shifts, 0)
        is_allowed = (widths > 0) & (widths <= MAX_CODE_BITS)
        truncation = np.where(is_allowed, (slopes[:, None] / stds[-1]) ** 2 * (4.0**shifts - 1) / 12, np.inf)
        for step in [1.0] if self.output_format else (anchor / MANTISSAS).tolist():
            weights = _round_to_digits(slopes / step)  # by digit count and column
            digit_errors = ((weights * step - slopes) * factors) ** 2
            digit_counts = np.arange(len(weights))[:, None, None]
            # By digit count, column and shift. A weight of no digits drops its feature.
            errors = digit_errors[:, :, None] + np.where(digit_counts, truncation, 0)
            areas, columns = digit_counts * widths, np.arange(len(kept))
            for penalty in PENALTIES:
                best = (errors + penalty * areas).transpose(1, 0, 2).reshape(len(kept), -1).argmin(axis=1)
                counts, best_shifts = np.divmod(best, len(shifts))
                differences = (weights[counts, columns] * step - slopes) * factors
                error = differences @ covariance @ differences + truncation[columns, best_shifts][counts > 0].sum()
                area = int(
                    areas[counts, columns, best_shifts].sum() - (widths[columns, best_shifts] * (counts > 0)).max()
                )
                self.candidates.append(_Candidate(area, min_error + error, step, weights[counts, columns], best_shifts))

    def _select(self, max_area: int) -> _Candidate:
        """A negative `max_area` selects the constant."""
        feasible = [candidate for candidate in self.candidates if candidate.area <= max_area] or self.candidates[:1]
        limit = ERROR_TOLERANCE * max(min(candidate.error for candidate in feasible), MIN_ERROR)
        return min((candidate for candidate in feasible if candidate.error <= limit), key=lambda c: (c.area, c.error))

    def estimate_area(self, max_area: int) -> int:
        """The estimated area of `fit(max_area)`."""
        return self._select(max_area).area

    def fit(self, max_area: int) -> ModelDefinition:
        """The most accurate sum whose estimated area is at most `max_area`."""
        dataset, (_, _, step, weights, shifts) = self.dataset, self._select(max_area)
        assert dataset.targets is not None
        weights = weights * 2.0**shifts
        exponent = math.frexp(np.abs(weights).max(initial=0))[1] - MAX_WEIGHT_BITS
        integers = np.round(np.ldexp(weights, -exponent)).astype(np.int64)
        divisor = int(np.gcd.reduce(integers)) or 1
        divisor &= -divisor  # the largest common power of two
        terms = {
            Term(column, HighBits(shift) if shift else "value"): weight // divisor
            for column, shift, weight in zip(self.columns.tolist(), shifts.tolist(), integers.tolist(), strict=False)
            if weight
        }
        output = ValueOutput(0, math.ldexp(step * divisor, exponent) if terms else 1, sum_unit=0)
        unit = ThresholdUnit(terms, 0)
        model = ModelDefinition(dataset.features, (), (unit,), label=dataset.label, value_output=output)
        residuals = dataset.targets - ModelEvaluator(model).compute_values(dataset.rows)
        output = replace(output, offset=float(np.average(residuals, weights=dataset.weights)))
        return round_values(replace(model, value_output=output), self.output_format).model


def _round_to_digits(numbers: Floats) -> Floats:
    """Row `n` has each of `numbers` as a sum of `n` signed powers of two."""
    sums = [np.zeros(len(numbers))]
    for _ in range(MAX_DIGIT_COUNT):
        mantissas, exponents = np.frexp(numbers - sums[-1])
        sums.append(sums[-1] + np.ldexp(np.sign(mantissas), exponents - (np.abs(mantissas) < 0.75)))
    return np.array(sums)
