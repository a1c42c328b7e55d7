"""CPU seconds of each command and each Python call, on a small and a large synthetic table."""

import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

import pandas as pd
from harness import measure_call, measure_process, print_table
from sklearn.datasets import make_classification
from xgboost import XGBClassifier

import tlc

SIZES = {"small": (500, 8, 3, 3), "large": (100_000, 24, 6, 40)}  # rows, features, classes, rounds of boosting
COMMANDS = (
    "--help",
    "train data.csv -o tree.json",
    "refine tree.json data.csv -o refined.json",
    "import booster.json -o booster-model.json",
    "show tree.json",
    "predict tree.json data.csv",
    "predict booster-model.json data.csv",
    "compile booster-model.json -o ensemble",
    "compile tree.json",
    "predict build data.csv",
    "sim build",
    "sim build data.csv",
    "prove build",
    "report build data.csv --no-area",
)


def measure(count, features, classes, rounds):
    rows, labels = make_classification(count, features, n_informative=features // 2, n_classes=classes, random_state=1)
    frame = pd.DataFrame(rows.round(4)).add_prefix("x")
    frame.assign(label=labels).to_csv("data.csv", index=False)
    booster = XGBClassifier(n_estimators=rounds, n_jobs=1).fit(frame[:20_000], labels[:20_000])
    booster.save_model("booster.json")
    times = {f"tlc {command}": measure_process("-m", "tlc", *command.split())[0] for command in COMMANDS}
    estimator, model = tlc.TLUTreeClassifier().fit(frame[:100], labels[:100]), tlc.load("tree.json")
    print(model, tlc.load("booster-model.json"), file=sys.stderr)
    calls = {
        "TLUTreeClassifier.fit": (estimator.fit, frame, labels),
        "TLUTreeClassifier.predict_proba": (estimator.predict_proba, frame),
        "tlc.from_estimator": (tlc.from_estimator, booster),
        "tlc.load": (tlc.load, "tree.json"),
        "model.predict": (model.predict, frame),
        "model.to_network": (model.to_network,),
        "tlc.compile": (tlc.compile, model),
    }
    return times | {name: measure_call(*call) for name, call in calls.items()}


if __name__ == "__main__":
    columns = []
    for size in (SIZES["small"], *SIZES.values()):  # the first fills numba's cache
        with TemporaryDirectory() as directory, chdir(directory):
            columns.append(measure(*size))
    lines = [(f"`{name}`", *(f"{column[name]:.2f}" for column in columns[1:])) for name in columns[0]]
    print_table("CPU seconds", ("", *SIZES), lines)
