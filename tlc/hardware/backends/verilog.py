"""Verilog-2005. Every operand is padded to its operator's width, so nothing depends on Verilog's sizing rules."""

import re
from collections.abc import Iterator, Sequence

from tlc.hardware.backends.formatting import Statement, format_lut_init, join_wrapped, list_concat_fields, render_design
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
    Register,
    Value,
    get_width,
    slice_bits,
)
from tlc.hardware.netlist.notation import format_ref, format_slice
from tlc.hardware.ports import CONFIG_ROLES
from tlc.support.identifiers import NameAllocator


def emit_verilog(netlist: Netlist, header: Sequence[str]) -> str:
    emitter = _VerilogEmitter(netlist)
    return render_design(
        "design.v.j2",
        netlist,
        header,
        list(map(emitter.emit_cell, netlist.cells)),
        outputs={port.name: emitter.format_word(value, port.bits) for port, value in netlist.outputs.items()},
        allocate_name=emitter.names.allocate,
        memory_connections=emitter.memory_connections,
        unused=join_wrapped(_find_unused_signals(netlist), ", "),
    )


def _format_concatenation(parts: list[str]) -> str:
    return parts[0] if len(parts) == 1 else "{" + join_wrapped(parts, ", ") + "}"


class _VerilogEmitter:
    def __init__(self, netlist: Netlist) -> None:
        self.cells = netlist.cells
        self.names = NameAllocator([netlist.name, *(cell.name for cell in netlist.cells)])
        self.memory_connections: dict[str, str] = {}  # by port of the module that holds the LUT memories

    def format_word(self, value: Value, width: int) -> str:
        return f"{width}'d{value}" if isinstance(value, int) else self._format_concat([value], width)

    def _format_concat(self, values: Sequence[Value], width: int) -> str:
        fields = list_concat_fields(values, width)
        return _format_concatenation(
            [f"{bits}'d{field}" if isinstance(field, int) else format_ref(self.cells, field) for field, bits in fields]
        )

    def _format_sum(self, operands: Sequence[Value], width: int) -> str:
        """Low bits that only one operand has bypass the adder.

        Yosys merges a sum whose bits are all read into the next sum, and maps such sums with 50% more area.
        """
        refs = sorted((operand for operand in operands if isinstance(operand, Ref)), key=lambda ref: ref.shift)
        if len(refs) < len(operands) or not (low_bits := refs[1].shift):
            return " + ".join(self.format_word(operand, width) for operand in operands)
        high_parts = filter(None, (slice_bits(ref, low_bits, width) for ref in refs))
        total = " + ".join(self.format_word(part, width - low_bits) for part in high_parts)
        return f"{{{total}, {self.format_word(slice_bits(refs[0], 0, low_bits), low_bits)}}}"

    def emit_cell(self, cell: Cell) -> Statement:
        operands, width = cell.operands, cell.width
        match cell.op:
            case Input(port, lsb, constants):
                indexed = f"{port.name}[{' +: '.join(constants)}]"
                expression = indexed if constants else format_slice(port.name, port.bits, lsb, width)
            case Add():
                expression = self._format_sum(operands, width)
            case GreaterEqual():
                expression = " >= ".join(self.format_word(value, max(map(get_width, operands))) for value in operands)
            case And() | Or():
                operator = " & " if cell.op == And() else " | "
                expression = join_wrapped((self.format_word(bit, 1) for bit in operands), operator)
            case Mux():
                expression = "{} ? {} : {}".format(*map(self.format_word, operands, (1, width, width), strict=True))
            case Concat():
                expression = self._format_concat(operands, width)
            case Register():
                expression = self.format_word(operands[0], width)
            case Lookup():
                return self._emit_rom(cell, cell.op.entries)
            case LutMemory(index):
                return self._emit_memory_read(cell, index)
            case _:
                raise TypeError(f"the Verilog back end does not support {cell.op}")
        return Statement(cell, expression)

    def _emit_memory_read(self, cell: Cell, index: int) -> Statement:
        if address := [self.format_word(bit, 1) for bit in reversed(cell.operands)]:
            self.memory_connections[f"address{index}_i"] = _format_concatenation(address)
        wire = self.memory_connections[f"value{index}_o"] = self.names.allocate(f"{cell.name}_entry")
        return Statement(cell, wire, [f"wire {wire};"])

    def _emit_rom(self, cell: Cell, entries: tuple[int, ...]) -> Statement:
        address = _format_concatenation([self.format_word(value, get_width(value)) for value in cell.operands[::-1]])
        if cell.width > 1:
            name, address_bits = self.names.allocate(f"{cell.name}_rom"), sum(map(get_width, cell.operands))
            declarations = [
                f"function [{cell.width - 1}:0] {name}(input [{address_bits - 1}:0] address);",
                "  case (address)",
                *(
                    f"    {address_bits}'d{index}: {name} = {cell.width}'d{entry};"
                    for index, entry in enumerate(entries)
                ),
                "  endcase",
                "endfunction",
            ]
            return Statement(cell, f"{name}({address})", declarations)
        name = self.names.allocate(f"{cell.name}_init").upper()
        declaration = f"localparam [{len(entries) - 1}:0] {name} = {len(entries)}'h{format_lut_init(entries)};"
        return Statement(cell, f"{name}[{address}]", [declaration])


def _find_unused_signals(netlist: Netlist) -> Iterator[str]:
    """The bit ranges and constants that nothing reads. A linter warns unless they are read explicitly."""
    cells = netlist.cells
    widths = {port.name: port.bits for port in netlist.inputs if port.role not in CONFIG_ROLES}
    widths |= {cell.name: cell.width for cell in cells}
    unused_masks = {name: (1 << width) - 1 for name, width in widths.items()}
    used_constants: set[str] = set()
    for value in (*(operand for cell in cells for operand in cell.operands), *netlist.outputs.values()):
        if isinstance(value, Ref):
            unused_masks[cells[value.cell].name] &= ~((1 << value.width) - 1 << value.lsb)
    for cell in cells:
        if isinstance(cell.op, Input):
            unused_masks[cell.op.port.name] &= ~(cell.max_value << cell.op.lsb)
            used_constants.update(cell.op.constants)
    for name, mask in unused_masks.items():
        for run in re.finditer("1+", f"{mask:b}"[::-1]) if mask else ():
            yield format_slice(name, widths[name], run.start(), len(run[0]))
    yield from (constant.name for constant in netlist.constants if constant.name not in used_constants)
