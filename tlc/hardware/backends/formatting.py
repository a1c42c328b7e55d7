"""The structure and text formatting that the back ends share."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from tlc.hardware.netlist.cells import Cell, CircuitLayer, Netlist, Register, Value, get_width
from tlc.support.rendering import render_template

LINE_LENGTH = 100


class Statement(NamedTuple):
    """The code for one cell."""

    cell: Cell
    expression: str
    declarations: Sequence[str] = ()  # constants, types or functions that `expression` needs

    @property
    def comment_lines(self) -> list[str]:
        return wrap_comment(self.cell.comment)


class Stage(NamedTuple):
    layers: list[tuple[CircuitLayer, list[Statement]]]
    registers: list[Statement]


def render_design(
    template: str, netlist: Netlist, header: Sequence[str], statements: Sequence[Statement], **values: Any
) -> str:
    """Renders `template`, given one statement per cell of `netlist`."""
    return render_template(
        template,
        netlist=netlist,
        header=header,
        statements=statements,
        stages=_group_by_stage(statements, netlist.latency),
        has_kept_luts=any(cell.keep for cell in netlist.cells),
        **values,
    )


def _group_by_stage(statements: Sequence[Statement], latency: int) -> Iterator[Stage]:
    by_stage = {stage: list(group) for stage, group in groupby(statements, lambda statement: statement.cell.stage)}
    for stage in range(max(latency, 1)):
        group = by_stage.get(stage, [])
        logic = (statement for statement in group if not isinstance(statement.cell.op, Register))
        layers = [(layer, list(run)) for layer, run in groupby(logic, lambda statement: statement.cell.layer)]
        yield Stage(layers, [statement for statement in group if isinstance(statement.cell.op, Register)])


def wrap_comment(text: str) -> list[str]:
    """Continuation lines start with dots, so that user text can never start a comment and act as a pragma."""
    if len(text) <= LINE_LENGTH:
        return [text] if text else []
    return textwrap.wrap(text, LINE_LENGTH, subsequent_indent="... ", break_on_hyphens=False)


def join_wrapped(parts: Iterable[str], separator: str, indent: int = 6) -> str:
    """Joins `parts`, and continues on a new line where one would be too long."""
    lines, length = [""], 0
    for index, part in enumerate(parts):
        if length and length + len(part) > LINE_LENGTH - 20:
            lines[-1] += separator.rstrip()
            lines.append(part)
            length = len(part)
        else:
            lines[-1] += separator + part if index else part
            length += len(separator) + len(part)
    return ("\n" + " " * indent).join(lines)


def list_concat_fields(values: Iterable[Value], width: int) -> list[tuple[Value, int]]:
    """The (value, width) fields of a `width`-bit word, MSB first, with zeros between the shifted `values`."""
    fields: list[tuple[Value, int]] = []
    position = 0
    for value in values:
        if isinstance(value, int):
            fields.append((value >> position, value.bit_length() - position))
        else:
            fields += [(0, value.shift - position), (value, value.width)]
        position = get_width(value)
    return [(field, bits) for field, bits in [(0, width - position), *reversed(fields)] if bits > 0]


def format_lut_init(entries: tuple[int, ...]) -> str:
    """Single-bit `entries` in hexadecimal, entry 0 in the LSB."""
    return f"{sum(entry << address for address, entry in enumerate(entries)):0{-(-len(entries) // 4)}x}"
