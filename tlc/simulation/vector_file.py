"""The vector file of a testbench: one line per step, with a fixed-width hexadecimal field per port."""

from collections.abc import Sequence

import numpy as np

from tlc.hardware.interfaces.base import Interface
from tlc.hardware.interfaces.signals import Signals
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.hardware.ports import Port
from tlc.support.arrays import Bools

HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
INVALID_DIGIT = 255
DIGIT_VALUES = np.full(256, INVALID_DIGIT, np.uint8)
DIGIT_VALUES[HEX_DIGITS] = DIGIT_VALUES[list(b"0123456789ABCDEF")] = range(16)


def format_vectors(interface: Interface, stimulus: Stimulus) -> bytes:
    """Each line has the driven inputs, then the expected outputs."""
    columns = []
    for port in interface.driven_ports + interface.output_ports:
        signal = stimulus.signals[port.name][:, : -(-port.bits // 8)]
        nibbles = np.stack([signal & 15, signal >> 4], axis=2).reshape(len(signal), -1)
        columns += [HEX_DIGITS[nibbles[:, port.hex_digit_count - 1 :: -1]], np.full((len(signal), 1), 32, np.uint8)]
    columns[-1][:] = ord("\n")
    return np.hstack(columns).tobytes()


def parse_vectors(text: bytes, ports: Sequence[Port]) -> tuple[Signals, dict[str, Bools]]:
    """Returns each port's values, and a mask of the lines on which it has an undefined digit."""
    line_length = sum(port.hex_digit_count + 1 for port in ports)
    characters = np.frombuffer(text, np.uint8, len(text) // line_length * line_length).reshape(-1, line_length)
    digits, start = DIGIT_VALUES[characters], 0
    signals: Signals = {}
    undefined = {}
    for port in ports:
        count = port.hex_digit_count
        nibbles = np.pad(digits[:, start : start + count][:, ::-1], ((0, 0), (0, -count % 16)))
        signals[port.name] = (nibbles[:, ::2] & 15 | nibbles[:, 1::2] << 4).astype(np.uint8)
        undefined[port.name] = np.any(nibbles == INVALID_DIGIT, axis=1)
        start += count + 1
    return signals, undefined
