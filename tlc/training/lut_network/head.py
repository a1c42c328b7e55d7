"""Output heads: how a network's roots give a prediction, and the objective on each row.

The search sees a head only through `compute_scores` and `refit_head`. Both heads maximise the spherical score, the
dot product of a row's class probabilities with a unit vector. Unlike the log-likelihood it is bounded, so a small
network spends no LUTs on rows that it cannot classify.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tlc.support.arrays import Floats, Ints
from tlc.training.lut_network.batch import Batch, compute_lut_addresses
from tlc.training.lut_network.network import LUT_ENTRY_COUNT, Network
from tlc.training.lut_network.simd import (
    WORD,
    broadcast,
    convert,
    equal,
    from_bfloat16,
    load,
    maximum,
    sqrt,
    store,
    subroutine,
    where,
)

# VOTE: each class sums a few roots. DECODER: a lookup over the inputs of the only root gives the class.
VOTE, DECODER = range(2)
COMMITTED, TRIAL, BASELINE = range(3)  # the slots of `Batch.scores`
LOGIT_SCALE, LOGIT_BIAS = 128 / np.log(2), 127 * 128  # from natural logarithms to the exponent field of a bfloat16
MAX_LOG_ODDS = 60  # over a vote's whole range, so that the squared odds fit a float32
MAX_LOG_ODDS_STEP = 4  # for each vote, so that updating a float64 sum of squared odds does not cancel its other terms


class Head(NamedTuple):
    kind: int
    voters: Ints  # by class and index: a signal
    votes: Ints  # by index
    base_votes: Floats  # by class
    inverse_temperature: Floats  # one number: the log-odds that a vote adds, or the power of a decoder's frequencies
    class_scores: NDArray[np.float32]  # by the decoder's address and class: the score of such a row


def compute_max_inverse_temperature(head: Head) -> float:
    """Of a vote. With a single voter, a class's sum changes by at most one, so it may be twice as sharp."""
    vote_total = int(head.votes.sum())
    return min(MAX_LOG_ODDS / vote_total, MAX_LOG_ODDS_STEP * (2 if vote_total == 1 else 1))


@subroutine
def is_decoder(network: Network, head: Head, node: int) -> bool:
    return head.kind == DECODER and node == network.first_root


@subroutine
def _compute_vote_scores(head: Head, batch: Batch, slot: int) -> None:
    """Updates the committed sums for the classes with a voter in the open trial, or recomputes all if none has."""
    bits, labels, targets, logits, scores = batch.bits, batch.labels, batch.targets, batch.logits, batch.scores
    squared_norms, (class_count, voter_count) = batch.squared_norms, head.voters.shape
    scale, vote_total, stale_count = int(head.inverse_temperature[0] * LOGIT_SCALE), 0, 0
    voters, stale = np.empty((class_count, voter_count), np.int64), np.empty(class_count, np.int64)
    steps, offsets = np.empty(voter_count, np.int64), np.empty(class_count, np.int64)
    for index in range(voter_count):
        steps[index] = scale * head.votes[index]
        vote_total += head.votes[index]
    for label in range(class_count):
        offsets[label], is_stale = int(LOGIT_BIAS + scale * (head.base_votes[label] - vote_total / 2)), False
        for index in range(voter_count):
            voters[label, index] = batch.slots[head.voters[label, index]]
            is_stale |= voters[label, index] != head.voters[label, index]
        stale[stale_count] = label
        stale_count += is_stale
    for word in range(bits.shape[1]):
        row = word * WORD
        first_label, second_label = load(labels, (0, row)), load(labels, (1, row))
        first, second = load(logits, (class_count, row)), load(logits, (class_count + 1, row))
        # In float64, since removing a dominant class's term would leave only the rounding error of a float32.
        squares = load(squared_norms, (row,)) if stale_count else broadcast(np.float64(0))
        for position in range(stale_count or class_count):
            label = stale[position] if stale_count else position
            logit = broadcast(np.int16(offsets[label]))
            for index in range(voter_count):
                logit = where(bits[voters[label, index], word], logit + steps[index], logit)
            old_odds, new_odds = from_bfloat16(load(logits, (label, row))), from_bfloat16(logit)
            if stale_count:
                squares = squares - convert(old_odds * old_odds, np.float64)
            squares = squares + convert(new_odds * new_odds, np.float64)
            first = where(equal(first_label, label), logit, first)
            second = where(equal(second_label, label), logit, second)
            if slot == COMMITTED:
                store(logits, (label, row), logit)
        if slot == COMMITTED:
            store(squared_norms, (row,), squares)
            store(logits, (class_count, row), first)
            store(logits, (class_count + 1, row), second)
        product = from_bfloat16(first) * load(targets, (0, row)) + from_bfloat16(second) * load(targets, (1, row))
        store(scores, (slot, row), product / maximum(sqrt(maximum(convert(squares, np.float32), 0)), product))


@subroutine
def compute_scores(network: Network, head: Head, batch: Batch, slot: int) -> None:
    """Fills `batch.scores[slot]` with the objective on each row, from 0 to 1, under the open trial."""
    if head.kind == VOTE:
        _compute_vote_scores(head, batch, slot)
        return
    compute_lut_addresses(network, batch, network.first_root)
    addresses, labels, targets, table = batch.addresses, batch.labels, batch.targets, head.class_scores
    scores = batch.scores[slot]
    for row in range(len(addresses)):
        address, first, second = np.uint8(addresses[row]), np.uint16(labels[0, row]), np.uint16(labels[1, row])
        scores[row] = table[address, first] * targets[0, row] + table[address, second] * targets[1, row]


@subroutine
def refit_head(network: Network, head: Head, batch: Batch) -> None:
    """Fits the head's own parameters to the batch, and recomputes the committed scores."""
    if head.kind == DECODER:
        compute_lut_addresses(network, batch, network.first_root)
        addresses, labels, targets, class_count = batch.addresses, batch.labels, batch.targets, len(head.base_votes)
        counts = np.zeros((LUT_ENTRY_COUNT, class_count))
        for row in range(len(addresses)):
            for rank in range(2):
                counts[addresses[row], labels[rank, row]] += targets[rank, row]
        for address in range(LUT_ENTRY_COUNT):
            squares = 0.0
            for label in range(class_count):
                counts[address, label] = (counts[address, label] + 0.5 / class_count) ** head.inverse_temperature[0]
                squares += counts[address, label] ** 2
            for label in range(class_count):
                head.class_scores[address, label] = counts[address, label] / np.sqrt(squares)
    compute_scores(network, head, batch, COMMITTED)
