"""A network of LUTs, as parallel arrays that kernels edit in place.

Signal 0 is the constant 0, which an unused pin reads. The primary inputs come next, then the roots, which the output
head reads, then slots for other LUTs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tlc.support.arrays import Ints
from tlc.training.lut_network.simd import subroutine

PIN_COUNT = 6
LUT_ENTRY_COUNT = 1 << PIN_COUNT
CHUNK_SIZE = 512  # signals that are scored together as replacements for a pin
INPUT, FREE, CANDIDATE, LIVE = range(4)  # a candidate is a LUT that nothing reads yet
ONE = np.uint64(1)
BUFFER_INIT = np.uint64(0xAAAAAAAAAAAAAAAA)  # passes pin 0 through


class Network(NamedTuple):
    fan_in: int  # usable pins of a LUT
    first_root: int
    root_count: int
    cost: Ints  # by signal: its area in LUTs, once it has fanout
    state: Ints
    inputs: Ints  # by signal and pin
    init: NDArray[np.uint64]  # by signal: the truth table
    width: Ints  # LUTs that share their inputs form one number: its bit count at the first of them, 0 at the rest
    fanout: Ints
    depth: Ints  # LUTs on the longest path from the input words, inclusive
    height: Ints  # LUTs on the longest path to a root, exclusive
    order: Ints  # live LUTs in topological order
    totals: Ints  # the length of `order`, and the area


def create_network(input_costs: Ints, root_count: int, slot_count: int, fan_in: int) -> Network:
    """`input_costs` is by signal, from the constant on. Every root starts as the constant 0."""
    first_root = len(input_costs)
    size = -(-(first_root + root_count + slot_count) // CHUNK_SIZE) * CHUNK_SIZE
    state = np.full(size, FREE)
    state[:first_root] = INPUT
    state[first_root : first_root + root_count] = LIVE
    cost, width = np.ones((2, size), np.int64)
    fanout, depth, height, order = np.zeros((4, size), np.int64)
    cost[:first_root] = depth[:first_root] = input_costs
    inputs, init, totals = np.zeros((size, PIN_COUNT), np.int64), np.zeros(size, np.uint64), np.zeros(2, np.int64)
    return Network(
        fan_in, first_root, root_count, cost, state, inputs, init, width, fanout, depth, height, order, totals
    )


@subroutine
def update_topology(network: Network) -> None:
    """Recomputes all that follows from `inputs`, and frees the LUTs that no root depends on."""
    first_root, inputs, fanout, order = network.first_root, network.inputs, network.fanout, network.order
    depth, height, state = network.depth, network.height, network.state
    for signal in range(len(order)):
        fanout[signal] = height[signal] = 0
        depth[signal] *= signal < first_root
    stack = np.empty(len(order), np.int64)
    count = 0
    for root in range(first_root, first_root + network.root_count):
        fanout[root] += 2  # the head, counted twice so that no other reader is charged much for a root
        stack[0] = root
        top = 0 if depth[root] == 0 else -1
        while top >= 0:
            node, max_depth = stack[top], 0
            for pin in range(PIN_COUNT):
                source = inputs[node, pin]
                if source >= first_root and depth[source] == 0:
                    top += 1
                    stack[top] = source
                    break
                max_depth = max(max_depth, depth[source])
            else:
                depth[node] = max_depth + 1
                order[count] = node
                count += 1
                top -= 1
    for index in range(count - 1, -1, -1):
        node = order[index]
        for pin in range(PIN_COUNT):
            source = inputs[node, pin]
            fanout[source] += network.width[node] > 0
            height[source] = max(height[source], height[node] + 1)
    area = 0
    for signal in range(len(order)):
        if fanout[signal]:
            area += network.cost[signal]
        if signal >= first_root and depth[signal]:
            state[signal] = LIVE
        elif state[signal] == LIVE:
            state[signal] = FREE
    network.totals[0], network.totals[1] = count, area


@subroutine
def replace_signal(network: Network, old: int, new: int, is_inverted: bool) -> None:
    """Makes every LUT that reads `old` read `new`, or its complement."""
    for index in range(network.totals[0]):
        reader = network.order[index]
        for pin in range(PIN_COUNT):
            if network.inputs[reader, pin] == old:
                network.inputs[reader, pin] = new
                if is_inverted:
                    init = np.uint64(0)
                    for address in range(LUT_ENTRY_COUNT):
                        init |= (network.init[reader] >> np.uint64(address ^ 1 << pin) & ONE) << np.uint64(address)
                    network.init[reader] = init


@subroutine
def make_buffer(network: Network, node: int, source: int, is_inverted: bool) -> None:
    for pin in range(PIN_COUNT):
        network.inputs[node, pin] = 0 if pin else source
    network.init[node] = ~BUFFER_INIT if is_inverted else BUFFER_INIT
    update_topology(network)
