"""The moves of the search: replace an input and refit the entries, remove a LUT, insert a LUT."""

from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Floats
from tlc.training.lut_network.batch import (
    ALL_ONES,
    Batch,
    commit_trial,
    compute_lut_addresses,
    open_trial,
    propagate_trial,
    simulate_lut,
)
from tlc.training.lut_network.head import (
    BASELINE,
    COMMITTED,
    DECODER,
    TRIAL,
    Head,
    compute_scores,
    is_decoder,
    refit_head,
)
from tlc.training.lut_network.network import (
    CANDIDATE,
    CHUNK_SIZE,
    FREE,
    LIVE,
    LUT_ENTRY_COUNT,
    PIN_COUNT,
    Network,
    make_buffer,
    replace_signal,
    update_topology,
)
from tlc.training.lut_network.rewire import (
    GAIN_SCALE,
    compute_swapped_gains,
    fit_lut_entries,
    score_buffers,
    score_swaps,
    sum_gains,
)
from tlc.training.lut_network.simd import WORD, convert, load, store, subroutine, where

INFINITE_COST = 1e30
AREA_PENALTY_EXPONENT = 4.0  # how fast the penalty for a LUT rises with the area
FANOUT_EXPONENT = 1.5  # how fast one reader's part of a signal's cost falls with its fanout
ALL_READERS_PROBABILITY = 0.3  # that a new LUT drives every reader of a signal, and not just one


class AreaConstraints(NamedTuple):
    penalty: float  # for a LUT, in score per row, at `target_area`
    target_area: float
    max_area: int
    max_depth: int
    chunk_count: int  # how many chunks of signals a visit scores as inputs


@subroutine
def compute_lut_penalty(network: Network, batch: Batch, constraints: AreaConstraints) -> float:
    excess = network.totals[1] / constraints.target_area - 1
    return GAIN_SCALE * len(batch.addresses) * constraints.penalty * np.exp(AREA_PENALTY_EXPONENT * excess)


@subroutine
def _round_gains(batch: Batch, plane: int, baseline: int, sign_signal: int) -> None:
    """Fills a plane with the trial's scores minus those in slot `baseline`, negated where `sign_signal` is 1."""
    scores, gains, dither, bits = batch.scores, batch.gains, batch.dither, batch.bits
    shift = np.random.randint(len(batch.addresses))
    for word in range(bits.shape[1]):
        row = word * WORD
        gain = (load(scores, (TRIAL, row)) - load(scores, (baseline, row))) * GAIN_SCALE
        gain = where(bits[sign_signal, word], gain * -1, gain) + load(dither, (shift + row,))
        store(gains, (plane, row), convert(gain + GAIN_SCALE, np.int8) - GAIN_SCALE)


@subroutine
def _compute_gains(network: Network, head: Head, batch: Batch, node: int) -> int:
    """Fills the planes for `node` and returns their count. Leaves a trial open on its transitive fanout."""
    width, bits, gains, slots = network.width[node], batch.bits, batch.gains, batch.slots
    open_trial(batch, node, width)
    if is_decoder(network, head, node):
        gains[:] = 0
        for row in range(len(batch.addresses)):
            for rank in range(2):
                gains[batch.labels[rank, row], row] += int(batch.targets[rank, row] * GAIN_SCALE + batch.dither[row])
        return len(gains)
    # A single bit needs only its complement: the committed scores are those of its other value.
    for value in range(width == 1, 1 << width):
        for bit in range(width):
            trial, constant = slots[node + bit], ALL_ONES if value >> bit & 1 else np.uint64(0)
            for word in range(bits.shape[1]):
                bits[trial, word] = ~bits[node, word] if width == 1 else constant
        propagate_trial(network, batch)
        compute_scores(network, head, batch, TRIAL if value else BASELINE)
        if value:
            _round_gains(batch, value - 1, COMMITTED if width == 1 else BASELINE, node if width == 1 else 0)
    return (1 << width) - 1


@subroutine
def compute_input_costs(
    network: Network, batch: Batch, constraints: AreaConstraints, node: int, chunk: int, costs: Floats
) -> None:
    """The penalty that `node` pays to read each signal of a chunk."""
    penalty, height = compute_lut_penalty(network, batch, constraints), 0
    for bit in range(network.width[node]):
        height = max(height, network.height[node + bit])
    depth_limit, spare_area = constraints.max_depth - height, constraints.max_area - network.totals[1]
    state, slots, fanout, cost, depth = network.state, batch.slots, network.fanout, network.cost, network.depth
    inputs = network.inputs
    for index in range(CHUNK_SIZE):
        signal = chunk * CHUNK_SIZE + index
        exceeds_area = not fanout[signal] and cost[signal] > max(spare_area, 0)
        signal_depth = depth[signal]
        if state[signal] == CANDIDATE:
            for pin in range(PIN_COUNT):
                signal_depth = max(signal_depth, depth[inputs[signal, pin]] + 1)
        if state[signal] == FREE or slots[signal] != signal or signal_depth >= depth_limit or exceeds_area:
            costs[index] = INFINITE_COST
        else:
            costs[index] = penalty * cost[signal]
            if fanout[signal] and cost[signal]:
                costs[index] /= (fanout[signal] + 1) ** FANOUT_EXPONENT
    for pin in range(PIN_COUNT):
        signal = inputs[node, pin]
        if signal and signal // CHUNK_SIZE == chunk:
            costs[signal % CHUNK_SIZE] = INFINITE_COST


@subroutine
def compute_freed_area(network: Network, signal: int) -> float:
    """The area credited for removing one reader: all of the signal's for the last reader, less for one of many."""
    return network.cost[signal] / max(network.fanout[signal], 1) ** FANOUT_EXPONENT


@subroutine
def refit_lut(
    network: Network, head: Head, batch: Batch, constraints: AreaConstraints, node: int, plane_count: int
) -> tuple[int, bool]:
    """Makes the best replacement of one input, if any helps, and fits the entries.

    Returns the signal that would serve better than the LUT at its penalty, or -1, and whether it must be inverted.
    """
    use_norm, penalty = is_decoder(network, head, node), compute_lut_penalty(network, batch, constraints)
    compute_lut_addresses(network, batch, node)
    scores, costs = np.empty(CHUNK_SIZE, np.float32), np.empty(CHUNK_SIZE)
    address_gains = np.zeros((plane_count, LUT_ENTRY_COUNT))
    best = gain = buffer_gain = -INFINITE_COST
    best_pin, best_signal, buffered, is_inverted = -1, 0, 0, False
    chunk_count, chunk = len(batch.bits_by_row), np.random.randint(len(batch.bits_by_row))
    for iteration in range(min(chunk_count, constraints.chunk_count)):
        chunk = (chunk + 1 + np.random.randint(max(chunk_count - 1, 1))) % chunk_count
        for plane in range(plane_count):
            sum_gains(batch, plane, chunk)
        if iteration == 0:
            gain = 0.0
            for address in range(LUT_ENTRY_COUNT):
                value = 0.0
                for plane in range(plane_count):
                    address_gains[plane, address] = term = batch.address_gains[plane, address]
                    value = value + term * term if use_norm else max(value, term)
                gain += np.sqrt(value) if use_norm else value
            best = gain
        compute_input_costs(network, batch, constraints, node, chunk, costs)
        for pin in range(network.fan_in):
            score_swaps(batch, plane_count, pin, use_norm, scores)
            credit, best_index = penalty * compute_freed_area(network, network.inputs[node, pin]), -1
            for index in range(CHUNK_SIZE):
                if scores[index] - costs[index] + credit > best:
                    best, best_index = scores[index] - costs[index] + credit, index
            if best_index >= 0:
                best_pin, best_signal, gain = pin, chunk * CHUNK_SIZE + best_index, scores[best_index]
                compute_swapped_gains(batch, pin, best_index, address_gains)
        if plane_count == 1:
            score_buffers(batch, scores)
            total = 0.0
            for address in range(LUT_ENTRY_COUNT):
                total += batch.address_gains[0, address]
            for pin in range(PIN_COUNT):
                signal = network.inputs[node, pin]
                if signal // CHUNK_SIZE == chunk:
                    costs[signal % CHUNK_SIZE] = penalty * compute_freed_area(network, signal)
            for index in range(CHUNK_SIZE):
                value = max(scores[index], total - scores[index]) - costs[index]
                if value > buffer_gain:
                    buffer_gain, buffered, is_inverted = value, chunk * CHUNK_SIZE + index, 2 * scores[index] < total
    if not use_norm:
        fit_lut_entries(network, node, address_gains, best_pin)
    if best_pin >= 0:
        for bit in range(network.width[node]):
            network.inputs[node + bit, best_pin] = best_signal
        update_topology(network)
    for pin in range(PIN_COUNT):
        gain -= penalty * compute_freed_area(network, network.inputs[node, pin])
    return (buffered if buffer_gain >= gain - penalty else -1), is_inverted


@subroutine
def _resimulate_fanout(network: Network, head: Head, batch: Batch, node: int) -> None:
    bits, changed = batch.bits, np.uint64(0)
    open_trial(batch, node, network.width[node])
    for member in range(node, node + network.width[node]):
        simulate_lut(network, batch, member)
        trial = batch.slots[member]
        for word in range(bits.shape[1]):
            changed |= bits[member, word] ^ bits[trial, word]
    if changed:
        propagate_trial(network, batch)
        compute_scores(network, head, batch, COMMITTED)
    commit_trial(batch)


@subroutine
def improve_lut(
    network: Network, head: Head, batch: Batch, constraints: AreaConstraints, node: int, swap_count: int
) -> None:
    """Refits `node` `swap_count` times, and removes it if it then gains less than its penalty."""
    plane_count, replacement, is_inverted = _compute_gains(network, head, batch, node), -1, False
    for _ in range(swap_count):
        replacement, is_inverted = refit_lut(network, head, batch, constraints, node, plane_count)
    is_removed = replacement >= 0 and node >= network.first_root + network.root_count
    if is_removed:
        make_buffer(network, node, replacement, is_inverted)
    _resimulate_fanout(network, head, batch, node)
    if is_removed:
        replace_signal(network, node, replacement, is_inverted)
        update_topology(network)
    if head.kind == DECODER and (node == network.first_root or (is_removed and is_inverted)):
        refit_head(network, head, batch)


@subroutine
def insert_buffer(network: Network, batch: Batch, constraints: AreaConstraints) -> int:
    """Inserts a LUT that buffers a random pin's signal, and returns it, or -1 where `constraints` forbid that."""
    reader, pin = network.order[np.random.randint(network.totals[0])], np.random.randint(network.fan_in)
    source, node, height = network.inputs[reader, pin], len(network.state) - 1, 0
    while network.state[node] == LIVE:
        node -= 1
    for bit in range(network.width[reader]):
        height = max(height, network.height[reader + bit])
    spare_depth = constraints.max_depth - network.depth[source]
    is_full = network.totals[1] >= constraints.max_area or node < network.first_root
    if is_full or not network.width[reader] or height + 2 > spare_depth:
        return -1
    if source and np.random.random() < ALL_READERS_PROBABILITY and network.height[source] < spare_depth:
        replace_signal(network, source, node, False)
    for bit in range(network.width[reader]):
        network.inputs[reader + bit, pin] = node
    make_buffer(network, node, source, False)
    open_trial(batch, node, 1)
    simulate_lut(network, batch, node)
    commit_trial(batch)
    return node
