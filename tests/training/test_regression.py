import json

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import tlc
from tlc import TLUTreeRegressor
from tlc.api.arguments import TrainArguments
from tlc.api.datasets import load_dataset
from tlc.data.input_words import assign_word_codes
from tlc.training.accuracy import evaluate_regressor
from tlc.training.weighted_sum import WeightedSumSearch

pytestmark = pytest.mark.filterwarnings("ignore:.* rows had a value outside")


def make_frame(row_count, seed, is_linear=False):
    """Byte-wide columns, and a target with noise of standard deviation 0.05."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(256, size=(row_count, 4)), columns=list("abcd"))
    a, b, c, _ = (frame.to_numpy() / 128 - 1).T
    signal = 3 * a - 2 * b + c if is_linear else np.sin(3 * a) + b * c
    return frame.assign(y=100 + signal + random.normal(0, 0.05, row_count))


def compute_r2(values, targets):
    return 1 - np.mean((values - targets) ** 2) / np.var(targets)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the model is constant")
@parametrize_with_checks([TLUTreeRegressor()])
def test_regressor_passes_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check skips itself
    check(estimator)


def test_tree_reports_honest_metrics_and_equals_its_circuit(cli):
    make_frame(3000, 0).to_csv("train.csv", index=False)
    test = make_frame(1000, 1)
    result = json.loads(cli("train", "train.csv", "--task", "regression", "--output-format", "u12f5", "--json").out)
    values = tlc.load("model.json").predict(test)
    assert compute_r2(values, test.y) == pytest.approx(result["validation_metrics"]["r2"], abs=0.05)
    assert compute_r2(values, test.y) > 0.88
    build = tlc.compile("model.json", "c")
    assert (build.manifest.output.bits, build.manifest.output.step, build.result.exact) == (12, 1 / 32, True)
    assert (build.predict(test) == values).all()


def test_tree_splits_on_categories_and_missing_values():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"site": random.choice(["n", "e", "s", "w", None], 600), "level": random.normal(size=600)})
    frame.loc[::3, "level"] = np.nan
    targets = 8.0 * frame.site.isin(["n", "s"]) + 4 * frame.site.isna() + 2 * frame.level.isna()
    regressor = TLUTreeRegressor().fit(frame, targets)
    assert (regressor.predict(frame) == targets).all()
    assert regressor.n_units_ == 5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", "regression", "--method", "cg"], "--method applies to classification trees"),
        (["--task", "regression", "--class-weight", "balanced"], "cannot be combined with --task regression"),
        (["--task", "regression", "--output-format", "s8f4"], "give a wider --output-format"),
        (["--task", "regression", "--label", "name"], "row 1 (line 2), column 'name': a regression target must be"),
        (["--label", "name", "--output-format", "u8"], "--output-format needs --task regression"),
        ([], "predict it with --task regression"),
    ],
)
def test_invalid_training_options_are_refused(cli, flags, message):
    frame = make_frame(100, 0)
    frame.insert(0, "name", ["p", "q"] * 50)
    frame.to_csv("train.csv", index=False)
    assert message in cli("train", "train.csv", *flags, status=2).err


@pytest.mark.slow
def test_lut_network_fits_budget_with_output_format(tmp_path):
    options = {"max_luts": 40, "effort": 0.3, "output_format": "u10f3"}
    model, test = tlc.train(make_frame(1500, 0), task="regression", **options), make_frame(1000, 1)
    assert model.tables
    assert compute_r2(model.predict(test), test.y) > 0.92
    build = tlc.compile(model, output=tmp_path, pipeline=0)
    assert build.synthesise(area_only=True).luts <= 40
    assert build.simulate(test).metrics.r2 == pytest.approx(compute_r2(model.predict(test), test.y))


@pytest.mark.slow
def test_explore_selects_weighted_sum_for_linear_target(cli):
    make_frame(600, 0, is_linear=True).to_csv("train.csv", index=False)
    output = cli("explore", "train.csv", "--task", "regression", "--budgets", 40, "--effort", 0.1, "--json").out
    [point], test = json.loads(output)["points"], make_frame(1000, 1, is_linear=True)
    model = tlc.load("front/luts-40.json")
    assert not model.tables
    assert point["luts"] <= 40
    assert point["rmse"] < 0.07
    assert compute_r2(model.predict(test), test.y) > 0.998


@pytest.mark.parametrize("output_format", [None, "s16f8"])
def test_weighted_sum_recovers_integer_weights(output_format):
    frame = make_frame(300, 0).eval("y = (6 * a - 4 * b + 14 * c + 10) / 64")
    dataset = assign_word_codes(load_dataset(TrainArguments(frame, task="regression")))
    search = WeightedSumSearch(dataset, output_format)
    assert evaluate_regressor(search.fit(100), dataset).rmse < 1e-6
    assert {term.feature for term in search.fit(100).units[0].weights} == {0, 1, 2}
    assert 0.9 < evaluate_regressor(search.fit(8), dataset).r2 < 1
    assert not search.fit(-1).weight_count


@pytest.mark.slow
def test_constant_target_gives_constant_circuit(tmp_path):
    frame = make_frame(50, 0).assign(y=2.5)
    for options in ({}, {"max_luts": 4}):
        build = tlc.compile(tlc.train(frame, task="regression", **options), "c", tmp_path)
        assert set(build.predict(frame)) == {2.5}
        assert build.simulate().passed


def test_constant_model_for_varying_targets_fails(cli):
    frame = make_frame(200, 0)
    frame.loc[5, "y"] = -9999
    frame.to_csv("rows.csv", index=False)
    assert "run from -9999 to" in cli("train", "rows.csv", "--task", "regression", status=1).err
    with pytest.warns(ConvergenceWarning, match="the model is constant"):
        TLUTreeRegressor().fit(frame.drop(columns="y"), frame.y)
