"""Formatting for errors, warnings and summaries."""

from collections.abc import Sequence

MAX_QUOTED_LENGTH = 60


def quote_value(text: str) -> str:
    """`text` as a one-line literal, truncated to MAX_QUOTED_LENGTH characters."""
    return repr(text if len(text) <= MAX_QUOTED_LENGTH else text[:MAX_QUOTED_LENGTH] + "...")


def format_list(texts: Sequence[str], max_count: int = 8) -> str:
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(map(quote_value, texts[:max_count])) + suffix


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
