"""A network's signals on a batch of rows, 64 rows to a word, with a second copy for a trial change."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tlc.support.arrays import Ints
from tlc.training.lut_network.network import CHUNK_SIZE, LUT_ENTRY_COUNT, ONE, PIN_COUNT, Network
from tlc.training.lut_network.simd import BLOCK, WORD, broadcast, count_trailing_zeros, load, store, subroutine, where

ALL_ONES = np.uint64(2**64 - 1)
ROW_ALIGNMENT = WORD * BLOCK  # a batch's row count is a multiple of this
BUCKET_SIZE = 32  # rows that go through one carry-save adder tree
EXPONENT_COUNT = 5  # a row's gain is rounded to a power of two, from 1 to 16
COUNTER_BITS = 28


class Batch(NamedTuple):
    bits: NDArray[np.uint64]  # by signal and word; the trial copies follow the committed ones
    slots: Ints  # by signal: the row of `bits` to read, which is the trial copy where a trial has changed it
    bits_by_row: NDArray[np.uint64]  # the committed bits by chunk of signals, row and word
    labels: NDArray[np.int16]  # by rank and row: the two likeliest classes
    targets: NDArray[np.float32]  # by rank and row: their probabilities
    logits: NDArray[np.int16]  # by class and row: a vote's committed sums, then those of the two `labels`
    squared_norms: NDArray[np.float64]  # by row: of the odds that `logits` stand for
    scores: NDArray[np.float32]  # by slot and row: the objective as committed, in a trial, and in a baseline trial
    dither: NDArray[np.float32]
    gains: NDArray[np.int8]  # by plane and row
    addresses: NDArray[np.int8]  # by row
    signal_gains: NDArray[np.float32]  # by plane, address and signal of a chunk: summed where the signal is 1
    address_gains: NDArray[np.float32]  # by plane and address
    buckets: NDArray[np.uint32]  # by address and exponent
    counters: NDArray[np.uint64]  # by address and bit: a bit-sliced counter for each signal of a chunk
    scratch: NDArray[np.uint64]


def allocate_aligned(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)


def create_batch(
    signal_count: int, row_count: int, class_count: int, plane_count: int, random: np.random.Generator
) -> Batch:
    return Batch(
        bits=allocate_aligned((2 * signal_count, row_count // WORD), np.uint64),
        slots=np.arange(signal_count),
        bits_by_row=allocate_aligned((signal_count // CHUNK_SIZE, row_count, BLOCK), np.uint64),
        labels=allocate_aligned((2, row_count), np.int16),
        targets=allocate_aligned((2, row_count), np.float32),
        logits=allocate_aligned((class_count + 2, row_count), np.int16),
        squared_norms=allocate_aligned((row_count,), np.float64),
        scores=allocate_aligned((3, row_count), np.float32),
        dither=random.random(2 * row_count, np.float32) * np.float32(0.999),
        gains=allocate_aligned((plane_count, row_count), np.int8),
        addresses=allocate_aligned((row_count,), np.int8),
        signal_gains=allocate_aligned((plane_count, LUT_ENTRY_COUNT, CHUNK_SIZE), np.float32),
        address_gains=allocate_aligned((plane_count, LUT_ENTRY_COUNT), np.float32),
        # The padding distributes the buckets over the cache's sets.
        buckets=allocate_aligned((LUT_ENTRY_COUNT * EXPONENT_COUNT, BUCKET_SIZE + 16), np.uint32),
        counters=allocate_aligned((LUT_ENTRY_COUNT, COUNTER_BITS, BLOCK), np.uint64),
        scratch=allocate_aligned((WORD + 1, BLOCK), np.uint64),
    )


@subroutine
def _mux(selector: Any, zero: Any, one: Any) -> Any:
    return zero ^ (selector & (zero ^ one))


@subroutine
def _evaluate_lut4(pairs: Any, init: np.uint64, c: Any, d: Any) -> Any:
    """The function in the low 16 bits of `init`. `pairs` holds all 16 functions of the first two pins."""
    nibble = np.uint64(15)
    low = _mux(c, load(pairs, (init & nibble, 0)), load(pairs, (init >> np.uint64(4) & nibble, 0)))
    high = _mux(c, load(pairs, (init >> np.uint64(8) & nibble, 0)), load(pairs, (init >> np.uint64(12) & nibble, 0)))
    return _mux(d, low, high)


@subroutine
def simulate_lut(network: Network, batch: Batch, node: int) -> None:
    bits, slots, pairs, inputs, init = batch.bits, batch.slots, batch.scratch, network.inputs, network.init[node]
    p0, p1, p2 = slots[inputs[node, 0]], slots[inputs[node, 1]], slots[inputs[node, 2]]
    p3, p4, p5, target = slots[inputs[node, 3]], slots[inputs[node, 4]], slots[inputs[node, 5]], slots[node]
    for word in range(0, bits.shape[1], BLOCK):
        a, b = load(bits, (p0, word)), load(bits, (p1, word))
        singles = (a ^ a, a ^ ALL_ONES, a, a | ALL_ONES)
        for high in range(4):
            for low in range(4):
                store(pairs, (4 * high + low, 0), _mux(b, singles[low], singles[high]))
        c, d, e = load(bits, (p2, word)), load(bits, (p3, word)), load(bits, (p4, word))
        lower = _mux(e, _evaluate_lut4(pairs, init, c, d), _evaluate_lut4(pairs, init >> np.uint64(16), c, d))
        top = init >> np.uint64(32)
        upper = _mux(e, _evaluate_lut4(pairs, top, c, d), _evaluate_lut4(pairs, top >> np.uint64(16), c, d))
        store(bits, (target, word), _mux(load(bits, (p5, word)), lower, upper))


@subroutine
def open_trial(batch: Batch, first: int, count: int) -> None:
    """Discards any trial, and redirects `count` signals to their trial copies, for the caller to fill."""
    slots = batch.slots
    for signal in range(len(slots)):
        slots[signal] = signal + len(slots) * (first <= signal < first + count)


@subroutine
def propagate_trial(network: Network, batch: Batch) -> None:
    """Simulates the trial copy of every LUT that depends on one."""
    slots, inputs, order = batch.slots, network.inputs, network.order
    for index in range(network.totals[0]):
        node, max_slot = order[index], 0
        for pin in range(PIN_COUNT):
            max_slot = max(max_slot, slots[inputs[node, pin]])
        if max_slot >= len(slots):
            slots[node] = node + len(slots)
            simulate_lut(network, batch, node)


@subroutine
def commit_trial(batch: Batch) -> None:
    bits, slots, bits_by_row = batch.bits, batch.slots, batch.bits_by_row
    for signal in range(len(slots)):
        trial = slots[signal]
        if trial == signal:
            continue
        chunk, lane, mask = signal // CHUNK_SIZE, signal % CHUNK_SIZE // WORD, ONE << np.uint64(signal % WORD)
        for word in range(bits.shape[1]):
            changed = bits[signal, word] ^ bits[trial, word]
            bits[signal, word] = bits[trial, word]
            while changed:
                bits_by_row[chunk, word * WORD + count_trailing_zeros(changed), lane] ^= mask
                changed &= changed - ONE
        slots[signal] = signal


@subroutine
def transpose_bits(batch: Batch) -> None:
    """Fills `bits_by_row`, eight squares of 64 by 64 bits at a time."""
    bits, bits_by_row, square = batch.bits, batch.bits_by_row, batch.scratch
    for chunk in range(len(bits_by_row)):
        for word in range(0, bits.shape[1], BLOCK):
            for part in range(BLOCK):
                for line in range(WORD):
                    store(square, (line, 0), load(bits, (chunk * CHUNK_SIZE + part * WORD + line, word)))
                stride, mask = 32, np.uint64(0xFFFFFFFF)
                while stride:
                    for pair in range(WORD // 2):
                        line = (pair & -stride) * 2 + (pair & stride - 1)
                        low, high = load(square, (line, 0)), load(square, (line + stride, 0))
                        swapped = ((low >> stride) ^ high) & mask
                        store(square, (line, 0), low ^ (swapped << stride))
                        store(square, (line + stride, 0), high ^ swapped)
                    stride //= 2
                    mask ^= mask << np.uint64(stride)
                for lane in range(BLOCK):
                    for line in range(WORD):
                        bits_by_row[chunk, (word + lane) * WORD + line, part] = square[line, lane]


@subroutine
def compute_lut_addresses(network: Network, batch: Batch, node: int) -> None:
    bits, slots, addresses, inputs = batch.bits, batch.slots, batch.addresses, network.inputs
    for word in range(bits.shape[1]):
        address = broadcast(np.int8(0))
        for pin in range(PIN_COUNT):
            address = where(bits[slots[inputs[node, pin]], word], address | 1 << pin, address)
        store(addresses, (word * WORD,), address)
