"""The testbench's vectors detect small mutations of a model."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import GradientBoostingClassifier

import tlc
from tests.helpers.networks import make_lut_network
from tlc.compiler.vectors.generator import VectorGenerator
from tlc.model.definition import Leaf, Tree
from tlc.model.evaluator import ModelEvaluator
from tlc.model.input_layout import InputLayout
from tlc.quantisation.precision import Precision
from tlc.quantisation.quantiser import quantise_model


def measure_detection_rate(model, mutants):
    """The fraction of mutants that the vectors detect, among those that any of many random rows detects."""
    generator = VectorGenerator(model, model)
    vectors = generator.generate_vectors(generator.sample_pool())
    random_rows = np.random.default_rng(1).integers(
        generator.min_codes, generator.max_codes + 1, (20_000, len(model.features))
    )
    inputs = InputLayout(generator.model).decode_inputs(np.vstack([vectors, random_rows]))
    expected = ModelEvaluator(model).classify_inputs(inputs)
    mismatches = [ModelEvaluator(mutant).classify_inputs(inputs) != expected for mutant in mutants]
    detected = [rows[: len(vectors)].any() for rows in mismatches if rows.any()]
    assert len(vectors) < 4000
    assert len(detected) > 20
    return np.mean(detected)


@pytest.mark.slow
def test_vectors_detect_wrong_lut_entry():
    random = Random(0)
    model = make_lut_network(random, 8, [20, 20], 6, [1] * 4)

    def mutate_lut_entry():
        tables, index = list(model.tables), random.randrange(len(model.tables))
        tables[index] = replace(tables[index], init=tables[index].init ^ 1 << random.randrange(64))
        return replace(model, tables=tuple(tables))

    assert measure_detection_rate(model, [mutate_lut_entry() for _ in range(60)]) >= 0.95


@pytest.mark.slow
def test_vectors_detect_small_score_error():
    rows, labels = load_digits(n_class=3, return_X_y=True)
    rows = rows[:, 18:30]
    source = GradientBoostingClassifier(n_estimators=6, max_depth=3, random_state=0).fit(rows, labels)
    model, random = quantise_model(tlc.from_estimator(source, rows), Precision(score_bits=10), None).model, Random(0)

    def mutate_leaf_score():
        trees, tree_index = list(model.trees), random.randrange(len(model.trees))
        nodes = list(trees[tree_index].nodes)
        index = random.choice([index for index, node in enumerate(nodes) if isinstance(node, Leaf)])
        votes = {label: count + random.choice([-32, 32]) for label, count in nodes[index].votes.items()}
        nodes[index] = Leaf.from_votes(votes)
        trees[tree_index] = Tree(tuple(nodes))
        return replace(model, trees=tuple(trees))

    assert measure_detection_rate(model, [mutate_leaf_score() for _ in range(60)]) >= 0.95


@pytest.mark.slow
def test_vectors_reach_every_leaf_of_oblique_tree():
    source = tlc.TLUTreeClassifier(method="cg", prune=False).fit(*load_digits(return_X_y=True)).model_
    generator = VectorGenerator(model := quantise_model(source, Precision(), None).model, source)
    reached = generator.evaluator.walk_tree(
        model.trees[0], generator.build_term_matrix(generator.generate_vectors(generator.sample_pool()))
    )
    assert len(list(reached)) == len(model.trees[0].nodes) > 40
