"""Infers whether a column is a numeric feature, a categorical feature, or unusable for training."""

import re
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from tlc.data.columns import NA_STRINGS, Batch, EncodedStrings, ParsedNumbers
from tlc.data.frames import ArrayColumn
from tlc.data.id_columns import IDENTIFIER_NAME, INDEX_NAME, MIN_ROW_COUNT, detect_id_column
from tlc.model.features import CategoryFeature, Feature, NumberFeature
from tlc.support.arrays import Floats, Ints
from tlc.support.limits import MAX_CODE_BITS, MAX_EXPONENT
from tlc.support.messages import format_count, quote_value
from tlc.support.name_matching import fold_case, make_value_key, normalise_string

MAX_KEPT_CATEGORIES = 1000  # each is an input of every unit during training
MAX_CODE_LEVELS = 12  # up to this many distinct numbers may be category codes
MAX_NUMERIC_CATEGORIES = 3  # up to this many need no note, as in `2`, `3`, `4` and `more`
NUMBER_WITH_UNIT = re.compile(r"[$€£¥] ?-?[\d.,]*\d|-?\d[\d.,]* ?(?P<unit>[^\d\s.,+-]{1,5}|[^\d\s.,+-]+/\D+)")
NUMBER_LIKE = re.compile(  # a number in any notation, a date or a time
    r"(?i)[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?|-?0[xbo][\da-f_]+|\d*'[hbd][\da-f_]+|\d[\da-f]*h|(?=.*\d)([\da-f]{2})+"
    r"|\d{1,4}[-/.](\d\d?|[a-z]{3})[-/.]\d{1,4}([ t].*)?|\d{4}-\d\d|\d\d?:\d\d.*"
    r"|(\d\d? [a-z]{3,9}|[a-z]{3,9} \d\d?),? \d{4}.*"
)
OVERRIDE_HINT = "or list the column in `categorical` or `ignore`"


class InferredColumn(NamedTuple):
    feature: Feature
    values: Floats
    note: str | None = None  # completes "column NAME ..."
    drop_reason: str | None = None


def infer_column(batch: Batch, column: int, categorical: bool, keep: bool) -> InferredColumn:
    """Infer a feature from a column. `categorical` forces its type, and `keep` prevents a `drop_reason`."""
    typed = values if isinstance(values := batch.columns[column], ArrayColumn) else None
    if categorical or (typed and typed.is_categorical):
        return _infer_categories(batch, column, is_declared=True, keep=keep)
    parsed = batch.parse_numbers(column)
    if not parsed.is_invalid.any() and not np.isnan(parsed.values).all():
        return _infer_numbers(batch, column, parsed, bool(typed and typed.is_real), keep)
    if _has_malformed_numbers(batch, column, parsed):
        cause = "{value} is not a number, unlike other values of the column; correct it, blank it if it is missing, "
        raise batch.make_value_error(parsed.is_invalid, column, cause + OVERRIDE_HINT)
    return _infer_categories(batch, column, is_declared=False, keep=keep)


def _has_malformed_numbers(batch: Batch, column: int, parsed: ParsedNumbers) -> bool:
    """Whether the non-numeric values are errors in a numeric column, unlike in a column of `2`, `4` and `more`."""
    numbers, invalid_count = parsed.values[~np.isnan(parsed.values)], int(parsed.is_invalid.sum())
    if len(numbers) < 2 or not invalid_count:
        return False
    strings, level_count = batch.encode_strings(column), len(np.unique(numbers))
    indices, counts = np.unique(strings.indices[parsed.is_invalid], return_counts=True)
    if level_count > MAX_CODE_LEVELS:
        return len(numbers) * 4 >= invalid_count or len(indices) < level_count
    has_fractions = bool((numbers % 1).any())
    if len(numbers) < invalid_count:  # a few measurements, and one marker for a missing value
        return len(indices) == 1 and level_count > 2 and has_fractions
    is_malformed = any(re.fullmatch(r"#.*|[\d.,\s]+", strings.distinct[index].strip()) for index in indices)
    return is_malformed or counts.max() == 1 or invalid_count * 20 < len(numbers) or has_fractions


def _infer_numbers(batch: Batch, column: int, parsed: ParsedNumbers, is_real: bool, keep: bool) -> InferredColumn:
    name, values, is_finite = batch.names[column], parsed.values, np.isfinite(parsed.values)
    finite = values if is_finite.all() else values[is_finite]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    if max(-low, high) > 10.0**MAX_EXPONENT:
        is_large = is_finite & (np.abs(values) > 10.0**MAX_EXPONENT)
        raise batch.make_value_error(is_large, column, "{value} is too large; rescale the column")
    if 0 < max(-low, high) < 10.0**-MAX_EXPONENT:
        raise batch.make_value_error(is_finite & (values != 0), column, "{value} is too small; rescale the column")
    low, high = (bound if abs(bound) >= 10.0**-MAX_EXPONENT else 0.0 for bound in (low, high))
    is_integral = len(finite) > 0 and bool((finite == np.floor(finite)).all())
    is_integer = is_integral and not is_real and max(-low, high, high - low) < 2**MAX_CODE_BITS
    feature = NumberFeature(name, low, high, is_integer, bool(np.isnan(values).any()), number_base=parsed.base)
    drop_reason = detect_id_column(name, values) if is_integral else None if len(finite) else "it has no values"
    note = None
    if len(finite) and (infinite_count := int(np.isinf(values).sum())):
        note = f"has {format_count(infinite_count, 'infinite value')}, clamped to {low:g}..{high:g}"
    return InferredColumn(feature, np.clip(values, low, high), note, None if keep else drop_reason)


def _infer_categories(batch: Batch, column: int, is_declared: bool, keep: bool) -> InferredColumn:
    name = batch.names[column]
    categories, indices = sort_strings(batch.encode_strings(column), NA_STRINGS)
    if not categories:
        return _infer_numbers(batch, column, ParsedNumbers(np.full(batch.size, np.nan), indices >= 0), True, keep)
    counts = np.bincount(indices[indices >= 0])
    value_count = int(counts.sum())
    note, drop_reason = describe_near_duplicates(categories), None
    if not is_declared:
        if has_units := _have_units(categories):
            if len(categories) > min(MAX_CODE_LEVELS, value_count // 3):  # later rows would hold unseen categories
                cause = "{value} is a number with a unit; remove the units, "
                raise batch.make_value_error(indices >= 0, column, cause + OVERRIDE_HINT)
        elif len(categories) > 0.9 * value_count and not keep:
            is_id = value_count >= MIN_ROW_COUNT or INDEX_NAME.fullmatch(name) or IDENTIFIER_NAME.fullmatch(name)
            drop_reason = "its strings are nearly all distinct, like an identifier's" if is_id else None
        numeric = [text for text in categories if has_units or NUMBER_LIKE.fullmatch(text)]
        is_mostly_numeric = len(numeric) > max(MAX_NUMERIC_CATEGORIES, len(categories) / 2)
        if has_units or (is_mostly_numeric and any(text[0].isdigit() for text in numeric)):
            note = f"is read as categories, such as {quote_value(numeric[0])}, and not as numbers"
    kept = np.sort(np.argsort(-counts, kind="stable")[: 1 if drop_reason else MAX_KEPT_CATEGORIES])
    if len(kept) < len(categories):
        note = f"has {len(categories):,} categories; all but the {len(kept):,} most frequent are merged"
    codes = np.full(len(categories) + 1, float(len(kept)))
    codes[kept], codes[-1] = np.arange(len(kept)), np.nan
    feature = CategoryFeature(name, tuple(categories[i] for i in kept), missing=value_count < batch.size, unknown=True)
    return InferredColumn(feature, codes[indices], note, drop_reason)


def _have_units(categories: tuple[str, ...]) -> bool:
    """Whether all `categories` are like `5.1 cm` or `$12`."""
    matches = list(takewhile(bool, map(NUMBER_WITH_UNIT.fullmatch, categories)))
    return len(matches) == len(categories) > 2 and len({match["unit"] for match in matches if match}) <= 2


def describe_near_duplicates(texts: tuple[str, ...]) -> str | None:
    """Return a note if two of `texts` may be spellings of one value."""
    spellings: dict[str, str] = {}
    for text in texts:
        if (first := spellings.setdefault(fold_case(make_value_key(text)), text)) != text:
            return f"has both {quote_value(first)} and {quote_value(text)}, which stay distinct"
    return None


def sort_strings(strings: EncodedStrings, na_strings: frozenset[str]) -> tuple[tuple[str, ...], Ints]:
    """Return the distinct strings in natural order, and each row's index among them, or -1 for `na_strings`."""
    forms = [normalise_string(text) for text in strings.distinct]
    spellings = {form: text.strip() for form, text in zip(forms[::-1], strings.distinct[::-1], strict=True)}
    ranks = {form: rank for rank, form in enumerate(sorted(set(forms) - na_strings, key=_make_natural_key))}
    indices = np.array([ranks.get(form, -1) for form in forms], dtype=np.int64)
    return tuple(spellings[form] for form in ranks), indices[strings.indices]


def _make_natural_key(text: str) -> tuple[Any, ...]:
    """Numbers sort first, by value. Among other strings, `a2` sorts before `a10`."""
    if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)?", text):
        return 0, float(text), text
    return 1, [float(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", text.casefold()))], text
