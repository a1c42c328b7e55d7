"""The semantics of Yosys's combinational cells, as defined by its simulation library, simlib.v."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import count
from typing import NamedTuple

from tlc.prove.design import YosysCell
from tlc.prove.errors import UndecidedError
from tlc.prove.graph import FALSE, MAX_FANIN, TRUE, Graph, Word, resize_word, to_terms
from tlc.prove.truth_tables import (
    AND,
    BUFFER,
    MUX,
    NOT,
    OR,
    XNOR,
    XOR,
    evaluate_table,
    make_input_tables,
    make_mask,
    reduce_support,
)

MAX_ADDRESS_BITS = 16
BITWISE_TABLES = {"$and": AND, "$or": OR, "$xor": XOR, "$xnor": XNOR}
REDUCTIONS = {  # (operator, identity element, final operator)
    "$reduce_and": (AND, TRUE, BUFFER),
    "$reduce_or": (OR, FALSE, BUFFER),
    "$reduce_bool": (OR, FALSE, BUFFER),
    "$logic_not": (OR, FALSE, NOT),
    "$reduce_xor": (XOR, FALSE, BUFFER),
    "$reduce_xnor": (XOR, FALSE, NOT),
}
# (minuend and subtrahend ports, carry in): the result is the carry out of the subtraction.
COMPARISONS = {"$ge": ("AB", 1), "$gt": ("AB", 0), "$le": ("BA", 1), "$lt": ("BA", 0)}


class DeferredGate(NamedTuple):
    """The logic of one expression. It becomes a graph node when it reaches a named wire or exceeds `MAX_FANIN`."""

    inputs: tuple[int, ...]  # sorted node IDs; each x or z has a unique negative ID
    table: int


BitValue = int | DeferredGate
Operands = Mapping[str, Sequence[BitValue]]


class Addition(NamedTuple):
    first: Word
    second: Word
    total: Word  # at full width, even where the Verilog truncates it


class CellEvaluator:
    """Translates cells into nodes of `graph`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.additions: list[Addition] = []
        # Whether an x or z became a primary input. A counterexample is then still valid, but a proof is not.
        self.has_undefined = False
        self._undefined_ids = count(-1, -1)
        self._handlers: dict[str, Callable[[YosysCell, Operands], Sequence[BitValue]]] = {
            **dict.fromkeys(BITWISE_TABLES, self._evaluate_bitwise),
            **dict.fromkeys(REDUCTIONS, self._evaluate_reduction),
            **dict.fromkeys(COMPARISONS, self._evaluate_comparison),
            **dict.fromkeys(["$eq", "$ne"], self._evaluate_equality),
            **dict.fromkeys(["$logic_and", "$logic_or"], self._evaluate_logical),
            **dict.fromkeys(["$add", "$sub"], self._evaluate_sum),
            **dict.fromkeys(["$not", "$pos"], self._evaluate_unary),
            **dict.fromkeys(["$mux", "$pmux"], self._evaluate_mux),
            "$shiftx": self._evaluate_part_select,
            "$mem_v2": self._evaluate_rom,
        }

    def supports_cell(self, cell: YosysCell) -> bool:
        if cell.type == "$mem_v2":
            is_asynchronous_rom = not any(map(cell.get_parameter, ["WR_PORTS", "RD_CLK_ENABLE", "OFFSET"]))
            return is_asynchronous_rom and cell.get_parameter("RD_PORTS") == 1
        return cell.type in self._handlers or cell.type == "$scopeinfo"

    def evaluate_cell(self, cell: YosysCell, operands: Operands) -> list[BitValue]:
        bits, width = self._handlers[cell.type](cell, operands), len(cell.outputs)
        return [*bits[:width], *[FALSE] * (width - len(bits))]

    def make_undefined(self) -> DeferredGate:
        return DeferredGate((next(self._undefined_ids),), BUFFER)

    def to_literal(self, bit: BitValue) -> int:
        if not isinstance(bit, DeferredGate):
            return bit
        self.has_undefined |= bit.inputs[0] < 0
        inputs = [2 * node_id if node_id > 0 else self.graph.make_input((self, node_id)) for node_id in bit.inputs]
        return self.graph.make_gate(bit.table, inputs)

    def _apply_table(self, table: int, *bits: BitValue) -> BitValue:
        operands, max_fanin = list(map(_to_deferred, bits)), max(MAX_FANIN, len(bits))
        while len(inputs := sorted({node_id for operand in operands for node_id in operand.inputs})) > max_fanin:
            widest = max(range(len(operands)), key=lambda index: len(operands[index].inputs))
            operands[widest] = _to_deferred(self.to_literal(operands[widest]))
        indexed = tuple((tuple(map(inputs.index, operand.inputs)), operand.table) for operand in operands)
        support, table = _compose_tables(table, indexed, len(inputs))
        if not support:
            return table
        if len(support) == 1 and inputs[support[0]] > 0:
            return 2 * inputs[support[0]] + (table == NOT)
        return DeferredGate(tuple(inputs[i] for i in support), table)

    def _reduce_bits(self, table: int, identity: BitValue, bits: Sequence[BitValue]) -> BitValue:
        return reduce(lambda result, bit: self._apply_table(table, result, bit), bits, identity)

    def _subtract_words(self, first: Word, second: Word, carry_in: int) -> list[int]:
        """Return `first + ~second + carry_in`, including the carry out."""
        terms = [*to_terms(first), *to_terms([bit ^ 1 for bit in second]), (TRUE, carry_in)]
        return resize_word(self.graph.make_sum(terms), len(first) + 1)

    def _evaluate_unary(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        (word,) = _extend_operands(cell, operands, len(cell.outputs))
        return [self._apply_table(NOT, bit) for bit in word] if cell.type == "$not" else word

    def _evaluate_bitwise(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        pairs = zip(*_extend_operands(cell, operands, len(cell.outputs)), strict=True)
        return [self._apply_table(BITWISE_TABLES[cell.type], *pair) for pair in pairs]

    def _evaluate_reduction(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        table, identity, final_table = REDUCTIONS[cell.type]
        return [self._apply_table(final_table, self._reduce_bits(table, identity, operands["A"]))]

    def _evaluate_logical(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        table = AND if cell.type == "$logic_and" else OR
        return [self._apply_table(table, *(self._reduce_bits(OR, FALSE, word) for word in operands.values()))]

    def _evaluate_equality(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        equal_bits = [self._apply_table(XNOR, *pair) for pair in zip(*_extend_operands(cell, operands), strict=True)]
        return [self._apply_table(BUFFER if cell.type == "$eq" else NOT, self._reduce_bits(AND, TRUE, equal_bits))]

    def _evaluate_comparison(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        extended = ([*map(self.to_literal, word)] for word in _extend_operands(cell, operands))
        words = dict(zip("AB", extended, strict=True))
        if cell.get_parameter("A_SIGNED") and cell.get_parameter("B_SIGNED"):
            words = {port: [*word[:-1], word[-1] ^ 1] for port, word in words.items()}
        ports, carry_in = COMPARISONS[cell.type]
        return self._subtract_words(words[ports[0]], words[ports[1]], carry_in)[-1:]

    def _evaluate_sum(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        first, second = ([*map(self.to_literal, word)] for word in _extend_operands(cell, operands, len(cell.outputs)))
        if cell.type == "$sub":
            return self._subtract_words(first, second, 1)
        total = self.graph.make_sum(to_terms(first) + to_terms(second))
        self.additions.append(Addition(first, second, total))
        return total

    def _evaluate_mux(self, _: YosysCell, operands: Operands) -> Sequence[BitValue]:
        """Return A, or the slice of B whose bit of S is set. The result is x if several bits of S are set."""
        word, width, apply = operands["A"], len(operands["A"]), self._apply_table
        any_selected: BitValue = FALSE
        conflict: BitValue = FALSE
        for index, select in enumerate(operands["S"]):
            branch = operands["B"][index * width : (index + 1) * width]
            word = [apply(MUX, select, *pair) for pair in zip(branch, word, strict=True)]
            conflict = apply(OR, conflict, apply(AND, any_selected, select))
            any_selected = apply(OR, any_selected, select)
        return word if conflict == FALSE else [apply(MUX, conflict, self.make_undefined(), bit) for bit in word]

    def _evaluate_part_select(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        address = operands["B"]
        if cell.get_parameter("B_SIGNED") and address[-1] != FALSE:
            raise UndecidedError("a bit-select index can be negative")
        return [self._select_entry(operands["A"][bit:], address) for bit in range(len(cell.outputs))]

    def _evaluate_rom(self, cell: YosysCell, operands: Operands) -> Sequence[BitValue]:
        contents = [int(bit) if bit in "01" else self.make_undefined() for bit in reversed(cell.parameters["INIT"])]
        width = cell.get_parameter("WIDTH")
        return [self._select_entry(contents[bit::width], operands["RD_ADDR"]) for bit in range(width)]

    def _select_entry(self, entries: Sequence[BitValue], address: Sequence[BitValue]) -> BitValue:
        while address and address[-1] == FALSE:
            address = address[:-1]
        if len(address) > MAX_ADDRESS_BITS:
            raise UndecidedError(f"a lookup table has more than {MAX_ADDRESS_BITS} address bits")
        if any(isinstance(bit, DeferredGate) and bit.inputs[0] < 0 for bit in address):
            address = list(map(self.to_literal, address))
        entry_count = 1 << len(address)
        level = [*entries[:entry_count], *(self.make_undefined() for _ in range(len(entries), entry_count))]
        if all(entry in (FALSE, TRUE) for entry in level):
            return self._apply_table(int("".join(map(str, reversed(level))), 2), *address)
        for bit in address:
            level = [self._apply_table(MUX, bit, *pair) for pair in zip(level[1::2], level[::2], strict=True)]
        return level[0]


def _extend_operands(cell: YosysCell, operands: Operands, width: int | None = None) -> list[list[BitValue]]:
    """Resize A, and B if present, to `width` or else the wider of them. They are sign-extended if all are signed."""
    is_signed = all(cell.get_parameter(f"{port}_SIGNED") for port in operands)
    width = width or max(map(len, operands.values()))
    words = [operands[port] for port in sorted(operands)]
    return [[*word[:width], *[word[-1] if is_signed else FALSE] * (width - len(word))] for word in words]


@lru_cache(1 << 16)
def _compose_tables(
    table: int, operands: tuple[tuple[tuple[int, ...], int], ...], input_count: int
) -> tuple[tuple[int, ...], int]:
    """Substitute `operands`, each (input indices, table), into `table`. Return the result's support and table."""
    mask, variables = make_mask(1 << input_count), make_input_tables(input_count)
    values = [evaluate_table(operand, [variables[i] for i in indices], mask) for indices, operand in operands]
    return reduce_support(evaluate_table(table, values, mask), input_count)


def _to_deferred(bit: BitValue) -> DeferredGate:
    if isinstance(bit, DeferredGate):
        return bit
    return DeferredGate((bit >> 1,), NOT if bit & 1 else BUFFER) if bit > TRUE else DeferredGate((), bit)
