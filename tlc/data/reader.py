"""Opens a data file, decompresses it, and selects its reader by content."""

import bz2
import gzip
import io
import lzma
import math
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import chardet
import numpy as np
import pyarrow as pa

from tlc.data import formats
from tlc.data.arrow_columns import ArrowTable
from tlc.data.columns import Batch, SchemaHint
from tlc.data.data_file import DataFile
from tlc.data.delimited import read_delimited
from tlc.support.errors import InputError
from tlc.support.limits import check_expansion, check_value_count
from tlc.support.messages import quote_value

HEAD_BYTES = 1 << 22
MAX_NESTING = 4
# Tables hold too few words to distinguish code pages, so any but the commonest has to be named.
CODE_PAGE = "cp1252"
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", CODE_PAGE]
ENCODING_HINT = "save it as UTF-8, or give its code page, as in `encoding='cp1251'`"
DECOMPRESSORS = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"\(\xb5/\xfd": zstd.open,
}
PARSE_ERRORS = (ValueError, EOFError, RuntimeError, OverflowError, pa.ArrowException)
DECOMPRESSION_ERRORS = (zlib.error, lzma.LZMAError, zstd.ZstdError, BadZipFile)


def read_batches(source: str | PathLike[str], hint: SchemaHint) -> Iterator[Batch]:
    """The rows of `source` in batches of a few megabytes; one empty batch if it has none."""
    with _open_table(source, hint) as table:
        row_count = 0
        for chunk, line_numbers in table.chunks:
            yield table.make_batch(chunk, row_count, line_numbers)
            row_count += len(chunk)
        if not row_count:
            yield table.make_batch(pa.Table.from_batches([], pa.schema([("", pa.string())] * len(table.names))))


def read_table(source: str | PathLike[str]) -> Batch:
    """All the rows of `source` as one batch."""
    with _open_table(source, SchemaHint()) as table:
        parts, value_count = [], 0
        for part in table.chunks:
            check_value_count(value_count := value_count + math.prod(part[0].shape))
            parts.append(part)
        if not value_count:
            raise InputError("there are column names but no rows")
        chunks, lines = zip(*parts, strict=True)
        return table.make_batch(pa.concat_tables(chunks), 0, None if lines[0] is None else np.concatenate(lines))


def release_memory() -> None:
    """Return the memory of freed batches, which Arrow's pool would otherwise retain."""
    pa.default_memory_pool().release_unused()


@contextmanager
def _open_table(source: str | PathLike[str], hint: SchemaHint) -> Iterator[ArrowTable]:
    file = source if isinstance(source, DataFile) else DataFile(source)
    name = "standard input" if file.path == "-" else str(file)
    try:
        with nullcontext(sys.stdin.buffer) if file.path == "-" else Path(file).open("rb") as stream:
            table = replace(_read_stream(stream, file, hint), source=name)
            table.set_bases(file.number_base)
            yield table
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise InputError(f"{name}: part of it is not text in the encoding in use; {ENCODING_HINT}") from error
    except (*PARSE_ERRORS, *DECOMPRESSION_ERRORS) as error:
        raise InputError(f"{name}: {error}") from error


def _read_stream(raw: Any, file: DataFile, hint: SchemaHint) -> ArrowTable:
    stream = outermost = _PeekedStream(raw)
    for _ in range(MAX_NESTING):
        content: Any = io.BufferedReader(stream)
        if decompress := _match_signature(DECOMPRESSORS, stream.head):
            stream = _PeekedStream(decompress(content), outermost)
        elif stream.head.startswith(b"PK\x03\x04"):
            archive = ZipFile(content := io.BytesIO(content.read()))
            check_expansion(sum(member.file_size for member in archive.infolist()), outermost.byte_count)
            names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
            if any(name.startswith("xl/workbook.") for name in names):
                return formats.read_workbook(content, file, hint)
            if all(name.endswith(".npy") for name in names):
                return formats.read_numpy(content, file, hint)
            stream = _PeekedStream(archive.open(formats.select_member(names, file)), outermost)
            file = replace(file, members=())
        elif read_binary := _match_signature(formats.BINARY_READERS, stream.head):
            return read_binary(
                raw if stream is outermost and raw.seekable() else io.BytesIO(content.read()), file, hint
            )
        else:
            return _read_text(stream.head, content, file, hint)
    raise InputError(f"it is compressed {MAX_NESTING} or more times over; decompress it first")


def _match_signature(functions: dict[Any, Any], head: bytes | str) -> Callable[..., Any] | None:
    return next((function for pattern, function in functions.items() if re.match(pattern, head)), None)


def _read_text(head: bytes, content: io.BufferedReader, file: DataFile, hint: SchemaHint) -> ArrowTable:
    detect = partial(chardet.detect, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS, compat_names=False)
    if not (encoding := file.encoding or detect(head)["encoding"]):
        raise InputError("the content is in no data format that tlc reads; if it is text, give its `encoding`")
    text = io.TextIOWrapper(content, "utf-8" if encoding == "ascii" else encoding)
    sample = head.decode(text.encoding, "replace")
    read_format = None if file.delimiter else _match_signature(formats.TEXT_READERS, sample)
    table = (read_format or read_delimited)(text, file, hint)
    if file.encoding or encoding != CODE_PAGE:
        return table
    word = re.search(r"[A-Za-z]{0,20}[^\0-\x7f][^\s,;|]*|$", sample)
    note = f"{file} is not UTF-8, and was read as Windows-1252; if {quote_value(word[0] if word else '')} is garbled, "
    warning = f"the file is not UTF-8, and may not be Windows-1252 either: {ENCODING_HINT}"
    return replace(table, notes=[*table.notes, note + ENCODING_HINT], encoding_warning=warning)


class _PeekedStream(io.RawIOBase):
    """Exposes the `head` of a stream that may not seek, and limits its expansion relative to `compressed`."""

    def __init__(self, stream: Any, compressed: _PeekedStream | None = None) -> None:
        self.head, self.byte_count = stream.read(HEAD_BYTES), 0
        self._head, self._stream, self._compressed = io.BytesIO(self.head), stream, compressed or self

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.byte_count += (count := self._head.readinto(buffer) or self._stream.readinto(buffer))
        check_expansion(self.byte_count, self._compressed.byte_count)
        return count
