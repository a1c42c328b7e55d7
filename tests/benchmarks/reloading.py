"""Reloadable builds: accuracy recovered after drift, the time to refit and load, and area against the fixed circuit."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import add_data_argument, find_split_paths, measure_process, print_table

import tlc
from tlc.synthesis.flow import synthesise_build

MAX_LUTS = 100
MAX_GAIN_ERROR, MAX_OFFSET_ERROR = 0.2, 0.5  # the offset is in standard deviations
CLOCK_MHZ = 12


def apply_drift(frames, seed):
    """Returns the frames with one random gain and offset per feature. An integer column stays integer."""
    random, features = np.random.default_rng(seed), frames[0].iloc[:, :-1]
    gains = 1 + random.uniform(-MAX_GAIN_ERROR, MAX_GAIN_ERROR, features.shape[1])
    offsets = features.std() * random.uniform(-MAX_OFFSET_ERROR, MAX_OFFSET_ERROR, features.shape[1])
    decimals = dict.fromkeys(features.select_dtypes("integer"), 0)
    return [(frame.iloc[:, :-1] * gains + offsets).round(decimals).join(frame.iloc[:, -1]) for frame in frames]


def measure_accuracy(model, frame):
    return float(np.mean(model.predict(frame.iloc[:, :-1]) == frame.iloc[:, -1]))


def measure_drift(name, frames, old_path, seed, directory):
    training, test = apply_drift(frames, seed)
    training.to_csv(directory / "drifted.csv", index=False)
    build = tlc.compile(old_path, output=directory / "uart", reloadable=True, interface="uart", clock_mhz=CLOCK_MHZ)
    with build.emulate() as port:
        start = time.perf_counter()
        refit_seconds, _ = measure_process(
            "-m", "tlc", "train", "drifted.csv", "--like", old_path, "-o", "new.json", cwd=directory
        )
        load_seconds, _ = measure_process("-m", "tlc", "update", "uart", "new.json", "--port", port, cwd=directory)
        elapsed_seconds = time.perf_counter() - start
        predictions = tlc.load_build(build.path).predict(test.iloc[:, :-1], port=port)
    old, refitted = tlc.load(old_path), float(np.mean(predictions == test.iloc[:, -1]))
    drifted, retrained = (measure_accuracy(model, test) for model in (old, tlc.train(training, max_luts=MAX_LUTS)))
    accuracies = [f"{value:.2%}" for value in (measure_accuracy(old, frames[1]), drifted, refitted, retrained)]
    seconds = [f"{value:.1f}" for value in (refit_seconds, load_seconds, elapsed_seconds)]
    return [name, seed, *accuracies, f"{(refitted - drifted) / (retrained - drifted):.0%}", *seconds]


def measure_areas(name, model_path, family, directory, with_wrapper):
    """Both builds have one pipeline stage. The core has the LUT memories, and the UART wrapper has the loader."""
    cores, tops = [], []
    for reloadable in (False, True):
        options = {"interface": "uart", "clock_mhz": CLOCK_MHZ, "pipeline": 1, "family": family}
        build = tlc.compile(model_path, output=directory / "area", reloadable=reloadable, **options)
        core = build.select_streaming_top()
        cores.append(synthesise_build(core, family, place_and_route=False).luts)
        if with_wrapper:
            tops.append(synthesise_build(build, family, place_and_route=False).luts)
    return [name, family, *cores, f"{cores[1] / cores[0]:.2f}", *(tops or ["", ""])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--sets", nargs="+", default=["magic", "satimage"])
    parser.add_argument("--seeds", nargs="*", type=int, default=[0], help="one drift for each")
    parser.add_argument("--families", nargs="*", default=["xc7", "ecp5", "ice40"])
    parser.add_argument("--models", type=Path, help="a directory that keeps the first models between runs")
    parser.add_argument("--with-wrapper", action="store_true", help="also synthesise the whole UART builds")
    arguments = parser.parse_args()
    drift_rows, area_rows = [], []
    with TemporaryDirectory() as work_directory:
        directory = Path(work_directory)
        for name in arguments.sets:
            paths = find_split_paths(arguments.data / name)
            frames, old_path = list(map(pd.read_csv, paths)), (arguments.models or directory).resolve() / f"{name}.json"
            if not old_path.exists():
                tlc.train(paths[0], max_luts=MAX_LUTS, output=old_path)
            drift_rows += [measure_drift(name, frames, old_path, seed, directory) for seed in arguments.seeds]
            for family in arguments.families:
                area_rows.append(measure_areas(name, old_path, family, directory, arguments.with_wrapper))
    accuracy_columns = ["before drift", "after", "refitted", "retrained", "recovered"]
    time_columns = ["refit CPU s", "update CPU s", "both, elapsed s"]
    print_table("Test accuracy", ["set", "seed", *accuracy_columns, *time_columns], drift_rows)
    area_columns = ["fixed core", "reloadable core", "ratio", "fixed with UART", "reloadable with UART"]
    print_table("Area in LUTs", ["set", "family", *area_columns], area_rows)


if __name__ == "__main__":
    main()
