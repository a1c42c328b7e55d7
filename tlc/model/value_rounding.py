"""Rounds a regressor's values to an output format or to fewer bits, with a bound on the error."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tlc.model.definition import Leaf, ModelDefinition, Tree
from tlc.model.values import ValueEncoding, compute_score_range
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.word_format import FixedPointFormat

SINGLE_TREE_GUARD_BITS = 6  # they cost no logic, since each leaf's word is a constant
MAX_SCALING_ERROR = Fraction(1, 2)  # in steps of the output format; rounding to the nearest word adds as much


class RoundedModel(NamedTuple):
    model: ModelDefinition
    max_error: float  # of a value that does not saturate


def round_values(model: ModelDefinition, output_format: str | None, score_bits: int | None = None) -> RoundedModel:
    """Narrow the leaf votes until the score fits `score_bits`, then scale the score to `output_format`."""
    error = 0.0
    if score_bits is not None:
        model, error = _limit_score_bits(model, score_bits)
    if output_format is not None:
        model, format_error = _apply_format(model, FixedPointFormat.parse(output_format))
        error += format_error
    return RoundedModel(model, error)


def check_output_format(output_format: str, values: Floats) -> None:
    """Raise `InputError` unless the format covers `values`, and tells the lowest from the highest."""
    word, low, high = FixedPointFormat.parse(output_format), float(np.min(values)), float(np.max(values))
    min_value, max_value = word.get_value_range(is_integer=False)
    if low < min_value - word.step / 2 or high >= max_value:
        raise InputError(
            f"{word} holds {min_value:g} to {max_value - word.step:g}, but the values run from {low:g} to {high:g}; "
            "give a wider `output_format`"
        )
    if 0 < high - low < word.step:
        raise InputError(
            f"{word} has a step of {word.step:g}, but the values only run from {low:g} to {high:g}; "
            "give a finer `output_format`"
        )


def _limit_score_bits(model: ModelDefinition, bits: int) -> RoundedModel:
    assert model.value_output
    result, step = RoundedModel(model, 0), Fraction(model.value_output.step)
    while (span := int(np.ptp(compute_score_range(result.model)))) >> bits:
        result = _rescale_leaves(model, step := step * 2 ** max(span.bit_length() - bits - 1, 1))
    if result.max_error and model.value_output.format:
        return result._replace(max_error=result.max_error + ValueEncoding.from_model(model).step)
    return result


def _apply_format(model: ModelDefinition, word: FixedPointFormat) -> RoundedModel:
    output = model.value_output
    assert output
    if output.format == str(word):
        return RoundedModel(model, 0)
    word_step, error = Fraction(word.step), ValueEncoding.from_model(model).step if output.format else 0
    low, high = compute_score_range(model)
    if not model.tables and output.sum_unit is None:  # leaves can hold scaled votes, so no multiplier is needed
        guard_bits = (len(model.trees) - 1).bit_length() or SINGLE_TREE_GUARD_BITS
        model, scaling_error = _rescale_leaves(model, word_step / 2**guard_bits)
        assert model.value_output
        offset, step = Fraction(model.value_output.offset), Fraction(model.value_output.step)
    else:
        exact_step, centre = Fraction(output.step), Fraction(low + high, 2)
        step = _shorten_step(exact_step, MAX_SCALING_ERROR * word_step / (high - centre or 1))
        offset = Fraction(output.offset) + (exact_step - step) * centre
        scaling_error = float(abs(exact_step - step) * (high - centre))
    output = replace(output, offset=float(offset + word_step / 2), step=float(step), format=str(word))
    return RoundedModel(replace(model, value_output=output), error + scaling_error + word.step / 2)


def _shorten_step(step: Fraction, tolerance: Fraction) -> Fraction:
    """Return the binary fraction within `tolerance` of `step` that has the fewest bits, and so the fewest adders."""
    resolution = Fraction(2) ** math.frexp(step)[1]
    while abs((rounded := round(step / resolution) * resolution) - step) > tolerance or not rounded:
        resolution /= 2
    return rounded


def _rescale_leaves(model: ModelDefinition, step: Fraction) -> RoundedModel:
    """Round each leaf of a sum of trees to a multiple of `step`. The offset takes each tree's minimum."""
    output = model.value_output
    assert output
    old_step, trees = Fraction(output.step), []
    offset, error = Fraction(output.offset) + old_step * model.base_votes.get(0, 0), Fraction(0)
    for tree in model.trees:
        values = {index: old_step * leaf.class_scores.get(0, 0) for index, leaf in tree.leaves.items()}
        minimum = min(values.values())
        votes = {index: math.floor((value - minimum) / step + Fraction(1, 2)) for index, value in values.items()}
        errors = [value - votes[index] * step for index, value in values.items()]
        offset, error = offset + (max(errors) + min(errors)) / 2, error + (max(errors) - min(errors)) / 2
        nodes = (Leaf.from_votes({0: votes.get(i, 0)}) if isinstance(n, Leaf) else n for i, n in enumerate(tree.nodes))
        trees.append(Tree(tuple(nodes)))
    output = replace(output, offset=float(offset), step=float(step))
    return RoundedModel(replace(model, trees=tuple(trees), base_votes={}, value_output=output), float(error))
