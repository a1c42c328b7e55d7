"""Back-propagation through a tree's network, with logistic units and products for AND gates.

Only the comparator layer is trained. Zero weights remain zero, so that the circuit does not grow.
"""

from dataclasses import replace

import numpy as np

from tlc.support.arrays import Floats, Ints
from tlc.training.kernel import kernel
from tlc.training.tree.builder import HARD_GAIN, Examples, PlaneTree
from tlc.training.tree.continuous import f32, logistic
from tlc.training.tree.node_data import MIN_STD, compute_balanced_scale
from tlc.training.tree.robust import winsorise

MIN_BATCH_COUNT, MAX_BATCH_SIZE = 8, 2048  # per epoch
MIN_EPOCHS, MIN_STEPS = 8, 100
LEARNING_RATE = 0.15  # Adam's initial step, relative to the unit's RMS weight
RIDGE = 0.2
PROBABILITY_FLOOR = 0.03  # added to the true class's probability, which bounds the gradient of mislabelled rows
MIN_PATH_PROBABILITY = 0.003  # less probable paths are skipped
SATURATION_LOGIT = 6.0  # beyond this, one child is under MIN_PATH_PROBABILITY
MAX_VISITED_NODES = 4096  # per row
SCALE_SAMPLE_SIZE = 300


def fine_tune_soft_tree(tree: PlaneTree, examples: Examples, random: np.random.Generator, effort: int = 1) -> PlaneTree:
    """Train the planes with Adam, taking their sums as logits. `effort` multiplies the number of steps."""
    mean, scale = _compute_node_scaling(tree, examples)
    normals = tree.planes[:, :-1]
    local = np.column_stack([normals * scale, tree.planes[:, -1] + (normals * mean).sum(axis=1)]).astype(f32)
    norms = np.linalg.norm(normals * scale, axis=1, keepdims=True)
    is_soft = (norms > 0) & (norms < HARD_GAIN / 100)
    if not is_soft.any():
        return tree
    mask = np.column_stack([normals != 0, np.ones(len(normals), dtype=bool)]) & is_soft
    rates = (LEARNING_RATE * mask * norms / np.sqrt(np.maximum(mask.sum(axis=1, keepdims=True), 1))).astype(f32)
    probabilities = (tree.counts / np.maximum(tree.counts.sum(axis=1, keepdims=True), 1e-300)).astype(f32)
    rows = np.flatnonzero(examples.weights)
    batch_count = max(MIN_BATCH_COUNT, len(rows) // MAX_BATCH_SIZE)
    step_count = effort * max(MIN_STEPS, MIN_EPOCHS * batch_count)
    first_moment, second_moment = np.zeros_like(local), np.zeros_like(local)
    for step in range(step_count):
        if step % batch_count == 0:
            random.shuffle(rows)
        planes, batch = _to_design_planes(local, mean, scale), rows[step % batch_count :: batch_count]
        gradients = compute_soft_loss(planes, tree.children, probabilities, examples, batch)[1]
        weight_decay = local[:, :-1] * (RIDGE / batch_count)
        gradients[:, :-1] = (gradients[:, :-1] - gradients[:, -1:] * mean) / scale + weight_decay
        gradients *= mask
        first_moment += 0.1 * (gradients - first_moment)
        second_moment += 0.01 * (gradients * gradients - second_moment)
        schedule = (1 - step / step_count) * (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        local -= schedule * rates * first_moment / (np.sqrt(second_moment) + 1e-6)
    planes = np.where(is_soft, _to_design_planes(local.astype(float), mean, scale), tree.planes)
    return replace(tree, planes=planes).recount_classes(examples)


def _compute_node_scaling(tree: PlaneTree, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return a mean and a scale by node and column, so that one learning rate suits every unit."""
    mean, scale = np.zeros_like(tree.planes[:, :-1], f32), np.ones_like(tree.planes[:, :-1], f32)
    for node, rows in tree.route_rows(examples):
        if tree.children[node, 0] and len(rows) > 1 and len(columns := np.flatnonzero(tree.planes[node, :-1])):
            sample = examples.matrix[rows[:: 1 + len(rows) // SCALE_SAMPLE_SIZE]]
            sample = winsorise(sample, examples.heavy_tails)[:, columns]
            mean[node, columns], std = sample.mean(axis=0), sample.std(axis=0)
            if std.max() > MIN_STD:
                scale[node, columns] = compute_balanced_scale(np.maximum(std, 0.1 * std.mean(), dtype=float))
    return mean, scale


def _to_design_planes(local: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    planes = local.copy()
    planes[:, :-1] /= scale
    planes[:, -1] -= np.einsum("ij,ij->i", planes[:, :-1], mean)
    return planes


def compute_soft_loss(
    planes: np.ndarray, children: Ints, probabilities: np.ndarray, examples: Examples, rows: Ints
) -> tuple[float, np.ndarray]:
    """Return the log loss of `rows` and its gradient by `planes`. `probabilities` is by leaf and class."""
    gradients = np.zeros_like(planes)
    buffers = np.empty((2, MAX_VISITED_NODES), np.int64), np.empty((3, MAX_VISITED_NODES), f32)
    data = examples.matrix, examples.labels, examples.weights, np.ascontiguousarray(rows)
    return _accumulate_gradients(*data, planes, children, probabilities, gradients, *buffers), gradients


@kernel
def _accumulate_gradients(
    matrix: np.ndarray,
    labels: Ints,
    weights: Floats,
    rows: Ints,
    planes: np.ndarray,
    children: Ints,
    probabilities: np.ndarray,
    gradients: np.ndarray,
    index_buffer: Ints,
    value_buffer: np.ndarray,
) -> float:
    """For each row, queue the leaves that it may reach and the branches where both children matter, parents first."""
    queue, first_child = index_buffer[0], index_buffer[1]
    path_probability, output, likelihood = value_buffer[0], value_buffer[1], value_buffer[2]
    loss, bias = 0.0, matrix.shape[1]
    for row in rows:
        queue[0], path_probability[0], length, i = 0, 1.0, 1, 0
        while i < length:
            node = np.uint64(queue[i])
            if children[node, 0] > 0:
                logit = planes[node, bias]
                for j in range(bias):
                    logit += planes[node, j] * matrix[row, j]
                p = logistic(logit) if abs(logit) < SATURATION_LOGIT else f32(logit > 0)
                if path_probability[i] * min(p, f32(1) - p) < MIN_PATH_PROBABILITY or length + 2 > MAX_VISITED_NODES:
                    queue[i] = children[node, np.uint64(logit > 0)]
                    continue
                output[i], first_child[i] = p, length
                queue[length], path_probability[length] = children[node, 0], path_probability[i] * (f32(1) - p)
                queue[length + 1], path_probability[length + 1] = children[node, 1], path_probability[i] * p
                length += 2
            i += 1
        for i in range(length - 1, -1, -1):
            if children[queue[i], 0] > 0:
                false = first_child[i]
                likelihood[i] = likelihood[false] + output[i] * (likelihood[false + 1] - likelihood[false])
            else:
                likelihood[i] = probabilities[queue[i], labels[row]]
        loss -= weights[row] * np.log(likelihood[0] + PROBABILITY_FLOOR)
        loss_slope = f32(-weights[row] / (likelihood[0] + PROBABILITY_FLOOR))
        for i in range(length):
            if children[queue[i], 0] > 0:
                node, difference = np.uint64(queue[i]), likelihood[first_child[i] + 1] - likelihood[first_child[i]]
                slope = loss_slope * path_probability[i] * output[i] * (f32(1) - output[i]) * difference
                gradients[node, bias] += slope
                for j in range(bias):
                    gradients[node, j] += slope * matrix[row, j]
    return loss
