"""A writable cache directory for numba, YoWASP and matplotlib where the home directory has none."""

import os
import stat
from pathlib import Path
from tempfile import gettempdir

from tlc.support.errors import InputError


def ensure_cache_directory(library_name: str) -> None:
    """Points XDG_CACHE_HOME at the fallback directory unless its subdirectory `library_name` is writable."""
    _ensure_writable("XDG_CACHE_HOME", "~/.cache", library_name)


def ensure_config_directory(library_name: str) -> None:
    """The same for XDG_CONFIG_HOME."""
    _ensure_writable("XDG_CONFIG_HOME", "~/.config", library_name)


def _ensure_writable(variable: str, default: str, library_name: str) -> None:
    path = Path(os.environ.get(variable) or os.path.expanduser(default), library_name)  # noqa: PTH111 (never raises)
    ancestor = next(filter(Path.exists, (path, *path.parents)), path)
    if path.is_absolute() and ancestor.is_dir() and os.access(ancestor, os.W_OK | os.X_OK):
        return
    fallback = Path(gettempdir(), f"tlc-cache-{os.getuid()}")
    if not os.path.lexists(fallback):
        fallback.mkdir(0o700, exist_ok=True)
    status = fallback.lstat()
    # The caches hold machine code, so no other user may write to them.
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
        raise InputError(f"no cache directory: {path} is not writable and {fallback} is not private; set {variable}")
    os.environ[variable] = str(fallback)
