"""`tlc train --like`."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

import tlc
from tests.helpers.networks import make_lut_network
from tlc.model.contents import find_structural_difference
from tlc.model.definition import OperatingPoint


def sample_rows(count, seed=0):
    return np.random.default_rng(seed).integers(16, size=(count, 2))


def make_network(class_count=2):
    return make_lut_network(Random(0), 2, [], class_count, [1, 1])


@pytest.mark.slow
@pytest.mark.parametrize("class_count", [2, 3])
def test_refit_learns_new_labels_with_the_same_structure(class_count):
    old, rows, test_rows = make_network(class_count), sample_rows(600), sample_rows(500, seed=1)
    labels, test_labels = (part.sum(axis=1) * class_count // 31 for part in (rows, test_rows))
    new = tlc.train(rows, labels, like=old)
    assert find_structural_difference(new, old) is None
    assert np.mean(old.predict(test_rows) == test_labels) < 0.65
    assert np.mean(new.predict(test_rows) == test_labels) > 0.85


@pytest.mark.slow
def test_refit_keeps_the_false_positive_rate_of_a_first_positive_class():
    old, rows = replace(make_network(), operating_point=OperatingPoint(0, 0.05)), sample_rows(4000)
    labels = (rows.sum(axis=1) + np.random.default_rng(0).normal(0, 4, len(rows)) > 15).astype(int)
    new = tlc.train(rows, labels, like=old)
    is_positive = new.predict(rows) == 0
    assert find_structural_difference(new, old) is None and new.operating_point == old.operating_point
    assert is_positive[labels == 1].mean() < 0.07 and is_positive[labels == 0].mean() > 0.3


@pytest.mark.slow
def test_new_tree_has_the_same_bus_although_other_features_matter(tmp_path):
    rows = np.random.default_rng(0).integers(100, size=(400, 3))
    old = tlc.train(rows, (rows[:, 0] > 50) & (rows[:, 1] > 30), input_format="u12")
    rows[:, 0] *= 8
    labels = (rows[:, 0] > 400) | (rows[:, 2] > 94)
    with pytest.warns(UserWarning, match="outside the model's range"):
        new = tlc.train(rows, labels, like=old)
    before, after = (tlc.compile(model, output=tmp_path) for model in (old, new))
    assert [entry["bits"] for entry in before.manifest.inputs] == [12, 12, 0]
    assert (after.manifest.inputs, after.manifest.ports) == (before.manifest.inputs, before.manifest.ports)
    assert np.mean(after.predict(rows) == labels) > 0.95 and after.simulate().passed


@pytest.mark.parametrize(
    "arguments", ["--max-luts 9", "--input-format u8", "--family ecp5", "--ignore x0", "--max-depth 2", "--method cg"]
)
def test_option_that_would_change_the_structure_is_refused(cli, arguments):
    make_network().save("old.json")
    error = cli("train", "data.csv", "--like", "old.json", *arguments.split(), status=2).err
    assert arguments.split()[0] in error and "--like" in error
