"""Integer units, their LUT cost, and a local search for the unit that maximises a linear objective.

An integer unit is a sum of terms `trunc(factor * code)`, with each factor plus or minus a power of two, so a term with
a small factor reads only the high bits of its code. Its array is `[bias, term count, column, factor, column, ...]`.

The search maximises the sum of `gains` over the rows where the unit is active, minus `penalty` per LUT.
"""

import math
from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Floats, Ints
from tlc.support.fpga import LUT_INPUTS
from tlc.training.kernel import kernel
from tlc.training.tree.continuous import dot, f32

MAX_TERMS = 64
UNIT_SIZE = 2 + 2 * MAX_TERMS
BIAS, TERM_COUNT = 0, 1
MAX_FACTOR = 1024
BIN_COUNT = 1024  # thresholds are searched in a window of this many sums
GATE_LUTS = 0.8  # per unit, in the AND and OR layers, which absorb a narrow comparator
MAX_TERM_PENALTY, MAX_LUTS_PER_TERM = 0.08, 20
CANDIDATE_COLUMN_COUNT = 4  # tried as a new term
QUANTILE_SAMPLE_SIZE = 24
NO_SCORE = -1e300


class SearchData(NamedTuple):
    """A sample of one node's rows."""

    codes: Floats  # of shape (columns, rows)
    z_scores: np.ndarray  # float32, clipped, with a last row of ones
    medians: Floats
    scales: Floats  # robust standard deviations; 0 for a constant column
    bits: Floats  # the width of each column's code
    gains: Floats
    penalty: float


def get_columns(unit: Floats) -> Floats:
    """Return a view of the unit's column indices."""
    return unit[2 : 2 + 2 * int(unit[TERM_COUNT]) : 2]


def get_terms(unit: Floats) -> list[tuple[int, float]]:
    """Return each term's column and factor."""
    return list(zip(get_columns(unit).astype(int).tolist(), unit[3::2].tolist(), strict=False))


@kernel
def estimate_luts(unit: Floats, bits: Floats) -> float:
    """Estimate the unit's xc7 LUTs, with its share of the gates. An adder takes about one LUT per input bit."""
    width = 0.0
    for index in range(2, 2 + 2 * int(unit[TERM_COUNT]), 2):
        width += max(bits[int(unit[index])] + min(math.log2(abs(unit[index + 1])), 0), 0.5)
    if unit[TERM_COUNT] <= 1:
        return GATE_LUTS + 0.2 * max(width - 4, 0)
    return GATE_LUTS + (0.4 + 0.1 * width if width <= LUT_INPUTS else width - 3 + 0.2 * unit[TERM_COUNT])


@kernel
def compute_penalty(unit: Floats, bits: Floats, lut_penalty: float) -> float:
    """Return the unit's cost in training errors. Each term also adds a risk of overfitting, unless the fit is exact."""
    term_penalty = min(MAX_TERM_PENALTY, MAX_LUTS_PER_TERM * lut_penalty)
    return float(lut_penalty * estimate_luts(unit, bits) + term_penalty * unit[TERM_COUNT])


@kernel
def gather_columns(matrix: Floats, rows: Ints, columns: Ints, data: SearchData) -> None:
    """Fill the first four arrays of `data` from `matrix`."""
    for i in range(len(rows)):
        for j in range(len(columns)):
            data.codes[j, i] = matrix[rows[i], columns[j]]
    size = min(len(rows), QUANTILE_SAMPLE_SIZE)
    sample = np.empty(size)
    for j in range(len(columns)):
        codes = data.codes[j]
        for i in range(size):  # insertion sort
            code, rank = codes[i * len(rows) // size], i
            while rank and sample[rank - 1] > code:
                sample[rank], rank = sample[rank - 1], rank - 1
            sample[rank] = code
        median, scale = sample[size // 2], (sample[size - 1 - size // 6] - sample[size // 6]) / 2
        if scale == 0:  # a sparse column
            total, count = 0.0, 0
            for code in codes:
                total, count = total + abs(code - median), count + (code != median)
            scale = total / max(count, 1) / 2
        data.medians[j], data.scales[j], inverse = median, scale, 1 / scale if scale else 0.0
        for i in range(len(rows)):
            data.z_scores[j, i] = min(max((codes[i] - median) * inverse, -3), 3)


@kernel
def copy_unit(source: Floats, target: Floats) -> None:
    for index in range(2 + 2 * int(source[TERM_COUNT])):
        target[index] = source[index]


@kernel
def append_term(unit: Floats, column: int, factor: float) -> None:
    index = 2 + 2 * int(unit[TERM_COUNT])
    unit[index], unit[index + 1] = column, factor
    unit[TERM_COUNT] += 1


@kernel
def _scale_factors(unit: Floats, multiplier: float) -> None:
    for index in range(3, 3 + 2 * int(unit[TERM_COUNT]), 2):
        unit[index] = min(max(unit[index] * multiplier, -MAX_FACTOR), MAX_FACTOR)


@kernel
def fill_sums(codes: Floats, unit: Floats, sums: Floats) -> None:
    """Compute each row's sum without the bias."""
    for i in range(len(sums)):
        sums[i] = 0
    for index in range(2, 2 + 2 * int(unit[TERM_COUNT]), 2):
        column, factor = codes[int(unit[index])], unit[index + 1]
        for i in range(len(sums)):
            sums[i] += np.trunc(factor * column[i])


@kernel
def try_candidate(
    data: SearchData, candidate: Floats, sums: Floats, centre: float, histogram: Floats, best: Floats, best_score: float
) -> float:
    """Fit `candidate`'s bias near the sum `centre`, copy it to `best` if it is better, and return the higher score."""
    offset, gains, low, high = centre - BIN_COUNT // 2, data.gains, BIN_COUNT, 0
    for i in range(len(sums)):
        level = int(min(max(sums[i] - offset, 0), BIN_COUNT - 1))
        histogram[np.uint64(level)] += gains[i]
        low, high = min(low, level), max(high, level)
    gain, best_gain, first, last = 0.0, NO_SCORE, high, high
    for level in range(high, low, -1):
        gain += histogram[level]
        if gain > best_gain:
            best_gain, first, last = gain, level, level
        elif histogram[level] == 0 and last == level + 1:
            last = level
        histogram[level] = 0
    histogram[low] = 0
    score = best_gain - compute_penalty(candidate, data.bits, data.penalty)
    if score <= best_score:
        return best_score
    candidate[BIAS] = 1 - offset - (first + last) // 2  # the midpoint of the gap
    copy_unit(candidate, best)
    return float(score)


@kernel
def find_axis_unit(data: SearchData, unit: Floats) -> None:
    """Replace `unit` by the best unit of one term, if any column varies."""
    sums, histogram, candidate = np.empty(len(data.gains)), np.zeros(BIN_COUNT), np.zeros(UNIT_SIZE)
    score = NO_SCORE
    for j in range(len(data.codes)):
        span = 0.0
        for code in data.codes[j]:
            span = max(span, abs(code - data.medians[j]))
        shift = math.floor(math.log2(span)) if span else 0
        while span:  # a heavy-tailed column needs several resolutions
            shift = max(shift - 4, 0)
            for factor in (0.5**shift, -(0.5**shift)):
                candidate[TERM_COUNT] = 0
                append_term(candidate, j, factor)
                fill_sums(data.codes, candidate, sums)
                centre = np.trunc(factor * data.medians[j])
                score = try_candidate(data, candidate, sums, centre, histogram, unit, score)
            if not shift or 2.0**shift < data.scales[j] / 2:
                break


@kernel
def compute_sum_scale(data: SearchData, unit: Floats) -> float:
    """Return the standard deviation of the unit's sum, for uncorrelated columns."""
    variance = 0.1
    for index in range(2, 2 + 2 * int(unit[TERM_COUNT]), 2):
        variance += (data.scales[int(unit[index])] * unit[index + 1]) ** 2
    return math.sqrt(variance)


@kernel
def improve_unit(data: SearchData, unit: Floats, max_sweeps: int) -> None:
    """Hill climbing in place: scale all terms, scale or remove one term, or add one."""
    sums, histogram, candidate = np.empty(len(data.gains)), np.zeros(BIN_COUNT), np.zeros(UNIT_SIZE)
    fill_sums(data.codes, unit, sums)
    score, pivot = -compute_penalty(unit, data.bits, data.penalty), 0  # the pivot is the row nearest to the boundary
    for i in range(len(sums)):
        score += data.gains[i] * (sums[i] + unit[BIAS] > 0)
        pivot = i if abs(sums[i] + unit[BIAS]) < abs(sums[pivot] + unit[BIAS]) else pivot
    for _ in range(max_sweeps):
        previous_score, move = score, 0
        while move < 5 + 3 * unit[TERM_COUNT] * (unit[TERM_COUNT] > 1):
            copy_unit(unit, candidate)
            index, last = 2 + 2 * ((move - 5) // 3), 2 * int(unit[TERM_COUNT])
            if move < 5:
                _scale_factors(candidate, (1.0, 0.25, 0.5, 2.0, 4.0)[move])
            elif move % 3 == 2:
                candidate[index], candidate[index + 1] = candidate[last], candidate[last + 1]
                candidate[TERM_COUNT] -= 1
            else:
                candidate[index + 1] *= 2.0 if move % 3 and abs(candidate[index + 1]) < MAX_FACTOR else 0.5
            fill_sums(data.codes, candidate, sums)
            score, move = try_candidate(data, candidate, sums, sums[pivot], histogram, unit, score), move + 1
        if unit[TERM_COUNT] < MAX_TERMS:
            score = _try_new_terms(data, unit, score, pivot, histogram)
        if score <= previous_score + 1e-9:
            break


@kernel
def _try_new_terms(data: SearchData, unit: Floats, score: float, pivot: int, histogram: Floats) -> float:
    """Try the columns with the steepest gradients, each at several factors and resolutions. Return the new score."""
    base_sums, sums, gradients = np.empty(len(data.gains)), np.empty(len(data.gains)), np.empty(len(data.codes))
    initial, candidate = np.empty(UNIT_SIZE), np.empty(UNIT_SIZE)
    copy_unit(unit, initial)
    fill_sums(data.codes, unit, sums)
    scale, term_count = compute_sum_scale(data, unit), int(unit[TERM_COUNT])
    _fill_gradients(data, sums, unit[BIAS] - 0.5, max(0.4 * scale, 0.7), gradients)
    for _ in range(min(CANDIDATE_COLUMN_COUNT, len(gradients))):
        j = 0
        for other in range(len(gradients)):
            j = other if abs(gradients[other]) > abs(gradients[j]) else j
        if not gradients[j]:
            break
        sign, gradients[j], column = np.sign(gradients[j]), 0, data.codes[j]
        for resolution in range(-1, 2):
            # A single term can be at any resolution, so it is first brought to a few levels.
            multiplier = 2.0 ** (resolution - (round(math.log2(scale / 2.5)) if term_count == 1 else 0))
            copy_unit(initial, candidate)
            _scale_factors(candidate, multiplier)
            fill_sums(data.codes, candidate, base_sums)
            append_term(candidate, j, sign)
            exponent = round(math.log2(scale * multiplier / data.scales[j])) - (term_count > 2)
            for power in range(max(exponent - 2, 1 - int(data.bits[j])), exponent + 1 + (term_count == 1)):
                candidate[3 + 2 * term_count] = factor = sign * min(2.0**power, MAX_FACTOR)
                for i in range(len(sums)):
                    sums[i] = base_sums[i] + np.trunc(factor * column[i])
                score = try_candidate(data, candidate, sums, sums[pivot], histogram, unit, score)
    return score


@kernel
def _fill_gradients(data: SearchData, sums: Floats, bias: float, bandwidth: float, gradients: Floats) -> None:
    """Correlate each column with the gains, over the rows within about `bandwidth` of the boundary."""
    signed, weights = np.empty(len(sums), f32), np.empty(len(sums), f32)
    for i in range(len(sums)):
        signed[i] = data.gains[i] / (1 + ((sums[i] + bias) / bandwidth) ** 2) ** 2
        weights[i] = abs(signed[i])
    total, signed_total = dot(weights, data.z_scores[-1]) + 1e-30, dot(signed, data.z_scores[-1])
    for j in range(len(gradients)):
        z_scores, square_sum = data.z_scores[j], f32(0)
        for i in range(len(sums)):
            square_sum += weights[i] * z_scores[i] * z_scores[i]
        mean = dot(weights, z_scores) / total
        variance = max(square_sum / total - mean * mean, 0) + 0.02
        gradients[j] = (dot(signed, z_scores) - signed_total * mean) / math.sqrt(variance)
