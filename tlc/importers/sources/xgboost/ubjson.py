"""Universal Binary JSON, as XGBoost writes it. Unlike XGBoost's reader, this one validates every length."""

import io
import struct
from typing import Any

NUMBER_FORMATS = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def decode_ubjson(content: bytes) -> Any:
    """Raises `ValueError` for invalid or truncated `content`."""
    reader = _Reader(content)
    return reader.read_value(reader.read_bytes(1))


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.stream, self.size = io.BytesIO(content), len(content)

    def read_bytes(self, count: int) -> bytes:
        if not 0 <= count <= self.size - self.stream.tell():
            raise ValueError(f"unexpected end of file after {self.size:,} bytes")
        return self.stream.read(count)

    def read_numbers(self, marker: bytes, count: int) -> tuple:
        if marker not in NUMBER_FORMATS:
            raise ValueError(f"expected a number marker at byte {self.stream.tell():,}")
        content = self.read_bytes(count * struct.calcsize(f">{NUMBER_FORMATS[marker]}"))
        return struct.unpack(f">{count}{NUMBER_FORMATS[marker]}", content)

    def read_length(self, marker: bytes) -> int:
        [length] = self.read_numbers(marker, 1)
        if not isinstance(length, int):
            raise ValueError(f"expected an integer length before byte {self.stream.tell():,}")
        return length

    def read_value(self, marker: bytes) -> Any:
        if marker in CONSTANTS:
            return CONSTANTS[marker]
        if marker == b"S":
            return self.read_bytes(self.read_length(self.read_bytes(1))).decode()
        if marker == b"[":
            return self.read_array()
        if marker != b"{":
            return self.read_numbers(marker, 1)[0]
        members = {}
        while (marker := self.read_bytes(1)) != b"}":
            key = self.read_bytes(self.read_length(marker)).decode()
            members[key] = self.read_value(self.read_bytes(1))
        return members

    def read_array(self) -> list:
        marker = self.read_bytes(1)
        if marker == b"$":
            element_marker = self.read_bytes(2)[:1]  # and the "#" that must follow it
            return list(self.read_numbers(element_marker, self.read_length(self.read_bytes(1))))
        if marker == b"#":
            return [self.read_value(self.read_bytes(1)) for _ in range(self.read_length(self.read_bytes(1)))]
        items = []
        while marker != b"]":
            items.append(self.read_value(marker))
            marker = self.read_bytes(1)
        return items
