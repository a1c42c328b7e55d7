"""Checks that a JSON document has given keys."""

from itertools import product


def _has_path(value, path):
    if not path:
        return True
    if isinstance(value, list):
        return any(_has_path(item, path) for item in value)
    return isinstance(value, dict) and any(_has_path(value[key], path[1:]) for key in value if path[0] in (key, "*"))


def assert_has_keys(document, patterns):
    """`patterns` holds dotted paths, separated by spaces. `{a,b}` is both keys, `*` is any, and a list is searched."""
    paths = [
        path
        for pattern in patterns.split()
        for path in product(*(part.strip("{}").split(",") for part in pattern.split(".")))
    ]
    absent_keys = [".".join(path) for path in paths if not _has_path(document, path)]
    assert not absent_keys, absent_keys
