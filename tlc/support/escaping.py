"""Escapes users' text for terminals and spreadsheets."""

import re
from collections.abc import Sequence

# C0 and C1 controls except tab and line feed, and the bidirectional overrides.
CONTROL_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# A lone sign and a signed number are not formulas. Some spreadsheets also accept the full-width signs.
FORMULA_PATTERN = re.compile(r"(?s)\s*(?![+-](\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\Z)[=+\-@\uff1d\uff0b\uff0d\uff20].")


def escape_controls(text: str) -> str:
    r"""Replaces each control character with its Python escape sequence, such as `\x1b`."""
    return CONTROL_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_csv_fields(texts: Sequence[str]) -> list[str]:
    """Escapes controls, and prefixes a formula with an apostrophe. No escaped text equals another text or field."""
    fields, used_texts = [], set(texts)
    for text in texts:
        field = escape_controls(text)
        while FORMULA_PATTERN.match(field) or (field != text and field in used_texts):
            field = f"'{field}"
        fields.append(field)
        used_texts.add(field)
    return fields
