"""Reading model files, and writing files so that an interruption, a kill or a full disk loses nothing.

Each file is written to a temporary file and renamed. Several renames are not atomic, so a journal commits them first,
and the next process to lock the directory replays it. The names and the journal's keys are a stored format.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from tlc.support.errors import InputError
from tlc.support.limits import MAX_MODEL_BYTES, check_model_bytes

TEMPORARY_NAME = ".{}.tlc-draft"
JOURNAL_FILE = ".tlc-journal"


class Journal(msgspec.Struct):
    written: list[str]
    removed: list[str]


def read_model_file(path: Path) -> bytes:
    check_model_bytes(size := path.stat().st_size)
    with path.open("rb") as file:
        content = file.read((size or MAX_MODEL_BYTES) + 1)  # a pipe has no size
    check_model_bytes(len(content))
    return content


def check_writable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it exists and is not a regular file")
    directory = next(parent for parent in path.resolve().parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise InputError(f"cannot write {path}: {directory} is not a writable directory")


def check_model_output(output: Path, *sources: str | Path | None, role: str = "the data file") -> None:
    """Checks that `output` is writable, is none of `sources`, and is empty or a model, even a damaged or UTF-16 one."""
    check_writable(output)
    if not output.exists():
        return
    if any(source and Path(source).exists() and output.samefile(source) for source in sources):
        raise InputError(f"{output} is {role}: give `output` another name")
    if (content := read_model_file(output)) and b'"tlc-model"' not in content.replace(b"\0", b""):
        raise InputError(f"{output} is not a tlc model and would be lost: give `output` another name, or remove it")


def encode_content(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def write_files(texts: Mapping[Path, str]) -> None:
    """Locks the directory that holds all paths of `texts`, and commits them."""
    check_writable(path := next(iter(texts)))
    with lock_directory(path.parent):
        commit_files(texts)


def commit_files(texts: Mapping[Path, str | bytes], obsolete_paths: Iterable[Path] = ()) -> None:
    """Changes all files or none, under `lock_directory`. The last of `texts` is absent while the others change."""
    directory = next(iter(texts)).parent
    journal = Journal([path.name for path in texts], [path.name for path in obsolete_paths])
    if len(texts) > 1 or journal.removed:
        texts = {**texts, directory / JOURNAL_FILE: msgspec.json.encode(journal).decode()}
    try:
        for path, text in texts.items():
            check_writable(path)
            (temporary_path := _get_temporary_path(path)).parent.mkdir(parents=True, exist_ok=True)
            temporary_path.unlink(missing_ok=True)
            with temporary_path.open("xb") as file:
                with suppress(OSError):  # a new file, or a file system without modes
                    shutil.copymode(path, temporary_path)
                file.write(encode_content(text))
                file.flush()
                os.fsync(file)
        temporary_path.replace(path.resolve())  # the commit point: the only file, or the journal
        _replay_journal(directory)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Creates `directory`, excludes other writers, and recovers from an interrupted commit. Not reentrant."""
    from filelock import lock_descriptor

    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(OSError):  # Windows and some network file systems cannot lock a directory
            stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            lock_descriptor(descriptor)
        _replay_journal(directory)
        stack.callback(_replay_journal, directory)
        yield


def _replay_journal(directory: Path) -> None:
    """Completes a committed change, and deletes uncommitted temporary files. Idempotent."""
    if (journal_path := directory / JOURNAL_FILE).exists():
        try:
            journal = msgspec.json.decode(journal_path.read_bytes(), type=Journal)
        except ValueError as error:
            raise InputError(f"{journal_path} is damaged; remove it, and write the directory's files again") from error
        paths = (directory / Path(name).name for name in journal.written)  # base names only: the journal is untrusted
        if pending_paths := [path.resolve() for path in paths if _get_temporary_path(path).exists()]:
            for path in (pending_paths[-1], *(directory / Path(name).name for name in journal.removed)):
                path.unlink(missing_ok=True)
            for path in pending_paths:
                _get_temporary_path(path).replace(path)
        journal_path.unlink()
    for path in directory.glob(TEMPORARY_NAME.format("*")):
        with suppress(PermissionError):  # another user's, in a shared directory
            path.unlink()


def _get_temporary_path(path: Path) -> Path:
    """Beside the target of a symbolic link, so that the rename keeps the link."""
    return (target := path.resolve()).with_name(TEMPORARY_NAME.format(target.name))
