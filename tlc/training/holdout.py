"""The validation rows of a regression trainer."""

import numpy as np

from tlc.data.dataset import Dataset, hash_rows

VALIDATION_FRACTION, MAX_VALIDATION_ROWS = 0.1, 4000
MIN_ROWS_TO_VALIDATE = 200  # distinct rows; with fewer, all are needed to learn from


def split_regression_rows(dataset: Dataset, random: np.random.Generator) -> tuple[Dataset, Dataset, Dataset]:
    """Return the rows of positive weight, then their split into training and validation rows.

    Rows with equal features stay on one side, so that copies do not inflate the validation score.
    """
    if dataset.weights is not None:
        dataset = dataset.select_rows(dataset.weights > 0)
    keys, groups = np.unique(hash_rows(dataset.rows), return_inverse=True)
    count = min(int(VALIDATION_FRACTION * len(keys)), MAX_VALIDATION_ROWS) if len(keys) >= MIN_ROWS_TO_VALIDATE else 0
    is_held_out = random.permutation(len(keys))[groups] < count
    return dataset, dataset.select_rows(~is_held_out), dataset.select_rows(is_held_out)
