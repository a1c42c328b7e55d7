"""The arguments that only the command line has. The others are in `tlc.api.arguments`."""

from pathlib import Path

from tlc.data.data_file import ReadOptions
from tlc.support.errors import InputError
from tlc.support.options import Options, option


class FormatOptions(Options):
    """Every command takes these."""

    json: bool = option("Print the result as JSON.", default=False)


class DataFileOptions(ReadOptions, help_group="Reading data files (default: detected)"):
    """Every command that reads a data file takes these."""

    no_header: bool = option("Name the columns x0, x1 and so on.", default=False)

    def to_read_options(self) -> ReadOptions:
        if self.no_header and self.header_line:
            raise InputError("`no_header` cannot be combined with `header_line`")
        return self.convert_to(ReadOptions, header_line=0 if self.no_header else self.header_line)


class BuildArgument(Options):
    """The first argument of a command that reads a build."""

    path: Path = option("A build directory.", positional=True, metavar="BUILD", parse=Path)


class SourceArgument(Options):
    """The first argument of a command that reads a model or a build."""

    path: Path = option("A model file or a build directory.", positional=True, metavar="MODEL", parse=Path)
