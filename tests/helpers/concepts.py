"""The logical concepts of the papers and a table of mixed kinds, for the tests and the benchmarks."""

from itertools import product

import numpy as np
import pandas as pd

# Sahami's functions: the number of bits, and the counts of ones that make class 1.
CORNERS = {
    "3 bit, 1 corner": (3, [3]),
    "3 bit, 2 corners": (3, [0, 3]),
    "5 bit, 1 corner": (5, [0, 1]),
    "5 bit, 2 corners": (5, [0, 1, 4, 5]),
}


def make_counting_concept(bits, counts):
    """Every row of `bits` bits, and whether its number of ones is among `counts`."""
    rows = np.array(list(product([0, 1], repeat=bits)))
    return rows, np.isin(rows.sum(axis=1), counts).astype(int)


def make_parity_concept(bits):
    return make_counting_concept(bits, range(1, bits + 1, 2))


def sample_rows(rows, labels, size, seed):
    chosen = np.random.default_rng(seed).choice(len(rows), size, replace=False)
    return rows[chosen], labels[chosen]


def encode_monk_attributes(attributes):
    """The six attributes of a MONK problem as 17 bits."""
    sizes = (3, 3, 2, 3, 4, 2)
    return np.column_stack([attributes[:, [i]] == np.arange(1, size + 1) for i, size in enumerate(sizes)]).astype(int)


def make_mixed_frame(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "width": random.normal(size=rows),
            "count": random.integers(40, size=rows),
            "colour": random.choice(["red", "green", "blue"], rows),
            "depth": np.where(random.random(rows) < 0.15, np.nan, random.uniform(100, 200, rows)),
        }
    )
    large = table["width"] + table["count"] / 20 + (table["colour"] == "red") > 1.3
    return table.assign(kind=np.where(table["depth"].isna(), "unmeasured", np.where(large, "large", "small")))
