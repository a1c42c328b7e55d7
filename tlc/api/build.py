"""The public build: a `BuildDirectory` with a method for each command that reads one.

Each method imports its package on demand, so that loading a build stays quick.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tlc.api.arguments import (
    Data,
    FilePath,
    ProveArguments,
    ReportArguments,
    SerialOptions,
    SimulateArguments,
    SynthesiseArguments,
)
from tlc.api.model import Model, decode_labels, read_rows, wrap_model
from tlc.api.probabilities import check_has_scores
from tlc.api.results import ReportResult
from tlc.api.signatures import accept_method_arguments
from tlc.compiler.directory import BuildDirectory, open_build
from tlc.support.errors import InputError

if TYPE_CHECKING:
    from tlc.boards.driver import BoardDriver
    from tlc.prove.proof import ProofResult
    from tlc.simulation.check import SimulationResult
    from tlc.synthesis.flow import SynthesisResult


class Build[ResultT = Any](BuildDirectory):
    """A build directory, with its `path` and `manifest`.

    A failed check is a result whose `passed` or `proved` is False. A missing or failing tool raises `TlcError`.
    """

    result: ResultT
    """The result of `tlc.compile`, or None for a loaded build."""

    @cached_property
    def model(self) -> Model[None]:
        """The quantised model, which the circuit equals."""
        return wrap_model(super().model, None)

    @cached_property
    def source_model(self) -> Model[None]:
        """The model that was compiled."""
        return wrap_model(super().source_model, None)

    def predict(
        self, data: Data, *, port: FilePath | None = None, timeout: float = SerialOptions.timeout
    ) -> np.ndarray:
        """Return the label that the circuit gives each row. `data` is as for `Model.predict`.

        With `port`, the board on that serial port answers. Raises `TlcError` if it runs another build, or if it answers
        no row for `timeout` seconds.
        """
        options, rows = SerialOptions(port=port, timeout=timeout), read_rows(self.source_model, data)
        with open_board(self, options) as board:
            if board and self.manifest.output:
                return board.predict_values(rows)
            return decode_labels(self.model, (board or self).classify_rows(rows))

    def emulate(self) -> AbstractContextManager[str]:
        """Run a UART build in Verilator for the duration of a `with` block, whose value is the `port` for `predict`."""
        from tlc.boards.emulator import emulate_build

        return emulate_build(self)

    def predict_scores(self, data: Data) -> np.ndarray:
        """Return the circuit's integer scores: `score_o` for two classes, or else a column per field of `scores_o`."""
        check_has_scores(self.model)
        words = self.compute_score_words(read_rows(self.source_model, data))
        return words[:, 0] if len(self.model.classes) == 2 else words

    @accept_method_arguments(SimulateArguments)
    def simulate(self, arguments: SimulateArguments) -> SimulationResult:
        """Compare the circuit, cycle by cycle, with the quantised model and the software classifier."""
        from tlc.api.checking import run_simulation

        return run_simulation(self, arguments)

    @accept_method_arguments(ProveArguments)
    def prove(self, arguments: ProveArguments) -> ProofResult:
        """Prove that the Verilog equals the quantised model on every input."""
        from tlc.prove.proof import prove

        return prove(self, arguments.max_seconds)

    @accept_method_arguments(SynthesiseArguments)
    def synthesise(self, arguments: SynthesiseArguments) -> SynthesisResult:
        """Measure the area with Yosys, and the clock rate with nextpnr."""
        from tlc.synthesis.flow import synthesise_build

        family, place_and_route = self.manifest.select_family(arguments.family), not arguments.area_only
        arguments = replace(arguments, family=family)  # validates the other arguments against it
        return synthesise_build(self, family, arguments.device, place_and_route, arguments.seed, arguments.clock_mhz)

    @accept_method_arguments(ReportArguments)
    def write_report(self, arguments: ReportArguments) -> ReportResult:
        """Simulate the build, and write an HTML page about it unless the circuit differs from its model."""
        from tlc.api.reporting import write_report

        return write_report(self, arguments)

    def __repr__(self) -> str:
        return f"<tlc.Build: {self.manifest.target} module {self.manifest.top} in {self.path}>"


def open_board(build: BuildDirectory | None, options: SerialOptions) -> AbstractContextManager[BoardDriver | None]:
    """Return a context for the board on `options.port`, whose value is None if there is no port."""
    if options.port is None:
        return nullcontext()
    if not build:
        raise InputError("`port` needs the build directory that `tlc bitstream` wrote, not a model file")
    from tlc.boards.driver import connect_board

    return connect_board(build, str(options.port), options.timeout)


def load_build(path: FilePath) -> Build[None]:
    """Open a build directory. Raises `InputError` if its manifest is missing or invalid."""
    return wrap_build(open_build(path), None)


def wrap_build[T](directory: BuildDirectory, result: T) -> Build[T]:
    build: Build[T] = Build(**{field.name: getattr(directory, field.name) for field in fields(directory)})
    build.result = result
    return build
