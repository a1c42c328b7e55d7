"""The residual plot of a regressor's report."""

from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Floats

MAX_POINTS = 3_000
TICK_COUNT = 5

type Ticks = list[tuple[float, float]]  # each tick's position from 0 to 1, and its number


class ResidualPlot(NamedTuple):
    points: list[list[float]]  # the positions of a row's value and residual
    value_ticks: Ticks
    residual_ticks: Ticks


def build_residual_plot(values: Floats, targets: Floats) -> ResidualPlot:
    """Plot a sample of the rows, which includes the one with the largest error."""
    residuals = values - targets
    indices = np.random.default_rng(0).permutation(len(values))[:MAX_POINTS]
    if (worst := np.abs(residuals).argmax()) not in indices:
        indices[0] = worst
    limit = float(abs(residuals[worst])) or 1
    x, value_ticks = _scale_axis(values[indices], float(values.min()), float(values.max()))
    y, residual_ticks = _scale_axis(residuals[indices], -limit, limit)
    return ResidualPlot(np.column_stack([x, y]).tolist(), value_ticks, residual_ticks)


def _scale_axis(numbers: Floats, low: float, high: float) -> tuple[Floats, Ticks]:
    span, positions = high - low or 1, np.linspace(0, 1, TICK_COUNT).tolist()
    digits = 2 - int(np.floor(np.log10(span)))
    return (numbers - low) / span, [(position, round(low + span * position, digits)) for position in positions]
