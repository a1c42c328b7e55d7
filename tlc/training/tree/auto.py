"""The default node learner: Brent's criterion with a ridge penalty, less a penalty in nats for each weight.

The candidates at a node are an axis-aligned split, an oblique plane and a counting unit. An oblique plane is scaled
so that its sum is a logit, as `fine_tune_soft_tree` expects.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Bools, Floats, Ints
from tlc.training.kernel import kernel
from tlc.training.options import TrainOptions
from tlc.training.tree.brent import AscentConfig, maximise_criterion
from tlc.training.tree.builder import HARD_GAIN, Examples, Node
from tlc.training.tree.counting import find_counting_split
from tlc.training.tree.integer_rounding import fix_weight
from tlc.training.tree.node_data import NodeData, Split, normalise_vectors

MAX_ROWS, MAX_COLUMNS = 2000, 64  # per node
MAX_PAIRED_CLASSES = 5
SHRINKAGE = 0.3  # added to the diagonal of the within-class scatter
START_COUNT = 2
RANDOM_START_COUNT = 4  # with discrete columns, since the class centroids of a Boolean function often coincide
LAMBDA_SCHEDULE = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
ASCENT_CONFIG = AscentConfig(max_steps=12, min_gain=1e-3, slope_tolerance=0.5)
RIDGE = 0.3  # times half the squared norm of the weights
TERM_PENALTY = 0.3
DISCRETE_TERM_PENALTY = 1.4  # higher, since a weight on a discrete column easily isolates a few noisy rows
MIN_SALIENCY_RATIO = 2 / 3  # of a weight's contribution to the continuous criterion to its penalty


class SoftPlane(NamedTuple):
    objective: float
    plane: Floats
    inverse_temperature: float


@dataclass(frozen=True)
class AutoLearner:
    options: TrainOptions
    random: np.random.Generator
    steps: Floats  # `Design.steps`
    is_truth_table: bool  # then overfitting is impossible, and penalties only break ties

    def __call__(self, examples: Examples, node: Node) -> Floats | None:
        data = NodeData.from_node(examples, node, MAX_ROWS)
        if not len(data.indices):
            return None
        if len(data.indices) > MAX_COLUMNS:
            data = data.select_columns(_select_top_columns(data))
        data = data.balance_columns()
        axis, penalty_scale = data.find_best_split(), 0.01 if self.is_truth_table else 1.0
        candidates = [Split(axis.gain - penalty_scale * TERM_PENALTY, data.to_design_plane(axis.plane * HARD_GAIN))]
        if len(data.indices) > 1:
            discrete = np.flatnonzero(self.steps[data.indices])
            starts = self._generate_starts(data, axis, RANDOM_START_COUNT if len(discrete) > 1 else 0)
            soft_planes = [_anneal_plane(data, start) for start in starts]
            penalties = penalty_scale * np.where(self.steps[data.indices], DISCRETE_TERM_PENALTY, TERM_PENALTY)
            candidates += _make_sparse_split(data, max(soft_planes, key=lambda soft: soft.objective), penalties)
            if len(discrete) > 1:
                normals = np.array([soft.plane[discrete] for soft in soft_planes])
                data = data.select_columns(discrete)
                candidates += find_counting_split(data, self.steps, normals, node.parent_plane, penalty_scale)
        return max(candidates, key=lambda split: split.gain).plane

    def _generate_starts(self, data: NodeData, axis: Split, random_count: int) -> list[Floats]:
        heuristics, size = self.options.heuristics, len(data.indices)
        splits = [axis] if "U" in heuristics else []
        if "C" in heuristics:
            normals = _compute_centroid_normals(data, self.options.whiten)
            gains, thresholds = data.find_thresholds(normals)
            splits += map(Split, gains.tolist(), np.column_stack([normals, -thresholds]), strict=True)
        best = sorted((split for split in splits if split.gain >= 0), key=lambda split: -split.gain)[:START_COUNT]
        random_normals = self.random.standard_normal((max(random_count if "R" in heuristics else 0, not best), size))
        return [split.plane for split in best] + [np.append(normal, 0) for normal in normalise_vectors(random_normals)]


def _select_top_columns(data: NodeData) -> Ints:
    """Return the columns with the highest ratio of between-class variance to total variance."""
    variance = data.std**2
    ratios = data.totals @ data.centroids**2 / (variance + 0.1 * np.median(variance))
    return np.sort(np.argsort(-ratios, kind="stable")[:MAX_COLUMNS])


def _compute_centroid_normals(data: NodeData, whiten: bool) -> Floats:
    """Return the two leading discriminant directions, and heuristic C for each pair of the largest classes."""
    normals: np.ndarray = data.centroids
    if whiten:
        scatter = data.compute_within_scatter()
        scatter.flat[:: len(scatter) + 1] += SHRINKAGE
        normals = np.linalg.solve(scatter, normals.T).T
    if len(normals) == 2:
        return normalise_vectors(normals[:1] - normals[1:])
    largest = np.argsort(-data.totals, kind="stable")[:MAX_COLUMNS]
    normals, root = normals[largest], np.sqrt(data.totals[largest])
    loadings = np.linalg.eigh(normals @ data.centroids[largest].T * root * root[:, None])[1][:, -2:].T * root
    pairs = [normals[i + 1 : MAX_PAIRED_CLASSES] - normals[i] for i in range(min(MAX_PAIRED_CLASSES, len(normals)) - 1)]
    return normalise_vectors(np.concatenate([loadings @ normals, *pairs]))


def _anneal_plane(data: NodeData, plane: Floats) -> SoftPlane:
    """Raise λ while the criterion gains more than the ridge penalty grows."""
    best = SoftPlane(-np.inf, plane, 0.0)
    for inverse_temperature in LAMBDA_SCHEDULE:
        plane, penalty = best.plane.copy(), RIDGE * (2 * inverse_temperature) ** 2 / 2
        objective = maximise_criterion(data, plane, inverse_temperature, ASCENT_CONFIG) - penalty
        if objective < best.objective:
            break
        best = SoftPlane(objective, plane, inverse_temperature)
    return best


def _make_sparse_split(data: NodeData, soft: SoftPlane, penalties: Floats) -> list[Split]:
    """Return the plane without its low-saliency weights, over the design matrix; nothing if under two remain."""
    scale = 2 * soft.inverse_temperature
    plane = soft.plane * scale
    sums = plane[:-1].astype(np.float32) @ data.columns + np.float32(plane[-1])
    row_factors = np.sqrt(data.weights) / (2 * np.cosh(np.minimum(np.abs(sums), 40) / 2))
    weighted = np.concatenate([data.columns * row_factors, row_factors[None]])
    hessian = (weighted @ weighted.T).astype(float)  # of a logistic regression
    hessian.flat[:: len(hessian) + 1] = hessian.diagonal() * 1.0001 + RIDGE
    _prune_weights(np.linalg.inv(hessian), plane, np.ones(len(plane), bool), MIN_SALIENCY_RATIO * penalties)
    nonzero = np.flatnonzero(plane[:-1])
    if len(nonzero) < 2:
        return []
    plane = plane[np.append(nonzero, -1)] / np.linalg.norm(plane[:-1])
    if len(nonzero) < len(data.indices):
        data = data.select_columns(nonzero)
        maximise_criterion(data, plane, soft.inverse_temperature, ASCENT_CONFIG)
    split = data.find_best_split(plane[None, :-1])
    return [Split(split.gain - float(penalties[nonzero].sum()), data.to_design_plane(split.plane * scale))]


@kernel
def _prune_weights(inverse_hessian: Floats, plane: Floats, is_free: Bools, penalties: Floats) -> None:
    """Zero the least salient weight in place, and adjust the rest, while its saliency is under its penalty."""
    while True:
        index, min_ratio = -1, 1.0
        for j in range(len(penalties)):
            ratio = plane[j] ** 2 / (2 * inverse_hessian[j, j] * penalties[j])
            if is_free[j] and ratio < min_ratio:
                index, min_ratio = j, ratio
        if index < 0:
            return
        fix_weight(plane, inverse_hessian, is_free, index, 0.0)
