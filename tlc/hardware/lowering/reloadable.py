"""The tables and the threshold of a reloadable circuit, as cells whose contents no pass can see."""

from collections.abc import Sequence

from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import CircuitLayer, LutMemory, Value
from tlc.model.definition import ModelDefinition


def lower_lut_memories(builder: NetlistBuilder, model: ModelDefinition, units: Sequence[Value]) -> list[Value]:
    """One bit for each of the model's truth tables."""
    builder.layer, signals = CircuitLayer.LUT, list(units)
    for index, table in enumerate(model.tables):
        address = tuple(signals[signal] for signal in table.inputs)
        signals.append(builder.add_cell(LutMemory(index), address, 1, f"table{index}"))
    return signals[len(units) :]


def lower_stored_threshold(builder: NetlistBuilder, model: ModelDefinition, bit_count: int) -> Value:
    """The threshold's bits are the memories after those of the tables, as in `list_contents`."""
    indices = enumerate(range(len(model.tables), len(model.tables) + bit_count))
    bits = [builder.add_cell(LutMemory(index), (), 1, f"threshold_bit{position}") for position, index in indices]
    return builder.add_concat(bits, "threshold")
