"""Sums of weighted bits, by a compressor tree and one final adder."""

from collections.abc import Sequence

from tlc.hardware.lowering.luts import LutMapper
from tlc.hardware.netlist.cells import Value, get_max_value, split_bits

FULL_ADDER_INPUTS = 3

Columns = list[list[Value]]  # the bits of each binary weight, the lowest weight first


def lower_popcount(mapper: LutMapper, values: Sequence[Value], name: str) -> list[Value]:
    """The bits of `sum(values)`, LSB first."""
    constant = sum(value for value in values if isinstance(value, int))
    columns: Columns = [[] for _ in range(sum(map(get_max_value, values)).bit_length())]
    addends: list[Value] = [constant, *(value for value in values if not isinstance(value, int))]
    for addend in addends:
        _insert_bits(columns, split_bits(addend))
    while (height := max(map(len, columns), default=0)) > 1:
        if mapper.fits_one_lut(columns):
            return _sum_in_one_level(mapper, columns, name)
        if height == 2:
            rows = [[column[row] if row < len(column) else 0 for column in columns] for row in range(2)]
            first, second = (mapper.builder.add_concat(row, f"{name}_part") for row in rows)
            return split_bits(mapper.builder.add_sum(first, second, name))[: len(columns)]
        columns = _compress_columns(mapper, columns, f"{name}_part")
    return [column[0] if column else 0 for column in columns]


def _insert_bits(columns: Columns, bits: list[Value]) -> None:
    for column, bit in zip(columns, bits, strict=False):
        column += [bit] if bit else []


def _sum_in_one_level(mapper: LutMapper, columns: Columns, name: str) -> list[Value]:
    weights = [1 << position for position, column in enumerate(columns) for _ in column]
    mask = (1 << len(columns)) - 1
    return mapper.map_function(
        lambda *bits: sum(weight * bit for weight, bit in zip(weights, bits, strict=True)) & mask,
        [[bit] for column in columns for bit in column],
        name,
    )


def _compress_columns(mapper: LutMapper, columns: Columns, name: str) -> Columns:
    """One level of 6:3 and 3:2 counters, which remove the most bits per LUT."""
    compressed: Columns = [[] for _ in columns]
    for position, column in enumerate(columns):
        start = 0
        for size in (mapper.lut_inputs // FULL_ADDER_INPUTS * FULL_ADDER_INPUTS, FULL_ADDER_INPUTS):
            while start + size <= len(column):
                arguments = [[bit] for bit in column[start : start + size]]
                _insert_bits(compressed[position:], mapper.map_function(lambda *bits: sum(bits), arguments, name))
                start += size
        compressed[position] += column[start:]
    return compressed
