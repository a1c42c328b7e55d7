"""Checks an imported model against the fitted object's labels and scores, on the user's and on generated rows."""

import warnings
from contextlib import suppress
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from tlc.data.frames import has_names, is_sparse, to_dense_array
from tlc.importers.columns import ColumnInfo
from tlc.importers.comparison_rows import generate_rows
from tlc.importers.preprocessing import CAST_FLOAT32, estimate_relative_error
from tlc.importers.score_quantiser import ScoreFidelity
from tlc.importers.source import CategoryCodes, SourceModel, UnsupportedModelError
from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs, NumberFeature
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.errors import InputError
from tlc.support.messages import format_count, format_list

MAX_ROW_COUNT = 10_000
MAX_FLOAT32 = float(np.finfo(np.float32).max)  # scikit-learn rejects larger values
MIN_SPARSE_MAGNITUDE = 1e-30
MAX_TIE_FRACTION, MAX_ISOLATED_TIES = 0.01, 2  # of the compared rows, that may differ on a near-tie
ROUNDING_COUNT = 4  # scaling, projection and the weighted sum each round, and so does the imported unit
MAX_VALUE_ERROR = 1e-5  # of a regressor's span
MAX_PROJECTION_DISAGREEMENT = 0.001  # PCA's rounding depends on the machine, so a few rows may cross a threshold


class SourceOutputs(NamedTuple):
    class_indices: Ints | None  # None for a regressor; -1 for a label that is not among the source's classes
    scores: Floats | None  # as `SourceModel.predict_scores` gives them


def check_agreement(
    model: ModelDefinition, source: SourceModel, columns: ColumnInfo, data: Any, fidelity: ScoreFidelity | None
) -> None:
    """Refuses a model whose labels or scores differ from the source object's, except for near-ties and clamped rows."""
    if source.fitted is None:
        return
    if columns.rows is not None:
        _compare_user_rows(model, source, columns, data, fidelity)
    rows = _cast_rows(generate_rows(model, source), columns)
    expected = _predict_encoded_rows(source, columns, rows)
    # How a projection rounds depends on the machine, so a generated row may lie on either side of such a threshold.
    differing = _find_differences(model, source, columns, rows, expected, fidelity, source.is_oblique)
    if len(differing):
        row = _decode_row(source, rows[differing[0]])
        values = format_list([f"{name}={value!r}" for name, value in zip(columns.names, row, strict=True)])
        raise InputError(
            f"the imported model would differ from {source.estimator} on {len(differing):,} of "
            f"{format_count(len(rows), 'generated row')}, first on {values}: "
            "its `predict` uses a setting or an override that tlc does not read"
        )


def _compare_user_rows(
    model: ModelDefinition, source: SourceModel, columns: ColumnInfo, data: Any, fidelity: ScoreFidelity | None
) -> None:
    assert columns.rows is not None
    indices = np.sort(np.random.default_rng(0).permutation(len(columns.rows))[:MAX_ROW_COUNT])
    sample, expected = _select_original_rows(data, columns, indices), None
    if sample is not None:
        with suppress(InputError):  # tlc accepts more than the source, such as strings for a pandas category
            expected = _query_source(source, sample)
    if expected is None:
        category_counts = [len(source.categories.get(column, ())) or np.inf for column in range(source.column_count)]
        indices = indices[~np.any(np.abs(columns.rows[indices]) >= np.fmin(category_counts, MAX_FLOAT32), axis=1)]
        if not len(indices):
            return
        expected = _predict_encoded_rows(source, columns, columns.rows[indices])
    differing = indices[
        _find_differences(model, source, columns, columns.rows[indices], expected, fidelity, source.has_oblique_splits)
    ]
    if len(differing) > MAX_PROJECTION_DISAGREEMENT * len(indices) * source.is_projected:
        raise InputError(
            f"the imported model would differ from {source.estimator} on {len(differing):,} of "
            f"{format_count(len(indices), 'row')}, first on row {differing[0] + 1}: "
            f"{_describe_likely_cause(source, columns, sample)}"
        )


def _select_original_rows(data: Any, columns: ColumnInfo, indices: Ints) -> Any:
    """The rows at `indices` in the user's container type, or None if the source libraries do not accept that type."""
    if hasattr(data, "iloc"):
        return data.iloc[indices, list(columns.data_indices)]
    if is_sparse(data):
        return data.tocsr()[indices]
    return None if has_names(data) or isinstance(data, str | PathLike) else to_dense_array(data)[indices]


def _get_dtype(columns: ColumnInfo) -> type:
    return np.float32 if columns.container.is_float32 else np.int64 if columns.container.has_large_integers else float


def _cast_rows(rows: Floats, columns: ColumnInfo) -> Floats:
    """Rounds `rows` to values that the user's container can represent."""
    if columns.container.is_sparse or columns.container.has_large_integers:
        rows = np.nan_to_num(rows)
    if columns.container.is_sparse:  # a value that underflows would be a stored zero, unlike an absent entry
        rows = np.where(np.abs(rows) < MIN_SPARSE_MAGNITUDE, 0, rows)
    if columns.container.has_large_integers:
        rows = np.clip(rows, -(2.0**62), 2.0**62)
    return rows.astype(_get_dtype(columns)).astype(float)


def _decode_row(source: SourceModel, row: Floats) -> list[Any]:
    return [
        source.categories[column][int(value)] if column in source.categories and value == value else value
        for column, value in enumerate(row.tolist())
    ]


def _predict_encoded_rows(source: SourceModel, columns: ColumnInfo, rows: Floats) -> SourceOutputs:
    """Passes the rows as an array of the user's dtype, with the source's own value for each category index."""
    category_values = {
        column: list(map(int, names)) for column, names in source.categories.items() if isinstance(names, CategoryCodes)
    } | dict(source.category_values)
    is_numeric = all(
        isinstance(value, float | int) and abs(value) <= 2**53
        for values in category_values.values()
        for value in values
    )
    array: np.ndarray = rows.astype(_get_dtype(columns) if is_numeric else object)
    for column, values in category_values.items():
        is_present = ~np.isnan(rows[:, column])
        array[is_present, column] = np.array(values, dtype=object)[rows[is_present, column].astype(int)]
    if columns.container.is_sparse:
        from scipy.sparse import csr_matrix

        return _query_source(source, csr_matrix(array))
    return _query_source(source, array)


def _query_source(source: SourceModel, sample: Any) -> SourceOutputs:
    assert source.fitted
    try:
        with warnings.catch_warnings(action="ignore"):
            labels = np.asarray(source.fitted.predict(sample)).ravel()
            scores = source.predict_scores(sample) if source.classes and source.predict_scores else None
    except Exception as error:  # each library has its own exception types
        raise InputError(
            f"cannot compare the import with {source.estimator}: its `predict` raised {error!r}"
        ) from error
    if len(labels) != sample.shape[0]:
        raise InputError(f"{source.estimator}'s `predict` returned {len(labels):,} labels for {sample.shape[0]:,} rows")
    if not source.classes:
        return SourceOutputs(None, labels.astype(float))
    class_indices = {label: index for index, label in enumerate(source.classes)}
    return SourceOutputs(np.array([class_indices.get(label, -1) for label in labels.tolist()]), scores)


def _find_differences(
    model: ModelDefinition,
    source: SourceModel,
    columns: ColumnInfo,
    rows: Floats,
    expected: SourceOutputs,
    fidelity: ScoreFidelity | None,
    allow_boundary_rounding: bool,
) -> Ints:
    """The indices of the rows with another class or score than expected, unless rounding or clamping explains it."""
    evaluator = ModelEvaluator(model)
    matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(model.features, rows))
    is_different = np.zeros(len(rows), dtype=bool)
    is_comparable = ~_is_clamped(model, rows) if source.is_oblique else ~is_different  # other ranges hold every split
    if allow_boundary_rounding and not source.is_linear_value:
        steps = (*source.steps, CAST_FLOAT32) if columns.container.is_float32 else source.steps
        is_comparable &= ~_is_near_boundary(evaluator, matrix, estimate_relative_error(steps))
    if (classes := expected.class_indices) is not None:
        is_different = evaluator.classify_matrix(matrix) != classes
        is_tie = is_different & (classes >= 0) & _is_near_tie(evaluator, matrix, classes)
        if (tie_count := is_tie.sum()) > max(MAX_TIE_FRACTION * len(rows), MAX_ISOLATED_TIES):
            raise UnsupportedModelError(
                f"this {source.estimator}: its top two scores tie, and its own rounding errors select another label, "
                f"on {tie_count:,} of {format_count(len(rows), 'row')}; refit it with more trees or larger leaves"
            )
        is_different &= ~is_tie
        is_comparable |= classes < 0
    if fidelity and expected.scores is not None and model.head.aggregation != "single_tree":
        errors = _measure_score_errors(evaluator, matrix, np.asarray(expected.scores, dtype=float), fidelity.offset)
        is_different |= ~(errors <= fidelity.error)
        error = errors[is_comparable & ~is_different].max(initial=0)
        if model.value_output and error > MAX_VALUE_ERROR * fidelity.span > 0:
            raise UnsupportedModelError(
                f"this {source.estimator}: its own rounding errors reach {error:.2g}, over {MAX_VALUE_ERROR:g} "
                f"of its range of {fidelity.span:.2g}; subtract the mean from the targets and refit it"
            )
    return np.flatnonzero(is_different & is_comparable)


def _measure_score_errors(evaluator: ModelEvaluator, matrix: Floats, expected: Floats, offset: float) -> Floats:
    model, votes = evaluator.model, evaluator.compute_votes(matrix)
    if model.value_output:
        return np.abs(model.value_output.offset + model.value_output.step * votes[:, 0] - expected)
    assert model.origin
    if len(model.classes) != 2:
        return np.abs(votes * model.origin.score_per_vote - expected.reshape(votes.shape)).max(axis=1)
    expected = expected[:, 1] - expected[:, 0] if expected.ndim == 2 else expected
    return np.abs((votes[:, 1] - votes[:, 0]) * model.origin.score_per_vote + offset - expected)


def _is_near_tie(evaluator: ModelEvaluator, matrix: Floats, expected: Ints) -> Bools:
    model = evaluator.model
    if not (model.head.aggregation == "score_sum" and model.origin and model.origin.near_tie):
        return np.zeros(len(matrix), dtype=bool)
    votes = evaluator.compute_votes(matrix)
    gaps = votes.max(axis=1) - votes[np.arange(len(matrix)), expected]
    gaps -= len(model.classes) == 2 and bool(model.base_votes)  # that base is rounded to an integer vote
    return gaps * model.origin.score_per_vote <= model.origin.near_tie


def _is_near_boundary(evaluator: ModelEvaluator, matrix: Floats, tolerance: float) -> Bools:
    is_near = np.zeros(len(matrix), dtype=bool)
    for comparator in evaluator.comparators:
        terms = matrix[:, comparator.columns]
        magnitude = np.abs(terms) @ np.abs(comparator.weights) + abs(comparator.bias)
        is_near |= np.abs(comparator.compute_sums(terms)) < ROUNDING_COUNT * tolerance * magnitude
    return is_near


def _is_clamped(model: ModelDefinition, rows: Floats) -> Bools:
    lows, highs = np.array([(f.low, f.high) if isinstance(f, NumberFeature) else (0, np.inf) for f in model.features]).T
    return np.any((rows < lows) | (rows > highs), axis=1)


def _describe_likely_cause(source: SourceModel, columns: ColumnInfo, sample: Any) -> str:
    if columns.container.is_sparse and sample.count_nonzero() < sample.nnz:
        return "the sparse matrix stores some zeros, which XGBoost does not treat as missing; call eliminate_zeros()"
    if columns.container.is_sparse:
        return "the source interprets sparse matrices differently; fit it to dense rows"
    if source.is_projected:
        return "its trees seem to split on PCA's rounding errors; fit it to float64 rows, or keep fewer components"
    if source.categories:
        return "the source seems to use other category codes; give the categories the dtype and order used in fitting"
    return "it rounds rows of this dtype differently, or its `predict` is overridden; try float64 rows"
