"""Locates the table in delimited text. Library sniffers guess silently; here an ambiguous header is an error."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from statistics import median_high, mode
from typing import NamedTuple

from tlc.data.columns import FORTRAN_EXPONENT, LABEL_NAMES, SchemaHint, generate_names
from tlc.data.data_file import DataFile
from tlc.data.frames import parse_number
from tlc.data.number_bases import PREFIXED_INTEGER
from tlc.support.errors import InputError
from tlc.support.limits import MAX_LINE_LENGTH
from tlc.support.messages import format_list
from tlc.support.name_matching import make_name_key

DELIMITERS = "\t;|, "  # the first wins a tie: a comma is often a decimal mark, and a space often padding
SAMPLE_RECORDS = 100
MIN_EVIDENCE_ROWS, MIN_PROOF_ROWS = 4, 20  # to suggest that a column's words recur, and to establish it
NUMBER = re.compile(rf"[+-]?[.,]?\d([\d.,]*\d)?\.?([eE][+-]?\d+|{FORTRAN_EXPONENT})?|{PREFIXED_INTEGER}")
PROSE = re.compile(r"(?i)[:.!]( |$)| (an|and|at|by|for|from|in|is|of|on|the|to|was|with) ")
HEADER_HINT = "give `header_line={}`, or `header_line=0` if there is no header"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))  # the default refuses a long comment


class Record(NamedTuple):
    fields: list[str]
    line: int  # the first, counted from 1
    last_line: int

    @property
    def values(self) -> dict[int, str]:
        """The fields that are not blank, by column."""
        return {column: value for column, text in enumerate(self.fields) if (value := text.strip())}


class Layout(NamedTuple):
    delimiter: str
    names: list[str]
    line_offset: int  # the number of lines above the first row
    header: str | None = None
    notes: Sequence[str] = ()
    has_trailing_dots: bool = False  # C4.5 ends each row with one


def parse_records(text: str, delimiter: str, line_offset: int = 0, strict: bool = False) -> Iterator[Record]:
    lines = (line.replace("\t", " ").strip() + "\n" for line in io.StringIO(text)) if delimiter == " " else None
    reader = csv.reader(lines or io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    end = line_offset
    try:
        for fields in reader:
            start, end = end + 1, line_offset + reader.line_num
            if fields:
                yield Record(fields, start, end)
    except csv.Error as error:
        raise InputError(f"line {end + 1}: a quote seems to be left open ({error})") from error


def detect_layout(head: str, file: DataFile, hint: SchemaHint) -> Layout:
    """`head` is the start of `file`."""
    declared = re.match(r'"?sep=([,;\t| :])"?\n', head)  # Excel's declaration of the delimiter
    offset = min(file.header_line - 1, len(head)) if file.header_line else int(bool(declared))
    text = "".join(head.split("\n", offset)[offset:])
    delimiter = file.delimiter or (declared[1] if declared else _detect_delimiter(text))
    sample = [record for record in islice(parse_records(text, delimiter, offset), SAMPLE_RECORDS) if record.values]
    if not sample:
        raise InputError(f"there is no line {file.header_line}" if file.header_line else "the file is empty")
    lines = ["", *head.split("\n", sample[-1].last_line)]
    width = mode(len(r.fields) for r in reversed([r for r in sample if not r.fields[0].startswith("#")] or sample))
    comments = [r for r in sample if re.match(r"\s*#\s" if len(r.fields) == width else r"\s*#", lines[r.line])]
    rows = [record for record in sample if record not in comments] or sample
    if delimiter == " ":
        sample = [r._replace(fields=r.fields[1:]) if r.fields[0] == "#" and r.fields[1:] else r for r in sample]
    header = sample[0] if file.header_line else None
    if file.header_line is None:
        header = _find_named_header(sample, hint.names) or _detect_header(rows)
    # A title is narrower than the table. A short row of numbers is data, and so an error.
    data = (
        r for r in rows if len(r.fields) == width or (len(r.fields) > 1 and all(map(NUMBER.fullmatch, r.fields[:2])))
    )
    first = next(data, rows[0])
    rows = [record for record in rows if record.line > (header.line if header else first.line - 1)]
    notes = []
    if not header and file.header_line is None:
        preceding = [record for record in sample if record.line < first.line][-1:]
        if preceding and _is_comment_header(preceding[0], lines[preceding[0].line], width):
            header = preceding[0]
            notes.append(f"{file}: the comment on line {header.line} names the columns; if not, give `header_line=0`")
    if not header:
        width = max(max(record.values) for record in rows if len(record.fields) == width or record is first) + 1
        names = generate_names(width, hint, by_position=file.header_line == 0)
        note = f"{file} has no header: its rows start at line {first.line}, and its columns are x0 to x{width - 1}"
        has_dots = all(re.search(r"[^\s,;|]\.$", lines[record.last_line][-2:]) for record in rows)
        return Layout(delimiter, names, first.line - 1, None, [note], has_dots)
    names = [name.strip() for name in header.fields]
    if names[0] not in hint.names and not re.match(r"# of\b", names[0]):
        names[0] = names[0].removeprefix("# ")
    # R's `write.table` starts each row with a unique quoted name, for which the header has no field.
    row_names = {r.fields[0] for r in rows if len(r.fields) == len(names) + 1 and lines[r.line].startswith('"')}
    if len(row_names) == len(rows) and any(len(names) in record.values for record in rows):
        names.insert(0, "")
    return Layout(delimiter, names, header.last_line, lines[header.last_line], notes)


def _is_comment_header(record: Record, line: str, width: int) -> bool:
    """numpy.savetxt writes the header as the last comment. Raises `InputError` if it may equally be a sentence."""
    words = list(record.values.values())
    if not line.startswith("#") or len(words) != width or any(map(NUMBER.fullmatch, words)):
        return False
    if PROSE.search(line) and words[-1].lower() not in LABEL_NAMES and words[0].lower() not in LABEL_NAMES:
        hint = HEADER_HINT.format(record.line)
        raise InputError(f"line {record.line} ({format_list(words, 4)}) may hold column names or a comment; {hint}")
    return True


def _detect_delimiter(text: str) -> str:
    """The delimiter that splits the most lines into the same number of fields."""
    lines = [line for line in text.lstrip().split("\n", SAMPLE_RECORDS)[:SAMPLE_RECORDS] if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    scores = {}
    for delimiter in DELIMITERS:
        records = [record for record in parse_records("\n".join(lines), delimiter) if len(record.fields) > 1]
        if records and (delimiter != " " or (2 * len(records) > len(lines) and _find_numeric_columns(records))):
            scores[delimiter] = max(Counter(len(record.fields) for record in records).values())
    if "," in scores and "," not in lines[0] and all(NUMBER.fullmatch(s) and s.count(",") < 2 for s in lines[1:]):
        return ";"  # one column, with decimal commas
    return max(scores, key=scores.__getitem__, default=",")


def _find_numeric_columns(rows: Sequence[Record]) -> set[int]:
    counts = Counter(column for row in rows for column, value in row.values.items() if NUMBER.fullmatch(value))
    return {column for column, count in counts.items() if 2 * count > len(rows)}


def _find_named_header(sample: list[Record], names: Sequence[str]) -> Record | None:
    """The first record that holds the most of `names`."""
    keys, scores = set(map(make_name_key, names)), [0]
    for record in takewhile(lambda _: scores[-1] < len(keys), sample):
        scores.append(len(keys.intersection(make_name_key(name.removeprefix("# ")) for name in record.fields)))
    return [None, *sample][scores.index(max(scores))]


def _detect_header(rows: list[Record]) -> Record | None:
    """Names are not numbers, and do not recur in their columns. A title has fewer fields, or a blank line below it."""
    row_ends, tail = {record.last_line for record in rows}, rows[len(rows) // 2 :]
    tail = [record for record in tail if record.fields != rows[0].fields] or tail  # a header may be repeated
    min_count = max(median_high(len(r.values) for r in tail) - 1, min(2, max(len(r.values) for r in rows)))
    rows, numeric = [record for record in rows if len(record.values) >= min_count], _find_numeric_columns(tail)
    has_copies = not numeric and 10 * sum(record.fields == rows[0].fields for record in rows[1:]) > len(rows)
    counts = Counter(item for record in (rows if has_copies else _deduplicate(rows)) for item in record.values.items())

    def find_unique_words(record: Record) -> set[int]:
        return {column for column, value in record.values.items() if counts[column, value] == 1 and _is_word(value)}

    def rank_header(record: Record) -> tuple[int, bool, int]:
        width = len(record.values) if numeric else max(record.values)
        return width, not record.fields[0].startswith("#"), 0 if record.line - 1 in row_ends else record.line

    if numeric:
        leading = takewhile(lambda record: find_unique_words(record) & numeric, rows)
        if candidates := [record for record in leading if not _find_numeric_columns([record]) & numeric]:
            return max(candidates, key=rank_header)
    elif candidates := list(takewhile(lambda r: all(counts[item] == 1 for item in r.values.items()), rows[:-1])):
        header = max(candidates, key=rank_header) if len(rows) - len(candidates) >= MIN_EVIDENCE_ROWS else rows[0]
        for rival in candidates[candidates.index(header) + 1 :][:1]:
            body = rows[rows.index(rival) + 1 :]
            recurring = Counter(item[0] for row in body for item in row.values.items() if counts[item] > 1)
            is_outlier = len(body) >= MIN_PROOF_ROWS and list(recurring.values()).count(len(body)) > 1
            starts_table = rival.line - 1 not in row_ends and body[0].line - 1 in row_ends and len(rival.values) > 1
            if (is_outlier or starts_table) and len(rival.values) >= len(header.values):
                raise InputError(
                    f"either line {header.line} or line {rival.line} may be the header; give `header_line`"
                )
        return header
    if (is_header := _classify_first_row(rows[0].values, numeric, counts)) is None:
        raise InputError(
            f"line {rows[0].line} ({format_list(rows[0].fields, 4)}) may hold column names or values; "
            + HEADER_HINT.format(rows[0].line)
        )
    return rows[0] if is_header else None


def _deduplicate(rows: list[Record]) -> list[Record]:
    return list({tuple(record.fields): record for record in rows}.values())


def _is_word(value: str) -> bool:
    return parse_number(value) is None and not NUMBER.fullmatch(value)


def _classify_first_row(values: dict[int, str], numeric: set[int], counts: Counter[tuple[int, str]]) -> bool | None:
    """True if `values` are names, False if they are data, None if that is ambiguous."""
    recurring = {column for column, value in values.items() if counts[column, value] > 1}
    if not numeric:
        fraction = len(recurring) / max(1, len({column for (column, _), count in counts.items() if count > 1}))
        return True if fraction <= 1 / 3 else False if fraction >= 3 / 4 else None
    words = {column for column, value in values.items() if _is_word(value)}
    numbers = [parse_number(value) or 0 for value in values.values() if NUMBER.fullmatch(value)]
    # Indices, years and wavelengths may name columns, but they come in order.
    is_sorted = numbers in (sorted(set(numbers)), sorted(set(numbers), reverse=True))
    if words & numeric - recurring:
        return True if is_sorted and not words & recurring else None
    if words & recurring or not is_sorted:
        return False
    if len(numbers) > 1 and numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        return True if len(recurring) < len(values) else None
    if any(values[column].lower() in LABEL_NAMES for column in words):
        return True
    is_series = len(numbers) > (1 if words else MIN_EVIDENCE_ROWS) and not recurring
    return (bool(words) and len(numbers) > MIN_EVIDENCE_ROWS) or None if is_series else False
