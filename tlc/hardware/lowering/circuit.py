"""The lowering steps in order: input encoders, comparators, class scores, then one head per output port."""

import re
from collections.abc import Sequence

from tlc.hardware.lowering.heads import HEADS, Datapath, count_class_bits
from tlc.hardware.lowering.inputs import lower_inputs
from tlc.hardware.lowering.luts import LutMapper
from tlc.hardware.lowering.saturation import lower_units
from tlc.hardware.lowering.score_ports import lower_score_ports
from tlc.hardware.lowering.scores import ScoreSignals, lower_scores
from tlc.hardware.lowering.trees import MAX_FAN_IN
from tlc.hardware.lowering.values import lower_value
from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import Netlist
from tlc.hardware.ports import Port, PortRole, make_port
from tlc.model.definition import ModelDefinition, format_label
from tlc.model.input_layout import InputLayout
from tlc.support.fpga import LUT_INPUTS
from tlc.support.identifiers import NameAllocator, sanitise_identifier


def lower_model(
    model: ModelDefinition,
    module_name: str,
    layout: InputLayout | None = None,
    outputs: Sequence[PortRole] = (PortRole.CLASS,),
    *,
    lut_inputs: int = LUT_INPUTS,
    max_fan_in: int | None = MAX_FAN_IN,
    feature_ports: bool = False,
    config_ports: Sequence[Port] = (),
) -> Netlist:
    """Lowers the quantised `model`, with a port for each role in `outputs`, which may include the threshold.

    `layout` describes the input row; by default it carries the model's codes. `lut_inputs` is the LUT size for
    counters and argmax. With `max_fan_in=None`, a tree's AND and OR layers are one gate deep.
    With `config_ports`, the tables and the threshold are in memories that those ports write.
    Raises `InputError` if the model cannot provide one of the ports.
    """
    builder = NetlistBuilder(module_name)
    mapper = LutMapper(builder, lut_inputs, is_reloadable=bool(config_ports))
    inputs = lower_inputs(
        builder, layout or InputLayout(model), feature_ports, has_saturation_flag=PortRole.SATURATED in outputs
    )
    units = lower_units(builder, model, inputs)
    if model.value_output:
        scores = ScoreSignals([lower_value(mapper, model, inputs.features, units, max_fan_in)], [])
    else:
        scores = lower_scores(mapper, model, units, max_fan_in)
    score_ports = lower_score_ports(mapper, model, units, outputs, max_fan_in)
    datapath = Datapath(builder, mapper, model, scores, inputs.saturated, max_fan_in, score_ports)
    values = {}
    for role in filter(HEADS.__contains__, outputs):
        value, bits = HEADS[role](datapath)
        values[make_port(role, bits)] = value
    _add_class_constants(builder, model)
    return Netlist(
        module_name,
        tuple(builder.cells),
        (*builder.inputs, *config_ports),
        values,
        tuple(builder.constants),
        class_gates=tuple(scores.words) if scores.is_one_hot and PortRole.THRESHOLD not in outputs else (),
    )


def _add_class_constants(builder: NetlistBuilder, model: ModelDefinition) -> None:
    stems = NameAllocator()
    for index, label in enumerate(model.classes):
        stem = stems.allocate(sanitise_identifier(re.sub("^-", "minus ", format_label(label))) or f"unnamed{index}")
        builder.add_constant(f"CLASS_{stem.upper()}_INDEX", index, count_class_bits(model))
