"""Linear classifiers and regressors, and support vector machines with a linear kernel."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from tlc.data.frames import to_dense_array
from tlc.importers.source import (
    InputContainer,
    Node,
    ObliqueSplit,
    SourceModel,
    UnsupportedModelError,
    add_linear_value,
    build_argmax_tree,
)
from tlc.importers.sources.field_table import FieldTable
from tlc.importers.sources.scikit_learn.fields import EARLY_STOPPING, read_metadata, register_estimator
from tlc.model.definition import Leaf
from tlc.support.errors import InputError

SUPPORT_VECTORS = FieldTable(
    "kernel break_ties support_ support_vectors_ dual_coef_ intercept_ _dual_coef_ _intercept_ _n_support",
    "C nu cache_size coef0 decision_function_shape degree gamma probability shrinking class_weight_ fit_status_ "
    "shape_fit_ _sparse _effective_probability _gamma _probA _probB _num_iter",
)
LINEAR = "coef_ intercept_"
PENALTY = "C alpha dual fit_intercept intercept_scaling l1_ratio penalty solver solver_"
CROSS_VALIDATION = "alphas cv scoring alpha_"
LEAST_SQUARES = FieldTable(
    LINEAR,
    f"{PENALTY} {CROSS_VALIDATION} copy_X positive rank_ singular_ precompute selection dual_gap_ eps n_alphas alphas_ "
    "mse_path_ l1_ratio_ gcv_mode store_cv_results cv_results_ best_score_ alpha_per_target _alphas",
)
GRADIENT_DESCENT = FieldTable(
    LINEAR,
    f"{PENALTY} {EARLY_STOPPING} average epsilon eta0 learning_rate loss power_t shuffle t_ _expanded_class_weight "
    "_loss_function_ _average_coef _average_intercept _standard_coef _standard_intercept",
)


@register_estimator(
    LinearSVC=FieldTable(LINEAR, f"{PENALTY} loss multi_class"),
    LogisticRegression=FieldTable(LINEAR, PENALTY),
    LogisticRegressionCV=FieldTable(
        LINEAR,
        f"{PENALTY} {CROSS_VALIDATION} Cs l1_ratios refit use_legacy_attributes alphas_ l1_ratio_ l1_ratios_ scores_ "
        "coefs_paths_ Cs_ C_ _Cs_ _C_",
    ),
    RidgeClassifier=FieldTable(f"{LINEAR} _label_binarizer", f"{PENALTY} copy_X positive"),
    RidgeClassifierCV=FieldTable(
        f"{LINEAR} _label_binarizer", f"{CROSS_VALIDATION} fit_intercept store_cv_results cv_results_ best_score_"
    ),
    Perceptron=GRADIENT_DESCENT,
    SGDClassifier=GRADIENT_DESCENT,
    LinearDiscriminantAnalysis=FieldTable(
        LINEAR,
        "covariance_estimator n_components priors shrinkage solver store_covariance covariance_ priors_ means_ xbar_ "
        "scalings_ explained_variance_ratio_ _max_components _n_features_out",
    ),
)
def _parse_linear(estimator: Any, _container: InputContainer) -> SourceModel:
    source, weights = read_metadata(estimator), _read_weights(estimator)
    tree = build_argmax_tree(weights, np.zeros(len(weights)) + estimator.intercept_)
    log_odds = getattr(estimator, "loss", "log_loss") == "log_loss" and hasattr(estimator, "predict_proba")
    return replace(source, trees=[tree], accepts_missing=False, log_odds=log_odds)


@register_estimator(
    LinearRegression=LEAST_SQUARES,
    Ridge=LEAST_SQUARES,
    RidgeCV=LEAST_SQUARES,
    Lasso=LEAST_SQUARES,
    LassoCV=LEAST_SQUARES,
    ElasticNet=LEAST_SQUARES,
    ElasticNetCV=LEAST_SQUARES,
    HuberRegressor=FieldTable(LINEAR, f"{PENALTY} epsilon scale_ outliers_"),
    LinearSVR=FieldTable(LINEAR, f"{PENALTY} epsilon loss"),
    SGDRegressor=GRADIENT_DESCENT,
)
def _parse_linear_regressor(estimator: Any, _container: InputContainer) -> SourceModel:
    source, weights = read_metadata(estimator), _read_weights(estimator)
    if len(weights) > 1:
        raise UnsupportedModelError(f"a multi-output {source.estimator}")
    return add_linear_value(source, weights[0], np.asarray(estimator.intercept_, dtype=float).item())


@register_estimator(SVC=SUPPORT_VECTORS, NuSVC=SUPPORT_VECTORS)
def _parse_one_versus_one(estimator: Any, _container: InputContainer) -> SourceModel:
    source = read_metadata(estimator)
    if estimator.kernel != "linear":
        raise UnsupportedModelError(f"{source.estimator} with the kernel {estimator.kernel!r}; expected 'linear'")
    is_binary = len(source.classes) == 2
    if estimator.break_ties and not is_binary:
        raise UnsupportedModelError(f"{source.estimator} with break_ties=True")
    _check_support_vectors(estimator, source)
    sign = -1 if is_binary else 1  # scikit-learn negates the hyperplane of a binary classifier
    class_pairs = combinations(range(len(source.classes)), 2)
    trees: list[list[Node]] = [
        [ObliqueSplit(sign * weights, sign * float(bias), 1, 2), Leaf(first), Leaf(second)]
        for weights, bias, (first, second) in zip(
            _read_weights(estimator), estimator.intercept_, class_pairs, strict=True
        )
    ]
    return replace(source, trees=trees, accepts_missing=False)


def _read_weights(estimator: Any) -> np.ndarray:
    return np.atleast_2d(to_dense_array(estimator.coef_)).astype(float)


def _check_support_vectors(estimator: Any, source: SourceModel) -> None:
    """libsvm indexes these arrays without bounds checks."""
    vector_count, class_count = int(np.abs(estimator._n_support).sum()), len(source.classes)
    expected_shapes = {
        "_n_support": (class_count,),
        "support_": (vector_count,),
        "support_vectors_": (vector_count, source.column_count),
        "_dual_coef_": (class_count - 1, vector_count),
        "_intercept_": (class_count * (class_count - 1) // 2,),
    }
    for name, expected in expected_shapes.items():
        if (actual := getattr(estimator, name).shape) != expected:
            raise InputError(f"{source.estimator}.{name} has shape {actual}, expected {expected}")
