"""What a command returns to be printed."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CommandOutput:
    result: object  # standard output with --json: a dataclass or a dict
    lines: list[str]  # standard output otherwise
    next_command: list[object] | None = None  # the arguments of a suggested `tlc` command
    failure: str | None = None  # why a check failed: for standard error, with exit status 1

    def to_json_object(self) -> dict[str, Any]:
        """Return the fields and properties of `result` as built-in types."""
        from msgspec import to_builtins

        names = [name for name, member in vars(type(self.result)).items() if isinstance(member, property)]
        return to_builtins(self.result) | {name: to_builtins(getattr(self.result, name)) for name in names}
