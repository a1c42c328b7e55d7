"""CPU seconds and peak memory of `tlc predict` with a 30-unit tree, beside pandas merely loading the same file.

python tests/benchmarks/predict_speed.py [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import measure_process

from tlc import Model
from tlc.model.definition import Branch, Leaf, ThresholdUnit, Tree
from tlc.model.features import NumberFeature, Term

COLUMNS, UNITS, DISTINCT_ROWS = 16, 30, 50_000


def make_random_model(random):
    features = tuple(NumberFeature(f"x{column}", -100, 100) for column in range(COLUMNS))
    weights = random.normal(size=(UNITS, COLUMNS)).tolist()
    units = tuple(ThresholdUnit({Term(column): weight for column, weight in enumerate(row)}, 0.5) for row in weights)
    branches = [Branch(unit, 2 * unit + 1, 2 * unit + 2) for unit in range(UNITS)]
    leaves = [Leaf(leaf % 10) for leaf in range(UNITS + 1)]
    return Model(features, tuple("abcdefghij"), units, (Tree((*branches, *leaves)),))


def main(rows=1_000_000):
    random = np.random.default_rng(0)
    values = random.uniform(-100, 100, (DISTINCT_ROWS, COLUMNS)).tolist()
    styles = {"integers": (".0f", ",", "."), "decimals": (".4f", ",", "."), "decimal commas": (".4f", ";", ",")}
    with tempfile.TemporaryDirectory() as directory:
        model, data = Path(directory, "model.json"), Path(directory, "rows.csv")
        make_random_model(random).save(model)
        for style, (number_format, separator, decimal_mark) in styles.items():
            block = "".join(separator.join(format(value, number_format) for value in row) + "\n" for row in values)
            with data.open("w") as file:
                print(*(f"x{column}" for column in range(COLUMNS)), sep=separator, file=file)
                file.writelines([block.replace(".", decimal_mark)] * (rows // DISTINCT_ROWS))
            tlc_seconds, memory = measure_process("-m", "tlc", "predict", model, data)
            pandas_seconds, _ = measure_process(
                "-c", f"import pandas; pandas.read_csv({str(data)!r}, sep={separator!r}, decimal={decimal_mark!r})"
            )
            print(
                f"{style}: tlc predict {tlc_seconds:.2f} s and {memory} MiB, "
                f"pandas.read_csv {pandas_seconds:.2f} s, {tlc_seconds / pandas_seconds:.2f}x"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
