"""The design matrix as unsigned integer codes, and the conversions of planes to integer units and on to a model's."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.definition import ThresholdUnit
from tlc.model.features import CategoryFeature, HighBits, Term
from tlc.support.arrays import Bools, Floats, Ints
from tlc.training.kernel import kernel
from tlc.training.tree.builder import Examples, PlaneTree
from tlc.training.tree.design_matrix import MAX_ONE_HOT_COLUMNS, Design, get_term_indices
from tlc.training.tree.integer_units import (
    BIAS,
    MAX_FACTOR,
    MAX_TERMS,
    TERM_COUNT,
    UNIT_SIZE,
    append_term,
    estimate_luts,
    get_terms,
)

TARGET_ENCODING_LEVELS = 4  # per standard deviation
INITIAL_LEVELS = 24  # per standard deviation of a new unit's largest term


@dataclass(frozen=True)
class IntegerExamples(Examples):
    """`matrix` holds codes as float64, the planes of its trees are integer units, and their size is in LUTs."""

    bits: Floats = field(kw_only=True)  # by column

    def to_linear(self) -> Examples:
        """Return the same rows for trees of real-valued planes."""
        return Examples(self.matrix, self.labels, self.weights, self.class_count)

    def compute_sums(self, plane: Floats, rows: Ints) -> Floats:
        sums = np.empty(len(rows))
        _fill_sums(self.matrix, rows, plane, sums)
        return sums

    def compute_sizes(self, tree: PlaneTree) -> Floats:
        return np.array([estimate_luts(unit, self.bits) for unit in tree.planes]) * tree.is_branch

    def fit_leaves(self, counts: Floats) -> Floats:
        """Return what `compute_gains` needs of each node: half the Brier loss of each class, less a constant."""
        probabilities = (counts + 1 / self.class_count) / (counts.sum(axis=1, keepdims=True) + 1)
        return np.asarray((probabilities**2).sum(axis=1, keepdims=True) / 2 - probabilities)

    def compute_gains(self, rows: Ints, leaves: Floats, false_nodes: Ints | int, true_nodes: Ints | int) -> Floats:
        """Return how much lower each row's loss is at its true node than at its false one."""
        labels = self.labels[rows]
        return np.asarray((leaves[false_nodes, labels] - leaves[true_nodes, labels]) * self.weights[rows])

    def compute_initial_gains(self, rows: Ints) -> Floats:
        """Return gains that favour separating the majority class from the rest."""
        is_majority, weights = self.labels[rows] == self.count_classes(rows).argmax(), self.weights[rows]
        return np.asarray(weights * (is_majority - weights @ is_majority / weights.sum()))


class Column(NamedTuple):
    feature: int
    slope: float  # the design matrix's column is `slope * code + intercept`
    intercept: float
    term: Term | None = None  # None for a categorical feature
    category_codes: Ints | None = None  # by term, and last for an unknown category


@dataclass(frozen=True)
class IntegerDesign:
    dataset: Dataset
    columns: tuple[Column, ...]
    examples: IntegerExamples
    is_continuous: Bools  # by column: numeric, not discrete, and without missing values or outliers

    @classmethod
    def from_design(cls, design: Design, dataset: Dataset) -> IntegerDesign:
        """`design` is of `dataset`, without principal components. Every numeric feature has a code."""
        columns: list[Column] = []
        matrix, bits = np.empty(design.matrix.shape), np.ones(design.matrix.shape[1])
        is_continuous = np.zeros(len(bits), bool)
        for index, (feature, encoding) in enumerate(zip(dataset.features, design.encodings, strict=True)):
            start, values = len(columns), dataset.rows[:, index]
            if isinstance(feature, CategoryFeature):
                is_one_hot = encoding.steps.any()
                slope = 2 if is_one_hot else 1 / TARGET_ENCODING_LEVELS
                for j, weights in enumerate(encoding.basis.T, start):
                    codes = np.rint(np.append(weights, 0) / slope).astype(np.int64)
                    low, high = int(codes.min()), int(codes.max())
                    matrix[:, j] = np.clip(np.rint(design.matrix[:, j] / slope), low, high) - low
                    bits[j] = max(high - low, 1).bit_length()
                    columns.append(Column(index, slope, slope * low, category_codes=codes - low))
                continue
            assert feature.code
            codes = np.nan_to_num(feature.encode_values(values))
            shift = _find_level_shift(codes) if encoding.steps[0] and not feature.missing else 0
            matrix[:, start], bits[start] = np.floor(codes * 0.5**shift), feature.code.bits - shift
            ratio = np.ptp(codes) / np.ptp(matrix[:, start]) if shift else 1
            intercept = encoding.basis[0, 0] * (codes[0] - ratio * matrix[0, start]) - encoding.offset[0]
            term = Term(index, HighBits(shift)) if shift else Term(index)
            columns.append(Column(index, encoding.basis[0, 0] * ratio, intercept, term))
            is_continuous[start] = not encoding.steps[0] and not feature.missing
            if feature.missing:
                matrix[:, start + 1] = np.isnan(values)
                columns.append(Column(index, 2, 0, Term(index, "missing")))
        base = design.make_examples(dataset)
        is_continuous[base.heavy_tails] = False
        examples = IntegerExamples(matrix, base.labels, base.weights, base.class_count, bits=bits)
        return cls(dataset, tuple(columns), examples, is_continuous)

    def convert_planes(self, planes: Floats) -> Floats:
        """Convert planes over the design matrix to real-valued planes over the codes."""
        offsets = planes[:, :-1] * [column.intercept for column in self.columns]
        normals = planes[:, :-1] * [column.slope for column in self.columns]
        for j, column in enumerate(self.columns):
            if column.term and column.term.part == "missing":  # the value's code is then 0, but so is its design column
                normals[:, j] -= offsets[:, j - 1]
        return np.column_stack([normals, planes[:, -1] + offsets.sum(axis=1)])

    def export_units(self, tree: PlaneTree) -> dict[int, ThresholdUnit]:
        """Return each branch's unit, keyed by node."""
        return {node: self._export_unit(tree.planes[node]) for node in np.flatnonzero(tree.is_branch).tolist()}

    def _export_unit(self, unit: Floats) -> ThresholdUnit:
        weights, bias, category_weights = Counter[Term](), int(unit[BIAS]), dict[int, Ints]()
        for j, factor in get_terms(unit):
            index, _, _, term, codes = self.columns[j]
            if codes is not None:
                category_weights[index] = category_weights.get(index, 0) + (factor * codes).astype(np.int64)
            elif term and (dropped := max(1 - math.frexp(factor)[1], 0)) < self.examples.bits[j]:
                term = Term(index, HighBits((term.shift or 0) + dropped)) if dropped else term
                weights[term] += int(math.ldexp(factor, dropped))
        for index, table in category_weights.items():
            feature, default = self.dataset.features[index], int(table[-1])
            assert isinstance(feature, CategoryFeature)
            if feature.unknown and len(table) <= MAX_ONE_HOT_COLUMNS + 1:  # an unknown category acts as the mean
                default = round(table[get_term_indices(feature, self.dataset.rows[:, index])].mean())
            terms = [Term(index, category) for category in range(len(feature.categories))] + [Term(index, "missing")]
            weights.update(dict(zip(terms, (table[:-1] - default).tolist(), strict=False)))
            bias += default
        return _simplify_unit({term: weight for term, weight in weights.items() if weight}, bias)


def round_plane(plane: Floats, codes: Floats) -> Floats:
    """Return a precise integer unit that splits the rows `codes` as `plane` does, by greedy rounding."""
    unit, columns = np.zeros(UNIT_SIZE), np.flatnonzero(plane[:-1])
    if not len(columns) or not len(codes):
        return unit
    codes, weights = codes[:, columns], plane[columns]
    deviations = np.abs(codes - np.median(codes, axis=0))
    scales = np.exp(np.log(np.maximum(deviations, 1)).sum(axis=0) / np.maximum(np.count_nonzero(deviations, axis=0), 1))
    leading = np.abs(weights * scales).argmax()
    resolution = 2.0 ** round(math.log2(INITIAL_LEVELS / scales[leading])) if len(columns) > 1 else 1
    errors = weights * (resolution / abs(weights[leading]))
    while unit[TERM_COUNT] < MAX_TERMS and abs(errors[j := np.abs(errors * scales).argmax()] * scales[j]) >= 0.5:
        factor = math.copysign(min(2.0 ** math.floor(math.log2(abs(errors[j]) * 4 / 3)), MAX_FACTOR), errors[j])
        append_term(unit, j, factor)
        errors[j] -= factor
    indices, factors = unit[2 : 2 + 2 * int(unit[TERM_COUNT])].reshape(-1, 2).T
    factors /= max(np.abs(factors).min(), 1)
    sums = np.sort(np.trunc(codes[:, indices.astype(int)] * factors).sum(axis=1))
    sums = np.concatenate([sums[:1] - 1, sums, sums[-1:] + 1])
    inactive_count = np.count_nonzero(codes @ weights + plane[-1] <= 0)
    unit[BIAS], indices[:] = -math.floor(sums[inactive_count : inactive_count + 2].mean()), columns[indices.astype(int)]
    return unit


def _find_level_shift(codes: Floats) -> int:
    """Return the largest right shift that leaves a discrete column's values distinct and evenly spaced."""
    levels = np.unique(codes).astype(np.int64)
    multiples = np.rint(np.diff(levels) / np.diff(levels).min())
    for shift in range(int(levels[-1]).bit_length() - 1, 0, -1):
        gaps = np.diff(levels >> shift)
        if gaps.all() and (gaps == multiples * gaps.min()).all():
            return shift
    return 0


def _simplify_unit(weights: dict[Term, int], bias: int) -> ThresholdUnit:
    """Divide by the weights' common factor, and write a single term on high bits as a threshold on the whole code."""
    divisor = math.gcd(*weights.values()) or 1
    weights, bias = {term: weight // divisor for term, weight in weights.items()}, -(-bias // divisor)
    if len(weights) == 1 and (term := next(iter(weights))).shift:
        sign = weights[term]
        return ThresholdUnit(
            {Term(term.feature): sign}, (bias - 1 << term.shift) + 1 if sign > 0 else bias << term.shift
        )
    return ThresholdUnit(weights, bias)


@kernel
def _fill_sums(matrix: Floats, rows: Ints, unit: Floats, sums: Floats) -> None:
    for i in range(len(rows)):
        sums[i] = unit[BIAS]
    for index in range(2, 2 + 2 * int(unit[TERM_COUNT]), 2):
        column, factor = np.uint64(unit[index]), unit[index + 1]
        for i in range(len(rows)):
            sums[i] += np.trunc(factor * matrix[np.uint64(rows[i]), column])
