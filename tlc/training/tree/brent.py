"""Brent's node learner: the best normal from his heuristics, optionally improved by gradient ascent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Floats
from tlc.training.options import TrainOptions
from tlc.training.tree.builder import Examples, Node
from tlc.training.tree.continuous import run_ascent
from tlc.training.tree.node_data import NodeData, normalise_vectors

RANDOM_NORMAL_COUNT = 20
LAMBDA_SCHEDULE = (1.0, 2.0, 4.0, 8.0, 16.0)  # λ is the inverse temperature of the continuous criterion
RIDGE = 1e-3  # keeps the within-class scatter positive definite
CHUNK_ELEMENTS = 1 << 22


class AscentConfig(NamedTuple):
    """The parameters of `run_ascent`. The defaults run to convergence, as the paper advises."""

    is_conjugate: bool = True
    max_steps: int = 500
    min_gain: float = 1e-4
    slope_tolerance: float = 0.01


@dataclass(frozen=True)
class BrentLearner:
    options: TrainOptions
    random: np.random.Generator

    def __call__(self, examples: Examples, node: Node) -> Floats | None:
        data = NodeData.from_node(examples, node)
        if not len(data.indices):
            return None
        splits = [data.find_best_split()] if "U" in self.options.heuristics else []
        normals, size = self._generate_normals(data), 1 + CHUNK_ELEMENTS // len(data.labels)
        splits += [data.find_best_split(normals[start : start + size]) for start in range(0, len(normals), size)]
        best = max(splits, key=lambda split: split.gain)
        if best.gain < 0:
            return None
        if self.options.method != "discrete":
            plane = best.plane.copy()
            for inverse_temperature in LAMBDA_SCHEDULE:
                maximise_criterion(data, plane, inverse_temperature, AscentConfig(self.options.method == "cg"))
            if (optimised := data.find_best_split(plane[None, :-1])).gain > best.gain + 1e-6:
                best = optimised
        return data.to_design_plane(best.plane)

    def _generate_normals(self, data: NodeData) -> Floats:
        """Apply heuristics C and R. Whitening by L maps a normal v to the raw normal inverse(L)' v."""
        size = len(data.indices)
        inverse = np.eye(size)
        if self.options.whiten:
            inverse = np.linalg.inv(np.linalg.cholesky(data.compute_within_scatter() + RIDGE * np.diag(data.std**2)))
        normals = [np.empty((0, size))]
        if "C" in self.options.heuristics:
            first, second = np.triu_indices(len(data.totals), 1)
            centroids = data.centroids @ inverse.T
            normals.append(centroids[first] - centroids[second])
        if "R" in self.options.heuristics:
            normals.append(self.random.standard_normal((RANDOM_NORMAL_COUNT, size)))
        return normalise_vectors(np.concatenate(normals) @ inverse)


def maximise_criterion(data: NodeData, plane: Floats, inverse_temperature: float, config: AscentConfig) -> float:
    """Optimise `plane` in place, and return the continuous criterion at the result."""
    restart_interval = len(plane) + 1 if config.is_conjugate else 1
    arrays = data.columns, data.weights, data.class_starts, data.totals
    return run_ascent(*arrays, plane, inverse_temperature, restart_interval, *config[1:])
