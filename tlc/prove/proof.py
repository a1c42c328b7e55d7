"""Proves a build's Verilog equivalent to its quantised model, or finds a counterexample."""

import time
from dataclasses import dataclass, field
from typing import Literal

from tlc.compiler.directory import BuildDirectory
from tlc.prove.design import read_core, read_wrapper
from tlc.prove.errors import CounterexampleError, Trace, UndecidedError
from tlc.prove.memories import replace_memories_with_roms
from tlc.prove.pipeline import prove_pipeline
from tlc.prove.provenance import check_provenance
from tlc.prove.stream import prove_wrapper
from tlc.prove.subset import check_subset
from tlc.support.errors import InputError
from tlc.support.files import write_files

COUNTEREXAMPLE_FILE = "counterexample.csv"


@dataclass(frozen=True)
class ProofResult:
    """The attributes are the keys of `tlc prove --json`."""

    status: Literal["proved", "different", "undecided"]
    reason: str = ""  # empty if proved
    inner_signals: int = 0  # the number of internal equivalences proved
    counterexample: str | None = None  # the path of a trace that `tlc sim` replays
    cycles: int = 0  # the length of that trace
    codes: dict[str, int] = field(default_factory=dict)  # by feature name, for the row whose output is incorrect
    not_covered: str | None = None  # the part of a proved build that the proof does not cover

    @property
    def proved(self) -> bool:
        return self.status == "proved"


def prove(build: BuildDirectory, max_seconds: float = 300) -> ProofResult:
    """Check that the Verilog of `build` equals its quantised model on every input.

    `max_seconds` is the timeout of the solvers, after which the status is "undecided". Raises `InputError` unless the
    build's target is Verilog and `max_seconds` is non-negative.
    """
    manifest, deadline = build.manifest, time.monotonic() + max_seconds
    if not max_seconds >= 0:
        raise InputError(f"`max_seconds` must be at least 0, got {max_seconds}")
    if manifest.target != "verilog":
        raise InputError(f'a proof needs Verilog, not a {manifest.target} build; compile with `target="verilog"`')
    trace_path = build.get_log_path(COUNTEREXAMPLE_FILE)
    trace_path.unlink(missing_ok=True)
    try:
        check_provenance(build)
        design = replace_memories_with_roms(build) if manifest.configuration else build
        check_subset(design)
        match_count = prove_pipeline(design, read_core(design), deadline)
        if manifest.stream:
            prove_wrapper(read_wrapper(build), manifest.stream, manifest, deadline)
        elif wrapper := manifest.wrapper:
            not_covered = f"the {wrapper.title} wrapper in {manifest.sources[-1]}, and its connections to the core"
            if manifest.configuration:
                not_covered = f"the loader and the LUT memories (taken as ROMs of the present image), {not_covered}"
            return ProofResult("proved", inner_signals=match_count, not_covered=not_covered)
        return ProofResult("proved", inner_signals=match_count)
    except UndecidedError as error:
        return ProofResult("undecided", str(error))
    except CounterexampleError as error:
        write_files({trace_path: _format_trace(error.trace)})
        codes = {} if error.input_bus is None else _unpack_codes(build, error.input_bus)
        return ProofResult("different", error.reason, 0, str(trace_path), len(error.trace), codes)


def _format_trace(trace: Trace) -> str:
    lines = [trace[0], *((hex(value) if value > 1 else str(value) for value in cycle.values()) for cycle in trace)]
    return "".join(",".join(line) + "\n" for line in lines)


def _unpack_codes(build: BuildDirectory, bus: int) -> dict[str, int]:
    entries = (entry for entry in build.manifest.inputs if entry["bits"])
    return {entry["name"]: bus >> entry["lsb"] & (1 << entry["bits"]) - 1 for entry in entries}
