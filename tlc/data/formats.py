"""Readers for the formats other than delimited text. Each imports its library on first use."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import batched
from tokenize import TokenError
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa

from tlc.data.arrow_columns import ArrowTable
from tlc.data.columns import LABEL_NAMES, SchemaHint, generate_names
from tlc.data.data_file import DataFile
from tlc.data.delimited import read_delimited
from tlc.data.frames import format_value
from tlc.support.errors import InputError
from tlc.support.limits import MAX_FEATURES, check_count, check_value_count
from tlc.support.messages import format_list

CHUNK_ELEMENTS = 1 << 21
ARFF_DECLARATION = re.compile(
    r"""(?i)\s*@(?:relation|attribute\s+('.*?(?<!\\)'|".*?"|[^\s{]+)\s*+(\{.*\})?(?!relat))"""
)


def select_member(names: Sequence[str], file: DataFile) -> str:
    selected = file.members or names
    if len(selected) != 1 or selected[0] not in names:
        raise InputError(f"it holds {format_list(names) or 'nothing'}; select one with `members`")
    return selected[0]


def _import_extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"this format needs {module}: pip install 'threshold-logic-compiler[{extra}]'") from None


def _wrap_batches(names: list[str], batches: Iterable[pa.RecordBatch], has_header: bool = True) -> ArrowTable:
    return ArrowTable(names, ((pa.Table.from_batches([batch]), None) for batch in batches), has_header=has_header)


def _wrap_rows(names: list[str], rows: Iterable[Sequence[str | None]]) -> ArrowTable:
    chunks = (zip(*chunk, strict=True) for chunk in batched(rows, _count_chunk_rows(len(names)), strict=False))
    return _wrap_batches(names, (pa.record_batch([pa.array(c, pa.string()) for c in chunk], names) for chunk in chunks))


def _count_chunk_rows(column_count: int) -> int:
    return CHUNK_ELEMENTS // max(1, column_count) + 1


def read_parquet(stream: BinaryIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    file.check_options("Parquet")
    parquet = import_module("pyarrow.parquet").ParquetFile(stream, pre_buffer=False)
    schema = parquet.schema_arrow
    # pandas saves its index last, where it would be taken for the label. In a CSV file it comes first.
    index_names = (schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(len(schema)), key=lambda column: schema.names[column] not in index_names)
    names = [re.sub("^__index_level_.*", "", schema.names[column].strip()) for column in order]
    batches = parquet.iter_batches(_count_chunk_rows(len(names)), use_threads=False)
    return _wrap_batches(names, (batch.select(order) for batch in batches))


def read_json_lines(text: TextIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    file.check_options("JSON Lines", "encoding")
    records = []
    for line_number, line in enumerate(text, 1):
        try:  # Arrow's reader refuses the NaN that Python writes, and "?" among numbers
            records += [] if line.isspace() else [{**json.loads(line)}]
        except ValueError, TypeError:
            raise InputError(f"line {line_number} is not one JSON object, as JSON Lines requires") from None
    names = list({key: None for record in records for key in record})
    check_value_count(len(names) * len(records))
    table = _wrap_rows(names, ([format_value(record.get(name)) for name in names] for record in records))
    unquoted = (i for i, name in enumerate(names) if not any(isinstance(record.get(name), str) for record in records))
    table.notation.bases.update(dict.fromkeys(unquoted, 10))  # a JSON number is decimal, whatever a model expects
    return table


def read_arff(text: TextIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    from sklearn.externals import _arff  # liac-arff, which has no wheel of its own

    def rewrite_declaration(match: re.Match[str]) -> str:  # as strings, since the library truncates `integer` values
        return f"@attribute {match[1]} {match[2] or 'string'}" if match[1] else "@relation unnamed"

    def iterate_rows() -> Iterator[Any]:
        lines = (rewrite_declaration(match) if (match := ARFF_DECLARATION.match(line)) else line for line in text)
        try:
            document = (decoder := _arff.ArffDecoder()).decode(lines, return_type=_arff.DENSE_GEN)
            yield [name for name, _ in document["attributes"]]
            yield from document["data"]
        except _arff.ArffException as error:
            cause = str(error.message).replace("%d", str(decoder._current_line))  # str(error) fails on a % in the row
            raise InputError(f"invalid ARFF: {cause[:200]!r}") from None

    file.check_options("ARFF", "encoding")
    return _wrap_rows(next(rows := iterate_rows()), rows)


def read_libsvm(text: TextIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    from sklearn.datasets import load_svmlight_file

    file.check_options("libsvm", "encoding", "first_index")
    matrix, labels = load_svmlight_file(io.BytesIO(text.read().encode()), zero_based=file.first_index != 1)
    expected_width = max((int(name[1:]) + 1 for name in hint.names if re.fullmatch(r"x\d+", name)), default=0)
    if file.first_index is None and 0 not in matrix.indices:
        if matrix.shape[1] <= expected_width:
            raise InputError("its feature indices may start at 0 or at 1; give `first_index=0` or `first_index=1`")
        matrix = matrix[:, 1:]
    width = check_count(max(matrix.shape[1], expected_width), MAX_FEATURES, "features")
    matrix.resize(len(labels), width)  # an absent feature is 0, also past the file's highest index
    names, step = [*(f"x{column}" for column in range(width)), hint.label or "label"], _count_chunk_rows(width)
    spans = (slice(start, start + step) for start in range(0, len(labels), step))
    return _wrap_batches(names, (pa.record_batch([*matrix[span].toarray().T, labels[span]], names) for span in spans))


def read_workbook(stream: BinaryIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    file.check_options("a workbook", "header_line", "members")
    calamine, text = _import_extra("python_calamine", "excel"), io.StringIO()
    stream.seek(0)
    try:
        workbook = calamine.load_workbook(stream)
        names = [name for name in workbook.sheet_names if workbook.get_sheet_by_name(name).height]
        rows = workbook.get_sheet_by_name(select_member(names, file)).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise InputError(f"invalid workbook: {error}") from error
    csv.writer(text, lineterminator="\n").writerows(map(format_value, row) for row in rows)
    text.seek(0)  # a sheet has titles, blank rows and headers just as its CSV export has
    return read_delimited(text, replace(file, delimiter=",", members=()), hint)


def read_numpy(stream: BinaryIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    stream.seek(0)
    try:
        content = np.load(stream, allow_pickle=False)
        return _read_arrays(dict(content) if isinstance(content, Mapping) else {"array": content}, file, hint)
    except (TokenError, SyntaxError, TypeError) as error:
        raise InputError(f"invalid array header: {error}") from error


def read_hdf5(stream: BinaryIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    h5py, items = _import_extra("h5py", "hdf5"), dict[str, Any]()
    try:
        with h5py.File(stream) as root:
            root.visititems(items.__setitem__)
            return _read_arrays({k: item for k, item in items.items() if isinstance(item, h5py.Dataset)}, file, hint)
    except (KeyError, TypeError) as error:
        raise InputError(f"invalid HDF5: {error}") from error


def _read_arrays(arrays: Mapping[str, Any], file: DataFile, hint: SchemaHint) -> ArrowTable:
    """A matrix gives unnamed columns, a structured array its fields, and a vector one column of its own name."""
    file.check_options("an array file", "members")
    shapes = {name: array.shape for name, array in arrays.items() if array.shape}
    names = file.members or sorted(shapes, key=lambda name: name.lower().rpartition("/")[2] in LABEL_NAMES)
    matrix_names = [name for name in names if math.prod(shapes.get(name, ())[1:]) != 1]
    if not set(names) <= set(shapes) or len({shapes[name][0] for name in names}) != 1 or len(matrix_names) > 1:
        contents = format_list([f"{name} {shape}" for name, shape in shapes.items()]) or "no array"
        raise InputError(f"it holds {contents}; select a matrix and vectors of one length with `members`")
    check_value_count(sum(math.prod(shapes[name]) for name in names))
    column_names, columns = list[str](), list[np.ndarray]()
    for name in sorted(names, key=lambda name: name not in matrix_names):
        array = np.asarray(arrays[name])
        array = array.astype(array.dtype.newbyteorder("="), copy=False).reshape(len(array), math.prod(array.shape[1:]))
        if fields := array.dtype.names:
            column_names, columns = [*column_names, *fields], [*columns, *(array[key].squeeze(1) for key in fields)]
        else:
            is_unnamed = name in matrix_names or len(shapes) == 1
            column_names += generate_names(array.shape[1], hint, by_position=True) if is_unnamed else [name]
            columns += list(array.T)
    return _wrap_batches(column_names, [pa.record_batch(columns, column_names)], has_header=not matrix_names)


# Keyed by a pattern that matches the start of the content.
BINARY_READERS = {
    rb"PAR1\x15": read_parquet,
    rb"\x93NUMPY": read_numpy,
    rb"\x89HDF\r\n": read_hdf5,
    rb"\xd0\xcf\x11\xe0": read_workbook,
}
TEXT_READERS = {
    r"(?i)(?:\s++|%.*)*+@relation\b": read_arff,
    r'(?:\s++|(?://|#|```).*)*+\[?\s*+\{\s*"': read_json_lines,
    r"(?:\s++|#.*|[-+.\de]++ *\r?\n)*+[-+.\de]++(?:[ \t]+(?:qid|\d+):[-+.\w]+)++[ \t]*[#\r\n]": read_libsvm,
}
