"""Cost-complexity pruning: the subtree that minimises the training errors plus penalties for its units and size."""

import numpy as np

from tlc.support.arrays import Bools, Floats
from tlc.training.tree.builder import Examples, PlaneTree


def prune_tree(tree: PlaneTree, examples: Examples, unit_penalty: float, size_penalty: float = 0.0) -> PlaneTree:
    tree = _remove_constant_units(tree)
    penalties = unit_penalty + size_penalty * examples.compute_sizes(tree)
    return tree.extract_subtree(_select_branches(tree, examples, penalties[:, None])[:, 0])


def evaluate_pruning_path(
    tree: PlaneTree, validation: Examples, multipliers: Floats, unit_penalty: float, size_penalty: float = 0.0
) -> Floats:
    """Return the pruned tree's errors on `validation`, and its size, for each multiple of the penalties."""
    sizes, results = validation.compute_sizes(tree), np.zeros((len(tree.planes), 2, len(multipliers)))
    is_kept = _select_branches(tree, validation, np.outer(unit_penalty + size_penalty * sizes, multipliers))
    results[:, 0] = validation.compute_errors(tree.recount_classes(validation).counts, tree.counts)[:, None]
    for node in np.flatnonzero(tree.is_branch)[::-1].tolist():
        np.copyto(
            results[node],
            results[tree.children[node]].sum(axis=0) + np.array([[0], [sizes[node]]]),
            where=is_kept[node],
        )
    return results[0]


def _select_branches(tree: PlaneTree, examples: Examples, penalties: Floats) -> Bools:
    """Return whether a node's best subtree costs less than a leaf, for each column of `penalties` by node."""
    leaf_costs = examples.compute_errors(tree.counts, tree.counts)[:, None]
    costs = leaf_costs.repeat(penalties.shape[1], axis=1)
    for node in np.flatnonzero(tree.is_branch)[::-1].tolist():
        false, true = tree.children[node]
        np.minimum(costs[node], costs[false] + costs[true] + penalties[node], out=costs[node])
    return costs < leaf_costs - 1e-9


def _remove_constant_units(tree: PlaneTree) -> PlaneTree:
    """Replace each branch that sends all rows to one child by that child."""
    planes, children, is_reached = tree.planes.copy(), tree.children.copy(), tree.counts.any(axis=1)
    for node in np.flatnonzero(tree.is_branch & ~is_reached[tree.children].all(axis=1))[::-1].tolist():
        child = children[node, int(is_reached[children[node, 1]])]
        planes[node], children[node] = planes[child], children[child]
    tree = PlaneTree(planes, children, tree.counts)
    return tree.extract_subtree(tree.is_branch)
