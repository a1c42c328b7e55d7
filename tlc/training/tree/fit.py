"""Tree training: growth, the choice of the pruning penalty by cross-validation, and export as a model."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import islice
from operator import add
from statistics import median_low
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from tlc.data.dataset import Dataset
from tlc.data.input_words import assign_word_codes
from tlc.model.definition import ModelDefinition
from tlc.model.margins import estimate_margins
from tlc.support.progress import show_progress
from tlc.training.accuracy import Evaluation, evaluate_model
from tlc.training.options import BRENT_METHODS, TrainOptions
from tlc.training.tree.auto import AutoLearner
from tlc.training.tree.brent import BrentLearner
from tlc.training.tree.builder import Examples, Learner, PlaneTree, grow_tree
from tlc.training.tree.compression import BASE_LUTS, Penalties, TreeCompressor, round_tree
from tlc.training.tree.design_matrix import Design
from tlc.training.tree.distinct_rows import FOLD_COUNT, DistinctRows, find_distinct_rows
from tlc.training.tree.integer_design import IntegerDesign
from tlc.training.tree.outlier_weights import drop_harmful_weights
from tlc.training.tree.pruning import evaluate_pruning_path, prune_tree
from tlc.training.tree.rare_classes import (
    MAX_ERROR_FRACTION,
    attach_detector,
    compute_miss_fraction,
    find_rare_classes,
    grow_detector,
    restore_classes,
)
from tlc.training.tree.sahami import SahamiLearner
from tlc.training.tree.soft_tree import fine_tune_soft_tree
from tlc.training.tree.units import UnitExporter, replace_tree

VALIDATION_ROW_COUNT = 1500  # folds are added until they hold this many rows
MIN_ROWS_TO_VALIDATE = 20
MAX_TRUTH_TABLE_LEVELS = 16
MIN_PENALTY, MIN_PENALTY_PER_SQRT_ROW = 0.5, 0.01  # in training errors per unit; the larger applies
SIZE_EXPONENT = 0.06  # doubling the unit count must remove 4% of the errors
AREA_EXPONENT = 0.12  # doubling the LUTs, with BASE_LUTS, must remove 8%
UNIT_PENALTY_RATIO = 0.2  # of the integer tree to the real-valued one: synthetic rows reduce overfitting
MAX_MULTIPLIER = 6  # of the integer tree's penalties
MAX_COST_GAP = 0.15  # a candidate with this much more log error than the best is dropped from later folds
SMOOTHING_WINDOW = np.array([1, 2, 3, 2, 1]) / 9  # over neighbouring penalties
MAX_SHORTFALL = 2  # standard errors by which the final tree's training accuracy may be under the validation accuracy

# BLAS runs on one thread, so that the summation order, and so the model, is reproducible. Finding it is slow.
get_thread_controller = cache(ThreadpoolController)


class Fold(NamedTuple):
    tree: PlaneTree
    training: Examples
    validation: Examples
    penalties: Penalties = Penalties(0)

    def prune(self, multiplier: float) -> Fold:
        return self._replace(tree=prune_tree(self.tree, self.training, *(multiplier * p for p in self.penalties)))


def fit_tree(dataset: Dataset, options: TrainOptions) -> tuple[ModelDefinition, Evaluation | None]:
    """Return the model, and the folds' evaluation on their validation rows, or None if no rows were held out."""
    distinct_rows, random = find_distinct_rows(dataset), np.random.default_rng(options.seed)
    distinct = assign_word_codes(distinct_rows.dataset) if options.method == "auto" else distinct_rows.dataset
    assert distinct.weights is not None
    with get_thread_controller().limit(limits=1):
        design = Design.from_dataset(distinct)
        integer_design = IntegerDesign.from_design(design, distinct) if options.method == "auto" else None
        if options.components and design.matrix.size:
            design = design.reduce_dimensions(options.components, distinct.weights)
        examples, is_truth_table = design.make_examples(distinct), _is_truth_table(distinct)
        fitter = TreeFitter(options, design, distinct, is_truth_table, integer_design, random)
        if options.prune and distinct_rows.sample_counts.sum() >= MIN_ROWS_TO_VALIDATE and not is_truth_table:
            model, validation = fitter.fit_with_validation(examples, distinct_rows)
        else:
            tree = fitter.train_tree(examples, 0.0, "growing")
            if integer_design:
                tree = fitter.create_compressor(Fold(tree, examples, examples), 0, 0).compress_tree(regrow=False)[0]
            model, validation = fitter.export_model(tree), None
    return estimate_margins(model, dataset.rows), validation


@dataclass(frozen=True)
class TreeFitter:
    options: TrainOptions
    design: Design
    dataset: Dataset  # of distinct rows
    is_truth_table: bool
    integer_design: IntegerDesign | None  # for the default method
    random: np.random.Generator

    def fit_with_validation(self, examples: Examples, rows: DistinctRows) -> tuple[ModelDefinition, Evaluation]:
        dataset, total = self.dataset, examples.weights.sum()
        min_penalty, folds = max(MIN_PENALTY, MIN_PENALTY_PER_SQRT_ROW * math.sqrt(total)), []
        fold_count = math.ceil(VALIDATION_ROW_COUNT * FOLD_COUNT / rows.sample_counts.sum())
        for fractions in islice(rows.generate_folds(self.random), fold_count):
            training, validation = (replace(examples, weights=examples.weights * f) for f in (1 - fractions, fractions))
            tree = self.train_tree(training, min_penalty, "validating")
            folds.append(Fold(tree, training, validation, Penalties(min_penalty)))
        multiplier = _select_multiplier(folds, float(total) / min_penalty, 1, SIZE_EXPONENT)[1]
        tree = self.train_tree(examples, multiplier * min_penalty, "growing")
        tree, restored = self._restore_classes(tree, examples, find_rare_classes(tree.counts[0]).tolist())
        folds = [
            fold._replace(tree=self._restore_classes(fold.prune(multiplier).tree, fold.training, restored)[0])
            for fold in folds
        ]
        if self.integer_design:
            unit_penalty = UNIT_PENALTY_RATIO * multiplier * min_penalty
            compressed, folds = self._compress_trees(Fold(tree, examples, examples), folds, unit_penalty)
            tree = self._restore_compressed_classes(compressed, tree, examples)
        model, evaluation = self.export_model(tree), self._evaluate_folds(folds)
        # The folds' estimate does not describe a final tree that is less accurate even on its training rows.
        standard_error = math.sqrt(evaluation.accuracy * (1 - evaluation.accuracy) / evaluation.actual.sum())
        if evaluate_model(model, dataset).accuracy < evaluation.accuracy - MAX_SHORTFALL * standard_error:
            models = [model, *(self.export_model(fold.tree) for fold in folds)]
            model = max(models, key=lambda candidate: evaluate_model(candidate, dataset).accuracy)
        return model, evaluation

    def train_tree(self, examples: Examples, penalty: float, description: str) -> PlaneTree:
        """Grow and prune. A node with at most `penalty` errors would be pruned, so it is not split."""
        options, learner = self.options, partial(drop_harmful_weights, self._create_learner())
        with show_progress(description, int(np.count_nonzero(examples.weights)), " rows") as bar:
            tree = grow_tree(examples, learner, options.max_depth, options.tolerance, penalty, bar.update)
        if options.method == "auto" and penalty:
            tree = fine_tune_soft_tree(prune_tree(tree, examples, penalty), examples, self.random)
        return prune_tree(tree, examples, penalty)

    def export_model(self, tree: PlaneTree) -> ModelDefinition:
        dataset, counts = self.dataset, tree.counts
        if self.integer_design:
            units = self.integer_design.export_units(tree)
            actual = tree.recount_classes(self.integer_design.examples).counts  # without the synthetic rows
            is_consistent = actual.any(axis=1) & (actual.argmax(axis=1) == counts.argmax(axis=1))
            counts = np.where(is_consistent[:, None], actual, counts)
        else:
            planes = self.design.to_term_planes(tree.planes)
            units = UnitExporter(dataset, centre_categories=True).export_units(planes, tree.children)
        model = ModelDefinition(dataset.features, dataset.classes, (), label=dataset.label)
        return replace_tree(model, units, tree.children, counts)

    def create_compressor(self, fold: Fold, unit_penalty: float, error_rate: float) -> TreeCompressor:
        assert self.integer_design
        tree, weights = (
            replace(fold.tree, planes=self.design.expand_components(fold.tree.planes)),
            fold.training.weights,
        )
        return TreeCompressor.from_teacher(
            tree, self.integer_design, weights, unit_penalty, error_rate, self.options, self.random
        )

    def _compress_trees(self, final: Fold, folds: list[Fold], unit_penalty: float) -> tuple[PlaneTree, list[Fold]]:
        """Compress the trees. The folds decide whether to regrow them, and how far to prune by LUT cost."""
        assert self.integer_design
        error_rate, codes = max(1 - self._evaluate_folds(folds).accuracy, 0), self.integer_design.examples
        candidates: dict[bool, list[Fold]] = {False: [], True: []}  # by `regrow`
        with show_progress("reducing the area", len(folds) + 1, " trees") as bar:
            for fold in folds:
                compressor, scores = self.create_compressor(fold, unit_penalty, error_rate), {}
                validation = replace(codes, weights=fold.validation.weights)
                for regrow, results in candidates.items():
                    tree, penalties = compressor.compress_tree(regrow)
                    results.append(Fold(tree, codes, validation, penalties))
                    scores[regrow] = _select_multiplier(results, MAX_MULTIPLIER, BASE_LUTS, AREA_EXPONENT)
                (min_cost, multiplier), regrow = min((score, key) for key, score in scores.items())
                candidates = {key: candidates[key] for key in scores if scores[key][0] < min_cost + MAX_COST_GAP}
                bar.update()
            tree, penalties = self.create_compressor(final, unit_penalty, error_rate).compress_tree(regrow)
        return Fold(tree, codes, codes, penalties).prune(multiplier).tree, [
            fold.prune(multiplier) for fold in candidates[regrow]
        ]

    def _restore_compressed_classes(self, tree: PlaneTree, teacher: PlaneTree, examples: Examples) -> PlaneTree:
        """Restore the rare classes that `teacher` finds. Compression samples rows, and so can miss a few of many."""
        design, options = self.integer_design, self.options
        assert design
        for index in [] if options.max_depth or options.tolerance else find_rare_classes(teacher.counts[0]).tolist():
            miss_fraction = compute_miss_fraction(tree, design.examples, index)
            if not compute_miss_fraction(teacher, examples, index) <= MAX_ERROR_FRACTION < miss_fraction:
                continue
            if detector := grow_detector(examples, index, self._create_learner()):
                planes = design.convert_planes(self.design.expand_components(detector.planes))
                rounded = round_tree(replace(detector, planes=planes), design.examples)
                tree = attach_detector(rounded, tree, design.examples)
        return tree

    def _evaluate_folds(self, folds: list[Fold]) -> Evaluation:
        def evaluate_fold(fold: Fold) -> Evaluation:
            predictions = fold.tree.counts.argmax(axis=1)[fold.tree.find_leaves(fold.validation)]
            return Evaluation.from_predictions(predictions, replace(self.dataset, weights=fold.validation.weights))

        return reduce(add, map(evaluate_fold, folds))

    def _create_learner(self) -> Learner:
        if self.options.method == "auto":
            return AutoLearner(self.options, self.random, self.design.steps, self.is_truth_table)
        return (BrentLearner if self.options.method in BRENT_METHODS else SahamiLearner)(self.options, self.random)

    def _restore_classes(self, tree: PlaneTree, examples: Examples, classes: list[int]) -> tuple[PlaneTree, list[int]]:
        """Restore those of `classes` that are separable, unless `max_depth` or `tolerance` limits the tree."""
        options = self.options
        if options.max_depth or options.tolerance:
            return tree, []
        learner = self._create_learner()
        if isinstance(learner, SahamiLearner) and options.method != "id3":  # these ignore a small minority of rows
            learner = BrentLearner(replace(options, method="discrete"), self.random)
        return restore_classes(tree, examples, classes, learner)


def _select_multiplier(
    folds: list[Fold], max_multiplier: float, base_size: float, exponent: float
) -> tuple[float, float]:
    """Return the lowest cost in validation errors and size, and the multiple of the folds' penalties that gives it."""
    multipliers = 2 ** np.arange(0, math.log2(max_multiplier), 0.25)
    paths = [evaluate_pruning_path(fold.tree, fold.validation, multipliers, *fold.penalties) for fold in folds]
    errors, sizes = np.sum(paths, axis=0)
    costs = np.log1p(errors) + exponent * np.log(base_size + sizes / len(folds))
    costs = np.convolve(np.pad(costs, len(SMOOTHING_WINDOW) // 2, "edge"), SMOOTHING_WINDOW, "valid")
    # Of several equally good multipliers, the median is furthest from a worse tree.
    return costs.min(), float(multipliers[median_low(np.flatnonzero(costs < costs.min() + 1e-9).tolist())])


def _is_truth_table(distinct: Dataset) -> bool:
    """Whether the features are discrete and every combination of their values occurs with exactly one class."""
    rows, input_count = distinct.rows, 1
    for column in rows.T:
        input_count *= (level_count := len(np.unique(column)))
        if level_count > MAX_TRUTH_TABLE_LEVELS or input_count > len(rows):
            return False
    return input_count == len(rows) == len(np.unique(np.where(np.isnan(rows), np.inf, rows), axis=0))
