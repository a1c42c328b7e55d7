"""Moves the thresholds of an imported tree onto its input words, which changes no output for such words."""

import math
from bisect import bisect_left
from dataclasses import replace

from tlc.model.definition import ModelDefinition
from tlc.model.features import NumberFeature, cast_float
from tlc.model.fixed_point import fit_code_to_interval, has_input_words
from tlc.model.floats import get_next_float, make_code_unit
from tlc.quantisation.axis_aligned import MAX_FINITE_THRESHOLD, find_axis_splits
from tlc.support.word_format import FixedPointFormat

MAX_RELATIVE_ERROR, MAX_ERROR_IN_STEPS = 1e-6, 1e-3  # of a threshold that a scaler has transformed
ZERO_THRESHOLD = 1e-34  # LightGBM splits at 1e-35 instead of 0


def move_thresholds_to_words(model: ModelDefinition, max_bits: int | None = None) -> ModelDefinition:
    """Gives each feature that has a word, and is only compared with constants, a code that is some of its bits.

    If `max_bits` leaves out bits that a threshold needs, that threshold moves to the nearest edge between two codes.
    """
    if not has_input_words(model):
        return model
    features, units = list(model.features), list(model.units)
    for column, (feature, splits) in find_axis_splits(model).items():
        if not (word := feature.word):
            continue
        edges = {index: _find_first_word_above(split.threshold, feature, word) for index, split in splits.items()}
        inner_edges = [edge for edge in edges.values() if word.min_word < edge <= word.max_word] or [word.min_word + 1]
        shift = math.gcd(*inner_edges, 1 << word.bits - 1).bit_length() - 1
        low, high = word.decode_words([min(inner_edges) - 1, max(inner_edges)]).tolist()
        interval = FixedPointFormat.from_range(low, high, word.fraction_bits - shift)
        if max_bits and interval.bits > max_bits:
            shift += interval.bits - max_bits
            interval = FixedPointFormat(interval.signed, max_bits, word.fraction_bits - shift)
        if feature.encoding:
            feature = replace(feature, training_range=word.get_value_range(is_integer=False))
        features[column] = fit_code_to_interval(feature, interval)
        for index, split in splits.items():
            max_code, is_inner = (1 << interval.bits) - 1, word.min_word < edges[index] <= word.max_word
            first_code = (edges[index] + (1 << shift >> 1) >> shift) - interval.min_word
            last_code_below = min(max(first_code, int(is_inner)), max_code + (not is_inner)) - 1
            units[index] = make_code_unit(split, last_code_below, feature.missing)
    return replace(model, features=tuple(features), units=tuple(units))


def _find_first_word_above(threshold: float, feature: NumberFeature, word: FixedPointFormat) -> int:
    """Returns `max_word + 1` if no word is above `threshold`."""

    def is_above(number: int) -> bool:
        value = number * word.step
        return (float(cast_float(value, feature.encoding)) if feature.encoding else math.floor(value)) > threshold

    return word.min_word + bisect_left(range(word.min_word, word.max_word + 1), True, key=is_above)


def find_word_valued_floats(model: ModelDefinition) -> set[int]:
    """Returns the floats that were trained on words: each of their thresholds is on a word or midway between two."""

    def is_on_grid(threshold: float, feature: NumberFeature) -> bool:
        assert feature.word and feature.encoding
        step, (low, high) = feature.word.step, feature.word.get_value_range(is_integer=False)
        if abs(threshold) >= MAX_FINITE_THRESHOLD or abs(threshold) < ZERO_THRESHOLD:
            return True
        sides = [threshold, *(get_next_float(threshold, end, feature.encoding) for end in (-math.inf, math.inf))]
        error = min(abs(math.remainder(side, step / 2)) for side in sides)
        tolerance = min(MAX_RELATIVE_ERROR * abs(threshold), MAX_ERROR_IN_STEPS * step)
        return low <= sides[2] and threshold < high and error <= tolerance

    return {
        column
        for column, (feature, splits) in find_axis_splits(model).items()
        if feature.word and feature.encoding and all(is_on_grid(split.threshold, feature) for split in splits.values())
    }
