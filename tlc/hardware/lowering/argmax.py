"""The index of the highest score, by a reduction tree. The lowest index wins a tie."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from tlc.hardware.lowering.luts import Bits, LutMapper
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import Value
from tlc.support.arrays import Ints
from tlc.support.fpga import SMALL_LUT_INPUTS

MAX_LUT_SCORE_BITS = 7  # wider scores are compared on the carry chain


class ArgmaxCandidate(NamedTuple):
    """The maximum over a group of classes."""

    score: list[Value]  # bits, LSB first
    index_bits: list[Value]  # an index into `classes`, LSB first
    classes: list[int]


def lower_word_argmax(builder: NetlistBuilder, scores: Sequence[Value]) -> Value:
    """For scores of any width."""
    level: list[tuple[Value, Value]] = [(score, index) for index, score in enumerate(scores)]
    while len(level) > 1:
        maxima = []
        for (first, first_index), (second, second_index) in zip(level[::2], level[1::2], strict=False):
            select = builder.add_greater_equal(first, second, "first_wins")
            score = builder.add_mux(select, first, second, "best_votes")
            maxima.append((score, builder.add_mux(select, first_index, second_index, "best_class")))
        level = maxima + level[2 * len(maxima) :]
    return level[0][1]


def lower_lut_argmax(mapper: LutMapper, scores: Sequence[list[Value]]) -> Value:
    """For narrow scores, given as bits. One node compares three or four scores if they fit one LUT."""
    if mapper.fits_one_lut(scores):
        return mapper.builder.add_concat(mapper.map_function(_compute_argmax, scores, "class_code"), "class_index")
    width, lut_inputs = max(map(len, scores)), mapper.lut_inputs
    radix = 4 if lut_inputs > SMALL_LUT_INPUTS and 4 * width <= lut_inputs else 2
    if 3 * width == lut_inputs and len(scores) <= 3 ** (lut_inputs // 2):
        radix = 3  # the index is then in binary-coded ternary, which one last LUT level decodes
    level = [ArgmaxCandidate(score, [], [index]) for index, score in enumerate(scores)]
    while len(level) > 1:
        level = [_reduce_group(mapper, level[start : start + radix]) for start in range(0, len(level), radix)]
    _, index_bits, classes = level[0]
    if radix == 3:
        index_bits = mapper.map_function(np.array(classes).__getitem__, [index_bits], "class_code")
    return mapper.builder.add_concat(index_bits, "class_index")


def _compute_argmax(*scores: Ints) -> Ints:
    return np.argmax(scores, axis=0)


def _reduce_group(mapper: LutMapper, group: list[ArgmaxCandidate]) -> ArgmaxCandidate:
    if len(group) == 1:
        return group[0]
    scores = [candidate.score for candidate in group]
    if mapper.fits_one_lut(scores):
        select = mapper.map_function(_compute_argmax, scores, "winner")
        max_score = mapper.map_function(lambda *scores: np.max(scores, axis=0), scores, "best_votes")
    else:
        select = [_map_less_than(mapper, *scores)]
        max_score = _map_mux(mapper, select, scores, "best_votes")
    select += [0] * ((len(group) - 1).bit_length() - len(select))
    index_bits = _map_mux(mapper, select, [candidate.index_bits for candidate in group], "best_class")
    classes = [0] * (1 << len(index_bits) + len(select))
    for position, candidate in enumerate(group):
        start = position << len(index_bits)
        classes[start : start + len(candidate.classes)] = candidate.classes
    return ArgmaxCandidate(max_score, index_bits + select, classes)


def _map_less_than(mapper: LutMapper, first: Bits, second: Bits) -> Value:
    """A ripple comparator. Each LUT takes the carry and as many more bits as fit."""
    carry: Value = 0
    start = 0
    while start < max(len(first), len(second)):
        part = slice(start, start + (mapper.lut_inputs - bool(start)) // 2)
        arguments = [first[part], second[part], [carry]]
        carry = mapper.map_predicate(lambda a, b, carry_in: b + carry_in > a, arguments, "second_wins")
        start = part.stop
    return carry


def _map_mux(mapper: LutMapper, select: Bits, words: Sequence[Bits], name: str) -> list[Value]:
    return [
        mapper.map_predicate(lambda index, choices: choices >> index & 1, [select, bits], name)
        for bits in zip_longest(*words, fillvalue=0)
    ]
