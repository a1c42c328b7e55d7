"""The part of a wrapper that checks a configuration image and writes it to the core, a bit per cycle."""

from typing import NamedTuple

from tlc.hardware.interfaces.base import Core
from tlc.hardware.interfaces.configuration import CRC_BITS, HASH_BITS, TRAILER_BITS
from tlc.hardware.interfaces.rtl import Expression, Reference, RtlModule, concatenate_bits, extend_with_zeros

CRC_POLYNOMIAL = 0xEDB88320  # that of zlib, reflected
CRC_RESIDUE = 0xDEBB20E3  # the register's value after a message and its CRC
CRC_MASK = (1 << CRC_BITS) - 1
MAX_TEST_LOAD_CYCLES = 500_000  # a stimulus leaves out a load that takes longer


class LoaderSignals(NamedTuple):
    is_loaded: Reference  # 0 from the start of a load until its last bit, and after it if the CRC is wrong
    is_shifting: Reference
    model_sha256: Reference  # undefined unless is_loaded
    core_inputs: dict[str, Reference]


def add_loader(
    module: RtlModule, core: Core, chunk_bits: int, start: Expression, push: Expression, bit: Expression
) -> LoaderSignals:
    """`start` begins an image. After `push`, `bit` is read in each of `chunk_bits` cycles. The core must be idle."""
    configuration = core.configuration
    assert configuration
    memory_count, image_bits = len(configuration.memories), configuration.image_bits
    module.add_comment(
        "The loader. A reset does not change the LUT memories, so the registers that describe them have initial values "
        "instead. After a load, load_shift_q holds the end of the image: the model's SHA-256 and the CRC."
    )
    is_shifting = module.add_register("load_shifting_q", reset_value=0, initial_value=0)
    chunk_bit = module.add_register("load_chunk_bit_q", (chunk_bits - 1).bit_length())
    module.assign(is_shifting, (push, 1), (chunk_bit.equals(chunk_bits - 1), 0))
    module.assign(chunk_bit, (~is_shifting, 0), default=chunk_bit.increment())

    shift_bits = max(memory_count, TRAILER_BITS)
    trailer = int.from_bytes(core.image[-TRAILER_BITS // 8 :], "little")
    shifter = module.add_register("load_shift_q", shift_bits, initial_value=trailer << shift_bits - TRAILER_BITS)
    bit_count = module.add_register("load_count_q", image_bits.bit_length(), initial_value=image_bits)
    crc = module.add_register("load_crc_q", CRC_BITS, initial_value=CRC_RESIDUE)
    begin = module.add_wire("load_start", start & ~module.reset)
    is_complete = module.add_wire("load_complete", bit_count.equals(image_bits))
    step = module.add_wire("load_step", is_shifting & ~is_complete)
    shifted_crc = extend_with_zeros(crc[1:], CRC_BITS)
    module.assign(shifter, (step, concatenate_bits(shifter[1:], bit)))
    module.assign(bit_count, (begin, 0), (step, bit_count.increment()))
    crc_cases = (step & (crc[0] ^ bit), shifted_crc ^ CRC_POLYNOMIAL), (step, shifted_crc)
    module.assign(crc, (begin, int(core.build_id, 16) ^ CRC_MASK), *crc_cases)
    is_loaded = module.add_wire("is_loaded", is_complete & crc.equals(CRC_RESIDUE))

    module.add_comment("All memories are written together, each time that one bit for each has been shifted in.")
    memory_index = module.add_register("load_memory_q", memory_count.bit_length())
    # Without an initial value, Yosys merges this register into the memories' read ports.
    address = module.add_register("load_address_q", configuration.address_bits, initial_value=0)
    write = module.add_register("load_write_q", initial_value=0)
    word_end = module.add_wire("load_word_end", step & memory_index.equals(memory_count - 1))
    module.assign(memory_index, (begin | word_end, 0), (step, memory_index.increment()))
    module.assign(write, default=word_end & bit_count.is_below(configuration.content_bits))
    module.assign(address, (begin, 0), (write, address.increment()))
    nets = write, address, shifter[-memory_count:]
    core_inputs = {port.name: net for port, net in zip(configuration.ports, nets, strict=True)}
    return LoaderSignals(is_loaded, is_shifting, shifter[-TRAILER_BITS:][:HASH_BITS], core_inputs)


def invert_contents(image: bytes) -> bytes:
    """An image that changes every entry of every memory, and whose CRC is wrong."""
    return bytes(byte ^ 0xFF for byte in image[: -TRAILER_BITS // 8]) + image[-TRAILER_BITS // 8 :]
