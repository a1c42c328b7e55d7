"""Parses a saved model with the parser that is registered for its signature."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tlc.importers.registry import (
    DIRECTORY_PARSERS,
    FILE_PARSERS,
    JSON_PARSERS,
    FileFormat,
    import_submodules,
    parse_object,
)
from tlc.importers.source import SourceModel
from tlc.importers.unsupported_formats import DIRECTORY_MEMBERS, JSON_KEYS, detect_format, refuse_format
from tlc.model.schema import FORMAT
from tlc.support.errors import InputError, TlcError
from tlc.support.files import read_model_file

PARSE_ERRORS = (AttributeError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError)


def parse_file(path: Path, trust_pickle: bool = False) -> SourceModel:
    loaded = load_file(path, trust_pickle)
    with _locate_errors(path), _convert_parse_errors("model"):
        return parse_object(loaded)


def parse_bytes(content: bytes, trust_pickle: bool = False) -> SourceModel:
    with _convert_parse_errors("model"):
        return parse_object(_load_bytes(content, trust_pickle))


def is_tlc_model(path: Path) -> bool:
    with _locate_errors(path):
        return path.is_file() and bool(re.search(rf'"format"\s*:\s*"{FORMAT}"'.encode(), read_model_file(path)))


def load_file(path: Path, trust_pickle: bool) -> Any:
    """The Python object in a file or directory, or a `SourceModel` if tlc parses the format itself."""
    import_submodules()
    with _locate_errors(path):
        if path.is_dir():
            refuse_format(next((name for member, name in DIRECTORY_MEMBERS.items() if (path / member).exists()), None))
            if member := next((member for member in DIRECTORY_PARSERS if (path / member).exists()), None):
                return DIRECTORY_PARSERS[member](path)
        return _load_bytes(read_model_file(path), trust_pickle)


def _load_bytes(content: bytes, trust_pickle: bool) -> Any:
    """Raises `InputError` for an unknown or invalid format, and for one that executes code unless `trust_pickle`."""
    import_submodules()
    refuse_format(detect_format(content))
    file_format = next((candidate for candidate in FILE_PARSERS if re.match(candidate.signature, content)), None)
    if file_format is None:
        raise InputError("unknown model format; docs/import.md lists the supported formats")
    if file_format.executes_code and not trust_pickle:
        raise InputError(f"loading a {file_format.name} executes its code; give `trust_pickle` if you trust its author")
    with _convert_parse_errors(file_format.name):
        return FILE_PARSERS[file_format](content)


@contextmanager
def _locate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def _convert_parse_errors(format_name: str) -> Iterator[None]:
    try:
        yield
    except TlcError:
        raise
    except PARSE_ERRORS as error:
        raise InputError(f"invalid {format_name} file: {error}") from error


@FILE_PARSERS.register(FileFormat("JSON model", rb"\s*\{(?![LiU])"))  # those three bytes start a UBJSON key
def _parse_json(content: bytes) -> SourceModel:
    document = json.loads(content)
    if document.get("format") == FORMAT:
        raise InputError("this is a tlc model already; `tlc compile` takes it directly")
    if not (key := next((key for key in JSON_PARSERS if key in document), None)):
        refuse_format(next((name for key, name in JSON_KEYS.items() if key in document), None))
        raise InputError("unknown JSON model format; docs/import.md lists the supported formats")
    return JSON_PARSERS[key](document)
