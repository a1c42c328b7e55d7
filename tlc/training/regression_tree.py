"""A regression tree on the input words: CART over round thresholds, sets of categories and one weighted sum."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from tlc.data.dataset import Dataset, hash_rows
from tlc.data.input_words import assign_word_codes
from tlc.model.definition import Branch, Leaf, ModelDefinition, ThresholdUnit, Tree
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import CategoryFeature, Term
from tlc.model.head import ValueOutput
from tlc.model.metrics import RegressionMetrics
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError
from tlc.support.word_format import FixedPointFormat
from tlc.training.options import TrainOptions, TreeOptions, TreeSizeOptions
from tlc.training.trainer import TrainedModel
from tlc.training.weighted_sum import WeightedSumSearch

MAX_THRESHOLD_COUNT = 255  # of one column
MAX_LEAF_COUNT = 4096
FOLD_COUNT, MIN_ROWS_TO_VALIDATE, MAX_VALIDATION_ROWS = 5, 20, 20_000
MIN_LEAF_ROWS = 3  # of a tree that is pruned
SIZE_EXPONENT = 0.03  # doubling the leaves must lower the squared error by about 2%
MAX_SUM_AREA, MIN_ROWS_PER_SUM_TERM = 96, 10
STEPS_PER_RMSE, MAX_VALUE_BITS = 4, 16  # rounding the leaves then adds at most 0.5% to the squared error


@dataclass(frozen=True)
class RegressionTreeTrainer:
    options: TrainOptions

    def fit(self, dataset: Dataset) -> TrainedModel:
        """Raises `InputError` for an option that only classification trees have."""
        options = self.options
        if names := [name for name in options.list_changed(TreeOptions) if name not in vars(TreeSizeOptions())]:
            raise InputError(f"`{names[0]}` applies to classification trees, not to regression")
        distinct = _merge_copies(assign_word_codes(dataset))
        assert distinct.targets is not None
        split_count, metrics, squared_error = MAX_LEAF_COUNT, None, 0.0
        if options.prune and len(distinct.rows) >= MIN_ROWS_TO_VALIDATE:
            errors = np.maximum(np.mean(list(self._validate_folds(distinct)), axis=0), 0)
            variance = float(np.cov(distinct.targets, aweights=distinct.weights, ddof=0))
            sizes = np.arange(1, len(errors) + 1)
            split_count = int(np.argmin((errors + variance * 4.0**-MAX_VALUE_BITS) * sizes**SIZE_EXPONENT))
            squared_error = float(errors[split_count])
            if options.output_format:  # the caller rounds the leaves to it
                squared_error += FixedPointFormat.parse(options.output_format).step ** 2 / 12
            metrics = RegressionMetrics(squared_error**0.5, 1 - squared_error / variance if variance else 1)
        cart = _Cart(distinct, options, is_pruned=metrics is not None)
        return TrainedModel(cart.export_model(split_count, squared_error**0.5), validation_metrics=metrics)

    def _validate_folds(self, dataset: Dataset) -> Iterator[Floats]:
        folds = np.random.default_rng(self.options.seed).permutation(len(dataset.rows)) % FOLD_COUNT
        for fold in range(min(FOLD_COUNT, math.ceil(MAX_VALIDATION_ROWS * FOLD_COUNT / len(folds)))):
            cart = _Cart(dataset.select_rows(folds != fold), self.options, is_pruned=True)
            yield cart.compute_errors(dataset.select_rows(folds == fold))


def _merge_copies(dataset: Dataset) -> Dataset:
    """Return each distinct pair of a row and a target once, so that copies cannot straddle two folds."""
    assert dataset.targets is not None
    keys = hash_rows(np.column_stack([dataset.rows, dataset.targets]))
    _, indices, groups = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(groups, dataset.weights).astype(float)
    return replace(dataset.select_rows(indices), weights=totals).select_rows(totals > 0)


class _Cart:
    """It grows best first, so its first `n` splits create nodes 1 to `2 * n`. It splits each column's bin index."""

    def __init__(self, dataset: Dataset, options: TrainOptions, is_pruned: bool) -> None:
        assert dataset.targets is not None and dataset.weights is not None
        self.dataset, self.sum_model = dataset, None
        self.mean = float(np.average(dataset.targets, weights=dataset.weights))
        self.scale = float(np.ptp(dataset.targets)) or 1
        if len(dataset.rows) >= MIN_ROWS_PER_SUM_TERM * len(dataset.features):
            model = WeightedSumSearch(dataset, None).fit(MAX_SUM_AREA)
            self.sum_model = model if model.weight_count > 1 else None
        self.category_ranks = {
            index: self._rank_categories(feature, dataset.rows[:, index])
            for index, feature in enumerate(dataset.features)
            if isinstance(feature, CategoryFeature)
        }
        columns = self._compute_columns(dataset.rows)
        self.thresholds = [_find_round_thresholds(values) for values in columns]
        # CART's columns: an index into `columns`, and whether a missing value lies above the other values.
        self.sources = [(index, False) for index in range(len(columns))]
        self.sources += [(index, True) for index, values in enumerate(columns) if np.isnan(values).any()]
        min_leaf_rows = min(MIN_LEAF_ROWS, len(dataset.rows) // 100 + 1) if is_pruned else 1
        self.regressor = DecisionTreeRegressor(
            max_depth=options.max_depth,
            min_weight_fraction_leaf=(min_leaf_rows - 0.5) * dataset.weights.min() / dataset.weights.sum(),
            max_leaf_nodes=MAX_LEAF_COUNT,
            random_state=0,
        ).fit(self._bin_columns(columns), (dataset.targets - self.mean) / self.scale, dataset.weights)
        self.values = self.scale * self.regressor.tree_.value.ravel()  # by node, less `mean`

    def _rank_categories(self, feature: CategoryFeature, codes: Floats) -> Ints:
        """Order the categories, then an unknown one and a missing value, by their mean targets."""
        weights, count = self.dataset.weights, len(feature.categories) + 2
        assert self.dataset.targets is not None and weights is not None
        slots = np.nan_to_num(codes, nan=count - 1).astype(np.int64)
        totals = np.bincount(slots, weights * (self.dataset.targets - self.mean), count)
        return np.unique(totals / (np.bincount(slots, weights, count) + weights.mean()), return_inverse=True)[1]

    def _compute_columns(self, rows: Floats) -> list[Floats]:
        """Each feature's code or rank, then the weighted sum."""
        columns = [
            self.category_ranks[index][np.nan_to_num(rows[:, index], nan=-1).astype(np.int64)].astype(float)
            if isinstance(feature, CategoryFeature)
            else np.where(np.isnan(rows[:, index]), np.nan, feature.encode_values(rows[:, index]))
            for index, feature in enumerate(self.dataset.features)
        ]
        if self.sum_model:
            columns.append(ModelEvaluator(self.sum_model).classify_rows(rows).astype(float))
        return columns

    def _bin_columns(self, columns: list[Floats]) -> np.ndarray:
        """A missing value has the bin before the first, or after the last."""
        bins = np.empty((len(columns[0]), len(self.sources)), np.float32, order="F")
        for output, (index, is_missing_high) in zip(bins.T, self.sources, strict=True):
            edges, values = self.thresholds[index], columns[index]
            output[:] = np.searchsorted(edges, values, "right")
            output[np.isnan(values)] = len(edges) + 1 if is_missing_high else -1
        return bins

    def compute_errors(self, validation: Dataset) -> Floats:
        """Return the mean squared error after each number of splits, from 0."""
        assert validation.targets is not None and validation.weights is not None
        tree, weights = self.regressor.tree_, validation.weights / validation.weights.sum()
        paths = self.regressor.decision_path(self._bin_columns(self._compute_columns(validation.rows))).tocoo()
        squares = (validation.targets[paths.row] - self.mean - self.values[paths.col]) ** 2
        errors = np.bincount(paths.col, weights[paths.row] * squares, tree.node_count)
        parents = np.flatnonzero(tree.children_left > 0)
        left, right = tree.children_left[parents], tree.children_right[parents]
        changes = np.bincount(right // 2, errors[left] + errors[right] - errors[parents], MAX_LEAF_COUNT)
        return errors[0] + np.cumsum(changes)

    def export_model(self, split_count: int, rmse: float) -> ModelDefinition:
        """The leaves are rounded to a power of two that is small beside `rmse`."""
        tree, dataset, units, nodes = self.regressor.tree_, self.dataset, list[ThresholdUnit](), list[Branch | Leaf]()
        step = 2.0 ** math.floor(math.log2(max(rmse / STEPS_PER_RMSE, self.scale * 2.0 ** (1 - MAX_VALUE_BITS))))
        offset = step * round(self.mean / step)
        for index in range(node_count := min(2 * split_count + 1, tree.node_count)):
            if 0 < tree.children_right[index] < node_count:
                nodes.append(Branch(len(units), int(tree.children_right[index]), int(tree.children_left[index])))
                column, is_missing_high = self.sources[tree.feature[index]]
                units.append(self._make_unit(column, is_missing_high, math.floor(tree.threshold[index])))
            else:
                nodes.append(Leaf.from_votes({0: round((self.mean - offset + self.values[index]) / step)}))
        output = ValueOutput(offset if units else self.mean, step)
        trees = (Tree(tuple(nodes) if units else (Leaf.from_votes({}),)),)
        return ModelDefinition(dataset.features, (), tuple(units), trees, label=dataset.label, value_output=output)

    def _make_unit(self, column: int, is_missing_high: bool, last_bin: int) -> ThresholdUnit:
        """A unit that is 1 where the column's bin is above `last_bin`."""
        if not 0 <= last_bin < len(edges := self.thresholds[column]):
            return ThresholdUnit({Term(column, "missing"): 1 if is_missing_high else -1}, int(not is_missing_high))
        threshold = int(edges[last_bin])
        if self.sum_model and column == len(self.dataset.features):
            return ThresholdUnit(self.sum_model.units[0].weights, 1 - threshold)
        if isinstance(feature := self.dataset.features[column], CategoryFeature):
            *listed, unknown, missing = (self.category_ranks[column] >= threshold).astype(int).tolist()
            outputs = {Term(column, index): output for index, output in enumerate(listed)}
            outputs |= {Term(column, "missing"): missing} if feature.missing else {}
            return ThresholdUnit(
                {term: output - unknown for term, output in outputs.items() if output != unknown}, unknown
            )
        if_missing = {Term(column, "missing"): threshold} if is_missing_high else {}
        return ThresholdUnit({Term(column): 1} | if_missing, 1 - threshold)


def _find_round_thresholds(values: Floats) -> Ints:
    """Between adjacent quantiles of the distinct integers in `values`, the threshold with the most trailing zeros."""
    levels = np.unique(values[~np.isnan(values)]).astype(np.int64)
    edges = levels[np.linspace(0, len(levels) - 1, min(len(levels), MAX_THRESHOLD_COUNT + 1)).astype(int)].tolist()
    shifts = (((low ^ high).bit_length() - 1, low, high) for low, high in pairwise(edges))
    return np.array([0 if low < 0 <= high else high >> shift << shift for shift, low, high in shifts], np.int64)
