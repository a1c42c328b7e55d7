"""Prove that a build's Verilog equals the quantised model on every input."""

import shlex

import tlc
from tlc.api.arguments import ProveArguments
from tlc.cli.arguments import BuildArgument
from tlc.cli.output import CommandOutput

EXAMPLES = ("tlc prove build", "tlc prove build --max-seconds 3600 --json")


def run(source: BuildArgument, arguments: ProveArguments) -> CommandOutput:
    build = tlc.load_build(source.path)
    result, manifest = build.prove(**vars(arguments)), build.manifest
    if result.status == "undecided":
        return CommandOutput(result, [], failure=f"undecided, so nothing is proved: {result.reason}")
    if result.status == "different":
        lines = [f"the Verilog differs from the quantised model: {result.reason}"]
        if result.codes:
            lines.append(f"Input codes: {', '.join(f'{name!r} = {code}' for name, code in result.codes.items())}")
        lines.append(f"Replay: {shlex.join(['tlc', 'sim', str(build.path), str(result.counterexample)])}")
        return CommandOutput(result, [], failure="\n".join(lines))
    top = manifest.interface.core.name if result.not_covered else manifest.top
    lines = [f"Proved: {top} equals the quantised model on all 2^{build.input_layout.bits} input patterns"]
    if manifest.latency:
        lines.append(f"Proved: each row comes out at latency {manifest.latency}, and a reset drops those in flight")
    if result.not_covered:
        lines.append(f"Not proved: {result.not_covered}; `tlc sim` tests them")
    elif manifest.wrapper:
        lines.append("Proved: the stream wrapper keeps the handshake rules, and drops, repeats and reorders no row")
    return CommandOutput(result, lines, ["synth", build.path])
