"""Imported XGBoost and LightGBM models, as objects and as files, against their own `predict`."""

import json
from functools import partial

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tlc
from tests.helpers.boosters import LIGHTGBM_ZERO_THRESHOLD, make_lightgbm, make_xgboost
from tests.helpers.imported_models import (
    FINITE_SPECIAL_VALUES,
    SPECIAL_VALUES,
    assert_same_labels,
    assert_same_scores,
    import_bytes,
    load_real_rows,
    make_category_rows,
)
from tlc.importers.convert import convert_source
from tlc.importers.files import parse_file
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.* rows? had", "ignore:X does not have valid feature names")
NEAR_ZERO_VALUES = (
    LIGHTGBM_ZERO_THRESHOLD,
    -LIGHTGBM_ZERO_THRESHOLD,
    np.nextafter(LIGHTGBM_ZERO_THRESHOLD, 1),
    np.nextafter(-LIGHTGBM_ZERO_THRESHOLD, -1),
    1e-300,
)


def check_xgboost(fitted, rows, directory, special_values=SPECIAL_VALUES, threshold=0):
    model = tlc.from_estimator(fitted)
    all_rows = assert_same_labels(model, fitted.predict, rows, directory / "build", special_values)
    assert_same_scores(model, lambda rows: fitted.predict(rows, output_margin=True) - threshold, all_rows)
    return model


def assert_saved_files_match(model, fitted, directory):
    for name in ("saved.json", "saved.ubj"):
        fitted.save_model(directory / name)
        saved = convert_source(parse_file(directory / name)).model
        assert (saved.features, saved.units, saved.trees) == (model.features, model.units, model.trees)
        assert saved.base_votes == model.base_votes


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (2, {}),
        (3, {}),
        (2, {"base_score": 0.999, "min_child_weight": 0, "max_delta_step": 4}),
        (3, {"base_score": 0.2, "objective": "multi:softmax"}),
        (2, {"objective": "binary:hinge"}),
        (2, {"objective": "binary:logitraw"}),
        (2, {"booster": "dart", "rate_drop": 0.5}),
        (3, {"num_parallel_tree": 2, "n_estimators": 2, "subsample": 0.7}),
        (3, {"multi_strategy": "multi_output_tree"}),
        (2, {"tree_method": "exact", "gamma": 4, "max_depth": 6}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_xgboost_matches_source(classes, options, tmp_path):
    rows, labels = load_real_rows(classes, has_missing=True)
    fitted = make_xgboost(**options).fit(rows, labels)
    model = check_xgboost(fitted, rows, tmp_path, threshold=0.5 * (options.get("objective") == "binary:logitraw"))
    assert {feature.encoding for feature in model.features} == {"float32"}
    assert_saved_files_match(model, fitted, tmp_path)


def test_xgboost_early_stopping_matches_source(tmp_path):
    rows, labels = load_real_rows(3)
    fitted = make_xgboost(n_estimators=30, early_stopping_rounds=3, learning_rate=1.5)
    fitted.fit(rows[::2], labels[::2], eval_set=[(rows[1::2], labels[1::2])], verbose=False)
    with pytest.warns(UserWarning, match="up to the best iteration"):
        model = check_xgboost(fitted, rows, tmp_path)
    assert_saved_files_match(model, fitted, tmp_path)
    booster = fitted.get_booster()
    with pytest.warns(UserWarning, match="kept all"):
        full_model = tlc.from_estimator(booster)
    assert len(full_model.trees) == len(model.trees) + 9
    assert_same_scores(full_model, lambda rows: booster.predict(xgboost.DMatrix(rows), output_margin=True), rows)


def test_xgboost_custom_missing_value_matches_source(tmp_path):
    rows, labels = load_real_rows(2)
    check_xgboost(make_xgboost(missing=0).fit(rows, labels), rows, tmp_path)


@pytest.mark.parametrize("one_hot", [1, 100])
@pytest.mark.parametrize("is_frame", [True, False])
@pytest.mark.slow
def test_xgboost_sends_listed_categories_right(is_frame, one_hot, tmp_path):
    frame, labels = make_category_rows()
    rows = (
        frame
        if is_frame
        else np.c_[frame["depth"], frame["soil"].cat.codes.replace(-1, np.nan), frame["zone"].cat.codes]
    )
    types = {} if is_frame else {"feature_types": ["q", "c", "c"]}
    fitted = make_xgboost(enable_categorical=True, max_cat_to_onehot=one_hot, **types).fit(rows, labels)
    if not is_frame:
        rows[:20, 2], rows[20:40, 1] = 99, -1
    assert_saved_files_match(check_xgboost(fitted, rows, tmp_path), fitted, tmp_path)


def test_xgboost_scalar_base_score_imports():
    rows, labels = load_real_rows(3)
    fitted = make_xgboost(base_score=0.5).fit(rows, labels)
    document = json.loads(fitted.get_booster().save_raw("json"))
    document["learner"]["learner_model_param"]["base_score"] = "5E-1"
    model = import_bytes(json.dumps(document).encode())
    assert_same_scores(model, partial(fitted.predict, output_margin=True), rows)


def check_lightgbm(fitted, rows, directory):
    model = tlc.from_estimator(fitted)
    all_rows = assert_same_labels(model, fitted.predict, rows, directory / "build", SPECIAL_VALUES + NEAR_ZERO_VALUES)
    rounds = fitted.n_estimators if fitted.boosting_type == "rf" else 1
    assert_same_scores(model, lambda rows: fitted.predict(rows, raw_score=True) / rounds, all_rows)
    fitted.booster_.save_model(directory / "saved.txt")
    assert convert_source(parse_file(directory / "saved.txt")).model.trees == model.trees
    return model


@pytest.mark.parametrize(
    ("classes", "has_missing", "options"),
    [
        (2, True, {}),
        (3, True, {}),
        (2, False, {}),
        (2, True, {"use_missing": False}),
        (2, True, {"zero_as_missing": True}),
        (3, False, {"zero_as_missing": True}),
        (3, True, {"objective": "multiclassova"}),
        (2, True, {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        (3, True, {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_lightgbm_matches_source(classes, has_missing, options, tmp_path):
    rows, labels = load_real_rows(classes, has_missing)
    model = check_lightgbm(make_lightgbm(**options).fit(rows, np.array(["low", "mid", "top"])[labels]), rows, tmp_path)
    assert {feature.encoding for feature in model.features} == {"float64"}


def test_lightgbm_splits_on_both_sides_of_zero(tmp_path):
    rows = np.repeat([[-1.0], [0], [1]], 20, axis=0)
    check_lightgbm(make_lightgbm().fit(rows, rows[:, 0] == 0), rows, tmp_path)


def test_lightgbm_stops_at_the_best_iteration(tmp_path):
    rows, labels = load_real_rows(2)
    fitted = make_lightgbm(n_estimators=30, learning_rate=1, early_stopping_round=3)
    fitted.fit(rows[::2], labels[::2], eval_set=[(rows[1::2], labels[1::2])])
    assert len(check_lightgbm(fitted, rows, tmp_path).trees) == fitted.best_iteration_ < 30


@pytest.mark.parametrize("is_frame", [True, False])
def test_lightgbm_sends_listed_categories_left(is_frame, tmp_path):
    frame, labels = make_category_rows()
    rows = (
        frame
        if is_frame
        else np.c_[frame["depth"], frame["soil"].cat.codes.replace(-1, np.nan), frame["zone"].cat.codes]
    )
    fitted = make_lightgbm(min_data_per_group=5, cat_smooth=1).fit(
        rows, labels, categorical_feature="auto" if is_frame else [1, 2]
    )
    if is_frame:
        rows["soil"] = rows["soil"].cat.add_categories("lava")
        rows.loc[:40, "soil"] = "lava"
    else:
        rows[:20, 2], rows[20:40, 1] = 99, -1
    check_lightgbm(fitted, rows, tmp_path)


@pytest.mark.parametrize(
    "classifier", [make_xgboost(), make_lightgbm(zero_as_missing=True)], ids=["xgboost", "lightgbm"]
)
def test_booster_after_scaler_matches_source(classifier, tmp_path):
    rows, labels = load_real_rows(2, has_missing=True)
    fitted = make_pipeline(StandardScaler(), classifier).fit(rows, labels)
    assert_same_labels(tlc.from_estimator(fitted), fitted.predict, rows, tmp_path, (np.nan, *FINITE_SPECIAL_VALUES))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (xgboost.XGBRegressor(n_estimators=1, objective="count:poisson"), "count:poisson"),
        (xgboost.XGBClassifier(n_estimators=1, booster="gblinear"), "booster 'gblinear'"),
        (lightgbm.LGBMRegressor(n_estimators=1, verbose=-1, objective="poisson"), "poisson"),
        (make_lightgbm(linear_tree=True), "linear trees"),
    ],
)
def test_unsupported_booster_is_refused(estimator, message):
    with pytest.raises(InputError, match=message):
        tlc.from_estimator(estimator.fit(*load_real_rows(2)))
