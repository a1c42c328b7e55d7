"""Parses `model.json` and checks it against the schema. `validation` checks what the schema cannot express."""

import json
from collections import Counter
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from tlc.model import schema
from tlc.model.definition import ModelDefinition
from tlc.model.migrations import migrate_from_version_1
from tlc.model.validation import build_model, make_path_error
from tlc.support.errors import InputError
from tlc.support.files import read_model_file
from tlc.support.limits import limit_number_length


def load_model(path: str | PathLike[str]) -> ModelDefinition:
    """Read a model file of any format version. Raises `InputError` with `path` and the JSON path of the error."""
    try:
        return parse_model(read_model_file(Path(path)))
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_model(text: bytes | str) -> ModelDefinition:
    document = _parse_json(text)
    if not isinstance(document, dict) or document.get("format") != schema.FORMAT:
        raise InputError(f'not a tlc model: expected "{schema.FORMAT}" - at `$.format`{_format_import_hint(text)}')
    if (version := document.get("version")) not in range(1, schema.VERSION + 1):
        is_newer = isinstance(version, int) and version > schema.VERSION
        hint = "upgrade tlc to open it" if is_newer else f'write "version": {schema.VERSION}'
        raise make_path_error(f"this tlc reads versions 1 to {schema.VERSION}, not {version!r}; {hint}", "version")
    try:
        entry = msgspec.convert(document, schema.ModelEntry, builtin_types=(Decimal,))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(str(error)) from error
    return migrate_from_version_1(build_model(entry)) if version == 1 else build_model(entry)


def _parse_json(text: bytes | str) -> Any:
    try:
        return json.loads(
            text,
            parse_int=limit_number_length(int),
            parse_float=limit_number_length(Decimal),
            parse_constant=Decimal,
            object_pairs_hook=_build_object,
        )
    except InputError:
        raise
    except UnicodeDecodeError as error:
        hint = _format_import_hint(text) or "; save it as UTF-8"
        raise InputError(f"not a JSON model, or not Unicode text{hint}") from error
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"not a JSON model: {error}{_format_import_hint(text)}") from error


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(duplicate, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {duplicate!r} is given twice in one object")
    return members


def _format_import_hint(text: bytes | str) -> str:
    if schema.FORMAT in (text if isinstance(text, str) else text.decode("latin-1")):  # a damaged tlc model
        return ""
    return "; if it is a model of scikit-learn, XGBoost, LightGBM or ONNX, convert it with `tlc import`"
