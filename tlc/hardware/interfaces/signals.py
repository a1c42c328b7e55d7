"""A port's values over many cycles: one array row of little-endian bytes per value, padded to 64-bit words."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tlc.hardware.ports import Port
from tlc.support.arrays import Ints

Signal = NDArray[np.uint8]
Signals = dict[str, Signal]  # by port name


def pack_values(values: ArrayLike) -> Signal:
    """Packs values of at most 64 bits."""
    return np.asarray(values).astype("<u8").reshape(-1, 1).view(np.uint8)


def pack_wide_values(values: Iterable[int], port: Port) -> Signal:
    data = b"".join(value.to_bytes(8 * port.word_count, "little") for value in values)
    return np.frombuffer(data, np.uint8).reshape(-1, 8 * port.word_count)


def get_low_words(signal: Signal) -> Ints:
    return np.ascontiguousarray(signal[:, :8]).view("<i8").ravel()


def get_value_at(signal: Signal, index: int) -> int:
    return int.from_bytes(signal[index].tobytes(), "little")


def unpack_bits(signal: Signal, bit_count: int) -> NDArray[np.uint8]:
    """One column for each of the `bit_count` least significant bits."""
    return np.unpackbits(signal, axis=1, count=bit_count, bitorder="little")


def pack_bits(fields: Iterable[NDArray[np.uint8]]) -> Signal:
    """Concatenates results of `unpack_bits`, least significant first."""
    packed = np.packbits(np.hstack(list(fields)), axis=1, bitorder="little")
    return np.pad(packed, ((0, 0), (0, -packed.shape[1] % 8)))
