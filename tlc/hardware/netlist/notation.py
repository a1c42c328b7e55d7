"""Signals and sums as text, for generated comments and for Verilog."""

from collections.abc import Iterable, Sequence

from tlc.hardware.netlist.cells import Cell, Ref


def format_weighted_sum(terms: Iterable[tuple[int, str]], constant: int = 0) -> str:
    """For example `3 in_a - 1 in_b + 20`, from `terms` of (weight, signal name)."""
    parts = [f"{'-' if weight < 0 else '+'} {abs(weight)} {name}" for weight, name in terms]
    if constant:
        parts.append(f"{'-' if constant < 0 else '+'} {abs(constant)}")
    return " ".join(parts).removeprefix("+ ")


def format_slice(name: str, width: int, lsb: int, count: int) -> str:
    """`count` bits of a signal of `width` bits, in Verilog syntax."""
    if count == width:
        return name
    return f"{name}[{lsb}]" if count == 1 else f"{name}[{lsb + count - 1}:{lsb}]"


def format_ref(cells: Sequence[Cell], ref: Ref) -> str:
    """`ref` without its shift, in Verilog syntax."""
    cell = cells[ref.cell]
    return "~" * ref.inverted + format_slice(cell.name, cell.width, ref.lsb, ref.width)
