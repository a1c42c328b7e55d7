"""The error of a regressor's values."""

from dataclasses import dataclass

import numpy as np

from tlc.support.arrays import Floats


@dataclass(frozen=True)
class RegressionMetrics:
    rmse: float
    r2: float  # the fraction of the targets' variance that is explained; for constant targets, 1 if exact and else 0

    @classmethod
    def from_predictions(cls, values: Floats, targets: Floats, weights: Floats | None = None) -> RegressionMetrics:
        squared_error = float(np.average((values - targets) ** 2, weights=weights))
        variance = float(np.average((targets - np.average(targets, weights=weights)) ** 2, weights=weights))
        return cls(squared_error**0.5, 1 - squared_error / variance if np.ptp(targets) else float(not squared_error))

    def __str__(self) -> str:
        return f"RMSE {self.rmse:.4g} and R² {self.r2:.4f}"
