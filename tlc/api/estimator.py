"""tlc's trainers as a scikit-learn classifier and regressor."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, _safe_indexing, check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tlc.api.arguments import ColumnOptions, EstimatorParameters, RandomStateOptions, RegressorParameters
from tlc.api.datasets import build_dataset, build_regression_dataset, get_label_name
from tlc.api.model import wrap_model
from tlc.api.notes import warn_notes
from tlc.api.probabilities import compute_leaf_probabilities, compute_probabilities
from tlc.api.signatures import accept_parameters
from tlc.api.training import check_values_not_constant, create_trainer, format_constant_model_hint
from tlc.data.dataset import Dataset
from tlc.data.frames import make_batch, to_dense_array
from tlc.data.row_encoding import RowEncoder
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import NumberFeature
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import CheckError, InputError
from tlc.training.accuracy import evaluate_model
from tlc.training.options import TrainOptions
from tlc.training.trainer import TrainedModel


class _BaseTLUTree(BaseEstimator):
    """The validation of the input, and the training, that the classifier and the regressor share."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _read_parameters[T: RandomStateOptions](self, parameters_type: type[T]) -> tuple[T, TrainOptions]:
        parameters = parameters_type(**{name: getattr(self, name) for name in vars(parameters_type())})
        return parameters, parameters.convert_to(TrainOptions, seed=_draw_seed(parameters.random_state))

    def _validate_training_rows(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        data, labels = self._validate_rows(X, y=y, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(data, labels)
        return data, labels

    def _train_model(self, dataset: Dataset, options: TrainOptions) -> TrainedModel:
        trained = create_trainer(options).fit(dataset)
        self.model_ = wrap_model(trained.model, None)
        self.n_units_, self.luts_ = len(self.model_.units), trained.luts
        return trained

    def _validate_rows(self, X: Any, y: Any = "no_validation", reset: bool = False) -> Any:
        """Return a data frame unchanged, and anything else as a dense array."""
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, accept_sparse=True, ensure_all_finite=False, estimator=self)
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        return to_dense_array(X) if sparse.issparse(X) else X

    def _encode_rows(self, data: Any, omitted_row_count: int = 0) -> Floats:
        """`omitted_row_count` counts valid rows that are not in `data`, for the totals in warnings."""
        encoder = RowEncoder(self.model_.features)
        rows = encoder.encode_batch(make_batch(data), range(self.n_features_in_))
        encoder.row_count += omitted_row_count
        warn_notes(encoder.format_warnings())
        return rows


class TLUTreeClassifier(ClassifierMixin, _BaseTLUTree):
    """A tree of threshold logic units, or with `max_luts` a LUT network, which `tlc.compile` turns into a circuit.

    Columns may hold numbers, strings or missing values. As in the circuit, a number outside the training range is
    clamped, with a warning. A missing value in a numeric column that had none in training is an error, since the
    circuit has no code for it. The docstring of `__init__` lists the parameters.

    Attributes
    ----------
    model_ : the `tlc.Model`, to save or compile.
    classes_ : the labels, in the order of the columns of `predict_proba`.
    n_units_ : the number of threshold units.
    validation_accuracy_ : the accuracy on held-out rows, or None.
    validation_recall_ : each class's recall on those rows, by the label as a string, or None.
    luts_ : the area that synthesis measured under `max_luts`, or None.
    """

    @accept_parameters(EstimatorParameters)
    def __init__(self, **parameters: Any) -> None:
        self.__dict__.update(parameters)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows `X` with the labels `y`. An integer `sample_weight` equals that many copies of its row."""
        parameters, options = self._read_parameters(EstimatorParameters)
        data, labels = self._validate_training_rows(X, y)
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        data, class_indices, weights = _drop_unweighted_rows(data, class_indices, sample_weight)
        dataset = build_dataset(data, self.classes_, class_indices, parameters, get_label_name(y), weights)
        trained = self._train_model(dataset, options)
        self.validation_accuracy_, self.validation_recall_ = trained.validation_accuracy, trained.validation_recall
        with _convert_check_error_to_warning():
            evaluate_model(self.model_, dataset).check_not_constant(self.model_, format_constant_model_hint(options))
        self._tree = evaluator if (evaluator := ModelEvaluator(self.model_)).supports_jit else None
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row."""
        check_is_fitted(self)
        data = self._validate_rows(X)
        if self._tree is None:
            return self.classes_[ModelEvaluator(self.model_).classify_rows(self._encode_rows(data))]
        return self.classes_[self._tree.leaf_classes][self._find_leaves(self._tree, data)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the class fractions of each row's leaf, or under `max_luts` the softmax of its votes."""
        check_is_fitted(self)
        data = self._validate_rows(X)
        if self._tree is None:
            return compute_probabilities(self.model_, self._encode_rows(data))
        return compute_leaf_probabilities(self.model_)[self._find_leaves(self._tree, data)]

    def _find_leaves(self, tree: ModelEvaluator, data: Any) -> Ints:
        if all(isinstance(feature, NumberFeature) for feature in self.model_.features):
            array = np.asarray(data)
            if array.dtype in (np.float64, np.float32, np.int64):  # such an array is the row matrix already
                leaves, is_valid, is_clamped = tree.find_leaves(array)
                if is_valid:
                    if clamped_count := int(is_clamped.sum()):
                        self._encode_rows(array[is_clamped], len(array) - clamped_count)  # for its warning
                    return leaves
        return tree.find_leaves(self._encode_rows(data))[0]


class TLUTreeRegressor(RegressorMixin, _BaseTLUTree):
    """A regression tree of threshold logic units, or with `max_luts` a LUT network or a weighted sum.

    It reads columns as `TLUTreeClassifier` does. The docstring of `__init__` lists the parameters.

    Attributes
    ----------
    model_ : the `tlc.Model`, to save or compile.
    n_units_ : the number of threshold units.
    validation_metrics_ : the `rmse` and `r2` on held-out rows, or None.
    luts_ : the area that synthesis measured under `max_luts`, or None.
    """

    @accept_parameters(RegressorParameters)
    def __init__(self, **parameters: Any) -> None:
        self.__dict__.update(parameters)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows `X` with the targets `y`. An integer `sample_weight` equals that many copies of its row."""
        parameters, options = self._read_parameters(RegressorParameters)
        data, targets = self._validate_training_rows(X, y)
        targets = check_array(targets, ensure_2d=False, dtype=float, input_name="y", estimator=self)
        data, targets, weights = _drop_unweighted_rows(data, targets, sample_weight)
        columns = parameters.convert_to(ColumnOptions)
        dataset = build_regression_dataset(data, targets, columns, get_label_name(y), weights)
        self.validation_metrics_ = self._train_model(dataset, options).validation_metrics
        with _convert_check_error_to_warning():
            check_values_not_constant(self.model_, dataset, options)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the value of each row, which the circuit gives too."""
        check_is_fitted(self)
        return ModelEvaluator(self.model_).compute_values(self._encode_rows(self._validate_rows(X)))


@contextmanager
def _convert_check_error_to_warning() -> Iterator[None]:
    """scikit-learn requires that `fit` accept labels that cannot be learned."""
    try:
        yield
    except CheckError as error:
        warnings.warn(str(error), ConvergenceWarning, stacklevel=4)


def _drop_unweighted_rows(data: Any, labels: np.ndarray, sample_weight: Any) -> tuple[Any, np.ndarray, Floats | None]:
    """Return the rows, labels and weights. A row of weight 0 must not widen a feature's range."""
    weights = None if sample_weight is None else _check_sample_weight(sample_weight, len(labels))
    if weights is None or weights.all():
        return data, labels, weights
    indices = np.flatnonzero(weights)
    return _safe_indexing(data, indices), labels[indices], weights[indices]


def _draw_seed(random_state: Any) -> int:
    return int(random_state if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**31))


def _check_sample_weight(sample_weight: Any, row_count: int) -> Floats:
    is_scalar = np.isscalar(sample_weight)
    weights = np.full(row_count, sample_weight, float) if is_scalar else np.asarray(sample_weight, float)
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight must have shape ({row_count},), got {weights.shape}")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative")
    if not weights.any():
        raise InputError("sample_weight must have at least one number that is not zero")
    return weights
