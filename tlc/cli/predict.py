"""Predict the class or value of each row of a data file, in software or on a board."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any

import tlc
from tlc.api.arguments import SerialOptions
from tlc.api.notes import warn_notes
from tlc.cli.arguments import FormatOptions, SourceArgument
from tlc.cli.console import print_message, write_bytes
from tlc.cli.output import CommandOutput
from tlc.data.data_file import DataFile
from tlc.support.escaping import escape_csv_fields
from tlc.support.messages import format_count
from tlc.support.options import option
from tlc.support.progress import is_stderr_terminal, show_progress

if TYPE_CHECKING:
    from tlc.model.definition import ModelDefinition
    from tlc.support.arrays import Floats, Ints


EXAMPLES = (
    "tlc predict model.json data.csv > classes.csv",
    "tlc predict build data.csv        # exactly what that build's circuit outputs",
    "tlc predict build data.csv --scores",
    "tlc predict build data.csv --port /dev/ttyUSB1",
    "zcat rows.csv.gz | tlc predict model.json -",
)


class PredictArguments(SerialOptions, SourceArgument):
    """The arguments of `tlc predict`."""

    data: DataFile = option("A data file, or - for standard input.", positional=True, metavar="DATA", parse=DataFile)
    scores: bool = option("Add the scores; for a build, the integers inside its circuit.", default=False)


def run(arguments: PredictArguments, output_format: FormatOptions) -> CommandOutput:
    """Unlike `Model.predict`, this streams the rows, so that a file may be larger than memory."""
    from tlc.api.build import open_board
    from tlc.api.model import decode_labels
    from tlc.api.probabilities import check_has_scores, compute_decision_values
    from tlc.data.row_encoding import RowReader
    from tlc.model.definition import format_label
    from tlc.model.evaluator import ModelEvaluator

    path = arguments.path
    build = tlc.load_build(path) if path.is_dir() else None
    model = build.model if build else tlc.load(path)
    reader, result = RowReader(model, arguments.data), {}
    with open_board(build, arguments) as board:
        classify_rows = (board or build or ModelEvaluator(model)).classify_rows
        batches = (classify_rows(rows) for rows, _ in reader)
        if arguments.scores:
            check_has_scores(model)
            compute_scores = build.compute_score_words if build else partial(compute_decision_values, model)
            scored_batches = (
                board.classify_with_scores(rows) if board else (classify_rows(rows), compute_scores(rows))
                for rows, _ in reader
            )
            result = _output_scores(model, scored_batches, output_format.json)
        elif model.value_output:
            values = (
                (board.predict_values(rows) if board else decode_labels(model, classify_rows(rows))).tolist()
                for rows, _ in reader
            )
            if output_format.json:
                result["values"] = list(chain.from_iterable(values))
            else:
                _print_lines(["value"], ([b"%r\n" % value for value in batch] for batch in values))
        elif output_format.json:
            result["classes"] = [model.classes[index] for batch in batches for index in batch.tolist()]
        else:
            _print_classes(list(map(format_label, model.classes)), batches)
    warn_notes(reader.format_warnings())
    counts = reader.get_counts()
    if not is_stderr_terminal():  # as a filter, it adds nothing to a script's log
        return CommandOutput(result | counts, [])
    print_message(f"Wrote the predictions for {format_count(counts['rows'], 'row')} to standard output", sys.stderr)
    return CommandOutput(result | counts, [], ["sim", path, arguments.data] if build else ["compile", path])


def _print_classes(classes: Sequence[str], batches: Iterable[Ints]) -> None:
    import numpy as np

    lines = np.array(list(map(_format_csv_line, escape_csv_fields(classes))), dtype=object)
    _print_lines(["class"], (lines[batch].tolist() for batch in batches))


def _output_scores(
    model: ModelDefinition, batches: Iterable[tuple[Ints, Ints | Floats]], as_json: bool
) -> dict[str, list[Any]]:
    """Print each row's class and scores, or with `as_json` return them. `batches` has class indices and scores."""
    is_binary = len(model.classes) == 2
    rows = (
        list(zip(classes.tolist(), (scores.ravel() if is_binary else scores).tolist(), strict=True))
        for classes, scores in batches
    )
    if as_json:
        pairs = list(chain.from_iterable(rows))
        return {"classes": [model.classes[index] for index, _ in pairs], "scores": [score for _, score in pairs]}
    labels = [_format_csv_line(label)[:-1] for label in escape_csv_fields(model.score_names)]

    def format_line(index: int, scores: Any) -> bytes:
        return b"%b,%b\n" % (labels[index], ",".join(map(repr, [scores] if is_binary else scores)).encode())

    columns = ["score"] if is_binary else [f"score_{name}" for name in model.score_names]
    _print_lines(["class", *columns], (list(starmap(format_line, batch)) for batch in rows))
    return {}


def _print_lines(column_names: Sequence[str], batches: Iterable[list[bytes]]) -> None:
    # The header is held back, so that an error in the first batch leaves nothing printed.
    header = b",".join(_format_csv_line(name)[:-1] for name in column_names) + b"\n"
    with show_progress("Predicting", unit=" rows") as bar:
        for batch in batches:
            if not write_bytes(header + b"".join(batch)):
                return
            header = b""
            bar.update(len(batch))
    write_bytes(header)


def _format_csv_line(field: str) -> bytes:
    line = io.StringIO()
    has_separator = ";" in field or "\t" in field  # a spreadsheet may split there, and start a formula
    csv.writer(line, quoting=csv.QUOTE_ALL if has_separator else csv.QUOTE_MINIMAL).writerow([field])
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"
