"""Refits an integer unit by logistic regression, and rounds the result to powers of two.

Unlike the local search, this moves all weights at once, which a unit of many terms needs.
"""

import math

import numpy as np

from tlc.support.arrays import Bools, Floats
from tlc.training.kernel import kernel
from tlc.training.tree.continuous import dot, f32, logistic, project_rows
from tlc.training.tree.integer_units import (
    BIAS,
    BIN_COUNT,
    MAX_FACTOR,
    MAX_TERMS,
    NO_SCORE,
    TERM_COUNT,
    UNIT_SIZE,
    SearchData,
    append_term,
    compute_sum_scale,
    fill_sums,
    try_candidate,
)

INITIAL_LOGIT_SCALE = 2.0
MAX_NEWTON_STEPS = 8
RIDGE = 0.7
PROBABILITY_FLOOR = 0.3  # added to the likelihood, which bounds the gradient of misclassified rows
NATS_PER_ERROR = 2.0
MAX_DIGITS = 3  # terms per column


@kernel
def refit_unit(data: SearchData, unit: Floats) -> None:
    """Replace `unit` by the best rounding of a logistic regression that starts from it."""
    size, factor = len(data.z_scores), INITIAL_LOGIT_SCALE / compute_sum_scale(data, unit)
    plane, inverse_hessian = np.zeros(size), np.empty((size, size))
    plane[-1] = (unit[BIAS] - 0.5) * factor
    for index in range(2, 2 + 2 * int(unit[TERM_COUNT]), 2):
        j = int(unit[index])
        plane[j] += unit[index + 1] * data.scales[j] * factor
        plane[-1] += np.trunc(unit[index + 1] * data.medians[j]) * factor
    curvature = _fit_logistic_regression(data, plane, inverse_hessian)
    sums, histogram, candidate = np.empty(len(data.gains)), np.zeros(BIN_COUNT), np.zeros(UNIT_SIZE)
    score, bit_penalty = NO_SCORE, NATS_PER_ERROR * data.penalty
    for step in range(-4, 4):
        # At step 0, one more bit in each term would gain as much as it costs.
        levels_per_logit = min(math.sqrt(curvature / (17 * bit_penalty)), 32) * 2 ** (0.4 * step)
        truncation_loss = curvature / (24 * levels_per_logit**2)
        centre = _round_plane(data, plane, inverse_hessian, levels_per_logit, bit_penalty, truncation_loss, candidate)
        if candidate[TERM_COUNT]:
            fill_sums(data.codes, candidate, sums)
            score = try_candidate(data, candidate, sums, centre, histogram, unit, score)


@kernel
def _fit_logistic_regression(data: SearchData, plane: Floats, inverse_hessian: Floats) -> float:
    """Fit the sign of the gains, weighted by their magnitude, with Newton's method. Return the total curvature."""
    z_scores, gains, size = data.z_scores, data.gains, len(plane)
    residuals, curvatures, buffer = np.empty(len(gains), f32), np.empty(len(gains), f32), np.empty(len(gains), f32)
    gradient = np.empty(size)
    for _ in range(MAX_NEWTON_STEPS):
        project_rows(z_scores[:-1], plane, buffer)
        for i in range(len(gains)):
            p, target = logistic(buffer[i]), f32(gains[i] > 0)
            likelihood = f32(1) - abs(target - p)
            weight = f32(abs(gains[i])) * likelihood / (likelihood + f32(PROBABILITY_FLOOR))
            residuals[i], curvatures[i] = weight * (target - p), weight * (p * (f32(1) - p) + f32(0.005))
        for j in range(size):
            gradient[j] = dot(residuals, z_scores[j]) - RIDGE * plane[j] * (j < size - 1)
            for i in range(len(gains)):
                buffer[i] = curvatures[i] * z_scores[j, i]
            for k in range(j + 1):
                inverse_hessian[j, k] = inverse_hessian[k, j] = dot(buffer, z_scores[k])
            inverse_hessian[j, j] = inverse_hessian[j, j] * 1.0001 + RIDGE
        _invert_matrix(inverse_hessian)
        decrement = 0.0
        for j in range(size):
            step = dot(inverse_hessian[j], gradient)
            plane[j] += step
            decrement += step * gradient[j]
        if decrement < 4 * RIDGE:
            break
    return float(dot(curvatures, z_scores[-1])) + 1e-9


@kernel
def _invert_matrix(matrix: Floats) -> None:
    """Gauss-Jordan elimination in place, for a positive definite matrix."""
    for k in range(len(matrix)):
        inverse, matrix[k, k] = 1 / matrix[k, k], 1
        for j in range(len(matrix)):
            matrix[k, j] *= inverse
        for i in range(len(matrix)):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0
                for j in range(len(matrix)):
                    matrix[i, j] -= factor * matrix[k, j]


@kernel
def _round_plane(
    data: SearchData,
    initial_plane: Floats,
    initial_inverse: Floats,
    levels_per_logit: float,
    bit_penalty: float,
    truncation_loss: float,
    unit: Floats,
) -> float:
    """Fill `unit`'s terms, and return its sum on the boundary.

    Weights that gain less than they cost are zeroed, and the others are rounded, the most salient first.
    """
    plane, inverse, is_free = initial_plane.copy(), initial_inverse.copy(), np.empty(len(initial_plane), np.bool_)
    for j in range(len(plane)):
        is_free[j] = j == len(data.scales) or data.scales[j] > 0
    unit[TERM_COUNT], centre = 0, 0.0
    while True:
        weakest, min_ratio, j, max_saliency = -1, 1.0, -1, 0.0
        for k in range(len(data.scales)):
            if is_free[k]:
                saliency = plane[k] ** 2 / (2 * inverse[k, k])
                width = data.bits[k] + min(math.log2(abs(plane[k]) * levels_per_logit / data.scales[k] + 1e-30), 0)
                ratio = saliency / (bit_penalty * max(width, 1) + truncation_loss)
                if ratio < min_ratio:
                    weakest, min_ratio = k, ratio
                if saliency > max_saliency:
                    j, max_saliency = k, saliency
        if weakest >= 0:
            fix_weight(plane, inverse, is_free, weakest, 0.0)
            continue
        if j < 0:
            return float(np.trunc(centre - plane[-1] * levels_per_logit))
        weight_per_factor, error = data.scales[j] / levels_per_logit, plane[j]
        for digit in range(MAX_DIGITS):
            exponent = math.floor(math.log2(abs(error) / weight_per_factor * 4 / 3 + 1e-30))
            factor, width = np.sign(error) * min(2.0**exponent, MAX_FACTOR), data.bits[j] + min(exponent, 0)
            gain = (error**2 - (error - factor * weight_per_factor) ** 2) / (2 * inverse[j, j])
            if width <= 0 or unit[TERM_COUNT] == MAX_TERMS or (digit and gain < bit_penalty * width + truncation_loss):
                break
            append_term(unit, j, factor)
            error -= factor * weight_per_factor
            centre += factor * data.medians[j]
        fix_weight(plane, inverse, is_free, j, plane[j] - error)


@kernel
def fix_weight(plane: Floats, inverse_hessian: Floats, is_free: Bools, index: int, value: float) -> None:
    """One step of Optimal Brain Surgeon: set a weight to `value`, and adjust the free weights to compensate."""
    is_free[index] = False
    for i in range(len(plane)):
        if is_free[i]:
            factor = inverse_hessian[i, index] / inverse_hessian[index, index]
            plane[i] -= factor * (plane[index] - value)
            for j in range(len(plane)):
                inverse_hessian[i, j] -= factor * inverse_hessian[index, j]
    plane[index] = value
