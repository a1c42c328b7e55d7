"""Allowlists of parameters and fields. A new library release may add one that changes predictions."""

from collections.abc import Iterable
from typing import NamedTuple

from tlc.support.errors import InputError
from tlc.support.messages import format_list


class UnknownFieldError(InputError):
    """The argument names a field, a value or a version that the importer has not classified."""

    def __str__(self) -> str:
        return f"tlc does not know {super().__str__()}, which may change predictions; a newer tlc may support it"


class FieldTable(NamedTuple):
    """Field names, separated by whitespace."""

    supported: str = ""  # the importer reads these, and refuses the values that it cannot represent
    harmless: str = ""  # these control or describe fitting, and affect predictions only through the supported ones

    @property
    def names(self) -> set[str]:
        return {*self.supported.split(), *self.harmless.split()}

    def extend(self, other: FieldTable) -> FieldTable:
        return FieldTable(f"{self.supported} {other.supported}", f"{self.harmless} {other.harmless}")

    def check_names(self, names: Iterable[str], description: str) -> None:
        """Raises `UnknownFieldError` for unlisted `names`. An example of `description` is "XGBoost parameter"."""
        if unknown_names := sorted(set(names) - self.names):
            raise UnknownFieldError(f"the {description} {format_list(unknown_names)}")
