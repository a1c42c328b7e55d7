"""Normals are fitted on winsorised values, so an outlier times a small weight may dominate a unit's sum."""

import numpy as np

from tlc.support.arrays import Bools, Floats
from tlc.training.tree.builder import Examples, Learner, Node
from tlc.training.tree.criterion import compute_entropy

SAMPLE_SIZE = 2000


def drop_harmful_weights(learner: Learner, examples: Examples, node: Node) -> Floats | None:
    """Return the learner's plane without the weights on heavy-tailed columns that worsen the unclipped split."""
    plane = learner(examples, node)
    if plane is None or np.count_nonzero(plane[:-1]) < 2 or not plane[examples.heavy_tails].any():
        return plane
    rows = node.rows[:: 1 + len(node.rows) // SAMPLE_SIZE]
    labels, weights = examples.labels[rows], examples.weights[rows]

    def compute_split_entropy(is_active: Bools) -> float:
        return compute_entropy(np.bincount(2 * labels + is_active, weights, 2 * examples.class_count).reshape(-1, 2).T)

    sums = examples.compute_sums(plane, rows)
    entropy = compute_split_entropy(sums > 0)
    for column in examples.heavy_tails[plane[examples.heavy_tails] != 0].tolist():
        terms = plane[column] * examples.matrix[rows, column]
        median = np.sort(terms)[len(terms) // 2]
        new_sums = sums - terms + median
        if (new_entropy := compute_split_entropy(new_sums > 0)) < entropy:
            sums, entropy = new_sums, new_entropy
            plane[column], plane[-1] = 0, plane[-1] + median
    return plane
