"""Parses the command line, runs one command, and turns its result or its error into text and an exit status."""

import json
import re
import shlex
import signal
import sys
import warnings
from collections.abc import Sequence

from cyclopts import CycloptsError

from tlc.cli.console import prepare_streams, print_message
from tlc.cli.keywords import rewrite_keywords
from tlc.cli.output import CommandOutput
from tlc.cli.parser import MODULES, get_flags_by_keyword, run_command
from tlc.support.errors import MEMORY_HINT, OUT_OF_MEMORY_PATTERN, CheckError, InputError, TlcError
from tlc.support.progress import show_progress

BUG_STATUS = 70  # EX_SOFTWARE, so that no script takes a crash for a failed check


def main(argv: Sequence[str]) -> int:
    """Run the command in `argv` and return its exit status. `tlc.__main__` handles signals and unexpected errors."""
    prepare_streams()
    try:
        if not argv:
            raise InputError(f"a command is required: {', '.join(MODULES)}; see `tlc --help`")
        with warnings.catch_warnings(), show_progress(f"tlc {argv[0]}"):
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _print_warning
            completed = run_command(argv)
        if completed:
            _print_output(completed[0], completed[1].json)
    except CycloptsError as error:
        return _report_error(f"{error} See `tlc {f'{argv[0]} ' * (argv[0] in MODULES)}--help`.")
    except TlcError as error:
        return _report_error(str(error), error.exit_status)
    except OSError as error:
        cause = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        return _report_error(_diagnose_memory_error(error) or cause)
    except MemoryError:
        return _report_error(
            "out of memory; try fewer rows or a smaller model, or raise the memory limit (`ulimit -v`)"
        )
    except KeyboardInterrupt:
        return _report_error("interrupted", 128 + signal.SIGINT)
    return 0


def _print_output(output: CommandOutput, as_json: bool) -> None:
    if as_json:
        print_message(json.dumps(output.to_json_object(), indent=2), sys.stdout)
    elif output.lines:
        print_message("\n".join(output.lines), sys.stdout)
    if output.failure:
        raise CheckError(output.failure)
    if output.next_command and not as_json:
        print_message(f"Next: {shlex.join(['tlc', *map(str, output.next_command)])}", sys.stderr)


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    print_message(f"note: {rewrite_keywords(str(message), get_flags_by_keyword())}", sys.stderr)


def _report_error(cause: str, status: int = TlcError.exit_status) -> int:
    print_message(f"tlc: {rewrite_keywords(cause, get_flags_by_keyword())}", sys.stderr)
    return status


def _diagnose_memory_error(error: BaseException | None) -> str | None:
    """Libraries wrap a failed allocation in other exceptions, so this searches the whole chain."""
    while error:
        if match := re.search(OUT_OF_MEMORY_PATTERN, repr(error)):
            return f"{match[0]}; {MEMORY_HINT}"
        error = error.__context__
    return None


def report_unexpected_error(error: Exception) -> int:
    if diagnosis := _diagnose_memory_error(error):
        return _report_error(diagnosis)
    from tempfile import NamedTemporaryFile
    from traceback import print_exception

    with NamedTemporaryFile("w", prefix="tlc-", suffix=".log", errors="backslashreplace", delete=False) as log:
        print_exception(error, file=log)
    return _report_error(f"internal error, {error!r:.200}; please report it with {log.name}", BUG_STATUS)
