"""Simulate a build cycle by cycle, against the quantised model and the software classifier."""

import shlex
from typing import TYPE_CHECKING

import tlc
from tlc.api.arguments import SimulateArguments
from tlc.cli.arguments import BuildArgument
from tlc.cli.class_metrics import format_class_metrics
from tlc.cli.output import CommandOutput
from tlc.compiler.targets import TARGETS

if TYPE_CHECKING:
    from tlc.simulation.check import Mismatch, SimulationResult


EXAMPLES = ("tlc sim build", "tlc sim build test.csv", "tlc sim build test.csv --simulator icarus --json")
MAX_CODES_SHOWN = 12


def run(source: BuildArgument, arguments: SimulateArguments) -> CommandOutput:
    build = tlc.load_build(source.path)
    return format_simulation(build, build.simulate(**vars(arguments)), arguments.data)


def format_simulation(build: tlc.Build, result: SimulationResult, data: object) -> CommandOutput:
    if result.mismatch:
        return CommandOutput(result, [], failure=_format_mismatch(result.mismatch))
    cycles = f"{result.cycles} cycles in {result.simulator}"
    if not result.data_rows and not result.generated_rows:
        return CommandOutput(result, [f"The circuit equals the quantised model on this trace ({cycles})"])
    data_rows = f"{result.data_rows} data rows and " if result.data_rows else ""
    lines = [
        f"The circuit equals the quantised model on {data_rows}{result.generated_rows} "
        f"generated rows ({cycles}, measured latency {result.latency})"
    ]
    software = "software model" if build.manifest.output else "software classifier"
    if result.wrapper_rows:
        title = build.manifest.interface.title
        lines.append(
            f"Those rows went to the core directly, and {result.wrapper_rows} also through the {title} wrapper"
        )
    if (coverage := result.coverage) and coverage.leaves:
        unreachable = f"; no input reaches {coverage.unreachable}" if coverage.unreachable else ""
        lines.append(f"Leaves reached: {coverage.reached} of {coverage.leaves}{unreachable}")
    if result.data_rows:
        lines.append(f"Agreement with the {software}: {result.agreement:.2%} ({result.disagreements} differ)")
    if result.metrics:
        lines.append(f"{result.metrics} (software: {result.software_metrics})")
    if result.labelled_rows:
        lines.append(f"Accuracy: {result.accuracy:.2%} (software: {result.software_accuracy:.2%})")
    if result.class_metrics:
        lines += format_class_metrics(result.class_metrics)
    if result.passed:
        next_command = "synth" if TARGETS[build.manifest.target].is_hardware else "report"
        return CommandOutput(result, lines, [next_command, build.path])
    format_hint = " or a wider or finer --input-format" if build.manifest.codes else ""
    failure = (
        f"the circuit differs from the {software} on {result.disagreements} of {result.data_rows} rows, more "
        f"than its bound of {build.manifest.fidelity.max_disagreement:.2%} allows. Run `tlc compile` again with "
        f"--data {shlex.quote(str(data))}, or with a smaller --max-disagreement{format_hint}"
    )
    return CommandOutput(result, lines, failure=failure)


def _format_mismatch(mismatch: Mismatch) -> str:
    row = (
        "no row due" if mismatch.row is None else f"{'generated' if mismatch.generated else 'data'} row {mismatch.row}"
    )
    unit = mismatch.unit or "none, so the error is in a later layer or in the timing"
    codes = [f"{name!r} = {code}" for name, code in mismatch.codes.items()]
    lines = [
        f"mismatch at cycle {mismatch.cycle}, {row}: {mismatch.fault}",
        *[f"First unit that differs: {unit}"] * mismatch.units_seen,
        f"Input codes: {', '.join(codes[:MAX_CODES_SHOWN])}{', ... (--json has all)' * (len(codes) > MAX_CODES_SHOWN)}",
    ]
    if mismatch.vcd:
        start = "of that row alone" if mismatch.vcd_first_cycle is None else f"from cycle {mismatch.vcd_first_cycle}"
        lines.append(f"Waveform, {start}: {mismatch.vcd}")
    return "\n".join(lines)
