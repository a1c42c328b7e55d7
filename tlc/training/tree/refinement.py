"""Fine-tuning of an existing tree on new data, with soft thresholds that are then hardened."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.definition import Branch, ModelDefinition, ThresholdUnit
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature, list_terms
from tlc.model.margins import estimate_margins
from tlc.support.arrays import Bools, Floats
from tlc.support.errors import InputError
from tlc.support.progress import show_progress
from tlc.training.accuracy import Evaluation, evaluate_model
from tlc.training.options import TrainOptions
from tlc.training.tree.builder import HARD_GAIN, Examples, PlaneTree
from tlc.training.tree.compression import TreeCompressor
from tlc.training.tree.design_matrix import Design
from tlc.training.tree.distinct_rows import FOLD_COUNT, find_distinct_rows
from tlc.training.tree.fit import get_thread_controller
from tlc.training.tree.integer_design import IntegerDesign
from tlc.training.tree.soft_tree import fine_tune_soft_tree
from tlc.training.tree.units import UnitExporter, replace_tree

MEDIAN_LOGITS = (16.0, 6.0, 2.0)  # one run for each: units are scaled to this median absolute sum
EFFORT = 3  # multiplies the number of steps that a new tree gets
UNIT_PENALTY = 0.1  # only weighs rare classes, since no unit is pruned
INITIAL_WEIGHT = 1e-9  # replaces zero weights, which fine-tuning leaves unchanged


@dataclass(frozen=True)
class RefinementResult:
    model: ModelDefinition  # the input model, unless `is_accepted`
    accuracy_before: float
    accuracy_after: float  # of the best run, even if it is rejected
    is_accepted: bool
    validation: Evaluation  # of `model`


def check_refinable(model: ModelDefinition) -> None:
    if model.operating_point and model.operating_point.max_fpr:
        raise InputError("refining would move the threshold that `max_fpr` set: train a new model instead")
    if not ModelEvaluator(model).supports_jit:
        raise InputError(
            "only a single tree over numbers and categories can be refined: not a vote, a regressor, "
            "a model trained with --max-luts or one that compares floats"
        )


def refine_tree(
    model: ModelDefinition,
    dataset: Dataset,
    validation: Dataset | None = None,
    seed: int = 0,
    all_weights: bool = False,
) -> RefinementResult:
    """The datasets have the model's features and classes. Without `validation`, one fold is held out for it."""
    check_refinable(model)
    random = np.random.default_rng(seed)
    distinct_rows = find_distinct_rows(dataset)
    distinct = distinct_rows.dataset
    weights = distinct.weights
    assert weights is not None
    if validation is None:
        fractions = next(distinct_rows.generate_folds(random))
        if distinct_rows.sample_counts.sum() < FOLD_COUNT or fractions.min() == 1 or not fractions.any():
            raise InputError(
                f"refining needs at least {FOLD_COUNT} rows that are distinct, to hold out a validation fold"
            )
        validation = replace(distinct, weights=weights * fractions)
        weights = weights * (1 - fractions)
    with get_thread_controller().limit(limits=1):
        runs = [
            (evaluate_model(run, validation), run)
            for run in _generate_runs(model, distinct, weights, random, all_weights)
        ]
    before, (after, best) = evaluate_model(model, validation), max(runs, key=lambda run: run[0].accuracy)
    if after.accuracy < before.accuracy:
        return RefinementResult(model, before.accuracy, after.accuracy, False, before)
    return RefinementResult(estimate_margins(best, dataset.rows), before.accuracy, after.accuracy, True, after)


def _generate_runs(
    model: ModelDefinition, distinct: Dataset, weights: Floats, random: np.random.Generator, all_weights: bool
) -> Iterator[ModelDefinition]:
    design = Design.from_dataset(distinct, max_one_hot_columns=math.inf)
    examples = design.make_examples(replace(distinct, weights=weights))
    start = _to_plane_tree(model)
    prior_counts = start.counts  # each leaf's previous class probabilities count as one row
    start = replace(start, planes=design.from_term_planes(start.planes)).recount_classes(examples)
    medians = _compute_median_sums(
        start, examples, ModelEvaluator(model).classify_rows(distinct.rows) != distinct.labels
    )
    is_trained = np.isfinite(medians)
    hard_scales = HARD_GAIN / np.maximum(np.abs(start.planes).max(axis=1, keepdims=True), 1e-200)
    exporter = UnitExporter(distinct, centre_categories=False)
    integer_design = IntegerDesign.from_design(design, distinct) if _has_integer_units(model) else None
    with show_progress("refining", len(MEDIAN_LOGITS), " runs") as bar:
        for median_logit in MEDIAN_LOGITS:
            planes = start.planes * np.where(is_trained, median_logit / medians, hard_scales)
            if all_weights:
                planes[(planes == 0) & is_trained] = INITIAL_WEIGHT
            tree = fine_tune_soft_tree(
                PlaneTree(planes, start.children, start.counts + prior_counts), examples, random, EFFORT
            )
            if integer_design:
                units, counts = _refit_integer_units(tree, integer_design, weights, random)
            else:
                units, counts = (
                    exporter.export_units(design.to_term_planes(tree.planes), tree.children),
                    tree.recount_classes(examples).counts,
                )
            for node, index in enumerate(model.trees[0].topological_order):
                if isinstance(old := model.trees[0].nodes[index], Branch) and not is_trained[node]:
                    units[node] = model.units[old.unit]
            yield replace_tree(model, units, tree.children, counts + prior_counts)
            bar.update()


def _has_integer_units(model: ModelDefinition) -> bool:
    """Whether the model is exact on its input words, as the default method's are."""
    is_coded = all(feature.code for feature in model.features if isinstance(feature, NumberFeature))
    return is_coded and all(weight == int(weight) for unit in model.units for weight in unit.weights.values())


def _refit_integer_units(
    tree: PlaneTree, design: IntegerDesign, weights: Floats, random: np.random.Generator
) -> tuple[dict[int, ThresholdUnit], Floats]:
    """Return small integer units for the planes of `tree`, and the class counts under them."""
    counts = tree.counts[~tree.is_branch]
    error_rate = float(design.examples.compute_errors(counts, counts).sum() / counts.sum())
    compressor = TreeCompressor.from_teacher(tree, design, weights, UNIT_PENALTY, error_rate, TrainOptions(), random)
    tree = compressor.refit_units().recount_classes(compressor.examples)
    return design.export_units(tree), tree.counts


def _compute_median_sums(tree: PlaneTree, examples: Examples, is_misclassified: Bools) -> Floats:
    """Return a column with an entry per node: infinite if all its rows are on one side and correctly classified."""
    medians = np.full((len(tree.planes), 1), np.inf)
    for node, rows in tree.route_rows(examples):
        sums = examples.compute_sums(tree.planes[node], rows)
        if sums.any() and (is_misclassified[rows].any() or sums.min() <= 0 < sums.max()):
            medians[node] = np.median(np.abs(sums[sums != 0]))
    return medians


def _to_plane_tree(model: ModelDefinition) -> PlaneTree:
    """Return planes over the terms in topological order, with each leaf's class probabilities as its counts."""
    tree, terms = model.trees[0], {term: index for index, term in enumerate(list_terms(model.features))}
    node_indices = {index: node for node, index in enumerate(tree.topological_order)}
    planes, counts = np.zeros((len(node_indices), len(terms) + 1)), np.zeros((len(node_indices), len(model.classes)))
    children = np.zeros((len(node_indices), 2), dtype=np.int64)
    for index, node in node_indices.items():
        if isinstance(old := tree.nodes[index], Branch):
            unit = model.units[old.unit].linearise()
            planes[node, [terms[term] for term in unit.weights]] = list(unit.weights.values())
            planes[node, -1] = unit.bias
            children[node] = node_indices[old.false], node_indices[old.true]
        else:
            probabilities = old.class_probabilities or {old.class_index: 1}
            counts[node, list(probabilities)] = list(probabilities.values())
    return PlaneTree(planes, children, counts)
