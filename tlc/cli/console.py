"""Printing for the commands. A closed pipe changes neither their work nor their exit status."""

import io
import os
import sys
from typing import TextIO

from tlc.support.errors import InputError
from tlc.support.escaping import escape_controls
from tlc.support.progress import pause_progress


def prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by the caller, as with 2>&-
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding cannot represent


def print_message(text: str, stream: TextIO) -> None:
    try:
        with pause_progress():
            print(escape_controls(text), file=stream, flush=True)
    except OSError as error:
        _handle_write_error(stream, error)


def write_bytes(content: bytes) -> bool:
    """Write to standard output. Returns False if the pipe is closed."""
    try:
        with pause_progress():
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
    except OSError as error:
        _handle_write_error(sys.stdout, error)
        return False
    return True


def _handle_write_error(stream: TextIO, error: OSError) -> None:
    """Discard all further output. Raises `InputError` if standard output failed other than by a closed pipe."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python fails again on its last flush
    if stream is sys.stdout and not isinstance(error, BrokenPipeError):
        raise InputError(f"cannot write to standard output: {error.strerror}") from error
