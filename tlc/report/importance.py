"""Permutation importance: how much the circuit's output depends on each feature."""

from itertools import batched

import numpy as np

from tlc.model.definition import ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.support.arrays import Floats

MAX_EVALUATED_ROWS = 100_000  # over all features
MAX_ROWS_PER_FEATURE, MIN_ROWS_PER_FEATURE = 4000, 32
MAX_CHUNK_ELEMENTS = 1 << 22


def compute_importances(model: ModelDefinition, rows: Floats) -> dict[str, float]:
    """Return the effect of shuffling each feature that `model` reads among `rows`, by name, the largest first.

    That is the fraction of rows whose class changes or, for a regressor, the mean change relative to the range.
    """
    features, generator, evaluator = sorted(model.used_features), np.random.default_rng(0), ModelEvaluator(model)
    if not features:
        return {}
    count = int(np.clip(MAX_EVALUATED_ROWS // len(features), MIN_ROWS_PER_FEATURE, MAX_ROWS_PER_FEATURE))
    sample, donors = (rows[generator.integers(len(rows), size=count)] for _ in range(2))
    baseline, importances = evaluator.classify_rows(sample), dict[str, float]()
    for chunk in batched(features, max(MAX_CHUNK_ELEMENTS // sample.size, 1), strict=False):
        shuffled = np.tile(sample, (len(chunk), 1, 1))
        shuffled[range(len(chunk)), :, chunk] = donors.T[list(chunk)]
        changes = abs(
            evaluator.classify_rows(shuffled.reshape(-1, rows.shape[1])).reshape(len(chunk), count) - baseline
        )
        effects = changes / max(int(np.ptp(baseline)), 1) if model.head.is_regression else changes > 0
        importances |= {model.features[i].name: float(row.mean()) for i, row in zip(chunk, effects, strict=True)}
    return dict(sorted(importances.items(), key=lambda item: -item[1]))
