"""Reads delimited text in blocks of lines."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tlc.data.arrow_columns import ArrowTable, Notation
from tlc.data.columns import SchemaHint
from tlc.data.data_file import DataFile
from tlc.data.layout import Layout, detect_layout, parse_records
from tlc.support.arrays import Ints
from tlc.support.errors import InputError
from tlc.support.limits import MAX_LINE_LENGTH, MAX_SKIPPED_LINES
from tlc.support.messages import format_count, quote_value

BLOCK_CHARACTERS = 1 << 22
MAX_FIELD_LINES = 1000  # past this, an unpaired quote is taken for an inch mark


def read_delimited(text: TextIO, file: DataFile, hint: SchemaHint) -> ArrowTable:
    file.check_options("delimited text", "encoding", "delimiter", "header_line")
    head = _read_block(text)
    layout = detect_layout(head, file, hint)
    width, notation = len(layout.names), Notation(layout.delimiter)
    # Bare delimiters are a spreadsheet's blank row, unless they are a valid sample for the model.
    keep_blank_rows = width == 1 or (hint.allows_all_missing and len(hint.names) == width)

    def iterate_chunks() -> Iterator[tuple[pa.Table, Ints]]:
        line_offset, row_count = layout.line_offset, 0
        for block in chain([head.split("\n", line_offset)[-1]], iter(lambda: _read_block(text), "")):
            block = block.replace(".\n", "\n") if layout.has_trailing_dots else block
            line_count = block.count("\n")
            table, line_numbers = _parse_regular_block(block, layout), np.arange(line_count) + line_offset + 1
            if table is None or len(table) != line_count:
                block, line_numbers = _normalise_block(block, layout, line_offset, keep_blank_rows)
                table = _parse_block(block, layout) if block else None
            line_offset, row_count = line_offset + line_count, row_count + len(line_numbers)
            if line_offset - 2 * row_count > MAX_SKIPPED_LINES:
                raise InputError(f"lines without data outnumber rows by over tlc's limit of {MAX_SKIPPED_LINES:,}")
            if table is not None:
                notation.update_marks(table.columns)
                yield table, line_numbers

    return ArrowTable(layout.names, iterate_chunks(), notation, layout.header is not None, layout.notes)


def _read_block(text: TextIO) -> str:
    """Complete lines that do not end inside quotes."""
    parts = [text.read(BLOCK_CHARACTERS) + _read_line(text)]
    quote_count = parts[0].count('"') if '"' in parts[0] else 0
    while quote_count % 2 and len(parts) < MAX_FIELD_LINES and (line := _read_line(text)):
        parts.append(line)
        quote_count += line.count('"')
    # Concatenating files with `cat` or Windows' `copy` leaves these two characters in them.
    block = "".join(parts).replace("\N{BYTE ORDER MARK}", "").replace("\N{SUBSTITUTE}", "")
    return block + "\n" if block and not block.endswith("\n") else block


def _read_line(text: TextIO) -> str:
    if len(line := text.readline(MAX_LINE_LENGTH + 1)) > MAX_LINE_LENGTH:
        raise InputError(f"a line is over tlc's limit of {MAX_LINE_LENGTH:,} characters")
    return line


def _parse_block(block: str, layout: Layout) -> pa.Table:
    data, names = block.encode(), [str(column) for column in range(len(layout.names))]
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )


def _parse_regular_block(block: str, layout: Layout) -> pa.Table | None:
    """The fast path. None if `block` needs normalising first."""
    delimiter, text = re.escape(layout.delimiter), "\n" + block
    if layout.delimiter == " " or ('"' in block and re.search(f'[{delimiter}\n] +"', text)):
        return None
    if re.search(rf'\n(?:[{delimiter}\s"]*?|{re.escape(layout.header or "")})\n', text):
        return None
    try:
        return _parse_block(block, layout)
    except pa.ArrowInvalid:
        return None


def _normalise_block(block: str, layout: Layout, line_offset: int, keep_blank_rows: bool) -> tuple[str, Ints]:
    """`block` without blank rows, comments, repeated headers or extra delimiters, and each row's line number."""
    names, delimiter, width = layout.names, layout.delimiter, len(layout.names)
    min_width = max((column + 1 for column, name in enumerate(names) if name), default=width)
    header = next(parse_records(layout.header, delimiter)).fields if layout.header and width > 1 else None
    output, line_numbers, lines = io.StringIO(), [], block.split("\n")
    writer = csv.writer(output, delimiter=delimiter, lineterminator="\n")
    for fields, line, last_line in parse_records(block, delimiter, line_offset):
        start, end = line - line_offset - 1, last_line - line_offset
        if end > start + 1:  # an unpaired quote would absorb the rows below it
            next(parse_records("\n".join(lines[start:end]), delimiter, line - 1, strict=True))
        if not "".join(fields).strip():
            if not (keep_blank_rows and len(fields) == width and lines[start].strip(" ")):
                continue
        elif fields == header or (delimiter == " " and lines[start].lstrip().startswith("# ")):
            continue
        elif len(fields) < min_width or "".join(fields[width:]).strip():
            if fields[0].startswith("#"):
                continue
            reference = "the header has" if layout.header else "other rows have"
            cause = f"line {line} has {format_count(len(fields), 'field')}, but {reference} {min_width}"
            if len(fields) < min_width:
                raise InputError(f"{cause}; it ends before column {quote_value(names[len(fields)])}")
            raise InputError(f"{cause}; a field that contains {delimiter!r} needs quotes around it")
        writer.writerow(fields[:width] + [""] * (width - len(fields)))
        line_numbers.append(line)
    return output.getvalue(), np.array(line_numbers, dtype=np.int64)
