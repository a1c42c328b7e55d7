"""The base class of simulators, which run a build's own files and record its outputs."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from tlc.compiler.directory import BuildDirectory
from tlc.hardware.interfaces.signals import Signals
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.support.arrays import Bools
from tlc.support.external_tools import run_tool

VCD_FILE = "waves.vcd"


class ObservedOutputs(NamedTuple):
    signals: Signals
    undefined: dict[str, Bools]  # by port name; empty for a two-state simulator


class Simulator(ABC):
    name: ClassVar[str]
    target: ClassVar[str]
    required_tools: ClassVar[tuple[str, ...]] = ()
    supports_vcd: ClassVar[bool] = True

    def __init__(
        self, build: BuildDirectory, work_directory: Path, write_vcd: bool = False, optimise: bool = False
    ) -> None:
        """Compiles the copy of the sources in `work_directory`.

        With `write_vcd`, each run writes VCD_FILE there. `optimise` trades compilation time for speed.
        """
        self.build, self.manifest, self.interface = build, build.manifest, build.manifest.interface
        self.work_directory, self.write_vcd, self.optimise = work_directory, write_vcd, optimise
        self.compile_design()

    @staticmethod
    def estimate_seconds(cell_count: int, cycle_count: int) -> float:
        """Used to choose between the simulators of one target."""
        return 0

    @abstractmethod
    def compile_design(self) -> None: ...

    @abstractmethod
    def run_stimulus(self, stimulus: Stimulus) -> ObservedOutputs:
        """Records the outputs in each step, without comparing them."""

    def run_command(self, tool: str, *arguments: object) -> str:
        return run_tool(tool, arguments, self.work_directory, self.build.get_log_path(f"{self.name}.log"))
