"""Merges complementary comparators, and removes redundant inputs of AND gates."""

from collections import Counter
from typing import NamedTuple

from tlc.hardware.netlist.builder import NetlistRewriter
from tlc.hardware.netlist.cells import And, Cell, Netlist, Or, Ref, Threshold, Value, invert_bits


class Inequality(NamedTuple):
    """`sum(weight * operand) >= threshold`."""

    operands: tuple[Value, ...]
    weights: tuple[int, ...]
    threshold: int

    def negate(self) -> Inequality:
        return Inequality(self.operands, tuple(-weight for weight in self.weights), 1 - self.threshold)


def simplify_logic(netlist: Netlist) -> Netlist:
    inequalities: dict[Value, Inequality] = {}
    for index, cell in enumerate(netlist.cells):
        if isinstance(cell.op, Threshold):
            inequalities[Ref(index, 1)] = inequality = Inequality(cell.operands, cell.op.weights, cell.op.threshold)
            inequalities[Ref(index, 1, inverted=True)] = inequality.negate()
    reduced_gates = _absorb_literals(netlist)
    rewriter, complements = NetlistRewriter(netlist), dict[Inequality, Value]()
    for index, cell in enumerate(netlist.cells):
        if isinstance(cell.op, And):
            cell = cell._replace(operands=_remove_implied_bits(reduced_gates.get(index, cell.operands), inequalities))
        elif isinstance(cell.op, Or):
            cell = cell._replace(operands=tuple({rewriter.remap_value(bit): bit for bit in cell.operands}.values()))
        elif isinstance(cell.op, Threshold):
            if (inequality := inequalities[Ref(index, 1)]) in complements:
                cell = cell._replace(op=And(), operands=(complements[inequality],))
            else:
                complements[inequality.negate()] = invert_bits(Ref(index, 1))
        rewriter.copy_cell(index, cell)
    return rewriter.to_netlist()


def _remove_implied_bits(bits: tuple[Value, ...], inequalities: dict[Value, Inequality]) -> tuple[Value, ...]:
    """Of several thresholds on one sum, the highest implies the others."""
    strongest: dict[object, Value] = {}
    for bit in bits:
        inequality = inequalities.get(bit)
        previous = strongest.setdefault(inequality[:2] if inequality else bit, bit)
        if inequality and inequality.threshold > inequalities[previous].threshold:
            strongest[inequality[:2]] = bit
    return tuple(strongest.values())


def _absorb_literals(netlist: Netlist) -> dict[int, tuple[Value, ...]]:
    """New operands for the AND gates of each OR gate, by cell index, from the identity `pa + p~aq = pa + pq`."""
    cells = netlist.cells
    fanout = Counter([*netlist.roots, *(source for cell in cells for source in cell.fanin)])
    reduced_gates = {}
    for cell in cells:
        products = _find_products(cell, cells)
        redundant = {(product[:-1], invert_bits(product[-1])) for product in products.values()}  # (prefix, literal)
        literals = {bit for _, bit in redundant}
        for index, product in products.items():
            required = [
                bit for i, bit in enumerate(product) if bit not in literals or (product[:i], bit) not in redundant
            ]
            if required and fanout[index] == 1:
                reduced_gates[index] = tuple(required)
    return reduced_gates


def _find_products(cell: Cell, cells: tuple[Cell, ...]) -> dict[int, tuple[Value, ...]]:
    """If `cell` is an OR gate, the operands of each AND gate that it reads, by cell index."""
    sources = (bit.cell for bit in cell.operands if isinstance(bit, Ref) and not bit.inverted)
    return {i: cells[i].operands for i in sources if isinstance(cells[i].op, And)} if isinstance(cell.op, Or) else {}
