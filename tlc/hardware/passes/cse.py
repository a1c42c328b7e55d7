"""Common subexpression elimination: finds pairs of addends that several sums contain, so that each is added once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tlc.support.arrays import Bools, Ints

TARGET_CANDIDATE_COUNT = 600_000  # long sums are searched in blocks, to keep the number of pairs near this
MIN_BLOCK_SIZE = 4
MIN_RELATIVE_GAIN = 0.8  # one round extracts every pair with at least this fraction of the highest gain
MAX_DEPTH_DIFFERENCE = 1  # pairing a deep addend with a shallow one would unbalance the adder trees
SHIFT_RANGE = 128


class Digit(NamedTuple):
    """`sign * (source << shift)`."""

    source: int
    sign: int
    shift: int


def extract_common_subexpressions(
    sums: Sequence[Sequence[Digit]], widths: Sequence[int]
) -> tuple[list[list[Digit]], list[list[Digit]]]:
    """Returns the shared pairs, and each sum rewritten to use them.

    `widths` has the width of each source, and the pairs are new sources numbered after those. The digits of each sum
    must be sorted by source.
    """
    sum_indices = np.repeat(np.arange(len(sums)), [len(digits) for digits in sums])
    digit_matrix = np.array([digit for digits in sums for digit in digits], np.int64).reshape(-1, 3)
    search = _PairSearch(digit_matrix, sum_indices, widths)
    is_new = np.ones(len(sum_indices), dtype=bool)
    while is_new.any():
        search.add_candidates(is_new)
        is_new = search.extract_best_pairs()
    remainders: list[list[Digit]] = [[] for _ in sums]
    for slot in np.flatnonzero(search.is_live).tolist():
        remainders[sum_indices[slot]].append(search.get_digit(slot))
    return search.shared_pairs, remainders


def _compute_block_sizes(sum_indices: Ints, sources: Ints) -> Ints:
    """The length of each run of digits within which pairs are searched."""
    sources_per_block = int(sources.max(initial=0)) + 1
    while True:
        _, sizes = np.unique(sum_indices << 32 | sources // sources_per_block, return_counts=True)
        if (sizes**2).sum() <= 2 * TARGET_CANDIDATE_COUNT or sources_per_block <= MIN_BLOCK_SIZE:
            return sizes
        sources_per_block = -(-sources_per_block // 2)


class _PairSearch:
    """Each digit has a slot. A shared pair reuses the first of its two slots, and frees the second."""

    def __init__(self, digits: Ints, sum_indices: Ints, widths: Sequence[int]) -> None:
        self.source, self.sign, self.shift = digits.T.copy()
        self.is_live = np.ones(len(digits), dtype=bool)
        sizes = _compute_block_sizes(sum_indices, self.source)
        self.block_size, self.block_start = np.repeat(sizes, sizes), np.repeat(np.cumsum(sizes) - sizes, sizes)
        self.widths, self.depths = list(widths), [0] * len(widths)
        self.shared_pairs: list[list[Digit]] = []
        self.candidates = np.zeros((4, 0), dtype=np.int64)  # key, saving, first slot, second slot; sorted by key

    def get_digit(self, slot: int) -> Digit:
        return Digit(int(self.source[slot]), int(self.sign[slot]), int(self.shift[slot]))

    def add_candidates(self, is_new: Bools) -> None:
        """Pairs each new slot with the rest of its block. New sources have the highest indices, so keys stay sorted."""
        slots = np.flatnonzero(is_new)
        sizes = self.block_size[slots]
        second = np.repeat(slots, sizes)
        first = np.arange(len(second)) + np.repeat(self.block_start[slots] - (np.cumsum(sizes) - sizes), sizes)
        rank = self.source << 32 | self.shift
        is_ordered = self.is_live[first] & (rank[first] < rank[second])
        first, second = first[is_ordered], second[is_ordered]
        a, b, shift = self.source[first], self.source[second], self.shift[second] - self.shift[first]
        widths, depths = np.array(self.widths), np.array(self.depths)
        overlap = np.minimum(widths[a], widths[b] + shift) - np.maximum(shift, 0)  # the full adders that one use saves
        is_balanced = np.abs(depths[a] - depths[b]) <= MAX_DEPTH_DIFFERENCE
        key = ((b << 24 | a) * SHIFT_RANGE + shift + SHIFT_RANGE // 2) * 2 + (self.sign[first] == self.sign[second])
        order = np.flatnonzero((overlap > 0) & is_balanced & (np.abs(shift) < SHIFT_RANGE // 2))
        order = order[np.argsort(key[order], kind="stable")]
        self.candidates = np.hstack([self.candidates, [key[order], overlap[order], first[order], second[order]]])

    def extract_best_pairs(self) -> Bools:
        """Extracts the pairs with the highest gain, and returns a mask of the slots that now hold them."""
        key, saving, first, second = self.candidates
        starts = np.flatnonzero(np.diff(key, prepend=-1))
        counts = np.diff(starts, append=len(key))
        gains = (counts - 1) * saving[starts]
        min_gain = max(MIN_RELATIVE_GAIN * gains.max(initial=0), 1)
        best = np.flatnonzero(gains >= min_gain)
        best = best[np.argsort(-gains[best], kind="stable")]
        modified: set[int] = set()
        for start, count in zip(starts[best].tolist(), counts[best].tolist(), strict=True):
            uses = []
            slots: set[int] = set()
            for use in zip(first[start : start + count].tolist(), second[start : start + count].tolist(), strict=True):
                if modified.isdisjoint(use) and slots.isdisjoint(use):
                    uses.append(use)
                    slots.update(use)
            # The best pair is always extracted, to ensure progress if it overlaps itself, as in 21 = 1 + 4 + 16.
            if (len(uses) - 1) * saving[start] >= min_gain or not modified:
                self._extract_pair(uses)
                modified |= slots
        is_modified = np.zeros(len(self.is_live), dtype=bool)
        is_modified[list(modified)] = True
        self.candidates = self.candidates[:, np.repeat(counts > 1, counts) & ~is_modified[first] & ~is_modified[second]]
        return is_modified & self.is_live

    def _extract_pair(self, uses: list[tuple[int, int]]) -> None:
        a, b = map(self.get_digit, uses[0])
        base = min(a.shift, b.shift)
        self.shared_pairs.append([Digit(a.source, 1, a.shift - base), Digit(b.source, a.sign * b.sign, b.shift - base)])
        for first, second in uses:
            self.source[first] = len(self.widths)
            self.shift[first] -= a.shift - base
            self.is_live[second] = False
        self.widths.append(1 + max(self.widths[digit.source] + digit.shift - base for digit in (a, b)))
        self.depths.append(1 + max(self.depths[a.source], self.depths[b.source]))
