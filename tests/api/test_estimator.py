"""`TLUTreeClassifier` as a scikit-learn estimator, and its compiled prediction."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from tests.helpers.concepts import make_mixed_frame
from tlc import TLUTreeClassifier
from tlc.model import evaluator
from tlc.model.definition import Branch, Leaf, ModelDefinition, ThresholdUnit, Tree
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature, Term
from tlc.support.errors import InputError

pytestmark = pytest.mark.slow  # training needs numba


@parametrize_with_checks([TLUTreeClassifier()])
def test_estimator_passes_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips itself
    check(estimator)


def test_estimator_checks_column_names():
    check_dataframe_column_names_consistency("TLUTreeClassifier", TLUTreeClassifier())


def test_grid_search_selects_depth_in_pipeline():
    grid = {"tlutreeclassifier__max_depth": [1, None], "tlutreeclassifier__method": ["auto", "cg"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), TLUTreeClassifier()), grid, cv=3, error_score="raise")
    search.fit(*load_wine(return_X_y=True))
    assert search.best_params_["tlutreeclassifier__max_depth"] is None
    assert search.best_score_ > 0.9


def test_data_frame_gives_same_model_as_cli(cli, tmp_path):
    frame = make_mixed_frame(400, 0).round(3)
    frame.to_csv("data.csv", index=False)
    cli("train", "data.csv", "--seed", 3)
    rows = frame.drop(columns="kind")
    tree = TLUTreeClassifier(random_state=3).fit(rows, frame["kind"])
    tree.model_.save("fitted.json")
    assert (tmp_path / "fitted.json").read_text() == (tmp_path / "model.json").read_text()
    assert (tree.predict(rows) == tree.model_.predict(rows)).all()
    assert (tree.classes_[tree.predict_proba(rows).argmax(axis=1)] == tree.predict(rows)).all()
    with pytest.warns(UserWarning, match="has not seen"):
        tree.predict(rows.assign(colour="mauve"))


def test_weights_decide_overlapping_classes():
    rows, labels = np.repeat([[0.0], [1.0]], 50, axis=0), np.array(["a"] * 80 + ["b"] * 20)

    def predict_at_one(sample_weight=None, **options):
        return TLUTreeClassifier(**options).fit(rows, labels, sample_weight).predict([[1.0]])[0]

    assert predict_at_one() == "a"
    assert predict_at_one(class_weight="balanced") == predict_at_one(class_weight={"b": 2.5}) == "b"
    assert (
        predict_at_one(np.where(labels == "b", 3e-9, 1e-9))
        == predict_at_one(np.where(labels == "b", 3e12, 1e12))
        == "b"
    )


@pytest.mark.parametrize(
    ("options", "weights", "cause"),
    [
        ({"method": "oak"}, None, "`method` must be one of"),
        ({"max_depth": "deep"}, None, "max_depth"),
        ({"class_weight": {"z": 1}}, None, "'z'"),
        ({"class_weight": "even"}, None, "balanced"),
        ({"categorical": [5]}, None, "indices"),
        ({}, [1, -1], "negative"),
    ],
)
def test_invalid_parameter_is_named(options, weights, cause):
    with pytest.raises(InputError, match=cause):
        TLUTreeClassifier(**options).fit([[0], [1]], ["a", "b"], weights)


def test_fraction_in_integer_array_column_is_refused():
    tree = TLUTreeClassifier().fit([[0, 1], [5, 1]], [0, 1])
    with pytest.raises(InputError, match=r"row 2.*fraction"):
        tree.predict(np.array([[1, 1], [2.5, 1]]))


@pytest.mark.parametrize("dtype", [float, object])
def test_unexpected_nan_is_an_error(dtype):
    tree = TLUTreeClassifier().fit([[0.0], [8.0], [9.0]], ["low", "high", "high"])
    for predict in (tree.predict, tree.predict_proba, tree.model_.predict):
        with pytest.raises(InputError, match=r"row 2, column 'x0'.*missing"):
            predict(np.array([[0.0], [np.nan]], dtype=dtype))


@pytest.mark.parametrize("dtype", [float, object])
def test_clamped_rows_are_counted(dtype):
    tree = TLUTreeClassifier().fit([[0.0, 0.0], [9.0, 1.0]], ["low", "high"])
    with pytest.warns(UserWarning, match=r"2 of 3 rows .* clamped \(2 in 'x0', 1 in 'x1'\)"):
        assert tree.predict(np.array([[99, 5], [0, 0], [-1, 0]], dtype=dtype)).tolist() == ["high", "low", "low"]


def test_jit_traversal_is_exact_at_ties_and_clamps(monkeypatch):
    features = NumberFeature("a", 0, 9, integer=True), NumberFeature("b", 0, 9, missing=True)
    units = ThresholdUnit({Term(0): 0.1, Term(1): 0.2}, -0.3), ThresholdUnit({Term(0): 1, Term(1, "missing"): 2}, -9)
    tree = Tree((Branch(0, 1, 2), Branch(1, 3, 4), Leaf(0), Leaf(1), Leaf(2)))
    model = ModelDefinition(features, ("low", "high", "middle"), units, (tree,))
    rows = np.array([[1, 1], [3, 0], [1, np.nextafter(1, 2)], [300, 0], [8, np.nan], [-5, np.inf], [3, np.nan]] * 50)
    monkeypatch.setattr(evaluator, "MIN_JIT_VALUE_COUNT", 1)
    assert ModelEvaluator(model).classify_rows(rows).tolist() == [0, 0, 2, 2, 1, 2, 0] * 50


def test_jit_traversal_equals_exact_evaluator():
    frame = make_mixed_frame(500, 0)
    model = TLUTreeClassifier(method="cg", prune=False).fit(frame.drop(columns="kind"), frame["count"] % 5).model_
    random = np.random.default_rng(0)
    columns = random.normal(0, 2, 5000), random.integers(-5, 50, 5000), random.integers(4, size=5000)
    rows = np.column_stack([*columns, random.choice([np.nan, 50, 120, 180], 5000)])
    jit_evaluator = ModelEvaluator(model)
    assert (
        jit_evaluator.leaf_classes[jit_evaluator.find_leaves(rows)[0]] == ModelEvaluator(model).classify_rows(rows)
    ).all()


def test_max_luts_gives_model_with_probabilities():
    rows, labels = load_wine(return_X_y=True)
    tree = TLUTreeClassifier(max_luts=12).fit(rows, labels)
    assert tree.luts_ <= 12 and tree.score(rows, labels) > 0.85
    assert (tree.predict_proba(rows).argmax(axis=1) == tree.predict(rows)).all()
