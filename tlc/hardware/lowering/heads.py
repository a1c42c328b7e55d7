"""Output heads. Each computes one output port from the class scores.

A new output needs a `PortRole` with its `PortSpec`, and one function in `HEADS`.
"""

from collections.abc import Callable
from typing import NamedTuple

from tlc.hardware.lowering.argmax import MAX_LUT_SCORE_BITS, lower_lut_argmax, lower_word_argmax
from tlc.hardware.lowering.luts import LutMapper
from tlc.hardware.lowering.score_ports import ScorePorts
from tlc.hardware.lowering.scores import ScoreSignals
from tlc.hardware.lowering.trees import format_class_identifier
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import CircuitLayer, Value, get_width, invert_bits, slice_bits
from tlc.hardware.ports import PortRole
from tlc.model.definition import ModelDefinition
from tlc.model.scores import NormalisedScores
from tlc.model.values import ValueEncoding
from tlc.support.errors import InputError


class Datapath(NamedTuple):
    """The circuit as far as the class scores."""

    builder: NetlistBuilder
    mapper: LutMapper
    model: ModelDefinition
    scores: ScoreSignals
    saturated: Value
    max_fan_in: int | None
    score_ports: ScorePorts

    def make_score_words(self) -> list[Value]:
        """Bits are concatenated only here, or the pipeline would register both the bits and the words."""
        return self.scores.words or [
            self.builder.add_concat(bits, f"score_{format_class_identifier(self.model, index)}")
            for index, bits in enumerate(self.scores.bits)
        ]


HeadOutput = tuple[Value, int]  # the value of a port, and its width


def count_class_bits(model: ModelDefinition) -> int:
    return max(1, (len(model.classes) - 1).bit_length())


def _lower_class_head(datapath: Datapath) -> HeadOutput:
    builder, scores, bits = datapath.builder, datapath.scores, count_class_bits(datapath.model)
    if datapath.score_ports.class_index is not None:
        return datapath.score_ports.class_index, bits
    builder.layer = CircuitLayer.CLASS_INDEX if scores.is_one_hot else CircuitLayer.ARGMAX
    if scores.is_one_hot:
        index_bits = []
        for bit in range(bits):
            gates = [gate for index, gate in enumerate(scores.words) if index >> bit & 1]
            index_bits.append(builder.add_or_tree(gates, f"class_bit{bit}", datapath.max_fan_in))
        return builder.add_concat(index_bits, "class_index"), bits
    if scores.bits and max(map(len, scores.bits)) <= MAX_LUT_SCORE_BITS:
        return lower_lut_argmax(datapath.mapper, scores.bits), bits
    return lower_word_argmax(builder, datapath.make_score_words()), bits


def _lower_scores_head(datapath: Datapath) -> HeadOutput:
    builder, model = datapath.builder, datapath.model
    builder.layer = CircuitLayer.SCORE_OUTPUT
    scores = datapath.score_ports.class_words or datapath.make_score_words()
    bits = max(map(get_width, scores))
    return builder.add_concat(scores, "scores", bits), len(model.classes) * bits


def _lower_margin_head(datapath: Datapath) -> HeadOutput:
    """A reduction tree that keeps the two highest scores of each group."""
    builder, model = datapath.builder, datapath.model
    if datapath.scores.is_one_hot or len(model.classes) == 1:
        reason = "is a single tree" if datapath.scores.is_one_hot else "has one class"
        raise InputError(f"`margin` needs a vote between classes, and this model {reason}")
    if model.head.is_binary_score and NormalisedScores.from_model(model).bases[1]:
        raise InputError("`margin` needs a vote between classes, and this model's second class always wins")
    builder.layer = CircuitLayer.SCORE_OUTPUT
    scores = datapath.make_score_words()
    bits = max(map(get_width, scores))
    level: list[tuple[Value, Value]] = [(score, 0) for score in scores]
    while len(level) > 1:
        merged = []
        for (left, left_second), (right, right_second) in zip(level[::2], level[1::2], strict=False):
            is_left = builder.add_greater_equal(left, right, "left_is_max")
            other_max = builder.add_mux(is_left, right, left, "other_max")
            own_second = builder.add_mux(is_left, left_second, right_second, "own_second")
            is_other = builder.add_greater_equal(other_max, own_second, "other_is_second")
            second = builder.add_mux(is_other, other_max, own_second, "second_score")
            merged.append((builder.add_mux(is_left, left, right, "max_score"), second))
        level = merged + level[2 * len(merged) :]
    highest, second = level[0]
    total = builder.add_sum(_complement_word(builder, highest, bits), second, "margin_inverted")  # a - b = ~(~a + b)
    return _complement_word(builder, slice_bits(total, 0, bits), bits), bits


def _complement_word(builder: NetlistBuilder, value: Value, bits: int) -> Value:
    if isinstance(value, int):
        return (1 << bits) - 1 - value
    return invert_bits(value if value.width == bits else builder.add_zero_extension(value, bits, "extended_score"))


HEADS: dict[PortRole, Callable[[Datapath], HeadOutput]] = {
    PortRole.CLASS: _lower_class_head,
    PortRole.VALUE: lambda datapath: (datapath.scores.words[0], ValueEncoding.from_model(datapath.model).format.bits),
    PortRole.MARGIN: _lower_margin_head,
    PortRole.SCORES: _lower_scores_head,
    PortRole.SCORE: lambda datapath: (datapath.score_ports.score, datapath.score_ports.score_bits),
    PortRole.SATURATED: lambda datapath: (datapath.saturated, 1),
}
