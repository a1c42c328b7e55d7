"""Unrolls a design over a number of clock cycles into a graph, from an arbitrary initial state."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tlc.prove.cells import BitValue, CellEvaluator
from tlc.prove.design import REGISTER_TYPE, FlatDesign, Net, YosysCell
from tlc.prove.errors import Trace, UndecidedError
from tlc.prove.graph import FALSE, TRUE, Assignment, Graph, Word

CONSTANT_NETS: dict[Net, BitValue] = {"0": FALSE, "1": TRUE}

Stimulus = Sequence[Mapping[str, int]]  # per cycle, the values of the one-bit inputs that are fixed
CellInstances = list[tuple[YosysCell, int]]  # (cell, cycle) pairs


class PortBit(NamedTuple):
    """The name of the primary input for one bit of an input port in one cycle."""

    port: str
    bit: int
    cycle: int


class InitialStateBit(NamedTuple):
    """The name of the primary input for one register bit in cycle 0."""

    net: Net


class Unrolling:
    """Builds the logic cone of each signal on demand. Inputs that `stimulus` does not fix are unconstrained."""

    def __init__(self, design: FlatDesign, stimulus: Stimulus) -> None:
        self.design, self.stimulus, self.graph = design, stimulus, Graph()
        self.evaluator = CellEvaluator(self.graph)
        for cell in design.cells:
            if cell.type != REGISTER_TYPE and not self.evaluator.supports_cell(cell):
                raise UndecidedError(f"the design has a {cell.type} cell, which the prover does not support")
        self._net_values: list[dict[Net, BitValue]] = [dict(CONSTANT_NETS) for _ in stimulus]

    def get_port(self, name: str, cycle: int) -> list[int]:
        return self.get_word(self.design.ports[name], cycle)

    def get_word(self, nets: Sequence[Net], cycle: int) -> list[int]:
        stack = self._find_unevaluated_drivers(nets, cycle)
        expanded: set[tuple[YosysCell, int]] = set()
        while stack:
            cell, cell_cycle = stack[-1]
            if cell.outputs[0] in self._net_values[cell_cycle]:
                stack.pop()
            elif dependencies := self._try_evaluate_cell(cell, cell_cycle):
                expanded.add((cell, cell_cycle))
                if not expanded.isdisjoint(dependencies):
                    raise UndecidedError("the design has a combinational loop")
                stack += dependencies
        return [self.evaluator.to_literal(self._get_net_value(net, cycle)) for net in nets]

    def iter_named_words(self) -> Iterator[tuple[str, list[int | None]]]:
        """Yield each named wire once per cycle in which part of it was evaluated. Unevaluated bits are None."""
        for values in self._net_values:
            for name, nets in self.design.wires.items():
                if any(net in values and net not in CONSTANT_NETS for net in nets):
                    yield name, [bit if isinstance(bit := values.get(net), int) else None for net in nets]

    def extract_trace(self, assignment: Assignment) -> Trace:
        return [
            {name: decode_word(self.get_port(name, cycle), assignment) for name in self.design.inputs}
            for cycle in range(len(self.stimulus))
        ]

    def _find_unevaluated_drivers(self, nets: Sequence[Net], cycle: int) -> CellInstances:
        values, drivers = self._net_values[cycle], self.design.drivers
        return list(dict.fromkeys((drivers[net], cycle) for net in nets if net not in values and net in drivers))

    def _get_net_value(self, net: Net, cycle: int) -> BitValue:
        values, fixed_inputs = self._net_values[cycle], self.stimulus[cycle]
        if net in values:
            return values[net]
        if isinstance(net, str):
            return self.evaluator.make_undefined()
        if net not in self.design.input_bits:
            raise UndecidedError("the logic reads the clock or an undriven wire")
        port, bit = self.design.input_bits[net]
        values[net] = fixed_inputs[port] if port in fixed_inputs else self.graph.make_input(PortBit(port, bit, cycle))
        return values[net]

    def _try_evaluate_cell(self, cell: YosysCell, cycle: int) -> CellInstances:
        """Evaluate `cell` and return an empty list, or return the cells that must be evaluated first."""
        nets = cell.connections
        if cell.type == REGISTER_TYPE:
            if cycle:
                return self._try_copy_nets(cell, cycle, nets["D"], cycle - 1)
            return self._store_outputs(cell, cycle, [self.graph.make_input(InitialStateBit(net)) for net in nets["Q"]])
        if cell.type == "$mux":  # short-circuit a fixed clock enable, or the design is duplicated for every cycle
            if dependencies := self._find_unevaluated_drivers(nets["S"], cycle):
                return dependencies
            if (select := self._get_net_value(nets["S"][0], cycle)) in (FALSE, TRUE):
                return self._try_copy_nets(cell, cycle, nets["B" if select else "A"], cycle)
        ports = [port for port, direction in cell.port_directions.items() if direction == "input"]
        if dependencies := self._find_unevaluated_drivers([net for port in ports for net in nets[port]], cycle):
            return dependencies
        operands = {port: [self._get_net_value(net, cycle) for net in nets[port]] for port in ports}
        return self._store_outputs(cell, cycle, self.evaluator.evaluate_cell(cell, operands))

    def _try_copy_nets(self, cell: YosysCell, cycle: int, sources: Sequence[Net], source_cycle: int) -> CellInstances:
        if dependencies := self._find_unevaluated_drivers(sources, source_cycle):
            return dependencies
        return self._store_outputs(cell, cycle, [self._get_net_value(net, source_cycle) for net in sources])

    def _store_outputs(self, cell: YosysCell, cycle: int, bits: Sequence[BitValue]) -> CellInstances:
        for net, bit in zip(cell.outputs, bits, strict=True):
            self._net_values[cycle][net] = self.evaluator.to_literal(bit) if net in self.design.named_nets else bit
        return []


def decode_word(word: Word, assignment: Assignment) -> int:
    """Return the unsigned value of a word of primary inputs and constants. Unassigned inputs are 0."""
    return sum((literal & 1 ^ assignment.get(literal >> 1, 0)) << position for position, literal in enumerate(word))
