"""Matches column names, categories and labels across the spellings that other programs give them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence


def normalise_string(text: str) -> str:
    """Strings that render identically have the same normal form."""
    return unicodedata.normalize("NFC", text.strip().replace("\N{NO-BREAK SPACE}", " "))


def make_value_key(text: str) -> str:
    """Also equal for the forms that a program gives a value on saving it: `3.0` for `3`, `TRUE` for `true`."""
    text = normalise_string(text)
    return text.lower() if text.lower() in ("true", "false") else re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def fold_case(name: str) -> str:
    return normalise_string(name).casefold()


def make_name_key(name: str) -> str:
    """Equal for `Petal Width`, `petalWidth`, `petal_width` and R's `Petal.Width`, but not for `x1.5` and `x15`."""
    return re.sub(r"[\s_]+|(?<=[^\W\d])[.-](?=[^\W\d])", "", unicodedata.normalize("NFKC", fold_case(name)))


class NameIndex:
    """Finds a string in a list: exactly, or else under the first of several normal forms that matches."""

    def __init__(self, strings: Sequence[str], names: bool = False) -> None:
        self._forms = (
            (str, normalise_string, fold_case, make_name_key) if names else (str, normalise_string, make_value_key)
        )
        self._indices: list[dict[str, list[int]]] = [defaultdict(list) for _ in self._forms]
        for form, indices in zip(self._forms, self._indices, strict=True):
            for index, text in enumerate(strings):
                indices[form(text)].append(index)

    def find_all(self, text: str) -> list[int]:
        candidates = (indices.get(form(text)) for form, indices in zip(self._forms, self._indices, strict=True))
        return next(filter(None, candidates), [])

    def find_unique(self, text: str, default: int) -> int:
        matches = self.find_all(text)
        return matches[0] if len(matches) == 1 else default
