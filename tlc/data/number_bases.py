"""Integers in base 2 or 16, with or without a prefix."""

import math
import re
from collections.abc import Iterable

from tlc.data.columns import NUMERIC_NA_STRINGS, EncodedStrings, ValueParseError
from tlc.model.features import NumberBase

PREFIXED_INTEGER = r"[+-]?0(?:[xX][0-9a-fA-F][0-9a-fA-F_]{0,200}|[bB][01][01_]{0,800})"
DIGITS = {2: "[01]", 10: "[0-9]", 16: "[0-9a-f]"}
INTEGER_PATTERNS = {0: PREFIXED_INTEGER, 2: "(?:0b)?[01]{1,200}", 16: "(?:0x)?[0-9a-f]{1,200}"}
SAMPLE_SIZE = 8  # values, which rule out a fixed width in most columns


def parse_integer(text: str, base: int) -> float | None:
    """Return NaN if `text` is a missing value, and None if it is invalid. Base 0 requires a prefix."""
    if (text := text.strip().lower()) in NUMERIC_NA_STRINGS:
        return math.nan
    return float(int(text.replace("_", ""), base)) if re.fullmatch(INTEGER_PATTERNS[base], text) else None


def is_fixed_width(texts: Iterable[str], base: int) -> bool:
    """Whether every value that is present has the same number of digits in `base`."""
    present = {text.strip().lower() for text in texts} - NUMERIC_NA_STRINGS
    return len(set(map(len, present))) < 2 and re.fullmatch(DIGITS[base] + "*", "".join(present)) is not None


def detect_base(strings: EncodedStrings, requested: NumberBase | None, hint: str) -> NumberBase | None:
    """Return the `requested` base if `strings` are fixed-width words in it, or else None.

    With no `requested` base, zero-padded bit strings are ambiguous: raises `ValueParseError` with `hint`.
    """
    texts = [text.strip() for text in strings.distinct]
    if not is_fixed_width(texts, requested or 2):
        return None
    if requested:
        return requested if any(re.search(r"(?i)^0.|^[01]{4,}$|\d[a-f]|[a-f]\d", text) for text in texts) else None
    padded = next((index for index, text in enumerate(texts) if re.match("0.", text)), None)
    if padded is not None and any("1" in text[:-1] for text in texts):
        raise ValueParseError(int((strings.indices == padded).argmax()), "{value} may be binary or decimal; " + hint)
    return None
