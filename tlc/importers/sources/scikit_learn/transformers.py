"""Scalers and PCA, as preprocessing steps in the order in which `transform` computes them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tlc.importers.preprocessing import CAST_FLOAT32, Step, StepKind
from tlc.importers.registry import Registry, get_type_name
from tlc.importers.source import InputContainer, UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable
from tlc.importers.sources.scikit_learn.fields import register_fields

type Operations = dict[StepKind, Any]  # constants in order of application; None for a disabled operation
type TransformerParser = Callable[[Any, InputContainer], Operations]

TRANSFORMER_PARSERS = Registry[str, TransformerParser]()
PROJECTION = FieldTable(
    "components_ mean_ explained_variance_ whiten",
    "n_components iterated_power n_oversamples power_iteration_normalizer svd_solver batch_size batch_size_ var_ "
    "n_components_ n_samples_ n_samples_seen_ noise_variance_ explained_variance_ratio_ singular_values_ "
    "_fit_svd_solver",
)


def register_transformer(**tables: FieldTable) -> Callable[[TransformerParser], TransformerParser]:
    return TRANSFORMER_PARSERS.register(*register_fields(**tables))


def parse_transformers(transformers: list[Any], container: InputContainer) -> tuple[list[Step], InputContainer]:
    """Returns the steps, and the container that the last transformer outputs."""
    steps = [CAST_FLOAT32] * (container.is_float32 and bool(transformers))
    for transformer in transformers:
        if not (parse := TRANSFORMER_PARSERS.get(get_type_name(type(transformer)))):
            raise UnsupportedModelError(
                f"{type(transformer).__name__} in a pipeline; only scalers, PCA, SimpleImputer, "
                "OneHotEncoder, OrdinalEncoder and ColumnTransformer are supported"
            )
        operations = {kind: values for kind, values in parse(transformer, container).items() if values is not None}
        if "project" in operations:
            container = InputContainer(is_float32=container.is_float32 and operations["project"].dtype == np.float32)
        for kind, constants in operations.items():
            if container.is_sparse and kind == "divide":
                kind, constants = "multiply", 1 / constants
            steps += [Step(kind, np.array(constants, dtype=float)), *[CAST_FLOAT32] * container.is_float32]
        container = container._replace(has_large_integers=False)
    return steps, container


@register_transformer(StandardScaler=FieldTable("with_mean with_std mean_ scale_", "var_ n_samples_seen_"))
def _parse_standard_scaler(scaler: Any, container: InputContainer) -> Operations:
    operations: Operations = {"subtract": scaler.mean_ if scaler.with_mean else None, "divide": scaler.scale_}
    if container.is_float32 and not container.is_sparse:  # only this scaler casts its constants to the input dtype
        return {kind: np.float32(constants) for kind, constants in operations.items() if constants is not None}
    return operations


@register_transformer(
    RobustScaler=FieldTable("with_centering with_scaling center_ scale_", "quantile_range unit_variance")
)
def _parse_robust_scaler(scaler: Any, _container: InputContainer) -> Operations:
    return {"subtract": scaler.center_, "divide": scaler.scale_}


@register_transformer(MaxAbsScaler=FieldTable("clip scale_", "max_abs_ n_samples_seen_"))
def _parse_max_abs_scaler(scaler: Any, _container: InputContainer) -> Operations:
    return {"divide": scaler.scale_, "clip": (-1, 1) if getattr(scaler, "clip", False) else None}


@register_transformer(
    MinMaxScaler=FieldTable("clip feature_range scale_ min_", "data_min_ data_max_ data_range_ n_samples_seen_")
)
def _parse_min_max_scaler(scaler: Any, _container: InputContainer) -> Operations:
    return {"multiply": scaler.scale_, "add": scaler.min_, "clip": scaler.feature_range if scaler.clip else None}


@register_transformer(PCA=PROJECTION, IncrementalPCA=PROJECTION)
def _parse_pca(pca: Any, _container: InputContainer) -> Operations:
    std, axes = np.sqrt(pca.explained_variance_), pca.components_.T
    divisors = np.maximum(std, np.finfo(std.dtype).eps) if pca.whiten else None
    return {"project": axes, "subtract": (pca.mean_[None] @ axes)[0], "divide": divisors}
