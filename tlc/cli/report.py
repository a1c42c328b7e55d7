"""Write one HTML page about a build: its tree, circuit, accuracy, area, ports and timing."""

from pathlib import Path

import tlc
from tlc.api.arguments import ReportArguments
from tlc.cli.arguments import BuildArgument
from tlc.cli.class_metrics import format_class_metrics
from tlc.cli.output import CommandOutput
from tlc.cli.sim import format_simulation

EXAMPLES = (
    "tlc report build",
    "tlc report build test.csv -o digits.html",
    "tlc report build test.csv --no-area        # skips Yosys, which takes most of the time",
)


def run(source: BuildArgument, arguments: ReportArguments) -> CommandOutput:
    build = tlc.load_build(source.path)
    result = build.write_report(**vars(arguments))
    path, simulation = Path(result.output), format_simulation(build, result.simulation, arguments.data)
    if result.simulation.mismatch:
        stale = f"; {path} is from an earlier run" if path.exists() else ""
        return CommandOutput(simulation.result, [], failure=f"{simulation.failure}\nNo page was written{stale}")
    lines = format_class_metrics(result.simulation.class_metrics) if result.simulation.class_metrics else []
    lines.append(f"Wrote {path}; open it in a browser")
    if path.parent.samefile(build.path):
        lines.append(f"Compiling into {build.path} again removes it, as it would then be out of date")
    next_command: list[object] | None = ["prove", build.path] if build.manifest.target == "verilog" else None
    return CommandOutput(result, lines, next_command, None if result.passed else simulation.failure)
