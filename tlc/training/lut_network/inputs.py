"""A network's primary inputs: bits of the input words, comparators too wide for one LUT, and indicators."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tlc.model.features import CategoryFeature, NumberFeature
from tlc.support.arrays import Floats, Ints
from tlc.training.kernel import ieee_kernel
from tlc.training.lut_network.candidates import Estimators
from tlc.training.lut_network.encoding import Encoder, Matrix
from tlc.training.lut_network.network import LUT_ENTRY_COUNT, PIN_COUNT
from tlc.training.lut_network.simd import WORD

MAX_INPUT_COUNT = 1536  # word bits in all; with many features, each gets fewer
MAX_BITS_PER_FEATURE = 16
RESOLUTION = 1 / 32  # of a feature's scale: the weight of its lowest useful bit
QUANTILE_COUNT = 16  # for wide comparators
MAX_SAMPLE_SIZE = 4096


class PrimaryInput(NamedTuple):
    """1 where `code & mask >= threshold`."""

    column: int  # of a matrix with indicators
    mask: int
    threshold: int
    cost: int  # in LUTs


class PrimaryInputs:
    """Signal `i` of a network is `items[i]`. The first is the constant 0."""

    def __init__(self, encoder: Encoder, matrix: Matrix, fan_in: int) -> None:
        self.encoder, self.fan_in, self.items = encoder, fan_in, [PrimaryInput(0, 0, 1, 0)]
        columns = np.flatnonzero(encoder.ranges[0] < encoder.ranges[1]).tolist()
        max_bits = int(np.clip(MAX_INPUT_COUNT // max(len(columns), 1), 1, MAX_BITS_PER_FEATURE))
        shape = max(len(columns), 1), PIN_COUNT + 1
        self.estimators = Estimators(np.zeros((*shape, PIN_COUNT), np.int64), np.zeros((*shape, LUT_ENTRY_COUNT)))
        for index, column in enumerate(columns):
            values = np.sort(matrix[:, column])
            values = values[~np.isnan(values)]
            sample = values[np.linspace(0, len(values) - 1, min(len(values), MAX_SAMPLE_SIZE)).round().astype(int)]
            self._add_feature(index, column, sample.astype(np.int64) + encoder.medians[column], max_bits)
        for column, (feature_index, _) in enumerate(encoder.indicators, len(encoder.features)):
            feature, cost = encoder.features[feature_index], 0
            if isinstance(feature, CategoryFeature):
                code_count = len(feature.categories) + feature.missing + feature.unknown
                cost = -(-code_count >> fan_in) * (code_count > 2)
            self.items.append(PrimaryInput(column, 1, 1, cost))

    def _add_feature(self, index: int, column: int, codes: Ints, max_bits: int) -> None:
        """`codes` is a sorted sample of the feature's codes."""
        encoder, feature = self.encoder, self.encoder.features[column]
        assert isinstance(feature, NumberFeature) and feature.code
        values = (codes - encoder.medians[column]) / encoder.scales[column]
        if encoder.is_heavy_tailed[column]:
            values = np.arcsinh(values)
        lowest = max(int(encoder.scales[column] * RESOLUTION).bit_length() - 1, 0)
        positions = _rank_bits(codes, values, range(lowest, feature.code.bits), max_bits)
        signals = {position: len(self.items) + rank for rank, position in enumerate(positions)}
        cost = int(feature.missing or _needs_saturation(feature))  # a gate on each bit
        self.items += [PrimaryInput(column, 1 << position, 1, cost) for position in positions]
        for pin_count in range(1, PIN_COUNT + 1):
            selected = sorted(positions[:pin_count])
            addresses = sum(((codes >> position & 1) << pin for pin, position in enumerate(selected)), 0 * codes)
            counts = np.bincount(addresses)
            observed = np.flatnonzero(counts)
            means = np.bincount(addresses, values)[observed] / counts[observed]
            self.estimators.signals[index, pin_count, : len(selected)] = [signals[bit] for bit in selected]
            self.estimators.values[index, pin_count] = np.interp(np.arange(LUT_ENTRY_COUNT), observed, means)
        if max_bits > self.fan_in:
            for threshold in _find_round_quantiles(codes):
                width = feature.code.bits - (threshold & -threshold).bit_length() + 1
                if width > self.fan_in:
                    self.items.append(PrimaryInput(column, -1, threshold, -(-(width - 1) // (self.fan_in - 1))))

    @property
    def costs(self) -> Ints:
        return np.array([item.cost for item in self.items])

    def pack_rows(self, matrix: Matrix) -> NDArray[np.uint64]:
        """By signal and word. The row count of `matrix` is a multiple of 64."""
        columns, masks, thresholds, _ = np.ascontiguousarray(np.array(self.items).T)
        medians = np.pad(self.encoder.medians, (0, len(self.encoder.indicators)))
        return _pack_rows(self.encoder.append_indicators(matrix), medians, columns, masks, thresholds).T


def _needs_saturation(feature: NumberFeature) -> bool:
    """Whether the feature's word can lie outside the interval that its code covers."""
    word, code = feature.word, feature.code
    assert word and code
    low, high = word.decode_words([word.min_word, word.max_word]).tolist()
    return low < code.offset or high >= code.offset + code.step * 2**code.bits


def _rank_bits(codes: Ints, values: Floats, positions: range, count: int) -> list[int]:
    """Up to `count` bit positions that vary. Each next one best reduces the squared error in `values`."""
    remaining = [position for position in reversed(positions) if np.ptp(codes >> position & 1)]
    ranked, groups = list[int](), np.zeros(len(codes), np.int64)

    def compute_explained_variance(position: int) -> float:
        split = 2 * groups + (codes >> position & 1)
        return float((np.bincount(split, values) ** 2 / np.maximum(np.bincount(split), 1)).sum())

    while remaining and len(ranked) < count:
        ranked.append(max(remaining, key=compute_explained_variance))
        remaining.remove(ranked[-1])
        groups = 2 * groups + (codes >> ranked[-1] & 1)
    return ranked


def _find_round_quantiles(codes: Ints) -> Iterator[int]:
    """For each quantile bin of the sorted `codes`, the threshold inside it with the most trailing zeros."""
    edges = np.unique(codes[np.linspace(0, len(codes) - 1, QUANTILE_COUNT + 1).astype(int)]).tolist()
    for low, high in pairwise(edges):
        shift = (low ^ high).bit_length() - 1
        yield high >> shift << shift


@ieee_kernel
def _pack_rows(matrix: Matrix, medians: Ints, columns: Ints, masks: Ints, thresholds: Ints) -> NDArray[np.uint64]:
    words, codes = np.zeros((len(matrix) // WORD, len(columns)), np.uint64), np.empty(len(medians), np.int64)
    for row in range(len(matrix)):
        values, packed, shift = matrix[row], words[row // WORD], np.uint64(row % WORD)
        for column in range(len(codes)):
            codes[column] = 0 if np.isnan(values[column]) else np.int64(values[column]) + medians[column]
        for signal in range(len(columns)):
            code = codes[np.uint64(columns[signal])]
            packed[signal] |= np.uint64(code & masks[signal] >= thresholds[signal]) << shift
    return words
