"""The logic behind `scores_o`, `score_o` and `threshold_i`. Sums that the class also needs are shared with it."""

from collections.abc import Sequence
from typing import NamedTuple

from tlc.hardware.lowering.leaf_scores import lower_score_sums
from tlc.hardware.lowering.luts import LutMapper
from tlc.hardware.lowering.reloadable import lower_stored_threshold
from tlc.hardware.lowering.scores import lower_scores
from tlc.hardware.lowering.trees import format_class_identifier
from tlc.hardware.netlist.cells import CircuitLayer, Value, invert_bits
from tlc.hardware.ports import PortRole, make_port
from tlc.model.contents import count_threshold_bits
from tlc.model.definition import ModelDefinition
from tlc.model.integer_scores import BinaryScore, ClassScores
from tlc.model.scores import NormalisedScores


class ScorePorts(NamedTuple):
    class_words: Sequence[Value] = ()  # the fields of scores_o, where they are not the scores that give the class
    score: Value = 0
    score_bits: int = 0
    class_index: Value | None = None  # with a threshold port


def lower_score_ports(
    mapper: LutMapper, model: ModelDefinition, units: Sequence[Value], roles: Sequence[PortRole], max_fan_in: int | None
) -> ScorePorts:
    builder, ports = mapper.builder, ScorePorts()
    if PortRole.SCORES in roles and (votes := ClassScores.from_model(model).model) is not model:
        ports = ScorePorts(lower_score_sums(builder, votes, units, NormalisedScores.from_model(votes, by_class=True)))
    has_threshold = PortRole.THRESHOLD in roles or (mapper.is_reloadable and len(model.classes) == 2)
    if PortRole.SCORE not in roles and not has_threshold:
        return ports
    binary = BinaryScore.from_model(model)
    words, bits, _ = lower_scores(mapper, binary.model, units, max_fan_in)
    score = words[1] if words else builder.add_concat(bits[1], f"score_{format_class_identifier(binary.model, 1)}")
    class_index = _compare_with_threshold(mapper, score, binary) if has_threshold else None
    return ScorePorts(ports.class_words, score, binary.bits, class_index)


def _compare_with_threshold(mapper: LutMapper, score: Value, binary: BinaryScore) -> Value:
    """Returns the class index. Declares `threshold_i`, unless the threshold is stored."""
    builder = mapper.builder
    builder.layer = CircuitLayer.THRESHOLD
    if mapper.is_reloadable:
        threshold = lower_stored_threshold(builder, binary.model, count_threshold_bits(binary))
    else:
        builder.inputs.append(port := make_port(PortRole.THRESHOLD, binary.bits, binary.threshold))
        threshold = builder.add_input(port, 0, port.bits, "threshold")
    is_positive = builder.add_greater_equal(score, threshold, "is_positive")
    return is_positive if binary.positive else invert_bits(is_positive)
