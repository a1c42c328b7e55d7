"""The importers refuse what they have not classified, and compare a source object with its own `predict`."""

import inspect

import lightgbm
import numpy as np
import onnx
import pytest
import skops.io
import xgboost
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._base import LinearClassifierMixin
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

import tlc
from tests.helpers.imported_models import import_bytes, load_real_rows, make_category_rows
from tlc.importers.comparison_rows import generate_rows
from tlc.importers.convert import convert_source
from tlc.importers.files import parse_bytes
from tlc.importers.registry import parse_object
from tlc.importers.sources.field_table import FieldTable
from tlc.importers.sources.onnx.operators import MAX_OPSETS, ML_DOMAIN, OPERATORS
from tlc.importers.sources.scikit_learn import nodes as tree_nodes
from tlc.importers.sources.scikit_learn.fields import COMMON_FIELDS, FIELDS
from tlc.support.errors import InputError

REFUSED_ONNX_ATTRIBUTES = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), "axis broadcast"),  # broadcasting before opset 7
    "Constant": "sparse_value value_float value_floats value_int value_ints value_string value_strings",
}


def test_every_constructor_parameter_is_classified():
    classes = {f"sklearn.{name}": estimator_class for name, estimator_class in all_estimators()}
    unclassified = {
        name: set(inspect.signature(classes[name]).parameters) - fields.names for name, fields in FIELDS.items()
    }
    assert {name: parameters for name, parameters in unclassified.items() if parameters} == {}
    assert {name for name in classes if issubclass(classes[name], LinearClassifierMixin)} <= set(FIELDS)


def test_every_onnx_attribute_and_opset_is_classified():
    assert {"": onnx.defs.onnx_opset_version(), ML_DOMAIN: onnx.defs.onnx_ml_opset_version()} == MAX_OPSETS
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if schema.name in OPERATORS]
    for name, operator in OPERATORS.items():
        expected = {attribute for schema in schemas if schema.name == name for attribute in schema.attributes}
        assert operator.names == expected - set(REFUSED_ONNX_ATTRIBUTES.get(name, "").split()), name


def test_unknown_parameter_is_refused(monkeypatch):
    table = FieldTable("with_std mean_ scale_", "var_ n_samples_seen_").extend(COMMON_FIELDS)
    monkeypatch.setitem(FIELDS, "sklearn.StandardScaler", table)
    with pytest.raises(InputError, match="StandardScaler parameter 'with_mean'"):
        tlc.from_estimator(make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(*load_real_rows(2)))


def test_unknown_node_field_is_refused(monkeypatch):
    known_names = " ".join(tree_nodes.TREE_NODE.names - {"split_kind"})
    monkeypatch.setattr(tree_nodes, "TREE_NODE", FieldTable(known_names, ""))
    with pytest.raises(InputError, match="node field 'split_kind'"):
        tlc.from_estimator(DecisionTreeClassifier().fit(*load_real_rows(2)))


@pytest.mark.parametrize("name", ["threshold_", "_calibration", "predict_proba"])
def test_unknown_attribute_is_refused(name):
    forest = RandomForestClassifier(2).fit(*load_real_rows(2))
    forest.author = "a user's own annotation is accepted"
    tlc.from_estimator(forest)
    setattr(forest.estimators_[1], name, 0.7)
    with pytest.raises(InputError, match=f"DecisionTreeClassifier attribute '{name}'"):
        tlc.from_estimator(forest)


@pytest.mark.parametrize(
    ("base", "arguments"),
    [(LogisticRegression, []), (Pipeline, [[("tree", DecisionTreeClassifier())]]), (GridSearchCV, [SVC(), {}])],
)
def test_subclass_is_refused(base, arguments):
    rows, labels = load_real_rows(2)
    estimator = type("Custom", (base,), {})(*arguments).fit(rows / rows.std(axis=0), labels)
    with pytest.raises(InputError, match=f"Custom: it is a subclass of {base.__name__}"):
        tlc.from_estimator(estimator, rows)


@pytest.mark.parametrize(
    ("field", "value"),
    [("left_child", -(10**9)), ("right_child", -2), ("right_child", 10**6), ("left_child", 0), ("split_kind", 3)],
)
@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), GradientBoostingClassifier(n_estimators=1)], ids=str)
def test_skops_tree_with_invalid_node_is_refused(estimator, field, value):
    estimator.fit(*load_real_rows(2))
    tree = np.ravel(getattr(estimator, "estimators_", estimator))[0].tree_
    state = tree.__getstate__()
    nodes = state["nodes"].copy()
    nodes[field][0] = value
    tree.__setstate__(state | {"nodes": nodes})
    with pytest.raises(InputError, match=f"{field}={value}"):
        parse_bytes(skops.io.dumps(estimator))


@pytest.mark.parametrize(("field", "value"), [("left", 10**6), ("feature_idx", -1), ("bitset_idx", 99)])
def test_skops_histogram_tree_with_invalid_index_is_refused(field, value):
    estimator = HistGradientBoostingClassifier(max_iter=1).fit(*make_category_rows())
    estimator._predictors[0][0].nodes[field] = value
    with pytest.raises(InputError, match=f"{field}={value}"):
        parse_bytes(skops.io.dumps(estimator))


def test_skops_support_vectors_of_the_wrong_shape_are_refused():
    estimator = SVC(kernel="linear", C=0.001).fit(*load_real_rows(3))
    estimator._dual_coef_ = estimator._dual_coef_[:, :1]
    with pytest.raises(InputError, match="_dual_coef_ has shape"):
        parse_bytes(skops.io.dumps(estimator))


@pytest.mark.parametrize(
    ("search_class", "options"),
    [
        (GridSearchCV, {"cv": 2, "scoring": ["roc_auc", "f1"], "refit": "f1"}),
        (HalvingGridSearchCV, {"cv": KFold(2, shuffle=True, random_state=0), "random_state": 0}),
    ],
)
def test_search_imports_from_skops_file(search_class, options):
    rows, labels = load_real_rows(2)
    search = search_class(ExtraTreesClassifier(2, random_state=0), {"max_depth": [2, 3]}, **options).fit(rows, labels)
    assert (import_bytes(skops.io.dumps(search)).predict(rows) == search.predict(rows)).all()


@pytest.mark.filterwarnings("ignore:.* rows? had", "ignore:X does not have valid feature names")
@pytest.mark.parametrize("forest_class", [RandomForestClassifier, ExtraTreesClassifier])
def test_categorical_splits_route_missing_and_unknown_categories(forest_class):
    frame, labels = make_category_rows()
    forest = forest_class(3, categorical_features="from_dtype", random_state=0).fit(frame, labels == 1)
    frame["soil"] = frame["soil"].cat.add_categories("lava")
    frame.loc[:40, "soil"] = "lava"
    assert (tlc.from_estimator(forest).predict(frame) == forest.predict(frame)).all()


@pytest.mark.parametrize("class_count", [2, 3])
def test_forest_tie_gives_first_class(class_count):
    generator = np.random.default_rng(0)
    rows, labels = generator.normal(size=(4000, 3)), generator.integers(class_count, size=200)
    forest = ExtraTreesClassifier(4, min_samples_split=5, random_state=0).fit(rows[:200], labels)
    top_two = np.sort(forest.predict_proba(rows))[:, -2:]
    ties = rows[top_two[:, 0] == top_two[:, 1]]
    assert len(ties) > 50
    assert (tlc.from_estimator(forest).predict(ties) == forest.predict(ties)).all()


def test_frequent_ties_that_rounding_decides_are_refused():
    generator = np.random.default_rng(0)
    rows, labels = generator.normal(size=(600, 4)), np.arange(150) % 3
    estimator = GradientBoostingClassifier(n_estimators=4, max_depth=None, init="zero", random_state=0)
    with pytest.raises(InputError, match="its top two scores tie"):
        tlc.from_estimator(estimator.fit(rows[:150], labels), rows)


def test_generated_rows_reach_every_leaf_threshold_and_category():
    frame, labels = make_category_rows()
    estimator = DecisionTreeClassifier(categorical_features="from_dtype", random_state=0).fit(frame, labels == 1)
    source = parse_object(estimator)
    rows = generate_rows(convert_source(source).model, source)
    tree = estimator.tree_
    assert set(tree.apply(np.ascontiguousarray(rows, dtype=np.float32))) == set(np.flatnonzero(tree.feature < 0))
    assert np.isnan(rows).any(axis=0).all()
    assert set(range(40)) <= set(rows[:, 2])
    for threshold in tree.threshold[tree.feature == 0]:
        assert np.nanmin(np.abs(rows[:, 0] - threshold)) < 1e-6


@pytest.mark.parametrize("is_affected", [np.isnan, lambda codes: codes == 5], ids=["missing", "one category"])
@pytest.mark.parametrize(
    ("base", "options"),
    [(xgboost.XGBClassifier, {"enable_categorical": True}), (lightgbm.LGBMClassifier, {"verbose": -1})],
)
def test_overridden_predict_is_detected_without_data(base, options, is_affected, monkeypatch):
    estimator = base(n_estimators=2, n_jobs=1, **options).fit(*make_category_rows())
    tlc.from_estimator(estimator)
    predict = base.predict
    monkeypatch.setattr(base, "predict", lambda self, rows: (predict(self, rows) + is_affected(rows[:, 1])) % 3)
    with pytest.raises(InputError, match=r"would differ from \w+ on \d+ of [\d,]+ generated rows"):
        tlc.from_estimator(estimator)


def test_failing_predict_is_refused(monkeypatch):
    estimator = DecisionTreeClassifier().fit(*load_real_rows(2))
    monkeypatch.setattr(DecisionTreeClassifier, "predict", lambda self, rows: 1 / 0)
    with pytest.raises(InputError, match="raised ZeroDivisionError"):
        tlc.from_estimator(estimator)
