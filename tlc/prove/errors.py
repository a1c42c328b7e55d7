"""Exceptions that end a proof."""

from dataclasses import dataclass

Trace = list[dict[str, int]]  # per rising clock edge, the value of each input port except the clock


class UndecidedError(Exception):
    """Neither a proof nor a counterexample was found. The message gives the reason."""


@dataclass
class CounterexampleError(Exception):
    reason: str
    trace: Trace
    input_bus: int | None  # the input row whose output is incorrect; None for a control property
