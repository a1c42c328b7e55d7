"""An Amaranth component. A sum with a fanout of one stays an expression, which Amaranth simulates much faster."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

from tlc.hardware.backends.formatting import Statement, format_lut_init, join_wrapped, render_design
from tlc.hardware.backends.gray_code import get_stored_entries, is_gray_coded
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
    Register,
    Value,
    get_width,
)

INDENT = 12


def emit_amaranth(netlist: Netlist, header: Sequence[str]) -> str:
    emitter = _AmaranthEmitter(netlist)
    statements = [emitter.emit_cell(index, cell) for index, cell in enumerate(netlist.cells)]
    outputs = {port.name: emitter.format_value(value) for port, value in netlist.outputs.items()}
    return render_design("design.py.j2", netlist, header, statements, outputs=outputs)


class _AmaranthEmitter:
    def __init__(self, netlist: Netlist) -> None:
        self.cells = netlist.cells
        self.fanout = Counter(source for cell in self.cells for source in cell.fanin)

    def format_value(self, value: Value) -> str:
        if isinstance(value, int):
            return str(value)
        cell = self.cells[value.cell]
        bit_range = f"[{value.lsb}:{value.lsb + value.width}]" if value.width < cell.width else ""
        bits = "~" * value.inverted + cell.name + bit_range
        if not value.shift:
            return bits
        return f"{f'({bits})' if value.inverted else bits}.shift_left({value.shift})"  # `<<` would widen it further

    def emit_cell(self, index: int, cell: Cell) -> Statement:
        operands = list(map(self.format_value, cell.operands))
        arguments = join_wrapped(operands, ", ", INDENT)
        match cell.op:
            case Input(port, _, (lsb_name, width_name)):
                return Statement(cell, f"self.{port.name}.bit_select(self.{lsb_name}, self.{width_name})")
            case Input(port, lsb):
                return Statement(cell, f"self.{port.name}[{lsb}:{lsb + cell.width}]")
            case Register():
                return Statement(cell, f'register("{cell.name}", {cell.width}, {arguments})')
            case Add():
                expression = " + ".join(operands)
                if reduce(lambda a, b: max(a, b) + 1, map(get_width, cell.operands)) > cell.width:
                    expression = f"({expression})[:{cell.width}]"
                if self.fanout[index] == 1:
                    return Statement(cell, expression)
            case GreaterEqual():
                expression = " >= ".join(operands)
            case And() | Or():
                reduction = "all" if cell.op == And() else "any"
                expression = arguments if len(operands) == 1 else f"Cat({arguments}).{reduction}()"
            case Mux():
                expression = f"Mux({arguments})"
            case Concat():
                expression = f"({join_wrapped(operands, ' | ', INDENT)})"
            case Lookup(entries) if cell.width == 1:
                address = f"gray(Cat({arguments}))" if is_gray_coded(cell) else f"Cat({arguments})"
                init = format_lut_init(get_stored_entries(cell, cell.op))
                expression = f"Const(0x{init}, {len(entries)}).bit_select({address}, 1)"
            case Lookup(entries):
                expression = f"Array([{join_wrapped(map(str, entries), ', ', INDENT)}])[Cat({arguments})]"
            case _:
                raise TypeError(f"the Amaranth back end does not support {cell.op}")
        attributes = ', keep="true", syn_keep=1' if cell.keep else ""
        return Statement(cell, f'wire("{cell.name}", {cell.width}, {expression}{attributes})')
