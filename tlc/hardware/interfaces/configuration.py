"""The contents of a reloadable build's LUT memories, and the image that loads them.

An image is a bit stream, least significant first: for each address one bit per memory, then the model's SHA-256, then
a CRC-32 that starts from the build's identifier, so that no other build accepts it.
"""

import zlib
from collections.abc import Iterable
from typing import Annotated, Self

from msgspec import Meta, Struct

from tlc.hardware.ports import Port, PortRole, make_port
from tlc.support.fpga import LUT_INPUTS
from tlc.support.rendering import render_template

MAX_MEMORY_COUNT = 16_384  # so that a UART load has fewer than 2^16 chunks
MIN_ADDRESS_BITS = 3  # so that the contents are whole bytes
HASH_BITS, CRC_BITS = 256, 32
TRAILER_BITS = HASH_BITS + CRC_BITS


class MemoryContents(Struct, frozen=True):
    inputs: Annotated[int, Meta(ge=0, le=LUT_INPUTS)]
    init: Annotated[str, Meta(pattern=r"^[0-9a-f]{1,16}\Z")]  # entry 0 is the least significant bit

    @property
    def depth(self) -> int:
        return 1 << self.inputs


class Configuration(Struct, frozen=True):
    memories: Annotated[list[MemoryContents], Meta(min_length=1, max_length=MAX_MEMORY_COUNT)]

    @classmethod
    def from_contents(cls, contents: Iterable[tuple[int, int]]) -> Self:
        return cls([MemoryContents(input_count, f"{init:x}") for input_count, init in contents])

    @property
    def address_bits(self) -> int:
        return max(MIN_ADDRESS_BITS, *(memory.inputs for memory in self.memories))

    @property
    def content_bits(self) -> int:
        return len(self.memories) << self.address_bits

    @property
    def image_bits(self) -> int:
        return self.content_bits + TRAILER_BITS

    @property
    def ports(self) -> list[Port]:
        """The core's write port."""
        return [
            make_port(PortRole.CONFIG_WRITE),
            make_port(PortRole.CONFIG_ADDRESS, self.address_bits),
            make_port(PortRole.CONFIG_DATA, len(self.memories)),
        ]

    def encode_image(self, model_sha256: str, build_id: str) -> bytes:
        """A memory with fewer inputs ignores the high address bits, so its entries repeat."""
        columns = [(int(memory.init, 16), memory.depth) for memory in self.memories]
        addresses = range(1 << self.address_bits)
        bits = "".join(str(init >> address % depth & 1) for address in addresses for init, depth in columns)
        data = int(bits[::-1], 2).to_bytes(len(bits) // 8, "little") + bytes.fromhex(model_sha256)[::-1]
        return data + zlib.crc32(data, int(build_id, 16)).to_bytes(CRC_BITS // 8, "little")

    def render_memories(self, core_name: str, family: str | None, is_writable: bool = True) -> str:
        """The Verilog module that holds the contents. Unless `is_writable`, it has the same ports, but ROMs."""
        return render_template(
            "lut_memories.v.j2", core=core_name, configuration=self, family=family, is_writable=is_writable
        )


def split_image(image: bytes, chunk_bits: int) -> list[int]:
    """The last chunk is padded with zeros."""
    value, mask = int.from_bytes(image, "little"), (1 << chunk_bits) - 1
    return [value >> lsb & mask for lsb in range(0, 8 * len(image), chunk_bits)]
