"""`tlc train` and the estimator on typical data and edge cases."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tlc
from tests.helpers.concepts import make_mixed_frame, make_parity_concept, sample_rows
from tlc import TLUTreeClassifier
from tlc.model.definition import Branch, Leaf
from tlc.model.features import Term
from tlc.model.reader import parse_model
from tlc.model.writer import serialise_model
from tlc.training.options import METHODS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")]


def fit_classifier(rows, labels, **options):
    return TLUTreeClassifier(**options).fit(rows, labels)


@pytest.mark.parametrize("method", METHODS)
def test_method_learns_numbers_categories_and_missing_values(cli, method):
    make_mixed_frame(600, 0).to_csv("data.csv", index=False)
    summary = json.loads(cli("train", "data.csv", "--method", method, "--json").out)
    model, test_frame = tlc.load("model.json"), make_mixed_frame(1000, 1)
    assert np.mean(model.predict(test_frame) == test_frame["kind"]) > 0.9
    assert summary["training_accuracy"] == np.mean(model.predict("data.csv") == make_mixed_frame(600, 0)["kind"])
    assert summary["validation_accuracy"] > 0.85
    nodes = model.trees[0].nodes
    assert [node.unit for node in nodes if isinstance(node, Branch)] == list(range(summary["units"]))
    assert all(
        sum(node.class_probabilities.values()) == pytest.approx(1, abs=1e-3) for node in nodes if isinstance(node, Leaf)
    )
    assert model.label == "kind" and all(unit.margins for unit in model.units)


def test_column_options_select_label_and_features(cli):
    make_mixed_frame(200, 0).to_csv("data.csv", index=False)
    result = cli(
        "train", "data.csv", "--label", "colour", "--categorical", "count", "--ignore", "width", "-o", "m.json"
    )
    model = tlc.load("m.json")
    assert "Wrote m.json" in result.out
    assert [feature.name for feature in model.features] == ["count", "depth", "kind"]
    assert model.features[0].categories and model.classes == ("blue", "green", "red")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "./data.csv"], "is the data file"),
        (["--seed", "-1"], "seed"),
        (["--heuristics", "CX"], "heuristics"),
        (["--tolerance", "10"], "tolerance"),
        (["--components", "0"], "components"),
        (["--raw-inputs", "--method", "cg"], "--input-format"),
        (["--max-luts", "50", "--method", "cg"], "--method"),
    ],
)
def test_invalid_option_is_named_in_error(cli, tmp_path, arguments, cause):
    text = make_mixed_frame(30, 0).to_csv(index=False)
    (tmp_path / "data.csv").write_text(text)
    assert cause in cli("train", "data.csv", *arguments, status=2).err
    assert (tmp_path / "data.csv").read_text() == text


def test_model_is_independent_of_thread_count(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2500, 60))
    pd.DataFrame(rows).add_prefix("x").assign(y=rows[:, :4].argmax(axis=1)).to_csv(tmp_path / "data.csv", index=False)
    for threads in "14":
        limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], threads)
        command = [sys.executable, "-m", "tlc", "train", "data.csv", "--components", "50", "-o", threads]
        subprocess.run(command, cwd=tmp_path, env=os.environ | limits, check=True, capture_output=True)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "4").read_bytes()


def test_model_is_independent_of_row_order():
    frame = make_mixed_frame(300, 0)
    first, second = (fit_classifier(part.drop(columns="kind"), part["kind"]).model_ for part in (frame, frame[::-1]))
    assert first.trees == second.trees
    assert [unit.weights for unit in first.units] == [unit.weights for unit in second.units]


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_data_gives_valid_model(method):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    assert fit_classifier(rows, ["only"] * 60, method=method).n_units_ == 0
    assert fit_classifier(rows[:1], ["only"], method=method).predict(rows[:1]).tolist() == ["only"]
    assert fit_classifier(np.ones((60, 3)), np.arange(60) < 40, method=method).predict(np.ones((1, 3))).tolist() == [
        True
    ]
    assert fit_classifier(np.full((60, 1), np.nan), np.arange(60) < 40, method=method, components=1).n_units_ == 0
    contradictory = fit_classifier(
        np.repeat([[0.0, 7], [1, 7]], 30, axis=0), [0] * 27 + [1] * 28 + [0] * 5, method=method
    )
    assert contradictory.predict_proba([[0, 7], [1, 7]])[:, 1] == pytest.approx([1 / 10, 5 / 6], abs=1e-4)
    singletons = fit_classifier(rows[:6], np.arange(6), method=method)
    assert singletons.score(rows[:6], np.arange(6)) == 1


def test_many_classes_need_under_two_units_each():
    random = np.random.default_rng(0)
    centres, labels = random.normal(size=(300, 8)), np.arange(2400) % 300
    tree = fit_classifier(centres[labels] + 0.05 * random.normal(size=(2400, 8)), labels)
    assert tree.score(centres, np.arange(300)) > 0.98
    assert tree.n_units_ < 450  # narrow units cost fewer LUTs than one wide unit per class


@pytest.mark.parametrize(
    ("offset", "scale"),
    [(1.7e9, 1e-2), (0, 1e-200), (0, 1e-299), (0, 1e160), (0, 1e299), (-1e15, 1e3), (0, 1e6), (5, 1e-9)],
)
def test_accuracy_is_independent_of_feature_offset_and_scale(offset, scale):
    rows = np.random.default_rng(0).uniform(-1, 1, (1200, 2))
    labels = rows.sum(axis=1) > 0.2
    rows[:, 0] = offset + scale * rows[:, 0]
    tree = fit_classifier(rows[:600], labels[:600])
    assert tree.score(rows[600:], labels[600:]) >= 0.98
    assert tree.n_units_ <= 4  # small integer weights only approximate a ratio of scales
    assert parse_model(serialise_model(tree.model_)).units[0].bias


def test_extreme_outliers_keep_accuracy():
    rows = np.random.default_rng(0).uniform(-1, 1, (1200, 2))
    labels = rows.sum(axis=1) > 0
    rows[:3, 0], labels[:3] = [1e30, -1e12, 1e7], [True, False, True]
    assert fit_classifier(rows[:600], labels[:600]).score(rows[600:], labels[600:]) > 0.98


@pytest.mark.parametrize("method", ["auto", "cg", "bayes"])
def test_feature_spanning_many_magnitudes_trains(method):
    random = np.random.default_rng(0)
    rows = np.exp(30 * random.normal(size=(200, 2)))
    assert fit_classifier(rows, random.integers(2, size=200), method=method, prune=False).n_units_


def test_axis_aligned_split_is_preferred_with_mid_gap_threshold():
    rows = np.random.default_rng(0).uniform(0, 1, (400, 6)).round(2)
    labels = np.arange(400) % 2
    rows[:, 3] += 3 * labels
    tree = fit_classifier(rows, labels)
    assert [unit.weights for unit in tree.model_.units] == [{Term(3): 1}]
    assert tree.predict(np.outer([1.9, 2.1], np.arange(6) == 3)).tolist() == [0, 1]


@pytest.mark.parametrize(
    "seed", [pytest.param(0, marks=pytest.mark.xfail(reason="a local optimum keeps 4 terms")), 1, 2]
)
def test_irrelevant_terms_are_dropped(seed):
    rows = np.random.default_rng(seed).normal(size=(1000, 22))
    root = fit_classifier(rows, rows[:, 0] > rows[:, 1]).model_.units[0]
    assert sorted((term.feature, abs(weight)) for term, weight in root.weights.items()) == [(0, 1), (1, 1)]


def test_label_noise_is_pruned():
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 5))
    labels = (rows[:, 0] + rows[:, 1] > 0) ^ (random.random(3000) < 0.15)
    assert fit_classifier(rows, labels).n_units_ <= 3
    assert fit_classifier(rows, labels, prune=False).n_units_ > 100


def test_balanced_class_weights_keep_rare_class(cli):
    random = np.random.default_rng(0)
    rare = np.arange(3000) < 60
    pd.DataFrame({"x": random.normal(size=3000) + 1.5 * rare, "rare": rare}).to_csv("data.csv", index=False)

    def measure_recall(*arguments):
        cli("train", "data.csv", *arguments)
        return np.mean(np.char.lower(tlc.load("model.json").predict("data.csv")[rare].astype(str)) == "true")

    assert "--class-weight balanced" in cli("train", "data.csv", status=1).err
    assert measure_recall("--class-weight", "balanced") > 0.6


def test_unknown_category_acts_as_mean_category():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.uniform(-3, 5, 2000), "site": random.choice(["a", "b", "c"], 2000)})
    tree = fit_classifier(frame, frame["x"] > frame["site"].map({"a": 0, "b": 0, "c": 3}), max_depth=1)
    assert tree.predict(pd.DataFrame({"x": [0.6, 1.4], "site": "new"})).tolist() == [False, True]


def test_target_encoding_does_not_leak_labels():
    random = np.random.default_rng(0)
    town, noise = random.integers(400, size=8000), random.integers(3000, size=8000)
    frame = pd.DataFrame({"town": town, "noise": noise})
    labels = (town % 3 == 0) ^ (random.random(8000) < 0.05)
    tree = fit_classifier(frame[:6000], labels[:6000], categorical=["town", "noise"])
    assert tree.score(frame[6000:], town[6000:] % 3 == 0) > 0.98
    assert tree.n_units_ <= 4 and tree.validation_accuracy_ < 0.965


def test_wide_data_gives_sparse_units():
    random = np.random.default_rng(0)
    labels = np.arange(900) % 3
    rows = random.normal(size=(900, 500))
    rows[:, 100:130] += random.normal(size=(3, 30))[labels]
    tree = fit_classifier(rows[:600], labels[:600])
    assert tree.score(rows[600:], labels[600:]) > 0.95
    assert max(len(unit.weights) for unit in tree.model_.units) <= 64


def test_tree_training_does_not_import_lut_network_search():
    code = (
        "import sys, tlc; tlc.TLUTreeClassifier().fit([[0.1, 1.], [0.2, 0.], [5., 0.3]], [0, 1, 1]);"
        "assert not {'tlc.training.lut_network.trainer'} "
        "& set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_common_weight_factor_does_not_count_as_repeats():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1000, 5))
    labels = (rows[:, 0] > 0) ^ (random.random(1000) < 0.1)
    assert TLUTreeClassifier().fit(rows, labels, np.full(1000, 5)).model_ == fit_classifier(rows, labels).model_
    assert fit_classifier(rows, labels, class_weight={True: 3}).n_units_ <= 3


def test_counting_units_accept_any_two_values():
    rows, labels = make_parity_concept(10)
    rows = rows * np.linspace(0.3, 7, 10) - 0.1
    assert fit_classifier(*sample_rows(rows, labels, 523, 0)).score(rows, labels) > 0.98


@pytest.mark.parametrize("method", ["auto", "discrete", "cg", "id3"])
def test_unpruned_model_fits_every_training_row(method):
    """Exporting the planes as units must not move any row across a threshold."""
    random = np.random.default_rng(0)
    for _ in range(6):
        frame = make_mixed_frame(random.integers(5, 120), random.integers(99)).drop(columns="kind")
        frame["width"] = frame["width"] * 10.0 ** random.integers(-6, 9) + random.choice([0, 1e4])
        labels = random.integers(random.integers(2, 6), size=len(frame))
        assert (fit_classifier(frame, labels, method=method, prune=False).model_.predict(frame) == labels).all()
