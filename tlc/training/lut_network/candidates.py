"""Random threshold units on one to three features: comparators that a LUT may read for the penalty of one more LUT."""

from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Floats, Ints
from tlc.training.lut_network.batch import Batch, simulate_lut
from tlc.training.lut_network.network import CANDIDATE, LIVE, LUT_ENTRY_COUNT, ONE, PIN_COUNT, Network
from tlc.training.lut_network.simd import WORD, subroutine


class Estimators(NamedTuple):
    """For each feature and each number of pins: the signals that best estimate the feature, and the estimate."""

    signals: Ints  # by feature, pin count and pin; 0 past the feature's last signal
    values: Floats  # by feature, pin count and address, in units of the feature's scale


@subroutine
def _sample_threshold_unit(network: Network, batch: Batch, estimators: Estimators, node: int, sums: Floats) -> None:
    inputs, used_pins = network.inputs, 0
    inputs[node, :] = 0
    sums[:] = 0
    for remaining in range((1, 2, 2, 2, 3, 3)[np.random.randint(6)], 0, -1):
        feature, first_pin = np.random.randint(len(estimators.signals)), used_pins
        pin_count = (network.fan_in - used_pins + np.random.randint(remaining)) // remaining
        for index in range(pin_count):
            signal = estimators.signals[feature, pin_count, index]
            if not signal or (network.cost[signal] and not network.fanout[signal]):
                break  # a candidate costs one LUT, so it reads no input that would add area
            inputs[node, used_pins] = signal
            used_pins += 1
        weight, mask = (0.3 + np.random.random()) * (2 * np.random.randint(2) - 1), (1 << used_pins - first_pin) - 1
        for address in range(LUT_ENTRY_COUNT):
            sums[address] += weight * estimators.values[feature, pin_count, address >> first_pin & mask]
    # The boundary passes through a random row, so that it lies where the rows are.
    word, bit, pivot = np.random.randint(batch.bits.shape[1]), np.uint64(np.random.randint(WORD)), 0
    for pin in range(PIN_COUNT):
        pivot |= int(bool(batch.bits[inputs[node, pin], word] >> bit & ONE)) << pin
    init = np.uint64(0)
    for address in range(LUT_ENTRY_COUNT):
        init |= np.uint64(sums[address] > sums[pivot]) << np.uint64(address)
    network.init[node] = init


@subroutine
def sample_candidate_luts(network: Network, batch: Batch, estimators: Estimators) -> None:
    """Fills every slot that holds no live LUT."""
    sums = np.zeros(LUT_ENTRY_COUNT)
    for node in range(network.first_root, len(network.state)):
        if network.state[node] != LIVE:
            _sample_threshold_unit(network, batch, estimators, node, sums)
            network.state[node] = CANDIDATE
            simulate_lut(network, batch, node)
