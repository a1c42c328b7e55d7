"""Chooses the minimum widths that keep a model's disagreement within the bound."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tlc.model.definition import ModelDefinition, ThresholdUnit
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import Bit, HighBits, NumberFeature, Term
from tlc.model.floats import get_encoding
from tlc.model.margins import MIN_ROW_COUNT, estimate_margins
from tlc.quantisation.axis_aligned import limit_input_bits
from tlc.quantisation.codes import assign_code, get_min_step_exponent, get_range_exponent
from tlc.quantisation.exact import has_integer_inputs, make_exact_unit, needs_exact_weights
from tlc.quantisation.precision import Precision
from tlc.quantisation.rounding import Rounder, Rounding
from tlc.quantisation.scores import limit_score_bits
from tlc.quantisation.uniform_rows import sample_uniform_rows
from tlc.quantisation.word_thresholds import move_thresholds_to_words
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.errors import CheckError, InputError
from tlc.support.limits import MAX_SUM_BITS

MAX_HALVINGS = 40
BISECTION_STEPS = 4

Basis = Literal["exact", "data", "margins", "uniform"]


@dataclass(frozen=True)
class QuantisationResult:
    model: ModelDefinition  # except for floats, every numeric feature has a code and every weight is an integer
    is_exact: bool  # equal to the source on every input
    disagreement: float  # fraction of rows whose class changes: measured on data, else an upper estimate
    basis: Basis
    disagreement_bound: float | None  # None if explicit widths replace the bound
    input_bits_with_data: int | None = None  # estimated, where the lack of rows forced full precision


def quantise_model(model: ModelDefinition, precision: Precision, rows: Floats | None = None) -> QuantisationResult:
    """Quantises `model` to `precision`, measuring disagreement on `rows` if they are given.

    Raises `CheckError` if no widths keep the bound, and `InputError` if a sum overflows.
    """
    try:
        with np.errstate(over="raise", invalid="raise"):
            return _Quantiser(model, precision, rows).quantise()
    except (FloatingPointError, OverflowError) as error:
        raise InputError("weights times feature ranges overflow float64; rescale the model's features") from error


def _is_bit_unit(unit: ThresholdUnit) -> bool:
    return any(isinstance(term.part, Bit) for term in unit.weights)


def _is_float_unit(unit: ThresholdUnit, model: ModelDefinition) -> bool:
    return any(get_encoding(model.features[term.feature]) for term in unit.weights)


class _Quantiser:
    def __init__(self, source: ModelDefinition, precision: Precision, rows: Floats | None) -> None:
        model = move_thresholds_to_words(source, precision.input_bits)
        exact_model = move_thresholds_to_words(source) if precision.input_bits else model
        source = model if model.features == exact_model.features else exact_model
        model = limit_score_bits(limit_input_bits(model, precision.input_bits), precision.score_bits)
        self.source, self.model, self.precision, self.data = source, model, precision, rows
        self.numeric_features = {
            i: f for i, f in enumerate(model.features) if isinstance(f, NumberFeature) and not f.encoding
        }
        is_exact = needs_exact_weights if precision.disagreement_bound else has_integer_inputs
        exact_candidates = {
            index: make_exact_unit(unit, model.features)
            for index, unit in enumerate(model.units)
            if not _is_float_unit(unit, model) and is_exact(unit, model.features)
        }
        if (sum_unit := model.sum_unit) is not None:  # its sum is an output, so it cannot be rescaled or rounded
            exact_candidates[sum_unit] = model.units[sum_unit]
            if not self._is_within_widths(model.units[sum_unit]):
                raise InputError("a regressor's weighted sum is not rounded: give more `weight_bits` and `input_bits`")
        self.exact_features = {
            term.feature for i in exact_candidates for term in model.units[i].weights if term.part != "missing"
        }
        self.exact_units = {index: unit for index, unit in exact_candidates.items() if self._is_within_widths(unit)}
        self.exact_units |= {index: unit for index, unit in enumerate(model.units) if _is_float_unit(unit, model)}
        self.rounded_indices = [index for index in range(len(model.units)) if index not in self.exact_units]
        self.lacks_margins = np.array([not model.units[index].margins for index in self.rounded_indices], dtype=bool)
        self.has_rows = rows is not None and len(rows) >= MIN_ROW_COUNT

    def _get_min_exponent(self, feature: NumberFeature) -> int:
        bits = self.precision.input_bits
        return (
            get_min_step_exponent(feature)
            if bits is None
            else max(get_min_step_exponent(feature), get_range_exponent(feature) - bits)
        )

    def _is_within_widths(self, unit: ThresholdUnit) -> bool:
        """Returns whether an exact unit fits `weight_bits` and `input_bits`."""
        values = {term: weight for term, weight in unit.weights.items() if term.shift is not None}
        weights = (values or unit.weights).values()
        bits = self.precision.weight_bits
        has_narrow_weights = bits is None or all(abs(weight) < 2 ** (bits - 1) for weight in weights)
        whole_codes = (self.numeric_features[term.feature] for term in values if not term.shift)
        return has_narrow_weights and not any(map(self._get_min_exponent, whole_codes))

    @cached_property
    def rows(self) -> Floats:
        return sample_uniform_rows(self.source) if self.data is None else self.data

    @cached_property
    def source_classes(self) -> Ints:
        return ModelEvaluator(self.source).classify_rows(self.rows)

    def measure_disagreement(self, model: ModelDefinition) -> float:
        return float(np.mean(ModelEvaluator(model).classify_rows(self.rows) != self.source_classes))

    def quantise(self) -> QuantisationResult:
        precision = self.precision
        bound = None if precision.has_explicit_widths else precision.disagreement_bound
        has_margins = bool(self.rounded_indices) and not self.lacks_margins.any()
        basis: Basis = "data" if self.data is not None else "margins" if has_margins else "uniform"
        if not self.rounded_indices:
            model = self._assemble(
                {i: self._get_min_exponent(feature) for i, feature in self.numeric_features.items()}, []
            )
            if self.model is self.source and all(
                model.units[index] == unit for index, unit in self.exact_units.items()
            ):
                return QuantisationResult(model, True, 0, "exact", 0)
            return QuantisationResult(model, False, self.measure_disagreement(model), basis, bound)
        if bound == 0:
            raise InputError(
                "`max_disagreement` 0 requires integer or categorical features, but the model has real ones"
            )
        is_unobserved = self.lacks_margins & (not self.has_rows)
        guarded, full_precision = is_unobserved | self.rounder.has_ties, is_unobserved & precision.is_default
        error_budget = self._find_largest_budget(guarded, full_precision)
        # Given rows can lie closer to a boundary than any summary shows, or on it.
        max_measured = 0 if precision.is_default and basis == "data" else precision.disagreement_bound
        for _ in range(MAX_HALVINGS):
            for guards in (guarded, np.ones_like(guarded)):
                bits = (precision.input_bits, precision.weight_bits)
                rounding = self.rounder.round(error_budget, guards, full_precision, *bits)
                model = self._assemble(dict(enumerate(rounding.exponents.tolist())), self.rounder.make_units(rounding))
                measured = 0 if basis == "margins" and self.model is self.source else self.measure_disagreement(model)
                if bound is None or (measured <= max_measured and rounding.disagreement <= bound):
                    disagreement = measured if basis == "data" else max(measured, rounding.disagreement)
                    bits_with_data = self._estimate_input_bits() if full_precision.any() else None
                    return QuantisationResult(model, False, disagreement, basis, bound, bits_with_data)
            error_budget /= 2
        raise CheckError(self._describe_failure(rounding, measured))

    def _estimate_input_bits(self) -> int:
        """Returns the total input width that rows spread uniformly over the ranges would need."""
        rounder, no_units = self.rounder, np.zeros(len(self.rounded_indices), dtype=bool)
        exponents = rounder.round(self.precision.disagreement_bound, no_units, no_units).exponents
        return int((rounder.range_exponent - exponents)[np.unique(rounder.feature)].sum())

    def _describe_failure(self, rounding: Rounding, measured: float) -> str:
        widest = max(
            self.numeric_features,
            key=lambda i: get_range_exponent(self.numeric_features[i]) - rounding.exponents[i],
            default=None,
        )
        hint = "" if widest is None else f", or narrow the range of {self.numeric_features[widest].name!r}"
        fraction = max(measured, rounding.disagreement)
        return f"{fraction:.2%} of rows change class even at the finest precision; raise `max_disagreement`{hint}"

    @cached_property
    def rounder(self) -> Rounder:
        units = [self.model.units[index] for index in self.rounded_indices]
        if self.lacks_margins.any():
            observed = estimate_margins(
                self.model, self.rows if self.has_rows else sample_uniform_rows(self.source)
            ).units
            units = [
                unit if unit.margins else observed[index]
                for index, unit in zip(self.rounded_indices, units, strict=True)
            ]
        return Rounder(self.model.features, [unit.linearise() for unit in units], self.exact_features)

    def _find_largest_budget(self, guarded: Bools, full_precision: Bools) -> float:
        """Returns the largest error budget whose estimate keeps the bound, before any explicit widths apply."""
        bound = self.precision.disagreement_bound

        def is_within_bound(error_budget: float) -> bool:
            return self.rounder.round(error_budget, guarded, full_precision).disagreement <= bound

        error_budget = 2 * bound
        for _ in range(MAX_HALVINGS):
            if is_within_bound(error_budget):
                break
            error_budget /= 2
        for depth in range(1, BISECTION_STEPS + 1):
            if is_within_bound(larger_budget := error_budget * 2**0.5**depth):
                error_budget = larger_budget
        return error_budget

    def _assemble(self, exponents: dict[int, int], rounded: list[ThresholdUnit]) -> ModelDefinition:
        units = self.exact_units | dict(zip(self.rounded_indices, rounded, strict=True))
        for index, unit in self.exact_units.items():
            if _is_bit_unit(unit):
                units[index] = _shift_bit_unit(unit, exponents)
            elif any(term.shift for term in unit.weights):
                units[index] = _shift_high_bits(unit, exponents)
        for index, unit in units.items():
            numbers = () if _is_float_unit(unit, self.model) else (unit.bias, *unit.weights.values())
            if any(int(number).bit_length() > MAX_SUM_BITS for number in numbers):
                raise InputError(f"unit {index} needs sums of over {MAX_SUM_BITS} bits; rescale its weights")
        read = {term.feature for unit in units.values() for term in unit.weights if term.part != "missing"}
        features = list(self.model.features)
        for index, feature in self.numeric_features.items():
            features[index] = assign_code(feature, exponents[index] if index in read else get_range_exponent(feature))
        return replace(self.model, features=tuple(features), units=tuple(units[i] for i in range(len(units))))


def _shift_high_bits(unit: ThresholdUnit, exponents: dict[int, int]) -> ThresholdUnit:
    """Returns the unit on codes that have lost their low bits. A lost bit that it read counts as its mean."""
    weights, bias = Counter[Term](), int(unit.bias)
    for term, weight in unit.weights.items():
        shift = term.shift - exponents[term.feature] if term.shift else 0
        new_term = Term(term.feature, HighBits(shift) if shift > 0 else "value") if term.shift else term
        weights[new_term] += int(weight) << max(-shift, 0)
        bias += int(weight) * ((1 << max(-shift, 0)) - 1) // 2
    return ThresholdUnit({term: weight for term, weight in weights.items() if weight}, bias)


def _shift_bit_unit(unit: ThresholdUnit, exponents: dict[int, int]) -> ThresholdUnit:
    """Returns the unit that reads the same bit after the code has lost its low bits."""
    ((feature, part),) = unit.weights
    assert isinstance(part, Bit)
    position = part.position - exponents[feature]
    return ThresholdUnit({Term(feature, Bit(position)): 1} if position >= 0 else {}, 0)
