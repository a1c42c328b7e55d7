"""Make a bitstream that serves a model over a board's UART."""

from typing import TYPE_CHECKING

import tlc
from tlc.api.arguments import BitstreamArguments
from tlc.cli.compile import format_disagreement
from tlc.cli.output import CommandOutput

if TYPE_CHECKING:
    from tlc.boards.bitstream import BitstreamResult


EXAMPLES = (
    "tlc bitstream model.json --board icebreaker",
    "tlc bitstream model.json --board ulx3s --device 12k -o ulx3s",
    "tlc bitstream model.json --board my-board.toml --baud 115200",
)


def run(arguments: BitstreamArguments) -> CommandOutput:
    build = tlc.build_bitstream(**vars(arguments))
    result = build.result
    lines = [
        *format_disagreement(build),
        f"Utilisation: {'' if result.fits else 'at least '}{result.luts} of the {result.device_luts} LUTs of "
        f"{result.device} ({result.utilisation:.1%}), with the UART",
    ]
    if result.fits:
        lines.append(
            f"Slack: {result.slack_ns:+.2f} ns at {result.clock_mhz:g} MHz (maximum {result.fmax_mhz:.1f} MHz)"
        )
    lines += (f"Your edited file is now {path}" for path in build.backup_paths)
    if not result.passed:
        return CommandOutput(result, lines, failure=f"no bitstream: {_format_failure(result)}")
    lines += [
        f"Throughput: {build.manifest.interface.describe_throughput()}",
        f"Wrote {result.bitstream}. Load it with:",
        f"  {result.load_command}",
    ]
    return CommandOutput(result, lines, ["predict", build.path, "DATA", "--port", "DEVICE"])


def _format_failure(result: BitstreamResult) -> str:
    if not result.fits:
        return f"the design does not fit {result.device}; train with --max-luts, or choose a larger FPGA"
    return (
        f"the design misses the board's clock of {result.clock_mhz:g} MHz with --pipeline {result.latency}; "
        "try a deeper --pipeline or another --seed"
    )
