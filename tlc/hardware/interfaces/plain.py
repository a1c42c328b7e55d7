"""The core's own ports, without a wrapper."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tlc.hardware.interfaces.base import Core, Interface
from tlc.hardware.interfaces.ports import RESET_PORT, InterfacePort
from tlc.hardware.interfaces.signals import Signals, pack_values
from tlc.hardware.interfaces.stimulus import GAP_PROBABILITY, Stimulus
from tlc.support.arrays import Bools, Ints

ROW, GAP, RESET = range(3)
REPLAY_CONTEXT_CYCLES = 8


class PlainInterface(Interface):
    @property
    def ports(self) -> list[InterfacePort]:
        return self.core.interface_ports

    @property
    def valid_ports(self) -> tuple[str, str] | None:
        return ("valid_i", "valid_o") if self.core.latency else None

    def describe_throughput(self) -> str:
        return "a row per clock"

    def build_stimulus(self, inputs: Signals, outputs: Signals) -> Stimulus:
        row_count = len(next(iter(outputs.values())))
        return Schedule.generate(row_count, self.core).build_stimulus(self.core, inputs, outputs)

    def build_replay(self, stimulus: Stimulus, step: int, row_stimulus: Stimulus) -> tuple[Stimulus, int | None]:
        """The core's state depends only on the rows in flight, so the replay starts shortly before this row."""
        input_cycle, hold_cycles = int(stimulus.input_cycle[step]), self.core.latency + 2
        start = max(0, input_cycle - REPLAY_CONTEXT_CYCLES)
        replay = stimulus.select_steps(np.concatenate([np.arange(start, step + 1), np.full(hold_cycles, input_cycle)]))
        for name, cycles in ((RESET_PORT, slice(1)), ("enable_i", slice(-hold_cycles, None))):
            if name in replay.signals:
                replay.signals[name][cycles, 0] = 1
        return replay, start


@dataclass(frozen=True)
class Schedule:
    """The inputs of a core, by cycle."""

    reset: Bools
    enable: Bools
    valid: Bools
    row: Ints  # the index of the row on the inputs, whether or not it is valid

    @classmethod
    def generate(cls, row_count: int, core: Core) -> Self:
        """`row_count` rows in order. A pipelined core also gets gaps, resets and, if it has `enable_i`, stalls."""
        if not core.latency:
            ones = np.ones(row_count, bool)
            return cls(~ones, ones, ones, np.arange(row_count))
        drain, burst = [GAP] * (core.latency + 2), [ROW] * (core.latency + 1)
        # A single row measures the latency. Then a full pipeline is reset, once before gaps and once before rows.
        preamble = [RESET, ROW, *drain, *burst, RESET, *drain, *burst, RESET]
        generator = np.random.default_rng(0)
        gap_counts = generator.geometric(1 - GAP_PROBABILITY, row_count) - 1
        gap_counts[0], gap_counts[row_count // 2] = 0, row_count > 1
        row_cycles = len(preamble) + np.cumsum(gap_counts + 1) - 1
        kinds = np.full(row_cycles[-1] + 1 + len(drain), GAP)
        kinds[: len(preamble)], kinds[row_cycles] = preamble, ROW
        row = generator.integers(row_count, size=len(kinds))
        row[: len(preamble)], row[row_cycles] = (np.arange(len(preamble)) - 1) % row_count, np.arange(row_count)
        valid, enable = kinds != GAP, np.ones(len(kinds), bool)
        valid[0] = False
        if not any(port.name == "enable_i" for port in core.ports):
            return cls(kinds == RESET, enable, valid, row)
        enable[len(preamble) - 1] = False  # a reset must act while the core is disabled
        stalls = np.flatnonzero(generator.random(len(kinds)) < GAP_PROBABILITY)
        stalls = np.repeat(stalls, generator.integers(1, 4, len(stalls)))
        stalls = np.append(stalls[stalls >= len(preamble)], [len(preamble) - 2] * 2)
        return cls(
            np.insert(kinds == RESET, stalls, False),
            np.insert(enable, stalls, False),
            np.insert(valid, stalls, generator.random(len(stalls)) < 0.5),
            np.insert(row, stalls, generator.integers(row_count, size=len(stalls))),
        )

    def build_stimulus(self, core: Core, inputs: Signals, outputs: Signals) -> Stimulus:
        """`inputs` and `outputs` have one value per row for each data port of `core`."""
        active_cycles = np.flatnonzero(self.enable | self.reset)
        input_index = np.searchsorted(active_cycles, np.arange(len(self.row))) - core.latency
        input_cycle = active_cycles[np.maximum(input_index, 0)]
        reset_counts: Ints = np.cumsum(self.reset) - self.reset
        output_valid = (input_index >= 0) & self.valid[input_cycle] & (reset_counts == reset_counts[input_cycle])
        row = self.row[input_cycle]
        controls = {RESET_PORT: self.reset, "enable_i": self.enable, "valid_i": self.valid, "valid_o": output_valid}
        signals = {port.name: pack_values(controls[port.name]) for port in core.ports if port.name in controls}
        for port in core.configuration.ports if core.configuration else ():
            signals[port.name] = np.zeros((len(row), 8 * port.word_count), np.uint8)
        signals |= {name: values[self.row] for name, values in inputs.items()}
        signals |= {name: values[row] * output_valid[:, None] for name, values in outputs.items()}
        return Stimulus(signals, output_valid, row, input_cycle)
