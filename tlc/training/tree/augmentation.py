"""Synthetic rows near the training rows, which keep coarse units from overfitting."""

from dataclasses import replace

import numpy as np

from tlc.training.tree.builder import Examples, PlaneTree
from tlc.training.tree.integer_design import IntegerDesign, IntegerExamples

COPIES_PER_ROW = 2.5  # of each kind
MAX_COPY_COUNT, MAX_COPY_VALUES = 18_000, 1 << 22
NOISE_SCALE = 0.42  # times the difference of two rows of the same leaf and class
MAX_NOISY_GROUP_SIZE = 500  # a larger group needs less smoothing, so its labelled copies get less noise
# So do those of a more accurate teacher, since they would cross its sharp boundaries.
MIN_NOISY_ERROR_RATE, MIN_NOISY_ERRORS = 0.01, 20
CROSSOVER_PROBABILITY = 0.35


def augment_examples(
    design: IntegerDesign, examples: IntegerExamples, teacher: PlaneTree, error_rate: float, random: np.random.Generator
) -> tuple[IntegerExamples, IntegerExamples]:
    """Return `examples` with noisy copies that keep their labels, and that with copies which `teacher` labels too.

    In the latter copies, discrete features are also drawn from similar rows. `teacher` has planes over the codes.
    """
    matrix, rows = examples.matrix, np.flatnonzero(examples.weights)
    keys = (teacher.find_leaves(examples.to_linear()) * examples.class_count + examples.labels)[rows]
    rows, keys = rows[np.argsort(keys, kind="stable")], np.sort(keys)
    count = min(int(COPIES_PER_ROW * len(rows)), MAX_COPY_COUNT, MAX_COPY_VALUES // max(matrix.shape[1], 1))
    ranks = np.resize(random.permutation(len(rows)), 2 * count)
    starts, ends = np.searchsorted(keys, keys)[ranks], np.searchsorted(keys, keys, "right")[ranks]
    first, second = (matrix[rows[random.integers(starts, ends)]] for _ in range(2))
    scales = NOISE_SCALE * np.sqrt(np.minimum(MAX_NOISY_GROUP_SIZE / (ends - starts), 1))
    scales *= min(error_rate / MIN_NOISY_ERROR_RATE, error_rate * float(examples.weights.sum()) / MIN_NOISY_ERRORS, 1)
    scales[count:] = NOISE_SCALE
    noise = np.floor(scales[:, None] * (first - second) + random.random(first.shape)) * design.is_continuous
    copies = np.clip(matrix[rows[ranks]] + noise, matrix.min(axis=0), matrix.max(axis=0))
    is_swapped = random.random((count, len(design.dataset.features))) < CROSSOVER_PROBABILITY
    is_swapped = is_swapped[:, [column.feature for column in design.columns]] & ~design.is_continuous
    np.copyto(copies[count:], first[count:], where=is_swapped)

    sources, start = np.append(rows, rows[ranks]), len(rows) + count
    matrix, labels = np.concatenate([matrix[rows], copies]), examples.labels[sources]
    unlabelled = Examples(matrix[start:], labels[start:], np.ones(count), examples.class_count)
    labels[start:] = teacher.counts.argmax(axis=1)[teacher.find_leaves(unlabelled)]

    def select_rows(end: int) -> IntegerExamples:
        weights = examples.weights[sources[:end]]
        weights *= examples.weights.sum() / weights.sum()
        return replace(examples, matrix=matrix[:end], labels=labels[:end], weights=weights)

    return select_rows(start), select_rows(len(sources))
