"""The datapath properties: each output port equals the specification for the corresponding input row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from tlc.compiler.directory import BuildDirectory
from tlc.model.features import NumberFeature
from tlc.prove.errors import UndecidedError
from tlc.prove.features import CodeField, FloatField
from tlc.prove.graph import TRUE, Graph, Word, to_terms
from tlc.prove.matching import Matcher
from tlc.prove.properties import Property
from tlc.prove.raw_inputs import RawInput
from tlc.prove.signatures import sample_input_signatures
from tlc.prove.specification import ScoreWord, Specification
from tlc.prove.unrolling import PortBit, Unrolling
from tlc.prove.values import make_value_miter


def make_datapath_properties(
    build: BuildDirectory, unrolling: Unrolling, input_cycle: int, deadline: float
) -> list[Property]:
    """Return a property per data output, for a row that enters in `input_cycle` and leaves in the last cycle."""
    graph, manifest, output_cycle = unrolling.graph, build.manifest, len(unrolling.stimulus) - 1
    bus = _make_input_bus(build, graph, input_cycle)
    outputs = {port: unrolling.get_port(port, output_cycle) for port in unrolling.design.outputs if port != "valid_o"}
    matcher = Matcher(unrolling, deadline)
    raw_inputs = {
        index: RawInput(matcher, feature, entry, bus)
        for index, (feature, entry) in enumerate(zip(build.model.features, manifest.inputs, strict=True))
        if "format" in entry and isinstance(feature, NumberFeature)
    }
    specification = Specification(build.model, _make_fields(build, bus, raw_inputs, matcher), matcher)
    score_ports = _ScorePorts(build, specification)
    # By port name: a function from the port's word to a literal that is 1 where the word is incorrect.
    miters: dict[str, Callable[[Word], int]] = {
        "class_o": lambda word: graph.make_miter(word, specification.make_class_index()),
        "value_o": lambda word: make_value_miter(specification, word),
        "margin_o": lambda word: graph.make_miter(word, specification.make_margin()),
        "scores_o": lambda word: _make_scores_miter(
            graph, word, score_ports.make_class_scores(), manifest.score_bits or 0, manifest.score_offset or 0
        ),
        "score_o": lambda word: _make_scores_miter(graph, word, [score_ports.binary_score], len(word), 0),
        "saturated_o": lambda word: graph.make_miter(
            word, [graph.make_or(raw_input.make_saturation_flag() for raw_input in raw_inputs.values())]
        ),
    }
    if "threshold_i" in unrolling.design.inputs:
        threshold = unrolling.get_port("threshold_i", input_cycle)
        miters["class_o"] = lambda word: graph.make_miter(word, [score_ports.make_class_bit(threshold)])
    if unsupported := sorted(outputs.keys() - miters.keys()):
        raise UndecidedError(f"the prover has no specification for port {unsupported[0]}")
    return [
        Property(f"{port} is wrong for a row", unrolling, miters[port](word), bus, matcher)
        for port, word in outputs.items()
    ]


@dataclass
class _ScorePorts:
    """The specification of the score ports, and of the class under `threshold_i`."""

    build: BuildDirectory
    specification: Specification

    def make_class_scores(self) -> list[ScoreWord]:
        return self.specification.replace_votes(self.build.scores.by_class.model).scores

    @cached_property
    def binary_score(self) -> ScoreWord:
        assert self.build.scores.binary
        return self.specification.replace_votes(self.build.scores.binary.model).make_scores([{1: 1}])[0]

    def make_class_bit(self, threshold: Word) -> int:
        word, offset = self.binary_score
        difference = [*to_terms(word), (TRUE, offset), *to_terms(threshold, -1)]
        return self.specification.graph.make_non_negative(difference) ^ 1 ^ self.build.model.positive_class


def _make_input_bus(build: BuildDirectory, graph: Graph, cycle: int) -> Word:
    """Create the row's primary inputs before the unrolling does, so that their signatures are realistic rows."""
    bits = [PortBit(port.name, bit, cycle) for port in build.manifest.row_ports for bit in range(port.bits)]
    return list(map(graph.make_input, bits, sample_input_signatures(build), strict=True))


def _make_fields(
    build: BuildDirectory, bus: Word, raw_inputs: Mapping[int, RawInput], matcher: Matcher
) -> list[CodeField | FloatField]:
    fields: list[CodeField | FloatField] = []
    for index, (feature, entry) in enumerate(zip(build.model.features, build.manifest.inputs, strict=True)):
        bits = raw_inputs[index].make_code() if index in raw_inputs else bus[entry["lsb"] :][: entry["bits"]]
        if isinstance(feature, NumberFeature) and feature.encoding:
            fields.append(FloatField(matcher.graph, feature, bits))
        else:
            fields.append(CodeField(matcher, feature, entry, bits))
    return fields


def _make_scores_miter(graph: Graph, port: Word, scores: list[ScoreWord], field_width: int, field_offset: int) -> int:
    """Return 1 unless each unsigned field of `port`, lowest first, plus `field_offset` equals its score."""
    miters = []
    for index, (word, offset) in enumerate(scores):
        addend = offset - field_offset
        # Two's complement with guard bits, so that a score outside the field's range is a mismatch.
        width = max(len(word), addend.bit_length(), field_width) + 2
        expected = graph.make_sum([*to_terms(word), (TRUE, addend % (1 << width))])[:width]
        miters.append(graph.make_miter(port[index * field_width :][:field_width], expected))
    return graph.make_or(miters)
