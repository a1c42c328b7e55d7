"""VHDL-2008. A single bit is a `std_logic`, and a word is `unsigned`, padded to its operator's width."""

from collections.abc import Sequence

from tlc.hardware.backends.formatting import Statement, format_lut_init, join_wrapped, list_concat_fields, render_design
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
    Ref,
    Register,
    Value,
    get_width,
)
from tlc.hardware.ports import Port
from tlc.support.identifiers import NameAllocator

# GHDL 2's synthesis reads a constant of exactly this width as 0 if its low half is 0, so none is emitted.
GHDL_UNSAFE_WIDTH = 64


def emit_vhdl(netlist: Netlist, header: Sequence[str]) -> str:
    emitter = _VhdlEmitter(netlist)
    outputs = {port.name: emitter.format_output(port, value) for port, value in netlist.outputs.items()}
    statements = list(map(emitter.emit_cell, netlist.cells))
    return render_design(
        "design.vhd.j2", netlist, header, statements, outputs=outputs, allocate_name=emitter.names.allocate
    )


def _format_slice(name: str, lsb: int, count: int) -> str:
    return f"{name}({lsb})" if count == 1 else f"{name}({lsb + count - 1} downto {lsb})"


def _format_literal(value: int, width: int) -> str:
    return f'{width}d"{value}"'


def _get_safe_width(operands: Sequence[Value], width: int) -> int:
    return width + (width == GHDL_UNSAFE_WIDTH and any(isinstance(operand, int) for operand in operands))


def _format_concatenation(parts: list[str], width: int) -> str:
    """An `unsigned` expression, even for one bit."""
    if width == 1:
        return f"unsigned'(0 => {parts[0]})"
    return parts[0] if len(parts) == 1 else f"unsigned'({join_wrapped(parts, ' & ')})"


def _format_input(op: Input, width: int) -> str:
    text = _format_slice(op.port.name, op.lsb, width)
    if op.constants:
        lsb, count = op.constants
        text = f"{op.port.name}({lsb})" if width == 1 else f"{op.port.name}({lsb} + {count} - 1 downto {lsb})"
    return text if width == 1 else f"unsigned({text})"


class _VhdlEmitter:
    def __init__(self, netlist: Netlist) -> None:
        self.cells = netlist.cells
        self.names = NameAllocator([netlist.name, *(cell.name for cell in netlist.cells)])

    def _format_ref(self, ref: Ref) -> str:
        cell = self.cells[ref.cell]
        text = cell.name if ref.width == cell.width else _format_slice(cell.name, ref.lsb, ref.width)
        return f"(not {text})" if ref.inverted else text

    def _format_bit(self, value: Value) -> str:
        return f"'{value}'" if isinstance(value, int) else self._format_ref(value)

    def _format_word(self, value: Value, width: int) -> str:
        return _format_literal(value, width) if isinstance(value, int) else self._format_concat([value], width)

    def _format_signal(self, value: Value, width: int) -> str:
        """`value` in the type of a signal of `width` bits."""
        return self._format_bit(value) if width == 1 else self._format_word(value, width)

    def _format_concat(self, values: Sequence[Value], width: int) -> str:
        parts = [
            _format_literal(field, bits) if isinstance(field, int) else self._format_ref(field)
            for field, bits in list_concat_fields(values, width)
        ]
        return _format_concatenation(parts, width)

    def format_output(self, port: Port, value: Value) -> str:
        if port.is_scalar:
            return self._format_bit(value)
        word = self._format_word(value, port.bits)
        return word if isinstance(value, int) else f"std_logic_vector({word})"

    def emit_cell(self, cell: Cell) -> Statement:
        operands, width = cell.operands, cell.width
        match cell.op:
            case Input():
                expression = _format_input(cell.op, width)
            case Add():
                safe_width = _get_safe_width(operands, width)
                expression = " + ".join(self._format_word(operand, safe_width) for operand in operands)
                if safe_width > width:
                    expression = f"resize({expression}, {width})"
            case GreaterEqual():
                safe_width = _get_safe_width(operands, max(map(get_width, operands)))
                expression = " ?>= ".join(self._format_word(operand, safe_width) for operand in operands)
            case And() | Or():
                expression = join_wrapped(map(self._format_bit, operands), " and " if cell.op == And() else " or ")
            case Mux():
                if_one, if_zero = (self._format_signal(operand, width) for operand in operands[1:])
                expression = f"{if_one} when {self._format_bit(operands[0])} = '1' else {if_zero}"
            case Concat() if width > 1:
                expression = self._format_concat(operands, width)
            case Concat() | Register():
                expression = self._format_signal(operands[0], width)
            case Lookup():
                return self._emit_rom(cell, cell.op.entries)
            case _:
                raise TypeError(f"the VHDL back end does not support {cell.op}")
        return Statement(cell, expression)

    def _emit_rom(self, cell: Cell, entries: tuple[int, ...]) -> Statement:
        size, width = len(entries), cell.width
        low_half = entries[size // 2 :] if width > 1 else entries[: size // 2]
        if is_inverted := size * width == GHDL_UNSAFE_WIDTH and not any(low_half):
            entries = tuple((1 << width) - 1 - entry for entry in entries)
        parts = [self._format_signal(operand, get_width(operand)) for operand in cell.operands[::-1]]
        address = _format_concatenation(parts, sum(map(get_width, cell.operands)))
        name = self.names.allocate(f"{cell.name}_init").upper()
        if width == 1:
            init = f'{size}x"{format_lut_init(entries)}"'
            declarations = [f"constant {name} : std_logic_vector({size - 1} downto 0) := {init};"]
        else:
            array_type = self.names.allocate(f"{cell.name}_rom")
            init = join_wrapped((_format_literal(entry, width) for entry in entries), ", ")
            declarations = [
                f"type {array_type} is array (0 to {size - 1}) of unsigned({width - 1} downto 0);",
                f"constant {name} : {array_type} := ({init});",
            ]
        return Statement(cell, f"{'not ' * is_inverted}{name}(to_integer(to_01({address})))", declarations)
