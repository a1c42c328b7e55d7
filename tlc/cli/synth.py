"""Measure a build's area with Yosys, and its clock rate with nextpnr."""

from typing import TYPE_CHECKING

import tlc
from tlc.api.arguments import SynthesiseArguments
from tlc.cli.arguments import BuildArgument
from tlc.cli.output import CommandOutput
from tlc.support.fpga import FAMILIES, PLACEABLE_FAMILIES

if TYPE_CHECKING:
    from tlc.synthesis.flow import SynthesisResult


EXAMPLES = ("tlc synth build", "tlc synth build --family ecp5", "tlc synth build --family ice40 --device up5k --json")


def run(source: BuildArgument, arguments: SynthesiseArguments) -> CommandOutput:
    build = tlc.load_build(source.path)
    result = build.synthesise(**vars(arguments))
    if result.fmax_mhz:
        latency_ns = max(result.latency, 1) * 1000 / result.fmax_mhz
        clock = f"{result.fmax_mhz} MHz on {result.device}, {latency_ns:.1f} ns to a class"
        clock += "" if build.manifest.interface.is_streaming else " in the core"
    elif result.fits is False:
        clock = f"unknown: the design does not fit {result.device}"
    else:
        clock = "not measured" + ("" if result.device else f"; use --family {PLACEABLE_FAMILIES}")
    unit = "logic cells" if FAMILIES[result.family].packed_cell else "LUTs"
    lines = [
        f"Area on {result.family}: {result.luts} {unit} ({result.lut_cells} LUT cells, "
        f"{result.carry_cells} carry cells), {result.flip_flops} flip-flops",
        f"Clock rate: {clock}",
    ]
    if result.utilisation is not None:
        lines.insert(1, f"Utilisation: {result.utilisation:.1%} of the {result.device_luts} {unit} of {result.device}")
    if result.slack_ns is not None:
        origin = "" if result.clock_given else " (the default; --clock makes it a requirement)"
        lines.append(f"Slack: {result.slack_ns:+.2f} ns at {result.clock_mhz:g} MHz{origin}")
    elif result.clock_given and result.fits is None:
        lines.append(f"Slack: not measured, so the clock of {result.clock_mhz:g} MHz is unchecked")
    return CommandOutput(
        result, lines, ["report", build.path], None if result.passed else _format_clock_failure(result)
    )


def _format_clock_failure(result: SynthesisResult) -> str:
    if result.fits:
        cause = f"it reaches {result.fmax_mhz} MHz; compile with --family {result.family} and a deeper --pipeline"
    else:
        cause = "it does not fit; choose a larger --device"
    return f"the design misses the clock of {result.clock_mhz:g} MHz on {result.device}: {cause}"
