"""The inputs that a testbench drives, and the outputs that it expects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tlc.hardware.interfaces.signals import Signals, pack_wide_values
from tlc.hardware.ports import Port
from tlc.support.arrays import Bools, Ints

GAP_PROBABILITY = 0.1
STALL_PROBABILITY = 0.2


class StimulusStep(NamedTuple):
    values: dict[str, int]  # by port name; a port that is absent is 0
    row: int = 0  # the row that is being transferred
    output_valid: bool = False


@dataclass(frozen=True)
class Stimulus:
    """One entry per step. Inputs are constant during a step; outputs are sampled before its first rising edge."""

    signals: Signals  # every port except the clock
    output_valid: Bools  # whether the outputs carry the result of a row
    row: Ints  # the index of that row, or of the row that would be there if it had been valid
    input_cycle: Ints  # the step in which that row was accepted

    def __len__(self) -> int:
        return len(self.output_valid)

    @classmethod
    def from_steps(cls, steps: Sequence[StimulusStep], ports: Sequence[Port]) -> Self:
        values, rows, output_valid = zip(*steps, strict=True)
        signals = {port.name: pack_wide_values((step.get(port.name, 0) for step in values), port) for port in ports}
        return cls(signals, np.array(output_valid), np.array(rows), np.searchsorted(rows, rows))

    def select_steps(self, steps: Ints) -> Stimulus:
        signals = {name: signal[steps] for name, signal in self.signals.items()}
        return Stimulus(signals, self.output_valid[steps], self.row[steps], self.input_cycle[steps])

    def concatenate(self, other: Stimulus) -> Stimulus:
        return Stimulus(
            {name: np.vstack([signal, other.signals[name]]) for name, signal in self.signals.items()},
            np.concatenate([self.output_valid, other.output_valid]),
            np.concatenate([self.row, other.row]),
            np.concatenate([self.input_cycle, other.input_cycle + len(self)]),
        )
