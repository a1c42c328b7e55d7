"""Values, cells and the netlist. Every value is unsigned, from 0 to its `max_value`, and has the minimum width."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from tlc.hardware.ports import Port, list_core_ports


class Ref(NamedTuple):
    """A bit slice of a cell, optionally inverted, then shifted left. None of these costs logic."""

    cell: int
    max_value: int  # before the shift
    lsb: int = 0
    inverted: bool = False
    shift: int = 0

    @property
    def width(self) -> int:
        return self.max_value.bit_length()


Value = Ref | int


def get_max_value(value: Value) -> int:
    return value if isinstance(value, int) else value.max_value << value.shift


def get_width(value: Value) -> int:
    return max(1, get_max_value(value).bit_length())


def get_cell_indices(values: Iterable[Value]) -> list[int]:
    """The cell that drives each non-constant value."""
    return [value.cell for value in values if isinstance(value, Ref)]


def invert_bits(value: Value) -> Value:
    """Bitwise NOT. A constant is treated as one bit."""
    if isinstance(value, int):
        return 1 - value
    return Ref(value.cell, (1 << value.width) - 1, value.lsb, not value.inverted, value.shift)


def shift_left(value: Value, shift: int) -> Value:
    return value << shift if isinstance(value, int) else Ref(*value[:4], value.shift + shift)


def slice_bits(value: Value, lsb: int, count: int = 1) -> Value:
    """`value[lsb +: count]`."""
    if isinstance(value, int):
        return value >> lsb & (1 << count) - 1
    zeros, skipped = max(value.shift - lsb, 0), max(lsb - value.shift, 0)
    max_value = min(value.max_value >> skipped, (1 << max(count - zeros, 0)) - 1)
    return Ref(value.cell, max_value, value.lsb + skipped, value.inverted, zeros) if max_value else 0


def split_bits(value: Value) -> list[Value]:
    """The bits of `value`, LSB first."""
    return [slice_bits(value, position) for position in range(get_max_value(value).bit_length())]


@dataclass(frozen=True)
class Input:
    """A slice of an input port."""

    port: Port
    lsb: int
    constants: tuple[str, ...] = ()  # the names of the constants for its LSB and width, if it has them


@dataclass(frozen=True)
class Threshold:
    """1 if `sum(weight * operand) >= threshold`. The adder pass replaces it before HDL is emitted."""

    weights: tuple[int, ...]
    threshold: int


@dataclass(frozen=True)
class Add:
    """The sum of two or three operands."""


@dataclass(frozen=True)
class GreaterEqual:
    """1 if the first operand is greater than or equal to the second."""


@dataclass(frozen=True)
class And:
    """The AND of single-bit operands."""


@dataclass(frozen=True)
class Or:
    """The OR of single-bit operands."""


@dataclass(frozen=True)
class Lookup:
    """A ROM. Its address is the concatenation of the operands, the first in the lowest bits."""

    entries: tuple[int, ...]


@dataclass(frozen=True)
class LutMemory:
    """A one-bit memory that is written at run time. Each operand is one bit of its read address, the lowest first."""

    index: int


@dataclass(frozen=True)
class Mux:
    """The second operand if the first is 1, otherwise the third."""


@dataclass(frozen=True)
class Concat:
    """The concatenation of operands that are shifted so as not to overlap, the lowest first."""


@dataclass(frozen=True)
class Register:
    """Its operand, delayed by one clock cycle."""


Op = Input | Threshold | Add | GreaterEqual | And | Or | Lookup | LutMemory | Mux | Concat | Register


class CircuitLayer(Enum):
    """The unit of pipeline scheduling and of area reports. Each value is the heading in the generated code."""

    INPUT = "Inputs"
    ENCODER = "Raw words: offset, step and saturation"
    COMPARATOR = "Layer 1: comparators, one per threshold unit"
    AND = "Layer 2: AND, one gate per leaf"
    OR = "Layer 3: OR, one gate per class"
    VALUE_OR = "Layer 3: OR, one gate per bit of the value"
    LUT = "Layers 2 and 3: AND and OR, as truth tables"
    PATH = "Layers 2 and 3: AND and OR, as the steps of the path through each tree"
    VOTE_COUNT = "Votes, counted per class"
    SCORE_SUM = "Scores: the votes at the end of each path, added per class"
    WEIGHTED_SUM = "The weighted sum of the features"
    VALUE_OUTPUT = "The value in its output format"
    CLASS_INDEX = "The class as an index"
    ARGMAX = "The class with the most votes; the first one wins a tie"
    THRESHOLD = "The class, from the score and the threshold"
    SCORE_OUTPUT = "Scores and margin"


class Cell(NamedTuple):
    op: Op
    operands: tuple[Value, ...]
    max_value: int
    name: str
    layer: CircuitLayer
    comment: str = ""  # already escaped
    keep: bool = False  # synthesis must not merge it with adjacent logic
    stage: int = 0  # the number of registers between the input ports and its operands

    @property
    def width(self) -> int:
        return self.max_value.bit_length()

    @property
    def fanin(self) -> list[int]:
        """The cells that it reads, once per operand."""
        return get_cell_indices(self.operands)


class Constant(NamedTuple):
    """A named constant that the HDL declares."""

    name: str
    value: int
    bits: int | None = None  # None for an integer, otherwise the width of a vector


@dataclass(frozen=True)
class Netlist:
    """`cells` are in topological order. `inputs` and `outputs` hold the data and configuration ports only."""

    name: str
    cells: tuple[Cell, ...]
    inputs: tuple[Port, ...]
    outputs: dict[Port, Value]
    constants: tuple[Constant, ...] = ()
    class_gates: tuple[Value, ...] = ()  # the one-hot OR layer of a single tree
    latency: int = 0
    has_enable: bool = False

    @property
    def ports(self) -> list[Port]:
        return list_core_ports(list(self.inputs), list(self.outputs), self.latency > 0, self.has_enable)

    @property
    def row_bits(self) -> int:
        return sum(port.bits for port in self.inputs if port.row_lsb is not None)

    @property
    def roots(self) -> list[int]:
        """The cells that are observable from outside."""
        memories = [index for index, cell in enumerate(self.cells) if isinstance(cell.op, LutMemory)]
        return get_cell_indices([*self.outputs.values(), *self.class_gates]) + memories
