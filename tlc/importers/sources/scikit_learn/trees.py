"""Decision trees, forests, isolation forests, AdaBoost and both kinds of gradient boosting."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from tlc.importers.preprocessing import CAST_FLOAT32
from tlc.importers.registry import get_type_name
from tlc.importers.source import (
    ANOMALY_CLASSES,
    InputContainer,
    NumericSplit,
    ScoreLeaf,
    SourceModel,
    UnsupportedModelError,
    estimate_path_length,
    format_categories,
)
from tlc.importers.sources.field_table import FieldTable
from tlc.importers.sources.scikit_learn import fields
from tlc.importers.sources.scikit_learn.nodes import read_histogram_nodes, read_node_values, read_tree_nodes
from tlc.model.definition import Leaf
from tlc.support.errors import InputError

GROWTH = (
    "ccp_alpha criterion max_depth max_features max_leaf_nodes min_impurity_decrease min_samples_leaf "
    "min_samples_split min_weight_fraction_leaf monotonic_cst max_features_ n_classes_"
)
CATEGORIES = "categorical_features is_categorical_ _categorical_encoder _categorical_counts _preprocessor"
TREE = FieldTable(f"tree_ n_outputs_ {CATEGORIES}", f"{GROWTH} splitter")
FOREST = FieldTable(
    f"estimators_ n_outputs_ {CATEGORIES}",
    f"{GROWTH} n_estimators bootstrap max_samples oob_score oob_score_ oob_decision_function_ oob_prediction_ "
    "estimator_ _n_samples _n_samples_bootstrap _sample_weight",
)
BOOSTING = FieldTable(
    "estimators_ learning_rate init init_ loss _loss n_trees_per_iteration_",
    f"{GROWTH} {fields.EARLY_STOPPING} n_estimators n_estimators_ subsample train_score_ oob_improvement_ oob_score_ "
    "oob_scores_ alpha _rng",
)
HISTOGRAM_BOOSTING = FieldTable(
    "_predictors _baseline_prediction n_trees_per_iteration_ categorical_features is_categorical_ _preprocessor "
    "_bin_mapper",
    f"{GROWTH} {fields.EARLY_STOPPING} interaction_cst l2_regularization learning_rate loss max_bins scoring "
    "do_early_stopping_ train_score_ validation_score_ _is_categorical_remapped _label_encoder _random_seed _loss "
    "_feature_subsample_rng _n_features _use_validation_data _scorer _fitted_with_sw quantile",
)
CLASSIFIER_TREE_TYPES = ["sklearn.DecisionTreeClassifier", "sklearn.ExtraTreeClassifier"]
REGRESSOR_TREE_TYPES = ["sklearn.DecisionTreeRegressor", "sklearn.ExtraTreeRegressor"]
DUMMY = FieldTable(
    "strategy constant constant_ _strategy class_prior_", "quantile n_classes_ n_outputs_ sparse_output_"
)
INITIAL_ESTIMATOR_TYPES = fields.register_fields(DummyClassifier=DUMMY, DummyRegressor=DUMMY)
IDENTITY_LOSSES = ("squared_error", "absolute_error", "quantile")  # of histogram boosting; the others have a log link
ADA_BOOST = FieldTable(
    "estimators_ estimator_weights_", "estimator estimator_ estimator_errors_ learning_rate n_estimators n_classes_"
)
ISOLATION_FOREST = FieldTable(
    "estimators_ estimators_features_ offset_ _max_samples _max_features _decision_path_lengths "
    "_average_path_length_per_tree",
    "n_estimators max_samples max_samples_ contamination max_features bootstrap estimator_ _n_samples _seeds "
    "_sample_weight",
)


@fields.register_estimator(DecisionTreeClassifier=TREE, ExtraTreeClassifier=TREE)
def _parse_decision_tree(estimator: Any, _container: InputContainer) -> SourceModel:
    source = _read_categorical_metadata(estimator, "categorical")
    leaves = [
        Leaf(max(fractions, key=fractions.__getitem__, default=0), fractions)
        for fractions in _read_leaves(estimator.tree_, source)
    ]
    return replace(source, trees=[read_tree_nodes(estimator.tree_, leaves, source.categories)], steps=(CAST_FLOAT32,))


@fields.register_estimator(
    RandomForestClassifier=FOREST,
    ExtraTreesClassifier=FOREST,
    RandomForestRegressor=FOREST,
    ExtraTreesRegressor=FOREST,
    DecisionTreeRegressor=TREE,
    ExtraTreeRegressor=TREE,
)
def _parse_forest(estimator: Any, _container: InputContainer) -> SourceModel:
    source = _read_categorical_metadata(estimator, "categorical")
    member_types = CLASSIFIER_TREE_TYPES if source.classes else REGRESSOR_TREE_TYPES
    members = [_get_member_tree(member, member_types) for member in getattr(estimator, "estimators_", [estimator])]
    return replace(
        source,
        trees=[read_tree_nodes(tree, _read_leaves(tree, source), source.categories) for tree in members],
        steps=(CAST_FLOAT32,),
        score_divisor=len(members),
        fraction_divisor=int(bool(source.classes)),
        predict_scores=getattr(estimator, "predict_proba", None),
    )


@fields.register_estimator(GradientBoostingClassifier=BOOSTING, GradientBoostingRegressor=BOOSTING)
def _parse_boosting(estimator: Any, _container: InputContainer) -> SourceModel:
    source, init = fields.read_metadata(estimator), estimator.init_
    if init != "zero" and (get_type_name(type(init)) not in INITIAL_ESTIMATOR_TYPES or init.strategy == "stratified"):
        raise UnsupportedModelError(f"gradient boosting with init={init!r}, whose scores are not constant")
    fields.check_estimator_fields(init)
    trees = []
    for stage in estimator.estimators_:
        for class_index, member in _enumerate_scores(stage, source):
            tree = _get_member_tree(member, REGRESSOR_TREE_TYPES)
            scores = estimator.learning_rate * read_node_values(tree, 1)[:, 0]
            trees.append(read_tree_nodes(tree, [{class_index: score} for score in scores.tolist()], {}))
    initial_scores = estimator._raw_predict_init(np.zeros((1, source.column_count), dtype=np.float32))[0].tolist()
    source = replace(source, trees=trees, base_scores=dict(_enumerate_scores(initial_scores, source)))
    scale = 2 if estimator.loss == "exponential" else 1
    return _add_margins(replace(source, steps=(CAST_FLOAT32,), tie_to_second=True), estimator, scale)


@fields.register_estimator(
    HistGradientBoostingClassifier=HISTOGRAM_BOOSTING, HistGradientBoostingRegressor=HISTOGRAM_BOOSTING
)
def _parse_histogram_boosting(estimator: Any, _container: InputContainer) -> SourceModel:
    source = _read_categorical_metadata(estimator, "encoder")
    if not source.classes and estimator.loss not in IDENTITY_LOSSES:
        raise UnsupportedModelError(f"{source.estimator} with loss={estimator.loss!r}: it has a log link function")
    columns = sorted(range(source.column_count), key=lambda column: column not in source.categories)  # the trees' order
    if np.flatnonzero(estimator._bin_mapper.is_categorical_).tolist() != list(range(len(source.categories))):
        raise InputError("the categorical features of _bin_mapper differ from is_categorical_")
    trees = [
        read_histogram_nodes(predictor, class_index, columns, source.categories)
        for stage in estimator._predictors
        for class_index, predictor in _enumerate_scores(stage, source)
    ]
    bases = dict(_enumerate_scores(estimator._baseline_prediction.ravel().tolist(), source))
    return _add_margins(replace(source, trees=trees, base_scores=bases), estimator)


@fields.register_estimator(AdaBoostClassifier=ADA_BOOST)
def _parse_ada_boost(estimator: Any, _container: InputContainer) -> SourceModel:
    """SAMME: a tree adds its weight to the class that it predicts, and spreads the negation over the others."""
    source, trees = fields.read_metadata(estimator), []
    other_count = max(len(source.classes) - 1, 1)
    weights = estimator.estimator_weights_ / estimator.estimator_weights_.sum()
    for member, weight in zip(estimator.estimators_, weights.tolist(), strict=False):  # boosting may have stopped early
        tree = _get_member_tree(member, CLASSIFIER_TREE_TYPES)
        predictions = read_node_values(tree, len(source.classes)).argmax(axis=1).tolist()
        trees.append(read_tree_nodes(tree, [{index: weight + weight / other_count} for index in predictions], {}))
    bases = dict.fromkeys(range(len(source.classes)), -1 / other_count)
    return _add_margins(
        replace(source, trees=trees, base_scores=bases, steps=(CAST_FLOAT32,)), estimator, 1 / other_count
    )


@fields.register_estimator(IsolationForest=ISOLATION_FOREST)
def _parse_isolation_forest(estimator: Any, _container: InputContainer) -> SourceModel:
    """The score is the base-2 logarithm of the anomaly score, which is the negated mean of the normalised depths."""
    source, trees = fields.read_metadata(estimator), []
    if not (divisor := len(estimator.estimators_) * estimate_path_length(estimator._max_samples)):
        raise UnsupportedModelError("an IsolationForest with max_samples=1, whose score is constant")
    for index, member in enumerate(estimator.estimators_):
        depths = estimator._decision_path_lengths[index] + estimator._average_path_length_per_tree[index] - 1
        nodes = read_tree_nodes(_get_member_tree(member, REGRESSOR_TREE_TYPES), [{1: -d} for d in depths.tolist()], {})
        if estimator._max_features != source.column_count:
            columns = estimator.estimators_features_[index].tolist()
            nodes = [n._replace(column=columns[n.column]) if isinstance(n, NumericSplit) else n for n in nodes]
        trees.append(nodes)
    return replace(
        source,
        classes=ANOMALY_CLASSES,
        trees=trees,
        steps=(CAST_FLOAT32,),
        score_divisor=divisor,
        threshold=Fraction(math.log2(-estimator.offset_) * divisor),
        predict_scores=lambda rows: np.log2(-estimator.score_samples(rows)),
    )


def _add_margins(source: SourceModel, estimator: Any, scale: float = 1) -> SourceModel:
    """A classifier's `decision_function` times `scale` is its log-odds."""
    if not source.classes:
        return source
    log_odds_scale = None if scale == 1 else scale
    return replace(source, log_odds=True, log_odds_scale=log_odds_scale, predict_scores=estimator.decision_function)


def _read_categorical_metadata(estimator: Any, transformer_name: str) -> SourceModel:
    """The metadata, with the categories of the estimator's ordinal encoder in the order of their codes."""
    source = fields.read_metadata(estimator)
    if estimator.is_categorical_ is None:
        return source
    columns = np.flatnonzero(estimator.is_categorical_).tolist()
    arrays = estimator._preprocessor.named_transformers_[transformer_name].categories_
    values, categories = {}, {}
    for column, array in zip(columns, arrays, strict=True):
        array = array[array == array]  # NaN is listed last, and is not a category
        values[column] = array.tolist()
        categories[column] = format_categories(array)
    return replace(source, categories=categories, category_values=values)


def _get_member_tree(member: Any, type_names: list[str]) -> Any:
    fields.check_estimator_fields(member)
    if get_type_name(type(member)) not in type_names:
        raise UnsupportedModelError(f"an ensemble with a {type(member).__name__} among its estimators_")
    return member.tree_


def _read_leaves(tree: Any, source: SourceModel) -> list[ScoreLeaf]:
    rows = read_node_values(tree, len(source.classes) or 1).tolist()
    return [{index: fraction for index, fraction in enumerate(row) if fraction} for row in rows]


def _enumerate_scores(entries: Any, source: SourceModel) -> list[tuple[int, Any]]:
    """Pairs boosting's entries with class indices. Two classes have one entry, which scores the second class."""
    class_indices = range(len(source.classes) == 2, len(source.classes) or 1)
    if len(entries) != len(class_indices):
        raise InputError(f"a boosting stage has {len(entries)} outputs for {len(source.classes)} classes")
    return list(zip(class_indices, entries, strict=True))
