"""The timing diagram of the simulated cycles from reset to the first outputs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.hardware.interfaces.ports import InterfacePort
from tlc.hardware.interfaces.signals import get_low_words, get_value_at
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.model.evaluator import ModelEvaluator
from tlc.simulation.testbench import build_stimulus
from tlc.support.arrays import Floats

COMBINATIONAL_ROWS = 10
INPUT_CYCLE_WINDOW = range(-2, 5)
OUTPUT_CYCLE_WINDOW = range(-2, 8)
MIN_ELIDED_CYCLES = 3


class Waveform(NamedTuple):
    port: InterfacePort
    is_flag: bool
    values: list[int | None]  # by column; None for an invalid output or elided cycles


class TimingDiagram(NamedTuple):
    cycles: list[int | None]  # by column, relative to the reset; None for a run of elided cycles
    waveforms: list[Waveform]
    input_column: int  # in which the first row is accepted
    output_column: int  # in which its result is first valid


def build_timing_diagram(build: BuildDirectory, rows: Floats) -> TimingDiagram:
    """`rows` are the first batch of a simulation, which drove these same cycles and checked each output."""
    build = build.select_streaming_top()
    manifest = build.manifest
    stimulus = build_stimulus(build, ModelEvaluator(build.model), build.input_layout.encode_rows(rows))
    if manifest.latency:
        reset_values = get_low_words(stimulus.signals[manifest.interface.ports[1].name])
        reset = int(np.flatnonzero(reset_values == reset_values[0])[-1])  # a stimulus starts in reset
        output_cycle = reset + 1 + int(stimulus.output_valid[reset + 1 :].argmax())
        input_cycle = int(stimulus.input_cycle[output_cycle])
        selected = {
            reset,
            reset + 1,
            *(input_cycle + n for n in INPUT_CYCLE_WINDOW),
            *(output_cycle + n for n in OUTPUT_CYCLE_WINDOW),
        }
    else:
        reset, input_cycle, output_cycle, selected = 0, 0, 0, set(range(COMBINATIONAL_ROWS))
    cycles = _elide_cycles(sorted(cycle for cycle in selected if reset <= cycle < len(stimulus)))
    waveforms = [
        Waveform(port, port.is_scalar, [_get_port_value(stimulus, port, cycle) for cycle in cycles])
        for port in manifest.interface.ports
        if port.name != "clk_i"
    ]
    relative_cycles = [None if cycle is None else cycle - reset for cycle in cycles]
    return TimingDiagram(relative_cycles, waveforms, cycles.index(input_cycle), cycles.index(output_cycle))


def _elide_cycles(cycles: list[int]) -> list[int | None]:
    columns: list[int | None] = [cycles[0]]
    for previous, cycle in pairwise(cycles):
        between = range(previous + 1, cycle)
        columns += [None, cycle] if len(between) >= MIN_ELIDED_CYCLES else [*between, cycle]
    return columns


def _get_port_value(stimulus: Stimulus, port: InterfacePort, cycle: int | None) -> int | None:
    if cycle is None or (port.qualifier and not stimulus.output_valid[cycle]):
        return None
    return get_value_at(stimulus.signals[port.name], cycle)
