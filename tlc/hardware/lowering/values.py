"""Lowers a regressor to the word on `value_o`."""

from collections.abc import Iterable, Sequence

import numpy as np

from tlc.hardware.lowering.comparators import lower_weighted_terms
from tlc.hardware.lowering.inputs import FeatureSignals
from tlc.hardware.lowering.leaf_scores import add_adder_tree
from tlc.hardware.lowering.luts import LutMapper
from tlc.hardware.lowering.scores import lower_scores
from tlc.hardware.lowering.trees import lower_leaves
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import (
    CircuitLayer,
    Ref,
    Value,
    get_max_value,
    get_width,
    invert_bits,
    shift_left,
    slice_bits,
    split_bits,
)
from tlc.model.definition import ModelDefinition
from tlc.model.values import ValueEncoding, compute_score_range, compute_vote_range
from tlc.support.fpga import LUT_INPUTS
from tlc.support.signed_digits import to_signed_digits


def lower_value(
    mapper: LutMapper,
    model: ModelDefinition,
    features: Sequence[FeatureSignals],
    units: Sequence[Value],
    max_fan_in: int | None,
) -> Value:
    """The bit pattern of the word that the model's `ValueEncoding` gives its score."""
    builder, encoding = mapper.builder, ValueEncoding.from_model(model)
    if model.is_regression_tree:
        return _lower_single_tree(builder, model, units, encoding, max_fan_in)
    words, bits, _ = lower_scores(mapper, model, units, max_fan_in)
    score = words[0] if words else builder.add_concat(bits[0], "score_value")
    low, high = compute_score_range(model)
    if model.sum_unit is not None:
        builder.layer = CircuitLayer.WEIGHTED_SUM
        terms, bias = lower_weighted_terms(builder, model.units[model.sum_unit], "weighted_sum", features)
        constant = bias + compute_vote_range(model)[0] - low
        score = _add_linear_form(builder, [(1, score), *terms], constant, (high - low).bit_length(), "weighted_sum")
    builder.layer = CircuitLayer.VALUE_OUTPUT
    return _scale_score(builder, score, low, encoding)


def _lower_single_tree(
    builder: NetlistBuilder,
    model: ModelDefinition,
    units: Sequence[Value],
    encoding: ValueEncoding,
    max_fan_in: int | None,
) -> Value:
    """Each bit is an OR of leaves. Their words are constants, so neither the base nor the scaling needs an adder."""
    tree, base = model.trees[0], model.base_votes.get(0, 0)
    votes = [leaf.class_scores.get(0, 0) for leaf in tree.leaves.values()]
    patterns = dict(
        zip(votes, encoding.to_patterns(encoding.encode_scores(base + np.array(votes))).tolist(), strict=True)
    )
    builder.layer = CircuitLayer.AND
    gates = lower_leaves(builder, tree, units, "", max_fan_in, lambda leaf: patterns[leaf.class_scores.get(0, 0)])
    builder.layer, bits = CircuitLayer.VALUE_OR, []
    for bit in range(encoding.format.bits):
        ones, zeros = ([g for word in gates if word >> bit & 1 == level for g in gates[word]] for level in (1, 0))
        if len(zeros) < len(ones):  # exactly one leaf is active, so the smaller set decides
            bits.append(invert_bits(builder.add_or_tree(zeros, f"value_bit{bit}_inverted", max_fan_in)))
        else:
            bits.append(builder.add_or_tree(ones, f"value_bit{bit}", max_fan_in))
    return builder.add_concat(bits, "value_word")


def _scale_score(builder: NetlistBuilder, score: Value, min_score: int, encoding: ValueEncoding) -> Value:
    """`score` is the model's less `min_score`. The product wraps only where saturation replaces it."""
    word, multiplier, shift = encoding.format, encoding.multiplier, encoding.shift
    if encoding.is_scaled and get_width(score) <= LUT_INPUTS and isinstance(score, Ref):  # a LUT per output bit
        words = encoding.encode_scores(min_score + np.arange(1 << get_width(score)))
        return builder.add_lookup(split_bits(score), encoding.to_patterns(words).tolist(), "scaled_value")
    addend = multiplier * min_score + encoding.addend
    product = _add_linear_form(builder, [(multiplier, score)], addend, shift + word.bits, "scaled_value")
    result = slice_bits(product, shift, word.bits)
    if not encoding.is_scaled:
        return result
    is_not_below = builder.add_threshold([(multiplier, score)], (word.min_word << shift) - addend, "value_not_below")
    is_above = builder.add_threshold([(multiplier, score)], (word.max_word + 1 << shift) - addend, "value_above")
    result = builder.add_mux(is_not_below, result, word.min_word % (1 << word.bits), "value_limited")
    return builder.add_mux(is_above, word.max_word, result, "value_saturated")


def _add_linear_form(
    builder: NetlistBuilder, terms: Iterable[tuple[int, Value]], constant: int, bits: int, name: str
) -> Value:
    """`constant + sum(weight * value)` modulo `2 ** bits`, from shifts and unsigned adders."""
    addends = []
    for weight, value in terms:
        if isinstance(value, int):
            constant += weight * value
            continue
        binary = [(1 if weight > 0 else -1, shift) for shift in range(weight.bit_length()) if abs(weight) >> shift & 1]
        for sign, shift in min(binary, to_signed_digits(weight), key=len):
            addends.append(shift_left(value if sign > 0 else invert_bits(value), shift))
            constant -= get_max_value(addends[-1]) * (sign < 0)  # -x is ~x less the maximum
    total = builder.add_sum(add_adder_tree(builder, addends, 0, name), constant % (1 << bits), f"{name}_biased")
    return slice_bits(total, 0, bits)
