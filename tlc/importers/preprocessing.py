"""A source's preprocessing as a sequence of single operations, which reproduces its floating-point rounding."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from tlc.model.features import cast_float
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError

ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide}


type StepKind = Literal["add", "subtract", "multiply", "divide", "clip", "flush", "cast_float32", "project"]


class Step(NamedTuple):
    """`constants` has one value per column, except for "clip" (two bounds), "flush" (one) and "project" (a matrix)."""

    kind: StepKind
    constants: Floats


CAST_FLOAT32 = Step("cast_float32", np.zeros(0))


def apply_steps(steps: Sequence[Step], values: Floats, columns: Ints) -> Floats:
    """Applies elementwise `steps` to each value, with the constants of its entry in `columns`. It is monotonic."""
    with np.errstate(over="ignore", under="ignore"):
        for kind, constants in steps:
            if kind == "cast_float32":
                values = cast_float(values, "float32").astype(float)
            elif kind == "clip":
                values = np.clip(values, *constants)
            elif kind == "flush":
                values = np.where(np.abs(values) > constants, values, 0)
            elif not np.isfinite(operands := constants[columns]).all() or (
                kind in ("multiply", "divide") and operands.min() <= 0
            ):
                raise InputError("tlc cannot represent a scaler whose factors are not finite and positive")
            else:
                values = ARITHMETIC[kind](values, operands)
    return values


def estimate_relative_error(steps: Sequence[Step]) -> float:
    """An approximate bound on the rounding error of a weighted sum after `steps`, relative to its terms' magnitudes."""
    if any(step.kind == "cast_float32" for step in steps):
        return float(np.finfo(np.float32).eps)
    return 64 * float(np.finfo(float).eps)


def fold_steps(steps: Sequence[Step], weights: Floats, bias: float) -> tuple[Floats, float]:
    """Converts `weights` and `bias` on the output of `steps` to equivalent ones on the raw row."""
    for kind, constants in reversed(steps):
        if kind == "clip":
            raise InputError("tlc cannot represent a scaler with clip=True before PCA or a linear classifier")
        if kind in ("add", "subtract"):
            bias = float(ARITHMETIC[kind](bias, weights @ constants))
        elif kind in ("multiply", "divide"):
            weights = ARITHMETIC[kind](weights, constants)
        elif kind == "project":
            weights = constants @ weights
    return weights, bias


def count_output_columns(steps: Sequence[Step], column_count: int) -> int:
    for kind, constants in steps:
        if kind == "project" or kind in ARITHMETIC:
            if len(constants) != column_count:
                raise InputError(f"a preprocessing step expects {len(constants):,} columns, got {column_count:,}")
            column_count = constants.shape[-1]
    return column_count
