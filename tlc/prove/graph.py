"""A structurally hashed, bit-level logic graph that holds both the design and its specification.

As in an AIG, a literal is `2 * node_id`, plus 1 if inverted. Nodes are immutable and in topological order. Each has a
signature: its values on the simulation patterns. Signatures suggest candidate equivalences and never prove one.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from random import Random
from typing import NamedTuple

from tlc.prove.truth_tables import MUX, XOR, evaluate_table, make_input_tables, make_mask, reduce_support

FALSE, TRUE = 0, 1
PATTERN_COUNT = 4096
MAX_FANIN = 6

Word = Sequence[int]  # literals, LSB first
Terms = Sequence[tuple[int, int]]  # the integer sum(weight * literal), as (literal, weight) pairs
Assignment = dict[int, int]  # 0 or 1, by node ID


class PrimaryInput(NamedTuple):
    name: Hashable
    inputs: tuple[int, ...] = ()


class GateNode(NamedTuple):
    """A truth table over nodes. Bit 0 of `table` is 0, and the output depends on every input."""

    inputs: tuple[int, ...]
    table: int


class SumNode(NamedTuple):
    """The sum of `terms`, whose weights are positive. Its bits are `width` nodes from `lsb_id`; it cannot overflow."""

    terms: tuple[tuple[int, int], ...]
    lsb_id: int
    width: int

    @property
    def bit_ids(self) -> range:
        return range(self.lsb_id, self.lsb_id + self.width)

    @property
    def word(self) -> list[int]:
        return [2 * node_id for node_id in self.bit_ids]

    @property
    def inputs(self) -> list[int]:
        return [literal >> 1 for literal, _ in self.terms]

    def bit_blast(self, convert: Callable[[int], int], add_bits: Callable[[int, int, int], tuple[int, int]]) -> Word:
        """Expand into full adders. `convert` maps a literal to an operand of `add_bits`, which gives (sum, carry)."""
        columns: list[deque[int]] = [deque() for _ in range(self.width + 1)]
        for literal, weight in self.terms:
            for position in range(weight.bit_length()):
                if weight >> position & 1:
                    columns[position].append(convert(literal))
        for position, column in enumerate(columns[:-1]):
            while len(column) > 1:
                total, carry = add_bits(
                    column.popleft(), column.popleft(), column.popleft() if column else convert(FALSE)
                )
                column.append(total)
                columns[position + 1].append(carry)
        return [column[0] if column else convert(FALSE) for column in columns[:-1]]


class NodeValues(dict[int, int]):
    """Bit-parallel simulation values by node ID, with one bit per pattern."""

    def __init__(self, pattern_count: int) -> None:
        super().__init__({0: 0})
        self.mask = make_mask(pattern_count)

    def get_literal(self, literal: int) -> int:
        return self[literal >> 1] ^ self.mask if literal & 1 else self[literal >> 1]

    def evaluate_node(self, node_id: int, node: GateNode | SumNode) -> None:
        if isinstance(node, GateNode):
            self[node_id] = evaluate_table(node.table, [self[source] for source in node.inputs], self.mask)
        elif node_id not in self:
            self.update(zip(node.bit_ids, node.bit_blast(self.get_literal, _add_bits), strict=True))


class Graph:
    """Each `make_*` method returns a literal or a word, and reuses existing nodes."""

    def __init__(self) -> None:
        self.nodes: list[PrimaryInput | GateNode | SumNode] = [PrimaryInput("false")]
        self.signatures = NodeValues(PATTERN_COUNT)
        self.ids_with_fanout: set[int] = set()
        self.random = Random(0)
        self._node_ids: dict[Hashable, int] = {}

    @property
    def primary_inputs(self) -> dict[int, Hashable]:
        """The name of each primary input, by node ID."""
        return {node_id: node.name for node_id, node in enumerate(self.nodes) if isinstance(node, PrimaryInput)}

    def make_input(self, name: Hashable, signature: int | None = None) -> int:
        if (node_id := self._node_ids.setdefault(("input", name), len(self.nodes))) == len(self.nodes):
            self.nodes.append(PrimaryInput(name))
            self.signatures[node_id] = self.random.getrandbits(PATTERN_COUNT) if signature is None else signature
        return 2 * node_id

    def make_gate(self, table: int, operands: Word) -> int:
        inputs = sorted({literal >> 1 for literal in operands} - {0})
        values = NodeValues(1 << len(inputs))
        values.update(zip(inputs, make_input_tables(len(inputs)), strict=True))
        table = evaluate_table(table, list(map(values.get_literal, operands)), values.mask)
        support, table = reduce_support(table, len(inputs))
        inverted = table & 1
        if len(support) < 2:
            return (2 * inputs[support[0]] if support else FALSE) + inverted
        gate = GateNode(tuple(inputs[i] for i in support), table ^ make_mask(1 << len(support)) * inverted)
        return 2 * self._insert_node(gate, gate, 1) + inverted

    def make_and(self, literals: Iterable[int]) -> int:
        level = [literal for literal in dict.fromkeys(literals) if literal != TRUE]
        while len(level) > 1:
            groups = [level[start : start + MAX_FANIN] for start in range(0, len(level), MAX_FANIN)]
            level = [self.make_gate(1 << make_mask(len(group)), group) for group in groups]
        return level[0] if level else TRUE

    def make_or(self, literals: Iterable[int]) -> int:
        return self.make_and(literal ^ 1 for literal in literals) ^ 1

    def make_miter(self, first: Word, second: Word) -> int:
        """1 where two unsigned words differ."""
        return self.make_or(self.make_gate(XOR, pair) for pair in _zip_words(first, second))

    def make_mux(self, select: int, if_one: Word, if_zero: Word) -> list[int]:
        return [self.make_gate(MUX, [select, *pair]) for pair in _zip_words(if_one, if_zero)]

    def make_sum(self, terms: Terms) -> list[int]:
        """The value of `terms` as a word. It must be non-negative for every combination of its literals."""
        weights, constant = normalise_terms(terms)
        assert constant >= 0
        low_bits = []
        # A column with one literal needs no adder: if the constant's bit is 1, the literal is its own carry.
        while (weights or constant) and len(column := [bit for bit, weight in weights.items() if weight & 1]) < 2:
            low_bits.append((column[0] if column else FALSE) ^ constant & 1)
            weights = {bit: half for bit, weight in weights.items() if (half := weight + (constant & 1) >> 1)}
            constant >>= 1
        if not weights:
            return low_bits
        key = (*weights.items(), *[(TRUE, constant)] * bool(constant))
        width = (sum(weights.values()) + constant).bit_length()
        lsb_id = self._insert_node(key, SumNode(key, len(self.nodes), width), width)
        return low_bits + [2 * (lsb_id + position) for position in range(width)]

    def make_non_negative(self, terms: Terms) -> int:
        """1 where `terms >= 0`: the MSB of the sum of `terms` and a power of two."""
        weights, constant = normalise_terms(terms)
        if constant >= 0 or sum(weights.values()) + constant < 0:
            return int(constant >= 0)
        divisor = math.gcd(*weights.values())
        reduced = [(literal, weight // divisor) for literal, weight in weights.items()]
        constant //= divisor
        msb = max(-constant - 1, sum(weight for _, weight in reduced) + constant).bit_length()
        return self.make_sum([*reduced, (TRUE, constant + (1 << msb))])[msb]

    def make_at_least(self, word: Word, constant: int) -> int:
        return self.make_non_negative([*to_terms(word), (TRUE, -constant)])

    def make_equal_to(self, word: Word, constant: int) -> int:
        return self.make_gate(1 << constant, word)

    def find_cone(self, literals: Iterable[int], is_leaf: Callable[[int], bool] = lambda _: False) -> list[int]:
        """Return the node IDs in the transitive fan-in of `literals`, in topological order, down to the leaves."""
        stack = [literal >> 1 for literal in literals]
        visited, expanded = set(stack), set()
        while stack:
            node = self.nodes[node_id := stack.pop()]
            if isinstance(node, PrimaryInput) or is_leaf(node_id):
                continue
            if (key := node.lsb_id if isinstance(node, SumNode) else node_id) not in expanded:
                expanded.add(key)
                stack += [source for source in node.inputs if source not in visited]
                visited.update(node.inputs)
        return sorted(visited - {0})

    def simulate_cone(self, literals: Word, input_values: Mapping[int, int], pattern_count: int) -> NodeValues:
        """Evaluate the cone of `literals`. A primary input that is absent from `input_values` is 0."""
        values = NodeValues(pattern_count)
        for node_id in self.find_cone(literals):
            if isinstance(node := self.nodes[node_id], PrimaryInput):
                values[node_id] = input_values.get(node_id, 0)
            else:
                values.evaluate_node(node_id, node)
        return values

    def _insert_node(self, key: Hashable, node: GateNode | SumNode, width: int) -> int:
        if (node_id := self._node_ids.setdefault(key, len(self.nodes))) == len(self.nodes):
            self.nodes += [node] * width
            self.ids_with_fanout.update(node.inputs)
            self.signatures.evaluate_node(node_id, node)
        return node_id


def to_terms(word: Word, scale: int = 1) -> list[tuple[int, int]]:
    """Return `scale` times the unsigned value of `word`."""
    return [(literal, scale << position) for position, literal in enumerate(word)]


def scale_terms(terms: Terms, scale: int) -> list[tuple[int, int]]:
    return [(literal, scale * weight) for literal, weight in terms]


def normalise_terms(terms: Terms) -> tuple[dict[int, int], int]:
    """Rewrite `terms` as positive weights by literal, with one literal per node, and a constant."""
    node_weights: dict[int, int] = {}
    constant = 0
    for literal, weight in terms:
        constant += weight * (literal & 1)
        node_weights[literal >> 1] = node_weights.get(literal >> 1, 0) + (-weight if literal & 1 else weight)
    node_weights.pop(0, None)
    weights = {2 * node_id + (weight < 0): abs(weight) for node_id, weight in sorted(node_weights.items()) if weight}
    return weights, constant + sum(weight for weight in node_weights.values() if weight < 0)


def make_constant_word(value: int) -> list[int]:
    return [value >> position & 1 for position in range(value.bit_length())]


def resize_word(word: Word, width: int) -> list[int]:
    """Truncate or zero-extend `word`."""
    return [*word[:width], *[FALSE] * (width - len(word))]


def strip_leading_zeros(word: Word) -> tuple[int, ...]:
    width = len(word)
    while width and word[width - 1] == FALSE:
        width -= 1
    return tuple(word[:width])


def _zip_words(first: Word, second: Word) -> Iterable[tuple[int, int]]:
    width = max(len(first), len(second))
    return zip(resize_word(first, width), resize_word(second, width), strict=True)


def _add_bits(a: int, b: int, c: int) -> tuple[int, int]:
    half_sum = a ^ b
    return half_sum ^ c, a & b | half_sum & c
