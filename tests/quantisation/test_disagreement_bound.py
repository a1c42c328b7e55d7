"""The quantiser's bound on unseen rows, for distributions that a mean and a standard deviation do not describe."""

import numpy as np
import pytest
from scipy.stats import binom

from tlc.model.definition import Branch, Leaf, ModelDefinition, ThresholdUnit, Tree
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature, Term
from tlc.model.margins import estimate_margins
from tlc.model.reader import parse_model
from tlc.model.writer import serialise_model
from tlc.quantisation.precision import Precision
from tlc.quantisation.quantiser import quantise_model

UNSEEN_ROW_COUNT = 30_000


def replace_randomly(rows, value, fraction, generator):
    return np.where(generator.random(rows.shape) < fraction, value, rows)


def add_outlier(rows):
    rows[0, 0] = 2**31 - 1
    return rows


DISTRIBUTIONS = {
    "normal": lambda generator, shape: generator.normal(size=shape),
    "one outlier": lambda generator, shape: add_outlier(generator.normal(size=shape)),
    "sentinels": lambda generator, shape: replace_randomly(generator.normal(size=shape), -999999, 0.08, generator),
    "cauchy": lambda generator, shape: generator.standard_cauchy(shape),
    "lognormal": lambda generator, shape: generator.lognormal(0, 3, shape),
    "mostly zeros": lambda generator, shape: replace_randomly(generator.lognormal(0, 2, shape), 0, 0.85, generator),
    "two scales": lambda generator, shape: generator.normal(size=shape) * generator.choice([1e-3, 1e3], (shape[0], 1)),
    "lattice": lambda generator, shape: generator.integers(5, size=shape) / 10,
    "counts": lambda generator, shape: np.floor(generator.pareto(0.9, shape)),
    "offset": lambda generator, shape: 1.7e9 + generator.normal(size=shape),
}


def is_integer(column):
    return not (column % 1).any() and np.abs(column).max() < 2**40


def make_stump(rows, weights, bias):
    features = tuple(
        NumberFeature(f"x{index}", float(column.min()), float(column.max()), integer=is_integer(column))
        for index, column in enumerate(rows.T)
    )
    unit = ThresholdUnit({Term(index): float(weight) for index, weight in enumerate(weights)}, float(bias))
    return ModelDefinition(features, (0, 1), (unit,), (Tree((Branch(0, 2, 1), Leaf(0), Leaf(1))),))


def count_changed_rows(model, quantised, rows):
    return int((ModelEvaluator(model).classify_rows(rows) != ModelEvaluator(quantised.model).classify_rows(rows)).sum())


def quantise_random_stump(distribution, row_count, seed, scale=1.0):
    """Returns the stated disagreement, and the number of unseen rows that change class."""
    generator = np.random.default_rng(seed)
    rows = DISTRIBUTIONS[distribution](generator, (row_count + UNSEEN_ROW_COUNT, generator.integers(2, 9)))
    weights = generator.choice([-1, 1], rows.shape[1]) * (1 if seed % 3 == 0 else generator.random(rows.shape[1]))
    bias = -np.quantile(rows @ weights, generator.uniform(0.2, 0.8), method="lower").round(6) * (seed % 3 != 1)
    rows = rows * scale
    model = make_stump(rows[:row_count], weights / scale, bias)
    model = parse_model(serialise_model(estimate_margins(model, rows[:row_count])))
    quantised = quantise_model(model, Precision())
    parse_model(serialise_model(quantised.model))
    return quantised.disagreement, count_changed_rows(model, quantised, rows[row_count:])


@pytest.mark.parametrize("row_count", [150, 4000])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_stated_bound_holds_on_unseen_rows(distribution, row_count):
    for seed in range(3):
        stated, changed_count = quantise_random_stump(distribution, row_count, seed)
        assert stated <= 0.001
        assert changed_count <= binom.ppf(0.999, UNSEEN_ROW_COUNT, 0.001)


@pytest.mark.parametrize("scale", [1e-299, 1e160])
def test_extreme_scale_keeps_the_bound(scale):
    stated, changed_count = quantise_random_stump("normal", 1000, seed=2, scale=scale)
    assert 0 < stated <= 0.001
    assert changed_count <= 0.001 * UNSEEN_ROW_COUNT


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "mostly zeros"])
def test_no_given_row_changes_class(distribution):
    rows = DISTRIBUTIONS[distribution](np.random.default_rng(0), (20_000, 4))
    model = make_stump(rows, [0.31, -0.77, 0.52, -0.13], -0.01)
    assert count_changed_rows(model, quantise_model(model, Precision(), rows), rows) == 0


def test_model_without_rows_keeps_24_bits():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    model = make_stump(np.array([[-500.5] * 3, [500.5] * 3]), [0.3712, -1.1931e-4, 0.8254], -0.123)
    quantised = quantise_model(model, Precision())
    assert min(feature.code.bits for feature in quantised.model.features) == 24
    first, second, _ = quantised.model.units[0].weights.values()
    assert second / first == pytest.approx(-1.1931e-4 / 0.3712, rel=2**-23)
    assert count_changed_rows(model, quantised, rows) <= 2
    assert 0 < quantised.input_bits_with_data < 3 * 24


@pytest.mark.parametrize("weights", [(1, 1, -1), (0.3, 0.3, -0.3), (0.7, 1.4, -0.7)])
@pytest.mark.parametrize("offset", [0, 10**6])
def test_exact_ties_stay_false_without_rows(weights, offset):
    a, b = np.random.default_rng(0).integers(100, size=(2, 500)) / 4 + offset
    rows = np.column_stack([a, b, a + b * round(weights[1] / weights[0])])
    assert not ModelEvaluator(quantise_model(make_stump(rows, weights, 0), Precision()).model).classify_rows(rows).any()


def test_version_1_margins_that_an_outlier_capped_are_not_trusted():
    text = """{"format": "tlc-model", "version": 1, "classes": [0, 1],
      "features": [{"name": "a", "min": -3.5, "max": 2147483647}, {"name": "b", "min": -3.5, "max": 3.5}],
      "trees": [{"nodes": [{"weights": {"a": 0.98, "b": 1.03}, "true": 2, "false": 1, "margins":
        {"crowding": 0.000675, "centre": {"a": 2000000, "b": 0}, "spread": {"a": 68000000, "b": 1}}},
        {"class": 0}, {"class": 1}]}]}"""
    model, rows = parse_model(text), np.random.default_rng(0).normal(size=(20_000, 2))
    assert count_changed_rows(model, quantise_model(model, Precision()), rows) <= 0.001 * len(rows)
