"""Checks a safety property of an unrolled design: by simulation, then SAT, then integer programming."""

import time
from dataclasses import dataclass

from tlc.prove.errors import CounterexampleError, UndecidedError
from tlc.prove.graph import FALSE, PATTERN_COUNT, Assignment, Word
from tlc.prove.matching import Matcher
from tlc.prove.sat import CONFLICTS_PER_CALL, CutPoints, SatQuery, SatResult
from tlc.prove.unrolling import InitialStateBit, Unrolling, decode_word

MILP_TIME_FRACTION = 0.6  # of the time until the deadline


@dataclass(frozen=True)
class Property:
    """The assertion that the literal `violation` is never 1."""

    message: str  # describes the violation
    unrolling: Unrolling
    violation: int
    input_bus: Word | None = None  # for a datapath property, the input row
    matcher: Matcher | None = None

    def check(self, deadline: float) -> bool:
        """Return True if the property is proved, and False if a violation depends on the initial state.

        Raises `CounterexampleError` if the inputs alone cause a violation.
        """
        if (assignment := self.find_counterexample(deadline)) is None:
            return True
        graph = self.unrolling.graph
        all_ones = graph.signatures.mask
        values = {
            node_id: graph.signatures[node_id]
            if isinstance(name, InitialStateBit)
            else all_ones * assignment.get(node_id, 0)
            for node_id, name in graph.primary_inputs.items()
        }
        if graph.simulate_cone([self.violation], values, PATTERN_COUNT).get_literal(self.violation) != all_ones:
            return False
        input_bus = None if self.input_bus is None else decode_word(self.input_bus, assignment)
        raise CounterexampleError(self.message, self.unrolling.extract_trace(assignment), input_bus)

    def find_counterexample(self, deadline: float) -> Assignment | None:
        """Return values of primary inputs that violate the property, or None if it is proved."""
        assignment = None if self.violation == FALSE else self._satisfy_violation(deadline)
        if assignment is None and self.unrolling.evaluator.has_undefined:
            raise UndecidedError("a signal can be x or z")
        return assignment

    def _satisfy_violation(self, deadline: float) -> Assignment | None:
        graph, goal, matcher = self.unrolling.graph, self.violation, self.matcher
        if patterns := graph.signatures.get_literal(goal):
            pattern_index = patterns.bit_length() - 1
            return {node_id: graph.signatures[node_id] >> pattern_index & 1 for node_id in graph.primary_inputs}
        query = (
            SatQuery(graph, goal, matcher.cut_points, matcher.lemmas) if matcher else SatQuery(graph, goal, CutPoints())
        )
        result = query.solve_abstraction(CONFLICTS_PER_CALL, deadline)
        if matcher and result is SatResult.SAT:
            result = query.solve_with_refinement(CONFLICTS_PER_CALL)
            if result is SatResult.UNKNOWN:
                from tlc.prove.milp_search import search_assignment  # SciPy is slow to import

                now = time.monotonic()
                search_deadline = now + MILP_TIME_FRACTION * (deadline - now)
                if (assignment := search_assignment(matcher.rewriter, goal, search_deadline)) is not None:
                    return assignment
                result = query.solve_with_refinement(CONFLICTS_PER_CALL, deadline)
        if result is SatResult.UNKNOWN:
            raise UndecidedError("timeout; increase `max_seconds`")
        return query.get_assignment() if result is SatResult.SAT else None
