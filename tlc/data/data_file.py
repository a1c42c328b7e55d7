"""A data file's path with its reading options. The command line imports this module, so it imports nothing heavy."""

from collections.abc import Mapping
from os import PathLike, fspath

from tlc.support.errors import InputError
from tlc.support.options import Options, option


def parse_number_base(text: str) -> tuple[str | None, int]:
    name, _, base = text.rpartition("=")
    return name or None, int(base)


class ReadOptions(Options, help_group="Reading data files (default: detected)"):
    """How to read a data file. An option that is left out is detected from the content."""

    encoding: str | None = option("The text encoding, such as cp1251.", default=None, metavar="NAME")
    delimiter: str | None = option(
        r"Such as ';' or '\t'; ' ' is any run of spaces and tabs.",
        default=None,
        metavar="CHAR",
        parse=lambda text: text.replace(r"\t", "\t"),
    )
    header_line: int | None = option("The line of the column names, from 1; 0 if there is none.", default=None)
    number_base: Mapping[str | None, int] = option(  # the key None stands for every fixed-width column
        "2, 10 or 16.", default_factory=dict, metavar="[COL=]BASE", parse=parse_number_base, collect=dict
    )
    members: tuple[str, ...] = option(
        "A zip file's member, a sheet, or an npz or HDF5 array.",
        default=(),
        flags=("--member",),
        metavar="NAME",
        collect=tuple,
    )
    first_index: int | None = option("The first feature index of a libsvm file: 0 or 1.", default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{self.encoding!r} is not an encoding, such as cp1251 or shift_jis") from None
        if self.delimiter not in (None, *"\t !$%&*,/:;=@^|~"):
            raise InputError(f"the delimiter must be a tab, a space or a punctuation mark, got {self.delimiter!r}")
        if (self.header_line or 0) < 0:
            raise InputError(f"the header line must be at least 1, or 0 for no header, got {self.header_line}")
        if not set(self.number_base.values()) <= {2, 10, 16}:
            raise InputError(f"a number base must be 2, 10 or 16, got {list(self.number_base.values())}")
        if self.first_index not in (None, 0, 1):
            raise InputError(f"the first index must be 0 or 1, got {self.first_index}")


class DataFile(ReadOptions):
    """Accepted wherever the path of a data file is."""

    path: str | PathLike[str] = option('The file; "-" is standard input.', kw_only=False)

    def check_options(self, format_name: str, *supported: str) -> None:
        """Raise `InputError` if an option is set that is not among those `supported` by the file's format."""
        for name in self.list_changed(ReadOptions):
            if name not in (*supported, "number_base"):
                raise InputError(f"`{name}` does not apply to {format_name}")

    def __fspath__(self) -> str:
        return fspath(self.path)

    __str__ = __fspath__
