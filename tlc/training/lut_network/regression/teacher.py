"""The model that labels a regressor's augmented rows: a mixture of a neural network and boosted trees."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neural_network import MLPRegressor

from tlc.data.dataset import Dataset
from tlc.support.arrays import Floats, Ints
from tlc.training.lut_network.augmentation import Augmenter
from tlc.training.lut_network.distillation import Distiller
from tlc.training.lut_network.encoding import Matrix
from tlc.training.lut_network.teacher import (
    AVERAGED_EPOCH_COUNT,
    EPOCH_COUNT,
    EPOCH_ROWS,
    HIDDEN_LAYER_SIZES,
    MAX_FOREST_ELEMENTS,
    Ensemble,
    average_parameters,
)

MIN_WEIGHT = 0.15  # a member with less is not worth its time


class TargetScale(NamedTuple):
    mean: float
    std: float

    def standardise(self, values: Floats | None) -> Matrix:
        assert values is not None
        return ((values - self.mean) / self.std).astype(np.float32)


class RegressionEnsemble(Ensemble):
    """It predicts standardised targets."""

    def __init__(self, scale: TargetScale, random: np.random.Generator) -> None:
        self.scale, self.random, self.epoch_count = scale, random, EPOCH_COUNT
        state = np.random.RandomState(random.integers(2**31))
        self.network = MLPRegressor(hidden_layer_sizes=HIDDEN_LAYER_SIZES, learning_rate_init=3e-3, random_state=state)
        self.trees = HistGradientBoostingRegressor(
            learning_rate=0.15, max_iter=80, max_leaf_nodes=48, max_features=0.6, early_stopping=False, random_state=0
        )
        self.tree_weight = 0.5

    def fit(self, augmenter: Augmenter, executor: Executor) -> None:
        """A second `fit` continues the network from the first."""
        self.encoder, dataset = augmenter.encoder, augmenter.dataset
        rows, targets = self.encoder.normalise(augmenter.matrix), self.scale.standardise(dataset.targets)
        network = executor.submit(self._fit_network, rows, targets, augmenter.probabilities)
        self.tree_weight *= rows.size <= MAX_FOREST_ELEMENTS
        if self.tree_weight:
            self.trees.set_params(min_samples_leaf=int(np.clip(len(rows) // 100, 1, 10)))
            self.trees.fit(rows, targets, dataset.weights)
        network.result()

    def _fit_network(self, rows: Matrix, targets: Matrix, probabilities: Floats) -> None:
        size, network = min(max(EPOCH_ROWS, len(rows)), 40 * len(rows), 4 * EPOCH_ROWS), self.network
        network.batch_size = min(int(np.clip(size // 100, 32, 256)), size)
        history = []
        for _ in range(self.epoch_count):
            indices = self.random.choice(len(rows), size, p=probabilities)
            network.partial_fit(rows[indices], targets[indices])
            history.append([array.copy() for array in (*network.coefs_, *network.intercepts_)])
        average_parameters(network, history)
        self.epoch_count = AVERAGED_EPOCH_COUNT

    def select_weights(self, validation: Dataset) -> None:
        """Takes the mixture with the lowest squared error on `validation`."""
        if self.tree_weight:
            smooth, sharp = self._predict_members(self.encoder.encode_rows(validation.rows))
            weighted = (sharp - smooth) * (1 if validation.weights is None else validation.weights)
            weight = (
                weighted @ (self.scale.standardise(validation.targets) - smooth) / (weighted @ (sharp - smooth) or 1)
            )
            self.tree_weight = min(float(weight), 1) if weight > MIN_WEIGHT else 0

    def estimate_errors(self, matrix: Matrix) -> Matrix:
        """The members disagree where there are few training rows."""
        return np.abs(np.subtract(*self._predict_members(matrix)))

    def predict_values(self, matrix: Matrix) -> Matrix:
        smooth, sharp = self._predict_members(matrix)
        return smooth + np.float32(self.tree_weight) * (sharp - smooth)

    def _predict_members(self, matrix: Matrix) -> tuple[Matrix, Matrix]:
        smooth = self.network.predict(rows := self.encoder.normalise(matrix))
        return smooth, self.trees.predict(rows).astype(np.float32) if self.tree_weight else smooth


class RegressionDistiller(Distiller):
    """A set has one rank, whose targets are standardised values."""

    scale: TargetScale

    def _create_ensemble(self, dataset: Dataset) -> Ensemble:
        return RegressionEnsemble(self.scale, self.random.spawn(1)[0])

    def _label_rows(self, rows: Matrix, origins: Ints) -> tuple[NDArray[np.int16], NDArray[np.float32]]:
        targets = self.augmenter.dataset.targets
        assert targets is not None
        if isinstance(self.ensemble, RegressionEnsemble):
            limits = self.scale.standardise(np.array([targets.min(), targets.max()]))
            values = np.clip(self.ensemble.predict_values(rows), *limits)
        else:
            values = self.scale.standardise(targets[origins])
        if self.teacher:
            values = (values + self.scale.standardise(self.teacher(self.augmenter.encoder.decode_rows(rows)))) / 2
        return np.zeros((1, len(rows)), np.int16), values[None]
