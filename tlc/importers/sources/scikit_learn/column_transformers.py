"""`ColumnTransformer`, imputers and encoders, as functions of single raw columns."""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tlc.data.frames import to_dense_array
from tlc.importers.preprocessing import ARITHMETIC, apply_steps
from tlc.importers.registry import get_type_name
from tlc.importers.source import InputContainer, UnsupportedModelError
from tlc.importers.sources.field_table import FieldTable
from tlc.importers.sources.scikit_learn.column_mapping import DerivedColumn, RawColumns
from tlc.importers.sources.scikit_learn.fields import register_fields
from tlc.importers.sources.scikit_learn.transformers import parse_transformers
from tlc.support.limits import check_count

MAX_ENCODED_CATEGORIES = 4096  # a one-hot table has the square of this many entries
ENCODING = (
    "categories categories_ dtype handle_unknown min_frequency max_categories _infrequent_enabled _infrequent_indices "
    "_default_to_infrequent_mappings"
)
[COLUMN_TRANSFORMER] = register_fields(
    ColumnTransformer=FieldTable(
        "transformers_ transformer_weights sparse_output_ _transformer_to_input_indices",
        "transformers remainder sparse_threshold verbose_feature_names_out output_indices_ _columns _remainder",
    )
)
[IMPUTER] = register_fields(
    SimpleImputer=FieldTable(
        "missing_values statistics_ keep_empty_features add_indicator indicator_ _fill_dtype",
        "strategy fill_value _fit_dtype",
    )
)
[IDENTITY] = register_fields(  # as which a ColumnTransformer stores "passthrough"
    FunctionTransformer=FieldTable(
        "func", "inverse_func validate accept_sparse check_inverse feature_names_out kw_args inv_kw_args"
    )
)
ENCODERS = register_fields(
    OneHotEncoder=FieldTable(
        f"{ENCODING} drop drop_idx_ sparse_output _drop_idx_after_grouping _n_features_outs", "feature_name_combiner"
    ),
    OrdinalEncoder=FieldTable(f"{ENCODING} unknown_value encoded_missing_value _missing_indices"),
)
COLUMN_STAGE_TYPES = {COLUMN_TRANSFORMER, IMPUTER, IDENTITY, *ENCODERS}


class ColumnTracer:
    """Follows columns through transformers. `iter_stages` flattens a nested pipeline and checks its fields."""

    def __init__(self, iter_stages: Callable[[Any], Iterable[Any]]) -> None:
        self.iter_stages, self.raw = iter_stages, RawColumns()

    def trace_stages(
        self, stages: Iterable[Any], columns: list[DerivedColumn], container: InputContainer
    ) -> tuple[list[DerivedColumn], InputContainer]:
        """Returns the output columns of the last stage, and their container."""
        for stage in stages:
            type_name = get_type_name(type(stage))
            if type_name == COLUMN_TRANSFORMER:
                columns = self._trace_branches(stage, columns, container)
                container = InputContainer(is_sparse=stage.sparse_output_)
            elif type_name in ENCODERS:
                columns = [output for i, column in enumerate(columns) for output in self._encode(stage, i, column)]
                container = InputContainer(is_sparse=getattr(stage, "sparse_output", False))
            elif type_name == IMPUTER:
                columns = _impute_columns(stage, columns)
            elif type_name != IDENTITY or stage.func is not None:
                columns = _scale_columns(stage, columns, container)
        return columns, container

    def _trace_branches(
        self, stage: Any, columns: list[DerivedColumn], container: InputContainer
    ) -> list[DerivedColumn]:
        if stage.transformer_weights:
            raise UnsupportedModelError("a ColumnTransformer with transformer_weights")
        outputs = []
        for name, transformer, _ in stage.transformers_:
            inputs = [columns[index] for index in stage._transformer_to_input_indices[name]]
            if inputs and transformer != "drop":
                outputs += self.trace_stages(self.iter_stages(transformer), inputs, container)[0]
        return outputs

    def _encode(self, encoder: Any, index: int, column: DerivedColumn) -> list[DerivedColumn]:
        """The encoder's own `transform` gives the tables, so dropped and infrequent categories need no case."""
        name, values = type(encoder).__name__, encoder.categories_[index]
        values = values[values == values]  # NaN is not a category
        check_count(len(values), MAX_ENCODED_CATEGORIES, f"categories of a {name}")
        if column.steps or column.table is not None:
            raise UnsupportedModelError(f"a {name} after a scaler or another encoder")
        if not np.array_equal(self.raw.categories.setdefault(column.raw, values), values):
            raise UnsupportedModelError(f"two encoders with different categories for column {column.raw}")
        widths = getattr(encoder, "_n_features_outs", [1] * len(encoder.categories_))
        start = sum(widths[:index])

        def transform_values(inputs: list[Any]) -> np.ndarray:
            rows = np.array([[known[0] for known in encoder.categories_]] * len(inputs), dtype=object)
            rows[:, index] = inputs
            with warnings.catch_warnings(action="ignore"):
                return to_dense_array(encoder.transform(rows))[:, start : start + widths[index]].astype(float)

        def transform_optional(value: Any, rejecting_columns: set[int]) -> np.ndarray:
            try:
                return transform_values([value])
            except ValueError:  # handle_unknown="error"
                rejecting_columns.add(column.raw)
                return np.zeros((1, widths[index]))

        known = values.tolist()
        unknown = max(known, key=len) + "?" if isinstance(known[0], str) else max(filter(None, known), default=0) + 2
        tables = np.vstack([transform_values(known), transform_optional(unknown, self.raw.closed)])
        [fills] = transform_optional(column.fill, self.raw.required)
        return [
            DerivedColumn(column.raw, (), table, fill) for table, fill in zip(tables.T, fills.tolist(), strict=True)
        ]


def _impute_columns(imputer: Any, columns: list[DerivedColumn]) -> list[DerivedColumn]:
    if not (isinstance(imputer.missing_values, float) and math.isnan(imputer.missing_values)):
        raise UnsupportedModelError(f"a SimpleImputer with missing_values={imputer.missing_values!r}; expected NaN")
    outputs = []
    for column, statistic in zip(columns, imputer.statistics_, strict=True):
        if statistic == statistic:  # otherwise the column had no values, and is dropped
            fill = np.array([statistic]).astype(imputer._fill_dtype).tolist()[0]
            table = None if column.table is None else np.where(np.isnan(column.table), fill, column.table)
            outputs.append(column._replace(table=table, fill=column.fill if column.fill == column.fill else fill))
    for index in imputer.indicator_.features_ if imputer.add_indicator else ():
        column = columns[index]
        table = np.zeros(1) if column.table is None else np.isnan(column.table).astype(float)
        outputs.append(DerivedColumn(column.raw, (), table, float(column.fill != column.fill)))
    return outputs


def _scale_columns(scaler: Any, columns: list[DerivedColumn], container: InputContainer) -> list[DerivedColumn]:
    all_steps, _ = parse_transformers([scaler], container)
    if any(step.kind == "project" for step in all_steps):
        raise UnsupportedModelError("PCA together with a ColumnTransformer, an imputer or an encoder")
    outputs = []
    for index, column in enumerate(columns):
        steps = [
            step._replace(constants=step.constants[[index]]) if step.kind in ARITHMETIC else step for step in all_steps
        ]
        values = np.append([] if column.table is None else column.table, float(column.fill))
        values = apply_steps(steps, values, np.zeros(1, dtype=np.int64))
        table = None if column.table is None else values[:-1]
        outputs.append(DerivedColumn(column.raw, (*column.steps, *steps), table, float(values[-1])))
    return outputs
