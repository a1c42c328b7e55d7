"""A tree as a three-layer network, and its refinement."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import tlc
from tests.helpers.concepts import make_mixed_frame
from tlc import Model
from tlc.model.definition import Branch, Leaf, ThresholdUnit, Tree
from tlc.model.features import NumberFeature, Term
from tlc.support.errors import InputError
from tlc.training.tree.builder import Examples
from tlc.training.tree.soft_tree import PROBABILITY_FLOOR, compute_soft_loss

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FEATURES = NumberFeature("a", 0, 9, integer=True), NumberFeature("b", 0, 9, integer=True)
GRID = np.indices((10, 10)).reshape(2, -1).T
UNITS = ThresholdUnit({Term(0): 0.1, Term(1): 0.2}, -0.3), ThresholdUnit({Term(0): 1}, -4)
# It has ties, a unit that is used twice and a node that two branches lead to.
DAG_MODEL = Model(
    FEATURES, ("x", "y"), UNITS, (Tree((Branch(0, 1, 2), Branch(1, 2, 4), Branch(0, 3, 4), Leaf(0), Leaf(1))),)
)


@pytest.mark.slow
def test_network_matrices_match_tree():
    frame, unseen = make_mixed_frame(400, 0), make_mixed_frame(2000, 1)
    model = tlc.TLUTreeClassifier(method="id3").fit(frame.drop(columns="kind"), frame["kind"]).model_
    network, units = model.to_network(), len(model.units)
    assert units > 3
    assert [layer.shape for layer in network.weights] == [(7, units), (units, units + 1), (units + 1, 3)]
    signals = network.inputs(unseen)
    for weights, biases in zip(network.weights, network.biases, strict=True):
        signals = signals @ weights + biases > 0
    assert (signals == (model.predict(unseen)[:, None] == network.classes)).all()
    assert (signals == network.outputs(unseen)).all()


def test_class_network_has_gate_per_path():
    network = DAG_MODEL.to_network().for_class("y")
    assert [layer.shape for layer in network.weights] == [(2, 2), (2, 2), (2, 1)]
    assert (network.outputs(GRID)[:, 0] == (DAG_MODEL.predict(GRID) == "y")).all()


def test_network_accepts_single_leaf_and_refuses_ensemble():
    constant = Model(FEATURES, ("x", "y"), (), (Tree((Leaf(1),)),))
    assert constant.to_network().outputs(GRID[:2]).tolist() == [[False, True]] * 2
    with pytest.raises(InputError, match="vote"):
        replace(DAG_MODEL, trees=DAG_MODEL.trees * 3).to_network()


@pytest.mark.slow
def test_soft_gradient_equals_finite_differences():
    random = np.random.default_rng(0)
    examples = Examples(random.normal(size=(50, 3)).astype(np.float32), np.arange(50) % 2, random.random(50), 2)
    children = np.array([[1, 2], [0, 0], [3, 4], [0, 0], [0, 0]])
    planes, fractions = 0.4 * random.normal(size=(5, 4)), random.dirichlet([1, 1], 5)

    def compute_loss(planes):
        activations = expit(examples.matrix @ planes[:, :3].T + planes[:, 3]).T
        correct = fractions[:, examples.labels]
        probability = (1 - activations[0]) * correct[1] + activations[0] * (
            (1 - activations[2]) * correct[3] + activations[2] * correct[4]
        )
        return -examples.weights @ np.log(probability + PROBABILITY_FLOOR)

    value, gradients = compute_soft_loss(
        planes.astype(np.float32), children, fractions.astype(np.float32), examples, np.arange(50)
    )
    differences = [
        (compute_loss(planes + step) - compute_loss(planes - step)) / 2e-6
        for step in 1e-6 * np.eye(20).reshape(20, 5, 4)
    ]
    assert value == pytest.approx(compute_loss(planes), rel=1e-5)
    assert gradients.ravel() == pytest.approx(differences, abs=1e-4)


def make_drifted_frame(row_count, seed):
    frame = make_mixed_frame(row_count, seed)
    large = 0.4 * frame["width"] + frame["count"] / 20 + (frame["colour"] == "blue") > 1.5
    return frame.assign(kind=np.where(frame["depth"].isna(), "unmeasured", np.where(large, "large", "small")))


@pytest.mark.slow
def test_refine_fits_drifted_data_and_compiles(cli):
    make_mixed_frame(600, 0).to_csv("old.csv", index=False)
    make_drifted_frame(1000, 1).to_csv("new.csv", index=False)
    cli("train", "old.csv")
    result = json.loads(cli("refine", "model.json", "new.csv", "--json").out)
    old, new, unseen = tlc.load("model.json"), tlc.load("refined.json"), make_drifted_frame(2000, 2)
    assert result["kept"] and result["accuracy_after"] > result["accuracy_before"]
    assert np.mean(old.predict(unseen) == unseen["kind"]) < 0.8 < 0.95 < np.mean(new.predict(unseen) == unseen["kind"])
    assert (new.features, len(new.units)) == (old.features, len(old.units))
    cli("compile", "refined.json", "--target", "verilog")


@pytest.mark.slow
def test_refine_takes_arrays_with_labels():
    model = Model(FEATURES, (False, True), UNITS[1:], (Tree((Branch(0, 1, 2), Leaf(1), Leaf(0))),))
    rows = np.tile(GRID, (5, 1))
    refined = tlc.refine(model, rows, rows[:, 0] > 6, validation=GRID, validation_labels=GRID[:, 0] > 6)
    assert (refined.result.accuracy_before, refined.result.accuracy_after, refined.result.model) == (0.8, 1, None)
    assert (refined.predict(GRID) == (GRID[:, 0] > 6)).all()


@pytest.mark.slow
def test_zero_weights_grow_only_on_request(cli):
    rows = np.random.default_rng(0).integers(10, size=(500, 2))
    pd.DataFrame(rows, columns=["a", "b"]).assign(**{"class": rows.sum(axis=1) > 9}).to_csv("data.csv", index=False)
    Model(FEATURES, ("False", "True"), UNITS[1:], (Tree((Branch(0, 1, 2), Leaf(1), Leaf(0))),)).save("model.json")
    cli("refine", "model.json", "data.csv")
    assert list(tlc.load("refined.json").units[0].weights) == [Term(0)]
    cli("refine", "model.json", "data.csv", "--all-weights")
    assert ((tlc.load("refined.json").predict(GRID) == "True") == (GRID.sum(axis=1) > 9)).all()


@pytest.mark.slow
def test_refine_keeps_model_if_validation_worsens(cli, tmp_path):
    make_mixed_frame(600, 0).to_csv("old.csv", index=False)
    make_drifted_frame(600, 1).to_csv("new.csv", index=False)
    cli("train", "old.csv")
    assert "unchanged" in cli("refine", "model.json", "new.csv", "--validation", "old.csv").out
    assert (tmp_path / "refined.json").read_text() == (tmp_path / "model.json").read_text()


@pytest.mark.slow
def test_refine_leaves_unreached_nodes_unchanged(cli):
    DAG_MODEL.save("model.json")
    rows = np.tile(GRID[GRID @ [1, 2] < 3], (5, 1))
    pd.DataFrame(rows, columns=["a", "b"]).assign(**{"class": "y"}).to_csv("data.csv", index=False)
    assert json.loads(cli("refine", "model.json", "data.csv", "--json").out)["kept"]
    assert (tlc.load("refined.json").predict(GRID) == DAG_MODEL.predict(GRID)).all()


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("a,b\n1,2\n", [], "--label"),
        ("a,b,class\n1,2,x\n1,2,z\n", [], "row 2"),
        ("a,b,class\n1,2,x\n", [], "at least 5 rows"),
        ("a,b,class\n1,2,x\n", ["-o", "data.csv"], "is the data file"),
    ],
)
def test_refine_names_bad_input(cli, tmp_path, text, flags, cause):
    DAG_MODEL.save("model.json")
    (tmp_path / "data.csv").write_text(text)
    assert cause in cli("refine", "model.json", "data.csv", *flags, status=2).err


def test_refine_refuses_ensemble(cli):
    replace(DAG_MODEL, trees=DAG_MODEL.trees * 3).save("model.json")
    assert "single tree" in cli("refine", "model.json", "data.csv", status=2).err
