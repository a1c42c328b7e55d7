"""Compares a regressor's circuit with its software model, and both with the targets."""

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.model.metrics import RegressionMetrics
from tlc.model.values import ValueEncoding
from tlc.support.arrays import Floats, Ints

FLOAT_TOLERANCE = 2.0**-49  # relative: the rounding errors of two values


class ValueComparison:
    def __init__(self, build: BuildDirectory) -> None:
        self.circuit, self.software = map(ValueEncoding.from_model, (build.model, build.source_model))
        self.max_error = build.manifest.fidelity.max_value_error
        self._labelled: list[Floats] = [np.empty((3, 0))]  # the circuit's values, the software's, and the targets

    def add_batch(self, patterns: Ints, software_scores: Ints, targets: np.ndarray | None) -> tuple[Floats, int]:
        """Return the value of each of `patterns` on `value_o`, and how many are beyond the build's rounding error."""
        values, expected = self.circuit.decode_patterns(patterns), self.software.decode_scores(software_scores)
        if targets is not None:
            self._labelled.append(np.array([values, expected, targets])[:, np.isfinite(targets)])
        float_error = FLOAT_TOLERANCE * (np.abs(expected) + abs(self.software.offset)) if self.max_error else 0
        return values, int(np.count_nonzero(np.abs(values - expected) > self.max_error + float_error))

    def compute_metrics(self) -> tuple[RegressionMetrics, RegressionMetrics] | tuple[None, None]:
        """Return those of the circuit and of the software, if any row had a target."""
        values, expected, targets = np.hstack(self._labelled)
        if not len(targets):
            return None, None
        return RegressionMetrics.from_predictions(values, targets), RegressionMetrics.from_predictions(
            expected, targets
        )
