"""Scores and regression values of imported models, against the source library's own."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, svm, tree
from sklearn.decomposition import PCA
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tlc
from tests.helpers.imported_models import import_bytes, load_real_rows
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")
XGBOOST = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 8, "n_jobs": 1, "verbose": -1}
BAGGING = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}


def make_regression_rows():
    rows = load_real_rows(2)[0]
    return rows, np.abs(30 + 2 * rows[:, 0] + 5 * np.sin(rows[:, 1])) + 1


def assert_close_values(actual, expected):
    assert np.ptp(expected) > 0
    assert np.abs(actual - expected).max() <= 1e-5 * np.ptp(expected)


@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeRegressor(max_depth=4),
        ensemble.RandomForestRegressor(4, max_depth=4),
        ensemble.ExtraTreesRegressor(4, max_depth=4),
        ensemble.GradientBoostingRegressor(n_estimators=8, loss="huber"),
        ensemble.HistGradientBoostingRegressor(max_iter=4, loss="quantile", quantile=0.3),
        make_pipeline(PCA(3), ensemble.GradientBoostingRegressor(n_estimators=4)),
        linear_model.LinearRegression(),
        make_pipeline(StandardScaler(), linear_model.RidgeCV()),
        make_pipeline(StandardScaler(), PCA(3), linear_model.Lasso(0.1)),
        linear_model.ElasticNetCV(cv=2, alphas=3),
        linear_model.HuberRegressor(),
        make_pipeline(StandardScaler(), linear_model.SGDRegressor()),
        svm.LinearSVR(),
        xgboost.XGBRegressor(**XGBOOST),
        xgboost.XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.3, **XGBOOST),
        xgboost.XGBRegressor(objective="reg:pseudohubererror", huber_slope=9, **XGBOOST),
        xgboost.XGBRFRegressor(**XGBOOST),
        lightgbm.LGBMRegressor(**LIGHTGBM),
        lightgbm.LGBMRegressor(objective="l1", **LIGHTGBM),
        lightgbm.LGBMRegressor(**BAGGING, **LIGHTGBM),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_regressor_matches_source(estimator):
    rows, targets = make_regression_rows()
    model = tlc.from_estimator(estimator.fit(rows[:120], targets[:120]), rows)
    assert_close_values(model.predict(rows), estimator.predict(rows))
    assert np.abs(model.predict(rows) - estimator.predict(rows)).max() <= model.result.score_error


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(4, max_depth=4),
        ensemble.GradientBoostingRegressor(n_estimators=8),
        make_pipeline(StandardScaler(), linear_model.Ridge()),
    ],
)
def test_onnx_regressor_matches_runtime(estimator):
    rows, targets = make_regression_rows()
    rows = rows.astype(np.float32)
    content = to_onnx(estimator.fit(rows, targets), rows).SerializeToString()
    [expected] = onnxruntime.InferenceSession(content).run(None, {"X": rows})
    assert_close_values(import_bytes(content, rows).predict(rows), expected.ravel())


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (ensemble.HistGradientBoostingRegressor(max_iter=2, loss="poisson"), "poisson"),
        (xgboost.XGBRegressor(objective="reg:gamma", **XGBOOST), "reg:gamma"),
        (lightgbm.LGBMRegressor(objective="tweedie", **LIGHTGBM), "tweedie"),
        (lightgbm.LGBMRegressor(reg_sqrt=True, **LIGHTGBM), "reg_sqrt"),
    ],
)
def test_link_function_is_refused_by_name(estimator, name):
    with pytest.raises(InputError, match=f"{name}.*link function"):
        tlc.from_estimator(estimator.fit(*make_regression_rows()))


@pytest.mark.parametrize("seed", range(12))
def test_random_regressor_matches_source(seed):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(300, 4)) * 10.0 ** generator.integers(-3, 4, size=4)
    rows[:, 3] = generator.integers(-5, 40, size=300)
    targets = (np.sin(rows / rows.std(axis=0)).sum(axis=1) + generator.normal()) * 10.0 ** generator.integers(-2, 6)
    options = {"n_estimators": int(generator.integers(1, 12)), "max_depth": int(generator.integers(1, 6))}
    estimator = [
        ensemble.RandomForestRegressor(random_state=seed, **options),
        ensemble.GradientBoostingRegressor(random_state=seed, **options),
        xgboost.XGBRegressor(**XGBOOST | options),
        lightgbm.LGBMRegressor(**LIGHTGBM | options),
    ][seed % 4]
    if seed % 4 != 1:
        rows[generator.random(rows.shape) < 0.1] = np.nan
    pipeline = make_pipeline(*[StandardScaler()] * (seed % 3 == 0), estimator).fit(rows[:150], targets[:150])
    assert_close_values(tlc.from_estimator(pipeline).predict(rows), pipeline.predict(rows))


@pytest.mark.slow
@pytest.mark.parametrize("input_format", [None, "s24f8"])
@pytest.mark.parametrize("estimator", [linear_model.Ridge(), xgboost.XGBRegressor(**XGBOOST)], ids=["linear", "trees"])
def test_regressor_circuit_matches_source(estimator, input_format, tmp_path):
    rows, targets = make_regression_rows()
    rows = np.floor(rows * 256) / 256
    model = tlc.from_estimator(estimator.fit(rows, targets), rows, input_format=input_format)
    build = tlc.compile(model, output=tmp_path, pipeline=0)
    assert build.simulate(rows[:30], simulator="icarus").passed
    assert_close_values(build.predict(rows), estimator.predict(rows))


def test_regressor_dominated_by_its_rounding_is_refused():
    rows, targets = make_regression_rows()
    with pytest.raises(InputError, match="its own rounding errors reach"):
        tlc.from_estimator(xgboost.XGBRegressor(**XGBOOST).fit(rows, targets + 1e6), rows)


def test_overridden_scores_are_refused(monkeypatch):
    estimator = ensemble.RandomForestClassifier(3, random_state=0).fit(*load_real_rows(2))
    predict_proba = type(estimator).predict_proba
    monkeypatch.setattr(type(estimator), "predict_proba", lambda self, rows: predict_proba(self, rows) * 1.001)
    with pytest.raises(InputError, match="would differ from RandomForestClassifier"):
        tlc.from_estimator(estimator)


def test_regressor_file_reports_its_bound_and_missing_value(cli):
    rows, targets = make_regression_rows()
    rows[::3, 0], targets[::3] = -999, 60
    estimator = xgboost.XGBRegressor(missing=-999, **XGBOOST).fit(rows, targets)
    estimator.save_model("booster.json")
    pd.DataFrame(rows).add_prefix("c").assign(target=targets).to_csv("rows.csv", index=False)
    command = ("import", "booster.json", "--data", "rows.csv")
    assert "--missing -999" in cli(*command, status=2).err
    assert "Values: the source's, within " in cli(*command, "--missing=-999").out
    assert_close_values(tlc.load("model.json").predict("rows.csv"), estimator.predict(rows))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(max_depth=2),
        ensemble.RandomForestClassifier(1, max_depth=2),
        ensemble.RandomForestClassifier(5, max_depth=3),
        ensemble.GradientBoostingClassifier(n_estimators=1),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        ensemble.AdaBoostClassifier(n_estimators=7),
        ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(), n_estimators=7),
        xgboost.XGBClassifier(**XGBOOST),
        lightgbm.LGBMClassifier(sigmoid=0.6, **LIGHTGBM),
        lightgbm.LGBMClassifier(**BAGGING, **LIGHTGBM),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_probabilities_match_source(estimator, class_count):
    rows, labels = load_real_rows(class_count)
    model = tlc.from_estimator(estimator.fit(rows, labels), rows)
    assert_close_values(model.predict_proba(rows), estimator.predict_proba(rows))


def test_binary_onnx_forest_probabilities_match_source():
    rows, labels = load_real_rows(2)
    forest = ensemble.RandomForestClassifier(5, random_state=0).fit(rows, labels)
    model = import_bytes(to_onnx(forest, rows.astype(np.float32)).SerializeToString())
    assert_close_values(model.predict_proba(rows), forest.predict_proba(rows))


@pytest.mark.parametrize("options", [{}, {"contamination": 0.1, "max_features": 3}])
def test_isolation_forest_score_is_log_of_anomaly_score(options):
    rows = load_real_rows(2)[0]
    forest = ensemble.IsolationForest(n_estimators=5, random_state=0, **options).fit(rows)
    model = tlc.from_estimator(forest, rows)
    assert model.predict(rows).tolist() == forest.predict(rows).tolist()
    assert_close_values(2 ** (model.decision_function(rows) + model.result.score_offset), -forest.score_samples(rows))


@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(max_depth=2),
        ensemble.RandomForestClassifier(10, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=9, learning_rate=0.5, loss="exponential"),
        ensemble.AdaBoostClassifier(n_estimators=9),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
        make_pipeline(StandardScaler(), svm.SVC(kernel="linear")),
        xgboost.XGBClassifier(**XGBOOST),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_threshold_classifiers_match_source(estimator):
    rows, labels = load_real_rows(2)
    for wrapper in (
        FixedThresholdClassifier(estimator, threshold=0.3),
        FixedThresholdClassifier(estimator, threshold=0.7, pos_label=0),
        TunedThresholdClassifierCV(estimator, cv=0.5, random_state=0),
    ):
        wrapper.fit(rows[:120], labels[:120])
        assert tlc.from_estimator(wrapper, rows).predict(rows).tolist() == wrapper.predict(rows).tolist()


def test_data_labels_name_numbered_classes_or_stop_the_import(cli):
    rows, labels = load_real_rows(2)
    estimator = xgboost.XGBClassifier(**XGBOOST).fit(rows, labels)
    estimator.save_model("booster.json")
    command, names = ("import", "booster.json", "--data", "rows.csv"), np.array(["signal", "noise", "other"])

    def write_rows(indices):
        pd.DataFrame(rows).add_prefix("c").assign(label=names[indices]).to_csv("rows.csv", index=False)

    write_rows(labels)
    assert "0 is signal, 1 is noise" in cli(*command).err
    assert json.loads(Path("model.json").read_text())["classes"] == ["signal", "noise"]
    assert "the model's classes are" in cli(*command, "--classes", "a", "b", status=2).err
    write_rows(np.arange(len(rows)) % 2)
    assert "do not show which is which" in cli(*command, status=2).err
    write_rows(np.arange(len(rows)) % 3)
    assert "--classes" in cli(*command, status=2).err
