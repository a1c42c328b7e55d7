"""Evaluates ONNX trees after a projection in the graph's own precision, as a reference for the imported model.

The import folds the projection into exact weights. That changes labels if the trees split on its rounding errors.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tlc.data.frames import to_dense_array
from tlc.data.row_encoding import encode_rows
from tlc.importers.convert import convert_source
from tlc.importers.preprocessing import CAST_FLOAT32, apply_steps, count_output_columns
from tlc.importers.source import SourceModel
from tlc.model.evaluator import ModelEvaluator


def predict_projected(source: SourceModel, rows: Any) -> np.ndarray:
    values, dtype = to_dense_array(rows).astype(float), "float64"
    for step in source.steps:
        if step.kind == "project":
            values = (values.astype(dtype) @ step.constants.astype(dtype)).astype(float)
        else:
            values = apply_steps([step], values, np.arange(values.shape[1]))
        dtype = "float32" if step is CAST_FLOAT32 else "float64"
    trees = replace(source, column_count=count_output_columns(source.steps, source.column_count), steps=())
    model = convert_source(trees).model
    evaluator, rows = ModelEvaluator(model), encode_rows(model.features, values)
    return np.array(model.classes)[evaluator.classify_rows(rows)] if model.classes else evaluator.compute_values(rows)
