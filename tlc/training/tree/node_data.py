"""One node's rows in column-major order, for the search for its plane."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Floats, Ints
from tlc.training.kernel import kernel
from tlc.training.tree.builder import Examples, Node
from tlc.training.tree.criterion import fill_best_thresholds
from tlc.training.tree.robust import winsorise

MIN_STD = 1e-12  # a column with a smaller standard deviation counts as constant: its square underflows float32


class Split(NamedTuple):
    gain: float  # information gain in nats; negative if no threshold separates the rows
    plane: Floats


@dataclass(frozen=True)
class NodeData:
    """The non-constant columns, centred, and the classes that are present, renumbered from 0."""

    columns: np.ndarray  # float32, of shape (columns, rows), with outliers clipped
    weights: np.ndarray  # float32
    labels: Ints
    class_starts: Ints  # class k occupies class_starts[k]:class_starts[k + 1]
    totals: Floats  # by class
    centroids: Floats  # by class
    indices: Ints  # of the columns in the design matrix; `columns` is (design matrix - mean) / scale
    mean: Floats
    scale: Floats
    std: Floats  # of `columns`
    design_width: int
    unclipped: np.ndarray | None = None  # `columns` with their outliers, if the design matrix has any

    @classmethod
    def from_node(cls, examples: Examples, node: Node, max_rows: int | None = None) -> NodeData:
        """Above `max_rows` rows, the larger classes are subsampled and reweighted."""
        rows, classes = node.rows, np.flatnonzero(node.counts)
        totals = node.counts[classes]
        starts = np.append(np.searchsorted(examples.labels[rows], classes), len(rows))
        sizes = starts[1:] - starts[:-1]
        if max_rows and len(rows) > max_rows:
            sizes = np.minimum(sizes, np.maximum(sizes * max_rows // len(rows), max_rows // (4 * len(sizes)) + 1))
            rows = np.concatenate([rows[start : start + size] for start, size in zip(starts, sizes, strict=False)])
            starts = np.append(0, np.cumsum(sizes))
        labels, weights = np.repeat(np.arange(len(sizes)), sizes), examples.weights[rows]
        weights = (weights * (totals / np.add.reduceat(weights, starts[:-1]))[labels]).astype(np.float32)
        width = examples.matrix.shape[1]
        columns, centroids = np.empty((width, len(rows)), np.float32), np.empty((len(sizes), width))
        mean, std = np.empty(width), np.empty(width)
        matrix, raw = examples.matrix, None
        if len(examples.heavy_tails):
            raw = matrix[rows]
            matrix, rows = winsorise(raw, examples.heavy_tails), np.arange(len(rows))
        _gather_columns(matrix, rows, weights, starts, totals, columns, centroids, mean, std)
        unclipped = None if raw is None else np.ascontiguousarray((raw - mean.astype(np.float32)).T)
        indices, scale = np.arange(width), np.ones(width)
        data = cls(columns, weights, labels, starts, totals, centroids, indices, mean, scale, std, width, unclipped)
        return data if (is_varying := std > MIN_STD).all() else data.select_columns(np.flatnonzero(is_varying))

    @property
    def exact_columns(self) -> np.ndarray:
        """The values that units compare. Thresholds are fitted on these, and normals on `columns`."""
        return self.columns if self.unclipped is None else self.unclipped

    def select_columns(self, selected: Ints) -> NodeData:
        by_column = {name: getattr(self, name)[selected] for name in ("columns", "indices", "mean", "scale", "std")}
        unclipped = None if self.unclipped is None else self.unclipped[selected]
        return replace(self, centroids=self.centroids[:, selected], unclipped=unclipped, **by_column)

    def balance_columns(self) -> NodeData:
        scale = compute_balanced_scale(self.std)
        factors = (1 / scale).astype(np.float32)[:, None]
        return replace(
            self,
            columns=self.columns * factors,
            unclipped=None if self.unclipped is None else self.unclipped * factors,
            centroids=self.centroids / scale,
            scale=self.scale * scale,
            std=self.std / scale,
        )

    def compute_within_scatter(self) -> Floats:
        """Return the pooled covariance of the classes."""
        deviations = self.columns - self.centroids.T.astype(np.float32).repeat(np.diff(self.class_starts), axis=1)
        deviations *= np.sqrt(self.weights)
        return (deviations @ deviations.T) / self.totals.sum()

    def find_thresholds(self, normals: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the best information gain and its threshold along each of `normals`, by default each axis."""
        values = self.exact_columns if normals is None else normals.astype(np.float32) @ self.exact_columns
        # Sums within their rounding error count as equal.
        min_gaps = np.zeros(len(values)) if normals is None else 2e-5 * (np.abs(normals) @ self.std)
        gains, thresholds, order = np.empty(len(values)), np.empty(len(values)), values.argsort(axis=1)
        fill_best_thresholds(values, order, self.labels, self.weights, self.totals, min_gaps, gains, thresholds)
        return gains, thresholds

    def find_best_split(self, normals: Floats | None = None) -> Split:
        gains, thresholds = self.find_thresholds(normals)
        best = gains.argmax()
        normal = np.arange(len(self.indices)) == best if normals is None else normals[best]
        return Split(gains[best], np.append(normal, -thresholds[best]))

    def to_design_plane(self, plane: Floats) -> Floats:
        """Convert a plane over `columns` to one over the design matrix."""
        normal, result = plane[:-1] / self.scale, np.zeros(self.design_width + 1)
        result[self.indices], result[-1] = normal, plane[-1] - normal @ self.mean
        return result


def compute_balanced_scale(std: Floats) -> Floats:
    """Return divisors that give a mean variance of 1: the geometric mean of a common scale and standardisation."""
    return np.sqrt(std * std.mean())


def normalise_vectors(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-300)


@kernel
def _gather_columns(
    matrix: np.ndarray,
    rows: Ints,
    weights: np.ndarray,
    starts: Ints,
    totals: Floats,
    columns: np.ndarray,
    centroids: Floats,
    mean: Floats,
    std: Floats,
) -> None:
    """Transpose `matrix[rows]` into `columns` and centre it. Fill `centroids`, `mean` and `std`."""
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(row)):
            columns[j, i] = row[j]
    total = 0.0
    for count in totals:
        total += count
    for j in range(len(columns)):
        column, first = columns[j], np.float64(columns[j, 0])
        shift = 0.0  # relative to the first value, so that a constant column centres to exactly 0
        for k in range(len(totals)):
            values, class_weights, moment = column[starts[k] : starts[k + 1]], weights[starts[k] : starts[k + 1]], 0.0
            for i in range(len(values)):
                moment += class_weights[i] * (values[i] - first)
            centroids[k, j] = moment / totals[k]
            shift += moment / total
        column_mean, square_sum = np.float32(first + shift), 0.0
        for i in range(len(column)):
            column[i] -= column_mean
            square_sum += np.float64(weights[i]) * column[i] * column[i]
        for k in range(len(totals)):
            centroids[k, j] -= shift
        mean[j], std[j] = column_mean, np.sqrt(square_sum / total)
