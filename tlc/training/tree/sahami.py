"""Sahami's node learners. They are binary, so multiple classes are first partitioned into two groups.

`grow_tree` has his two stopping rules: the error tolerance, and a split that leaves all rows on one side.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from tlc.support.arrays import Bools, Floats, Ints
from tlc.training.kernel import kernel
from tlc.training.options import TrainOptions
from tlc.training.tree.builder import Examples, Node
from tlc.training.tree.continuous import dot
from tlc.training.tree.node_data import NodeData

PRESENTATION_COUNT = 10_000
# The paper gives no learning rates. These are divided by the mean squared norm of a row.
LMS_LEARNING_RATE, BACKPROP_LEARNING_RATE = 0.5, 4.0
LMS_DECAY_STEPS = 500  # the learning rate has halved after this many presentations
PSEUDOCOUNT = 0.01  # keeps the logarithms of frequencies finite


@dataclass(frozen=True)
class SahamiLearner:
    options: TrainOptions
    random: np.random.Generator

    def __call__(self, examples: Examples, node: Node) -> Floats | None:
        data = NodeData.from_node(examples, node)
        if not len(data.indices):
            return None
        data = data.balance_columns()
        if self.options.method == "id3":
            return data.to_design_plane(_fit_id3(data))
        fit_plane = _fit_naive_bayes if self.options.method == "bayes" else self._fit_online
        return data.to_design_plane(fit_plane(data, _partition_classes(data)[data.labels]))

    def _fit_online(self, data: NodeData, targets: Bools) -> Floats:
        inputs = np.ascontiguousarray(np.column_stack([data.columns.T, np.ones(len(targets))]))
        weights = data.weights.astype(float)
        rows = self.random.choice(len(targets), PRESENTATION_COUNT, p=weights / weights.sum())
        plane = 0.2 * self.random.random(len(data.indices) + 1) - 0.1
        rules = {"perceptron": _train_pocket_perceptron, "lms": _train_annealed_lms, "backprop": _train_logistic_unit}
        rules[self.options.method](inputs, targets, rows, plane)
        return plane


def _compute_shannon_entropy(counts: Floats) -> Floats:
    """Return the entropy times the number of rows. Classes are on the last axis."""
    counts = np.maximum(counts, 0)
    total = counts.sum(axis=-1)
    return np.asarray(xlogy(total, total) - xlogy(counts, counts).sum(axis=-1))


def _partition_classes(data: NodeData) -> Bools:
    """Return each class's group: the sign of its centroid on the first principal axis of the centroids."""
    if len(data.totals) > 2:
        axis = np.linalg.svd(data.centroids * np.sqrt(data.totals)[:, None], full_matrices=False)[2][0]
        if (groups := data.centroids @ axis > 0).any() and not groups.all():
            return groups
    return np.arange(len(data.totals)) > 0


def _fit_id3(data: NodeData) -> Floats:
    min_entropy, plane, class_count = np.inf, np.zeros(len(data.indices) + 1), len(data.totals)
    for column, values in enumerate(data.exact_columns):
        levels, level_indices = np.unique(values, return_inverse=True)
        counts = np.bincount(level_indices * class_count + data.labels, data.weights, len(levels) * class_count)
        left = counts.reshape(-1, class_count).cumsum(axis=0)
        entropies = _compute_shannon_entropy(left[:-1]) + _compute_shannon_entropy(left[-1] - left[:-1])
        if len(entropies) and entropies[best := entropies.argmin()] < min_entropy - 1e-9:
            min_entropy, plane[:] = entropies[best], 0
            plane[column], plane[-1] = 1, -levels[best : best + 2].mean(dtype=float)
    return plane


def _fit_naive_bayes(data: NodeData, targets: Bools) -> Floats:
    """Return the log-odds for independent columns: Bernoulli if binary, else Gaussian with a pooled variance."""
    columns = data.columns.astype(float)
    group_weights = np.column_stack([~targets, targets]) * data.weights[:, None].astype(float)
    totals = group_weights.sum(axis=0)
    means = columns @ group_weights / totals
    variance = (columns - means[:, targets.astype(int)]) ** 2 @ data.weights / totals.sum() + 1e-6 * data.std**2
    normal = (means[:, 1] - means[:, 0]) / variance
    biases = -normal * means.mean(axis=1)

    low, high = columns.min(axis=1), columns.max(axis=1)
    is_high = columns == high[:, None]
    is_binary = (is_high | (columns == low[:, None])).all(axis=1) & (high > low)
    probabilities = (is_high @ group_weights + PSEUDOCOUNT) / (totals + 2 * PSEUDOCOUNT)
    low_log_odds, high_log_odds = (np.log(p[:, 1] / p[:, 0]) for p in (1 - probabilities, probabilities))
    np.divide(high_log_odds - low_log_odds, high - low, out=normal, where=is_binary)
    biases = np.where(is_binary, low_log_odds - normal * low, biases)
    return np.append(normal, biases.sum() + math.log(totals[1] / totals[0]))


@kernel
def _update_plane(plane: Floats, row: Floats, step: float) -> None:
    for j in range(len(row)):
        plane[j] += step * row[j]


@kernel
def _train_pocket_perceptron(inputs: Floats, targets: Bools, rows: Ints, pocket: Floats) -> None:
    """`pocket` receives the weights with the longest run of correct predictions."""
    plane, run_length, max_run_length = pocket.copy(), 0, 0
    for row in rows:
        run_length += 1
        if (dot(inputs[row], plane) > 0) != targets[row]:
            _update_plane(plane, inputs[row], 1.0 if targets[row] else -1.0)
            run_length = 0
        if run_length > max_run_length:
            max_run_length = run_length
            for j in range(len(plane)):
                pocket[j] = plane[j]


@kernel
def _train_annealed_lms(inputs: Floats, targets: Bools, rows: Ints, plane: Floats) -> None:
    for step, row in enumerate(rows):
        # An outlier gets a smaller rate, or the rule diverges.
        rate = LMS_LEARNING_RATE / (1 + step / LMS_DECAY_STEPS) / max(len(plane), dot(inputs[row], inputs[row]) / 2)
        _update_plane(plane, inputs[row], rate * ((1.0 if targets[row] else -1.0) - dot(inputs[row], plane)))


@kernel
def _train_logistic_unit(inputs: Floats, targets: Bools, rows: Ints, plane: Floats) -> None:
    """Back-propagation for one logistic unit under squared error."""
    rate = min(BACKPROP_LEARNING_RATE / len(plane), 0.5)  # above 0.5, the last few rows dominate
    for row in rows:
        output = (1 + math.tanh(dot(inputs[row], plane) / 2)) / 2
        _update_plane(plane, inputs[row], rate * (targets[row] - output) * output * (1 - output))
