"""Run the whole job on a real data set: train, compile, simulate, synthesise."""

import shlex
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from tlc.api.arguments import CompileArguments, SimulateArguments, SynthesiseArguments, TrainArguments
from tlc.cli import compile as compile_command
from tlc.cli import sim, synth, train
from tlc.cli.arguments import BuildArgument, FormatOptions
from tlc.cli.console import print_message
from tlc.cli.output import CommandOutput
from tlc.support.errors import CheckError, InputError
from tlc.support.options import Options, option
from tlc.support.progress import show_progress

EXAMPLES = ("tlc demo", "tlc demo -o first-try")


class DemoArguments(Options):
    """The arguments of `tlc demo`."""

    output: str = option("The directory to write.", default="tlc-demo", flags=("--output", "-o"), metavar="DIR")


def run(arguments: DemoArguments, output_format: FormatOptions) -> CommandOutput:
    from tlc.data.example import ATTRIBUTION, TEST_FILE, TRAIN_FILE, write_example
    from tlc.support.external_tools import is_installed

    directory = Path(arguments.output)
    model, build = directory / "model.json", directory / "verilog"
    train_path, test_path = directory / TRAIN_FILE, directory / TEST_FILE
    if model.exists() and not train_path.exists():
        raise InputError(f"{model} is not the demo's and would be lost; choose another directory with -o")
    transcript = sys.stderr if output_format.json else sys.stdout

    def run_step(argv: list[object], command: ModuleType, *options: Options) -> dict[str, Any]:
        print_message(f"\n$ {shlex.join(['tlc', *map(str, argv)])}", transcript)
        with show_progress(f"tlc {argv[0]}"):
            output = command.run(*options)
        print_message("\n".join(output.lines), transcript)
        if output.failure:
            raise CheckError(output.failure)
        return output.to_json_object()

    def compile_model(target: str) -> dict[str, Any]:
        argv = ["compile", model, "--target", target, "-o", directory / target]
        return run_step(argv, compile_command, CompileArguments(model, target, directory / target))

    print_message(f"Data: {ATTRIBUTION}.\nOn a first run, the trainer takes a moment to compile.", transcript)
    write_example(directory)
    results = {"train": run_step(["train", train_path, "-o", model], train, TrainArguments(train_path, output=model))}
    results["compile"] = compile_model("verilog")
    simulated = build
    if not is_installed("iverilog"):
        print_message("\nIcarus is not installed, so the same circuit is simulated in Amaranth.", transcript)
        simulated = Path(compile_model("amaranth")["output"])
    results["sim"] = simulation = run_step(
        ["sim", simulated, test_path], sim, BuildArgument(path=simulated), SimulateArguments(test_path)
    )
    results["synth"] = synthesis = run_step(
        ["synth", build, "--family", "ecp5"], synth, BuildArgument(path=build), SynthesiseArguments(family="ecp5")
    )
    lines = [
        f"\nSummary: {simulation['accuracy']:.1%} accuracy on {simulation['data_rows']} unseen rows, in "
        f"{synthesis['luts']} ECP5 LUTs at {synthesis['fmax_mhz']} MHz, a row per clock with a latency of "
        f"{synthesis['latency']}.",
        f"Wrote {directory}; the Verilog is {build / 'model.v'}",
    ]
    return CommandOutput(results, lines, ["train", "YOUR_DATA.csv"])
