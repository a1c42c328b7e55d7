"""Random scikit-learn estimators, pipelines and settings, imported from the object and from each file format.

Set TLC_SEEDS to START:STOP to run other seeds.
"""

import io
import os
import pickle
from collections import Counter
from contextlib import suppress
from random import Random

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from skl2onnx import to_onnx
from sklearn import decomposition, ensemble, linear_model, model_selection, preprocessing, svm, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

import tlc
from tests.helpers.imported_models import import_bytes
from tests.helpers.onnx_models import make_onnx_predictor
from tlc.support.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]
SEEDS = range(*map(int, os.environ.get("TLC_SEEDS", "0:60").split(":")))
TRAINING_ROW_COUNT, ROW_COUNT = 150, 600
# Each names the setting or the operators that tlc does not represent.
ACCEPTED_REFUSALS = (
    "clip=True",
    "break_ties=True",
    "kernel 'rbf'",
    "init=DummyClassifier",
    "PCA's rounding errors",
    "its top two scores tie",
    "an ONNX graph of",
    "before an ONNX classifier",
)

GROWTH = {
    "max_depth": [None, None, 2, 5],
    "min_samples_leaf": [1, 1, 3],
    "max_features": [None, "sqrt"],
    "max_leaf_nodes": [None, None, 9],
}
CLASS_WEIGHT = {"class_weight": [None, None, "balanced"]}
TREE = GROWTH | CLASS_WEIGHT | {"criterion": ["gini", "entropy"], "ccp_alpha": [0.0, 0.0, 0.01]}
FOREST = TREE | {"n_estimators": [1, 2, 3, 6, 10, 20], "bootstrap": [True, False]}
LINEAR = CLASS_WEIGHT | {"fit_intercept": [True, False]}
SUPPORT_VECTORS = {"kernel": ["linear"] * 7 + ["rbf"], "break_ties": [False] * 4 + [True], "max_iter": [500]}
TREE_MODELS = {
    tree.DecisionTreeClassifier: TREE | {"splitter": ["best", "random"]},
    tree.ExtraTreeClassifier: TREE,
    ensemble.RandomForestClassifier: FOREST,
    ensemble.ExtraTreesClassifier: FOREST,
    ensemble.GradientBoostingClassifier: GROWTH
    | {
        "n_estimators": [1, 4],
        "learning_rate": [0.1, 1.0],
        "subsample": [1.0, 0.6],
        "n_iter_no_change": [None, 1],
        "init": [None, None, None, "zero", DummyClassifier(strategy="uniform"), DummyClassifier(strategy="stratified")],
    },
    ensemble.HistGradientBoostingClassifier: CLASS_WEIGHT
    | {
        "max_iter": [1, 4],
        "learning_rate": [0.3, 1.0],
        "min_samples_leaf": [2, 10],
        "max_bins": [16, 255],
        "early_stopping": [False, True],
        "scoring": ["loss", "accuracy"],
    },
}
LINEAR_MODELS = {
    linear_model.LogisticRegression: LINEAR | {"solver": ["lbfgs", "saga"], "max_iter": [20]},
    linear_model.LogisticRegressionCV: {"cv": [2], "max_iter": [5], "refit": [True, False]},
    linear_model.RidgeClassifier: LINEAR | {"alpha": [0.1, 10.0]},
    linear_model.RidgeClassifierCV: LINEAR | {"store_cv_results": [False, True]},
    linear_model.SGDClassifier: LINEAR | {"average": [False, True], "loss": ["hinge", "log_loss"]},
    linear_model.Perceptron: LINEAR | {"early_stopping": [False, True]},
    LinearDiscriminantAnalysis: {"solver": ["svd", "lsqr"], "store_covariance": [False, True]},
    svm.LinearSVC: LINEAR | {"multi_class": ["ovr", "crammer_singer"], "C": [0.01]},
    svm.SVC: SUPPORT_VECTORS | CLASS_WEIGHT,
    svm.NuSVC: SUPPORT_VECTORS | {"nu": [0.3]},
}
SCALERS = {
    preprocessing.StandardScaler: {"with_mean": [True, False], "with_std": [True, False]},
    preprocessing.RobustScaler: {"with_centering": [True, False], "unit_variance": [True, False]},
    preprocessing.MinMaxScaler: {"feature_range": [(0, 1), (-3, 5)], "clip": [False, False, True]},
    preprocessing.MaxAbsScaler: {"clip": [False, False, True]},
}
PROJECTION = {"n_components": [2, 3], "whiten": [False, True]}
PROJECTIONS = {decomposition.PCA: PROJECTION, decomposition.IncrementalPCA: PROJECTION}


def draw_estimator(random, choices):
    estimator_class = random.choice(list(choices))
    estimator = estimator_class(**{name: random.choice(values) for name, values in choices[estimator_class].items()})
    return estimator.set_params(random_state=0) if "random_state" in estimator.get_params() else estimator


def draw_dataset(random, has_missing, has_categories):
    generator = np.random.default_rng(random.getrandbits(32))
    normal = generator.normal(size=(ROW_COUNT, 4))
    codes = generator.integers(random.choice([3, 14]), size=ROW_COUNT)
    scores = normal @ generator.normal(size=4) + 2 * np.sin(codes * 2.0) + generator.normal(size=ROW_COUNT)
    class_count = random.choice([2, 2, 3, 4])
    names = random.choice([np.arange(4), np.array([-1, 5, 7, 30]), np.array(["a", "b", "c", "d"])])
    labels = names[scores.argsort().argsort() * class_count // ROW_COUNT]
    normal = normal * [random.choice([1e-3, 1, 1, 1e3]) for _ in range(4)] + random.choice([0, 0, 3])
    normal[:, 0] = np.round(normal[:, 0] / normal[:, 0].std() * 2)
    normal[:, 1] = np.round(normal[:, 1], 3)
    rows = np.insert(normal, 2, codes * 10 - 20, axis=1).astype(random.choice([float, float, np.float32]))
    if has_missing:
        rows[generator.random(rows.shape) < 0.1] = np.nan
    if random.random() < 0.5:
        return rows, labels
    frame = pd.DataFrame(rows, columns=list("vwxyz"))
    if has_categories and random.random() < 0.6:
        frame["x"] = frame["x"].map(lambda code: f"kind {code:g}", na_action="ignore").astype("category")
    return frame, labels


def draw_case(seed):
    """A fitted estimator, rows of which it has seen the first, and whether importing it requires rows."""
    random = Random(seed)
    is_linear = random.random() < 0.3
    estimator = draw_estimator(random, LINEAR_MODELS if is_linear else TREE_MODELS)
    has_categories = "categorical_features" in estimator.get_params() and random.random() < 0.4
    is_projected = not has_categories and random.random() < 0.15
    has_missing = estimator.__sklearn_tags__().input_tags.allow_nan and not is_projected and random.random() < 0.5
    rows, labels = draw_dataset(random, has_missing, has_categories)
    if has_categories:
        estimator.set_params(categorical_features=random.choice([[2], [2], [0, 2]]))
        if isinstance(estimator, ensemble.HistGradientBoostingClassifier):
            estimator.set_params(max_bins=255)
        if isinstance(estimator, tree.DecisionTreeClassifier | ensemble.RandomForestClassifier):
            labels = labels == labels[0]  # the best categorical split is defined for two classes only
    transformers = [
        draw_estimator(random, SCALERS) for _ in range(0 if has_categories else random.choice([0, 0, 1, 2]))
    ]
    transformers += [draw_estimator(random, PROJECTIONS)] * is_projected
    if transformers:
        estimator = make_pipeline(*transformers, estimator)
    if random.random() < 0.12:
        cv = random.choice([2, model_selection.ShuffleSplit(1, random_state=0)])
        estimator = model_selection.GridSearchCV(estimator, {}, cv=cv, scoring=random.choice([None, "f1_macro"]))
    return estimator.fit(rows[:TRAINING_ROW_COUNT], labels[:TRAINING_ROW_COUNT]), rows, is_linear or is_projected


def serialise_with_joblib(estimator):
    joblib.dump(estimator, buffer := io.BytesIO(), compress=1)
    return buffer.getvalue()


def compute_gaps(scores):
    return np.diff(np.sort(scores)[:, -2:])[:, 0]


def find_rounded_ties(estimator, rows):
    """The rows where the estimator's top two scores differ by floating-point rounding alone.

    An exact tie in a forest is not one of them. Boosting's scores are equal only by the chance of that rounding.
    """
    if hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(rows)
        return (np.abs(scores) if scores.ndim == 1 else compute_gaps(scores)) < 1e-14
    gaps = compute_gaps(estimator.predict_proba(rows))
    return (gaps > 0) & (gaps < 1e-14)


def find_impure_ties(estimator, rows):
    """The rows where a forest ties on a leaf with several classes, so that float32 rounding decides in ONNX Runtime."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    forest = estimator[-1] if hasattr(estimator, "steps") else estimator
    if not isinstance(forest, ensemble.RandomForestClassifier | ensemble.ExtraTreesClassifier):
        return find_rounded_ties(estimator, rows)
    gaps = compute_gaps(estimator.predict_proba(rows))
    features = np.asarray(estimator[:-1].transform(rows) if hasattr(estimator, "steps") else rows)
    return (gaps < 1e-14) & np.any([member.predict_proba(features).max(axis=1) < 1 for member in forest], axis=0)


def export_onnx(estimator, rows):
    """None where skl2onnx or ONNX Runtime does not take the estimator."""
    try:
        matrix = np.asarray(rows, dtype=np.float32)
        graph = to_onnx(estimator, matrix[:1])
        return graph, matrix, make_onnx_predictor(graph)(matrix)
    except Exception:
        return None


def find_probabilities(estimator, rows):
    """None for a linear model, whose import keeps no scores."""
    last_stage = getattr(estimator, "best_estimator_", estimator)
    while hasattr(last_stage, "steps"):
        last_stage = getattr(last_stage[-1], "best_estimator_", last_stage[-1])
    return estimator.predict_proba(rows) if type(last_stage) in TREE_MODELS else None


def compare_imports(seed):
    """Yields each format's name, with its outcome."""
    estimator, rows, requires_rows = draw_case(seed)
    # Without rows, an import follows float64 arithmetic in scalers.
    is_float32 = np.asarray(rows[:1]).dtype == np.float32
    data = rows if requires_rows or is_float32 or seed % 2 else None
    expected, is_tie = estimator.predict(rows), find_rounded_ties(estimator, rows)
    serialise = serialise_with_joblib if seed % 3 else pickle.dumps
    cases = {
        "object": (lambda: tlc.from_estimator(estimator, data), rows, expected, is_tie),
        "pickle": (lambda: import_bytes(serialise(estimator), data, trust_pickle=True), rows, expected, is_tie),
    }
    with suppress(RecursionError):  # skops cannot save an estimator that holds its own bound method
        archive = skops.io.dumps(estimator)
        cases["skops"] = (lambda: import_bytes(archive, data), rows, expected, is_tie)
    if "categorical_features=" not in estimator.__repr__(10**6) and (exported := export_onnx(estimator, rows)):
        graph, matrix, labels = exported
        source = graph.SerializeToString()
        is_tie = find_impure_ties(estimator, rows)
        cases["onnx"] = (
            lambda: import_bytes(source, None if data is None else matrix),
            matrix,
            labels,
            is_tie,
        )
    for name, (import_model, inputs, labels, is_tie) in cases.items():
        try:
            differs = (model := import_model()).predict(inputs) != labels
        except InputError as error:
            is_accepted = any(text in str(error) for text in ACCEPTED_REFUSALS)
            yield name, "refused" if is_accepted else f"seed {seed}, {estimator}: {error}"
            continue
        if name != "onnx" and (probabilities := find_probabilities(estimator, inputs)) is not None:
            differs |= (np.abs(model.predict_proba(inputs) - probabilities) > 1e-5).any(axis=1)
        wrong_count = np.sum(differs & ~is_tie)
        yield name, f"seed {seed}, {estimator}: {wrong_count} labels or scores differ" if wrong_count else "equal"


def test_random_estimators_import_with_equal_labels_or_are_refused_by_name():
    outcomes = Counter((name, " ".join(text.split())) for seed in SEEDS for name, text in compare_imports(seed))
    failures = [f"{name}: {outcome}" for name, outcome in outcomes if outcome not in ("equal", "refused")]
    print(sorted((*key, count) for key, count in outcomes.items() if key[1] in ("equal", "refused")))
    assert not failures, "\n".join(failures)
    for name in ("object", "pickle", "skops", "onnx"):
        assert outcomes[name, "equal"] > 2 * outcomes[name, "refused"]
        assert outcomes[name, "equal"] > len(SEEDS) / 4
