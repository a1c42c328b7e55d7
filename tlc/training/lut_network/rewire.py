"""Scores hundreds of signals at once as a LUT's new input, and fits the LUT's entries.

A plane of `Batch.gains` holds what each row's score would gain if the LUT gave one value instead of 0. Summed by
address and by signal, the planes score every replacement of one input, with every entry at its optimum.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlc.support.arrays import Floats
from tlc.training.lut_network.batch import BUCKET_SIZE, COUNTER_BITS, EXPONENT_COUNT, Batch
from tlc.training.lut_network.network import CHUNK_SIZE, LUT_ENTRY_COUNT, ONE, PIN_COUNT, Network
from tlc.training.lut_network.simd import (
    BLOCK,
    WORD,
    broadcast,
    convert,
    count_trailing_zeros,
    equal,
    load,
    maximum,
    prefetch,
    sqrt,
    store,
    subroutine,
    where,
)

GAIN_SCALE = 1 << EXPONENT_COUNT - 1  # the integer gain of a row whose score goes from 0 to 1
FLIP_PENALTY = GAIN_SCALE / 4  # the gain that it takes to change an entry, from each of its two old values
NEIGHBOUR_SMOOTHING = GAIN_SCALE / 4  # the maximum that an adjacent address adds to an entry's gain
DIGIT_BITS = 7  # of a counter, read out together in 8-bit lanes
# By a gain's magnitude and the low bits of the row index: the exponent of a power of two with that gain as its mean.
ROUNDED_EXPONENTS = np.array(
    [
        [(gain + offset % (1 << gain.bit_length() - 1)).bit_length() - 1 for offset in range(GAIN_SCALE)]
        for gain in (min(max(magnitude, 1), GAIN_SCALE) for magnitude in range(129))
    ],
    np.uint8,
)


@subroutine
def _accumulate_bucket(bits_by_row: Any, buckets: Any, key: int, count: int, counters: Any, scratch: Any) -> int:
    """Adds a bucket's rows, complemented where the gain is negative, to the counters. Returns how many those are."""
    address, negative_count, zero = key // EXPONENT_COUNT, 0, broadcast(np.uint64(0))
    for index in range(count):
        entry = np.int64(buckets[key, index])
        negative_count += int(entry & 1)
        store(scratch, (index, 0), load(bits_by_row, (entry >> 1, 0)) ^ np.uint64(-(entry & 1)))
    for bit in range(key % EXPONENT_COUNT, COUNTER_BITS):
        total = load(counters, (address, bit, 0))
        store(scratch, (count, 0), zero)
        count = (count + 1) // 2
        for index in range(count):
            a, b = load(scratch, (2 * index, 0)), load(scratch, (2 * index + 1, 0))
            store(scratch, (index, 0), (total & a) | ((total ^ a) & b))
            total = total ^ a ^ b
        store(counters, (address, bit, 0), total)
        if count == 1:
            carries = np.uint64(0)
            for lane in range(BLOCK):
                carries |= scratch[0, lane]
            if not carries:
                break
    return negative_count


@subroutine
def sum_gains(batch: Batch, plane: int, chunk: int) -> None:
    """Fills one plane of `signal_gains` and `address_gains`, by carry-save addition of rows of equal gain."""
    gains, addresses, bits_by_row = batch.gains[plane], batch.addresses, batch.bits_by_row[chunk]
    buckets, counters, scratch, signal_gains = batch.buckets, batch.counters, batch.scratch, batch.signal_gains
    sizes = np.zeros(len(buckets), np.int64)
    row_counts, negative_counts = np.zeros(len(buckets), np.int64), np.zeros(len(buckets), np.int64)
    for start in range(0, len(gains), WORD):
        pending = ~equal(load(gains, (start,)), 0)
        while pending:
            row = np.uint64(start + count_trailing_zeros(pending))
            pending &= pending - ONE
            prefetch(bits_by_row, (row, 0))
            gain = np.int64(gains[row])
            exponent = ROUNDED_EXPONENTS[np.uint64(abs(gain)), row % np.uint64(GAIN_SCALE)]
            key = np.uint64(addresses[row] * EXPONENT_COUNT + exponent)
            size = sizes[key]
            buckets[key, np.uint64(size)] = np.int64(row) << 1 | (gain < 0)
            sizes[key] = size + 1
            if size + 1 == BUCKET_SIZE:
                negatives = _accumulate_bucket(bits_by_row, buckets, np.int64(key), BUCKET_SIZE, counters, scratch)
                negative_counts[key] += negatives
                row_counts[key] += BUCKET_SIZE
                sizes[key] = 0
    for address in range(LUT_ENTRY_COUNT):
        magnitude = negative = 0
        for shift in range(EXPONENT_COUNT):
            index = address * EXPONENT_COUNT + shift
            count = sizes[index]
            if count:
                negative_counts[index] += _accumulate_bucket(bits_by_row, buckets, index, count, counters, scratch)
            magnitude += row_counts[index] + count << shift
            negative += negative_counts[index] << shift
        batch.address_gains[plane, address] = magnitude - 2 * negative
        for lane in range(BLOCK):
            total, low_bit = broadcast(np.float32(-negative)), 0
            while magnitude >> low_bit:
                digit = broadcast(np.int8(0))
                for bit in range(DIGIT_BITS):
                    digit = where(counters[address, low_bit + bit, lane], digit | 1 << bit, digit)
                    counters[address, low_bit + bit, lane] = 0
                total = total + convert(digit, np.float32) * (1 << low_bit)
                low_bit += DIGIT_BITS
            store(signal_gains, (plane, address, lane * WORD), total)


@subroutine
def score_swaps(batch: Batch, plane_count: int, pin: int, use_norm: bool, scores: NDArray[np.float32]) -> None:
    """The gain with each signal of the chunk on `pin`. An address takes its best plane, or the norm of all planes."""
    signal_gains, address_gains = batch.signal_gains, batch.address_gains
    for start in range(0, CHUNK_SIZE, WORD):
        score = zero = broadcast(np.float32(0))
        for low in range(LUT_ENTRY_COUNT):
            high = low | 1 << pin
            if high == low:
                continue
            on = off = zero
            for plane in range(plane_count):
                ones = load(signal_gains, (plane, low, start)) + load(signal_gains, (plane, high, start))
                zeros = broadcast(address_gains[plane, low] + address_gains[plane, high]) - ones
                if use_norm:
                    on, off = on + ones * ones, off + zeros * zeros
                else:
                    on, off = maximum(on, ones), maximum(off, zeros)
            score = score + (sqrt(on) + sqrt(off) if use_norm else on + off)
        store(scores, (start,), score)


@subroutine
def score_buffers(batch: Batch, scores: NDArray[np.float32]) -> None:
    """The gain if a LUT of one plane were a buffer of each signal of the chunk."""
    for start in range(0, CHUNK_SIZE, WORD):
        score = broadcast(np.float32(0))
        for address in range(LUT_ENTRY_COUNT):
            score = score + load(batch.signal_gains, (0, address, start))
        store(scores, (start,), score)


@subroutine
def compute_swapped_gains(batch: Batch, pin: int, index: int, address_gains: Floats) -> None:
    """Fills `address_gains` as they would be with the chunk's signal `index` on `pin`."""
    for plane in range(len(address_gains)):
        for low in range(LUT_ENTRY_COUNT):
            high = low | 1 << pin
            if high != low:
                ones = batch.signal_gains[plane, low, index] + batch.signal_gains[plane, high, index]
                address_gains[plane, high] = ones
                address_gains[plane, low] = batch.address_gains[plane, low] + batch.address_gains[plane, high] - ones


@subroutine
def fit_lut_entries(network: Network, node: int, address_gains: Floats, pin: int) -> None:
    """Gives each entry its best value. With little evidence it keeps its old value, or follows adjacent entries.

    Unless it is negative, `pin` has a new input, so the old values on both of its sides count.
    """
    init, width, old = network.init, network.width[node], np.zeros(LUT_ENTRY_COUNT, np.int64)
    for bit in range(width):
        for address in range(LUT_ENTRY_COUNT):
            old[address] |= np.int64(init[node + bit] >> np.uint64(address) & ONE) << bit
        init[node + bit] = 0
    for address in range(LUT_ENTRY_COUNT):
        best_value, best_gain = 0, -np.inf
        opposite = address ^ 1 << pin if pin >= 0 else address
        for value in range(len(address_gains) + 1):
            gain = -FLIP_PENALTY * (abs(value - old[address]) + abs(value - old[opposite]))
            if value:
                gain += address_gains[value - 1, address]
                for other_pin in range(PIN_COUNT):
                    adjacent = address_gains[value - 1, address ^ 1 << other_pin]
                    gain += NEIGHBOUR_SMOOTHING * adjacent / (abs(adjacent) + GAIN_SCALE)
            if gain > best_gain:
                best_value, best_gain = value, gain
        for bit in range(width):
            init[node + bit] |= np.uint64(best_value >> bit & 1) << np.uint64(address)
