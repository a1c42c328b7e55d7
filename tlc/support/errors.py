"""The errors that users see. Each names its cause and its location, and maps to an exit status."""

# How native libraries and external tools report a failed allocation.
OUT_OF_MEMORY_PATTERN = (
    r"(?i)bad_alloc|MemoryError|out of memory|memory exhausted|cannot allocate|mmap failed|failed to map segment"
    r"|cannot map zero-fill|can't start new thread|failed to spawn thread|ThreadPoolBuildError|memory allocation"
)
MEMORY_HINT = "out of memory is the likely cause: free some, or raise the limit (`ulimit -v`, or the container's)"


class TlcError(Exception):
    exit_status = 2


class InputError(TlcError, ValueError):
    """A file, a value or an option that tlc cannot use."""


class ToolError(TlcError):
    """An external tool is missing or has failed."""


class CheckError(TlcError):
    """A verification ran and failed."""

    exit_status = 1
