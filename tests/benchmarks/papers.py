"""The experiments of Brent (1991) and Sahami, each figure beside the paper's, and the default method on them."""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from harness import add_data_argument, load_arrays, measure_call, print_table
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Perceptron
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from tlc import TLUTreeClassifier

sys.path.append(str(Path(__file__).resolve().parents[2]))
from tests.helpers.concepts import (
    CORNERS,
    encode_monk_attributes,
    make_counting_concept,
    make_parity_concept,
    sample_rows,
)

SEED_COUNT = 10
PARITY_ROWS = {10: 523, 12: 1049}
# The papers' figures. Brent's are error in %, units and seconds; Sahami's are accuracy in % and units.
BRENT_PARITY = {
    10: {"discrete": (26.5, 78, 277), "cg": (6.4, 30, 2057), "steepest": (3.2, 19, 4729), "nearest": 48.1},
    12: {"discrete": (37.8, 150, 1025), "cg": (20.9, 56, 5625), "steepest": (12.2, 31, 11649), "nearest": 72.2},
}
SAHAMI_CORNERS = {
    "perceptron": ["100.0 ± 0.0 (1.0)", "100.0 ± 0.0 (2.0)", "100.0 ± 0.0 (1.0)", "96.3 ± 11.3 (4.7)"],
    "lms": ["96.3 ± 5.7 (1.7)", "92.5 ± 11.5 (2.4)", "96.9 ± 3.4 (3.9)", "97.2 ± 3.3 (12.2)"],
    "backprop": ["100.0 ± 0.0 (1.0)", "100.0 ± 0.0 (2.0)", "100.0 ± 0.0 (1.0)", "100.0 ± 0.0 (2.0)"],
    "bayes": ["100.0 (1)", "75.0 (2)", "84.4 (3)", "65.6 (3)"],
    "id3": ["100.0 (3)", "100.0 (5)", "100.0 (14)", "100.0 (23)"],
}
SAHAMI_MONKS = {
    "perceptron": ["83.9 ± 6.3 (11.0)", "75.5 ± 5.3 (23.9)", "95.9 ± 1.6 (1.7)"],
    "lms": ["92.2 ± 3.5 (13.3)", "76.9 ± 6.5 (42.2)", "94.2 ± 2.5 (5.0)"],
    "backprop": ["100.0 ± 0.0 (3.0)", "94.0 ± 3.7 (7.4)", "94.5 ± 1.0 (1.1)"],
    "bayes": ["70.8 (5)", "67.1 (2)", "97.2 (1)"],
    "id3": ["92.6 (20)", "86.6 (45)", "97.2 (2)"],
}


def make_tree(method, **options):
    """Neither paper prunes."""
    return TLUTreeClassifier(method=method, prune=False, **options)


def make_nearest_neighbour(p=2):
    return make_pipeline(SimpleImputer(strategy="most_frequent"), KNeighborsClassifier(1, p=p))


def make_mlp(hidden_count):
    network = MLPClassifier(hidden_count, "logistic", solver="sgd", learning_rate_init=0.1, batch_size=32, max_iter=200)
    return make_pipeline(SimpleImputer(strategy="most_frequent"), StandardScaler(), network)


def run_seeds(estimator, load_data):
    """Returns a row per seed: accuracy in %, units and seconds. `load_data(seed)` gives training and test rows."""
    final_step, results = estimator[-1] if isinstance(estimator, Pipeline) else estimator, []
    for seed in range(SEED_COUNT):
        rows, labels, test_rows, test_labels = load_data(seed)
        final_step.random_state = seed
        if seed == 0 and isinstance(final_step, TLUTreeClassifier):
            estimator.fit(rows, labels)  # loads the compiled code
        seconds = measure_call(estimator.fit, rows, labels)
        results.append((100 * estimator.score(test_rows, test_labels), getattr(final_step, "n_units_", 0), seconds))
    return np.array(results)


def format_mean_and_std(values):
    return f"{values.mean():.1f} ± {values.std(ddof=1):.1f}"


def make_fixed_loader(*data):
    return lambda seed: data


def load_parity(bits, seed):
    return *sample_rows(*make_parity_concept(bits), PARITY_ROWS[bits], seed), *make_parity_concept(bits)


def make_monk_loader(directory, number):
    rows, labels, test_rows, test_labels = load_arrays(directory, f"monks{number}")
    return make_fixed_loader(encode_monk_attributes(rows), labels, encode_monk_attributes(test_rows), test_labels)


def print_brent_table(title, entries, load_data):
    """Each entry has a name, an estimator, and the paper's error, units and time. Times are relative to the first."""
    table_rows, first = [], None
    for name, estimator, *paper in entries:
        accuracy, units, seconds = run_seeds(estimator, load_data).T
        first = first or seconds.mean()
        error, size, time = [*paper, "", "", ""][:3]
        ours = format_mean_and_std(units) if units.any() else ""
        table_rows.append(
            [name, error, format_mean_and_std(100 - accuracy), size, ours, time, f"{seconds.mean() / first:.1f}"]
        )
    header = ["method", "error %, paper", "ours", "units, paper", "ours", "relative time, paper", "ours"]
    print_table(title, header, table_rows)


def run_brent(directory):
    for bits, paper in BRENT_PARITY.items():
        entries = [
            (method, make_tree(method), *paper[method][:2], f"{paper[method][2] / paper['discrete'][2]:.1f}")
            for method in ("discrete", "cg", "steepest")
        ]
        entries += [
            ("nearest neighbour", make_nearest_neighbour(), paper["nearest"]),
            ("back-propagation", make_mlp(4 * bits)),
        ]
        print_brent_table(f"Parity of {bits} bits", entries, partial(load_parity, bits))
    vowel = [
        ("discrete", make_tree("discrete")),
        ("cg", make_tree("cg"), 53, 40),
        ("steepest", make_tree("steepest")),
        ("cg, 8 components", make_tree("cg", components=8), 42, 48),
        ("cg, 8 components of the raw features", make_pipeline(PCA(8), make_tree("cg"))),
        ("cg, the first 8 features", make_pipeline(FunctionTransformer(lambda rows: rows[:, :8]), make_tree("cg"))),
        ("nearest neighbour", make_nearest_neighbour(), 44),
        ("single-layer perceptron", Perceptron(), 67),
        *((f"back-propagation, {n} hidden", make_mlp(n), error) for n, error in ((88, 49), (22, 55), (11, 56))),
    ]
    print_brent_table("Vowel", vowel, make_fixed_loader(*load_arrays(directory, "vowel")))
    soybean = [
        ("discrete", make_tree("discrete"), 4.9, 20),
        ("cg", make_tree("cg")),
        ("steepest", make_tree("steepest")),
        ("nearest neighbour, Euclidean", make_nearest_neighbour(), 7.8),
        ("nearest neighbour, L1", make_nearest_neighbour(1), 7.8),
        ("back-propagation, 41 hidden", make_mlp(41)),
    ]
    print_brent_table("Soybean", soybean, make_fixed_loader(*load_arrays(directory, "soybean")))


def print_sahami_table(title, tasks, paper):
    """`tasks` has the data and the tolerance for each name."""
    table_rows = []
    for method, figures in paper.items():
        runs = [run_seeds(make_tree(method, tolerance=tolerance), load_data) for load_data, tolerance in tasks.values()]
        table_rows.append([f"{method}, paper", *figures])
        table_rows.append(
            [f"{method}, ours", *(f"{format_mean_and_std(r[:, 0])} ({r[:, 1].mean():.1f})" for r in runs)]
        )
    print_table(title, ["accuracy % (units)", *tasks], table_rows)


def run_sahami(directory):
    corners = {
        name: (make_fixed_loader(*make_counting_concept(*concept) * 2), 0.0) for name, concept in CORNERS.items()
    }
    print_sahami_table("Corner functions", corners, SAHAMI_CORNERS)
    monks = {
        f"MONK {n}": (make_monk_loader(directory, n), tolerance) for n, tolerance in ((1, 0.0), (2, 0.0), (3, 0.1))
    }
    print_sahami_table("MONK problems", monks, SAHAMI_MONKS)


def run_default(directory):
    tasks = [
        ("parity of 10 bits", partial(load_parity, 10), "96.8 (19)"),
        ("parity of 12 bits", partial(load_parity, 12), "87.8 (31)"),
        ("MONK 1", make_monk_loader(directory, 1), "100.0 (3)"),
        ("MONK 2", make_monk_loader(directory, 2), "94.0 (7.4)"),
        ("MONK 3", make_monk_loader(directory, 3), "97.2 (1)"),
        ("vowel", make_fixed_loader(*load_arrays(directory, "vowel")), "58 (48)"),
        ("soybean", make_fixed_loader(*load_arrays(directory, "soybean")), "95.1 (20), on another version"),
    ]
    table_rows = []
    for name, load_data, paper in tasks:
        accuracy, units, _ = run_seeds(TLUTreeClassifier(), load_data).T
        table_rows.append([name, paper, format_mean_and_std(accuracy), format_mean_and_std(units)])
    print_table(
        "The default method", ["task", "the papers' best accuracy % (units)", "accuracy %", "units"], table_rows
    )


if __name__ == "__main__":
    parts = {"brent": run_brent, "sahami": run_sahami, "default": run_default}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=SEED_COUNT)
    arguments = parser.parse_args()
    SEED_COUNT = arguments.seeds
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in arguments.only:
        parts[name](arguments.data)
