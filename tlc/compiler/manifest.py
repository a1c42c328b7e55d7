"""The schema of `manifest.json`."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta, Struct, json, structs

from tlc.compiler.targets import TARGETS
from tlc.hardware.interfaces.axi_lite import AxiLiteEntry
from tlc.hardware.interfaces.axi_stream import AxiStreamEntry
from tlc.hardware.interfaces.base import Core, Interface, Wrapper
from tlc.hardware.interfaces.configuration import Configuration
from tlc.hardware.interfaces.plain import PlainInterface
from tlc.hardware.interfaces.registry import WRAPPERS
from tlc.hardware.interfaces.uart import UartEntry
from tlc.hardware.ports import PORT_SPECS, Count, Identifier, Port, make_port
from tlc.support.fpga import DEFAULT_FAMILY, FAMILY_NAMES
from tlc.support.limits import MAX_MANIFEST_CELLS, MAX_MANIFEST_LATENCY

FORMAT = "tlc-build"
VERSION = 2
READABLE_VERSIONS = range(1, VERSION + 1)

# A file name in a manifest reaches command lines, and selects a file to replace, so it is validated on reading.
FileName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*\Z")]


class Fidelity(Struct):
    """How close the quantised model is to the software classifier."""

    exact: bool
    disagreement: float
    basis: str
    max_disagreement: float | None
    input_bits_with_data: int | None = None  # estimated, where the lack of rows forced full precision
    max_value_error: float = 0  # a regressor's row disagrees only if its value is further than this from the source's


class ValuePort(Struct):
    """`value = offset + step * value_o`."""

    bits: Count
    signed: bool
    offset: float
    step: float


class Timing(Struct):
    """The target clock of a hardware build, and the compiler's estimate before synthesis."""

    clock_mhz: Annotated[float, Meta(gt=0)]
    clock_given: bool  # True if the user passed --clock, so that missing it fails `tlc synth`
    estimated_fmax_mhz: float
    required_latency: int | None  # the stage count estimated to meet clock_mhz; None if no pipeline does


class ScoreScale(Struct):
    """`score = offset + step * word`, for an unsigned word."""

    offset: float
    step: float


class Scoring(Struct, omit_defaults=True):
    """The scores inside a classifier's circuit, whether or not it has their ports."""

    scores_o: ScoreScale  # of each field
    score_o: ScoreScale | None = None  # this and the rest are for two classes
    positive: int | None = None  # an index into `classes`
    threshold: int | None = None  # the model's own: the lowest score_o that gives the positive class


class Manifest(Struct, frozen=True, omit_defaults=True):
    format: str
    version: int
    target: Annotated[str, Meta(pattern=rf"^({'|'.join(TARGETS)})\Z")]
    top: Identifier
    sources: Annotated[list[FileName], Meta(min_length=1)]
    latency: Annotated[int, Meta(ge=0, le=MAX_MANIFEST_LATENCY)]
    classes: list[str | int]
    inputs: list[dict[str, Any]]
    ports: list[Port]
    model_sha256: str
    fidelity: Fidelity
    cells: Annotated[int, Meta(ge=0, le=MAX_MANIFEST_CELLS)]  # the size before synthesis, which selects a simulator
    files: list[FileName]  # every file that tlc wrote, and may therefore replace
    codes: list[dict[str, Any]] | None = None  # with raw inputs: what `inputs` would be without them
    output: ValuePort | None = None  # for a regressor, which has no classes
    score_bits: Count | None = None
    score_offset: int | None = None
    scoring: Scoring | None = None  # from version 2
    build_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{8}\Z")] = "00000000"  # from version 2
    stream: AxiStreamEntry | None = None
    axi_lite: AxiLiteEntry | None = None
    uart: UartEntry | None = None
    configuration: Configuration | None = None  # of a reloadable build
    timing: Timing | None = None  # for hardware targets, from version 2
    family: Annotated[str, Meta(pattern=rf"^({'|'.join(FAMILY_NAMES)})\Z")] | None = None  # from version 2
    sha256: dict[str, str] | None = None  # of each file as it was written, to detect edits

    @property
    def wrapper(self) -> Wrapper[Any] | None:
        for wrapper_type in WRAPPERS.values():
            if entry := getattr(self, wrapper_type.manifest_key):
                return wrapper_type(self._create_core(entry.core, entry.core_ports), entry)
        return None

    @property
    def interface(self) -> Interface:
        return self.wrapper or PlainInterface(self._create_core(self.top, self.ports))

    def select_family(self, requested: str | None) -> str:
        """The `requested` FPGA family, or else the one that the build was compiled for."""
        return requested or self.family or DEFAULT_FAMILY

    def _create_core(self, name: str, ports: list[Port]) -> Core:
        clock_mhz = self.timing.clock_mhz if self.timing else 0
        return Core(
            name, ports, self.latency, self.model_sha256, self.build_id, clock_mhz, self.version, self.configuration
        )

    def add_wrapper(self, top: str, wrapper_type: type[Wrapper[Any]], options: Mapping[str, Any]) -> Manifest:
        """The manifest of a wrapper `top` around this module. `options` has a value for each of `option_names`."""
        core = self.interface.core
        entry = wrapper_type.create_entry(core, **options)
        ports = wrapper_type(core, entry).export_ports()
        return structs.replace(self, top=top, ports=ports, **{wrapper_type.manifest_key: entry})

    def remove_wrapper(self) -> Manifest:
        """The manifest with the core as its top module."""
        core, entries = self.interface.core, {wrapper_type.manifest_key: None for wrapper_type in WRAPPERS.values()}
        return structs.replace(self, top=core.name, ports=list(core.ports), **entries)

    @property
    def core_ports(self) -> list[Port]:
        """The classifier's own ports, whether or not it is inside a wrapper."""
        return list(self.interface.core.ports)

    @property
    def core_port_widths(self) -> dict[str, int]:
        return {port.name: port.bits for port in self.core_ports}

    @property
    def data_input_ports(self) -> list[Port]:
        return self.interface.core.data_inputs

    @property
    def result_ports(self) -> list[Port]:
        return self.interface.core.data_outputs

    @property
    def prediction_port(self) -> str:
        return "value_o" if self.output else "class_o"

    @property
    def row_ports(self) -> list[Port]:
        """The ports that carry the row, from its LSB up: x_i, or one port per feature."""
        return [port for port in self.core_ports if port.row_lsb is not None]

    @property
    def row_bits(self) -> int:
        return self.interface.core.row_bits

    def join_row(self, port_values: Mapping[str, int]) -> int:
        """The row as one integer, from the value of each of `row_ports` by name."""
        return sum(port_values[port.name] << (port.row_lsb or 0) for port in self.row_ports)

    @property
    def testbench_command(self) -> str:
        return TARGETS[self.target].command.format(top=self.top, sources=" ".join(self.sources))

    def to_json(self) -> str:
        return json.format(json.encode(self)).decode() + "\n"


def migrate_manifest(manifest: Manifest) -> Manifest:
    """Adds the role of each core port to a version 1 manifest, in which its name implies it."""
    if manifest.version > 1:
        return manifest
    roles = {(spec.name, spec.direction): role for role, spec in PORT_SPECS.items()}
    ports = [
        make_port(role, port.bits) if (role := roles.get((port.name, port.direction))) else port
        for port in manifest.core_ports
    ]
    if manifest.stream:
        return structs.replace(manifest, stream=structs.replace(manifest.stream, core_ports=ports))
    return structs.replace(manifest, ports=ports)
