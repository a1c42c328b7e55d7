"""The tree builder that all methods share. A plane is a weight for each column, followed by a bias."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tlc.model.traversal import route_indices
from tlc.support.arrays import Bools, Floats, Ints
from tlc.training.kernel import kernel

HARD_GAIN = 1e6  # a plane scaled by this remains a step function under soft thresholds


@dataclass(frozen=True)
class Examples:
    """Training rows, sorted by class. Rows of weight 0 are ignored."""

    matrix: np.ndarray
    labels: Ints
    weights: Floats
    class_count: int
    heavy_tails: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # indices of the columns with outliers

    def count_classes(self, rows: Ints) -> Floats:
        return np.bincount(self.labels[rows], self.weights[rows], self.class_count)

    def compute_sums(self, plane: Floats, rows: Ints) -> Floats:
        sums = np.empty(len(rows))
        _fill_sums(self.matrix, rows, plane, sums)
        return sums

    def compute_errors(self, counts: Floats, training_counts: Floats) -> Floats:
        """Return the errors on rows with `counts` of leaves fitted to `training_counts`. Both are by node and class."""
        return np.asarray(counts.sum(axis=1) - counts[np.arange(len(counts)), training_counts.argmax(axis=1)])

    def compute_sizes(self, tree: PlaneTree) -> Floats:
        """Return the size of each node's unit."""
        return tree.is_branch.astype(float)


@dataclass(frozen=True)
class PlaneTree:
    """Parallel arrays with an entry per node. Node 0 is the root, and parents precede their children."""

    planes: Floats
    children: Ints  # for a sum of at most 0, and for a positive sum; both 0 for a leaf
    counts: Floats  # the weight of each class among the rows that reach the node

    @property
    def is_branch(self) -> Bools:
        return self.children[:, 0] > 0

    def extract_subtree(self, is_branch: Bools) -> PlaneTree:
        """Return the tree in which only the nodes in `is_branch` keep their children."""
        children = np.where(is_branch[:, None], self.children, 0)
        is_reached = np.arange(len(children)) == 0
        for node in np.flatnonzero(is_branch).tolist():
            if is_reached[node]:
                is_reached[children[node]] = True
        new_indices, planes = np.cumsum(is_reached) - 1, self.planes * is_branch[:, None]
        return PlaneTree(planes[is_reached], new_indices[children[is_reached]], self.counts[is_reached])

    def route_rows(self, examples: Examples) -> Iterator[tuple[int, Ints]]:
        """Yield each node with the indices of the rows that reach it."""
        return route_indices(
            enumerate(self.children.tolist()),
            np.flatnonzero(examples.weights),
            lambda node, rows: examples.compute_sums(self.planes[node], rows) > 0,
            include_unreached=True,
        )

    def find_leaves(self, examples: Examples) -> Ints:
        """Return each row's leaf; node 0 for a row of weight 0."""
        leaves = np.zeros(len(examples.labels), np.int64)
        for node, rows in self.route_rows(examples):
            leaves[rows] = node
        return leaves

    def recount_classes(self, examples: Examples) -> PlaneTree:
        return replace(self, counts=np.array([examples.count_classes(rows) for _, rows in self.route_rows(examples)]))


class Node(NamedTuple):
    rows: Ints
    counts: Floats
    parent_plane: Floats | None


type Learner = Callable[[Examples, Node], Floats | None]


def grow_tree(
    examples: Examples,
    learner: Learner,
    max_depth: int | None = None,
    tolerance: float = 0.0,
    max_leaf_errors: float = 0.0,
    on_leaf: Callable[[int], object] | None = None,
    initial: PlaneTree | None = None,
) -> PlaneTree:
    """Split nodes until their errors are at most `max_leaf_errors`, or at most the fraction `tolerance`.

    With `initial`, that tree's planes are kept, and `learner` extends its leaves.
    """
    planes: list[Floats] = []
    children: list[list[int]] = []
    counts: list[Floats] = []
    zero_plane = np.zeros(initial.planes.shape[1] if initial else examples.matrix.shape[1] + 1)
    stack = [(np.flatnonzero(examples.weights), -1, 0, 0, 0 if initial else -1)]
    while stack:
        rows, parent, side, depth, source = stack.pop()
        index, node_counts = len(planes), examples.count_classes(rows)
        if index:
            children[parent][side] = index
        planes.append(zero_plane)
        children.append([0, 0])
        counts.append(node_counts)
        errors, plane, sources = examples.compute_errors(node_counts[None], node_counts[None])[0], None, [-1, -1]
        if initial and source >= 0 and initial.children[source, 0]:
            plane, sources = initial.planes[source], initial.children[source].tolist()
        elif errors > max(max_leaf_errors, tolerance * node_counts.sum()) and depth != max_depth:
            plane = learner(examples, Node(rows, node_counts, planes[parent] if index else None))
        if plane is not None:
            is_active = examples.compute_sums(plane, rows) > 0
            if sources[0] > 0 or 0 < np.count_nonzero(is_active) < len(rows):
                planes[index] = plane
                stack += [(rows[is_active == side], index, side, depth + 1, sources[side]) for side in (0, 1)]
                continue
        if on_leaf:
            on_leaf(len(rows))
    return PlaneTree(np.array(planes), np.array(children), np.array(counts))


@kernel
def _fill_sums(matrix: np.ndarray, rows: Ints, plane: Floats, sums: Floats) -> None:
    for i in range(len(rows)):
        row, total = matrix[rows[i]], 0.0
        for j in range(len(row)):
            total += plane[j] * row[j]
        sums[i] = total + plane[len(row)]
