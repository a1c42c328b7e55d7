"""Export of planes as threshold units: short decimal weights on raw features, and each threshold mid-gap."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.definition import Branch, Leaf, ModelDefinition, ThresholdUnit, Tree, normalise_number
from tlc.model.features import CategoryFeature, NumberFeature, list_terms
from tlc.model.traversal import route_indices
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.limits import MAX_EXPONENT
from tlc.training.tree.design_matrix import MAX_ONE_HOT_COLUMNS, MAX_WEIGHT, get_term_indices

DIGIT_COUNTS = (3, 5, 8, 15)
MAX_DISAGREEMENT = 0.002  # rows that rounding may move, as a fraction of the smaller side
MIN_WEIGHT, MAX_UNSCALED_WEIGHT = 1e-280, 1e4
MIN_SUM = 1e-250  # a bias must resolve much smaller gaps, and still fit a model file


def replace_tree(
    model: ModelDefinition, units: Mapping[int, ThresholdUnit], children: Ints, counts: Floats
) -> ModelDefinition:
    """Return `model` with this tree as its only one. `units` is keyed by node, in node order."""
    unit_indices = {node: index for index, node in enumerate(units)}
    nodes = tuple(
        Branch(unit_indices[node], true, false) if false else _make_leaf(counts[node])
        for node, (false, true) in enumerate(children.tolist())
    )
    return replace(model, units=tuple(units.values()), trees=(Tree(nodes),), origin=None)


def _make_leaf(counts: Floats) -> Leaf:
    probabilities = (counts / counts.sum()).round(4)
    return Leaf(int(probabilities.argmax()), {index: p for index, p in enumerate(probabilities.tolist()) if p})


class UnitExporter:
    """Converts planes that have a weight for each of `list_terms(features)` and a bias."""

    def __init__(self, dataset: Dataset, centre_categories: bool) -> None:
        self.terms, self.row_count = list_terms(dataset.features), len(dataset.labels)
        self.is_missing_flag = np.array([term.part == "missing" for term in self.terms], dtype=bool)
        self.numbers: dict[int, Floats] = {}  # by term
        self.categories: list[tuple[slice, Ints]] = []  # a feature's terms, and the term index of each row
        self.frequencies: dict[int, Floats] = {}  # by a centred feature's first term
        self.is_integer = np.ones(len(self.terms), dtype=bool)
        self.magnitudes = np.ones(len(self.terms))  # the largest absolute value of each term
        start = 0
        for feature, values in zip(dataset.features, dataset.rows.T, strict=True):
            if isinstance(feature, CategoryFeature):
                size, indices = len(feature.categories) + feature.missing, get_term_indices(feature, values)
                self.categories.append((slice(start, start + size), indices))
                if centre_categories and size <= MAX_ONE_HOT_COLUMNS:  # a target encoding is centred already
                    self.frequencies[start] = np.bincount(indices, minlength=size)[:size] / self.row_count
            else:
                size, self.is_integer[start] = 1 + feature.missing, feature.has_integer_values
                self.magnitudes[start] = max(-feature.low, feature.high) or 1
                self.numbers.update(enumerate(_compute_number_terms(feature, values), start))
            start += size

    def export_units(self, planes: Floats, children: Ints) -> dict[int, ThresholdUnit]:
        """Return each branch's unit, keyed by node."""
        units = {}

        def export_unit(node: int, rows: Ints) -> Bools:
            weights, bias, is_active = self._round_plane(self._rescale_plane(planes[node]), rows)
            pairs = zip(self.terms, weights.tolist(), strict=True)
            units[node] = ThresholdUnit({term: normalise_number(weight) for term, weight in pairs if weight}, bias)
            return is_active

        nodes = enumerate(children.tolist())
        for _ in route_indices(nodes, np.arange(self.row_count), export_unit, include_unreached=True):
            pass
        return units

    def _round_plane(self, plane: Floats, rows: Ints) -> tuple[Floats, float, Bools]:
        """Return the shortest weights that keep the partition of `rows`, the bias, and the unit's outputs."""
        expected = self._compute_sums(plane[:-1], rows) + plane[-1] > 0
        inactive_count = len(rows) - np.count_nonzero(expected)
        if not 0 < inactive_count < len(rows):
            return plane[:-1], plane[-1].item(), expected
        max_changes = MAX_DISAGREEMENT * min(inactive_count, len(rows) - inactive_count)
        for digit_count in DIGIT_COUNTS:
            weights = self._round_weights(plane[:-1], digit_count)
            sums, ranks = self._compute_sums(weights, rows), [inactive_count - 1, inactive_count]
            low, high = np.partition(sums, ranks)[ranks].tolist()
            actual = sums > low
            if high - low > 1e-13 * max(abs(low), abs(high)) and np.count_nonzero(actual != expected) <= max_changes:
                break
        has_integer_sums = self.is_integer[weights != 0].all() and (weights == np.rint(weights)).all()
        return weights, -_choose_threshold(low, high, has_integer_sums), actual

    def _rescale_plane(self, plane: Floats) -> Floats:
        """Give an axis-aligned or counting unit weights of 1, and keep others within the model file's range."""
        if not (is_used := plane[:-1] != 0).any():
            return plane
        is_used_value = is_used & ~self.is_missing_flag
        sizes = np.abs(plane[:-1][is_used_value if is_used_value.any() else is_used])
        minimum, maximum = float(sizes.min()), float(sizes.max())
        divisor = maximum if maximum < 1.001 * minimum or maximum > MAX_UNSCALED_WEIGHT else 1.0
        largest_term = float((np.abs(plane[:-1]) * self.magnitudes).max())
        plane = plane / max(min(divisor, minimum / MIN_WEIGHT, largest_term / MIN_SUM), maximum / MAX_WEIGHT)
        return np.where(np.abs(plane) < 10.0**-MAX_EXPONENT, 0, plane)

    def _round_weights(self, weights: Floats, digit_count: int) -> Floats:
        rounded = np.zeros(len(weights))
        for term in np.flatnonzero(weights).tolist():
            rounded[term] = float(f"{weights[term]:.{digit_count}g}")
        for terms, _ in self.categories:
            if largest := np.abs(rounded[terms]).max(initial=0):
                decimals = digit_count - 1 - math.floor(math.log10(largest))
                block = weights[terms].round(decimals)
                if terms.start in self.frequencies:  # an unknown category has weight 0, which becomes the mean
                    block -= (block @ self.frequencies[terms.start]).round(decimals - digit_count + 3)
                rounded[terms] = [round(weight, decimals) for weight in block.tolist()]
        return rounded

    def _compute_sums(self, weights: Floats, rows: Ints) -> Floats:
        sums = np.zeros(len(rows))
        for term in np.flatnonzero(weights).tolist():
            if term in self.numbers:
                sums += weights[term] * self.numbers[term][rows]
        for terms, indices in self.categories:
            if weights[terms].any():
                sums += np.append(weights[terms], 0)[indices[rows]]
        return sums


def _compute_number_terms(feature: NumberFeature, values: Floats) -> list[np.ndarray]:
    if not feature.missing:
        is_in_range = not feature.code and feature.low <= values.min() and values.max() <= feature.high
        return [values if is_in_range else feature.encode_values(values)]  # avoids a copy
    is_missing = np.isnan(values)
    return [np.where(is_missing, 0, feature.encode_values(values)), is_missing]


def _choose_threshold(low: float, high: float, has_integer_sums: bool) -> float:
    """Return a short decimal near the midpoint. It ends in 5, so that values with fewer digits never equal it."""
    midpoint, half_gap = low / 2 + high / 2, high / 2 - low / 2
    if half_gap > 1e-300:
        decimals = 0 if has_integer_sums else -math.floor(math.log10(half_gap / 2))
        threshold = round(round(midpoint, decimals) - 0.5 * 10.0**-decimals, decimals + 1)
        if low < threshold < high:
            return threshold
    return midpoint if midpoint < high else low
