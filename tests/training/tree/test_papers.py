"""The papers' criteria, optimisers and small cases."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import digamma, expit, gammaln

from tests.helpers.concepts import (
    CORNERS,
    encode_monk_attributes,
    make_counting_concept,
    make_parity_concept,
    sample_rows,
)
from tlc import TLUTreeClassifier
from tlc.training.options import SAHAMI_METHODS, TrainOptions
from tlc.training.tree import continuous
from tlc.training.tree.brent import AscentConfig, BrentLearner, maximise_criterion
from tlc.training.tree.builder import Examples, Node, PlaneTree, grow_tree
from tlc.training.tree.criterion import log_factorial
from tlc.training.tree.node_data import NodeData, normalise_vectors
from tlc.training.tree.pruning import evaluate_pruning_path, prune_tree

pytestmark = pytest.mark.slow


def make_clusters(row_count=300, column_count=4, class_count=3, seed=0):
    random = np.random.default_rng(seed)
    labels = np.sort(random.integers(class_count, size=row_count))
    matrix = random.normal(size=(row_count, column_count)) @ random.normal(size=(column_count, column_count)) / 2
    matrix += random.normal(size=(class_count, column_count))[labels]
    return Examples(matrix.astype(np.float32), labels, np.ones(row_count), class_count)


def make_root_node(examples):
    rows = np.arange(len(examples.labels))
    return Node(rows, examples.count_classes(rows), None)


def compute_information_gain(labels, is_active):
    """Brent's equations 3 and 4, in integer arithmetic."""

    def compute_entropy(part):
        return math.log(math.factorial(len(part)) // math.prod(map(math.factorial, np.bincount(part).tolist())))

    return compute_entropy(labels) - compute_entropy(labels[is_active]) - compute_entropy(labels[~is_active])


def compute_soft_criterion(data, plane, inverse_temperature):
    """Brent's equations 9 to 13, in float64."""
    distances = (plane[:-1] @ data.columns + plane[-1]) / np.linalg.norm(plane[:-1])
    active = np.bincount(data.labels, data.weights * expit(2 * inverse_temperature * distances))
    return sum(gammaln(side + 1).sum() - gammaln(side.sum() + 1) for side in (active, data.totals - active))


def test_special_functions_match_scipy():
    for count in (0, 1, 5, 16383, 16384, 10**7):
        assert log_factorial(float(count)) == pytest.approx(math.lgamma(count + 1), rel=1e-12)
    for z in (0.0, 0.3, 7.5, 1e5):
        assert continuous.log_gamma(z) == pytest.approx((gammaln(z + 1), digamma(z + 1)), abs=1e-5)
    for z in np.linspace(-30, 30, 61, dtype=np.float32):
        assert continuous.logistic(z) == pytest.approx(expit(z), abs=2e-6)


def test_threshold_search_returns_midpoint_of_best_gap():
    examples = make_clusters(80)
    examples = replace(examples, matrix=examples.matrix.round(1))  # ties must stay together
    data = NodeData.from_node(examples, make_root_node(examples))
    for values, gain, threshold in zip(data.columns, *data.find_thresholds(), strict=True):
        levels = np.unique(values)
        by_gap = [compute_information_gain(data.labels, values > level) for level in levels[:-1]]
        assert gain == pytest.approx(max(by_gap))
        assert threshold == pytest.approx(levels[np.argmax(by_gap) :][:2].mean())


@pytest.mark.parametrize("inverse_temperature", [0.5, 4.0])
def test_continuous_gradient_equals_finite_differences(inverse_temperature):
    examples = replace(make_clusters(), weights=np.random.default_rng(1).uniform(0.2, 3, 300))
    data = NodeData.from_node(examples, make_root_node(examples))
    plane = np.append(normalise_vectors(np.array([1.0, -2, 0.5, 3])), 0.3)
    sums = (plane[:-1] @ data.columns + plane[-1]).astype(np.float32)
    derivatives, gradient, scale = np.empty_like(sums), np.empty(5), 2 * inverse_temperature
    value = continuous.evaluate_criterion(
        sums, sums, 0.0, scale, data.weights, data.class_starts, data.totals, derivatives
    )
    continuous.fill_gradient(data.columns, plane, derivatives, scale, gradient)
    differences = [
        (
            compute_soft_criterion(data, plane + step, inverse_temperature)
            - compute_soft_criterion(data, plane - step, inverse_temperature)
        )
        / 2e-6
        for step in 1e-6 * np.eye(5)
    ]
    assert value == pytest.approx(compute_soft_criterion(data, plane, inverse_temperature), rel=1e-5)
    assert gradient == pytest.approx(differences, rel=1e-3, abs=1e-2)


def test_conjugate_gradients_converge_faster_than_steepest_ascent():
    examples = make_clusters(column_count=10, class_count=2)
    data = NodeData.from_node(examples, make_root_node(examples))

    def run_ascent(conjugate, steps):
        plane = np.eye(11)[0]
        value = maximise_criterion(data, plane, 1.0, AscentConfig(conjugate, steps, min_gain=0.0))
        assert np.linalg.norm(plane[:-1]) == pytest.approx(1)
        assert value == pytest.approx(compute_soft_criterion(data, plane, 1.0), abs=0.01)
        return value

    maximum = run_ascent(True, 500)
    assert run_ascent(False, 3000) == pytest.approx(maximum, abs=0.05)
    assert maximum - run_ascent(True, 10) < (maximum - run_ascent(False, 10)) / 2


@pytest.mark.parametrize("seed", range(8))
def test_ascent_never_lowers_discrete_criterion(seed):
    examples = make_clusters(40, seed=seed)

    def compute_gain(method):
        plane = BrentLearner(TrainOptions(method=method), np.random.default_rng(0))(examples, make_root_node(examples))
        return compute_information_gain(examples.labels, examples.matrix @ plane[:-1] + plane[-1] > 0)

    assert min(compute_gain("cg"), compute_gain("steepest")) >= compute_gain("discrete") - 1e-9


def test_heuristics_and_whitening_select_the_normal():
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    position = 20 * random.normal(size=400)  # two parallel elongated clusters with a small offset
    rows = np.column_stack([position + 3 * labels, position + random.uniform(0, 0.3, 400)])

    def fit_stump(**options):
        return TLUTreeClassifier(method="discrete", max_depth=1, prune=False, **options).fit(rows, labels)

    assert len(fit_stump(heuristics="U").model_.units[0].weights) == 1
    assert fit_stump(heuristics="U").score(rows, labels) < 0.7
    assert fit_stump(heuristics="C").score(rows, labels) == 1
    assert fit_stump(heuristics="C", whiten=False).score(rows, labels) < 0.7
    assert fit_stump(heuristics="R").score(rows, labels) == 1
    assert fit_stump(heuristics="R", whiten=False).score(rows, labels) < 1


def test_principal_components_fold_back_into_raw_weights():
    random = np.random.default_rng(0)
    latent = random.normal(size=(500, 1))
    rows = (latent + 0.3 * random.normal(size=(500, 6))) * [1, 10, 100, 1e-3, 5, 1] + [0, 50, -7, 1, 0, 1e4]
    tree = TLUTreeClassifier(method="cg", components=1, max_depth=1).fit(rows, latent[:, 0] > 0)
    loadings = np.array(list(tree.model_.units[0].weights.values())) * rows.std(axis=0)
    assert loadings / loadings[0] == pytest.approx(np.ones(6), rel=0.1)
    assert tree.score(rows, latent[:, 0] > 0) > 0.94


def test_pruning_finds_minimum_cost_subtree():
    examples = make_clusters(120)
    tree = grow_tree(examples, BrentLearner(TrainOptions(method="discrete", heuristics="U"), None), max_depth=4)

    def list_subtrees(node):
        """Return the error count and the unit count of every subtree."""
        false, true = tree.children[node]
        pairs = [(a + b, m + n + 1) for a, m in list_subtrees(false) for b, n in list_subtrees(true)] if false else []
        return [(tree.counts[node].sum() - tree.counts[node].max(), 0), *pairs]

    penalties = np.array([0.3, 1.3, 2.6, 7.1, 99])
    best = [min(list_subtrees(0), key=lambda pair: pair[0] + penalty * pair[1]) for penalty in penalties]
    assert len(set(best)) > 3
    assert evaluate_pruning_path(tree, examples, penalties, 1.0).T.tolist() == [list(pair) for pair in best]
    assert [prune_tree(tree, examples, penalty).is_branch.sum() for penalty in penalties] == [
        units for _, units in best
    ]


def test_pruning_removes_constant_unit():
    children, counts = np.array([[1, 2], [0, 0], [3, 4], [0, 0], [0, 0]]), [[5, 5], [0, 0], [5, 5], [5, 0], [0, 5]]
    tree = prune_tree(PlaneTree(np.arange(10.0).reshape(5, 2), children, np.array(counts, float)), make_clusters(), 1.0)
    assert tree.children.tolist() == [[1, 2], [0, 0], [0, 0]]
    assert tree.planes[0].tolist() == [4, 5]


@pytest.mark.parametrize("method", ["auto", "cg", "steepest"])
@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6])
def test_parity_needs_one_unit_per_bit(method, bits):
    tree = TLUTreeClassifier(method=method).fit(*make_parity_concept(bits))
    assert (tree.score(*make_parity_concept(bits)), tree.n_units_) == (1, bits)


@pytest.mark.parametrize(
    ("method", "units"), [("auto", (1, 2, 1, 2)), ("backprop", (1, 2, 1, 2)), ("id3", (3, 5, 14, 23))]
)
def test_corner_functions_match_sahami_unit_counts(method, units):
    for concept, size in zip(CORNERS.values(), units, strict=True):
        tree = TLUTreeClassifier(method=method).fit(*make_counting_concept(*concept))
        assert (tree.score(*make_counting_concept(*concept)), tree.n_units_) == (1, size)


@pytest.mark.parametrize("method", ["perceptron", "bayes"])
def test_one_corner_needs_one_unit(method):
    for concept in (CORNERS["3 bit, 1 corner"], CORNERS["5 bit, 1 corner"]):
        tree = TLUTreeClassifier(method=method).fit(*make_counting_concept(*concept))
        assert (tree.score(*make_counting_concept(*concept)), tree.n_units_) == (1, 1)


def test_lms_approaches_the_least_squares_plane():
    examples = make_clusters(class_count=2)
    rows, labels = examples.matrix, examples.labels
    tree = TLUTreeClassifier(method="lms", max_depth=1, prune=False).fit(rows, labels)
    inputs = np.column_stack([rows, np.ones(len(rows))])
    least_squares = inputs @ np.linalg.lstsq(inputs, 2 * labels - 1)[0] > 0
    assert np.mean(tree.predict(rows) == least_squares) > 0.97


def test_one_sided_split_ends_branch():
    rows, labels = make_counting_concept(*CORNERS["3 bit, 2 corners"])  # no single bit is informative
    assert TLUTreeClassifier(method="bayes").fit(rows, labels).score(rows, labels) == 0.75


@pytest.mark.parametrize("method", SAHAMI_METHODS)
def test_sahami_learners_support_multiclass_and_tolerance(method):
    examples = make_clusters(400, class_count=5)
    rows, labels = examples.matrix, examples.labels
    strict, tolerant = (
        TLUTreeClassifier(method=method, prune=False, tolerance=fraction).fit(rows, labels) for fraction in (0, 0.5)
    )
    assert strict.score(rows, labels) > 0.75 and set(strict.predict(rows)) == set(range(5))
    assert 0 < tolerant.n_units_ < strict.n_units_
    assert tolerant.score(rows, labels) >= 0.5


@pytest.mark.parametrize(("bits", "rows", "error", "units"), [(10, 523, 0.016, 12), (12, 1049, 0.06, 16)])
def test_default_method_learns_parity_from_sample(bits, rows, error, units):
    for seed in range(3):
        tree = TLUTreeClassifier(random_state=seed).fit(*sample_rows(*make_parity_concept(bits), rows, seed))
        assert tree.score(*make_parity_concept(bits)) >= 1 - error
        assert tree.n_units_ <= units


@pytest.mark.parametrize(
    ("number", "tolerance", "id3", "default_accuracy"),
    [(1, 0, (92.6, 20), 100), (2, 0, (86.6, 45), 99), (3, 0.1, (97.2, 2), 97.2)],
)
def test_monk_problems_match_published_results(shared, number, tolerance, id3, default_accuracy):
    arrays = [pd.read_csv(shared / f"data/monks{number}/{part}.csv").to_numpy() for part in ("train", "test")]
    train, test = ((encode_monk_attributes(array), array[:, -1]) for array in arrays)
    tree = TLUTreeClassifier(method="id3", prune=False, tolerance=tolerance).fit(*train)
    assert (round(100 * tree.score(*test), 1), tree.n_units_) == id3
    assert 100 * TLUTreeClassifier().fit(*train).score(*test) >= default_accuracy
