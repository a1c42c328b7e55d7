"""The label column of a file without a header."""

import random

import pytest

from tlc.data.dataset_builder import read_dataset
from tlc.support.errors import InputError

REALS, BYTES = [index / 8 for index in range(99)], range(256)


@pytest.fixture
def write_columns(tmp_path):
    """Write rows without a header, each column drawn from its own values."""

    def write_file(*domains):
        generator, path = random.Random(0), tmp_path / "rows.data"
        rows = [[str(generator.choice(domain)) for domain in domains] for _ in range(300)]
        path.write_text("".join(",".join(row) + "\n" for row in rows))
        return path

    return write_file


@pytest.mark.parametrize(
    "domains",
    [
        (range(3), REALS, REALS),
        (range(3), REALS, range(2)),
        (range(20), range(2), range(2)),
        (range(2), range(2), range(2)),
        ("ab", REALS, "yn"),
    ],
)
def test_ambiguous_label_column_needs_option(write_columns, domains):
    with pytest.raises(InputError, match='give `label="x0"` or `label="x2"`'):
        read_dataset(path := write_columns(*domains))
    assert [read_dataset(path, label=name)[0].label for name in ("x0", "x2")] == ["x0", "x2"]


@pytest.mark.parametrize(
    "domains",
    [(REALS[:9], REALS, range(2)), (BYTES, BYTES, range(10)), (range(4), REALS, "ab"), ("xob", "xob", "pn")],
)
def test_last_column_is_label_if_first_is_feature(write_columns, domains):
    assert read_dataset(write_columns(*domains))[0].label == "x2"
