"""The interface of every trainer. `tree.trainer` and `lut_network.trainer` implement it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from tlc.data.dataset import Dataset
from tlc.model.definition import ModelDefinition
from tlc.model.metrics import RegressionMetrics
from tlc.support.arrays import Floats
from tlc.training.accuracy import Recall

type Teacher = Callable[[Floats], Floats]  # from a row matrix to a column of probabilities per class, or to values


class CircuitMeter(Protocol):
    """Measures a model's circuit. The API supplies it, since training does not depend on the compiler."""

    def measure_luts(self, model: ModelDefinition) -> int:
        """Return the area of the combinational circuit, by synthesis."""

    def estimate_luts(self, model: ModelDefinition) -> int:
        """Return the same area, without synthesis."""

    def estimate_latency(self, model: ModelDefinition) -> int:
        """Return the depth of the pipelined circuit in clock cycles, without synthesis."""


@dataclass(frozen=True)
class TrainedModel:
    model: ModelDefinition
    validation_accuracy: float | None = None  # on held-out rows, under the data set's weights
    validation_recall: Recall | None = None
    luts: int | None = None  # None if the trainer did not measure the area
    validation_metrics: RegressionMetrics | None = None  # a regressor's, in place of accuracy and recall


class Trainer(Protocol):
    def fit(self, dataset: Dataset) -> TrainedModel:
        """Train a model with the features and classes of `dataset`."""
