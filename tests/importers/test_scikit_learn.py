"""Imported scikit-learn models against their own `predict`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostRegressor,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import tlc
from tests.helpers.imported_models import (
    FINITE_SPECIAL_VALUES,
    assert_same_labels,
    assert_same_scores,
    load_real_rows,
    make_category_rows,
    simulate_labels,
)
from tlc.model.scores import NormalisedScores
from tlc.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.* rows? had")
NON_INFINITE_SPECIAL_VALUES = (np.nan, *FINITE_SPECIAL_VALUES)


@pytest.mark.parametrize("classes", [2, 3])
def test_decision_tree_matches_source(classes, tmp_path):
    rows, labels = load_real_rows(classes, has_missing=True)
    fitted = DecisionTreeClassifier(random_state=0).fit(rows, np.array(["low", "mid", "top"])[labels])
    model = tlc.from_estimator(fitted)
    assert {feature.encoding for feature in model.features} == {"float32"}
    assert model.origin.near_tie == 0
    assert_same_labels(model, fitted.predict, rows, tmp_path, NON_INFINITE_SPECIAL_VALUES)


def test_missing_value_split_matches_source(tmp_path):
    rows = np.array([[np.nan], [np.nan], [1.0], [2.0], [3e38], [-3e38]])
    fitted = DecisionTreeClassifier().fit(rows, [7, 7, 3, 3, 3, 3])
    assert fitted.tree_.threshold[0] == np.inf
    assert_same_labels(tlc.from_estimator(fitted), fitted.predict, rows, tmp_path, NON_INFINITE_SPECIAL_VALUES)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_forest_averages_class_fractions(kind, classes, tmp_path):
    rows, labels = load_real_rows(classes, has_missing=True)
    fitted = kind(5, max_depth=3, random_state=0).fit(rows, labels)
    model = tlc.from_estimator(fitted)
    all_rows = assert_same_labels(
        model, fitted.predict, rows, tmp_path, NON_INFINITE_SPECIAL_VALUES, fitted.predict_proba
    )
    assert_same_scores(model, fitted.predict_proba, all_rows)
    vote_counts = np.sum([np.eye(classes)[tree.predict(rows).astype(int)] for tree in fitted.estimators_], axis=0)
    assert (vote_counts.argmax(axis=1) != fitted.predict(rows)).any()


@pytest.mark.parametrize("classes", [2, 3])
def test_deep_forest_tie_gives_first_class(classes, tmp_path):
    rows, labels = load_real_rows(classes)
    fitted = ExtraTreesClassifier(2, random_state=0).fit(rows[::2], labels[::2])
    assert (fitted.predict_proba(rows).max(axis=1) == 0.5).sum() > 10
    assert_same_labels(tlc.from_estimator(fitted), fitted.predict, rows, tmp_path, NON_INFINITE_SPECIAL_VALUES)


@pytest.mark.parametrize(
    ("classes", "options"), [(2, {}), (3, {}), (2, {"init": "zero"}), (2, {"loss": "exponential"})]
)
def test_gradient_boosting_matches_source(classes, options, tmp_path):
    rows, labels = load_real_rows(classes)
    fitted = GradientBoostingClassifier(n_estimators=4, learning_rate=0.4, random_state=0, **options).fit(rows, labels)
    model = tlc.from_estimator(fitted)
    assert_same_scores(
        model,
        fitted.decision_function,
        assert_same_labels(model, fitted.predict, rows, tmp_path, FINITE_SPECIAL_VALUES),
    )
    with pytest.raises(InputError, match="the value is missing"):
        model.predict(np.full((1, 6), np.nan))


@pytest.mark.parametrize(
    ("fitted", "at_zero"),
    [
        (GradientBoostingClassifier(n_estimators=2, init="zero"), 1),
        (HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=1), 0),
    ],
)
def test_zero_score_tie_matches_source(fitted, at_zero, tmp_path):
    rows = np.array([[0.0], [0], [1], [1], [2], [2]])
    fitted.fit(rows, [0, 0, 0, 1, 1, 1])
    assert (fitted.decision_function(rows)[2], fitted.predict(rows)[2]) == (0, at_zero)
    assert_same_labels(tlc.from_estimator(fitted), fitted.predict, rows, tmp_path, FINITE_SPECIAL_VALUES)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.slow
def test_histogram_boosting_compares_in_float64(classes, tmp_path):
    rows, labels = load_real_rows(classes, has_missing=True)
    fitted = HistGradientBoostingClassifier(max_iter=4, learning_rate=0.4, min_samples_leaf=8).fit(rows, labels)
    model = tlc.from_estimator(fitted)
    assert {feature.encoding for feature in model.features} == {"float64"}
    assert_same_scores(model, fitted.decision_function, assert_same_labels(model, fitted.predict, rows, tmp_path))


def test_histogram_boosting_categories_match_source(tmp_path):
    frame, labels = make_category_rows()
    fitted = HistGradientBoostingClassifier(max_iter=4, learning_rate=0.5, min_samples_leaf=5).fit(frame, labels)
    frame["soil"] = frame["soil"].cat.add_categories("lava")
    frame.loc[:40, "soil"] = "lava"
    model = tlc.from_estimator(fitted)
    assert_same_scores(model, fitted.decision_function, assert_same_labels(model, fitted.predict, frame, tmp_path))


@pytest.mark.parametrize(
    "scalers",
    [
        [StandardScaler()],
        [StandardScaler(with_mean=False)],
        [MinMaxScaler((-3, 5), clip=True)],
        [MaxAbsScaler()],
        [RobustScaler(), "passthrough", MinMaxScaler()],
    ],
)
@pytest.mark.parametrize(
    "classifier", [DecisionTreeClassifier(random_state=0), HistGradientBoostingClassifier(max_iter=9)]
)
@pytest.mark.slow
def test_scaler_before_trees_is_exact(scalers, classifier, tmp_path):
    rows, labels = load_real_rows(3, has_missing=True)
    fitted = make_pipeline(*scalers, classifier).fit(rows + 1000, labels)
    model = tlc.from_estimator(fitted)
    assert {feature.encoding for feature in model.features} == {"float64"}
    assert_same_labels(model, fitted.predict, rows + 1000, tmp_path, NON_INFINITE_SPECIAL_VALUES)


def test_search_imports_best_estimator_with_feature_names(tmp_path):
    rows, labels = load_real_rows(2)
    frame = pd.DataFrame(rows, columns=list("uvwxyz"))
    search = GridSearchCV(make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0)), {}, cv=2)
    model = tlc.from_estimator(search.fit(frame, labels == 1))
    assert model.predict(frame[list("zyxwvu")]).tolist() == search.predict(frame).tolist()


@pytest.mark.parametrize("transformers", [[], [StandardScaler()]])
@pytest.mark.parametrize("keyword", ["data", "ranges"])
def test_integer_ranges_include_every_threshold(keyword, transformers, tmp_path):
    rows, labels = load_digits(n_class=3, return_X_y=True)
    rows = rows[:, 18:30] - 3
    fitted = make_pipeline(*transformers, ExtraTreesClassifier(3, max_depth=5, random_state=0)).fit(rows, labels)
    narrow = {"data": np.clip(rows, 2, 4)} if keyword == "data" else {"ranges": (2, 4)}
    model = tlc.from_estimator(fitted, **narrow)
    assert all(feature.integer for feature in model.features)
    wide_rows = np.vstack([rows, np.random.default_rng(0).integers(-30, 40, (500, 12))]).astype(float)
    assert_same_labels(model, fitted.predict, wide_rows, tmp_path)


def test_large_integers_are_cast_to_float32(tmp_path):
    rows = 2.0**26 + np.arange(64)[:, None]
    fitted = DecisionTreeClassifier().fit(rows[::8], np.arange(8) % 2)
    model = tlc.from_estimator(fitted, rows)
    assert model.features[0].integer
    assert_same_labels(model, fitted.predict, rows, tmp_path)


@pytest.mark.parametrize("integer", [False, True])
def test_input_bits_report_disagreement(integer, tmp_path):
    rows, labels = load_real_rows(2, has_missing=True)
    rows = np.round(rows * 1000) if integer else rows
    fitted = RandomForestClassifier(4, max_depth=4, random_state=0).fit(rows, labels)
    model, disagreements = tlc.from_estimator(fitted, rows), []
    for bits in (1, 2, 14):
        hardware, build = simulate_labels(model, rows, tmp_path, input_bits=bits, data=rows)
        assert max(field["bits"] for field in build.manifest.inputs) == bits + 1
        assert not build.manifest.fidelity.exact
        disagreements.append(np.mean(hardware != fitted.predict(rows)))
        assert build.manifest.fidelity.disagreement == pytest.approx(disagreements[-1], rel=1e-3)
    assert disagreements[1] > disagreements[2] == 0


@pytest.mark.parametrize("classes", [2, 3])
def test_score_bits_report_disagreement(classes, tmp_path):
    rows, labels = load_real_rows(classes)
    fitted = GradientBoostingClassifier(n_estimators=6, max_depth=2, random_state=0).fit(rows, labels)
    model, disagreements = tlc.from_estimator(fitted), []
    for bits in (4, 14):
        hardware, build = simulate_labels(model, rows, tmp_path, score_bits=bits, data=rows)
        assert bits - 1 <= NormalisedScores.from_model(build.model).bits <= bits
        disagreements.append(np.mean(hardware != fitted.predict(rows)))
        assert build.manifest.fidelity.disagreement == pytest.approx(disagreements[-1], rel=1e-3)
    assert disagreements[0] > disagreements[1] == 0


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "stages",
    [
        [StandardScaler(), LogisticRegression()],
        [MinMaxScaler(), PCA(4, whiten=True), LinearSVC()],
        [RobustScaler(), SGDClassifier(random_state=0)],
        [RidgeClassifier(fit_intercept=False)],
        [LinearDiscriminantAnalysis()],
        [StandardScaler(), SVC(kernel="linear")],
        [StandardScaler(), PCA(3), DecisionTreeClassifier(max_depth=3, random_state=0)],
        [PCA(3), GradientBoostingClassifier(n_estimators=3, learning_rate=0.5, max_depth=2, random_state=0)],
    ],
    ids=lambda stages: "-".join(type(stage).__name__ for stage in stages),
)
@pytest.mark.slow
def test_oblique_models_meet_disagreement_bound(stages, classes, tmp_path):
    rows, labels = load_real_rows(classes)
    fitted = make_pipeline(*stages).fit(rows, labels)
    with pytest.raises(InputError, match="give `data` or `ranges`"):
        tlc.from_estimator(fitted)
    model = tlc.from_estimator(fitted, rows)
    unseen = np.repeat(rows, 30, axis=0) + np.random.default_rng(0).normal(0, 0.2, (30 * len(rows), 6)) * rows.std(
        axis=0
    )
    unseen = np.where([feature.integer for feature in model.features], unseen.round(), unseen)
    assert model.predict(unseen).tolist() == fitted.predict(unseen).tolist()
    hardware, build = simulate_labels(model, unseen[::20], tmp_path)
    assert hardware.tolist() == build.model.predict(unseen[::20]).tolist()
    assert np.mean(build.model.predict(unseen) != fitted.predict(unseen)) <= 0.005


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (AdaBoostRegressor(n_estimators=2), "AdaBoostRegressor"),
        (SVC(), "SVC with the kernel 'rbf'"),
        (KNeighborsClassifier(), "KNeighborsClassifier"),
        (make_pipeline(Normalizer(), DecisionTreeClassifier()), "Normalizer"),
        (make_pipeline(MinMaxScaler(clip=True), LogisticRegression()), "clip=True"),
        (GradientBoostingClassifier(n_estimators=1, init=DecisionTreeClassifier()), "init=DecisionTree"),
    ],
)
def test_unsupported_estimator_is_refused(estimator, message):
    rows, labels = load_real_rows(2)
    with pytest.raises(InputError, match=message):
        tlc.from_estimator(estimator.fit(rows, labels), rows)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, RidgeClassifier])
def test_multilabel_and_unfitted_estimators_are_refused(kind):
    rows, labels = load_real_rows(2)
    with pytest.raises(InputError, match="not fitted"):
        tlc.from_estimator(kind())
    with pytest.raises(InputError, match="multilabel"):
        tlc.from_estimator(kind().fit(rows, np.c_[labels, 1 - labels]), rows)
