"""Estimates each cell's delay in nanoseconds, routing included, on an ECP5 of speed grade 8."""

import math
from collections import Counter

from tlc.hardware.netlist.cells import (
    Add,
    And,
    Cell,
    Concat,
    GreaterEqual,
    Input,
    Lookup,
    LutMemory,
    Mux,
    Netlist,
    Or,
    Ref,
    get_width,
)
from tlc.support.fpga import SMALL_LUT_INPUTS

REGISTER_NS = 1.1  # clock-to-output, setup, and a margin for worst-case routing
LUT_NS = 0.9
CARRY_ENTRY_NS = 1.55
CARRY_BIT_NS = 0.03
GLOBAL_WIRE_NS = 0.028  # a wire across the whole design, per square root of the design's bit count
GLOBAL_FANOUT = 16  # a net with this fanout spans the whole design


def estimate_delays(netlist: Netlist) -> list[float]:
    """Each delay includes the longest wire to the cell. Wires from inputs, comparators and high fanouts are long."""
    cells = netlist.cells
    fanins = [cell.fanin for cell in cells]
    fanout = Counter(source for fanin in fanins for source in set(fanin))
    global_wire_ns = GLOBAL_WIRE_NS * math.sqrt(sum(cell.width for cell in cells))

    def estimate_wire_length(source: int, sink: Cell) -> float:
        """As a fraction of the design's size."""
        if cells[source].layer is not sink.layer and isinstance(cells[source].op, Input | GreaterEqual):
            return 1
        return min(math.log(fanout[source], GLOBAL_FANOUT), 1)

    return [
        logic_ns
        and logic_ns + global_wire_ns * max((estimate_wire_length(source, cell) for source in fanin), default=0)
        for cell, fanin, logic_ns in zip(cells, fanins, map(_estimate_logic_delay, cells), strict=True)
    ]


def _estimate_logic_delay(cell: Cell) -> float:
    bits = sum(value.width for value in cell.operands if isinstance(value, Ref))
    match cell.op:
        case Input() | Concat():
            return 0
        case LutMemory():
            return LUT_NS * bool(bits) * (1 + max(bits - SMALL_LUT_INPUTS, 0) / 2)
        case And() | Or():
            return LUT_NS * max(math.log(bits, SMALL_LUT_INPUTS), bits > 1)
        case Lookup():
            return LUT_NS * (1 + max(bits - SMALL_LUT_INPUTS, 0) / 2)
        case Mux():
            return LUT_NS
        case GreaterEqual() if bits <= SMALL_LUT_INPUTS:
            return LUT_NS
        case Add() | GreaterEqual():
            has_inverter = any(isinstance(value, Ref) and value.inverted for value in cell.operands)
            has_input_lut = has_inverter or len(cell.operands) > 2
            return LUT_NS * has_input_lut + CARRY_ENTRY_NS + CARRY_BIT_NS * max(map(get_width, cell.operands))
    raise TypeError(f"no delay model for {cell.op}")
