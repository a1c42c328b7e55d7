"""Counting units: weights of -1, 0 and 1 on discrete columns.

Several thresholds on one count may separate the classes although no single one does, as in parity. Brent's objective
is the mean information gain per unit, so a count scores its best threshold or the mean of all, whichever is higher.
"""

import numpy as np

from tlc.support.arrays import Floats, Ints
from tlc.training.kernel import kernel
from tlc.training.tree.builder import HARD_GAIN
from tlc.training.tree.criterion import log_factorial
from tlc.training.tree.node_data import NodeData, Split

TERM_PENALTY = 1.3  # just under that of a real weight on a discrete column, so that a count wins a tie
MULTIPLE_THRESHOLD_PENALTY = 1.0
SEARCH_BUDGET = 60_000  # limits the number of starts in large nodes
MAX_SWEEPS = 6


def find_counting_split(
    data: NodeData, design_steps: Floats, normals: Floats, parent_plane: Floats | None, penalty_scale: float
) -> list[Split]:
    """Return the best count that a local search from `normals` finds, over the design matrix, if it splits the rows."""
    steps = design_steps[data.indices] / data.scale
    values = np.rint((data.columns - data.columns.min(axis=1, keepdims=True)) / steps[:, None]).astype(np.int32)
    sums = np.empty(len(data.labels), np.int32)
    histogram = np.zeros((2 * int(values.max(axis=1).sum()) + 3, len(data.totals)))

    def search_signs(signs: np.ndarray, term_penalty: float, sweeps: int) -> float:
        penalties = penalty_scale * term_penalty, penalty_scale * MULTIPLE_THRESHOLD_PENALTY
        return _search_signs(values, data.labels, data.weights, data.totals, signs, *penalties, sweeps, sums, histogram)

    normals = normals * steps
    largest = np.abs(normals).max(axis=1, keepdims=True)
    rounded = np.concatenate([np.sign(normals) * (np.abs(normals) > cutoff * largest) for cutoff in (0, 0.4, 1)])
    starts = sorted(np.unique(rounded.astype(np.int32), axis=0), key=lambda row: -search_signs(row, TERM_PENALTY, 0))
    start_count = 1 + SEARCH_BUDGET // (len(steps) * (len(sums) + 40 * len(data.totals)))
    results = [(search_signs(signs, TERM_PENALTY, MAX_SWEEPS), signs) for signs in starts[:start_count]]
    if parent_plane is not None:
        inherited = (parent_plane[:-1] * design_steps)[data.indices] / HARD_GAIN
        signs = np.rint(np.clip(inherited, -1, 1)).astype(np.int32)
        if np.allclose(inherited, signs):  # the parent's count is reused without a penalty
            results.append((search_signs(signs, 0.0, 0), signs))
    score, signs = max(results, key=lambda result: result[0])
    split = data.find_best_split((signs / steps)[None])
    return [Split(score, data.to_design_plane(split.plane * HARD_GAIN))] if split.gain >= 0 else []


@kernel
def _search_signs(
    values: np.ndarray,
    labels: Ints,
    weights: np.ndarray,
    totals: Floats,
    signs: np.ndarray,
    term_penalty: float,
    threshold_penalty: float,
    sweeps: int,
    sums: np.ndarray,
    histogram: Floats,
) -> float:
    """Improve `signs` in place by coordinate ascent, and return their score. `sums` and `histogram` are buffers."""
    term_count = 0
    for i in range(len(sums)):
        sums[i] = len(histogram) // 2
    for j in range(len(signs)):
        term_count += signs[j] != 0
        for i in range(len(sums)):
            sums[i] += signs[j] * values[j, i]
    cumulative, before_run = np.empty(len(totals)), np.empty(len(totals))
    best_score, last_change, sweep_length = -1e30, 0, 3 * len(signs)
    for trial in range(1 + sweeps * sweep_length):  # trial 0 scores the initial signs
        j = (trial - 1) // 3 % len(signs)
        change = trial % 3 - 1 - signs[j] if trial else 0
        if trial > last_change + sweep_length:
            break
        if trial and not change:
            continue
        low, high = len(histogram), 0
        for i in range(len(sums)):
            level = sums[i] + change * values[j, i]
            histogram[np.uint64(level), np.uint64(labels[i])] += weights[i]
            low, high = min(low, level), max(high, level)
        new_term_count = term_count + (signs[j] + change != 0) - (signs[j] != 0)
        score = _score_histogram(histogram, low, high, totals, threshold_penalty, cumulative, before_run)
        score -= term_penalty * new_term_count
        if score > best_score + 1e-6:
            best_score, last_change, term_count = score, trial, new_term_count
            signs[j] += change
            for i in range(len(sums)):
                sums[i] += change * values[j, i]
    return best_score


@kernel
def _score_histogram(
    histogram: Floats, low: int, high: int, totals: Floats, penalty: float, cumulative: Floats, before_run: Floats
) -> float:
    """Score and clear `histogram`, which is by level and class. A run is a range of levels with one majority class."""
    for k in range(len(totals)):
        cumulative[k], before_run[k] = 0.0, 0.0
    zeros = histogram[0]  # no row has level 0
    entropy = _compute_entropy(totals, zeros)
    best_gain, run_entropy, threshold_count, previous_majority = 0.0, 0.0, 0, -1
    for level in range(low, high + 1):
        majority = 0
        for k in range(len(totals)):
            if histogram[level, k] > histogram[level, majority]:
                majority = k
        if histogram[level, majority] == 0:
            continue
        if previous_majority >= 0:
            if majority != previous_majority:
                threshold_count += 1
                run_entropy += _compute_entropy(cumulative, before_run)
                for k in range(len(totals)):
                    before_run[k] = cumulative[k]
            gain = entropy - _compute_entropy(totals, cumulative) - _compute_entropy(cumulative, zeros)
            best_gain = max(best_gain, gain)
        previous_majority = majority
        for k in range(len(totals)):
            cumulative[k] += histogram[level, k]
            histogram[level, k] = 0.0
    if threshold_count > 1:
        total_gain = entropy - run_entropy - _compute_entropy(totals, before_run)
        best_gain = max(best_gain, total_gain / threshold_count - penalty)
    return best_gain


@kernel
def _compute_entropy(counts: Floats, excluded: Floats) -> float:
    """Return Brent's entropy of the class counts `counts - excluded`."""
    total, entropy = 0.0, 0.0
    for k in range(len(counts)):
        total += counts[k] - excluded[k]
        entropy -= log_factorial(counts[k] - excluded[k])
    return entropy + log_factorial(total)
