"""From a quantised model to its final netlist: lowering, optimisation passes and pipelining."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tlc.compiler.manifest import Timing
from tlc.compiler.options import BuildOptions
from tlc.compiler.reloading import make_configuration
from tlc.compiler.targets import TARGETS
from tlc.hardware.lowering.circuit import lower_model
from tlc.hardware.lowering.trees import MAX_FAN_IN
from tlc.hardware.netlist.cells import Netlist
from tlc.hardware.passes.adders import make_adders
from tlc.hardware.passes.dead_code import eliminate_dead_cells
from tlc.hardware.passes.pipeline import estimate_timing, pipeline_for_clock, pipeline_for_latency
from tlc.hardware.passes.simplify import simplify_logic
from tlc.hardware.ports import Port, PortRole
from tlc.model.definition import ModelDefinition
from tlc.model.fixed_point import RawInputLayout, has_input_words
from tlc.model.input_layout import InputLayout
from tlc.support.errors import InputError
from tlc.support.fpga import FAMILIES
from tlc.support.messages import format_count

# The option that adds each optional output, in port order.
OUTPUT_OPTIONS = {PortRole.MARGIN: "margin", PortRole.SCORES: "scores", PortRole.SATURATED: "saturation_flag"}


def make_input_layout(model: ModelDefinition, options: BuildOptions) -> InputLayout:
    """`model` already has the words of `options.input_format`."""
    if options.raw_inputs or has_input_words(model):
        return RawInputLayout(model, {})
    if options.saturation_flag:
        raise InputError("`saturation_flag` needs `raw_inputs`: without it, values saturate outside the circuit")
    return InputLayout(model)


def build_netlist(model: ModelDefinition, options: BuildOptions) -> Netlist:
    """The final netlist of the quantised `model`."""
    return insert_registers(build_logic(model, make_input_layout(model, options), options), options)[0]


def build_logic(model: ModelDefinition, layout: InputLayout, options: BuildOptions) -> Netlist:
    """The combinational netlist of the quantised `model`."""
    name = f"{options.name}_core" if options.wrapper_type else options.name
    outputs = [PortRole.VALUE if model.value_output else PortRole.CLASS]
    outputs += [role for role, option in OUTPUT_OPTIONS.items() if getattr(options, option)]
    outputs += _list_binary_ports(model, options)
    if TARGETS[options.target].is_hardware:
        config_ports = make_configuration(model).ports if options.reloadable else []
        return build_hardware_logic(model, name, layout, outputs, options.family, options.feature_ports, config_ports)
    is_gates = options.target == "netlist"
    lut_inputs, max_fan_in = _select_lut_inputs(model, options.family), None if is_gates else MAX_FAN_IN
    netlist = lower_model(model, name, layout, outputs, lut_inputs=lut_inputs, max_fan_in=max_fan_in)
    return eliminate_dead_cells(netlist if is_gates else replace(netlist, class_gates=()))  # C warns of unused gates


def _list_binary_ports(model: ModelDefinition, options: BuildOptions) -> list[PortRole]:
    """The ports of a two-class score. Raises `InputError` if `model` has too few or too many classes for an option."""
    classes = format_count(class_count := len(model.classes), "class", "classes")
    if options.threshold_port and class_count != 2:
        raise InputError(f"`threshold_port` needs two classes, and this model has {classes}")
    if options.scores and class_count < 2:
        raise InputError(f"`scores` needs at least two classes, and this model has {classes}")
    return [PortRole.SCORE] * (options.scores and class_count == 2) + [PortRole.THRESHOLD] * options.threshold_port


def build_hardware_logic(
    model: ModelDefinition,
    name: str,
    layout: InputLayout,
    outputs: Sequence[PortRole],
    family: str,
    feature_ports: bool = False,
    config_ports: Sequence[Port] = (),
) -> Netlist:
    """The combinational netlist for an HDL target, optimised for `family`."""
    lut_inputs = _select_lut_inputs(model, family)
    netlist = lower_model(
        model, name, layout, outputs, lut_inputs=lut_inputs, feature_ports=feature_ports, config_ports=config_ports
    )
    return make_adders(eliminate_dead_cells(simplify_logic(netlist)), family)


def _select_lut_inputs(model: ModelDefinition, family: str) -> int:
    return model.lut_inputs or FAMILIES[family].lut_inputs


def insert_registers(logic: Netlist, options: BuildOptions) -> tuple[Netlist, Timing | None]:
    if not TARGETS[options.target].is_hardware:
        return logic, None
    clock_mhz = options.target_clock_mhz
    if options.pipeline == "auto":
        netlist = pipeline_for_clock(logic, clock_mhz, options.family)
    else:
        netlist = pipeline_for_latency(logic, options.pipeline) if options.pipeline else logic
    fmax_mhz, required_latency = estimate_timing(logic, netlist, clock_mhz, options.family)
    timing = Timing(clock_mhz, options.clock_mhz is not None, math.ceil(fmax_mhz * 10) / 10, required_latency)
    has_enable = options.clock_enable or bool(options.wrapper_type and options.wrapper_type.needs_core_enable)
    return replace(netlist, has_enable=has_enable), timing
