"""Trains, compiles, simulates and synthesises with default options on public data."""

import argparse
from pathlib import Path

from harness import add_data_argument, find_split_paths, print_table

import tlc

SETS = ("pendigits", "satimage", "magic", "letter", "shuttle", "soybean")
HEADER = ("set", "units", "terms", "test accuracy", "LUTs")


def measure_default_build(data_directory, output_directory):
    """Returns a row of the table, for the combinational circuit. Checks it against the model on every test row."""
    name, (training_path, test_path) = data_directory.name, find_split_paths(data_directory)
    model = tlc.train(training_path, output=output_directory / f"{name}.json")
    build = tlc.compile(model, output=output_directory / name, pipeline=0)
    simulation = build.simulate(test_path)
    assert build.result.exact and simulation.passed and not simulation.disagreements
    luts = build.synthesise(area_only=True).luts
    return name, len(model.units), model.weight_count, f"{simulation.accuracy:.2%}", f"{luts:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/defaults"), help="for the models and builds")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    rows = (measure_default_build(arguments.data / name, arguments.output) for name in arguments.sets)
    print_table("Default builds", HEADER, rows)


if __name__ == "__main__":
    main()
