"""CPU seconds and peak memory of each command, at a usual size and at ten times that.

python tests/benchmarks/scaling.py [WORD]    # only the jobs whose name holds the word
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from random import Random

from harness import measure_process

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.helpers.models import make_document, make_integer_feature, make_staircase, save_document

DISTINCT_ROWS = 10_000


def make_features(count):
    return [make_integer_feature(f"x{column}", 0, 255) for column in range(count)]


def make_full_tree(branches, make_unit, make_leaf):
    inner = [make_unit() | {"true": 2 * node + 1, "false": 2 * node + 2} for node in range(branches)]
    return inner + [make_leaf() for _ in range(branches + 1)]


def make_oblique_tree(units=30, columns=16):
    random = Random(0)

    def make_unit():
        weights = {f"x{column}": random.gauss(0, 1) for column in range(columns)}
        return {"weights": weights, "bias": -128 * sum(weights.values())}

    return make_document(
        make_features(columns),
        make_full_tree(units, make_unit, lambda: {"class": random.randrange(10)}),
        list(range(10)),
    )


def make_forest(trees=50, classes=10, columns=16):
    """Of depth 6, with a score in each leaf, as boosting gives."""
    random = Random(0)

    def make_unit():
        return {"weights": {f"x{random.randrange(columns)}": 1}, "bias": -random.randrange(255)}

    def make_tree(label):
        return {"nodes": make_full_tree(63, make_unit, lambda: {"votes": {str(label): random.randint(-999, 999)}})}

    return make_document(make_features(columns), [], list(range(classes))) | {
        "trees": [make_tree(i % classes) for i in range(trees)]
    }


def write_rows(rows, columns=16):
    random = Random(0)
    values = ([random.randrange(256) for _ in range(columns)] for _ in range(min(rows, DISTINCT_ROWS)))
    block = "".join(",".join(map(str, row)) + "\n" for row in values)
    with Path("rows.csv").open("w") as file:
        print(*(feature["name"] for feature in make_features(columns)), sep=",", file=file)
        file.writelines([block] * max(1, rows // DISTINCT_ROWS))
    return "rows.csv"


def compile_model(model):
    measure_process("-m", "tlc", "compile", save_document(model))
    return "build"


JOBS = {
    "compile: oblique units": (300, lambda size: ["compile", save_document(make_oblique_tree(units=size))]),
    "compile: features of 30 units": (78, lambda size: ["compile", save_document(make_oblique_tree(columns=size))]),
    "compile: nodes of a tree": (7000, lambda size: ["compile", save_document(make_staircase(size // 2, 7))]),
    "compile: depth of a chain": (
        300,
        lambda size: ["compile", save_document(make_staircase(size, 7, balanced=False))],
    ),
    "compile: trees of depth 6": (50, lambda size: ["compile", save_document(make_forest(trees=size))]),
    "compile: classes, a tree each": (
        30,
        lambda size: ["compile", save_document(make_forest(trees=size, classes=size))],
    ),
    "predict: rows": (500_000, lambda size: ["predict", save_document(make_oblique_tree()), write_rows(size)]),
    "predict: trees, on 100,000 rows": (
        50,
        lambda size: ["predict", save_document(make_forest(trees=size)), write_rows(100_000)],
    ),
    "sim: rows": (
        300_000,
        lambda size: ["sim", compile_model(make_oblique_tree()), write_rows(size), "--simulator", "verilator"],
    ),
}


def main(name_filter=""):
    print("| job | sizes | CPU seconds | ratio | peak MB |\n|---|---|---|---|---|")
    for name, (size, make_arguments) in JOBS.items():
        if name_filter in name:
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                (small_seconds, small_memory), (large_seconds, large_memory) = (
                    measure_process("-m", "tlc", *make_arguments(n)) for n in (size, 10 * size)
                )
            print(
                f"| {name} | {size:,} and {10 * size:,} | {small_seconds:.1f} and {large_seconds:.1f} "
                f"| {large_seconds / small_seconds:.1f} "
                f"| {small_memory} and {large_memory} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
