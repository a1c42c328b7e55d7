"""The top-level ports of an interface, and the layout of core ports in a bus word."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct, structs

from tlc.hardware.ports import Count, Direction, Identifier, Port, PortRole, make_port

_CLOCK, _RESET = make_port(PortRole.CLOCK), make_port(PortRole.RESET)
CLOCK_PORT, RESET_PORT = _CLOCK.name, _RESET.name


class InterfacePort(Port, frozen=True, kw_only=True):
    is_scalar: bool = False  # declared as a single bit, not as a vector of width 1
    description: str = ""  # Markdown
    qualifier: str | None = None  # the output that is 1 while this output is defined

    @classmethod
    def from_core_port(cls, port: Port, qualifier: str | None = None) -> Self:
        return cls(*structs.astuple(port), is_scalar=port.is_scalar, description=port.description, qualifier=qualifier)


class PortField(Struct):
    """The position of a core port in a wider word."""

    name: Identifier
    lsb: int
    bits: Count


def create_flag_port(name: str, direction: Direction, description: str, qualifier: str | None = None) -> InterfacePort:
    return InterfacePort(name, direction, 1, is_scalar=True, qualifier=qualifier, description=description)


def create_clock_ports(active_low_reset: bool = False) -> list[InterfacePort]:
    """The clock and the reset of a wrapper."""
    clock, reset = (create_flag_port(port.name, "input", port.description) for port in (_CLOCK, _RESET))
    return [
        clock,
        create_flag_port("aresetn", "input", "Synchronous reset, active low.") if active_low_reset else reset,
    ]


def round_up(bits: int, multiple: int) -> int:
    return bits + -bits % multiple


def lay_out_fields(ports: Iterable[Port], alignment: int = 1) -> list[PortField]:
    """Places `ports` from bit 0 upwards, each at a multiple of `alignment` bits."""
    fields, lsb = [], 0
    for port in ports:
        fields.append(PortField(port.name, lsb, port.bits))
        lsb += round_up(port.bits, alignment)
    return fields
