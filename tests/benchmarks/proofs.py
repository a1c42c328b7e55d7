"""Times `tlc prove` on default builds, and counts the seeded faults that it and the generated testbench catch."""

import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from harness import print_table

import tlc
from tlc.prove.proof import prove
from tlc.simulation.check import replay_trace
from tlc.simulation.trace import read_trace

sys.path.append(str(Path(__file__).parents[2]))
from tests.helpers.mutations import make_mutant
from tests.helpers.networks import make_lut_network

COUNTS = ("proved equal", "with a trace", "trace replays", "undecided", "testbench fails")


def measure_proof(build, timeout):
    start = sum(os.times()[:4])  # Yosys's time too
    result = prove(build, timeout)
    return result, sum(os.times()[:4]) - start


def is_testbench_failing(build):
    sources = [f"{build.manifest.top}_tb.v", *build.manifest.sources]
    subprocess.run(["iverilog", "-o", "tb.vvp", *sources], cwd=build.path, capture_output=True, check=True)
    return subprocess.run(["vvp", "tb.vvp"], cwd=build.path, capture_output=True).returncode != 0


def count_mutant_outcomes(name, build, count, timeout):
    source, counts, slowest = build.path / build.manifest.sources[0], Counter(), 0
    text = source.read_text()
    for seed in range(count):
        kind, changed = make_mutant(Random(f"{name} {seed}"), text)
        source.write_text(changed)
        result, cpu_seconds = measure_proof(build, timeout)
        slowest = max(slowest, cpu_seconds)
        trace = result.counterexample and read_trace(build, Path(result.counterexample))
        replays = bool(trace and replay_trace(build, trace, "icarus").mismatch)
        caught = is_testbench_failing(build)
        assert not (caught and result.status == "proved"), f"{name}, mutant {seed}: a false proof"
        outcomes = (result.status == "proved", bool(trace), replays, result.status == "undecided", caught)
        counts.update(dict(zip(COUNTS, outcomes, strict=True)))
        if result.status != "proved" and not (replays and caught):
            print(f"{name}, mutant {seed} ({kind}): {result.reason}; {replays=}, {caught=}", file=sys.stderr)
    return [name, count, *(int(counts[column]) for column in COUNTS), f"{slowest:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="model files")
    parser.add_argument("--vote", action="store_true", help="add a random vote of 2,000 tables")
    parser.add_argument("--mutants", type=int, default=0, help="for each model")
    parser.add_argument("--max-seconds", type=float, default=300)
    arguments = parser.parse_args()
    models = {path.stem: path for path in arguments.models}
    if arguments.vote:
        models["random vote"] = make_lut_network(Random(0), 16, [700, 600, 500], 26, [1] * 12)
    times, mutants = [], []
    for name, model in models.items():
        with TemporaryDirectory() as directory:
            build = tlc.compile(model, "verilog", directory)
            result, cpu_seconds = measure_proof(build, arguments.max_seconds)
            sizes = (len(build.model.units), len(build.model.tables), build.input_layout.bits, build.manifest.latency)
            times.append([name, *sizes, result.status, f"{cpu_seconds:.1f}"])
            if arguments.mutants:
                mutants.append(count_mutant_outcomes(name, build, arguments.mutants, arguments.max_seconds))
    print_table("Proofs", ["model", "units", "tables", "input bits", "latency", "status", "CPU seconds"], times)
    if mutants:
        print_table("Mutants", ["model", "mutants", *COUNTS, "slowest, CPU seconds"], mutants)


if __name__ == "__main__":
    main()
