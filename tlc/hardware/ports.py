"""The typed ports that the netlist and the manifest share."""

from enum import StrEnum
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from tlc.support.identifiers import escape_comment

# Names from a manifest reach command lines and scripts, so they are validated on reading.
Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_]*\Z")]
Count = Annotated[int, Meta(ge=1)]
Direction = Literal["input", "output"]


class PortRole(StrEnum):
    CLOCK = "clock"
    RESET = "reset"
    ENABLE = "enable"
    VALID_IN = "valid_in"
    VALID_OUT = "valid_out"
    ROW = "row"
    FEATURE = "feature"
    CLASS = "class"
    VALUE = "value"
    MARGIN = "margin"
    SCORES = "scores"
    SCORE = "score"
    THRESHOLD = "threshold"
    SATURATED = "saturated"
    CONFIG_WRITE = "config_write"
    CONFIG_ADDRESS = "config_address"
    CONFIG_DATA = "config_data"
    OTHER = "other"  # not a port of the classifier itself, for example one of a bus wrapper


CONFIG_ROLES = frozenset({PortRole.CONFIG_WRITE, PortRole.CONFIG_ADDRESS, PortRole.CONFIG_DATA})
CONTROL_ROLES = CONFIG_ROLES | {PortRole.CLOCK, PortRole.RESET, PortRole.ENABLE, PortRole.VALID_IN, PortRole.VALID_OUT}


class PortSpec(NamedTuple):
    name: str
    direction: Direction
    max_bits: int | None  # 1 declares a scalar; any other port is a vector, even of one bit
    description: str


PORT_SPECS = {
    PortRole.CLOCK: PortSpec("clk_i", "input", 1, "The clock, active on its rising edge."),
    PortRole.RESET: PortSpec("rst_i", "input", 1, "Synchronous reset, active high. It drops the rows in flight."),
    PortRole.ENABLE: PortSpec("enable_i", "input", 1, "0 holds every register. A reset has priority."),
    PortRole.VALID_IN: PortSpec("valid_i", "input", 1, "1 while the inputs hold a row."),
    PortRole.VALID_OUT: PortSpec("valid_o", "output", 1, "1 while the other outputs hold a row's result."),
    PortRole.CONFIG_WRITE: PortSpec("config_write_i", "input", 1, "1 writes an entry of every LUT memory."),
    PortRole.CONFIG_ADDRESS: PortSpec("config_address_i", "input", 64, "The address of that entry."),
    PortRole.CONFIG_DATA: PortSpec("config_data_i", "input", None, "Its value in each memory."),
    PortRole.ROW: PortSpec("x_i", "input", None, "The features of one row."),
    PortRole.CLASS: PortSpec("class_o", "output", 64, "The index of the class."),
    PortRole.VALUE: PortSpec("value_o", "output", 64, "The predicted value."),
    PortRole.MARGIN: PortSpec("margin_o", "output", 64, "The highest score minus the second highest; 0 in a tie."),
    PortRole.SCORES: PortSpec("scores_o", "output", None, "The score of each class, class 0 in the lowest bits."),
    PortRole.SCORE: PortSpec("score_o", "output", 64, "The score of the positive class against the other."),
    PortRole.THRESHOLD: PortSpec("threshold_i", "input", 64, "The lowest score that gives the positive class."),
    PortRole.SATURATED: PortSpec("saturated_o", "output", 1, "1 if an input word is outside its feature's range."),
}


class Port(Struct, frozen=True, omit_defaults=True):
    name: Identifier
    direction: Direction
    bits: Count
    role: PortRole = PortRole.OTHER
    row_lsb: int | None = None  # for an input that carries all or part of the row: its position in the row
    feature: str | None = None  # the feature that a FEATURE port carries
    default: int | None = None  # for a data input outside the row: the bit pattern that the model specifies

    @property
    def is_scalar(self) -> bool:
        return self.role in PORT_SPECS and PORT_SPECS[self.role].max_bits == 1

    @property
    def description(self) -> str:
        if self.feature is not None:
            return f"Feature `{escape_comment(self.feature)}`."
        return PORT_SPECS[self.role].description if self.role in PORT_SPECS else ""

    @property
    def hex_digit_count(self) -> int:
        return -(-self.bits // 4)

    @property
    def word_count(self) -> int:
        """The number of 64-bit words that hold the port."""
        return -(-self.bits // 64)


def make_port(role: PortRole, bits: int = 1, default: int | None = None) -> Port:
    spec = PORT_SPECS[role]
    return Port(spec.name, spec.direction, bits, role, 0 if role is PortRole.ROW else None, default=default)


def list_core_ports(inputs: list[Port], outputs: list[Port], is_clocked: bool, has_enable: bool) -> list[Port]:
    """The data ports `inputs` and `outputs` with their control ports, in declaration order."""
    if not is_clocked:
        return [*inputs, *outputs]
    controls = [PortRole.CLOCK, PortRole.RESET, *[PortRole.ENABLE] * has_enable, PortRole.VALID_IN]
    return [*map(make_port, controls), *inputs, make_port(PortRole.VALID_OUT), *outputs]
