"""The simulators that run external tools, and the choice of a simulator for a build."""

import os
from abc import abstractmethod

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.compiler.targets import TARGETS
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.simulation.in_process import AmaranthSimulator, GateSimulator
from tlc.simulation.simulator import VCD_FILE, ObservedOutputs, Simulator
from tlc.simulation.testbench import render_testbench
from tlc.simulation.vector_file import format_vectors, parse_vectors
from tlc.support.errors import InputError, ToolError
from tlc.support.external_tools import format_install_hint, is_installed
from tlc.support.rendering import render_template

INPUT_FILE, OUTPUT_FILE = "inputs.hex", "outputs.hex"
MAX_OPTIMISED_CELLS = 5000


class TestbenchSimulator(Simulator):
    """Runs a new copy of the target's delivered testbench, in the mode that records the outputs."""

    def compile_design(self) -> None:
        file_name = f"tlc-tb.{TARGETS[self.target].testbench}"
        (self.work_directory / file_name).write_text(render_testbench(self.manifest, 0))
        self.compile_testbench(file_name)

    @abstractmethod
    def compile_testbench(self, file_name: str) -> None: ...

    @abstractmethod
    def run_testbench(self) -> None: ...

    def run_stimulus(self, stimulus: Stimulus) -> ObservedOutputs:
        (self.work_directory / INPUT_FILE).write_bytes(format_vectors(self.interface, stimulus))
        self.run_testbench()
        text = (self.work_directory / OUTPUT_FILE).read_text()  # as text, which normalises line endings
        return ObservedOutputs(*parse_vectors(text.encode(), self.interface.output_ports))


class Icarus(TestbenchSimulator):
    name, target, required_tools = "icarus", "verilog", ("iverilog", "vvp")

    @staticmethod
    def estimate_seconds(cell_count: int, cycle_count: int) -> float:
        return cycle_count * (1e-5 + 4e-7 * cell_count)

    def compile_testbench(self, file_name: str) -> None:
        top = f"{self.manifest.top}_tb"
        self.run_command("iverilog", "-g2005", "-s", top, "-o", "tlc.vvp", file_name, *self.manifest.sources)

    def run_testbench(self) -> None:
        options = [f"+vectors={INPUT_FILE}", f"+record={OUTPUT_FILE}", *[f"+vcd={VCD_FILE}"] * self.write_vcd]
        self.run_command("vvp", "-n", "tlc.vvp", *options)


class Ghdl(TestbenchSimulator):
    name, target, required_tools = "ghdl", "vhdl", ("ghdl",)

    def compile_testbench(self, file_name: str) -> None:
        self.run_command("ghdl", "-a", "--std=08", *self.manifest.sources, file_name)

    def run_testbench(self) -> None:
        options = [f"-gVECTORS={INPUT_FILE}", f"-gRECORDING={OUTPUT_FILE}"]
        options += [f"--vcd={VCD_FILE}", "--vcd-4states"] * self.write_vcd
        self.run_command("ghdl", "--elab-run", "--std=08", f"{self.manifest.top}_tb", *options)


class CCompiler(TestbenchSimulator):
    name, target, required_tools, supports_vcd = "cc", "c", ("cc",), False

    def compile_testbench(self, file_name: str) -> None:
        level = int(self.manifest.cells <= MAX_OPTIMISED_CELLS)
        self.run_command("cc", "-std=c99", f"-O{level}", "-o", "tlc-tb", file_name)

    def run_testbench(self) -> None:
        self.run_command(str(self.work_directory / "tlc-tb"), INPUT_FILE, OUTPUT_FILE)


class Verilator(Simulator):
    name, target, required_tools = "verilator", "verilog", ("verilator", "make", "g++")

    @staticmethod
    def estimate_seconds(cell_count: int, cycle_count: int) -> float:
        return 2.5 + 5e-4 * cell_count + cycle_count * 2e-9 * cell_count

    def compile_design(self) -> None:
        manifest, vcd_file = self.manifest, VCD_FILE if self.write_vcd else None
        harness = render_template("harness.cpp.j2", manifest=manifest, interface=self.interface, vcd_file=vcd_file)
        (self.work_directory / "harness.cpp").write_text(harness)
        options = ["--cc", "--exe", "--prefix", "Vdut", "--top-module", manifest.top, "-Wno-fatal", "-Wno-lint"]
        options += ["--trace", "--trace-max-width", str(max(self.build.input_layout.bits, 1024))] * self.write_vcd
        self.run_command("verilator", *options, "--output-split-cfuncs", 500, "harness.cpp", *manifest.sources)
        variables = [f"OPT_FAST=-O{int(self.optimise)}", "OPT_GLOBAL=-O0"]
        self.run_command("make", "-C", "obj_dir", "-f", "Vdut.mk", f"-j{os.cpu_count() or 1}", *variables)

    def run_stimulus(self, stimulus: Stimulus) -> ObservedOutputs:
        directory, ports = self.work_directory, self.interface.output_ports
        np.hstack([stimulus.signals[port.name] for port in self.interface.driven_ports]).tofile(
            directory / "inputs.bin"
        )
        self.run_command(str(directory / "obj_dir" / "Vdut"))
        ends = np.cumsum([8 * port.word_count for port in ports])
        columns = np.hsplit(np.fromfile(directory / "outputs.bin", np.uint8).reshape(-1, ends[-1]), ends[:-1])
        return ObservedOutputs({port.name: signal for port, signal in zip(ports, columns, strict=True)}, {})


SIMULATORS: tuple[type[Simulator], ...] = (Verilator, Icarus, Ghdl, CCompiler, AmaranthSimulator, GateSimulator)


def choose_simulator(build: BuildDirectory, name: str | None, step_count: int) -> type[Simulator]:
    """The simulator called `name`, or else the installed one that is fastest for `step_count` steps.

    Raises InputError if it does not support the build's target, and ToolError if it is not installed.
    """
    target, cycle_count = build.manifest.target, step_count * build.manifest.interface.cycles_per_step
    supported = [simulator for simulator in SIMULATORS if simulator.target == target]
    if not (candidates := [simulator for simulator in supported if name in (None, simulator.name)]):
        names = " or ".join(simulator.name for simulator in supported)
        raise InputError(f"{name} does not run a {target} build; {names} does")
    if not (installed := [simulator for simulator in candidates if all(map(is_installed, simulator.required_tools))]):
        missing = [tool for tool in candidates[-1].required_tools if not is_installed(tool)]
        raise ToolError(
            f"{missing[0]} is not installed; on Debian: {format_install_hint(missing)}. "
            "An Amaranth build needs no external simulator"
        )
    return min(installed, key=lambda simulator: simulator.estimate_seconds(build.manifest.cells, cycle_count))
