"""The kernels of the search under squared error.

The roots form terms of a few bits each, and the prediction is their sum. The slots of `Batch.scores` hold each row's
error, in units of that sum. No LUT reads a root, so a term's best entries have a closed form.
"""

import numpy as np

from tlc.support.arrays import Floats
from tlc.training.kernel import kernel
from tlc.training.lut_network.batch import (
    Batch,
    commit_trial,
    compute_lut_addresses,
    open_trial,
    propagate_trial,
    simulate_lut,
    transpose_bits,
)
from tlc.training.lut_network.candidates import Estimators, sample_candidate_luts
from tlc.training.lut_network.head import COMMITTED, TRIAL, Head
from tlc.training.lut_network.moves import (
    AreaConstraints,
    compute_freed_area,
    compute_input_costs,
    compute_lut_penalty,
    insert_buffer,
    refit_lut,
)
from tlc.training.lut_network.network import (
    CHUNK_SIZE,
    LIVE,
    LUT_ENTRY_COUNT,
    ONE,
    PIN_COUNT,
    Network,
    make_buffer,
    replace_signal,
    update_topology,
)
from tlc.training.lut_network.rewire import GAIN_SCALE, compute_swapped_gains, sum_gains
from tlc.training.lut_network.simd import WORD, broadcast, convert, load, maximum, store, subroutine, where
from tlc.training.lut_network.sweep import NEW_LUT_SWAP_COUNT

PLANE_COUNT = 2
ERROR_PLANE, COUNT_PLANE = range(PLANE_COUNT)
MIN_MAGNITUDE = 0.25  # of a plane, so that one of zeros has a finite scale
PRIOR_ROWS = 1.0  # the weight of the adjacent entries in a term's entry


@subroutine
def _compute_errors(network: Network, head: Head, batch: Batch, slot: int) -> None:
    """Fills `batch.scores[slot]` with the errors under the open trial."""
    bits, slots, scores, source = batch.bits, batch.slots, batch.scores, COMMITTED
    for index in range(network.root_count):
        root, votes = network.first_root + index, np.float32(head.votes[index])
        if slots[root] != root:
            for word in range(bits.shape[1]):
                error = load(scores, (source, word * WORD))
                error = where(bits[root, word], error + votes, error)
                store(scores, (slot, word * WORD), where(bits[slots[root], word], error - votes, error))
            source = slot


@subroutine
def _round_plane(batch: Batch, slot: int) -> float:
    """Rounds `batch.scores[slot]` into the first plane without clipping. Returns what `GAIN_SCALE` stands for."""
    scores, largest, lanes = batch.scores, broadcast(np.float32(MIN_MAGNITUDE)), np.empty(WORD, np.float32)
    for row in range(0, scores.shape[1], WORD):
        largest = maximum(maximum(largest, load(scores, (slot, row))), load(scores, (slot, row)) * -1)
    store(lanes, (0,), largest)
    magnitude, shift = 0.0, np.random.randint(scores.shape[1])
    for lane in range(WORD):
        magnitude = max(magnitude, lanes[lane])
    for row in range(0, scores.shape[1], WORD):
        gain = load(scores, (slot, row)) * (GAIN_SCALE / magnitude) + load(batch.dither, (shift + row,))
        store(batch.gains, (ERROR_PLANE, row), convert(gain + GAIN_SCALE, np.int8) - GAIN_SCALE)
    return magnitude


@subroutine
def _scale_penalty(constraints: AreaConstraints, factor: float) -> AreaConstraints:
    penalty, target_area, max_area, max_depth, chunk_count = constraints
    return AreaConstraints(penalty * factor, target_area, max_area, max_depth, chunk_count)


@subroutine
def _hide_roots(network: Network, batch: Batch) -> None:
    """A signal in a trial is never chosen as an input."""
    for root in range(network.first_root, network.first_root + network.root_count):
        batch.slots[root] = root + len(batch.slots)


@subroutine
def _resimulate_fanout(network: Network, head: Head, batch: Batch, node: int) -> None:
    open_trial(batch, node, network.width[node])
    for member in range(node, node + network.width[node]):
        simulate_lut(network, batch, member)
    propagate_trial(network, batch)
    _compute_errors(network, head, batch, COMMITTED)
    commit_trial(batch)


@subroutine
def _improve_lut(
    network: Network, head: Head, batch: Batch, constraints: AreaConstraints, node: int, swap_count: int
) -> None:
    """As `moves.improve_lut`, for a LUT that is not a root."""
    bits, scores = batch.bits, batch.scores
    open_trial(batch, node, 1)
    for word in range(bits.shape[1]):
        bits[batch.slots[node], word] = ~bits[node, word]
    propagate_trial(network, batch)
    _compute_errors(network, head, batch, TRIAL)
    for word in range(bits.shape[1]):
        old, new = load(scores, (COMMITTED, word * WORD)), load(scores, (TRIAL, word * WORD))
        gain = old * old - new * new
        store(scores, (TRIAL, word * WORD), where(bits[node, word], gain * -1, gain))
    constraints = _scale_penalty(constraints, 1 / _round_plane(batch, TRIAL))
    _hide_roots(network, batch)
    replacement, is_inverted = -1, False
    for _ in range(swap_count):
        replacement, is_inverted = refit_lut(network, head, batch, constraints, node, 1)
    if replacement >= 0:
        make_buffer(network, node, replacement, is_inverted)
    _resimulate_fanout(network, head, batch, node)
    if replacement >= 0:
        replace_signal(network, node, replacement, is_inverted)
        update_topology(network)


@subroutine
def _compute_entry_gains(totals: Floats, counts: Floats, max_value: int) -> Floats:
    """For vectors of entries: the fall in squared error from 0 to the best value, for rows that need `totals`."""
    means = maximum(totals / maximum(counts, 0.5), 0)
    values = convert(convert(maximum(means * -1, -max_value) * -1 + 0.5, np.int32), np.float32)
    return values * (totals * 2 - values * counts)


@subroutine
def _score_term_swaps(batch: Batch, pin: int, max_value: int, scores: Floats) -> None:
    """As `rewire.score_swaps`. The first plane holds the sums of the values that the rows need."""
    by_signal, by_address = batch.signal_gains, batch.address_gains
    for start in range(0, CHUNK_SIZE, WORD):
        score = broadcast(np.float32(0))
        for low in range(LUT_ENTRY_COUNT):
            high = low | 1 << pin
            if high != low:
                totals = load(by_signal, (ERROR_PLANE, low, start)) + load(by_signal, (ERROR_PLANE, high, start))
                counts = load(by_signal, (COUNT_PLANE, low, start)) + load(by_signal, (COUNT_PLANE, high, start))
                other_totals = broadcast(by_address[ERROR_PLANE, low] + by_address[ERROR_PLANE, high]) - totals
                other_counts = broadcast(by_address[COUNT_PLANE, low] + by_address[COUNT_PLANE, high]) - counts
                score = score + _compute_entry_gains(totals, counts, max_value)
                score = score + _compute_entry_gains(other_totals, other_counts, max_value)
        store(scores, (start,), score)


@subroutine
def _fit_term_entries(network: Network, node: int, sums: Floats, old_values: Floats, max_value: int) -> None:
    """Gives each entry the mean that its rows need. An entry with few rows follows the adjacent ones."""
    for bit in range(network.width[node]):
        network.init[node + bit] = 0
    for address in range(LUT_ENTRY_COUNT):
        prior, prior_weight = 0.1 * old_values[address], 0.1
        for pin in range(PIN_COUNT):
            adjacent = address ^ 1 << pin
            prior += sums[ERROR_PLANE, adjacent] / (sums[COUNT_PLANE, adjacent] + 1)
            prior_weight += sums[COUNT_PLANE, adjacent] / (sums[COUNT_PLANE, adjacent] + 1)
        total = sums[ERROR_PLANE, address] + PRIOR_ROWS * prior / prior_weight
        value = int(min(max(total / (sums[COUNT_PLANE, address] + PRIOR_ROWS), 0), max_value) + 0.5)
        for bit in range(network.width[node]):
            network.init[node + bit] |= np.uint64(value >> bit & 1) << np.uint64(address)


@subroutine
def _improve_term(network: Network, head: Head, batch: Batch, constraints: AreaConstraints, node: int) -> None:
    """Makes the best replacement of one of a term's inputs, if any helps, and fits its entries."""
    by_signal, by_address, width = batch.signal_gains, batch.address_gains, network.width[node]
    constraints, error_step = _scale_penalty(constraints, 1 / GAIN_SCALE), _round_plane(batch, COMMITTED) / GAIN_SCALE
    penalty, max_value = compute_lut_penalty(network, batch, constraints), (1 << width) - 1
    values, sums = np.zeros(LUT_ENTRY_COUNT), np.zeros((PLANE_COUNT, LUT_ENTRY_COUNT))
    for bit in range(width):
        for address in range(LUT_ENTRY_COUNT):
            values[address] += np.int64(network.init[node + bit] >> np.uint64(address) & ONE) << bit
    open_trial(batch, node, 0)
    _hide_roots(network, batch)
    compute_lut_addresses(network, batch, node)
    scores, costs = np.empty(CHUNK_SIZE, np.float32), np.empty(CHUNK_SIZE)
    best, best_pin, best_signal, chunk_count = 0.0, -1, 0, len(batch.bits_by_row)
    chunk = np.random.randint(chunk_count)
    for iteration in range(min(chunk_count, constraints.chunk_count)):
        chunk = (chunk + 1 + np.random.randint(max(chunk_count - 1, 1))) % chunk_count
        for plane in range(PLANE_COUNT):
            sum_gains(batch, plane, chunk)
        for address in range(LUT_ENTRY_COUNT):  # a row needs its error plus its present value
            count = by_address[COUNT_PLANE, address]
            by_address[ERROR_PLANE, address] = total = (
                by_address[ERROR_PLANE, address] * error_step + values[address] * count
            )
            for start in range(0, CHUNK_SIZE, WORD):
                totals = load(by_signal, (ERROR_PLANE, address, start)) * error_step
                totals = totals + load(by_signal, (COUNT_PLANE, address, start)) * values[address]
                store(by_signal, (ERROR_PLANE, address, start), totals)
            if iteration == 0:
                sums[ERROR_PLANE, address], sums[COUNT_PLANE, address] = total, count
                value = int(min(max(total / max(count, 0.5), 0), max_value) + 0.5)
                best += value * (2 * total - value * count)
        compute_input_costs(network, batch, constraints, node, chunk, costs)
        for pin in range(network.fan_in):
            _score_term_swaps(batch, pin, max_value, scores)
            credit, best_index = penalty * compute_freed_area(network, network.inputs[node, pin]), -1
            for index in range(CHUNK_SIZE):
                if scores[index] - costs[index] + credit > best:
                    best, best_index = scores[index] - costs[index] + credit, index
            if best_index >= 0:
                best_pin, best_signal = pin, chunk * CHUNK_SIZE + best_index
                compute_swapped_gains(batch, pin, best_index, sums)
    _fit_term_entries(network, node, sums, values, max_value)
    if best_pin >= 0:
        for bit in range(width):
            network.inputs[node + bit, best_pin] = best_signal
        update_topology(network)
    _resimulate_fanout(network, head, batch, node)


@kernel
def simulate_sum(network: Network, head: Head, batch: Batch) -> None:
    """Computes every live LUT from the batch's primary inputs, and puts each row's sum in the `TRIAL` slot."""
    update_topology(network)
    for index in range(network.totals[0]):
        simulate_lut(network, batch, network.order[index])
    for word in range(batch.bits.shape[1]):
        total = broadcast(np.float32(0))
        for index in range(network.root_count):
            total = where(batch.bits[network.first_root + index, word], total + head.votes[index], total)
        store(batch.scores, (TRIAL, word * WORD), total)


@kernel
def run_sum_sweep(
    network: Network,
    head: Head,
    batch: Batch,
    estimators: Estimators,
    constraints: AreaConstraints,
    pass_count: int,
    insertion_probability: float,
    seed: int,
) -> None:
    """As `sweep.run_sweep`. The `COMMITTED` slot holds the errors, and the count plane holds ones."""
    np.random.seed(seed)
    sample_candidate_luts(network, batch, estimators)
    transpose_bits(batch)
    for _ in range(pass_count):
        nodes = network.order[: network.totals[0]].copy()
        for index in range(len(nodes)):
            other = np.random.randint(index, len(nodes))
            node, nodes[other] = nodes[other], nodes[index]
            if node >= network.first_root + network.root_count:
                if network.state[node] == LIVE:
                    _improve_lut(network, head, batch, constraints, node, np.int64(1))
            elif network.width[node]:
                _improve_term(network, head, batch, constraints, node)
            node = insert_buffer(network, batch, constraints) if np.random.random() < insertion_probability else -1
            if node >= 0:
                _improve_lut(network, head, batch, constraints, node, np.int64(NEW_LUT_SWAP_COUNT))
