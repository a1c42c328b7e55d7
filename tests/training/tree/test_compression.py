"""The default method's integer units: their form, their size, and their exactness in hardware."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import tlc
from tests.helpers.concepts import make_mixed_frame
from tlc import TLUTreeClassifier
from tlc.data.dataset_builder import make_dataset
from tlc.data.input_words import assign_word_codes
from tlc.model.definition import Branch, ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature
from tlc.training.tree.builder import PlaneTree
from tlc.training.tree.design_matrix import Design
from tlc.training.tree.distinct_rows import find_distinct_rows
from tlc.training.tree.integer_design import IntegerDesign
from tlc.training.tree.integer_units import UNIT_SIZE, append_term
from tlc.training.tree.units import replace_tree

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")]


def count_input_bits(model):
    """Return the total width of all units' numeric terms."""
    terms = (term for unit in model.units for term in unit.weights if term.shift is not None)
    return sum(model.features[term.feature].code.bits - term.shift for term in terms)


def test_default_model_is_exact_in_hardware(cli):
    make_mixed_frame(1000, 0).to_csv("train.csv", index=False)
    frame = make_mixed_frame(500, 1)
    frame.assign(width=frame["width"] * 3).to_csv("test.csv", index=False)  # partly outside the training range
    cli("train", "train.csv")
    model = tlc.load("model.json")
    assert any(term.shift for unit in model.units for term in unit.weights)
    assert all(type(weight) is int for unit in model.units for weight in (unit.bias, *unit.weights.values()))
    for code in (feature.code for feature in model.features if isinstance(feature, NumberFeature)):
        assert math.log2(code.step).is_integer() and code.offset in (0, -code.step * 2 ** (code.bits - 1))
    assert json.loads(cli("compile", "model.json", "--json").out)["exact"]
    assert cli("predict", "model.json", "test.csv").out == cli("predict", "build", "test.csv").out
    assert json.loads(cli("sim", "build", "test.csv", "--json").out)["agreement"] == 1
    cli("prove", "build")
    assert " >> " in cli("show", "model.json").out


@pytest.mark.parametrize("options", [["--input-bits", 4], ["--input-bits", 9], ["--weight-bits", 2]])
def test_explicit_widths_apply_to_terms_on_high_bits(cli, options):
    rows = np.random.default_rng(0).integers(4096, size=(1500, 3))
    frame = pd.DataFrame(rows).add_prefix("x").assign(label=rows[:, 0] + rows[:, 1] > 2 * rows[:, 2])
    frame.to_csv("train.csv", index=False)
    cli("train", "train.csv")
    cli("compile", "model.json", *options)
    widths = [feature.code.bits for feature in tlc.load("build/tlc-quantised.json").features]
    assert max(widths) <= (options[1] if options[0] == "--input-bits" else 12)
    expected, actual = (np.array(cli("predict", source, "train.csv").out.split()) for source in ("model.json", "build"))
    assert np.mean(expected == actual) > 0.93


def test_exported_units_equal_integer_units():
    random, frame = np.random.default_rng(0), make_mixed_frame(300, 0).drop(columns="kind")
    frame["level"] = random.choice([-0.3, 2.9], 300)
    dataset = assign_word_codes(find_distinct_rows(make_dataset(frame, (0, 1), random.integers(2, size=300))).dataset)
    design = IntegerDesign.from_design(Design.from_dataset(dataset), dataset)
    examples, rows = design.examples, np.arange(300)
    for _ in range(200):
        unit = np.zeros(UNIT_SIZE)
        for column in random.integers(len(design.columns), size=random.integers(1, 5)).tolist():
            append_term(unit, column, random.choice([-1, 1]) * 2.0 ** random.integers(-examples.bits[column] - 1, 3))
        unit[0] = -random.choice(examples.compute_sums(unit, rows)) + random.integers(2)
        tree = PlaneTree(np.array([unit] * 3), np.array([[1, 2], [0, 0], [0, 0]]), np.array([[1, 1], [1, 0], [0, 1]]))
        model = ModelDefinition(dataset.features, dataset.classes, ())
        model = replace_tree(model, design.export_units(tree), tree.children, tree.counts)
        assert (ModelEvaluator(model).classify_rows(dataset.rows) == (examples.compute_sums(unit, rows) > 0)).all()


def test_noisy_boundary_reads_few_bits():
    random = np.random.default_rng(0)
    rows = random.integers(1 << 16, size=(6000, 6))
    clean = rows[:, 0] - rows[:, 1] + rows[:, 2] / 2 - 16_000
    tree = TLUTreeClassifier().fit(rows[:2000], (clean + random.normal(0, 8000, 6000) > 0)[:2000])
    assert tree.score(rows[2000:], clean[2000:] > 0) > 0.96
    assert count_input_bits(tree.model_) <= 24


def test_dense_linear_boundary_keeps_its_accuracy():
    random = np.random.default_rng(0)
    rows = random.normal(size=(8000, 10))
    labels = rows @ random.normal(size=10) > 0.3
    assert TLUTreeClassifier().fit(rows[:3000], labels[:3000]).score(rows[3000:], labels[3000:]) > 0.98


def test_heavy_tailed_sparse_columns_keep_their_resolution():
    random = np.random.default_rng(0)
    rows = np.exp(4 * random.normal(size=(6000, 4))) * (random.random((6000, 4)) < 0.4)
    labels = (rows[:, 0] > 0.01) ^ (rows[:, 1] > 300)
    assert TLUTreeClassifier().fit(rows[:2000], labels[:2000]).score(rows[2000:], labels[2000:]) > 0.99


def test_finely_interleaved_classes_keep_their_resolution():
    rows = np.random.default_rng(0).random((8000, 2))
    labels = (rows[:, 0] * 37).astype(int) % 2
    assert TLUTreeClassifier().fit(rows[:4000], labels[:4000]).score(rows[4000:], labels[4000:]) > 0.97


def test_max_depth_limits_the_integer_tree():
    rows = np.random.default_rng(0).normal(size=(1500, 3))
    nodes = TLUTreeClassifier(max_depth=2).fit(rows, (rows**2).sum(axis=1) > 2.4).model_.trees[0].nodes

    def measure_depth(index):
        return 1 + max(map(measure_depth, nodes[index].children)) if isinstance(nodes[index], Branch) else 0

    assert measure_depth(0) == 2


def test_refined_default_model_stays_exact(cli):
    rows = np.random.default_rng(0).normal(size=(3000, 3))
    for name, slope in (("old", 1), ("new", 0.3)):
        frame = pd.DataFrame(rows).add_prefix("x").assign(label=rows[:, 0] > slope * rows[:, 1])
        frame.to_csv(f"{name}.csv", index=False)
    cli("train", "old.csv")
    summary = json.loads(cli("refine", "model.json", "new.csv", "--json").out)
    assert summary["accuracy_before"] < 0.9 and summary["accuracy_after"] > 0.98
    assert json.loads(cli("compile", "refined.json", "--json").out)["exact"]
    assert tlc.load("refined.json").used_features == {0, 1}
