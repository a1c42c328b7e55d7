"""Truth tables as integers: bit `i` is the output for input value `i`, with the first input as the LSB."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tlc.support.arrays import Ints

Cube = tuple[tuple[int, int], ...]  # a product term, as (input index, value) pairs

BUFFER, NOT = 0b10, 0b01
AND, OR, XOR, XNOR = 0b1000, 0b1110, 0b0110, 0b1001
MUX = 0b11011000  # inputs: select, if_one, if_zero


def make_mask(width: int) -> int:
    return (1 << width) - 1


def unpack_bits(value: int, width: int) -> Ints:
    packed = np.frombuffer(value.to_bytes(-(-width // 8), "little"), np.uint8)
    return np.unpackbits(packed, count=width, bitorder="little").astype(np.int64)


@cache
def make_input_tables(input_count: int) -> tuple[int, ...]:
    """Return the truth table of each input variable."""
    mask = make_mask(1 << input_count)
    return tuple(mask // ((1 << (1 << i)) + 1) << (1 << i) for i in range(input_count))


@cache
def make_parity_table(input_count: int) -> int:
    return sum((address.bit_count() & 1) << address for address in range(1 << input_count))


def evaluate_table(table: int, operands: Sequence[int], mask: int) -> int:
    """Evaluate `table` bit-parallel. Each operand has one bit per pattern, and `mask` has all those bits set."""
    result = 0
    for cube in compute_cover(table, len(operands)):
        product = mask
        for index, value in cube:
            product &= operands[index] if value else operands[index] ^ mask
        result |= product
    return result


@cache
def compute_cover(table: int, input_count: int, output: int = 1) -> tuple[Cube, ...]:
    """Return a sum of products for the inputs on which `table` equals `output`."""
    minterms = table if output else table ^ make_mask(1 << input_count)
    return tuple(_compute_isop(minterms, minterms, input_count)[0])


def _compute_isop(lower: int, upper: int, input_count: int) -> tuple[list[Cube], int]:
    """Return Minato's irredundant sum of products for a function between `lower` and `upper`, and that function."""
    if not lower or upper == make_mask(1 << input_count):
        return ([()], upper) if lower else ([], 0)
    top = input_count - 1
    half = 1 << top
    (lower1, lower0), (upper1, upper0) = divmod(lower, 1 << half), divmod(upper, 1 << half)
    cubes0, covered0 = _compute_isop(lower0 & ~upper1, upper0, top)
    cubes1, covered1 = _compute_isop(lower1 & ~upper0, upper1, top)
    cubes, covered = _compute_isop(lower0 & ~covered0 | lower1 & ~covered1, upper0 & upper1, top)
    cubes += [(*cube, (top, 0)) for cube in cubes0] + [(*cube, (top, 1)) for cube in cubes1]
    return cubes, (covered | covered1) << half | covered | covered0


@cache
def reduce_support(table: int, input_count: int) -> tuple[tuple[int, ...], int]:
    """Return the indices of the inputs that `table` depends on, and the table over only those inputs."""
    variables = enumerate(make_input_tables(input_count))
    support = tuple(i for i, variable in variables if (table & variable) >> (1 << i) != table & ~variable)
    if len(support) == input_count:
        return support, table
    operands = dict(zip(support, make_input_tables(len(support)), strict=True))
    mask = make_mask(1 << len(support))
    return support, evaluate_table(table, [operands.get(i, 0) for i in range(input_count)], mask)


@cache
def compute_walsh_expansion(table: int, input_count: int) -> tuple[tuple[tuple[int, ...], int], ...]:
    """Return (input indices, weight) pairs with `table * 2^(input_count - 1) = sum(weight * parity(inputs))`.

    Bit 0 of `table` must be 0.
    """
    spectrum = unpack_bits(table, 1 << input_count)
    for index in range(input_count):
        pairs = spectrum.reshape(-1, 2, 1 << index)
        spectrum = np.stack([pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]], axis=1).ravel()
    return tuple(
        (tuple(i for i in range(input_count) if subset >> i & 1), -weight)
        for subset, weight in enumerate(spectrum.tolist())
        if subset and weight
    )
