"""Builds the features and units of axis-aligned trees, which equal the source's splits on every input."""

import math
from collections import defaultdict

from tlc.importers.columns import ColumnInfo, ValueRange, make_category_feature
from tlc.importers.source import AxisSplit, CategoricalSplit, Node, NumericSplit, SourceModel, UnsupportedModelError
from tlc.importers.thresholds import MAX_INTEGER, find_float_thresholds, find_integer_thresholds
from tlc.model.definition import Number, ThresholdUnit, to_fraction
from tlc.model.features import CategoryFeature, Encoding, Feature, NumberFeature, Term
from tlc.support.errors import InputError

BELOW_MIN_FLOAT = -(10**309)


class AxisUnitBuilder:
    def __init__(self, source: SourceModel, columns: ColumnInfo) -> None:
        self.source = source
        splits = list(source.iter_nodes(NumericSplit))
        # LightGBM splits an ordered pandas category by its code.
        ordinal_columns = {split.column for split in splits} & source.categories.keys()
        nominal_columns = {split.column for split in source.iter_nodes(CategoricalSplit)}
        if ordinal_columns and (not source.assign_categories or ordinal_columns & nominal_columns):
            raise InputError("a column has both numeric and categorical splits")
        if source.categories and any(step.kind not in ("cast_float32", "flush") for step in source.steps):
            raise UnsupportedModelError("a scaler before categorical splits")
        encoding: Encoding = "float32" if source.steps and source.steps[0].kind == "cast_float32" else "float64"
        floats = find_float_thresholds(source.steps, splits, encoding)
        integers = find_integer_thresholds(source.steps, splits) if columns.value_ranges else floats
        by_column: dict[int, dict[NumericSplit, tuple[float, float]]] = defaultdict(dict)
        for split, as_float, as_integer in zip(splits, floats, integers, strict=True):
            by_column[split.column][split] = as_float, as_integer
        self.features: list[Feature] = []
        self.thresholds: dict[NumericSplit, float] = {}
        for column, name in enumerate(columns.names):
            if column in source.categories:
                self.features.append(make_category_feature(source, column, name))
                continue
            integer = _make_integer_feature(name, columns.value_ranges.get(column), list(by_column[column].values()))
            self.features.append(
                integer or NumberFeature.from_float_encoding(name, encoding, source.allows_missing(column))
            )
            for split, (as_float, as_integer) in by_column[column].items():
                self.thresholds[split] = int(as_integer) if integer and math.isfinite(as_float) else as_float

    def build_branch(self, node: Node) -> tuple[ThresholdUnit, int, int]:
        """The unit, and the indices of the true and false children."""
        assert isinstance(node, AxisSplit)
        if isinstance(node, NumericSplit) and node.column in self.source.categories:
            codes = frozenset(
                code for code in range(len(self.source.categories[node.column])) if code >= node.threshold
            )
            node = CategoricalSplit(
                node.column, codes, node.default_branch, node.true, node.false, unknown_branch=node.default_branch
            )
        if isinstance(node, CategoricalSplit):
            return build_category_unit(node, self.features[node.column]), node.true, node.false
        return self._build_numeric_unit(node), node.true, node.false

    def _build_numeric_unit(self, node: NumericSplit) -> ThresholdUnit:
        threshold, column = self.thresholds[node], node.column
        weights: dict[Term, Number] = {}
        if math.isnan(threshold) or threshold == math.inf:  # all numbers take the same branch
            bias: Number = int(math.isnan(threshold))
        else:
            weights[Term(column)], bias = 1, -BELOW_MIN_FLOAT if threshold == -math.inf else -threshold or 0
        if self.features[column].missing and (bias > 0) != node.default_branch:
            weights[Term(column, "missing")] = math.floor(-to_fraction(bias)) + node.default_branch
        return ThresholdUnit(weights, bias)


def build_category_unit(node: CategoricalSplit, feature: Feature) -> ThresholdUnit:
    """An unknown category has weight 0, so only the categories that take the other branch get a weight."""
    assert isinstance(feature, CategoryFeature)
    codes = set(range(len(feature.categories)))
    weighted_codes = codes - node.members if node.unknown_branch else codes & node.members
    terms = [Term(node.column, index) for index in sorted(weighted_codes)]
    terms += [Term(node.column, "missing")] * (feature.missing and node.default_branch != node.unknown_branch)
    return ThresholdUnit(dict.fromkeys(terms, -1 if node.unknown_branch else 1), int(node.unknown_branch))


def _make_integer_feature(
    name: str, value_range: ValueRange | None, thresholds: list[tuple[float, float]]
) -> NumberFeature | None:
    """None unless the column is an integer. The range includes every threshold, so clamping changes no comparison."""
    integer_thresholds = [as_integer for as_float, as_integer in thresholds if math.isfinite(as_float)]
    if (
        not value_range
        or not value_range.is_integer
        or not all(abs(value) < MAX_INTEGER for value in integer_thresholds)
    ):
        return None
    if any(as_float == -math.inf for as_float, _ in thresholds):
        return None
    low, high = (
        min([value_range.low, *integer_thresholds]),
        max([value_range.high, *(value + 1 for value in integer_thresholds)]),
    )
    return NumberFeature(name, *widen_to_power_of_two(low, high), integer=True, missing=value_range.has_missing)


def widen_to_power_of_two(low: float, high: float) -> tuple[float, float]:
    """The widest range of the same bit width. It starts at 0 if possible, so that each value equals its code."""
    size = 2 ** int(high - low).bit_length()
    start = 0 if low >= 0 and high < size else low
    return start, start + size - 1
