"""Differential test: XGBoost and LightGBM models with random settings and data, by each import route."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

import tlc
from tests.helpers.imported_models import assert_same_scores, import_bytes
from tlc.support.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
SEEDS = range(30)
ROW_COUNT, TRAINING_ROW_COUNT = 400, 300
CATEGORY_LISTS = [
    pd.Index(["silt", "clay", "sand", "peat", "loam"]),
    pd.Index(["Genève", "東京", "Oslo", "São Paulo"]),
    pd.Index([5, 3, 1]),
    pd.Index(range(6)),
    pd.Index([-7, 0, 2**40, 12], dtype="int64"),
    *(pd.Index([2**bits - 1, 4, 2 ** (bits - 1), 9], dtype=f"uint{bits}") for bits in (8, 16, 32)),
]
FLOAT_CATEGORY_LISTS = [pd.Index([0.1, 2.5, 3e10, 1e-7], dtype=dtype) for dtype in ("float32", "float64")]
XGBOOST_SETTINGS = {
    "booster": ["dart"],
    "rate_drop": [0.1, 0.5],
    "one_drop": [1],
    "skip_drop": [0.5],
    "normalize_type": ["forest"],
    "sample_type": ["weighted"],
    "base_score": [1e-9, 0.2, 1 - 1e-7],
    "num_parallel_tree": [2],
    "tree_method": ["approx", "exact"],
    "multi_strategy": ["multi_output_tree"],
    "grow_policy": ["lossguide"],
    "gamma": [3],
    "max_bin": [4],
    "max_cat_to_onehot": [1, 100],
    "max_delta_step": [2],
    "subsample": [0.6],
    "colsample_bynode": [0.5],
    "reg_alpha": [1],
    "scale_pos_weight": [3],
    "missing": [0, -999, 1],
    "early_stopping_rounds": [1],
}
LIGHTGBM_SETTINGS = {
    "boosting_type": ["dart", "rf"],
    "xgboost_dart_mode": [True],
    "zero_as_missing": [True],
    "use_missing": [False],
    "sigmoid": [0.3, 2],
    "boost_from_average": [False],
    "class_weight": ["balanced"],
    "extra_trees": [True],
    "max_bin": [4],
    "max_cat_to_onehot": [1, 100],
    "path_smooth": [1],
    "reg_alpha": [1],
    "use_quantized_grad": [True],
    "early_stopping_round": [1],
    "num_iteration_predict": [1],
    "start_iteration_predict": [1],
    "pred_early_stop_margin": [0.1],
    "pred_early_stop": [False, False, True],
    "linear_tree": [False, False, True],
}


def pick_option(generator, options):
    return options[generator.integers(len(options))]


def draw_settings(generator, choices):
    return {name: pick_option(generator, values) for name, values in choices.items() if generator.random() < 0.2}


def draw_dataset(generator, category_lists):
    """Returns rows, labels that depend on every column, and the indices of the columns of integer category codes."""
    container = pick_option(generator, ["frame", "frame", "frame", "float64", "float32", "sparse"])
    kinds = ["real", "count", "flag", "sentinel", "code"] + ["category"] * 3 * (container == "frame")
    columns, code_columns, scores = {}, [], generator.normal(0, 0.3, ROW_COUNT)
    for index in range(generator.integers(2, 6)):
        kind, categories = pick_option(generator, kinds), pick_option(generator, category_lists)
        levels = generator.integers(2 if kind == "flag" else len(categories), size=ROW_COUNT)
        scores += generator.normal(size=len(categories))[levels]
        is_missing = generator.random(ROW_COUNT) < pick_option(generator, [0, 0.15])
        scores += is_missing * generator.normal()
        if kind == "category":
            values = pd.Categorical.from_codes(np.where(is_missing, -1, levels), categories, generator.random() < 0.3)
        elif kind == "real":
            values = (levels - generator.uniform(1, 2, ROW_COUNT)) * pick_option(generator, [1, 1e-20, 1e12])
        elif kind == "code":
            values = levels * pick_option(generator, [1, 1, 7, 7, 35_000])
            code_columns.append(index)
        else:
            values = np.where(levels == 1, -999, levels) if kind == "sentinel" else levels
        columns[f"c{index}"] = values if kind == "category" else np.where(is_missing, np.nan, values)
    class_count = pick_option(generator, [2, 2, 3, 4])
    labels = scores.argsort().argsort() * class_count // ROW_COUNT
    frame = pd.DataFrame(columns)
    if container == "sparse":
        return sparse.csr_matrix(frame.to_numpy()), labels, code_columns
    return frame if container == "frame" else frame.to_numpy(container), labels, code_columns


def compare_import(import_model, rows, labels, scores, accepted_refusals):
    """Returns whether the model was imported. `scores` are the source's raw scores."""
    try:
        model = import_model()
    except InputError as error:
        if not any(text in str(error) for text in accepted_refusals):
            raise
        return False
    if len(model.trees) > 1:  # the leaves of a single tree hold classes
        assert_same_scores(model, lambda _: scores, rows)
    ranked = np.sort(np.c_[np.zeros(len(scores)), scores] if scores.ndim == 1 else scores, axis=1)
    is_decided = ranked[:, -1] - ranked[:, -2] > model.origin.near_tie
    assert model.predict(rows)[is_decided].tolist() == labels[is_decided].tolist()
    return True


def compare_xgboost(seed):
    generator = np.random.default_rng(seed)
    rows, labels, code_columns = draw_dataset(generator, CATEGORY_LISTS)
    settings, is_frame = draw_settings(generator, XGBOOST_SETTINGS), isinstance(rows, pd.DataFrame)
    objectives = ["binary:logistic", "reg:logistic", "binary:hinge", "binary:logitraw"]
    objective = pick_option(generator, objectives if labels.max() == 1 else ["multi:softprob", "multi:softmax"])
    if not is_frame:
        is_small = [np.nanmax(sparse.csr_matrix(rows)[:, index].toarray()) < 100 for index in range(rows.shape[1])]
        settings["feature_types"] = ["c" if i in code_columns and small else "q" for i, small in enumerate(is_small)]
    fitted = xgboost.XGBClassifier(
        objective=objective, n_estimators=5, max_depth=3, learning_rate=0.9, min_child_weight=0, n_jobs=1,
        enable_categorical=True, random_state=seed, **settings,
    )  # fmt: skip
    training_rows, validation = rows[:TRAINING_ROW_COUNT], (rows[TRAINING_ROW_COUNT:], labels[TRAINING_ROW_COUNT:])
    try:
        fitted.fit(training_rows, labels[:TRAINING_ROW_COUNT], eval_set=[validation], verbose=False)
    except xgboost.core.XGBoostError, ValueError:  # XGBoost does not support this combination of settings
        return []
    booster, missing = fitted.get_booster(), settings.get("missing")
    threshold = 0.5 * (objective == "binary:logitraw")
    data = training_rows if sparse.issparse(rows) or generator.random() < 0.5 else None
    refusals = ["is also the code of a data frame's category"] if missing in (0, 1) else []
    scores = fitted.predict(rows, output_margin=True) - threshold
    results = [compare_import(lambda: tlc.from_estimator(fitted, data), rows, fitted.predict(rows), scores, refusals)]
    scores = booster.predict(xgboost.DMatrix(rows, missing=missing, enable_categorical=True), output_margin=True)
    scores -= threshold
    expected = (rows, scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1, scores, refusals)
    results.append(compare_import(lambda: tlc.from_estimator(booster, data, missing=missing), *expected))
    if sparse.issparse(rows):
        if missing:  # a file import takes one missing value
            return results
        missing = 0
    for content in (bytes(booster.save_raw(file_format)) for file_format in ("json", "ubj")):
        results.append(compare_import(lambda c=content: import_bytes(c, data, missing=missing), *expected))
    return results


def compare_lightgbm(seed):
    generator = np.random.default_rng(seed)
    rows, labels, code_columns = draw_dataset(generator, CATEGORY_LISTS + FLOAT_CATEGORY_LISTS)
    settings = draw_settings(generator, LIGHTGBM_SETTINGS)
    objectives = ["binary", "cross_entropy"] if labels.max() == 1 else ["multiclass", "multiclassova"]
    declared = code_columns
    if isinstance(rows, pd.DataFrame):
        pandas_columns = [i for i, dtype in enumerate(rows.dtypes) if dtype == "category" and generator.random() < 0.7]
        declared = pick_option(generator, ["auto", sorted(code_columns + pandas_columns)])
    fitted = lightgbm.LGBMClassifier(
        objective=pick_option(generator, objectives), n_estimators=5, num_leaves=6, learning_rate=0.9, subsample=0.8,
        subsample_freq=1, min_child_samples=5, min_data_per_group=5, n_jobs=1, verbose=-1, random_state=seed,
        **settings,
    )  # fmt: skip
    training_rows, validation = rows[:TRAINING_ROW_COUNT], (rows[TRAINING_ROW_COUNT:], labels[TRAINING_ROW_COUNT:])
    try:
        fitted.fit(training_rows, labels[:TRAINING_ROW_COUNT], eval_set=[validation], categorical_feature=declared)
    except lightgbm.basic.LightGBMError:  # LightGBM does not support this combination of settings
        return []
    booster, data = fitted.booster_, training_rows if generator.random() < 0.5 else None
    refusals = ["linear trees"] if settings.get("linear_tree") else []
    if data is None and booster.pandas_categorical:
        refusals.append("does not record which column")
    scores = booster.predict(rows, raw_score=True)
    if settings.get("boosting_type") == "rf":
        scores /= booster.best_iteration or booster.current_iteration()
    wrapper_refusals = refusals + ["'pred_early_stop'"] * settings.get("pred_early_stop", False)
    probabilities, content = booster.predict(rows), booster.model_to_string().encode()
    expected = (rows, probabilities.argmax(axis=1) if scores.ndim == 2 else (probabilities > 0.5) * 1, scores, refusals)
    return [
        compare_import(lambda: tlc.from_estimator(fitted, data), rows, fitted.predict(rows), scores, wrapper_refusals),
        compare_import(lambda: tlc.from_estimator(booster, data), *expected),
        compare_import(lambda: import_bytes(content, data), *expected),
    ]


@pytest.mark.parametrize("compare_library", [compare_xgboost, compare_lightgbm])
def test_random_models_match_their_source_or_are_refused_by_name(compare_library, subtests):
    imported_count = 0
    for seed in SEEDS:
        with subtests.test(seed=seed):
            results = compare_library(seed)
            imported_count += bool(results) and all(results)
    assert imported_count >= 0.6 * len(SEEDS)
