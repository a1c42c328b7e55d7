"""Selects which addends share an adder.

On a 6-input LUT fabric, two operands take one LUT per overlapping bit, and a carry chain. Three operands take twice
the LUTs and still one chain, since a row of 3:2 compressors comes first. A slice is full when either its LUTs or its
chain are used, so adders take three operands while carry chains are the scarcer resource.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

CARRY_CELL_BITS = 4
CANDIDATE_COUNT = 5  # how many of the next larger addends are considered for a group
BALANCED_CHAIN_COST = 0.2  # of one carry-chain bit, where a chain bit and a LUT together cost 1
CHAIN_COST_SLOPE = 3.0
MAX_CHAIN_COST = 0.6


class BitSpan(NamedTuple):
    max_value: int  # including the shift
    start: int  # the position of the LSB
    stop: int  # one above the position of the MSB


class AddendGrouper:
    def __init__(self, has_ternary_adders: bool) -> None:
        self.max_chain_cost = MAX_CHAIN_COST if has_ternary_adders else 0
        self.lut_count = self.chain_bits = 0

    def record_adder(self, spans: Sequence[BitSpan]) -> None:
        lut_count, chain_bits, _ = _estimate_resources(spans)
        self.lut_count += lut_count
        self.chain_bits += chain_bits

    def select_group(self, spans: Sequence[BitSpan], operand_counts: Sequence[int]) -> tuple[int, ...]:
        """The indices of the cheapest group that includes `spans[0]`. `spans` are in ascending order."""
        imbalance = (self.chain_bits - self.lut_count) / max(self.lut_count, 1)
        chain_cost = min(max(BALANCED_CHAIN_COST + CHAIN_COST_SLOPE * imbalance, 0), self.max_chain_cost)

        def compute_cost_per_addend(indices: tuple[int, ...]) -> float:
            lut_count, chain_bits, bit_growth = _estimate_resources([spans[0], *(spans[index] for index in indices)])
            return (lut_count + bit_growth + chain_cost * (chain_bits - lut_count)) / len(indices)

        candidates = range(1, min(len(spans), CANDIDATE_COUNT + 1))
        groups = (
            group for size in operand_counts for group in combinations(candidates, min(size - 1, len(candidates)))
        )
        return 0, *min(groups, key=compute_cost_per_addend)


def _estimate_resources(spans: Sequence[BitSpan]) -> tuple[int, int, int]:
    """An adder's LUTs, its carry-chain bits, and its output bits minus its input bits (each costs a LUT later)."""
    max_values, starts, stops = zip(*spans, strict=True)
    (min_start, overlap_start, *_), (*_, overlap_stop, max_stop) = sorted(starts), sorted(stops)
    sum_stop, overlap = sum(max_values).bit_length(), max(overlap_stop - overlap_start, 0)
    lut_count = overlap if len(spans) == 2 else 2 * overlap + (max_stop > overlap_stop)
    chain_bits = -(-(sum_stop - overlap_start) // CARRY_CELL_BITS) * CARRY_CELL_BITS
    return lut_count, chain_bits, sum_stop - min_start - sum(stops) + sum(starts)
