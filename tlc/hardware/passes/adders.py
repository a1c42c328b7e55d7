"""Replaces each threshold cell with shifts, a balanced adder tree and a comparison."""

from collections import Counter, defaultdict
from itertools import count
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tlc.hardware.netlist.builder import NetlistRewriter
from tlc.hardware.netlist.cells import (
    Add,
    Cell,
    Netlist,
    Ref,
    Threshold,
    Value,
    get_max_value,
    get_width,
    invert_bits,
    shift_left,
)
from tlc.hardware.netlist.notation import format_ref, format_weighted_sum
from tlc.hardware.passes.cse import Digit, extract_common_subexpressions
from tlc.hardware.passes.grouping import CANDIDATE_COUNT, AddendGrouper, BitSpan
from tlc.support.fpga import FAMILIES, LUT_INPUTS
from tlc.support.signed_digits import to_signed_digits

DEPTH_CRITICAL_LEVEL = 3
HIGH_FANOUT_SHARED_SUMS = 32  # from this many shared sums, routing delay rules out ternary adders at level 0
MAX_LISTED_USERS = 6  # in the comment on a shared sum


class Addend(NamedTuple):
    """`sign * (value << shift) + constant`, at `depth` adders from the inputs."""

    value: Value
    sign: int = 1
    shift: int = 0
    constant: int = 0
    depth: int = 0

    @property
    def span(self) -> BitSpan:
        return BitSpan(get_max_value(self.value) << self.shift, self.shift, self.shift + get_width(self.value))

    @property
    def flip_cost(self) -> int:
        """The growth in range from inverting `value`, plus 1 for the inverter."""
        return (get_max_value(invert_bits(self.value)) - get_max_value(self.value) << self.shift) + 1

    def flip_sign(self) -> Addend:
        """The same number, expressed with the inverted value and the opposite sign."""
        inverted = invert_bits(self.value)
        constant = self.constant + (self.sign * get_max_value(inverted) << self.shift)
        return Addend(inverted, -self.sign, self.shift, constant, self.depth)


def make_adders(netlist: Netlist, family: str) -> Netlist:
    return _AdderPass(netlist, FAMILIES[family].has_ternary_adders).rewrite_cells()


def _fits_one_lut(cell: Cell) -> bool:
    return len(cell.operands) > 1 and sum(map(get_width, cell.operands)) <= LUT_INPUTS


class _AdderPass(NetlistRewriter):
    """A digit's `source` indexes `operands`, and then `shared_pairs`."""

    def __init__(self, netlist: Netlist, has_ternary_adders: bool) -> None:
        super().__init__(netlist)
        self.has_ternary_adders, self.grouper = has_ternary_adders, AddendGrouper(has_ternary_adders)
        sums = {
            index: list(zip(cell.op.weights, cell.operands, strict=True))
            for index, cell in enumerate(netlist.cells)
            if isinstance(cell.op, Threshold) and not _fits_one_lut(cell)
        }
        self.operands = sorted({value for terms in sums.values() for _, value in terms if isinstance(value, Ref)})
        sources: dict[Value, int] = {operand: source for source, operand in enumerate(self.operands)}
        digits = [
            [Digit(sources[value], *digit) for weight, value in terms for digit in to_signed_digits(weight)]
            for terms in sums.values()
        ]
        pairs, remainders = extract_common_subexpressions(digits, list(map(get_width, self.operands)))
        self.shared_pairs = dict(enumerate(pairs, len(self.operands)))
        self.digits = dict(zip(sums, remainders, strict=True))  # by threshold cell
        self.addends: dict[int, Addend] = {}  # by source
        self.users: dict[int, set[int]] = defaultdict(set)  # the threshold cells that depend on each source
        for index, remainder in self.digits.items():
            for digit in remainder:
                self.users[digit.source].add(index)
        for source, pair in reversed(self.shared_pairs.items()):
            for digit in pair:
                self.users[digit.source] |= self.users[source]

    def rewrite_cells(self) -> Netlist:
        for index, cell in enumerate(self.original.cells):
            if not isinstance(cell.op, Threshold):
                self.copy_cell(index, cell)
                continue
            self.inherit_annotations(cell)
            if index in self.digits:
                addends = list(map(self._get_addend, self.digits[index]))
                result = self._compare_sum(addends, cell.op.threshold, cell.name)
            else:
                result = self._map_to_lut(cell, cell.op)
            assert isinstance(result, Ref), "a threshold cell is never constant"
            self.replacements[index] = result.cell
        return self.to_netlist()

    def _map_to_lut(self, cell: Cell, op: Threshold) -> Value:
        sums = np.zeros(1, dtype=object)
        for weight, operand in zip(op.weights, cell.operands, strict=True):
            sums = np.add.outer(weight * np.arange(1 << get_width(operand), dtype=object), sums).ravel()
        return self.add_lookup(list(map(self.remap_value, cell.operands)), (sums >= op.threshold).tolist(), cell.name)

    def _get_addend(self, digit: Digit) -> Addend:
        if digit.source not in self.addends:
            self.addends[digit.source] = (
                self._add_shared_sum(digit.source)
                if digit.source in self.shared_pairs
                else Addend(self.remap_value(self.operands[digit.source]))
            )
        value, sign, shift, constant, depth = self.addends[digit.source]
        return Addend(value, sign * digit.sign, shift + digit.shift, digit.sign * constant << digit.shift, depth)

    def _add_shared_sum(self, source: int) -> Addend:
        addends = self._align_signs(list(map(self._get_addend, self.shared_pairs[source])))
        name, sign = f"shared_sum{source - len(self.operands)}", addends[0].sign
        cells, users = self.original.cells, sorted(self.users[source])
        weights = sorted(self._expand_source(source).items())
        terms = [(sign * weight, format_ref(cells, self.operands[index])) for index, weight in weights if weight]
        formula = format_weighted_sum(terms, -sign * sum(addend.constant for addend in addends))
        user_names = ", ".join(cells[index].name for index in users[:MAX_LISTED_USERS])
        if len(users) > MAX_LISTED_USERS:
            user_names += f" and {len(users) - MAX_LISTED_USERS} more"
        with self.attach_comment(f"{name} = {formula}, used by {user_names}"):
            return self._add_adder(addends, name)

    def _expand_source(self, source: int) -> Counter[int]:
        """The weight of each operand in `source`."""
        if source not in self.shared_pairs:
            return Counter([source])
        weights = Counter[int]()
        for digit in self.shared_pairs[source]:
            for index, weight in self._expand_source(digit.source).items():
                weights[index] += digit.sign * weight << digit.shift
        return weights

    def _add_adder(self, addends: list[Addend], name: str) -> Addend:
        """`addends` have equal signs."""
        shift = min(addend.shift for addend in addends)
        operands = tuple(shift_left(addend.value, addend.shift - shift) for addend in addends)
        total = self.add_cell(Add(), operands, sum(map(get_max_value, operands)), name)
        constant, depth = sum(addend.constant for addend in addends), max(addend.depth for addend in addends)
        return Addend(total, addends[0].sign, shift, constant, depth + 1)

    def _add_adder_tree(self, addends: list[Addend], name: str) -> Addend:
        """Adds level by level, which balances the tree, and the smallest first, which keeps the adders narrow."""
        level, adder_indices = 0, count()
        while len(addends) > 1:
            is_ternary = self.has_ternary_adders and (level or len(self.shared_pairs) < HIGH_FANOUT_SHARED_SUMS)
            max_operands = 3 if is_ternary else 2
            # Near the root, reducing the addend count to a power of max_operands saves one level.
            target_count = 1
            while target_count * max_operands < len(addends):
                target_count *= max_operands
            ready = sorted(((addend.span, addend) for addend in addends if addend.depth <= level), key=itemgetter(0))
            addends = [addend for addend in addends if addend.depth > level]
            while len(ready) > 1:
                minimise_depth = level >= DEPTH_CRITICAL_LEVEL and len(addends) + (len(ready) + 1) // 2 > target_count
                operand_counts = [max_operands] if minimise_depth else range(2, max_operands + 1)
                indices = self.grouper.select_group([span for span, _ in ready[: CANDIDATE_COUNT + 1]], operand_counts)
                group = [ready.pop(index)[1] for index in reversed(indices)]
                addends.append(self._add_adder(self._align_signs(group), f"{name}{next(adder_indices)}"))
            addends += [addend for _, addend in ready]
            level += 1
        return addends[0]

    def _align_signs(self, addends: list[Addend]) -> list[Addend]:
        """Prepares `addends` for one unsigned adder: -x is ~x minus a constant. The cheaper sign is flipped."""
        self.grouper.record_adder([addend.span for addend in addends])
        sign = max((1, -1), key=lambda kept: sum(addend.flip_cost for addend in addends if addend.sign == kept))
        return [addend if addend.sign == sign else addend.flip_sign() for addend in addends]

    def _compare_sum(self, addends: list[Addend], threshold: int, name: str) -> Value:
        sides = [[addend for addend in addends if addend.sign == sign] for sign in (1, -1)]
        if self.has_ternary_adders or not all(sides):
            total = self._add_adder_tree(addends, f"{name}_sum")
            bound = total.constant - threshold >> total.shift
            if total.sign > 0:
                return self.add_greater_equal(total.value, -bound, name)
            return self.add_greater_equal(bound, total.value, name)
        # Comparing the positive sum with the negative sum needs no inverters.
        plus, minus = self._add_adder_tree(sides[0], f"{name}_plus"), self._add_adder_tree(sides[1], f"{name}_minus")
        shift = min(plus.shift, minus.shift)
        bias = plus.constant + minus.constant - threshold >> shift
        left = self.add_sum(shift_left(plus.value, plus.shift - shift), max(bias, 0), f"{name}_biased")
        right = self.add_sum(shift_left(minus.value, minus.shift - shift), max(-bias, 0), f"{name}_biased")
        return self.add_greater_equal(left, right, name)
