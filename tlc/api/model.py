"""The public model: a `ModelDefinition` that predicts, saves itself and displays in a notebook."""

from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tlc.api.arguments import Data, FilePath, ModelSource
from tlc.api.network import ThresholdNetwork, build_threshold_network
from tlc.api.probabilities import compute_decision_values, compute_probabilities
from tlc.data.row_encoding import encode_rows
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.reader import load_model
from tlc.model.values import ValueEncoding
from tlc.model.writer import save_model
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError
from tlc.support.files import check_model_output


class Model[ResultT = Any](ModelDefinition):
    """A trained, imported or loaded classifier or regressor.

    The `data` of each method is a file's path, a `tlc.DataFile`, a data frame or a dict of columns (matched by name),
    or an array (matched by position). A value that is clamped or unseen gives a warning.
    """

    result: ResultT
    """The result of the function that made the model, or None for a loaded model."""

    def predict(self, data: Data) -> np.ndarray:
        """Return the label of each row, or a regressor's value."""
        return decode_labels(self, ModelEvaluator(self).classify_rows(read_rows(self, data)))

    def predict_proba(self, data: Data) -> Floats:
        """Return each row's class probabilities, with a column for each of `classes`."""
        return compute_probabilities(self, read_rows(self, data))

    def decision_function(self, data: Data) -> Floats:
        """Return a score per row and class; with two classes, the positive class's score minus the other's."""
        return compute_decision_values(self, read_rows(self, data))

    def to_network(self) -> ThresholdNetwork:
        """Return the three layers of threshold units that equal this tree. Raises `InputError` for other models."""
        return build_threshold_network(self)

    def save(self, path: FilePath) -> None:
        """Write the model file, atomically."""
        save_model(self, path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelDefinition) and _get_fields(self) == _get_fields(other)

    def __repr__(self) -> str:
        return f"<tlc.Model: {self.summary}>"

    def _repr_html_(self) -> str:
        from tlc.report.notebook import render_notebook_html

        return render_notebook_html(self)


def load(path: FilePath) -> Model[None]:
    """Read a model file. Raises `InputError`, with the location, if the file is invalid."""
    return wrap_model(load_model(path), None)


def wrap_model[T](definition: ModelDefinition, result: T) -> Model[T]:
    model: Model[T] = Model(**_get_fields(definition))
    model.result = result
    return model


def resolve_model(source: ModelSource) -> ModelDefinition:
    """Return the model that a path, a fitted estimator or a model stands for."""
    model = load_model(source) if isinstance(source, str | PathLike) else getattr(source, "model_", source)
    if not isinstance(model, ModelDefinition):
        raise InputError(f"expected a model, a fitted tlc estimator or a path, got {source!r}")
    return model


def read_rows(model: ModelDefinition, data: Data) -> Floats:
    return encode_rows(model.features, data, model.origin, model.label)


def decode_labels(model: ModelDefinition, class_indices: Ints) -> np.ndarray:
    """Return the predictions for the results of `ModelEvaluator.classify_rows`."""
    if model.value_output:
        return ValueEncoding.from_model(model).decode_scores(class_indices)
    has_mixed_types = len({type(label) for label in model.classes}) > 1
    return np.array(model.classes, dtype=object if has_mixed_types else None)[class_indices]


def check_output(output: FilePath | None, *inputs: object, **options: str) -> None:
    """Raise `InputError` if a model cannot be written to `output`, or would replace one of the `inputs`."""
    if output is not None:
        check_model_output(
            Path(output), *(Path(path) for path in inputs if isinstance(path, str | PathLike)), **options
        )


def save_output(model: ModelDefinition, output: FilePath | None) -> str | None:
    """Write `model` if there is an `output`, and return that path."""
    if output is None:
        return None
    save_model(model, output)
    return str(Path(output))


def _get_fields(model: ModelDefinition) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in fields(model)}
