"""Builds the features and units of linear classifiers and trees after PCA, with preprocessing folded into weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tlc.importers.axis_units import build_category_unit, widen_to_power_of_two
from tlc.importers.columns import ColumnInfo, ValueRange, make_category_feature
from tlc.importers.preprocessing import Step, count_output_columns, estimate_relative_error, fold_steps
from tlc.importers.source import CategoricalSplit, Node, NumericSplit, ObliqueSplit, SourceModel, UnsupportedModelError
from tlc.importers.thresholds import find_float_thresholds
from tlc.model.definition import ModelDefinition, ThresholdUnit
from tlc.model.features import Feature, NumberFeature, Term, cast_float
from tlc.model.margins import MAX_SAMPLE_SIZE, estimate_margins
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.messages import format_list

HEADROOM = 0.25  # of the observed range, on each side, since the source does not clamp its inputs
MAX_THRESHOLD = 1e38  # a threshold beyond this separates only infinities from finite values
MIN_TIE_FRACTION = 1e-4  # of rows, over all units


class ObliqueUnitBuilder:
    def __init__(self, source: SourceModel, columns: ColumnInfo) -> None:
        if source.categories and source.is_projected:
            raise UnsupportedModelError("categorical splits after PCA")
        ranges = columns.value_ranges | dict.fromkeys(source.categories, ValueRange(0, 0, True, False, True))
        if unbounded := [name for column, name in enumerate(columns.names) if column not in ranges]:
            raise InputError(
                f"{source.estimator} has oblique splits, which require a range for every column, and "
                f"{format_list(unbounded, 3)} have none: give `data` or `ranges`"
            )
        self.steps, self.width = source.steps, count_output_columns(source.steps, source.column_count)
        self.features: list[Feature] = [
            make_category_feature(source, column, name)
            if column in source.categories
            else _make_feature(name, ranges[column], source.allows_missing(column) and not source.is_projected)
            for column, name in enumerate(columns.names)
        ]
        self.magnitudes = np.array([max(-ranges[i].low, ranges[i].high) for i in range(source.column_count)])
        self.rows = columns.rows
        # The steps after the last projection are elementwise, so bisection inverts them exactly.
        end = max((index + 1 for index, step in enumerate(self.steps) if step.kind == "project"), default=0)
        self.projection_steps = self.steps[:end]
        splits = list(source.iter_nodes(NumericSplit))
        thresholds = find_float_thresholds(self.steps[end:], splits, "float64")
        self.thresholds = dict(zip(splits, thresholds, strict=True))

    def build_branch(self, node: Node) -> tuple[ThresholdUnit, int, int]:
        """The unit, and the indices of the true and false children."""
        if isinstance(node, ObliqueSplit):
            weights, bias = self._fold_weights(self.steps, node.weights, node.bias)
            return self._build_unit(weights, bias, node.indicator_weights), node.true, node.false
        if isinstance(node, CategoricalSplit):
            return build_category_unit(node, self.features[node.column]), node.true, node.false
        assert isinstance(node, NumericSplit)
        threshold = self.thresholds[node]
        if not abs(threshold) < MAX_THRESHOLD:
            return self._build_axis_unit(node, 0 * self.magnitudes, float(not threshold > 0))
        weights, bias = self._fold_weights(
            self.projection_steps, (np.arange(self.width) == node.column).astype(float), -threshold
        )
        # Rows may lie exactly on a threshold. The compiler keeps a tie false, so the unit is oriented to be false
        # for them, with a margin of the projection's rounding error.
        error = estimate_relative_error(self.projection_steps) * (float(np.abs(weights) @ self.magnitudes) + abs(bias))
        if _is_inclusive(node):
            negated = node._replace(default_branch=not node.default_branch, true=node.false, false=node.true)
            return self._build_axis_unit(negated, -weights, -bias - error)
        return self._build_axis_unit(node, weights, bias - error)

    def _build_axis_unit(self, node: NumericSplit, weights: Floats, bias: float) -> tuple[ThresholdUnit, int, int]:
        """A missing value moves the sum to the side of the default branch, by the magnitude of the other terms."""
        magnitude = float(np.abs(weights) @ self.magnitudes) or 1
        missing_weight = (magnitude if node.default_branch else -magnitude) - bias
        terms = {Term(node.column, "missing"): missing_weight} if node.column < len(self.features) else {}
        return self._build_unit(weights, bias, terms), node.true, node.false

    def add_margins(self, model: ModelDefinition) -> ModelDefinition:
        if self.rows is None:
            return model
        model = estimate_margins(model, self.rows)
        return _mark_recurring_ties(model, self.rows) if any(map(_is_inclusive, self.thresholds)) else model

    @staticmethod
    def _fold_weights(steps: Sequence[Step], weights: Floats, bias: float) -> tuple[Floats, float]:
        with np.errstate(all="ignore"):
            weights, bias = fold_steps(steps, weights, bias)
        if not np.isfinite([bias, *weights]).all():
            raise InputError("a weight is not a finite number")
        return weights, bias

    def _build_unit(self, weights: Floats, bias: float, indicator_weights: Mapping[Term, float]) -> ThresholdUnit:
        terms = {Term(column): weight for column, weight in enumerate(weights.tolist()) if weight}
        for term, weight in indicator_weights.items():
            if weight and (term.part != "missing" or self.features[term.feature].missing):
                terms[term] = float(weight)
        return ThresholdUnit(terms, bias)


def _mark_recurring_ties(model: ModelDefinition, rows: Floats) -> ModelDefinition:
    """Raises each unit's tie fraction: if thresholds are training values and rows repeat, new rows also lie on them."""
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:MAX_SAMPLE_SIZE]]
    counts = np.unique(sample, axis=0, return_counts=True)[1]
    tie_fraction = float(f"{counts @ (counts - 1) / len(sample) ** 2:.3g}")  # the probability that two rows are equal
    if tie_fraction * len(model.units) < MIN_TIE_FRACTION:
        return model
    margins = [
        unit.margins and replace(unit.margins, tie_fraction=max(tie_fraction, unit.margins.tie_fraction))
        for unit in model.units
    ]
    return replace(model, units=tuple(replace(u, margins=m) for u, m in zip(model.units, margins, strict=True)))


def _is_inclusive(split: NumericSplit) -> bool:
    """True for XGBoost's `<` against a float32 training value. The threshold of a `<=` split is not a float32."""
    return float(cast_float(split.threshold, "float32")) == split.threshold


def _make_feature(name: str, value_range: ValueRange, allows_missing: bool) -> NumberFeature:
    low, high = value_range.low, value_range.high
    if not value_range.is_declared:
        headroom = HEADROOM * (high - low)
        if value_range.is_integer:
            low, high = widen_to_power_of_two(
                max(low - headroom // 1, 0) if low >= 0 else low - headroom // 1, high + headroom // 1
            )
        else:
            low, high = low - headroom, high + headroom
    return NumberFeature(name, low, high, value_range.is_integer, allows_missing and value_range.has_missing)
