"""The standardised matrix that trees are grown on, and the conversion of its planes to a model's terms."""

from dataclasses import dataclass, replace

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.features import CategoryFeature, NumberFeature
from tlc.support.arrays import Floats, Ints
from tlc.training.tree.builder import Examples
from tlc.training.tree.distinct_rows import FOLD_COUNT
from tlc.training.tree.robust import find_heavy_tails, winsorise, winsorise_if_heavy_tailed

SCALE_SAMPLE_SIZE = 4000
MIN_SPAN = 1e-303  # the inverse of a smaller scale could overflow
MAX_WEIGHT = 1e299  # the model file's limit, less a margin for rounding
MAX_Z_SCORE = 1e9  # keeps float32 squares finite
MAX_DISCRETE_LEVELS = 8  # a column with at most this many evenly spaced values is discrete
MAX_ONE_HOT_COLUMNS = 48  # a feature with more categories is target-encoded
MAX_WEIGHTED_CATEGORIES = 1000  # rarer categories get weight 0
MAX_TARGET_COMPONENTS = 8
TARGET_SMOOTHING = 10  # in rows


@dataclass(frozen=True)
class FeatureEncoding:
    """One feature's columns are `terms @ basis - offset`."""

    basis: Floats
    offset: Floats
    steps: Floats  # the spacing of each discrete column's values; 0 for other columns


@dataclass(frozen=True)
class Design:
    matrix: np.ndarray  # float32, of shape (rows, columns)
    encodings: tuple[FeatureEncoding, ...]
    steps: Floats  # as in `FeatureEncoding`
    components: Floats | None = None  # projects the encoded columns to `matrix`

    @classmethod
    def from_dataset(cls, dataset: Dataset, max_one_hot_columns: float = MAX_ONE_HOT_COLUMNS) -> Design:
        encodings, blocks = [], [np.empty((0, len(dataset.labels)), np.float32)]
        for feature, values in zip(dataset.features, dataset.rows.T, strict=True):
            if isinstance(feature, NumberFeature):
                encoding, columns = _encode_number(feature, values)
            else:
                encoding, columns = _encode_category(feature, values, dataset, max_one_hot_columns)
            encodings.append(encoding)
            blocks.append(columns.astype(np.float32))
        steps = np.concatenate([[], *(encoding.steps for encoding in encodings)])
        return cls(np.ascontiguousarray(np.concatenate(blocks).T), tuple(encodings), steps)

    def make_examples(self, dataset: Dataset) -> Examples:
        """`dataset` has the rows of `matrix`, and weights."""
        assert dataset.weights is not None
        heavy_tails = find_heavy_tails(self.matrix)
        heavy_tails = heavy_tails[self.steps[heavy_tails] == 0]
        return Examples(self.matrix, dataset.labels, dataset.weights, len(dataset.classes), heavy_tails)

    def reduce_dimensions(self, count: int, weights: Floats) -> Design:
        """Project the rows on their first `count` principal components."""
        clipped = winsorise(self.matrix, find_heavy_tails(self.matrix))
        scatter = np.atleast_2d(np.cov(clipped, rowvar=False, aweights=weights, bias=True))
        components = np.linalg.eigh(scatter)[1][:, ::-1][:, :count]
        matrix = self.matrix @ components.astype(np.float32)
        return replace(self, matrix=matrix, steps=np.zeros(matrix.shape[1]), components=components)

    def expand_components(self, planes: Floats) -> Floats:
        """Convert planes over `matrix` to planes over the encoded columns."""
        if self.components is None:
            return planes
        return np.column_stack([planes[:, :-1] @ self.components.T, planes[:, -1]])

    def to_term_planes(self, planes: Floats) -> Floats:
        """Convert planes over `matrix` to a weight for each of `list_terms(features)` and a bias."""
        normals = self.expand_components(planes)[:, :-1]
        gains = np.concatenate([[], *(np.abs(encoding.basis).max(axis=0) for encoding in self.encodings)])
        divisors = (np.abs(normals) * (gains / MAX_WEIGHT)).max(axis=1, initial=1)  # over 1 only for tiny features
        normals = normals / divisors[:, None]
        weights, bias, start = [], planes[:, -1] / divisors, 0
        for encoding in self.encodings:
            block = normals[:, start : start + len(encoding.offset)]
            weights.append(block @ encoding.basis.T)
            bias -= block @ encoding.offset
            start += len(encoding.offset)
        return np.column_stack([*weights, bias])

    def from_term_planes(self, planes: Floats) -> Floats:
        """Invert `to_term_planes`. The matrix must have a column for every term."""
        normals, bias, start = [], planes[:, -1].copy(), 0
        for encoding in self.encodings:
            block = planes[:, start : start + len(encoding.offset)]
            normals.append(np.linalg.solve(encoding.basis, block.T).T)
            bias += normals[-1] @ encoding.offset
            start += len(encoding.offset)
        return np.column_stack([*normals, bias])


def _encode_number(feature: NumberFeature, values: Floats) -> tuple[FeatureEncoding, Floats]:
    """A missing value is imputed with the median, and has an indicator column."""
    is_missing = np.isnan(values)
    values = feature.encode_values(values)
    median, scale = _estimate_median_and_scale(values[~is_missing], feature)
    with np.errstate(over="ignore"):
        column = np.where(is_missing, 0, np.clip(values / scale - median / scale, -MAX_Z_SCORE, MAX_Z_SCORE))
    step, offset = _find_level_spacing(column), median / scale
    if not feature.missing:
        return FeatureEncoding(np.array([[1 / scale]]), np.array([offset]), np.array([step])), column[None]
    encoding = FeatureEncoding(np.array([[1 / scale, 0], [offset, 2]]), np.array([offset, 0]), np.array([step, 2]))
    return encoding, np.stack([column, 2.0 * is_missing])


def _find_level_spacing(column: Floats) -> float:
    for values in (column[:: 1 + len(column) // 50], column):  # a small sample rejects continuous columns quickly
        if len(levels := np.unique(values)) > MAX_DISCRETE_LEVELS:
            return 0.0
    if len(levels) < 2 or np.ptp(levels) > (MAX_DISCRETE_LEVELS - 0.5) * (step := np.diff(levels).min()):
        return 0.0
    multiples = (levels - levels[0]) / step
    return float(step) if np.abs(multiples - np.rint(multiples)).max() < 1e-5 else 0.0


def _estimate_median_and_scale(values: Floats, feature: NumberFeature) -> tuple[float, float]:
    """The scale is a winsorised standard deviation."""
    sample = np.sort(values[:: 1 + len(values) // SCALE_SAMPLE_SIZE])
    min_value, max_value = feature.encode_values([feature.low, feature.high]).tolist()
    half_range = max_value / 2 - min_value / 2
    if not len(sample) or half_range < MIN_SPAN:
        return min_value, 1.0
    clipped = winsorise_if_heavy_tailed(sample)
    if clipped[0] > sample[0] or clipped[-1] < sample[-1]:
        sample, half_range = clipped, float(clipped[-1] / 2 - clipped[0] / 2)
    tail_size = (len(sample) + 80) // 100
    low, median, high = sample[[tail_size, len(sample) // 2, -1 - tail_size]].tolist()
    half_span = high / 2 - low / 2
    if half_span < MIN_SPAN or ((sample == low) | (sample == high)).all():
        return median, max(half_range, MIN_SPAN)
    return median, half_span * float(np.std(np.clip(sample, low, high) / half_span - median / half_span))


def _encode_category(
    feature: CategoryFeature, values: Floats, dataset: Dataset, max_one_hot_columns: float
) -> tuple[FeatureEncoding, Floats]:
    term_count, indices = len(feature.categories) + feature.missing, get_term_indices(feature, values)
    if term_count <= max_one_hot_columns:
        columns = np.float32(2) * (np.arange(term_count)[:, None] == indices)
        return FeatureEncoding(2 * np.eye(term_count), np.zeros(term_count), np.full(term_count, 2.0)), columns

    folds, fold_counts = (
        np.arange(len(values)) % FOLD_COUNT,
        np.zeros((FOLD_COUNT, term_count + 1, len(dataset.classes))),
    )
    np.add.at(fold_counts, (folds, indices, dataset.labels), 1 if dataset.weights is None else dataset.weights)
    total_counts, sizes = fold_counts.sum(axis=0), np.bincount(indices, minlength=term_count + 1)
    has_weight = sizes > max(1, int(np.sort(sizes)[::-1][MAX_WEIGHTED_CATEGORIES:].max(initial=0)) - 1)
    has_weight[term_count] = False

    def encode_targets(counts: np.ndarray) -> np.ndarray:
        totals = counts.sum(axis=1, keepdims=True)
        expected = totals * total_counts.sum(axis=0) / total_counts.sum()
        return has_weight[:, None] * (counts - expected) / (totals + TARGET_SMOOTHING)

    axes = np.linalg.svd(encode_targets(total_counts) * np.sqrt(sizes)[:, None], full_matrices=False)[2]
    axes = axes[: min(MAX_TARGET_COMPONENTS, len(dataset.classes) - 1)].T
    # Out-of-fold encoding, so that a row's own label does not leak.
    columns = np.stack([encode_targets(total_counts - counts) @ axes for counts in fold_counts])[folds, indices]
    scale, zeros = max(float(columns.std()), 1e-3) if columns.size else 1.0, np.zeros(axes.shape[1])
    return FeatureEncoding(encode_targets(total_counts)[:term_count] @ axes / scale, zeros, zeros), columns.T / scale


def get_term_indices(feature: CategoryFeature, values: Floats) -> Ints:
    """Return the index of the feature's term that is 1 in each row, or the term count for an unknown category."""
    count = len(feature.categories)
    return np.where(np.isnan(values), count, np.where(values < count, values, count + feature.missing)).astype(np.int64)
