"""Any estimator with scikit-learn's interface: alone, in a `Pipeline` or in a parameter search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from tlc.importers.registry import ESTIMATOR_PARSERS, OBJECT_PARSERS, find_base_name, get_type_name, import_extra
from tlc.importers.source import FittedObject, InputContainer, SourceModel, UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable
from tlc.importers.sources.scikit_learn.column_mapping import DerivedColumn, map_splits
from tlc.importers.sources.scikit_learn.column_transformers import COLUMN_STAGE_TYPES, COLUMN_TRANSFORMER, ColumnTracer
from tlc.importers.sources.scikit_learn.decision_threshold import THRESHOLD_TYPES, apply_threshold, get_inner_estimator
from tlc.importers.sources.scikit_learn.fields import check_estimator_fields, get_feature_names, register_fields
from tlc.importers.sources.scikit_learn.transformers import parse_transformers
from tlc.support.errors import InputError

SEARCH = FieldTable(
    "best_estimator_ refit",
    "estimator cv error_score param_grid param_distributions n_iter pre_dispatch return_train_score scoring "
    "best_index_ best_score_ best_params_ cv_results_ multimetric_ n_splits_ refit_time_ scorer_ _checked_cv_orig",
)
HALVING_SEARCH = FieldTable(
    SEARCH.supported,
    f"{SEARCH.harmless} aggressive_elimination factor max_resources min_resources n_candidates resource "
    "min_resources_ max_resources_ n_resources_ n_candidates_ n_remaining_candidates_ n_required_iterations_ "
    "n_possible_iterations_ n_iterations_ all_cv_results_ _n_samples_orig",
)
PIPELINE_TYPES = register_fields(Pipeline=FieldTable("steps", "memory transform_input"))
SEARCH_TYPES = register_fields(
    GridSearchCV=SEARCH,
    RandomizedSearchCV=SEARCH,
    HalvingGridSearchCV=HALVING_SEARCH,
    HalvingRandomSearchCV=HALVING_SEARCH,
)


@OBJECT_PARSERS.register("sklearn.BaseEstimator")
def _parse_estimator(fitted: Any, container: InputContainer) -> SourceModel:
    if not (stages := list(_iter_stages(fitted))):
        raise InputError("the pipeline has no estimator")
    wrappers = [stage for stage in stages if get_type_name(type(stage)) in THRESHOLD_TYPES]
    *transformers, estimator = (stage for stage in stages if stage not in wrappers)
    if len(wrappers) > 1:
        raise UnsupportedModelError("nested threshold classifiers")
    has_column_stages = any(get_type_name(type(stage)) in COLUMN_STAGE_TYPES for stage in transformers)
    if has_column_stages:
        source = _parse_behind_column_stages(transformers, estimator, container)
    else:
        steps, estimator_container = parse_transformers(transformers, container)
        source = _parse_last_stage(estimator, estimator_container)
        source = replace(source, steps=(*steps, *source.steps))
        if transformers:
            first = transformers[0]
            source = replace(source, column_count=first.n_features_in_, feature_names=get_feature_names(first))
    if wrappers:
        source = apply_threshold(source, wrappers[0])
    if transformers:
        names = " and ".join(type(transformer).__name__ for transformer in transformers)
        source = replace(
            source, estimator=f"{source.estimator} behind {names}{' on float32 rows' * container.is_float32}"
        )
    frame_columns, predict_scores = source.feature_names if has_column_stages else None, source.predict_scores

    def predict_pipeline_scores(rows: Any) -> Any:
        assert predict_scores
        return predict_scores(
            reduce(lambda x, stage: stage.transform(x), transformers, _name_columns(rows, frame_columns))
        )

    return replace(
        source,
        fitted=FittedObject(
            partial(_parse_estimator, fitted), lambda rows: _predict_labels(fitted, _name_columns(rows, frame_columns))
        ),
        predict_scores=predict_scores and predict_pipeline_scores,
    )


def _parse_behind_column_stages(transformers: list[Any], estimator: Any, container: InputContainer) -> SourceModel:
    """A named column that the first `ColumnTransformer` drops is not a feature."""
    if container.is_sparse:
        raise UnsupportedModelError("sparse rows for a ColumnTransformer, an imputer or an encoder")
    first, tracer = transformers[0], ColumnTracer(_iter_stages)
    names, used = get_feature_names(first), list(range(first.n_features_in_))
    if names and get_type_name(type(first)) == COLUMN_TRANSFORMER:
        branches = [name for name, transformer, _ in first.transformers_ if transformer != "drop"]
        used = sorted({index for name in branches for index in first._transformer_to_input_indices[name]})
    raw_indices = {index: raw for raw, index in enumerate(used)}
    inputs = [DerivedColumn(raw_indices.get(index, -1)) for index in range(first.n_features_in_)]
    columns, estimator_container = tracer.trace_stages(transformers, inputs, container)
    source = _parse_last_stage(estimator, estimator_container)
    if estimator_container.is_sparse and get_type_name(type(estimator)).startswith("sklearn."):
        source = replace(source, accepts_missing=False)  # its trees take missing values only in dense rows
    source = map_splits(source, columns, tracer.raw, len(used))
    return replace(source, feature_names=names and [names[index] for index in used])


def _name_columns(rows: Any, names: Sequence[str] | None) -> Any:
    """A `ColumnTransformer` selects columns by name, and so needs a data frame."""
    if names is None or hasattr(rows, "columns"):
        return rows
    return import_extra("pandas", "pandas").DataFrame(rows, columns=names).infer_objects()


def _iter_stages(estimator: Any) -> Iterator[Any]:
    """Flattens pipelines, and replaces each search with its best estimator. A threshold precedes its estimator."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return
    check_estimator_fields(estimator)
    name, type_name = type(estimator).__name__, get_type_name(type(estimator))
    if type_name in PIPELINE_TYPES:
        for _, step in estimator.steps:
            yield from _iter_stages(step)
        return
    if type_name in THRESHOLD_TYPES:
        yield from (estimator, *_iter_stages(get_inner_estimator(estimator)))
        return
    is_search = type_name in SEARCH_TYPES
    if find_base_name(estimator, ["sklearn.BaseSearchCV"]) and not (is_search and estimator.refit):
        raise UnsupportedModelError(f"{name}{' with refit=False' * is_search}; import a fitted estimator")
    if not hasattr(estimator, "best_estimator_" if is_search else "n_features_in_"):
        raise InputError(f"this {name} is not fitted")
    yield from _iter_stages(estimator.best_estimator_) if is_search else [estimator]


def _parse_last_stage(estimator: Any, container: InputContainer) -> SourceModel:
    if not (type_name := find_base_name(estimator, ESTIMATOR_PARSERS)):
        raise UnsupportedModelError(f"{type(estimator).__name__}; docs/import.md lists the supported estimators")
    return ESTIMATOR_PARSERS[type_name](estimator, container)


def _predict_labels(fitted: Any, rows: Any) -> np.ndarray:
    labels = np.asarray(fitted.predict(rows))
    is_one_hot = labels.shape[1:] == (2,)  # from an XGBClassifier with multi:softprob and two classes
    return labels.argmax(axis=1) if is_one_hot else labels
