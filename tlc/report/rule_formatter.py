"""Formats a unit as a condition, a LUT as a Boolean formula, and a leaf as its class or votes."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tlc.model.definition import (
    Leaf,
    ModelDefinition,
    Number,
    ThresholdUnit,
    TruthTable,
    format_label,
    normalise_number,
    to_fraction,
)
from tlc.model.features import Bit, CategoryFeature, NumberFeature, Term
from tlc.model.floats import get_float_threshold
from tlc.model.head import VALUE_SCORE_NAME
from tlc.model.values import ValueEncoding
from tlc.support.identifiers import format_unit_signal
from tlc.support.messages import format_count

DEFAULT_SIGNIFICANT_DIGITS = 6
MAX_PRODUCT_TERMS = 4  # a longer formula is harder to read than the LUT's constant
LOOKUP_LEGEND = "lookup(INIT; a, b, ...) is bit a + 2*b + ... of INIT."
_UNQUOTED_NAME = re.compile(r"\w+([.-]\w+)*")


def quote_name(text: str) -> str:
    """Quotes and escapes a feature, category or class name for use in a rule, unless it is a single word."""
    return text if _UNQUOTED_NAME.fullmatch(text) else repr(text)


def quote_unprintable(text: str) -> str:
    """Quotes and escapes `text` if it is missing, or has control characters or surrounding whitespace."""
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def format_signal_name(model: ModelDefinition, signal: int) -> str:
    """The name of a unit's or LUT's output in the generated code."""
    return format_unit_signal(signal) if signal < len(model.units) else f"table{signal - len(model.units)}"


def has_scaled_code(feature: NumberFeature) -> bool:
    """Whether the feature's integer code differs from its raw value."""
    return (code := feature.code) is not None and (code.offset, code.step, feature.integer) != (0, 1, True)


@dataclass(frozen=True)
class RuleFormatter:
    model: ModelDefinition
    digits: int | None = DEFAULT_SIGNIFICANT_DIGITS  # significant digits; None for all
    max_terms: int | None = None  # per sum; the largest-magnitude terms come first

    @cached_property
    def value_encoding(self) -> ValueEncoding:
        return ValueEncoding.from_model(self.model)

    @property
    def score_per_vote(self) -> float:
        """The factor from an imported model's votes to its source's scores, or 0 if votes are printed unscaled."""
        return self.model.origin.score_per_vote if self.model.origin and self.digits else 0

    def format_condition(self, index: int, is_active: bool = True) -> str:
        """The condition under which the output of unit `index` equals `is_active`."""
        unit = self.model.units[index]
        columns = {term.feature for term in unit.weights}
        if not columns:
            return "always" if (unit.bias > 0) == is_active else "never"
        if len(columns) > 1 or any(term.shift for term in unit.weights):
            return self._format_sum(unit, is_active)
        feature = self.model.features[column := columns.pop()]
        if isinstance(part := next(iter(unit.weights)).part, Bit):
            return f"bit {part.position} of {self._format_term(Term(column))} is {is_active:d}"
        if isinstance(feature, CategoryFeature):
            if_present = self._format_membership(unit, feature, is_active)
        else:
            if_present = self._format_comparison(unit, column, feature, is_active)
        if not feature.missing:
            return if_present
        if (to_fraction(unit.bias) + to_fraction(unit.weights.get(Term(column, "missing"), 0)) > 0) == is_active:
            special_cases = {"always": "always", "never": f"{quote_name(feature.name)} is missing"}
            return special_cases.get(if_present, f"{if_present} or missing")
        special_cases = {"always": f"{quote_name(feature.name)} is not missing", "never": "never"}
        return special_cases.get(if_present, f"{if_present} and not missing")

    def format_lut(self, table: TruthTable) -> str:
        names = [format_signal_name(self.model, signal) for signal in table.inputs]
        products = _find_product_terms(table)
        if len(products) > MAX_PRODUCT_TERMS:
            return f"lookup({table.init:#x}; {', '.join(names)})"
        texts = [" and ".join("not " * (not bit) + names[pin] for pin, bit in pins.items()) for pins in products]
        if len(texts) > 1:
            texts = [f"({text})" if len(pins) > 1 else text for text, pins in zip(texts, products, strict=True)]
        return (" or ".join(texts) or "always") if texts else "never"

    def format_leaf(self, leaf: Leaf) -> str:
        if self.model.is_regression_tree:
            score = self.model.base_votes.get(0, 0) + leaf.class_scores.get(0, 0)
            return self.format_number(self.value_encoding.decode_scores(np.array([score])).item())
        return self.format_class(leaf.class_index) if leaf.votes is None else self.format_votes(leaf.votes)

    def format_votes(self, votes: Mapping[int, int]) -> str:
        if self.model.value_output:
            return f"{votes.get(0, 0):+}"
        scores = [(index, count * (self.score_per_vote or 1)) for index, count in votes.items() if count]
        texts = (
            f"{'+' * (score > 0)}{self.format_number(score)} for {self.format_class(index)}" for index, score in scores
        )
        return ", ".join(texts) or "no votes"

    def format_value_rule(self) -> str:
        """How a regressor's score is made up, and gives its value."""
        model, output = self.model, self.model.value_output
        assert output
        if model.is_regression_tree:
            return "Each leaf gives the value"
        unit = None if output.sum_unit is None else model.units[output.sum_unit]
        parts = [self._format_terms(unit)] if unit and unit.weights else []
        parts += ["the votes"] if model.trees or model.tables else []
        constant = model.base_votes.get(0, 0) + (int(unit.bias) if unit else 0)
        score = " + ".join([*parts, str(constant)] if constant or not parts else parts).replace("+ -", "- ")
        rounding = f", rounded down to {output.format}" if output.format else ""
        return f"value = {self.format_number(output.offset)} + {self.format_number(output.step)} * ({score}){rounding}"

    def format_class(self, index: int) -> str:
        return quote_name(format_label(self.model.classes[index])) if self.model.classes else VALUE_SCORE_NAME

    def format_number(self, number: Number) -> str:
        """Rounds to `digits` significant digits, but keeps the integer part."""
        normalised = normalise_number(number) if isinstance(number, float) else number
        if self.digits is None or isinstance(normalised, int):
            return str(normalised)
        is_long = 10 ** (self.digits - 1) <= abs(float(normalised)) < 2**53
        return f"{normalised:.1f}" if is_long else f"{normalised:.{self.digits}g}"

    def _format_term(self, term: Term) -> str:
        feature = self.model.features[term.feature]
        name = quote_name(feature.name)
        if term.part == "missing":
            return f"[{name} is missing]"
        if isinstance(feature, NumberFeature):
            value = f"code({name})" if has_scaled_code(feature) else name
            return f"({value} >> {term.shift})" if term.shift else value
        assert isinstance(term.part, int)
        return f"[{name} is {quote_name(feature.categories[term.part])}]"

    def _format_sum(self, unit: ThresholdUnit, is_active: bool) -> str:
        return f"{self._format_terms(unit)} {'>' if is_active else '<='} {self._format_negated(unit.bias)}"

    def _format_terms(self, unit: ThresholdUnit) -> str:
        terms = sorted(unit.weights, key=lambda term: -abs(float(unit.weights[term])) * self._get_term_span(term))
        parts = []
        for term in terms[: self.max_terms]:
            magnitude = self.format_number(unit.weights[term]).removeprefix("-")
            sign, factor = "-" if unit.weights[term] < 0 else "+", f"{magnitude}*" * (magnitude != "1")
            parts.append(f"{sign} {factor}{self._format_term(term)}")
        if omitted_count := len(terms) - len(parts):
            parts.append(f"+ ({format_count(omitted_count, 'smaller term')})")
        return re.sub("^- ", "-", " ".join(parts).removeprefix("+ "))

    def _format_negated(self, number: Number) -> str:
        """Negates the string, since arithmetic would round a long decimal."""
        return "-" * (number > 0) + self.format_number(number).removeprefix("-")

    def _get_term_span(self, term: Term) -> float:
        feature = self.model.features[term.feature]
        if term.shift is None or not isinstance(feature, NumberFeature):
            return 1
        return 2**feature.code.bits >> term.shift if feature.code else feature.high - feature.low

    def _format_comparison(self, unit: ThresholdUnit, column: int, feature: NumberFeature, is_active: bool) -> str:
        """The condition for a value that is not missing."""
        name, weight = self._format_term(Term(column)), unit.weights.get(Term(column), 0)
        if comparison := get_float_threshold(unit, self.model.features):
            is_greater = comparison.is_greater_than == is_active
            if comparison.threshold == math.inf:
                return "never" if is_greater else "always"
            return f"{name} {'>' if is_greater else '<='} {self.format_number(comparison.threshold)}"
        if not weight:
            return "always" if (unit.bias > 0) == is_active else "never"
        if feature.has_integer_values:
            boundary = -to_fraction(unit.bias) / to_fraction(weight)
            threshold = math.floor(boundary) if weight > 0 else math.ceil(boundary) - 1
            return f"{name} {'>' if (weight > 0) == is_active else '<='} {threshold}"
        return self._format_sum(ThresholdUnit({Term(column): weight}, unit.bias), is_active)

    def _format_membership(self, unit: ThresholdUnit, feature: CategoryFeature, is_active: bool) -> str:
        """Lists the categories whose output differs from that of an unknown category."""
        bias = to_fraction(unit.bias)
        listed = [
            quote_name(feature.categories[part])
            for (_, part), weight in unit.weights.items()
            if isinstance(part, int) and (bias + to_fraction(weight) > 0) != (bias > 0)
        ]
        if not listed:
            return "always" if (bias > 0) == is_active else "never"
        return f"{quote_name(feature.name)} {'not in' if (bias > 0) == is_active else 'in'} {{{', '.join(listed)}}}"


def _find_product_terms(table: TruthTable) -> list[dict[int, int]]:
    """A sum of products, each a map from input pin to value. Stops after `MAX_PRODUCT_TERMS` + 1 terms."""
    products: list[dict[int, int]] = []
    uncovered = table.init
    while uncovered and len(products) <= MAX_PRODUCT_TERMS:
        address = (uncovered & -uncovered).bit_length() - 1
        covered, pins = 1 << address, {}
        for pin in range(len(table.inputs)):
            bit = address >> pin & 1
            expanded = covered | (covered >> (1 << pin) if bit else covered << (1 << pin))
            if expanded & ~table.init:
                pins[pin] = bit
            else:
                covered = expanded
        products.append(pins)
        uncovered &= ~covered
    return products
