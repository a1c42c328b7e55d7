"""Maps split thresholds back through the preprocessing steps exactly, by bisection on the raw values."""

from collections.abc import Callable, Sequence

import numpy as np

from tlc.importers.preprocessing import Step, apply_steps
from tlc.importers.source import NumericSplit
from tlc.model.features import Encoding
from tlc.model.floats import FLOAT_BITS, decode_floats, encode_floats
from tlc.support.arrays import Floats, Ints

MAX_INTEGER = 2**51


def find_float_thresholds(steps: Sequence[Step], splits: Sequence[NumericSplit], encoding: Encoding) -> list[float]:
    """For each split, the largest raw value that takes the false branch, or NaN if not even -inf does."""

    def decode_ranks(ranks: Ints) -> Floats:
        return np.copysign(decode_floats(np.abs(ranks), encoding), ranks)

    return _bisect_ranks(steps, splits, decode_ranks, int(encode_floats(np.inf, encoding)), FLOAT_BITS[encoding])


def find_integer_thresholds(steps: Sequence[Step], splits: Sequence[NumericSplit]) -> list[float]:
    """As `find_float_thresholds`, among the integers of magnitude up to `MAX_INTEGER`."""
    return _bisect_ranks(steps, splits, lambda ranks: ranks.astype(float), MAX_INTEGER, MAX_INTEGER.bit_length() + 1)


def _bisect_ranks(
    steps: Sequence[Step], splits: Sequence[NumericSplit], decode: Callable[[Ints], Floats], max_rank: int, bits: int
) -> list[float]:
    if not splits:
        return []
    columns, thresholds = np.array([s.column for s in splits]), np.array([s.threshold for s in splits])
    lower, upper = np.full(len(splits), -max_rank - 1), np.full(len(splits), max_rank + 1)
    for _ in range(bits):
        midpoints = np.maximum((lower >> 1) + (upper >> 1) + (lower & upper & 1), -max_rank)
        is_true = apply_steps(steps, decode(midpoints), columns) >= thresholds
        lower, upper = np.where(is_true, lower, midpoints), np.where(is_true, midpoints, upper)
    return np.where(lower < -max_rank, np.nan, decode(lower)).tolist()
