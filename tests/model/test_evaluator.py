"""The output head, and the agreement of the evaluator's traversal strategies."""

from dataclasses import replace

import numpy as np
import pytest

from tlc.model import evaluator as evaluator_module
from tlc.model.definition import Branch, Leaf, ModelDefinition, ThresholdUnit, Tree, TruthTable
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import CategoryFeature, Code, EncodedInputs, NumberFeature, Term, list_terms

FEATURES = (
    NumberFeature("real", -2, 2),
    NumberFeature("coded", -3, 3, missing=True, code=Code(-2.5, 0.3, 4)),
    CategoryFeature("colour", ("red", "blue"), missing=True, unknown=True),
)


def make_model(generator, tree_count, make_leaf):
    """Trees of depth 3 over shared units. Two branches of each lead to node 4."""
    terms = list_terms(FEATURES)
    weights = generator.integers(-3, 4, (12, len(terms))) / [8 if term == Term(1) else 1 for term in terms]
    units = tuple(ThresholdUnit(dict(zip(terms, row, strict=True)), 0.5) for row in weights.tolist())
    children = [(1, 2), (3, 4), (4, 5), (6, 7), (8, 9), (10, 11)]

    def make_tree():
        return Tree((*(Branch(int(generator.integers(12)), *pair) for pair in children), *map(make_leaf, range(6))))

    return ModelDefinition(FEATURES, ("a", "b", "c"), units, tuple(make_tree() for _ in range(tree_count)))


def make_rows(generator):
    coded = np.where(generator.random(300) < 0.2, np.nan, generator.normal(0, 2, 300))
    return np.column_stack([generator.integers(-6, 7, 300) / 2, coded, generator.choice([0, 1, 2, np.nan], 300)])


def find_expected_leaves(model, tree, rows):
    """One row at a time. All weights are dyadic, so the float sums are exact."""
    terms, leaves = list_terms(FEATURES), []
    for values in EncodedInputs.from_rows(FEATURES, rows).build_term_matrix(terms):
        node = tree.nodes[0]
        while isinstance(node, Branch):
            unit = model.units[node.unit]
            node = tree.nodes[node.true if unit.bias + values @ list(unit.weights.values()) > 0 else node.false]
        leaves.append(node)
    return leaves


@pytest.mark.parametrize("units_per_tree", [0, 100], ids=["indices", "bit sets"])
def test_ensemble_strategies_match_reference(monkeypatch, units_per_tree):
    monkeypatch.setattr(evaluator_module, "MAX_SHARED_UNITS_PER_TREE", units_per_tree)
    monkeypatch.setattr(evaluator_module, "CHUNK_BITS", 1000)
    generator = np.random.default_rng(0)
    model, rows = make_model(generator, 5, lambda i: Leaf.from_votes({i % 3: i - 2, 1: 7 * i})), make_rows(generator)
    leaves = [find_expected_leaves(model, tree, rows) for tree in model.trees]
    expected = np.sum([[[leaf.votes.get(i, 0) for i in range(3)] for leaf in column] for column in leaves], axis=0)
    evaluator = ModelEvaluator(model)
    matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(FEATURES, rows))
    np.testing.assert_array_equal(evaluator.compute_votes(matrix), expected)


@pytest.mark.parametrize("min_jit_values", [10**9, pytest.param(1, marks=pytest.mark.slow)], ids=["indices", "numba"])
def test_single_tree_strategies_match_reference(monkeypatch, min_jit_values):
    monkeypatch.setattr(evaluator_module, "MIN_JIT_VALUE_COUNT", min_jit_values)
    generator = np.random.default_rng(1)
    for _ in range(8):
        model, rows = make_model(generator, 1, lambda i: Leaf(i % 3)), make_rows(generator)
        expected = [leaf.class_index for leaf in find_expected_leaves(model, model.trees[0], rows)]
        assert ModelEvaluator(model).classify_rows(rows).tolist() == expected


def test_head_aggregation_follows_model_structure():
    model = make_model(np.random.default_rng(0), 1, lambda i: Leaf(i % 2))
    assert model.head.aggregation == "single_tree"
    for change in ({"trees": model.trees * 2}, {"base_votes": {1: 1}}, {"tables": (TruthTable((0,), 2, {0: 1}),)}):
        assert replace(model, **change).head.aggregation == "vote_count"
    scored = replace(model, trees=(Tree((Leaf.from_votes({1: 5}),)),))
    assert (scored.head.aggregation, scored.head.is_binary_score) == ("score_sum", False)
    assert replace(scored, classes=("a", "b")).head.is_binary_score
