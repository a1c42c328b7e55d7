"""Area against the best open peer at equal test accuracy, with all input conversion inside tlc's circuit.

peers.csv has the peers' accuracy (R² for regression) and area under the same Yosys script, with their inputs scaled
outside the circuit. levels.csv has the accuracies at which the two Pareto fronts are compared.
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import add_data_argument, find_split_paths
from sklearn.metrics import accuracy_score, r2_score

import tlc

SETS = ("pendigits", "satimage", "magic", "letter", "mnist")
ADC_BITS = 12
UNREACHED_RATIO = 0.5  # counted for a level that no budget reaches


def load_input_words(directory):
    """Returns the training and test frames as unsigned words, and each feature's input format."""
    train, test = map(pd.read_csv, find_split_paths(directory))
    formats = []
    for name in train.columns[:-1]:
        low, high = train[name].min(), train[name].max()
        if low >= 0 and not (train[name] % 1).any():
            bits, offset, gain = max(int(high).bit_length(), 1), 0, 1
        else:
            bits, offset, gain = ADC_BITS, low, (2**ADC_BITS - 1) / (high - low or 1)
        for frame in (train, test):
            frame[name] = ((frame[name] - offset) * gain).clip(0, 2**bits - 1).astype(int)
        formats.append(f"{name}=u{bits}")
    return train, test, formats


def measure_budget(train, test, formats, max_luts, **options):
    """Returns the area and the test score of the simulated circuit."""
    is_regression = train.columns[-1] == "target"
    options |= {"task": "regression"} if is_regression else {}
    start = time.perf_counter()
    model = tlc.train(train, max_luts=max_luts, input_format=formats, **options)
    seconds = time.perf_counter() - start
    with TemporaryDirectory() as directory:
        build = tlc.compile(model, output=directory, pipeline=0)
        assert build.simulate(test).passed
        score = (r2_score if is_regression else accuracy_score)(test.iloc[:, -1], build.predict(test))
        luts = build.synthesise().luts
    print(f"  budget {max_luts}: {score:.2%} in {luts} LUTs, trained in {seconds:.0f} s", flush=True)
    return luts, score


def interpolate_area(points, level):
    """Returns the Pareto front's area at `level`, interpolated in log area, or None above the front."""
    areas, scores = np.array(sorted(points, key=lambda point: (point[0], -point[1]))).T
    on_front = np.diff(np.maximum.accumulate(scores), prepend=-np.inf) > 0
    return None if level > scores.max() else float(np.exp(np.interp(level, scores[on_front], np.log(areas[on_front]))))


def compare_with_peers(directory, **options):
    """Doubles the budget until the top level is reached, and yields the peer's area over tlc's at each level."""
    peers, levels = (pd.read_csv(Path(__file__).with_name(f"{name}.csv")) for name in ("peers", "levels"))
    peer_points = peers[peers.dataset == directory.name][["area", "accuracy"]].to_numpy().tolist()
    levels = levels[levels.dataset == directory.name].accuracy.tolist()
    peer_areas = [interpolate_area(peer_points, level) for level in levels]
    words, points, budget = load_input_words(directory), [], max(8, round(peer_areas[0]) // 8)
    while budget <= 2 * peer_areas[-1] and not (points and points[-1][1] >= levels[-1]):
        points.append(measure_budget(*words, budget, **options))
        budget *= 2
    for level, peer_area in zip(levels, peer_areas, strict=True):
        area = interpolate_area(points, level)
        print(f"  at {level:.2%}: peer {peer_area:.0f}, tlc {f'{area:.0f}' if area else 'not reached'}", flush=True)
        yield peer_area / area if area else UNREACHED_RATIO


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("names", nargs="*", default=SETS)
    parser.add_argument("--budgets", type=int, nargs="+", help="measure these budgets instead of comparing with peers")
    parser.add_argument("--image-shape")
    arguments = parser.parse_args()
    options, ratios = {"image_shape": arguments.image_shape} if arguments.image_shape else {}, []
    for name in arguments.names:
        print(name, flush=True)
        if arguments.budgets:
            words = load_input_words(arguments.data / name)
            for budget in arguments.budgets:
                measure_budget(*words, budget, **options)
        else:
            ratios += compare_with_peers(arguments.data / name, **options)
    if ratios:
        print(f"peer's area over tlc's: geometric mean {geometric_mean(ratios):.2f}, worst level {min(ratios):.2f}")


if __name__ == "__main__":
    main()
