"""Columns read from a file, and the parsing of their numbers in any locale or base."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tlc.data.columns import (
    FORTRAN_EXPONENT,
    Batch,
    EncodedStrings,
    ParsedNumbers,
    ValueParseError,
    find_columns,
)
from tlc.data.frames import ArrayColumn
from tlc.data.number_bases import SAMPLE_SIZE, detect_base, is_fixed_width, parse_integer
from tlc.model.features import NumberBase
from tlc.support.arrays import Bools, Floats, Ints

type ArrowArray = pa.Array | pa.ChunkedArray
SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
MINUS = "\N{MINUS SIGN}"
OTHER_MARK = {".": ",", ",": "."}
GROUPING = {mark: f"{other}'\N{RIGHT SINGLE QUOTATION MARK}{SPACES}" for mark, other in OTHER_MARK.items()}
NUMBER = {
    mark: rf"^[+{MINUS}-]?((\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+|{FORTRAN_EXPONENT})?|(?i:inf|infinity)"
    rf"|[1-9]\d{{0,2}}([{GROUPING[mark]}]\d{{3}})+([{mark}]\d*)?)$"
    for mark in OTHER_MARK
}


def _to_numpy(values: ArrowArray) -> np.ndarray:
    """Arrow's own `to_numpy` imports pandas, as does any Python value passed to Arrow, which triples the start-up."""
    array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return np.from_dlpack(array) if len(array) else np.zeros(0, dtype=np.int64)


def _to_mask(flags: ArrowArray) -> Bools:
    return _to_numpy(flags.cast(pa.uint8())).astype(bool)


def _match_pattern(values: ArrowArray, pattern: str) -> Bools:
    return _to_mask(pc.match_substring_regex(values, pattern))


def _contains_any(values: ArrowArray, characters: str) -> bool:
    """Whether any of the characters is in the column's storage: far faster than testing each value."""
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    stored = b"".join(chunk.buffers()[2] or b"" for chunk in chunks)
    return any(code[:1] in stored and code in stored for code in map(str.encode, characters))


def _cast_floats(values: ArrowArray) -> Floats | None:
    """The numbers, if every value is a plain one."""
    try:
        values[:64].cast(pa.float64())  # a failing cast is slow, so let it fail on a few values
        return _to_numpy(values.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _is_mark_unambiguous(values: ArrowArray, mark: str) -> bool:
    """Whether some value is a number only if `mark` is the decimal mark."""
    if not _contains_any(values, mark):
        return False
    values = pc.utf8_trim_whitespace(values)
    return bool((_match_pattern(values, NUMBER[mark]) & ~_match_pattern(values, NUMBER[OTHER_MARK[mark]])).any())


@dataclass
class Notation:
    """The decimal marks seen in a file so far. `1,234` alone could be either of two numbers."""

    delimiter: str = ","
    marks: set[str] = field(default_factory=set)
    bases: dict[int | None, NumberBase] = field(default_factory=dict)  # by column; None: any fixed-width column

    def update_marks(self, columns: list[ArrowArray]) -> None:
        if self.delimiter == ";" or any(_contains_any(values, ",") for values in columns):
            unproved = set(OTHER_MARK) - self.marks
            self.marks |= {mark for mark in unproved if any(_is_mark_unambiguous(values, mark) for values in columns)}

    def normalise_marks(self, values: ArrowArray) -> ArrowArray | None:
        """The values with decimal points, where the file's marks settle that without a look at each value."""
        if self.marks == {","}:
            if _contains_any(values, "."):
                return None
            return pc.replace_substring(values, ",", ".") if _contains_any(values, ",") else values
        return values if self.marks or self.delimiter != ";" or not _contains_any(values, ".") else None

    def detect_mark(self, values: ArrowArray) -> str | None:
        """The mark that most of a column's own values prove, or failing that, the file's. None if ambiguous."""
        points, commas = _contains_any(values, "."), _contains_any(values, ",")
        if not commas and (not points or self.normalise_marks(values) is not None):
            return "."
        by_point, by_comma = (_match_pattern(values, NUMBER[mark]) for mark in ".,")
        if (by_point != by_comma).any():
            return "." if by_point.sum() >= by_comma.sum() else ","
        if self.marks == {"."} or (self.marks == {","} and (self.delimiter == ";" or not points)):
            return next(iter(self.marks))
        has_three_decimals = _match_pattern(values, "[.,]")[by_point].all() and not (points and commas)
        if not self.marks and self.delimiter == ";" and has_three_decimals:
            return "," if commas else "."
        return None


@dataclass(frozen=True)
class ArrowColumn:
    """A numeric column gives its stored values. Any other is parsed, on demand, as its CSV export would be."""

    values: ArrowArray
    notation: Notation
    index: int

    @property
    def _is_numeric(self) -> bool:
        return pa.types.is_integer(self.values.type) or pa.types.is_floating(self.values.type)

    @property
    def dtype(self) -> np.dtype:
        is_typed = self._is_numeric or pa.types.is_boolean(self.values.type)
        return np.dtype(self.values.type.to_pandas_dtype() if is_typed else float)

    @cached_property
    def _strings(self) -> ArrowArray:
        try:
            values = self.values.cast(pa.string())
        except pa.ArrowException:  # lists, records and raw bytes
            values = pa.array([None if value is None else str(value) for value in self.values.to_pylist()], pa.string())
        return values.fill_null("") if values.null_count else values

    def encode_strings(self) -> EncodedStrings:
        if pa.types.is_floating(self.values.type):  # Arrow would print 1e10 with an exponent
            return ArrayColumn(self.values.to_numpy()).encode_strings()
        return _encode_strings(self._strings)

    def parse_numbers(self, base: NumberBase) -> ParsedNumbers:
        if self._is_numeric:
            return ArrayColumn(self.values.to_numpy()).parse_numbers()
        values = self._strings
        values = pc.utf8_trim_whitespace(values) if _contains_any(values, SPACES + "\t\n") else values
        if (base := self._resolve_base(values, base)) != 10:
            return ParsedNumbers(*_parse_integers(values, base), base)
        is_invalid = np.zeros(len(values), dtype=bool)
        plain = self.notation.normalise_marks(values)
        if plain is not None and (numbers := _cast_floats(plain)) is not None:
            return ParsedNumbers(numbers, is_invalid)
        mark = self.notation.detect_mark(values)
        matches = pc.match_substring_regex(values, NUMBER[mark or "."])
        numbers, is_decimal = np.empty(len(values)), _to_mask(matches)
        numbers[is_decimal] = _parse_decimals(values.filter(matches), mark or ".")
        others = values.filter(pc.invert(matches))
        numbers[~is_decimal], is_invalid[~is_decimal] = _parse_integers(others, 0)
        if mark is None and not is_invalid.any() and (ambiguous := is_decimal & _match_pattern(values, "[.,]")).any():
            raise ValueParseError(
                int(ambiguous.argmax()),
                "{value} may hold a decimal mark or a thousands separator, and the file does not show which; "
                "save it with commas between the fields, decimal points and no thousands separators",
            )
        return ParsedNumbers(numbers, is_invalid)

    def _resolve_base(self, values: ArrowArray, default: NumberBase) -> NumberBase:
        """The column's base. Once a batch has decided it, it holds for the rest of the file."""
        bases, requested = self.notation.bases, self.notation.bases.get(None)
        if self.index in bases or default != 10:
            return bases.get(self.index, requested or default)
        if is_fixed_width(values[:SAMPLE_SIZE].to_pylist(), requested or 2) and (
            base := detect_base(_encode_strings(values), requested, "give `number_base=2` or `number_base=10`")
        ):
            bases[self.index] = base
        return bases.get(self.index, 10)


def _parse_integers(values: ArrowArray, base: int) -> tuple[Floats, Bools]:
    distinct, indices = _encode_strings(values)
    parsed = ParsedNumbers.from_list([parse_integer(text, base) for text in distinct])
    return parsed.values[indices], parsed.is_invalid[indices]


def _parse_decimals(values: ArrowArray, mark: str) -> Floats:
    if _contains_any(values, GROUPING[mark]):
        values = pc.replace_substring_regex(values, f"[{GROUPING[mark]}]", "")
    for old, new in ((",", "."), (MINUS, "-"), ("D", "e"), ("d", "e")):
        if _contains_any(values, old):
            values = pc.replace_substring(values, old, new)
    return _to_numpy(values.cast(pa.float64()))


def _encode_strings(values: ArrowArray) -> EncodedStrings:
    distinct = values.unique()
    return EncodedStrings(distinct.to_pylist(), _to_numpy(pc.index_in(values, value_set=distinct)).astype(np.int64))


@dataclass(frozen=True)
class ArrowTable:
    """An open data file. Each chunk of rows comes with its line numbers, if the file is delimited text."""

    names: list[str]
    chunks: Iterable[tuple[pa.Table, Ints | None]]
    notation: Notation = field(default_factory=Notation)
    has_header: bool = True
    notes: Sequence[str] = ()
    encoding_warning: str = ""
    source: str = ""

    def set_bases(self, bases: Mapping[str | None, Any]) -> None:
        for name, base in bases.items():
            self.notation.bases[None if name is None else find_columns(Batch(self.names, [], 0), [name])[0]] = base

    def make_batch(self, chunk: pa.Table, row_offset: int = 0, line_numbers: Ints | None = None) -> Batch:
        arrays = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in chunk.columns]
        columns = [ArrowColumn(values, self.notation, index) for index, values in enumerate(arrays)]
        details = self.source, row_offset, line_numbers, self.notes, self.encoding_warning, self.has_header
        return Batch(self.names, columns, len(chunk), *details)
