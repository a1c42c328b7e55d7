"""Rewrites the Python keywords in a library message to command-line flags."""

import re
from collections.abc import Mapping

KEYWORD_PATTERN = re.compile(r"`(\w+)(?:=([^`]*))?`")
QUOTED_WORD_PATTERN = re.compile(r"""(["'])([\w.-]+)\1""")


def rewrite_keywords(message: str, flags: Mapping[str, str]) -> str:
    """Replace each `keyword` or `keyword=value` in backticks, if `flags` has that keyword.

    For example, `max_luts` becomes --max-luts, `interface="axis"` --interface axis, and `prune=False` --no-prune.
    """

    def replace_match(match: re.Match[str]) -> str:
        keyword, value = match.groups()
        if keyword not in flags:
            return match[0]
        if value in (None, "True", "False"):
            return flags[keyword]
        value = value.removeprefix("[").removesuffix("]")
        return f"{flags[keyword]} {word[2] if (word := QUOTED_WORD_PATTERN.fullmatch(value)) else value}"

    return KEYWORD_PATTERN.sub(replace_match, message)
