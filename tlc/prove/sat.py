"""Satisfiability queries on the graph, solved by CaDiCaL."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum, auto
from itertools import count, pairwise, product

import pysolvers
from pysat.solvers import Cadical195

from tlc.prove.graph import TRUE, Assignment, GateNode, Graph, PrimaryInput, Terms, Word, normalise_terms, scale_terms
from tlc.prove.truth_tables import compute_cover

CONFLICTS_PER_CALL = 10_000  # the deadline is checked between solver calls


class SatResult(Enum):
    UNSAT = auto()
    SAT = auto()
    UNKNOWN = auto()


class CutPoints(set[int]):
    """IDs of nodes that a query abstracts as free variables. Comparisons of one sum keep their implications."""

    def __init__(self, node_ids: Iterable[int] = ()) -> None:
        super().__init__(node_ids)
        self._comparisons: dict[int, list[tuple[Hashable, int, int]]] = defaultdict(list)

    def add_comparison(self, literal: int, terms: Terms) -> None:
        """Record that `literal` is 1 exactly where `terms >= 0`, which the caller has proved."""
        if literal > TRUE:
            weights, constant = normalise_terms(terms)
            if min(weights, default=0) & 1:  # canonical polarity: the first literal is not inverted
                literal, (weights, constant) = literal ^ 1, normalise_terms([*scale_terms(terms, -1), (TRUE, -1)])
            divisor = math.gcd(*weights.values()) or 1
            sum_key = tuple((bit, weight // divisor) for bit, weight in weights.items())
            self._comparisons[literal >> 1].append((sum_key, constant // divisor, literal))

    def iter_implications(self, node_ids: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Yield (antecedent, consequent) literals among the comparisons in `node_ids`."""
        chains: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        for node_id in node_ids:
            for sum_key, constant, literal in self._comparisons.get(node_id, ()):
                chains[sum_key].append((constant, literal))
        for chain in chains.values():
            yield from pairwise(literal for _, literal in sorted(chain))


class SatQuery:
    """Whether `goal` and all `lemmas` can be 1 together.

    The `cut_points` start as free variables. This over-approximates the graph, so UNSAT is always sound.
    """

    def __init__(self, graph: Graph, goal: int, cut_points: CutPoints, lemmas: Word = ()) -> None:
        self._graph, self._cut_points = graph, cut_points
        self._solver = Cadical195()
        self._frontier: list[int] = []  # the cut points that are still free
        self._variable_counter = count(2)
        self._variables = {0: -1}
        self._encoded_ids = {0}
        self._solver.add_clause([1])
        self._encode_cones([goal, *lemmas])
        for literal in (goal, *lemmas):
            self._solver.add_clause([self._to_dimacs(literal)])
        for antecedent, consequent in cut_points.iter_implications(self._frontier):
            self.add_blocking_clause([antecedent, consequent ^ 1])

    def solve_abstraction(self, max_conflicts: int, deadline: float = 0) -> SatResult:
        """Solve for `max_conflicts`, then until `deadline`. SAT may be spurious while cut points are free."""
        while True:
            self._solver.conf_budget(max_conflicts)
            try:
                is_satisfiable = self._solver.solve_limited()
            except pysolvers.error as error:  # PySAT reports Ctrl-C as this error
                raise KeyboardInterrupt from error
            if is_satisfiable is not None:
                return SatResult.SAT if is_satisfiable else SatResult.UNSAT
            if time.monotonic() >= deadline:
                return SatResult.UNKNOWN
            max_conflicts = CONFLICTS_PER_CALL

    def solve_with_refinement(self, max_conflicts: int, deadline: float = 0) -> SatResult:
        """Encode another layer of cut points after each SAT result, so that a final SAT is not spurious."""
        while (result := self.solve_abstraction(max_conflicts, deadline)) is SatResult.SAT and self._frontier:
            layer, self._frontier = self._frontier, []
            for node_id in layer:
                self._encode_node(node_id)
            self._encode_cones(2 * source for node_id in layer for source in self._graph.nodes[node_id].inputs)
        return result

    def get_assignment(self) -> Assignment:
        """Return the model of the last SAT result."""
        model = set(self._solver.get_model())
        return {node_id: int(variable in model) for node_id, variable in self._variables.items()}

    def add_blocking_clause(self, literals: Word) -> None:
        """Exclude the assignments in which all `literals` are 1."""
        self._solver.add_clause([-self._to_dimacs(literal) for literal in literals])

    def _to_dimacs(self, literal: int) -> int:
        if literal >> 1 not in self._variables:
            self._variables[literal >> 1] = next(self._variable_counter)
        return -self._variables[literal >> 1] if literal & 1 else self._variables[literal >> 1]

    def _encode_cones(self, literals: Iterable[int]) -> None:
        stack, frontier = [literal >> 1 for literal in literals], set(self._frontier)
        while stack:
            node = self._graph.nodes[node_id := stack.pop()]
            if node_id in self._encoded_ids or isinstance(node, PrimaryInput):
                continue
            if node_id in self._cut_points:
                frontier.add(node_id)
            else:
                self._encode_node(node_id)
                stack += node.inputs
        self._frontier = sorted(frontier - self._encoded_ids)

    def _encode_node(self, node_id: int) -> None:
        node, add_clause = self._graph.nodes[node_id], self._solver.add_clause
        if node_id in self._encoded_ids or isinstance(node, PrimaryInput):
            return
        if isinstance(node, GateNode):
            self._encoded_ids.add(node_id)
            for clause in iter_gate_clauses(node_id, node):
                add_clause(list(map(self._to_dimacs, clause)))
            return
        self._encoded_ids.update(node.bit_ids)
        for literal, variable in zip(node.word, node.bit_blast(self._to_dimacs, self._encode_full_adder), strict=True):
            add_clause([-self._to_dimacs(literal), variable])
            add_clause([self._to_dimacs(literal), -variable])

    def _encode_full_adder(self, a: int, b: int, c: int) -> tuple[int, int]:
        total, carry = next(self._variable_counter), next(self._variable_counter)
        for x, y, z in product((1, -1), repeat=3):
            self._solver.add_clause([-x * a, -y * b, -z * c, x * y * z * total])
        for sign, (first, second) in product((1, -1), ((a, b), (a, c), (b, c))):
            self._solver.add_clause([-sign * first, -sign * second, sign * carry])
        return total, carry


def iter_gate_clauses(node_id: int, gate: GateNode) -> Iterator[list[int]]:
    """Yield the Tseitin encoding of `gate`, as clauses of graph literals."""
    for output in (1, 0):
        for cube in compute_cover(gate.table, len(gate.inputs), output):
            yield [2 * node_id + 1 - output, *(2 * gate.inputs[index] + value for index, value in cube)]
