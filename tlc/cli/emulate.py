"""Run a UART build in Verilator behind a pseudo-terminal, until interrupted."""

import json
import shlex
import sys
import time

import tlc
from tlc.cli.arguments import BuildArgument, FormatOptions
from tlc.cli.console import print_message
from tlc.cli.output import CommandOutput

EXAMPLES = ("tlc emulate build        # prints a device, for tlc predict build data.csv --port DEVICE",)


def run(source: BuildArgument, output_format: FormatOptions) -> CommandOutput:
    with tlc.load_build(source.path).emulate() as port:
        print_message(json.dumps({"port": port}) if output_format.json else port, sys.stdout)
        command = shlex.join(["tlc", "predict", str(source.path), "DATA", "--port", port])
        print_message(f"Ctrl-C stops the emulator. In another terminal: {command}", sys.stderr)
        while True:
            time.sleep(1)  # the signal handlers raise an exception here
