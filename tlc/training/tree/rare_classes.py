"""Rare classes that a few units separate from all other rows. Pruning by error count alone would drop them."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tlc.support.arrays import Floats, Ints
from tlc.training.options import TrainOptions
from tlc.training.tree.brent import BrentLearner
from tlc.training.tree.builder import Examples, Learner, PlaneTree, grow_tree
from tlc.training.tree.criterion import compute_entropy
from tlc.training.tree.pruning import prune_tree

MAX_RARE_FRACTION = 0.05
MAX_RARE_CLASSES = 16  # each costs a search
MAX_DETECTOR_DEPTH = 8
MAX_ERROR_FRACTION = 0.2  # a detector's false negatives and false positives, over the weight of its class


def find_rare_classes(totals: Floats) -> Ints:
    """Return the indices of the rarest classes. `totals` is the weight of each class."""
    order = np.argsort(totals, kind="stable")
    return order[(totals[order] > 0) & (totals[order] < MAX_RARE_FRACTION * totals.sum())][:MAX_RARE_CLASSES]


def grow_detector(examples: Examples, class_index: int, learner: Learner) -> PlaneTree | None:
    """Return a small tree for the class (1) against all others (0), or None if the class is not separable.

    Axis-aligned splits are tried before `learner`, since their description length is the shortest.
    """
    axis_learner = BrentLearner(TrainOptions(method="discrete", heuristics="U", whiten=False), np.random.default_rng(0))
    return _try_detector(examples, class_index, axis_learner) or _try_detector(examples, class_index, learner)


def _try_detector(examples: Examples, class_index: int, learner: Learner) -> PlaneTree | None:
    is_member = examples.labels == class_index
    order = np.argsort(is_member, kind="stable")
    labels, weights = is_member[order].astype(np.int64), examples.weights[order]
    if not (total := float(weights @ labels)):
        return None
    binary = replace(examples, matrix=examples.matrix[order], labels=labels, weights=weights, class_count=2)
    penalty = MAX_ERROR_FRACTION * total / 4
    tree = prune_tree(grow_tree(binary, learner, MAX_DETECTOR_DEPTH, max_leaf_errors=penalty), binary, penalty)
    leaf_counts = tree.counts[~tree.is_branch]
    if leaf_counts.min(axis=1).sum() > MAX_ERROR_FRACTION * total:
        return None
    # Minimum description length, in nats: with enough weights, any few rows can be separated.
    information = compute_entropy(tree.counts[:1]) - compute_entropy(leaf_counts)
    weight_cost = math.log(weights.sum()) / 2 + math.log(2 * examples.matrix.shape[1] + 1)
    return tree if information > weight_cost * np.count_nonzero(tree.planes[:, :-1]) else None


def restore_classes(
    tree: PlaneTree, examples: Examples, class_indices: Iterable[int], learner: Learner
) -> tuple[PlaneTree, list[int]]:
    """Prepend a detector for each of these classes that `tree` misses. Also return the classes restored."""
    restored = []
    for class_index in class_indices:
        counts = tree.counts[~tree.is_branch]
        false_negatives = counts[counts.argmax(axis=1) != class_index, class_index].sum()
        if false_negatives <= MAX_ERROR_FRACTION * counts[:, class_index].sum():
            continue
        if detector := grow_detector(examples, class_index, learner):
            candidate = _prepend_detector(detector, tree).recount_classes(examples)
            if _count_tree_errors(candidate) < _count_tree_errors(tree):
                is_reached = candidate.counts.any(axis=1, keepdims=True)
                old_counts = np.pad(tree.counts, ((len(is_reached) - len(tree.counts), 0), (0, 0)))
                # A leaf that lost all its rows keeps its class, at a negligible weight.
                tree = replace(candidate, counts=np.where(is_reached, candidate.counts, 1e-9 * old_counts))
                restored.append(class_index)
    return tree, restored


def compute_miss_fraction(tree: PlaneTree, examples: Examples, class_index: int) -> float:
    """Return the fraction of the class's weight that `tree` assigns to other classes."""
    counts = tree.recount_classes(examples).counts[:, class_index] * ~tree.is_branch
    return float(counts[tree.counts.argmax(axis=1) != class_index].sum() / counts.sum())


def attach_detector(detector: PlaneTree, tree: PlaneTree, examples: Examples) -> PlaneTree:
    """Prepend `detector` to `tree`, whose own nodes keep their class counts."""
    combined = _prepend_detector(detector, tree).recount_classes(examples)
    return replace(combined, counts=np.concatenate([combined.counts[: -len(tree.counts)], tree.counts]))


def _count_tree_errors(tree: PlaneTree) -> float:
    counts = tree.counts[~tree.is_branch]
    return float(counts.sum() - counts.max(axis=1).sum())


def _prepend_detector(detector: PlaneTree, tree: PlaneTree) -> PlaneTree:
    """Each of the detector's negative leaves becomes the root of `tree`. The caller recounts the classes."""
    is_kept = detector.is_branch | (detector.counts.argmax(axis=1) == 1)
    offset = np.count_nonzero(is_kept)
    new_indices = np.where(is_kept, np.cumsum(is_kept) - 1, offset)
    children = [new_indices[detector.children[is_kept]], tree.children + offset * tree.is_branch[:, None]]
    return PlaneTree(np.concatenate([detector.planes[is_kept], tree.planes]), np.concatenate(children), tree.counts)
