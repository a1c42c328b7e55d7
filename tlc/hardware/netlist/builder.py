"""Netlist construction, with constant folding, range-based sizing and structural hashing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from tlc.hardware.netlist.cells import (
    Add,
    And,
    Cell,
    CircuitLayer,
    Concat,
    Constant,
    GreaterEqual,
    Input,
    Lookup,
    Mux,
    Netlist,
    Op,
    Or,
    Ref,
    Threshold,
    Value,
    get_max_value,
    shift_left,
)
from tlc.hardware.ports import Port
from tlc.support.identifiers import PORTS, NameAllocator


class NetlistBuilder:
    """Each `add_*` method for logic returns a constant or an existing cell instead of a new one where it can."""

    def __init__(self, module_name: str) -> None:
        self.cells: list[Cell] = []
        self.inputs: list[Port] = []
        self.constants: list[Constant] = []
        self.layer = CircuitLayer.INPUT  # assigned to new cells
        self.names = NameAllocator((module_name, *PORTS))
        self._refs: dict[tuple[Op, tuple[Value, ...]], Ref] = {}
        self._pending_comment = ""

    @contextmanager
    def attach_comment(self, text: str) -> Iterator[None]:
        """Attaches `text` to the first cell that is created in the block, if there is one."""
        outer_comment, self._pending_comment = self._pending_comment, text
        yield
        self._pending_comment = outer_comment

    def add_constant(self, name: str, value: int, bits: int | None = None) -> str:
        """Returns the allocated name."""
        self.constants.append(Constant(self.names.allocate(name), value, bits))
        return self.constants[-1].name

    def add_cell(self, op: Op, operands: tuple[Value, ...], max_value: int, name: str, keep: bool = False) -> Ref:
        ref = self._refs.setdefault((op, operands), Ref(len(self.cells), max_value))
        if ref.cell == len(self.cells):
            name = self.names.allocate(name)
            self.cells.append(Cell(op, operands, max_value, name, self.layer, self._pending_comment, keep))
            self._pending_comment = ""
        return ref

    def add_input(self, port: Port, lsb: int, bits: int, name: str, constants: tuple[str, ...] = ()) -> Value:
        """`port[lsb +: bits]`, where `port` is one of `inputs`."""
        return self.add_cell(Input(port, lsb, constants), (), (1 << bits) - 1, name)

    def add_threshold(self, terms: Iterable[tuple[int, Value]], threshold: int, name: str) -> Value:
        """1 if `sum(weight * value) >= threshold`, for `terms` of (weight, value)."""
        weights: dict[Ref, int] = {}
        for weight, value in terms:
            if isinstance(value, int):
                threshold -= weight * value
            else:
                unshifted = value._replace(shift=0) if value.shift else value
                weights[unshifted] = weights.get(unshifted, 0) + (weight << value.shift)
        operands = sorted(ref for ref, weight in weights.items() if weight)
        extremes = [weights[ref] * ref.max_value for ref in operands]
        if threshold <= sum(extreme for extreme in extremes if extreme < 0):
            return 1
        if threshold > sum(extreme for extreme in extremes if extreme > 0):
            return 0
        divisor = math.gcd(*weights.values())
        op = Threshold(tuple(weights[ref] // divisor for ref in operands), -(-threshold // divisor))
        return self.add_cell(op, tuple(operands), 1, name)

    def add_sum(self, first: Value, second: Value, name: str) -> Value:
        if isinstance(first, int) and isinstance(second, int):
            return first + second
        if first == 0 or second == 0:
            return first or second
        return self.add_cell(Add(), (first, second), get_max_value(first) + get_max_value(second), name)

    def add_greater_equal(self, first: Value, second: Value, name: str) -> Value:
        if (first if isinstance(first, int) else 0) >= get_max_value(second) or first == second:
            return 1
        if isinstance(second, int) and get_max_value(first) < second:
            return 0
        return self.add_cell(GreaterEqual(), (first, second), 1, name)

    def add_and(self, bits: Iterable[Value], name: str) -> Value:
        return self._add_gate(And(), 0, bits, name)

    def add_or(self, bits: Iterable[Value], name: str) -> Value:
        return self._add_gate(Or(), 1, bits, name)

    def add_or_tree(self, bits: Sequence[Value], name: str, max_fan_in: int | None) -> Value:
        """The OR of `bits`, from gates of at most `max_fan_in` inputs."""
        while max_fan_in and len(bits) > max_fan_in:
            starts = range(0, len(bits), max_fan_in)
            bits = [self.add_or(bits[start : start + max_fan_in], f"{name}_part") for start in starts]
        return self.add_or(bits, name)

    def _add_gate(self, op: And | Or, controlling_value: int, bits: Iterable[Value], name: str) -> Value:
        operands = dict.fromkeys(bits)
        if controlling_value in operands:
            return controlling_value
        operands.pop(1 - controlling_value, None)
        return self.add_cell(op, tuple(operands), 1, name) if operands else 1 - controlling_value

    def add_lookup(self, address: Sequence[Value], entries: Sequence[int], name: str, keep: bool = False) -> Value:
        """`address` lists unshifted fields, lowest first; a constant is one bit. Don't-care fields are removed."""
        sizes = [2 if isinstance(field, int) else 1 << field.width for field in address]
        rom = np.array(entries, dtype=object).reshape(sizes, order="F")
        # Constants are applied first, since they can make another field a don't-care.
        rom = rom[(*(field if isinstance(field, int) else slice(None) for field in address), ...)]
        operands: list[Value] = []
        for field in (field for field in address if isinstance(field, Ref)):
            axis = len(operands)
            cofactor = np.take(rom, [0], axis)
            if (rom == cofactor).all():
                rom = cofactor.squeeze(axis)
            else:
                operands.append(field)
        reduced = tuple(map(int, rom.ravel(order="F")))
        return self.add_cell(Lookup(reduced), tuple(operands), max(reduced), name, keep) if operands else reduced[0]

    def add_mux(self, select: Value, if_one: Value, if_zero: Value, name: str) -> Value:
        if isinstance(select, int) or if_one == if_zero:
            return if_one if select else if_zero
        max_value = max(get_max_value(if_one), get_max_value(if_zero))
        return self.add_cell(Mux(), (select, if_one, if_zero), max_value, name)

    def add_concat(self, fields: Sequence[Value], name: str, field_bits: int = 1) -> Value:
        """Concatenates `fields` of `field_bits` bits each, the lowest first."""
        operands = tuple(shift_left(field, index * field_bits) for index, field in enumerate(fields) if field)
        max_value = sum(map(get_max_value, operands))
        if all(isinstance(operand, int) for operand in operands):
            return max_value
        return operands[0] if len(operands) == 1 else self.add_cell(Concat(), operands, max_value, name)

    def add_zero_extension(self, value: Value, bits: int, name: str) -> Value:
        """`value` as a named signal with the full range of `bits` bits."""
        return value if isinstance(value, int) else self.add_cell(Concat(), (value,), (1 << bits) - 1, name)


class NetlistRewriter(NetlistBuilder):
    """Builds a new netlist from `original`, cell by cell."""

    def __init__(self, original: Netlist) -> None:
        super().__init__(original.name)
        self.original = original
        self.replacements: dict[int, int] = {}  # original cell index to a new cell with the same value and width

    def remap_value(self, value: Value) -> Value:
        return value if isinstance(value, int) else Ref(self.replacements[value.cell], *value[1:])

    def inherit_annotations(self, cell: Cell) -> None:
        """Gives the layer and comment of `cell` to the cells that replace it."""
        self.layer, self._pending_comment = cell.layer, cell.comment

    def copy_cell(self, index: int, cell: Cell) -> None:
        """Replaces the original cell at `index` with a copy of `cell`."""
        self.inherit_annotations(cell)
        operands = tuple(map(self.remap_value, cell.operands))
        self.replacements[index] = self.add_cell(cell.op, operands, cell.max_value, cell.name, cell.keep).cell

    def to_netlist(self) -> Netlist:
        outputs = {port: self.remap_value(value) for port, value in self.original.outputs.items()}
        class_gates = tuple(map(self.remap_value, self.original.class_gates))
        return replace(self.original, cells=tuple(self.cells), outputs=outputs, class_gates=class_gates)
