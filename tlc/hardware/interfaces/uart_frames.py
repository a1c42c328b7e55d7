"""The frames of the UART protocol, as a host encodes and decodes them. docs/interfaces.md specifies the protocol.

Each byte carries a 7-bit symbol, and its top bit is 1 only in the last byte of a frame. The symbols are a command, a
sequence number, a payload and a CRC, each least significant first.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from tlc.hardware.interfaces.ports import PortField

SYMBOL_BITS = 7
SYMBOL_MASK = 0x7F
END_FLAG = 0x80
HEADER_LENGTH = 3  # bytes: the command, then the sequence number
SEQUENCE_COUNT = 1 << 2 * SYMBOL_BITS
CRC_LENGTH = 3  # bytes
CRC_BITS = CRC_LENGTH * SYMBOL_BITS
CRC_POLYNOMIAL = 0x132281  # that of CRC-21/CAN-FD, 0x102899, reflected
CRC_INITIAL_VALUE = (1 << CRC_BITS) - 1
REPLY_FLAG = 0x40  # set in the command of a reply, so that an echoed request is not a reply
FLUSH = bytes([END_FLAG])  # ends whatever partial frame the receiver holds


class UartCommand(IntEnum):
    """Codes 4 to 63 are reserved."""

    IDENTIFY = 1
    CLASSIFY = 2
    LOAD = 3  # only in a reloadable build


class UartFrame(NamedTuple):
    command: int
    sequence: int
    payload: int
    length: int  # bytes, including the header and the CRC


def compute_frame_length(payload_bits: int) -> int:
    return HEADER_LENGTH + -(-payload_bits // SYMBOL_BITS) + CRC_LENGTH


IDENTITY_FIELDS = (PortField("model_sha256", 0, 256), PortField("build_id", 256, 32))
UNLOADED_FLAG = 1 << 288  # in the padding after those fields: a load is incomplete or was corrupt
IDENTIFY_REQUEST_LENGTH = compute_frame_length(0)
IDENTIFY_REPLY_LENGTH = compute_frame_length(sum(field.bits for field in IDENTITY_FIELDS))


def _shift_crc(crc: int) -> int:
    for _ in range(SYMBOL_BITS):
        crc = crc >> 1 ^ CRC_POLYNOMIAL * (crc & 1)
    return crc


_CRC_TABLE = [_shift_crc(symbol) for symbol in range(SYMBOL_MASK + 1)]


def compute_crc(data: Iterable[int]) -> int:
    """The CRC of the symbols in the bytes of `data`. It is 0 for a valid frame."""
    crc = CRC_INITIAL_VALUE
    for byte in data:
        crc = crc >> SYMBOL_BITS ^ _CRC_TABLE[(crc ^ byte) & SYMBOL_MASK]
    return crc


def _split_symbols(value: int, count: int) -> bytearray:
    return bytearray(value >> lsb & SYMBOL_MASK for lsb in range(0, count * SYMBOL_BITS, SYMBOL_BITS))


def _join_symbols(symbols: bytes) -> int:
    return sum(symbol << index * SYMBOL_BITS for index, symbol in enumerate(symbols))


def encode_frame(frame: UartFrame) -> bytes:
    """The sequence number wraps at SEQUENCE_COUNT. Raises ValueError if the payload does not fit in `frame.length`."""
    payload_length = frame.length - HEADER_LENGTH - CRC_LENGTH
    if frame.payload >> payload_length * SYMBOL_BITS:
        raise ValueError(f"payload {frame.payload:#x} does not fit in a frame of {frame.length} bytes")
    data = bytearray([frame.command]) + _split_symbols(frame.sequence, HEADER_LENGTH - 1)
    data += _split_symbols(frame.payload, payload_length)
    data += _split_symbols(compute_crc(data), CRC_LENGTH)
    data[-1] |= END_FLAG
    return bytes(data)


class FrameDecoder:
    """Splits a byte stream into frames. `error_count` counts those that were too short or failed the CRC."""

    def __init__(self) -> None:
        self.error_count = 0
        self._buffer = bytearray()

    def decode_frames(self, data: bytes) -> list[UartFrame]:
        """The valid frames that `data` completes. The caller must check their command, sequence number and length."""
        frames = []
        for byte in data:
            self._buffer.append(byte)
            if byte & END_FLAG:
                raw, self._buffer = bytes(self._buffer), bytearray()
                if len(raw) < HEADER_LENGTH + CRC_LENGTH or compute_crc(raw):
                    self.error_count += 1
                    continue
                sequence, payload = _join_symbols(raw[1:HEADER_LENGTH]), _join_symbols(raw[HEADER_LENGTH:-CRC_LENGTH])
                frames.append(UartFrame(raw[0], sequence, payload, len(raw)))
        return frames


def pack_fields(fields: Sequence[PortField], values: Mapping[str, int]) -> int:
    """The payload that holds `values`, by field name. A negative value is stored in two's complement."""
    return sum((values[field.name] & (1 << field.bits) - 1) << field.lsb for field in fields)


def unpack_fields(fields: Sequence[PortField], payload: int) -> dict[str, int]:
    """The unsigned value of each field, by name."""
    return {field.name: payload >> field.lsb & (1 << field.bits) - 1 for field in fields}
