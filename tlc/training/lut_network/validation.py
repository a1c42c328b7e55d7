"""The rows that a budget search learns from and their weights, and the rows that it is validated on."""

from dataclasses import replace

import numpy as np

from tlc.data.dataset import Dataset
from tlc.support.arrays import Ints
from tlc.training.holdout import MAX_VALIDATION_ROWS, MIN_ROWS_TO_VALIDATE, VALIDATION_FRACTION
from tlc.training.options import TrainOptions
from tlc.training.tree.brent import BrentLearner
from tlc.training.tree.design_matrix import Design
from tlc.training.tree.distinct_rows import find_distinct_rows
from tlc.training.tree.rare_classes import MAX_RARE_FRACTION, find_rare_classes, grow_detector

MAX_VALIDATION_FRACTION, MIN_VALIDATION_ROWS = 0.25, 200  # a small dataset gives up more, to choose a teacher


def split_dataset(dataset: Dataset, random: np.random.Generator) -> tuple[Dataset, Dataset, Dataset]:
    """The rows of positive weight, then their split into training and validation rows, stratified by class."""
    distinct = find_distinct_rows(dataset)
    group_indices = np.arange(len(dataset.labels))
    if distinct.sample_counts.max() == 1 and len(np.unique(distinct.group_indices)) < len(dataset.labels):
        # Merged, copies cannot straddle the split, nor be each other's nearest neighbours.
        dataset, group_indices = distinct.dataset, distinct.group_indices
    order = random.permutation(len(dataset.labels))
    if dataset.weights is not None:
        order = order[dataset.weights[order] > 0]
    row_count = np.clip(VALIDATION_FRACTION * len(order), MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS)
    fraction = min(row_count / len(order), MAX_VALIDATION_FRACTION) if len(order) >= MIN_ROWS_TO_VALIDATE else 0
    held_out = np.zeros(len(dataset.labels), bool)
    for label in np.unique(dataset.labels):
        members = order[dataset.labels[order] == label]
        held_out[members[: int(fraction * len(members))]] = True
    indices = np.sort(order)
    held_out = held_out[group_indices[indices]]
    training, validation = (_select_rows(dataset, indices[mask]) for mask in (~held_out, held_out))
    return _select_rows(dataset, indices), training, validation


def _select_rows(dataset: Dataset, indices: Ints) -> Dataset:
    weights = None if dataset.weights is None else dataset.weights[indices]
    rows = np.take(dataset.rows.T, indices, axis=1).T
    return replace(dataset, rows=rows, labels=dataset.labels[indices], weights=weights)


def upweight_separable_classes(dataset: Dataset, seed: int) -> Dataset:
    """The search samples rows by weight, so it would hardly see a rare class. A separable one costs no accuracy."""
    if dataset.targets is not None:
        return dataset
    totals = np.bincount(dataset.labels, dataset.weights, len(dataset.classes)).astype(float)
    if not len(rare_classes := find_rare_classes(totals)):
        return dataset
    distinct = find_distinct_rows(dataset).dataset
    examples = Design.from_dataset(distinct).make_examples(distinct)
    learner = BrentLearner(TrainOptions(method="discrete", heuristics="CU"), np.random.default_rng(seed))
    separable = [index for index in rare_classes.tolist() if grow_detector(examples, index, learner)]
    if not separable:
        return dataset
    factors = np.ones(len(totals))
    factors[separable] = MAX_RARE_FRACTION * totals.sum() / totals[separable]
    return replace(dataset, weights=factors[dataset.labels] * (1 if dataset.weights is None else dataset.weights))
