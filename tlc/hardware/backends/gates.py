"""`netlist.json`: a netlist of threshold gates only.

A word is represented as a linear form over gate outputs, so a sum needs no gate and a tree has three layers.
"""

import json
from collections.abc import Iterable
from typing import Any

from tlc.hardware.netlist.cells import (
    Add,
    And,
    Cell,
    Concat,
    GreaterEqual,
    Input,
    Lookup,
    Mux,
    Netlist,
    Or,
    Threshold,
    Value,
    get_width,
)
from tlc.support.identifiers import NameAllocator

LinearForm = dict[str, int]  # weights by gate or input name
Terms = Iterable[tuple[int, LinearForm]]
CONSTANT = ""  # the key of the constant term in a linear form


def emit_gates(netlist: Netlist, class_count: int) -> str:
    """The outputs are a gate for each class or, if there are no classes, the bits of the value, LSB first."""
    emitter = _GateEmitter(netlist)
    [(port, word)] = netlist.outputs.items()
    if not (forms := [emitter.get_form(gate) for gate in netlist.class_gates]):
        bits = [emitter.get_bit(word, bit) for bit in range(port.bits)]
        forms = [emitter.add_decoder(bits, index, "is_class") for index in range(class_count)] or bits
    prefix = "is_class" if class_count else "value_bit"
    outputs: list[str] = []
    for index, form in enumerate(forms):
        name = next(iter(form), CONSTANT)
        is_dedicated_gate = form == {name: 1} and name in emitter.gates and name not in outputs
        outputs.append(name if is_dedicated_gate else emitter.declare_gate(form, 1, f"{prefix}{index}"))
    live = set(outputs)
    for name, gate in reversed(emitter.gates.items()):
        if name in live:
            live.update(gate["inputs"])
    gates = ",\n    ".join(json.dumps(gate) for name, gate in emitter.gates.items() if name in live)
    return (
        f'{{\n  "inputs": {json.dumps(emitter.inputs)},\n  "gates": [\n    {gates}\n  ],\n'
        f'  "outputs": {json.dumps(outputs)}\n}}\n'
    )


def _combine_forms(terms: Terms) -> LinearForm:
    total: LinearForm = {}
    for factor, form in terms:
        for name, weight in form.items():
            total[name] = total.get(name, 0) + factor * weight
    return {name: weight for name, weight in total.items() if weight}


def _invert_form(form: LinearForm, bits: int = 1) -> LinearForm:
    return _combine_forms([((1 << bits) - 1, {CONSTANT: 1}), (-1, form)])


class _GateEmitter:
    def __init__(self, netlist: Netlist) -> None:
        self.cells = netlist.cells
        self.inputs = [f"x{position}" for position in range(netlist.row_bits)]
        self.names = NameAllocator(self.inputs)
        self.gates: dict[str, dict[str, Any]] = {}
        self._cell_forms: list[LinearForm] = []
        self._cell_bits: dict[int, list[LinearForm]] = {}
        self._value_forms: dict[Value, LinearForm] = {}
        self._decoders: dict[tuple[tuple[Value, ...], int], LinearForm] = {}
        for cell in self.cells:
            self._cell_forms.append(self._emit_cell(cell))

    def declare_gate(self, form: LinearForm, threshold: int, requested_name: str) -> str:
        """Returns the allocated name."""
        name, inputs = self.names.allocate(requested_name), [name for name in form if name != CONSTANT]
        weights, threshold = [form[source] for source in inputs], threshold - form.get(CONSTANT, 0)
        self.gates[name] = {"name": name, "inputs": inputs, "weights": weights, "threshold": threshold}
        return name

    def _add_gate(self, terms: Terms, threshold: int, name: str) -> LinearForm:
        return {self.declare_gate(_combine_forms(terms), threshold, name): 1}

    def add_decoder(self, bits: list[LinearForm], value: int, name: str) -> LinearForm:
        """A gate that is 1 if `bits`, LSB first, equal `value`."""
        terms = [(1 if value >> position & 1 else -1, bit) for position, bit in enumerate(bits)]
        return self._add_gate(terms, value.bit_count(), f"{name}{value}")

    def get_form(self, value: Value) -> LinearForm:
        if isinstance(value, int):
            return {CONSTANT: value}
        if value not in self._value_forms:
            if value.width == self.cells[value.cell].width:
                form = self._cell_forms[value.cell]
                terms = [(1 << value.shift, _invert_form(form, value.width) if value.inverted else form)]
            else:
                terms = [(1 << position, self.get_bit(value, position)) for position in range(get_width(value))]
            self._value_forms[value] = _combine_forms(terms)
        return self._value_forms[value]

    def get_bit(self, value: Value, position: int) -> LinearForm:
        if isinstance(value, int):
            return {CONSTANT: value >> position & 1}
        if not 0 <= position - value.shift < value.width:
            return {}
        bit = self._decompose_cell(value.cell)[value.lsb + position - value.shift]
        return _invert_form(bit) if value.inverted else bit

    def _decompose_cell(self, index: int) -> list[LinearForm]:
        """The bits of a cell. From the MSB down, each is a gate on the remainder that the higher bits leave."""
        cell, remainder = self.cells[index], self._cell_forms[index]
        if index not in self._cell_bits:
            bits = self._cell_bits.setdefault(index, [])
            for position in range(cell.width - 1, 0, -1):
                bits.insert(0, self._add_gate([(1, remainder)], 1 << position, f"{cell.name}_bit{position}"))
                remainder = _combine_forms([(1, remainder), (-1 << position, bits[0])])
            bits.insert(0, remainder)
        return self._cell_bits[index]

    def _compose_cell(self, bits: list[LinearForm]) -> LinearForm:
        """The form of the cell that is being emitted, from its bits."""
        self._cell_bits[len(self._cell_forms)] = bits
        return _combine_forms((1 << position, bit) for position, bit in enumerate(bits))

    def _decode_address(self, address: tuple[Value, ...], value: int, name: str) -> LinearForm:
        if (address, value) not in self._decoders:
            bits = [self.get_bit(field, position) for field in address for position in range(get_width(field))]
            self._decoders[address, value] = self.add_decoder(bits, value, f"{name}_case")
        return self._decoders[address, value]

    def _emit_cell(self, cell: Cell) -> LinearForm:
        operands, name = cell.operands, cell.name
        unweighted = ((1, self.get_form(operand)) for operand in operands)
        match cell.op:
            case Input(_, lsb):
                return self._compose_cell([{self.inputs[lsb + position]: 1} for position in range(cell.width)])
            case Threshold(weights, threshold):
                return self._add_gate(zip(weights, map(self.get_form, operands), strict=True), threshold, name)
            case Add() | Concat():
                return _combine_forms(unweighted)
            case GreaterEqual():
                return self._add_gate(zip((1, -1), map(self.get_form, operands), strict=True), 0, name)
            case And() | Or():
                return self._add_gate(unweighted, len(operands) if cell.op == And() else 1, name)
            case Lookup(entries):
                cases = [(entry, self._decode_address(operands, i, name)) for i, entry in enumerate(entries) if entry]
                return self._add_gate(cases, 1, name) if cell.width == 1 else _combine_forms(cases)
            case Mux():
                select, bits = self.get_form(operands[0]), []
                for position in range(cell.width):
                    if_one = self._add_gate(
                        [(1, select), (1, self.get_bit(operands[1], position))], 2, f"{name}_if_one"
                    )
                    terms = [(2, if_one), (-1, select), (1, self.get_bit(operands[2], position))]
                    bits.append(self._add_gate(terms, 1, f"{name}_bit{position}"))
                return self._compose_cell(bits)
        raise TypeError(f"the threshold-gate back end does not support {cell.op}")
