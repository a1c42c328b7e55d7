"""Random rows, uniform over each feature's range, for estimates when no data is given."""

import numpy as np

from tlc.model.definition import ModelDefinition
from tlc.model.features import CategoryFeature
from tlc.model.floats import get_encoding, get_float_threshold
from tlc.quantisation.axis_aligned import MAX_FINITE_THRESHOLD
from tlc.support.arrays import Floats

MAX_ELEMENT_COUNT = 2_000_000
MAX_ROW_COUNT = 20_000


def sample_uniform_rows(model: ModelDefinition) -> Floats:
    generator = np.random.default_rng(0)
    row_count = min(MAX_ROW_COUNT, MAX_ELEMENT_COUNT // max(len(model.features), 1))
    rows = np.zeros((row_count, len(model.features)))
    splits = [
        split
        for unit in model.units
        if (split := get_float_threshold(unit, model.features)) and abs(split.threshold) < MAX_FINITE_THRESHOLD
    ]
    for column, feature in enumerate(model.features):
        if get_encoding(feature):  # a float has no range, so sample uniformly between its thresholds
            knots = np.unique([split.threshold for split in splits if split.feature == column] or [0.0])
            padding = (knots[-1] - knots[0]) / len(knots) or abs(knots[0]) or 1
            knots = np.concatenate([[knots[0] - padding], knots, [knots[-1] + padding]])
            rows[:, column] = np.interp(generator.random(row_count), np.linspace(0, 1, len(knots)), knots)
        elif isinstance(feature, CategoryFeature):
            rows[:, column] = generator.integers(len(feature.categories) + feature.unknown, size=row_count)
        else:
            values = generator.uniform(feature.low, feature.high + feature.integer, row_count)
            rows[:, column] = np.floor(values) if feature.integer else values
        if feature.missing:
            rows[generator.random(row_count) < 0.1, column] = np.nan
    return rows
