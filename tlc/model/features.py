"""Features, and the terms that are a threshold unit's inputs.

A row matrix holds floats, with a column per feature. NaN is a missing value. A category is its index in the
feature's `categories`, and an unknown category is the length of that tuple.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tlc.support.arrays import Bools, Floats
from tlc.support.limits import MAX_CATEGORIES, check_count
from tlc.support.word_format import FixedPointFormat

Encoding = Literal["float32", "float64"]
NumberBase = Literal[2, 10, 16]


def cast_float(values: ArrayLike, encoding: Encoding) -> np.ndarray:
    """Round `values` to the nearest floats of `encoding`. An overflow gives an infinity."""
    with np.errstate(over="ignore"):
        return np.asarray(values, float).astype(encoding)


@dataclass(frozen=True)
class Code:
    """An unsigned fixed-point representation: `floor((value - offset) / step)`, clamped to `bits` bits."""

    offset: float
    step: float
    bits: int

    def quantise(self, values: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip(np.floor((np.asarray(values, float) - self.offset) / self.step), 0, 2**self.bits - 1)


@dataclass(frozen=True)
class NumberFeature:
    """A number, clamped to `low`..`high`. With a `code`, units weigh the code and not the value.

    With an `encoding` it is an IEEE float, whose range is infinite. A unit that weighs one weighs no other feature.
    """

    name: str
    low: float
    high: float
    integer: bool = False
    missing: bool = False  # whether a value may be missing
    code: Code | None = None
    encoding: Encoding | None = None
    # A stored explore directory holds a hash of the `repr`, so that omits the fields added since.
    number_base: NumberBase = field(default=10, repr=False)  # of the digit strings in its training data and later data
    word: FixedPointFormat | None = field(default=None, repr=False)  # its format on the input bus
    training_range: tuple[float, float] | None = field(default=None, repr=False)  # if `low`..`high` is wider

    @classmethod
    def from_float_encoding(cls, name: str, encoding: Encoding, missing: bool) -> NumberFeature:
        return cls(name, -np.inf, np.inf, missing=missing, encoding=encoding)

    @property
    def has_integer_values(self) -> bool:
        """Whether `encode_values` returns only integers."""
        return self.integer or self.code is not None

    @property
    def observed_range(self) -> tuple[float, float]:
        """The values that the model was made for. Any other value is reported."""
        return self.training_range or (self.low, self.high)

    @property
    def has_aligned_code(self) -> bool:
        """Whether the feature has a word, and a code whose edges are the multiples of a power of two."""
        code = self.code
        return bool(self.word and code and math.frexp(code.step)[0] == 0.5 and not code.offset % code.step)

    def encode_values(self, values: ArrayLike) -> Floats:
        """Return the inputs of the units: `values` rounded to the `encoding`, or clamped and then quantised."""
        if self.encoding:
            return cast_float(values, self.encoding).astype(float)
        clamped = np.clip(np.asarray(values, float), self.low, self.high)
        if self.code and self.has_aligned_code:  # or subtracting the offset could round up across an edge
            clamped = np.floor(clamped / self.code.step) * self.code.step
        return self.code.quantise(clamped) if self.code else clamped

    @property
    def code_range(self) -> tuple[float, float]:
        low, high = self.encode_values([self.low, self.high]).tolist()
        return low, high


@dataclass(frozen=True)
class CategoryFeature:
    name: str
    categories: tuple[str, ...]
    missing: bool = False  # whether a missing value has its own term
    unknown: bool = False  # whether an unlisted category is allowed; all its terms are 0

    def __post_init__(self) -> None:
        check_count(len(self.categories), MAX_CATEGORIES, f"categories of {self.name!r}", 0)


Feature = NumberFeature | CategoryFeature


@dataclass(frozen=True)
class Bit:
    """One bit of a feature's code, 0 being the lowest. A unit that reads it has no other term, weight 1 and no bias."""

    position: int


@dataclass(frozen=True)
class HighBits:
    """A feature's code shifted right by `shift` bits, which needs a narrower adder than the whole code."""

    shift: int


class Term(NamedTuple):
    """One input of a unit: a number (0 if missing), bits of its code, or a category or missing-value indicator."""

    feature: int
    part: Literal["value", "missing"] | int | Bit | HighBits = "value"

    @property
    def shift(self) -> int | None:
        """The number of low bits that a term on a number's value drops; None for a single bit or an indicator."""
        return self.part.shift if isinstance(self.part, HighBits) else 0 if self.part == "value" else None


class EncodedInputs(NamedTuple):
    """Rows after clamping and quantisation, with a column per feature."""

    values: Floats
    is_missing: Bools

    @classmethod
    def from_rows(cls, features: Sequence[Feature], rows: Floats) -> EncodedInputs:
        is_missing = np.isnan(rows)
        values = np.array(rows, dtype=float, order="F")
        for column, feature in enumerate(features):
            if isinstance(feature, NumberFeature):
                values[:, column] = np.where(is_missing[:, column], 0, feature.encode_values(values[:, column]))
            else:
                values[is_missing[:, column], column] = len(feature.categories)
        return cls(values, is_missing)

    def build_term_matrix(self, terms: Sequence[Term]) -> Floats:
        """Return a matrix with a column for each of `terms`."""
        matrix = np.empty((len(self.values), len(terms)), order="F")
        for column, (feature, part) in enumerate(terms):
            if part == "value":
                matrix[:, column] = self.values[:, feature]
            elif part == "missing":
                matrix[:, column] = self.is_missing[:, feature]
            elif isinstance(part, HighBits):
                matrix[:, column] = np.floor(self.values[:, feature] * 0.5**part.shift)
            elif isinstance(part, Bit):
                matrix[:, column] = self.values[:, feature].astype(np.int64) >> part.position & 1
            else:
                matrix[:, column] = self.values[:, feature] == part
        return matrix


def list_terms(features: Sequence[Feature]) -> list[Term]:
    terms = []
    for index, feature in enumerate(features):
        if isinstance(feature, NumberFeature):
            terms.append(Term(index))
        else:
            terms += [Term(index, category) for category in range(len(feature.categories))]
        if feature.missing:
            terms.append(Term(index, "missing"))
    return terms
