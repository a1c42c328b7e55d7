"""A teacher that tlc only calls: a fitted estimator, an ONNX graph or a function."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlc.data.columns import Batch, EncodedStrings, find_columns
from tlc.data.row_encoding import RowEncoder
from tlc.importers.class_labels import find_label_classes, has_other_labels, rename_classes
from tlc.importers.columns import read_batch
from tlc.importers.label_column import find_label_column, find_positional_columns, has_label_name, has_strings
from tlc.importers.registry import get_type_name, import_extra
from tlc.importers.source import SourceModel, format_category
from tlc.importers.sources.scikit_learn.fields import get_class_labels, get_feature_names
from tlc.model.definition import Label, ModelDefinition
from tlc.model.features import CategoryFeature, Feature, NumberFeature
from tlc.model.head import ValueOutput
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.limits import MAX_CLASSES, check_count

LABEL_HINT = "give rows with the teacher's labels or with none, or name the label column with `label`"
CHUNK_SIZE = 8192  # rows per call, which bounds a network's activations
MIN_PROBABILITY_AGREEMENT = 0.99  # with `predict`; below it, an estimator has its own threshold


@dataclass(frozen=True)
class BlackBox:
    signature: ModelDefinition  # the features, the label and the classes or value output, and any units
    predict_rows: Callable[[Floats], np.ndarray]  # from a row matrix to class indices, or values
    compute_targets: Callable[[Floats], Floats]  # to a probability per class, or values


def is_black_box(teacher: Any) -> bool:
    """An ONNX tree ensemble is imported instead, since the reference evaluator walks trees in Python."""
    if get_type_name(type(teacher)).endswith(".ModelProto"):
        return not any(node.op_type.startswith("TreeEnsemble") for node in teacher.graph.node)
    return callable(teacher) or (hasattr(teacher, "fit") and hasattr(teacher, "predict"))


def wrap_black_box(
    teacher: Any, data: Any, label: str | None, labels: EncodedStrings | None, task: str | None
) -> BlackBox:
    """`labels` are those given apart from `data`. `task` is None to infer it from the teacher."""
    if get_type_name(type(teacher)).endswith(".ModelProto"):
        from tlc.importers.sources.onnx.evaluation import GraphFunction  # imports the optional onnx package

        teacher = GraphFunction(teacher)
    classes = get_class_labels(teacher) or getattr(teacher, "classes", None) or []
    if hasattr(teacher, "__sklearn_tags__") and teacher.__sklearn_tags__().estimator_type == "regressor":
        task = "regression"
    batch, is_named = read_batch(data)
    columns, label = _find_columns(teacher, batch, is_named, label, classes, has_label=labels is None)
    features, decode_rows = _describe_inputs(teacher, data, batch, columns)
    rows = RowEncoder(features).encode_batch(batch, columns)
    if label is not None:
        labels = batch.encode_strings(batch.names.index(label))

    def bind_method(function: Callable[[Any], Any]) -> Callable[[Floats], np.ndarray]:
        return lambda rows: _call_teacher(lambda chunk: function(decode_rows(chunk)), rows)

    predict = bind_method(teacher if callable(teacher) else teacher.predict)
    outputs = predict(rows)
    if task == "regression":
        if outputs.shape[1] != 1 or outputs.dtype.kind not in "fiu":
            raise InputError(
                f"a regression teacher must return one number per row, got {outputs.shape[1]} of {outputs.dtype}"
            )

        def compute_values(rows: Floats) -> Floats:
            return predict(rows)[:, 0].astype(float)

        signature = ModelDefinition(features, (), (), label=label, value_output=ValueOutput(0, 1))
        return BlackBox(signature, compute_values, compute_values)
    if hasattr(teacher, "predict_proba") and classes and outputs.shape[1] == 1:
        probabilities = (predict_proba := bind_method(teacher.predict_proba))(rows)
        if np.mean(np.array(classes)[probabilities.argmax(axis=1)] == outputs[:, 0]) >= MIN_PROBABILITY_AGREEMENT:
            predict, outputs = predict_proba, probabilities
    classes, convert_outputs = _interpret_outputs(outputs, classes, labels, task)
    if labels is not None and has_other_labels(labels, classes):
        classes = rename_classes(classes, labels, convert_outputs(outputs).argmax(axis=1), LABEL_HINT)
    signature = ModelDefinition(features, tuple(classes), (), label=label)

    def compute_probabilities(rows: Floats) -> Floats:
        return convert_outputs(predict(rows))

    return BlackBox(signature, lambda rows: compute_probabilities(rows).argmax(axis=1), compute_probabilities)


def _find_columns(
    teacher: Any, batch: Batch, is_named: bool, label: str | None, classes: Sequence[Label], has_label: bool
) -> tuple[Sequence[int], str | None]:
    """The indices of the teacher's inputs, and the label's name. `has_label` is whether `batch` may hold one."""
    if is_named and (names := get_feature_names(teacher)):
        columns = find_columns(batch, names)
        return columns, find_label_column(batch, columns, label, classes) if has_label else None
    if count := getattr(teacher, "n_features_in_", None) or getattr(teacher, "column_count", None):
        source = SourceModel("the teacher", count, None, classes, [])
        return find_positional_columns(batch, source, label, classes, is_named and has_label)
    candidates = [label] if label else [name for name in batch.names if has_label and has_label_name(name)]
    if len(label_columns := find_columns(batch, candidates)) > 1:
        raise batch.make_error(f"any of {', '.join(candidates)} may be the label; name it with `label`")
    columns = [column for column, name in enumerate(batch.names) if name and column not in label_columns]
    return columns, batch.names[label_columns[0]] if label_columns else None


def _describe_inputs(
    teacher: Any, data: Any, batch: Batch, columns: Sequence[int]
) -> tuple[tuple[Feature, ...], Callable[[Floats], Any]]:
    """The features, and a function from their row matrix to what the teacher takes: an array, or a named data frame."""
    names, features, values, dtypes = get_feature_names(teacher), list[Feature](), {}, {}
    for index, column in enumerate(columns):
        name = names[index] if names else batch.names[column]
        if hasattr(data, "iloc") and data.dtypes.iloc[column] == "category":
            dtypes[name] = data.dtypes.iloc[column]
            values[index] = list(dtypes[name].categories)
        elif has_strings(batch, column):
            values[index] = [text for text in batch.encode_strings(column).distinct if text]
        features.append(
            CategoryFeature(
                name, tuple(map(format_category, values[index])), "" in batch.encode_strings(column).distinct
            )
            if index in values
            else NumberFeature.from_float_encoding(name, "float64", missing=True)
        )

    def decode_rows(rows: Floats) -> Any:
        array: np.ndarray = rows.astype(object if values else float)
        for index, categories in values.items():
            codes = np.nan_to_num(rows[:, index], nan=len(categories)).astype(int)
            array[:, index] = np.array([*categories, np.nan], dtype=object)[codes]
        if not names:
            return array
        return import_extra("pandas", "pandas").DataFrame(array, columns=names).infer_objects().astype(dtypes)

    return tuple(features), decode_rows


def _call_teacher(function: Callable[[Floats], Any], rows: Floats) -> np.ndarray:
    """Returns a row of outputs for each of `rows`."""
    parts = []
    for chunk in np.array_split(rows, len(rows) // CHUNK_SIZE + 1):
        try:
            with warnings.catch_warnings(action="ignore"):
                output = np.asarray(function(chunk))
        except Exception as error:  # the teacher is the user's code
            raise InputError(f"the teacher raised {error!r} on rows of shape {chunk.shape}") from error
        if output.shape[:1] != (len(chunk),) or not output.size:
            raise InputError(f"the teacher returned shape {output.shape} for {len(chunk):,} rows")
        if output.dtype.kind == "f" and not np.isfinite(output).all():
            raise InputError("the teacher returned NaN or an infinity")
        parts.append(output.reshape(len(chunk), -1))
    return np.concatenate(parts)


def _interpret_outputs(
    outputs: np.ndarray, classes: Sequence[Label], labels: EncodedStrings | None, task: str | None
) -> tuple[Sequence[Label], Callable[[np.ndarray], Floats]]:
    """The classes, and a function to probabilities from outputs that are labels, probabilities or logits."""
    from scipy.special import expit, softmax

    if (count := outputs.shape[1]) > 1:
        is_normalised = outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1, atol=0.01)
        classes = classes if len(classes) == count else range(check_count(count, MAX_CLASSES, "classes"))
        return classes, lambda scores: scores.astype(float) if is_normalised else softmax(scores.astype(float), axis=1)
    if not classes and outputs.dtype.kind == "f" and (outputs % 1).any():
        is_probability = outputs.min() >= 0 and outputs.max() <= 1
        if not (task or is_probability):
            raise InputError(
                'the teacher returns one real number per row; give `task="regression"` for a value, or '
                '`task="classification"` for a logit'
            )
        convert = np.asarray if is_probability else expit
        return (0, 1), lambda scores: np.hstack([1 - convert(scores), convert(scores)]).astype(float)
    if not classes:
        classes = [int(label) if isinstance(label, float) else label for label in np.unique(outputs).tolist()]
        check_count(len(classes), MAX_CLASSES, "classes")
        if labels and set(range(len(classes))) <= set(indices := find_label_classes(labels.distinct, classes)):
            classes += [name for name, i in zip(labels.distinct, indices, strict=True) if name and i == len(classes)]
    known = np.array(classes, dtype=object)

    def encode_labels(predicted: np.ndarray) -> Floats:
        matches = predicted.astype(object) == known
        return np.where(matches.any(axis=1, keepdims=True), matches, 1 / len(known))

    return classes, encode_labels
