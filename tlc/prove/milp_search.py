"""Counterexample search for goals whose sums are too wide for SAT.

SAT assigns the comparisons, and an integer program finds input bits that satisfy them. The program uses floating point,
so infeasibility proves nothing, and each solution is verified by simulation.
"""

import time

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from tlc.prove.graph import TRUE, Assignment, GateNode, Graph, PrimaryInput, SumNode, Terms, to_terms
from tlc.prove.linear_forms import WEIGHT_SCALE
from tlc.prove.rewriting import Rewriter
from tlc.prove.sat import CONFLICTS_PER_CALL, CutPoints, SatQuery, SatResult, iter_gate_clauses
from tlc.prove.truth_tables import compute_cover

MILP_TIMEOUT_SECONDS = 5


def search_assignment(rewriter: Rewriter, goal: int, deadline: float) -> Assignment | None:
    """Return values of primary inputs for which `goal` is 1. None is inconclusive."""
    graph = rewriter.graph
    query = SatQuery(graph, goal, CutPoints(i for i, node in enumerate(graph.nodes) if isinstance(node, SumNode)))
    while time.monotonic() < deadline and query.solve_abstraction(CONFLICTS_PER_CALL, deadline) is SatResult.SAT:
        implicant = _find_implicant(graph, goal, query.get_assignment())
        # Constraints are added lazily, so an infeasible set is small and gives a strong blocking clause.
        program = _IntegerProgram(rewriter)
        candidate: Assignment | None = {}
        required: list[int] = []
        while candidate is not None and time.monotonic() < deadline:
            values = graph.simulate_cone([goal], candidate, 1)
            if values.get_literal(goal):
                return candidate
            violated = [literal for literal in implicant if not values.get_literal(literal)]
            if not set(violated).isdisjoint(required):
                break
            # Unmatched comparisons come first, since they are the likely location of the error.
            required.append(min(violated, key=lambda literal: (literal >> 1 in rewriter.leaf_ids, literal)))
            program.require_literal(required[-1])
            candidate = program.solve(min(MILP_TIMEOUT_SECONDS, deadline - time.monotonic()))
        query.add_blocking_clause(required)
    return None


def _find_implicant(graph: Graph, goal: int, assignment: Assignment) -> list[int]:
    """Return literals of sums and primary inputs that are 1 under `assignment` and together imply `goal`."""
    stack, visited, implicant = [goal >> 1], {goal >> 1}, []
    while stack:
        node = graph.nodes[node_id := stack.pop()]
        if not isinstance(node, GateNode):
            implicant.append(2 * node_id + 1 - assignment[node_id])
            continue
        cubes = compute_cover(node.table, len(node.inputs), assignment[node_id])
        satisfied = (cube for cube in cubes if all(assignment[node.inputs[i]] == value for i, value in cube))
        unvisited = min(({node.inputs[i] for i, _ in cube} - visited for cube in satisfied), key=len)
        stack += unvisited
        visited |= unvisited
    return implicant


class _IntegerProgram:
    """A feasibility problem with one binary variable per node."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter, self._graph = rewriter, rewriter.graph
        self._columns: dict[int, int] = {}  # by node ID
        self._entries: list[tuple[float, int, int]] = []  # (coefficient, row, column)
        self._row_bounds: list[tuple[float, float]] = []
        self._unencoded_ids: list[int] = []
        self._encoded_sums: set[SumNode] = set()

    def require_literal(self, literal: int) -> None:
        if (inequality := self._rewriter.extract_inequality(literal)) is None:
            self._add_constraint([(literal, WEIGHT_SCALE)], 1, 1)
        else:
            self._add_constraint(self._rewriter.rewrite_terms(inequality).to_terms(self._graph), 0, np.inf)
        while self._unencoded_ids:
            self._encode_node(self._unencoded_ids.pop())

    def solve(self, timeout: float) -> Assignment | None:
        if not self._columns:
            return None
        coefficients, *coordinates = zip(*self._entries, strict=True)
        matrix = coo_array((coefficients, coordinates), shape=(len(self._row_bounds), len(self._columns)))
        solution = milp(
            np.zeros(len(self._columns)),
            integrality=1,
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(matrix, *np.transpose(self._row_bounds)),
            options={"time_limit": max(timeout, 0.01)},
        ).x
        if solution is None:
            return None
        input_ids = (node_id for node_id in self._columns if isinstance(self._graph.nodes[node_id], PrimaryInput))
        return {node_id: round(solution[self._columns[node_id]]) for node_id in input_ids}

    def _encode_node(self, node_id: int) -> None:
        node = self._graph.nodes[node_id]
        if isinstance(node, GateNode):
            for clause in iter_gate_clauses(node_id, node):
                self._add_constraint([(literal, WEIGHT_SCALE) for literal in clause], 1, np.inf)
        elif isinstance(node, SumNode) and node not in self._encoded_sums:
            self._encoded_sums.add(node)
            operands = self._rewriter.rewrite_terms(node.terms).to_terms(self._graph)
            self._add_constraint([*operands, *to_terms(node.word, -WEIGHT_SCALE)], 0, 0)

    def _add_constraint(self, terms: Terms, low: float, high: float) -> None:
        """Require `low <= terms / WEIGHT_SCALE <= high`."""
        constant = sum(weight for literal, weight in terms if literal & 1) / WEIGHT_SCALE
        for literal, weight in terms:
            if literal > TRUE:
                if (node_id := literal >> 1) not in self._columns:
                    self._columns[node_id] = len(self._columns)
                    self._unencoded_ids.append(node_id)
                coefficient = (-weight if literal & 1 else weight) / WEIGHT_SCALE
                self._entries.append((coefficient, len(self._row_bounds), self._columns[node_id]))
        self._row_bounds.append((low - constant, high - constant))
