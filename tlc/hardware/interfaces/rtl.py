"""A small register-transfer description of a wrapper, which `emitters` prints in each language.

All values are unsigned, and all registers use the rising edge of the module's only clock.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple

from tlc.hardware.interfaces.ports import CLOCK_PORT, RESET_PORT, InterfacePort

type Operand = Expression | int  # an integer takes the width of its context
type Case = tuple[Expression, Operand]  # a one-bit condition, and the value that it selects


@dataclass(eq=False)
class RtlNet:
    name: str
    width: int
    kind: Literal["port", "wire", "register", "core_output"]
    is_scalar: bool
    reset_value: int | None = None
    initial_value: int | None = None  # at power-up; only the Verilog template supports it


@dataclass(frozen=True)
class Expression:
    width: int

    def __invert__(self) -> Expression:
        return RtlOperation(self.width, "~", (self,))

    def __and__(self, other: Operand) -> Expression:
        return self._apply("&", other, self.width)

    def __or__(self, other: Operand) -> Expression:
        return self._apply("|", other, self.width)

    def __xor__(self, other: Operand) -> Expression:
        return self._apply("^", other, self.width)

    def _apply(self, operator: str, other: Operand, width: int) -> Expression:
        return RtlOperation(width, operator, (self, coerce_operand(other, self.width)))

    def iterate_references(self) -> Iterator[Reference]:
        if isinstance(self, Reference):
            yield self
        elif isinstance(self, RtlOperation):
            for operand in self.operands:
                yield from operand.iterate_references()


@dataclass(frozen=True)
class RtlConstant(Expression):
    value: int


@dataclass(frozen=True)
class RtlOperation(Expression):
    operator: str  # as in Verilog; "{}" concatenates the operands, least significant first
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Reference(Expression):
    """Consecutive bits of a net. Only a reference can be sliced, compared or incremented, as VHDL needs its type."""

    net: RtlNet
    lsb: int = 0

    def __getitem__(self, index: int | slice) -> Reference:
        """Indexes bits as Python indexes a list, with the least significant bit at 0."""
        bits = range(self.lsb, self.lsb + self.width)[index]
        return Reference(1, self.net, bits) if isinstance(bits, int) else Reference(len(bits), self.net, bits.start)

    def equals(self, value: int) -> Expression:
        return self._apply("==", value, 1)

    def is_below(self, value: int) -> Expression:
        return self._apply("<", value, 1)

    def increment(self) -> Expression:
        return self._apply("+", 1, self.width) if self.width > 1 else ~self


def coerce_operand(operand: Operand, width: int) -> Expression:
    """Raises ValueError unless `operand` has, or fits in, `width` bits."""
    if isinstance(operand, int) and 0 <= operand < 1 << width:
        return RtlConstant(width, operand)
    if isinstance(operand, Expression) and operand.width == width:
        return operand
    raise ValueError(f"expected a value of width {width}, got {operand!r}")


def concatenate_bits(*parts: Expression) -> Expression:
    """`parts` are in order of increasing significance; empty ones are skipped."""
    parts = tuple(part for part in parts if part.width)
    return RtlOperation(sum(part.width for part in parts), "{}", parts) if len(parts) > 1 else parts[0]


def extend_with_zeros(value: Expression, width: int) -> Expression:
    return concatenate_bits(value, RtlConstant(width - value.width, 0))


def reduce_or(conditions: Iterable[Expression]) -> Expression:
    return reduce(Expression.__or__, conditions)


class Assignment(NamedTuple):
    target: Reference
    cases: list[tuple[Expression, Expression]]  # in order of priority
    default: Expression | None  # if None, the register keeps its value


class CoreInstance(NamedTuple):
    module: str
    connections: list[tuple[InterfacePort, Reference]]


class RtlModule:
    """A module around one instance of the core.

    `reset` is the active-high reset, and `core_outputs` maps each output port of the core to its net.
    """

    def __init__(
        self, name: str, ports: Sequence[InterfacePort], core_name: str, core_ports: Sequence[InterfacePort]
    ) -> None:
        self.name, self.core_name, self.core_ports = name, core_name, core_ports
        self.ports = list(ports)
        self.port_attributes: dict[str, dict[str, str]] = {}
        self.nets = [RtlNet(port.name, port.bits, "port", port.is_scalar) for port in ports]
        self._references = {net.name: Reference(net.width, net) for net in self.nets}
        self.statements: list[Assignment | CoreInstance | str] = []  # a string is a comment
        self.core_outputs = {
            port.name: self._declare(f"core_{port.name.removesuffix('_o')}", port.bits, "core_output")
            for port in core_ports
            if port.direction == "output"
        }
        clock, reset = self.ports[:2]
        assert clock.name == CLOCK_PORT
        self.reset = self[RESET_PORT] if reset.name == RESET_PORT else self.add_wire("reset", ~self[reset.name])

    def __getitem__(self, port_name: str) -> Reference:
        return self._references[port_name]

    def _declare(self, name: str, width: int, kind: Literal["wire", "register", "core_output"]) -> Reference:
        name += "_net" * (name == self.name.lower())  # a net must not hide its module
        self.nets.append(net := RtlNet(name, width, kind, is_scalar=width == 1))
        return Reference(width, net)

    def add_comment(self, text: str) -> None:
        self.statements.append(text)

    def add_register(
        self, name: str, width: int = 1, reset_value: int | None = None, initial_value: int | None = None
    ) -> Reference:
        """Declares a register, to which `assign` gives its next value. The reset is synchronous."""
        register = self._declare(name, width, "register")
        register.net.reset_value, register.net.initial_value = reset_value, initial_value
        return register

    def add_wire(self, name: str, value: Expression, cases: Iterable[Case] = ()) -> Reference:
        """Declares a wire that takes the first of `cases` whose condition is 1, or else `value`."""
        wire = self._declare(name, value.width, "wire")
        self.assign(wire, *cases, default=value)
        return wire

    def assign(self, target: Reference, *cases: Case, default: Operand | None = None) -> None:
        """Drives `target` with the first of `cases` whose condition is 1, or else with `default`."""
        if (reset_value := target.net.reset_value) is not None:
            cases = ((self.reset, reset_value >> target.lsb & (1 << target.width) - 1), *cases)
        values = [(coerce_operand(condition, 1), coerce_operand(value, target.width)) for condition, value in cases]
        self.statements.append(
            Assignment(target, values, None if default is None else coerce_operand(default, target.width))
        )

    def add_core(self, inputs: Mapping[str, Reference]) -> None:
        """Instantiates the core. `inputs` drives its input ports, other than the clock and the reset."""
        nets = {CLOCK_PORT: self[CLOCK_PORT], RESET_PORT: self.reset, **inputs, **self.core_outputs}
        self.statements.append(CoreInstance(self.core_name, [(port, nets[port.name]) for port in self.core_ports]))

    def find_unused_bits(self) -> list[Reference]:
        """The bits that nothing reads, other than those of output ports."""
        read_masks = dict.fromkeys(self.nets, 0)
        for expression in self._iterate_read_expressions():
            for reference in expression.iterate_references():
                read_masks[reference.net] |= (1 << reference.width) - 1 << reference.lsb
        outputs, unused = {port.name for port in self.ports if port.direction == "output"}, []
        for net, read_mask in read_masks.items():
            mask = 0 if net.name in outputs else ~read_mask & (1 << net.width) - 1
            while mask:
                lowest_bit = mask & -mask
                run = mask & ~(mask + lowest_bit)
                unused.append(Reference(run.bit_count(), net, lowest_bit.bit_length() - 1))
                mask ^= run
        return unused

    def _iterate_read_expressions(self) -> Iterator[Expression]:
        for statement in self.statements:
            if isinstance(statement, Assignment):
                yield from (expression for case in statement.cases for expression in case)
                yield from filter(None, [statement.default])
            elif isinstance(statement, CoreInstance):
                yield from (net for port, net in statement.connections if port.direction == "input")
