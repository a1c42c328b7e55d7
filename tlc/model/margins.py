"""Estimates the distribution of each unit's margins, so that the quantiser needs no rows.

Rounding an input adds a bounded error to a row's sum, so the density of margins at 0 gives the fraction of rows that
it flips. Rounding a weight adds an error in proportion to the row's distance from the median. The scale is therefore
widened until it accounts for every row near the boundary, however distant: an outlier can cost bits, but hides nothing.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tlc.model.comparators import Comparator
from tlc.model.definition import Branch, Margins, ModelDefinition, ThresholdUnit
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs, Feature, NumberFeature
from tlc.model.floats import get_float_threshold
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.limits import MAX_EXPONENT

MAX_SAMPLE_SIZE, ROWS_PER_UNIT = 20_000, 200  # the larger applies; further rows do not change the choice of bits
MIN_ROW_COUNT = 20  # fewer rows say nothing of a density, and their median would reveal them
SYNTHETIC_ROW_COUNT = 3_000  # among this many rows, every combination of values that matters has occurred
MAX_DEVIATION = 4  # times the median deviation; larger ones count as this
TIE_TOLERANCE = 1e-5  # relative to a row's terms: a threshold taken from a float32 row lies this close to it
MAX_TIE_MARGIN = 1e-3  # relative to the sum's scale
NEIGHBOUR_COUNT = 32  # repeated margins among the nearest rows mark a discrete distribution
MIN_CONTINUOUS_FRACTION = 0.9  # of distinct values in a column
DISCRETE_SAFETY_FACTOR = 4  # equal rows cross a boundary together, so that must be improbable
TAIL_FRACTION = 1e-4  # the density is extrapolated down to this fraction of rows
MIN_TAIL_EXPONENT, MAX_TAIL_FACTOR = 1 / 4, 256
SMALL_TABLE_ROW_COUNT = 200  # fewer rows of repeated values can miss a tie even when recombined
MAX_DENSITY = 10.0**MAX_EXPONENT


def estimate_margins(model: ModelDefinition, rows: Floats) -> ModelDefinition:
    """Return `model` with margins estimated from `rows`, or unchanged if there are under `MIN_ROW_COUNT` rows."""
    if len(rows) < MIN_ROW_COUNT:
        return model
    generator = np.random.default_rng(0)
    # A random sample, since every nth row of an interleaved log would come from one channel.
    sample = generator.permutation(len(rows))[: max(MAX_SAMPLE_SIZE, ROWS_PER_UNIT * len(model.units))]
    inputs = EncodedInputs.from_rows(model.features, rows[sample])
    evaluator = ModelEvaluator(replace(model, units=tuple(unit.linearise() for unit in model.units)))
    matrix = evaluator.build_term_matrix(inputs)
    units = list(model.units)
    for index, reaching_rows in enumerate(_find_reaching_rows(evaluator, matrix)):
        unit, comparator = evaluator.model.units[index], evaluator.comparators[index]
        if not unit.weights or get_float_threshold(unit, model.features):
            continue
        reaching_fraction = min((len(reaching_rows) + 3) / len(matrix), 1)  # 3: the 95% limit after a count of 0
        if len(reaching_rows) < MIN_ROW_COUNT:
            reaching_rows = np.union1d(reaching_rows, np.arange(MIN_ROW_COUNT))
        location, scale = _estimate_location_and_scale(unit, model.features, inputs, reaching_rows)
        samples = [matrix[reaching_rows[:, None], comparator.columns]]
        if len(matrix) < SYNTHETIC_ROW_COUNT:
            samples.append(_recombine_features(samples[0], unit, generator))
        estimates = [_estimate_densities(terms, comparator, location, scale) for terms in samples]
        density, relative_density, ties = (reaching_fraction * max(values) for values in zip(*estimates, strict=True))
        sum_scale = compute_sum_scale(unit, scale)
        density /= sum_scale
        widening = max(relative_density / sum_scale / density, 1)
        scale = {column: _round_significant(value * widening) for column, value in scale.items()}
        density, ties = _round_significant(density * compute_sum_scale(unit, scale)), _round_significant(ties)
        if len(matrix) < SMALL_TABLE_ROW_COUNT and all(2 * len(set(c)) <= len(c) for c in samples[0].T.tolist()):
            ties = max(ties, TAIL_FRACTION)
        units[index] = replace(units[index], margins=Margins(density, location, scale, ties))
    return replace(model, units=tuple(units))


def compute_sum_scale(unit: ThresholdUnit, scale: Mapping[int, float]) -> float:
    """Return the scale of the unit's sum, in which its `boundary_density` is given."""
    terms = unit.weights.items()
    return math.hypot(*(float(w) * (scale.get(t.feature, 0) if t.part == "value" else 1) for t, w in terms)) or 1


def _find_reaching_rows(evaluator: ModelEvaluator, matrix: Floats) -> list[Ints]:
    model = evaluator.model
    reaching_rows = [np.zeros(0, dtype=np.int64)] * len(model.units)
    for unit in model.table_units:
        reaching_rows[unit] = np.arange(len(matrix))
    for tree in model.trees:
        for index, rows in evaluator.walk_tree(tree, matrix):
            if isinstance(node := tree.nodes[index], Branch):
                earlier_rows = reaching_rows[node.unit]
                reaching_rows[node.unit] = np.union1d(earlier_rows, rows) if len(earlier_rows) else rows
    return reaching_rows


def _estimate_location_and_scale(
    unit: ThresholdUnit, features: tuple[Feature, ...], inputs: EncodedInputs, rows: Ints
) -> tuple[dict[int, float], dict[int, float]]:
    """Return each numeric feature's median, and its winsorised RMS deviation from that median."""
    columns = np.array([term.feature for term in unit.weights if term.part == "value"], dtype=np.int64)
    is_missing, indices = inputs.is_missing[rows[:, None], columns], np.arange(len(columns))
    values = np.sort(np.where(is_missing, np.inf, inputs.values[rows[:, None], columns]), axis=0)
    counts = len(rows) - is_missing.sum(axis=0)
    medians = np.where(counts, values[np.maximum(counts - 1, 0) // 2, indices], 0)
    deviations = np.sort(np.where(np.isinf(values), 0, np.abs(values - medians)), axis=0)
    zero_counts = (deviations == 0).sum(axis=0)  # skipped, or a column of mostly zeros would have no scale
    caps = MAX_DEVIATION * deviations[np.minimum((zero_counts + len(rows)) // 2, len(rows) - 1), indices]
    scales = caps * np.sqrt(((np.minimum(deviations, caps) / np.where(caps, caps, 1)) ** 2).mean(axis=0))
    location, scale = {}, {}
    for column, median, deviation in zip(columns.tolist(), medians.tolist(), scales.tolist(), strict=True):
        scale[column] = _round_significant(deviation or get_default_scale(features[column]))
        location[column] = round(median, 2 - math.floor(math.log10(scale[column]))) if deviation else median
    return location, scale


def get_default_scale(feature: Feature) -> float:
    """Return the standard deviation of values that are uniform over the numeric feature's range."""
    assert isinstance(feature, NumberFeature)
    low, high = feature.code_range
    return (high - low) / math.sqrt(12) or abs(low) or 1


def _recombine_features(terms: Floats, unit: ThresholdUnit, generator: np.random.Generator) -> Floats:
    """Draw each feature from another row: a combination that a small table lacks may lie on the boundary."""
    features = np.unique([term.feature for term in unit.weights], return_inverse=True)[1]
    source_rows = generator.integers(len(terms), size=(min(SYNTHETIC_ROW_COUNT, 30 * len(terms)), features.max() + 1))
    recombined = terms[source_rows[:, features], np.arange(len(features))]
    # With a continuous feature, only the drawing repeats a row, and that must not count as a discrete distribution.
    is_continuous = any(len(np.unique(column)) > MIN_CONTINUOUS_FRACTION * len(terms) for column in terms.T)
    return np.unique(recombined, axis=0) if is_continuous else recombined


def _estimate_densities(
    terms: Floats, comparator: Comparator, location: Mapping[int, float], scale: Mapping[int, float]
) -> tuple[float, float, float]:
    """Return the density at 0 of margins, that of margins over distances, and the fraction of rows that tie."""
    unit = comparator.unit
    values = terms[:, [term.part == "value" for term in unit.weights]]
    with np.errstate(over="ignore"):
        deviations = np.abs(values - list(location.values())) / list(scale.values())
    for index, term in enumerate(unit.weights):
        if term.part == "missing" and term.feature in location:
            deviations[terms[:, index] > 0, list(location).index(term.feature)] = 0
    distances = np.sqrt((np.minimum(deviations, 1e100) ** 2).sum(axis=1) / max(len(location), 1))
    margins, sum_scale = np.abs(comparator.compute_sums(terms)), compute_sum_scale(unit, scale)
    is_tie = _find_ties(terms, comparator, margins, MAX_TIE_MARGIN * sum_scale)
    margins, distances = margins[~is_tie] / sum_scale, np.maximum(distances[~is_tie], 1)
    return _bound_density(np.sort(margins)), _bound_density(np.sort(margins / distances)), float(is_tie.mean())


def _find_ties(terms: Floats, comparator: Comparator, margins: Floats, max_margin: float) -> Bools:
    """Mark false rows on or beside the boundary, unless chance explains them. The quantiser keeps them false."""
    magnitudes = np.abs(terms) @ np.abs(comparator.weights) + abs(comparator.bias)
    is_near = margins <= np.minimum(TIE_TOLERANCE * magnitudes, max_margin)
    is_tie = is_near & ~comparator.evaluate_terms(terms)
    is_exact = is_tie & (margins <= 1e-14 * magnitudes)
    return is_tie if is_tie.sum() > 4 * (is_near & ~is_tie).sum() + 3 else is_exact


def _bound_density(margins: Floats) -> float:
    """Return an upper estimate of the density at 0: the steepest chord of the sorted margins' distribution.

    Training clears rows away from a boundary, so the densest band counts, not only the nearest rows.
    """
    if not len(margins):
        return 1
    margins = np.maximum(margins, 1e-30)
    nearest = margins[:NEIGHBOUR_COUNT]
    is_discrete = len(np.unique(nearest)) < len(nearest)
    slopes = np.arange(1, len(margins) + 1) / len(margins) / margins
    if is_discrete:
        return DISCRETE_SAFETY_FACTOR * float(slopes.max())
    first = min(3, len(margins) - 1)  # the nearest few rows are too noisy
    steepest = first + int(slopes[first:].argmax())
    # Values that span many magnitudes give a distribution like margin ** exponent, whose slope grows towards 0.
    lower, upper = max(len(margins) // 50, first), len(margins) // 2
    log_span = math.log(margins[upper] / margins[lower])
    exponent = math.log((upper + 1) / (lower + 1)) / log_span if log_span > 0 else 1
    growth = 1 / min(max(exponent, MIN_TAIL_EXPONENT), 1) - 1
    tail_factor = max((min(steepest, lower) + 1) / len(margins) / TAIL_FRACTION, 1) ** growth
    return float(slopes[steepest]) * min(tail_factor, MAX_TAIL_FACTOR)


def _round_significant(number: float) -> float:
    return float(f"{min(number, MAX_DENSITY):.3g}")
