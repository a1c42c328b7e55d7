"""Orients a two-class model's score, and sets its threshold for a false-positive rate on held-out rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tlc.data.dataset import Dataset, hash_rows
from tlc.model.definition import Branch, Label, Leaf, ModelDefinition, OperatingPoint, Tree, format_label
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.errors import InputError
from tlc.support.messages import quote_value
from tlc.training.accuracy import evaluate_model
from tlc.training.options import TrainOptions
from tlc.training.trainer import TrainedModel, Trainer

FALSE_POSITIVE_COUNT = 20  # to expect among the held-out rows, which measures the rate to about a fifth of itself
MIN_HELD_OUT_FRACTION, MAX_HELD_OUT_FRACTION = 0.1, 1 / 3  # of the negative rows; the positive rows give the minimum
# Ratios of the negative class's total weight to the positive's. Each moves a tree's splits to a lower rate.
TREE_COST_RATIOS = (1, 4, 16)
BALANCED_FPR = 0.02  # a LUT network has levels throughout, so its ratio exceeds 1 only for a lower rate


@dataclass(frozen=True)
class OperatingPointTrainer:
    """Applies `options.positive` and `options.max_fpr` to the models of any trainer."""

    create_trainer: Callable[[TrainOptions], Trainer]
    options: TrainOptions

    def fit(self, dataset: Dataset) -> TrainedModel:
        point = OperatingPoint(find_positive_class(dataset.classes, self.options.positive), self.options.max_fpr)
        if point.max_fpr is None:
            trained = self.create_trainer(self.options).fit(dataset)
            return replace(trained, model=replace(trained.model, operating_point=point))
        is_held_out = _hold_out_rows(dataset, point.positive, point.max_fpr, np.random.default_rng(self.options.seed))
        training, held_out = dataset.select_rows(~is_held_out), dataset.select_rows(is_held_out)
        cost_ratios: Sequence[float] = TREE_COST_RATIOS
        if self.options.max_luts:
            cost_ratios = [max(math.sqrt(BALANCED_FPR / point.max_fpr), 1)]
        datasets = (_weigh_classes(training, point.positive, ratio) for ratio in cost_ratios)
        label = format_label(dataset.classes[point.positive])
        results = (self._fit_once(weighted, held_out, point) for weighted in datasets)
        return max(results, key=lambda result: (result.validation_recall or {}).get(label) or 0)

    def _fit_once(self, training: Dataset, held_out: Dataset, point: OperatingPoint) -> TrainedModel:
        """The trainer always sees the positive class second, so that its score counts up for that class."""
        if not point.positive:
            training = replace(training, classes=training.classes[::-1], labels=1 - training.labels)
        trained = self.create_trainer(self.options).fit(training)
        model = trained.model
        model = set_threshold(
            replace(model if point.positive else swap_classes(model), operating_point=point), held_out
        )
        evaluation = evaluate_model(model, held_out)
        return TrainedModel(model, evaluation.accuracy, evaluation.compute_recall(model), trained.luts)


def find_positive_class(classes: tuple[Label, ...], positive: Label | None) -> int:
    if len(classes) != 2:
        raise InputError(f"`positive` needs two classes, and the data has {len(classes)}")
    names = list(map(format_label, classes))
    if matches := [index for index, label in enumerate(classes) if positive in (label, names[index])]:
        return matches[0]
    raise InputError(f"`positive` must be {' or '.join(map(quote_value, names))}, got {positive!r}")


def set_threshold(model: ModelDefinition, held_out: Dataset) -> ModelDefinition:
    """Return `model` with the lowest threshold at which `held_out` supports its operating point's `max_fpr`."""
    assert model.operating_point and model.operating_point.max_fpr
    positive, max_fpr = model.operating_point.positive, model.operating_point.max_fpr
    negatives = held_out.select_rows(held_out.labels != positive)
    weights = np.ones(len(negatives.labels)) if negatives.weights is None else negatives.weights
    evaluator = ModelEvaluator(model)
    matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(model.features, negatives.rows))
    if model.head.aggregation != "single_tree":
        votes = evaluator.compute_votes(matrix)
        cutoff = int(_find_cutoff(votes[:, positive] - votes[:, 1 - positive], weights, max_fpr))
        base = model.base_votes.get(1 - positive, 0) + cutoff + 1 - positive  # the first class wins a tie
        return replace(model, base_votes={**model.base_votes, 1 - positive: base})
    [tree], scores = model.trees, np.zeros(len(matrix))
    probabilities = {index: leaf.normalised_probabilities.get(positive, 0) for index, leaf in tree.leaves.items()}
    for index, rows in evaluator.walk_tree(tree, matrix):  # parents first
        scores[rows] = probabilities.get(index, 0)
    minimum = _find_cutoff(scores, weights, max_fpr)
    leaves = {
        index: replace(leaf, class_index=positive if probabilities[index] > minimum else 1 - positive)
        for index, leaf in tree.leaves.items()
    }
    return replace(model, trees=(Tree(tuple(leaves.get(index, node) for index, node in enumerate(tree.nodes))),))


def _find_cutoff(scores: Floats | Ints, weights: Floats, max_fpr: float) -> float:
    """The highest score that must stay negative. One row is added above all, so the bound holds for a new row."""
    order = np.argsort(-scores, kind="stable")
    rates = (np.cumsum(weights[order]) + weights.mean()) / (weights.sum() + weights.mean())
    return scores[order[np.argmax(rates > max_fpr)]]


def _hold_out_rows(dataset: Dataset, positive: int, max_fpr: float, random: np.random.Generator) -> Bools:
    """Copies of a row are held out together, or the threshold would be set on rows that the model has seen."""
    _, first_indices, groups = np.unique(hash_rows(dataset.rows), return_index=True, return_inverse=True)
    distinct_indices = np.sort(first_indices)
    is_held_out = np.zeros(len(dataset.labels), bool)
    is_held_out[distinct_indices] = _draw_held_out(dataset.select_rows(distinct_indices), positive, max_fpr, random)
    return is_held_out[first_indices][groups]


def _draw_held_out(dataset: Dataset, positive: int, max_fpr: float, random: np.random.Generator) -> Bools:
    is_used = True if dataset.weights is None else dataset.weights > 0
    negatives, positives = (np.flatnonzero((dataset.labels == label) & is_used) for label in (1 - positive, positive))
    if len(negatives) < (min_count := math.ceil(1 / max_fpr / MAX_HELD_OUT_FRACTION)):
        label = quote_value(format_label(dataset.classes[1 - positive]))
        raise InputError(
            f"a `max_fpr` of {max_fpr:g} needs at least {min_count:,} rows of class {label} that differ, "
            f"got {len(negatives):,}"
        )
    fraction = np.clip(FALSE_POSITIVE_COUNT / max_fpr / len(negatives), MIN_HELD_OUT_FRACTION, MAX_HELD_OUT_FRACTION)
    is_held_out = np.zeros(len(dataset.labels), bool)
    is_held_out[random.permutation(negatives)[: math.ceil(fraction * len(negatives))]] = True
    is_held_out[random.permutation(positives)[: int(MIN_HELD_OUT_FRACTION * len(positives))]] = True
    return is_held_out


def _weigh_classes(dataset: Dataset, positive: int, cost_ratio: float) -> Dataset:
    weights = np.ones(len(dataset.labels)) if dataset.weights is None else dataset.weights
    totals = np.bincount(dataset.labels, weights, 2)
    factor = cost_ratio * totals[positive] / totals[1 - positive] or 1
    return replace(dataset, weights=np.where(dataset.labels == positive, weights, factor * weights))


def swap_classes(model: ModelDefinition) -> ModelDefinition:
    def swap_keys[T](values: Mapping[int, T]) -> dict[int, T]:
        return {1 - index: value for index, value in values.items()}

    def swap_node(node: Branch | Leaf) -> Branch | Leaf:
        if isinstance(node, Branch):
            return node
        return Leaf(1 - node.class_index, swap_keys(node.class_probabilities), node.votes and swap_keys(node.votes))

    return replace(
        model,
        classes=model.classes[::-1],
        trees=tuple(Tree(tuple(map(swap_node, tree.nodes))) for tree in model.trees),
        tables=tuple(replace(table, votes=swap_keys(table.votes)) for table in model.tables),
        base_votes=swap_keys(model.base_votes),
    )
