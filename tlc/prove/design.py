"""Reads Verilog through Yosys into a flat netlist, and rejects structures that the prover does not model."""

from collections.abc import Sequence
from typing import Any

import msgspec

from tlc.compiler.directory import BuildDirectory
from tlc.hardware.ports import Port
from tlc.prove.errors import UndecidedError
from tlc.support.external_tools import run_yosys

CLOCK_PORT = "clk_i"
CORE_PREFIX = "core."
REGISTER_TYPE = "$dff"

Net = int | str  # a Yosys net number, or one of the constants "0", "1", "x" and "z"


class YosysCell(msgspec.Struct, eq=False):
    type: str
    parameters: dict[str, str]
    connections: dict[str, list[Net]]
    port_directions: dict[str, str] = {}

    def get_parameter(self, name: str) -> int:
        return int(self.parameters.get(name, "0"), 2)

    @property
    def outputs(self) -> list[Net]:
        ports = (port for port, direction in self.port_directions.items() if direction != "input")
        return [net for port in ports for net in self.connections[port]]


class _Wire(msgspec.Struct):
    bits: list[Net]
    direction: str = ""
    attributes: dict[str, Any] = {}


class _Module(msgspec.Struct):
    ports: dict[str, _Wire]
    cells: dict[str, YosysCell]
    netnames: dict[str, _Wire]


class _Netlist(msgspec.Struct):
    modules: dict[str, _Module]


class FlatDesign:
    """A module in which every net has one driver and every register is clocked by the rising edge of `clk_i`."""

    def __init__(self, module: _Module, ports: Sequence[Port]) -> None:
        actual = {name: (port.direction, len(port.bits)) for name, port in module.ports.items()}
        expected = {port.name: (port.direction, port.bits) for port in ports}
        if mismatches := sorted(name for name in actual | expected if actual.get(name) != expected.get(name)):
            raise UndecidedError(f"port {mismatches[0]} does not match the manifest")
        if name := next((name for name, wire in module.netnames.items() if "init" in wire.attributes), None):
            raise UndecidedError(f"{name} has an initial value")
        self.cells = list(module.cells.values())
        self.ports = {name: port.bits for name, port in module.ports.items()}
        self.inputs = [port.name for port in ports if port.direction == "input" and port.name != CLOCK_PORT]
        self.outputs = [port.name for port in ports if port.direction == "output"]
        self.wires = {name: wire.bits for name, wire in module.netnames.items() if "$" not in name}
        self.named_nets = {net for nets in self.wires.values() for net in nets}
        self.registers = [cell for cell in self.cells if cell.type == REGISTER_TYPE]
        clock = self.ports.get(CLOCK_PORT)
        if any(cell.connections["CLK"] != clock or not cell.get_parameter("CLK_POLARITY") for cell in self.registers):
            raise UndecidedError(f"a register is not clocked by the rising edge of {CLOCK_PORT}")
        if self.ports.get(CORE_PREFIX + CLOCK_PORT, clock) != clock:
            raise UndecidedError(f"the core's clock is not {CLOCK_PORT}")
        self.drivers: dict[Net, YosysCell] = {net: cell for cell in self.cells for net in cell.outputs}
        self.input_bits = {net: (name, bit) for name in self.inputs for bit, net in enumerate(self.ports[name])}


def read_core(build: BuildDirectory) -> FlatDesign:
    """Read the classifier module, without its bus wrapper."""
    core = build.manifest.interface.core
    return FlatDesign(_read_module(build, core.name), core.ports)


def read_wrapper(build: BuildDirectory) -> FlatDesign:
    """Read the wrapper without the core, whose ports become wrapper ports with `CORE_PREFIX` and reversed direction."""
    core_name = build.manifest.interface.core.name
    module = _read_module(build, build.manifest.top, black_box=core_name)
    instances = [name for name, cell in module.cells.items() if cell.type == core_name]
    if len(instances) != 1 or (core := module.cells.pop(instances[0])).parameters:
        raise UndecidedError(f"the wrapper must have exactly one instance of {core_name}, without parameters")
    for name, nets in core.connections.items():
        module.ports[CORE_PREFIX + name] = _Wire(nets, "output" if core.port_directions[name] == "input" else "input")
    core_ports = [
        Port(CORE_PREFIX + port.name, "output" if port.direction == "input" else "input", port.bits)
        for port in build.manifest.core_ports
    ]
    return FlatDesign(module, [*build.manifest.ports, *core_ports])


def _read_module(build: BuildDirectory, top: str, black_box: str = "") -> _Module:
    script = [
        f"read_verilog -noautowire {' '.join(build.manifest.sources)}",
        *[f"blackbox {black_box}"] * bool(black_box),
        f"hierarchy -check -top {top}",
        "proc -noopt",
        "setattr -mod -unset keep_hierarchy",
        "flatten",
        "memory_collect",
        "write_json design.json",
        "insbuf",  # otherwise two assignments to one wire merge into one net, and `check` misses them
        "tee -q -o check.txt check",
    ]
    with build.open_work_directory() as work_directory:
        run_yosys(script, work_directory, build.get_log_path("yosys-prove.log"))
        lines = (work_directory / "check.txt").read_text(encoding="utf-8", errors="replace").splitlines()
        if "Found and reported 0 problems." not in lines:
            warning = next((line for line in lines if line.startswith("Warning: ")), "it did not finish")
            raise UndecidedError(f"Yosys's netlist check failed: {warning.removeprefix('Warning: ').rstrip(':.')}")
        return msgspec.json.decode((work_directory / "design.json").read_bytes(), type=_Netlist).modules[top]
