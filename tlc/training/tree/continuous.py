"""Brent's continuous criterion, and its maximisation by conjugate gradients or steepest ascent.

A plane is a unit normal followed by a bias. The arrays are those of `NodeData`.
"""

import math
from typing import Any

import numpy as np

from tlc.support.arrays import Floats, Ints
from tlc.training.kernel import kernel

f32 = np.float32
MAX_LINE_SEARCH_STEPS = 12


@kernel
def logistic(z: np.float32) -> np.float32:
    """Approximate 1 / (1 + exp(-z)) without a library call, so that loops over it vectorise."""
    x = min(max(z, f32(-16)), f32(16)) * f32(-1 / 32)
    power = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * (f32(1 / 24) + x * f32(1 / 120)))))
    for _ in range(5):
        power *= power
    return f32(1) / (f32(1) + power)


@kernel
def log_gamma(z: float) -> tuple[float, float]:
    """Return log Γ(z + 1) and its derivative, by Stirling's series at z + 4."""
    a, b, c = z + 1, z + 2, z + 3
    product, inverse, log = a * b * c, 1 / (z + 4), math.log(z + 4)
    value = (z + 3.5) * log - z - 3.0810614667953273 + inverse * (1 / 12 - inverse**2 / 360) - math.log(product)
    return value, log - inverse * (0.5 + inverse * (1 / 12 - inverse**2 / 120)) - (a * b + b * c + a * c) / product


@kernel
def dot(first: np.ndarray, second: np.ndarray) -> Any:
    total = f32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def project_rows(columns: np.ndarray, plane: Floats, sums: np.ndarray) -> None:
    for i in range(len(sums)):
        sums[i] = plane[len(columns)]
    for j in range(len(columns)):
        weight = f32(plane[j])
        if weight != 0:
            for i in range(len(sums)):
                sums[i] += weight * columns[j, i]


@kernel
def evaluate_criterion(
    sums: np.ndarray,
    deltas: np.ndarray,
    step: float,
    scale: float,
    weights: np.ndarray,
    starts: Ints,
    totals: Floats,
    derivatives: np.ndarray,
) -> float:
    """Return the criterion at logits `scale * (sums + step * deltas)`, and fill `derivatives` by each logit."""
    step32, scale32 = f32(step), f32(scale)
    for i in range(len(sums)):
        derivatives[i] = logistic(scale32 * (sums[i] + step32 * deltas[i]))
    active, total = 0.0, 0.0
    for k in range(len(totals)):
        active += dot(derivatives[starts[k] : starts[k + 1]], weights[starts[k] : starts[k + 1]])
        total += totals[k]
    (upper, upper_slope), (lower, lower_slope) = log_gamma(active), log_gamma(max(total - active, 0.0))
    criterion, common_slope = -upper - lower, lower_slope - upper_slope
    for k in range(len(totals)):
        outputs, class_weights = derivatives[starts[k] : starts[k + 1]], weights[starts[k] : starts[k + 1]]
        active = np.float64(dot(outputs, class_weights))
        (upper, upper_slope), (lower, lower_slope) = log_gamma(active), log_gamma(max(totals[k] - active, 0.0))
        criterion += upper + lower
        class_slope = f32(upper_slope - lower_slope + common_slope)
        for i in range(len(outputs)):
            outputs[i] *= (f32(1) - outputs[i]) * class_weights[i] * class_slope
    return criterion


@kernel
def fill_gradient(columns: np.ndarray, plane: Floats, derivatives: np.ndarray, scale: float, gradient: Floats) -> None:
    """Compute the gradient with respect to `plane`, under the constraint that its normal has length 1."""
    size = len(columns)
    total = f32(0)
    for i in range(len(derivatives)):
        total += derivatives[i]
    gradient[size] = scale * total
    radial = gradient[size] * plane[size]
    for j in range(size):
        gradient[j] = scale * dot(columns[j], derivatives)
        radial += gradient[j] * plane[j]
    for j in range(size):
        gradient[j] -= radial * plane[j]


@kernel
def run_ascent(
    columns: np.ndarray,
    weights: np.ndarray,
    starts: Ints,
    totals: Floats,
    plane: Floats,
    inverse_temperature: float,
    restart_interval: int,
    max_steps: int,
    min_gain: float,
    slope_tolerance: float,
) -> float:
    """Optimise `plane` in place by Fletcher-Reeves steps until one gains under `min_gain`, and return the criterion.

    A `restart_interval` of 1 is steepest ascent. A line search ends at `slope_tolerance` times its initial slope.
    """
    size, row_count = columns.shape
    sums, deltas, derivatives = np.empty(row_count, f32), np.empty(row_count, f32), np.empty(row_count, f32)
    gradient, direction = np.zeros(size + 1), np.zeros(size + 1)
    scale = 2 * inverse_temperature
    project_rows(columns, plane, sums)
    value = evaluate_criterion(sums, sums, 0.0, scale, weights, starts, totals, derivatives)
    previous_square, distance = 1.0, 0.5 / scale
    for iteration in range(max_steps):
        fill_gradient(columns, plane, derivatives, scale, gradient)
        square = dot(gradient, gradient)
        if square < 1e-12:
            break
        beta = square / previous_square if iteration % restart_interval else 0.0
        if square + beta * dot(direction, gradient) < 0.1 * square:  # no ascent direction after an inexact line search
            beta = 0.0
        previous_square = square
        for j in range(size + 1):
            direction[j] = gradient[j] + beta * direction[j]
        radial = dot(direction, plane) - direction[size] * plane[size]
        for j in range(size + 1):
            direction[j] -= radial * plane[j]
        length = math.sqrt(dot(direction, direction))
        normal_square = length**2 - direction[size] ** 2
        project_rows(columns, direction, deltas)

        initial_slope = dot(direction, gradient)
        low, low_slope, high, high_slope = 0.0, initial_slope, -1.0, 0.0
        step, new_value, factor = distance / length, value, 1.0
        for attempt in range(1, MAX_LINE_SEARCH_STEPS + 1):
            factor = 1 / math.sqrt(1 + step * step * normal_square)  # renormalises the normal
            new_value = evaluate_criterion(sums, deltas, step, scale * factor, weights, starts, totals, derivatives)
            slope = scale * factor**3 * (dot(derivatives, deltas) - step * normal_square * dot(derivatives, sums))
            is_converged = new_value >= value and abs(slope) <= slope_tolerance * initial_slope
            if is_converged or attempt == MAX_LINE_SEARCH_STEPS:
                break
            if slope > 0 and new_value >= value:
                low, low_slope = step, slope
            else:
                high, high_slope = step, slope
            if high < 0:
                step *= min(max(initial_slope / max(initial_slope - slope, 1e-30), 1.5), 4.0)
            else:
                fraction = low_slope / (low_slope - high_slope) if high_slope < 0 else 0.3
                step = low + (high - low) * min(max(fraction, 0.1), 0.9)
        if new_value <= value:
            break
        for j in range(size + 1):
            plane[j] = (plane[j] + step * direction[j]) * factor
        for i in range(row_count):
            sums[i] = (sums[i] + f32(step) * deltas[i]) * f32(factor)
        gain, value, distance = new_value - value, new_value, min(step * length, 1.0)
        if gain < min_gain:
            break
    return value
