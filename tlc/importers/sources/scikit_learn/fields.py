"""The registry of scikit-learn classes, with the constructor parameters and fitted attributes that each may have."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from tlc.importers.registry import ESTIMATOR_PARSERS, ObjectParser, find_base_name, get_type_name
from tlc.importers.source import SourceModel, UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable
from tlc.model.definition import Label

COMMON_FIELDS = FieldTable(
    "n_features_in_ feature_names_in_ classes_",
    "random_state verbose n_jobs warm_start class_weight tol max_iter n_iter_ copy "
    "_sklearn_output_config _metadata_request _skl_callbacks _parent_callback_ctx",
)
EARLY_STOPPING = "early_stopping n_iter_no_change validation_fraction"

FIELDS: dict[str, FieldTable] = {}  # by type name


def register_fields(**tables: FieldTable) -> list[str]:
    """Each keyword is a scikit-learn class name. Returns the type names."""
    entries = {f"sklearn.{class_name}": table.extend(COMMON_FIELDS) for class_name, table in tables.items()}
    FIELDS.update(entries)
    return list(entries)


def register_estimator(**tables: FieldTable) -> Callable[[ObjectParser], ObjectParser]:
    """A decorator for the parser of the classes that the keywords name."""
    return ESTIMATOR_PARSERS.register(*register_fields(**tables))


def check_estimator_fields(estimator: Any) -> None:
    """Refuses a subclass of a registered class, and any unknown field. The caller refuses unrelated classes."""
    estimator_class, class_name = type(estimator), type(estimator).__name__
    if not (base_name := find_base_name(estimator, FIELDS)):
        return
    if base_name != get_type_name(estimator_class):
        base_name = base_name.removeprefix("sklearn.")
        raise UnsupportedModelError(f"{class_name}: it is a subclass of {base_name}, and may override its prediction")
    FIELDS[base_name].check_names(inspect.signature(estimator_class).parameters, f"{class_name} parameter")
    # Fitted state has a leading or trailing underscore. Any other attribute matters only if it replaces a method.
    attributes = [
        name
        for name, value in vars(estimator).items()
        if (name != name.strip("_") or hasattr(estimator_class, name)) and not _is_own_method(estimator, name, value)
    ]
    FIELDS[base_name].check_names(attributes, f"{class_name} attribute")


def _is_own_method(estimator: Any, name: str, value: Any) -> bool:
    """Histogram boosting patches a method while it scores, and then stores the original on the instance."""
    is_bound = inspect.ismethod(value) and value.__self__ is estimator
    return is_bound and value.__func__ is getattr(type(estimator), name, None)


def get_class_labels(estimator: Any) -> list[Label]:
    return [label.item() if isinstance(label, np.generic) else label for label in getattr(estimator, "classes_", ())]


def get_feature_names(estimator: Any) -> list[str] | None:
    return [str(name) for name in estimator.feature_names_in_] if hasattr(estimator, "feature_names_in_") else None


def read_metadata(estimator: Any) -> SourceModel:
    """A source without trees, from the attributes that all classifiers share."""
    name, label_type = type(estimator).__name__, getattr(getattr(estimator, "_label_binarizer", None), "y_type_", "")
    if getattr(estimator, "n_outputs_", 1) > 1 or label_type.startswith("multilabel"):
        raise UnsupportedModelError(f"a multilabel or multi-output {name}")
    metadata = name, estimator.n_features_in_, get_feature_names(estimator), get_class_labels(estimator)
    return SourceModel(*metadata, trees=[], accepts_missing=estimator.__sklearn_tags__().input_tags.allow_nan)
