"""Maps truth tables and small functions to LUTs."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import CircuitLayer, Lookup, Ref, Value, invert_bits
from tlc.model.definition import ModelDefinition
from tlc.support.arrays import Ints
from tlc.support.fpga import LUT_INPUTS
from tlc.support.identifiers import format_unit_signal

Bits = Sequence[Value]  # an unsigned number, LSB first


def lower_truth_tables(builder: NetlistBuilder, model: ModelDefinition, units: Sequence[Value]) -> list[Value]:
    """One bit for each of the model's truth tables, commented in the notation of `tlc show`."""
    builder.layer = CircuitLayer.LUT
    mapper, signals = LutMapper(builder, LUT_INPUTS), list(units)
    names = [*map(format_unit_signal, range(len(units))), *(f"table{index}" for index in range(len(model.tables)))]
    for table, name in zip(model.tables, names[len(units) :], strict=True):
        with builder.attach_comment(f"{name} = lookup({table.init:#x}; {', '.join(names[i] for i in table.inputs)})"):
            signals.append(mapper.add_lut([signals[i] for i in table.inputs], table.entries.astype(np.int64), name))
    return signals[len(units) :]


class LutMapper:
    """Builds logic from LUTs of `lut_inputs` inputs, each with a keep attribute so that synthesis preserves it."""

    def __init__(self, builder: NetlistBuilder, lut_inputs: int, is_reloadable: bool = False) -> None:
        self.builder = builder
        self.lut_inputs = lut_inputs
        self.is_reloadable = is_reloadable  # whether the model's tables and threshold are in memories
        self._depths: list[int] = []

    def add_lut(self, address: Bits, entries: Ints, name: str, sort_by_influence: bool = False) -> Value:
        """One LUT, with its inputs in the order that Yosys splits least often.

        That is the deepest input first or, for a structured function such as a comparison, the most influential.
        """
        support = sorted(_find_support(address), key=self._get_depth, reverse=True)
        if sort_by_influence:
            addresses = np.arange(len(entries))
            influence = {bit: (entries != entries[addresses ^ 1 << pin]).sum() for pin, bit in enumerate(address)}
            support.sort(key=influence.__getitem__, reverse=True)
        patterns = _enumerate_patterns(support)
        entries = entries[self._simulate_word(address, patterns)]
        for source, pattern in patterns.items():
            if (entries == pattern).all() or (entries != pattern).all():
                return invert_bits(source) if entries[0] else source
        return self.builder.add_lookup(support, entries.tolist(), name, keep=len(support) <= self.lut_inputs)

    def map_function(self, function: Callable[..., ArrayLike], arguments: Sequence[Bits], name: str) -> list[Value]:
        """The bits of `function(*arguments)`, LSB first. Driving LUTs are absorbed where their inputs fit."""
        support = _find_support([bit for argument in arguments for bit in argument])
        while expanded := self._expand_support(support):
            support = expanded
        patterns = _enumerate_patterns(support)
        results = np.asarray(function(*(self._simulate_word(argument, patterns) for argument in arguments)), np.int64)
        width = int(results.max()).bit_length()
        return [
            self.add_lut(support, results >> position & 1, f"{name}_bit{position}" if width > 1 else name, True)
            for position in range(width)
        ]

    def map_predicate(self, function: Callable[..., ArrayLike], arguments: Sequence[Bits], name: str) -> Value:
        return next(iter(self.map_function(function, arguments, name)), 0)

    def fits_one_lut(self, arguments: Sequence[Bits]) -> bool:
        """Whether every single-bit function of `arguments` maps to one LUT."""
        support = _find_support([bit for argument in arguments for bit in argument])
        return len(self._expand_support(support) or support) <= self.lut_inputs

    def _expand_support(self, support: list[Ref]) -> list[Ref]:
        """`support` with some LUT outputs replaced by their inputs, or an empty list if no such set fits one LUT."""
        luts = [source for source in support if self._is_kept_lut(source)]
        fanin = {lut: self.builder.cells[lut.cell].operands for lut in luts}
        internal = {bit for bits in fanin.values() for bit in bits}
        outermost = [lut for lut in luts if lut not in internal]
        singletons = [[lut] for lut in outermost] if len(support) <= self.lut_inputs else []
        for absorbed in [outermost, *singletons] if luts else []:
            remaining = [source for source in support if source not in absorbed]
            expanded = _find_support([*remaining, *(bit for lut in absorbed for bit in fanin[lut])])
            if len(expanded) <= self.lut_inputs:
                return expanded
        return []

    def _is_kept_lut(self, source: Ref) -> bool:
        cell = self.builder.cells[source.cell]
        return cell.keep and cell.max_value == 1 and isinstance(cell.op, Lookup)

    def _simulate_word(self, bits: Bits, patterns: dict[Ref, Ints]) -> Ints:
        """The value of `bits` for each input pattern. A bit that is not in `patterns` is the output of a LUT."""
        word = np.zeros(1 << len(patterns), np.int64)
        for position, bit in enumerate(bits):
            if isinstance(bit, int):
                word |= bit << position
            elif (source := bit._replace(inverted=False)) in patterns:
                word |= (patterns[source] ^ bit.inverted) << position
            else:
                cell = self.builder.cells[bit.cell]
                assert isinstance(cell.op, Lookup)
                outputs = np.array(cell.op.entries)[self._simulate_word(cell.operands, patterns)]
                word |= (outputs ^ bit.inverted) << position
        return word

    def _get_depth(self, source: Ref) -> int:
        for cell in self.builder.cells[len(self._depths) :]:
            self._depths.append(1 + max((self._depths[index] for index in cell.fanin), default=0))
        return self._depths[source.cell]


def _find_support(bits: Bits) -> list[Ref]:
    return list(dict.fromkeys(bit._replace(inverted=False) for bit in bits if isinstance(bit, Ref)))


def _enumerate_patterns(support: Sequence[Ref]) -> dict[Ref, Ints]:
    addresses = np.arange(1 << len(support))
    return {source: addresses >> position & 1 for position, source in enumerate(support)}
