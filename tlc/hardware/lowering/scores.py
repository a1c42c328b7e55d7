"""Lowers a model's trees and truth tables to one score per class. Every output head reads these scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tlc.hardware.lowering.leaf_scores import lower_leaf_scores
from tlc.hardware.lowering.luts import LutMapper, lower_truth_tables
from tlc.hardware.lowering.popcount import lower_popcount
from tlc.hardware.lowering.reloadable import lower_lut_memories
from tlc.hardware.lowering.trees import format_class_identifier, lower_trees
from tlc.hardware.netlist.cells import CircuitLayer, Value, invert_bits, shift_left
from tlc.model.definition import ModelDefinition


class ScoreSignals(NamedTuple):
    """By class index, the model's votes minus one constant. Either `words` or `bits` is empty."""

    words: list[Value]
    bits: list[list[Value]]  # if the votes are counted in LUTs: the LUT outputs, LSB first
    is_one_hot: bool = False  # exactly one score is 1 and the others are 0


def lower_scores(
    mapper: LutMapper, model: ModelDefinition, units: Sequence[Value], max_fan_in: int | None
) -> ScoreSignals:
    builder = mapper.builder
    if model.head.aggregation == "score_sum":
        return ScoreSignals(lower_leaf_scores(builder, model, units), [])
    trees = lower_trees(builder, model, units, max_fan_in)
    if model.head.aggregation == "single_tree":
        return ScoreSignals([trees[0].get(index, 0) for index in range(len(model.classes))], [], is_one_hot=True)
    lower_tables = lower_lut_memories if mapper.is_reloadable else lower_truth_tables
    return ScoreSignals([], _count_votes(mapper, model, trees, lower_tables(builder, model, units)))


def _count_votes(
    mapper: LutMapper, model: ModelDefinition, trees: Sequence[Mapping[int, Value]], table_outputs: Sequence[Value]
) -> list[list[Value]]:
    """Each class's votes minus the score offset, as bits, LSB first."""
    mapper.builder.layer = CircuitLayer.VOTE_COUNT
    addends: list[list[Value]] = [[] for _ in model.score_names]
    bases = [model.base_votes.get(index, 0) for index in range(len(addends))]
    for gates in trees:
        for index, gate in gates.items():
            addends[index].append(gate)
    for table, bit in zip(model.tables, table_outputs, strict=True):
        for index, votes in table.votes.items():
            bases[index] += min(votes, 0)
            literal, weight = bit if votes > 0 else invert_bits(bit), abs(votes)
            addends[index] += [
                shift_left(literal, shift) for shift in range(weight.bit_length()) if weight >> shift & 1
            ]
    offset = min(bases)
    return [
        lower_popcount(mapper, [base - offset, *addends[index]], f"votes_{format_class_identifier(model, index)}")
        for index, base in enumerate(bases)
    ]
