"""Chooses each numeric feature's input word, and a code that is some of that word's bits."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.features import NumberFeature
from tlc.model.fixed_point import apply_input_formats, describe_narrow_word, fit_code_to_interval
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CODE_BITS
from tlc.support.messages import quote_value
from tlc.support.word_format import FRACTION_BITS_RANGE, FixedPointFormat

QUANTILE_COUNT, STEPS_PER_QUANTILE = 64, 32  # the minimum resolution of a real feature's code
MAX_USUAL_BITS = MAX_CODE_BITS - 9  # leaves room for a sign, and for weighted sums of codes in float64
MIN_SPAN_BITS = 10  # a large offset widens a code beyond MAX_USUAL_BITS, until its span has this resolution
ROUNDING_ERROR = 2.0**-50  # relative; values that are closer count as one
MAX_SATURATED_FRACTION = 0.05


def record_input_formats(dataset: Dataset, texts: Iterable[str]) -> Dataset:
    """Return `dataset` with the `word` that `texts` give each feature. Raises `InputError` if one cannot hold it."""
    features = apply_input_formats(dataset.features, texts)
    for feature, values in zip(features, dataset.rows.T, strict=True):
        if isinstance(feature, NumberFeature) and (word := feature.word):
            _check_not_twos_complement(feature, word, values[~np.isnan(values)])
            values = np.clip(values[~np.isnan(values)], feature.low, feature.high)
            low, high = word.get_value_range(feature.integer)
            if np.count_nonzero((values < low) | (values > high)) > MAX_SATURATED_FRACTION * len(values):
                raise InputError(describe_narrow_word(word, feature))
            if len(values) and np.ptp(values) and not np.ptp(word.encode_values([values.min(), values.max()])):
                raise InputError(
                    f"{word} is too coarse for column {quote_value(feature.name)}: all its values, from "
                    f"{values.min():g} to {values.max():g}, round down to one word; give it a finer `input_format`"
                )
    return replace(dataset, features=features)


def _check_not_twos_complement(feature: NumberFeature, word: FixedPointFormat, values: Floats) -> None:
    """A log of bit patterns shows -2 as 0xfe, which would train as the top word although the circuit receives -2."""
    modulus = 1 << word.bits
    if not (word.signed and feature.integer and not word.fraction_bits and values.min(initial=0) == 0):
        return
    if (maximum := int(values.max(initial=0))) in range(modulus - modulus // 4, modulus):
        raise InputError(
            f"column {quote_value(feature.name)} has {maximum}, which {word} cannot hold and which may be "
            f"{maximum - modulus} in two's complement; write it as a signed number, or give another `input_format`"
        )


def assign_word_codes(dataset: Dataset) -> Dataset:
    """Return `dataset` with a `word` and a `code` for each numeric feature. The rows keep their values.

    A feature keeps the word that it has, or else gets the narrowest that is fine enough. Its code has a power-of-two
    step, and covers the smallest interval [0, 2^k) or [-2^k, 2^k) that holds its range. That interval becomes `low`
    and `high`, and the range becomes `training_range`. A feature that already has a word and a code is unchanged.
    """
    features = tuple(
        _assign_word_code(feature, values) if isinstance(feature, NumberFeature) else feature
        for feature, values in zip(dataset.features, dataset.rows.T, strict=True)
    )
    return replace(dataset, features=features)


def _assign_word_code(feature: NumberFeature, values: Floats) -> NumberFeature:
    if feature.has_aligned_code:
        return feature
    word, (low, high) = feature.word, feature.observed_range
    if word:
        low, high = word.round_values(np.array([low, high])).tolist()
    fraction_bits = _choose_fraction_bits(np.clip(values[~np.isnan(values)], low, high), low, high, feature.integer)
    interval = FixedPointFormat.from_range(low, high, min(fraction_bits, word.fraction_bits) if word else fraction_bits)
    is_integer = feature.integer and (word or interval).fraction_bits <= 0
    return fit_code_to_interval(replace(feature, word=word or interval, integer=is_integer), interval)


def _choose_fraction_bits(values: Floats, low: float, high: float, is_integer: bool) -> int:
    """Resolve the narrowest gap between quantiles of the distinct values, which zeros and heavy tails do not widen."""
    magnitude = max(abs(low), abs(high)) or 1
    fraction_bits = 0
    if not is_integer:
        levels = np.unique(np.append(values, [low, high]))
        quantiles = levels[np.linspace(0, len(levels) - 1, QUANTILE_COUNT + 1).astype(int)]
        gaps = np.diff(quantiles)
        gap = gaps[gaps > ROUNDING_ERROR * np.abs(quantiles[1:])].min(initial=magnitude)
        fraction_bits = 1 - math.frexp(gap / STEPS_PER_QUANTILE or gap)[1]
    integer_bits, span_bits = math.frexp(magnitude)[1], math.frexp(high - low or magnitude)[1]
    max_fraction_bits = max(MAX_USUAL_BITS - integer_bits, MIN_SPAN_BITS - span_bits)
    return min(fraction_bits, max_fraction_bits, MAX_CODE_BITS - (low < 0) - integer_bits, FRACTION_BITS_RANGE[-1])
