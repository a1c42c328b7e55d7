"""Converts a trained network to a model."""

from typing import NamedTuple

import numpy as np

from tlc.data.dataset import Dataset
from tlc.model.definition import ModelDefinition, ThresholdUnit, TruthTable
from tlc.model.features import Bit, NumberFeature, Term
from tlc.support.arrays import Ints
from tlc.training.lut_network.head import DECODER, Head
from tlc.training.lut_network.inputs import PrimaryInput, PrimaryInputs
from tlc.training.lut_network.network import LUT_ENTRY_COUNT, Network

ADDRESSES = np.arange(LUT_ENTRY_COUNT)

type Signal = int | tuple[Term, ...]  # an index into the list of LUTs, or the OR of some terms


class _Lut(NamedTuple):
    inputs: list[Signal]
    entries: Ints
    votes: dict[int, int]


def export_model(network: Network, head: Head, inputs: PrimaryInputs, dataset: Dataset) -> ModelDefinition:
    luts = _collect_luts(network, head, inputs)
    used: set[Signal] = {index for index, lut in enumerate(luts) if lut.votes}
    for index in reversed(range(len(luts))):
        used.update(luts[index].inputs if index in used else ())
    indices = [index for index in range(len(luts)) if index in used]
    terms = list(dict.fromkeys(signal for i in indices for signal in luts[i].inputs if isinstance(signal, tuple)))
    terms.sort(key=lambda signal: signal[0].feature)
    numbers = {signal: number for number, signal in enumerate([*terms, *indices])}
    tables = tuple(
        TruthTable(tuple(map(numbers.__getitem__, pins)), sum(int(bit) << i for i, bit in enumerate(entries)), votes)
        for pins, entries, votes in map(luts.__getitem__, indices)
    )
    return ModelDefinition(
        inputs.encoder.features,
        dataset.classes,
        tuple(ThresholdUnit(dict.fromkeys(signal, 1), 0) for signal in terms),
        tables=tables,
        base_votes={0: int(head.base_votes[0])} if head.base_votes[0] >= 1 else {},
        label=dataset.label,
        lut_inputs=inputs.fan_in,
    )


def _collect_luts(network: Network, head: Head, inputs: PrimaryInputs) -> list[_Lut]:
    """In topological order. A decoder becomes a LUT for each class."""
    luts: list[_Lut] = []
    used_inputs = (np.flatnonzero(network.fanout[1 : network.first_root]) + 1).tolist()
    signals = {signal: _export_input(inputs.items[signal], inputs, luts) for signal in used_inputs}
    votes = {
        signal: {label: int(count)}
        for label, voters in enumerate(head.voters.tolist())
        for signal, count in zip(voters, head.votes, strict=True)
    }
    for node in network.order[: network.totals[0]].tolist():
        signals[node] = len(luts)
        if head.kind == DECODER and node == network.first_root:
            classes = head.class_scores.argmax(axis=1)
            functions = [(classes == label, {label: 1}) for label in np.unique(classes).tolist()]
        else:
            functions = [(network.init[node] >> ADDRESSES.astype(np.uint64) & 1, votes.get(node, {}))]
        for entries, lut_votes in functions:
            support, entries = _reduce_to_support(network.inputs[node].tolist(), entries)
            luts.append(_Lut([signals[signal] for signal in support], entries, lut_votes))
    return luts


def _export_input(item: PrimaryInput, inputs: PrimaryInputs, luts: list[_Lut]) -> Signal:
    """A comparator appends a chain to `luts`, from its lowest significant bit up."""
    features = inputs.encoder.features
    if item.column >= len(features):
        index, categories = inputs.encoder.indicators[item.column - len(features)]
        return tuple(Term(index, category) for category in categories) or (Term(index, "missing"),)
    if item.mask > 0:
        return (Term(item.column, Bit(item.mask.bit_length() - 1)),)
    feature = features[item.column]
    assert isinstance(feature, NumberFeature) and feature.code
    start = (item.threshold & -item.threshold).bit_length() - 1
    carry: Signal = (Term(item.column, Bit(start)),)
    for low in range(start + 1, feature.code.bits, inputs.fan_in - 1):
        positions = range(low, min(low + inputs.fan_in - 1, feature.code.bits))
        digit = item.threshold >> low & (1 << len(positions)) - 1
        pins = [carry, *((Term(item.column, Bit(position)),) for position in positions)]
        luts.append(_Lut(pins, (ADDRESSES[: 1 << len(pins)] > 2 * digit).astype(np.int64), {}))
        carry = len(luts) - 1
    return carry


def _reduce_to_support(pins: list[int], entries: np.ndarray) -> tuple[list[int], Ints]:
    """The same function of only the signals that it depends on, each once."""

    def project(signals: list[int]) -> Ints:
        addresses = ADDRESSES[: 1 << len(signals)]
        bits = [(addresses >> signals.index(signal) & 1) << pin for pin, signal in enumerate(pins) if signal in signals]
        return entries[sum(bits, addresses * 0)]

    distinct = [signal for signal in dict.fromkeys(pins) if signal]
    full = project(distinct)
    support = [signal for pin, signal in enumerate(distinct) if (full != full[ADDRESSES[: len(full)] ^ 1 << pin]).any()]
    return support, project(support)
