"""The clock rate of default builds on an LFE5U-85F, and their latency beside the delay of a combinational build."""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import tlc
from tlc.synthesis.flow import synthesise_build

SEEDS = (1, 2, 3)


def measure_latency_ns(path, pipeline):
    """The median clock rate, and the time from a row to its class."""
    with TemporaryDirectory() as directory:
        build = tlc.compile(path, output=directory, pipeline=pipeline)
        runs = [synthesise_build(build, "ecp5", seed=seed) for seed in SEEDS]
    rates, stages = [run.fmax_mhz for run in runs], max(build.manifest.latency, 1)
    nanoseconds = stages * 1000 / median(rates)
    print(
        f"  --pipeline {pipeline}: {runs[0].luts} LUTs, {rates} MHz, {stages} stages, {nanoseconds:.1f} ns", flush=True
    )
    return nanoseconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    for path in parser.parse_args().models:
        print(path.stem)
        print(
            f"  latency over delay: {measure_latency_ns(path, 'auto') / measure_latency_ns(path, 0):.2f}x", flush=True
        )


if __name__ == "__main__":
    main()
