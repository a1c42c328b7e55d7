"""`Build.simulate`."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from tlc.api.arguments import SimulateArguments, StimulusArguments
from tlc.api.datasets import open_rows
from tlc.api.notes import warn_notes
from tlc.compiler.directory import BuildDirectory
from tlc.data.row_encoding import RowReader
from tlc.simulation.check import SimulationResult, replay_trace, simulate_build
from tlc.simulation.trace import read_trace
from tlc.support.errors import InputError
from tlc.synthesis.flow import make_post_synthesis_build


def run_simulation(build: BuildDirectory, arguments: SimulateArguments) -> SimulationResult:
    """Simulate generated rows and any rows of `arguments.data`, or replay that file if it is a trace of the ports."""
    if arguments.post_synth:
        build = make_post_synthesis_build(build, build.manifest.select_family(arguments.family))
    if isinstance(arguments.data, str | PathLike) and (trace := read_trace(build, Path(arguments.data))):
        return replay_trace(build, trace, arguments.simulator)
    reader = open_stimulus_rows(build, arguments)
    result = simulate_build(build, reader, arguments.simulator)
    if reader is None:
        return result
    if not result.data_rows and not result.mismatch:
        raise InputError(f"{reader.source} has no rows")
    warn_notes(reader.format_warnings() + reader.format_label_warnings())
    return replace(result, adjusted=reader.get_counts())


def open_stimulus_rows(build: BuildDirectory, arguments: StimulusArguments) -> RowReader | None:
    if arguments.data is None:
        return None
    return open_rows(build.source_model, arguments.data, arguments.label, arguments.labels)
