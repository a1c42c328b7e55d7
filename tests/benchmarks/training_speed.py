"""The default trainer beside STree, obliquetree and an MLP; its growth with the rows; and batch prediction."""

import argparse
import resource
import warnings
from importlib.util import find_spec

import numpy as np
from harness import add_data_argument, load_arrays, measure_call, print_table
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from tlc import TLUTreeClassifier

SETS = ("pendigits", "satimage", "magic", "letter", "shuttle", "vowel")
SEED_COUNT = 10
PREDICTED_ROWS = 500_000


def compute_geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def compare_with_peers(directory):
    from stree import Stree

    # A constructor, the number of threshold units in its tree, and how many seeds to average. The slow ones run once.
    learners = {
        "tlc": (TLUTreeClassifier, lambda tree, rows: tree.n_units_, SEED_COUNT),
        "STree": (Stree, lambda tree, rows: tree.nodes_leaves()[1] - 1, 1),
        "MLP": (MLPClassifier, lambda network, rows: network.coefs_[0].shape[1], 1),
    }
    if find_spec("obliquetree"):  # it has no wheel for Python 3.14, so the extra leaves it out
        from obliquetree import Classifier

        learners["obliquetree"] = (Classifier, lambda tree, rows: len(np.unique(tree.apply(rows))) - 1, 1)
    measurements = np.empty((len(SETS), len(learners), 3))
    for index, name in enumerate(SETS):
        raw, labels, raw_test, test_labels = load_arrays(directory, name)
        TLUTreeClassifier().fit(raw[::20], labels[::20])  # loads the compiled code
        scaler = StandardScaler().fit(raw)  # the peers need it, and it is excluded from their time
        for column, (learner, (create_model, count_units, seeds)) in enumerate(learners.items()):
            rows, test_rows = (raw, raw_test) if learner == "tlc" else map(scaler.transform, (raw, raw_test))
            results = []
            for seed in range(seeds):
                model = create_model(random_state=seed)
                seconds = measure_call(model.fit, rows, labels)
                accuracy = 100 * np.mean(model.predict(test_rows) == test_labels)
                results.append((seconds, accuracy, count_units(model, rows)))
            measurements[index, column] = np.mean(results, axis=0)
    summaries = {"mean": measurements.mean(axis=0), "geometric mean": compute_geometric_mean(measurements)}
    table_rows = [
        [name, *(f"{seconds:.2f} s, {accuracy:.2f}%, {units:.0f}" for seconds, accuracy, units in row)]
        for name, row in (dict(zip(SETS, measurements, strict=True)) | summaries).items()
    ]
    print_table("CPU time, test accuracy and units", ["set", *learners], table_rows)
    tlc_seconds, stree, network, *oblique = measurements[:, :, 0].T
    tree_seconds = np.min([stree, *oblique], axis=0)
    print(f"\ntlc is {compute_geometric_mean(tree_seconds / tlc_seconds):.1f}x as fast as the fastest tree peer,")
    print(f"and {compute_geometric_mean(network / tlc_seconds):.1f}x as fast as the MLP.")


def measure_scaling(_):
    """Five classes with curved boundaries over 20 features, and 5% of the labels drawn at random."""
    random, table_rows = np.random.default_rng(0), []
    first, second = random.normal(size=(20, 16)) / 20**0.5, random.normal(size=(16, 5))

    def sample_rows(count):
        rows = random.normal(size=(count, 20))
        labels = np.concatenate([(np.abs(part @ first) @ second).argmax(axis=1) for part in np.array_split(rows, 20)])
        return rows, np.where(random.random(count) < 0.05, random.integers(5, size=count), labels)

    model, test_data, previous_seconds = TLUTreeClassifier().fit(*sample_rows(2000)), sample_rows(20_000), None
    for count in (10_000, 100_000, 1_000_000):
        seconds = measure_call(model.fit, *sample_rows(count))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        ratio = f"{seconds / previous_seconds:.1f}" if previous_seconds else ""
        table_rows.append(
            [f"{count:,}", f"{seconds:.1f}", ratio, peak, model.n_units_, f"{model.score(*test_data):.1%}"]
        )
        previous_seconds = seconds
    print_table("Growth", ["rows", "CPU s", "ratio to the previous row", "peak MiB", "units", "accuracy"], table_rows)


def measure_prediction(directory):
    table_rows = []
    for name in SETS:
        rows, labels, test_rows, _ = load_arrays(directory, name)
        batch = test_rows[np.random.default_rng(0).integers(len(test_rows), size=PREDICTED_ROWS)]
        models = TLUTreeClassifier().fit(rows, labels), DecisionTreeClassifier(random_state=0).fit(rows, labels)
        ours, theirs = (min(measure_call(model.predict, batch) for _ in range(5)) for model in models)
        table_rows.append([name, f"{1000 * ours:.0f}", f"{1000 * theirs:.0f}", f"{ours / theirs:.2f}"])
    print_table(
        f"Predicting {PREDICTED_ROWS:,} rows", ["set", "tlc, ms", "scikit-learn's tree, ms", "ratio"], table_rows
    )


if __name__ == "__main__":
    # Scaling runs first, since it reads the peak memory.
    parts = {"scaling": measure_scaling, "predict": measure_prediction, "peers": compare_with_peers}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in arguments.only:
        parts[name](arguments.data)
