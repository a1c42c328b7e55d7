"""What the compiler, the simulator and the report need from a bus interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from msgspec import Struct, structs

from tlc.hardware.interfaces.configuration import Configuration
from tlc.hardware.interfaces.ports import CLOCK_PORT, InterfacePort
from tlc.hardware.interfaces.rtl import RtlModule
from tlc.hardware.interfaces.signals import Signals
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.hardware.ports import CONTROL_ROLES, Identifier, Port
from tlc.support.rendering import render_template

MAX_REPLAY_CYCLES = 2000


@dataclass(frozen=True)
class Core:
    """The classifier module, and the properties of its build that a wrapper depends on."""

    name: str
    ports: Sequence[Port]
    latency: int
    model_sha256: str
    build_id: str  # 8 hexadecimal digits that identify the quantised model and the input layout
    clock_mhz: float
    format_version: int
    configuration: Configuration | None = None  # if it is reloadable

    @cached_property
    def image(self) -> bytes:
        """The configuration image of a reloadable core."""
        assert self.configuration
        return self.configuration.encode_image(self.model_sha256, self.build_id)

    @cached_property
    def interface_ports(self) -> list[InterfacePort]:
        qualifiers = {port.name: "valid_o" for port in self.data_outputs if self.latency}
        return [InterfacePort.from_core_port(port, qualifiers.get(port.name)) for port in self.ports]

    @property
    def data_inputs(self) -> list[Port]:
        """The inputs that are sampled with `valid_i`."""
        return [port for port in self.ports if port.direction == "input" and port.role not in CONTROL_ROLES]

    @property
    def parameter_inputs(self) -> list[Port]:
        """The data inputs that are not part of the row, such as a threshold."""
        return [port for port in self.data_inputs if port.row_lsb is None]

    @property
    def row_bits(self) -> int:
        return sum(port.bits for port in self.ports if port.row_lsb is not None)

    @property
    def data_outputs(self) -> list[Port]:
        return [port for port in self.ports if port.direction == "output" and port.role not in CONTROL_ROLES]


class DatasheetSection(NamedTuple):
    """Markdown for the datasheet and the report. A table cell that names a core port stands for its description."""

    title: str
    text: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


class Interface(ABC):
    """The top-level ports of a build, and how a testbench drives them."""

    title: ClassVar[str] = ""
    option_names: ClassVar[tuple[str, ...]] = ()  # the compile options that only this interface accepts
    needs_core_enable: ClassVar[bool] = False
    supports_reloading: ClassVar[bool] = False

    def __init__(self, core: Core) -> None:
        self.core = core

    @classmethod  # noqa: B027
    def check_options(cls, clock_mhz: float, **options: Any) -> None:
        """Raises InputError if the options in `option_names` cannot be implemented at `clock_mhz`."""

    @property
    @abstractmethod
    def ports(self) -> list[InterfacePort]:
        """The clock and the reset, if any, come first."""

    @cached_property
    def driven_ports(self) -> list[InterfacePort]:
        return [port for port in self.ports if port.direction == "input" and port.name != CLOCK_PORT]

    @cached_property
    def output_ports(self) -> list[InterfacePort]:
        return [port for port in self.ports if port.direction == "output"]

    def export_ports(self) -> list[Port]:
        """The ports as the manifest stores them."""
        return [Port(*structs.astuple(port)[: len(Port.__struct_fields__)]) for port in self.ports]

    @property
    def is_streaming(self) -> bool:
        """Whether rows pass at the rate of the bus and with the core's latency, rather than as transactions."""
        return True

    @property
    def valid_ports(self) -> tuple[str, str] | None:
        """The input and the output between which a testbench measures the latency."""
        return None

    @property
    def cycles_per_step(self) -> int:
        """The clock cycles in one step of a stimulus."""
        return 1

    @property
    def steps_per_row(self) -> int:
        """The steps that one row takes if nothing stalls."""
        return 1

    @abstractmethod
    def describe_throughput(self) -> str:
        """A phrase such as "a row per clock"."""

    @property
    def timing_note(self) -> str:
        """A caption for the report's timing diagram."""
        return "" if self.is_streaming else "These are the ports of the core, inside the wrapper."

    def describe_protocol(self) -> list[DatasheetSection]:
        return []

    @abstractmethod
    def build_stimulus(self, inputs: Signals, outputs: Signals) -> Stimulus:
        """A stimulus that starts with a reset and sends every row in order. The last row stays on the core's inputs.

        `inputs` and `outputs` have one value per row for each data port of the core.
        """

    def build_replay(self, stimulus: Stimulus, step: int, row_stimulus: Stimulus) -> tuple[Stimulus, int | None]:
        """A short stimulus that reproduces `step` and then holds its row, which `row_stimulus` sends alone.

        Also returns the step of `stimulus` at which the replay starts, or None if it is `row_stimulus` alone.
        """
        if step * self.cycles_per_step >= MAX_REPLAY_CYCLES:
            return row_stimulus, None
        return stimulus.select_steps(np.arange(step + 1)).concatenate(row_stimulus), 0


class WrapperEntry(Struct, omit_defaults=True):
    """The manifest entry of a wrapper. A subclass has a field for each of the wrapper's `option_names`."""

    core: Identifier
    core_ports: list[Port]


class Wrapper[Entry: WrapperEntry](Interface):
    """An interface that is a module of its own around a pipelined core."""

    manifest_key: ClassVar[str]

    def __init__(self, core: Core, entry: Entry) -> None:
        super().__init__(core)
        self.entry = entry

    @classmethod
    @abstractmethod
    def create_entry(cls, core: Core, **options: Any) -> Entry:
        """`options` has a value, or None, for each of `option_names`."""

    def is_consistent(self) -> bool:
        """Whether the entry is the one that its own options give for the core."""
        options = {name: getattr(self.entry, name) for name in self.option_names}
        return self.entry == self.create_entry(self.core, **options)

    def build_module(self, name: str) -> RtlModule:
        module = RtlModule(name, self.ports, self.core.name, self.core.interface_ports)
        self.add_logic(module)
        return module

    @abstractmethod
    def add_logic(self, module: RtlModule) -> None: ...

    def render_collateral(self, top: str, target: str) -> dict[str, str]:
        """The files that accompany the wrapper's source, by name."""
        # Vivado reads port attributes from an architecture, which standard VHDL forbids, so they go in a Verilog file.
        if target == "vhdl" and (module := self.build_module(top)).port_attributes:
            return {f"{top}_vivado.v": render_template("vivado_top.v.j2", module=module)}
        return {}


def format_bit_range(lsb: int, bits: int) -> str:
    return f"{lsb + bits - 1}:{lsb}" if bits > 1 else str(lsb)
