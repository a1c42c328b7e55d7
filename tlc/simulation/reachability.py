"""Integer programs that find rows for the leaves that random rows miss."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from tlc.compiler.vectors.generator import VectorGenerator
from tlc.model.definition import Branch, Leaf, Tree
from tlc.model.features import Bit, HighBits, Term
from tlc.support.arrays import Floats, Ints

MAX_TOTAL_CONSTRAINTS = 200_000  # over all programs, which bounds the run time
MAX_SEARCH_NODES = 2_000
MILP_INFEASIBLE = 2  # a status of scipy.optimize.milp

type DecisionPath = list[tuple[int, bool]]  # units, and the output that each must have


@dataclass(frozen=True)
class Coverage:
    leaves: int
    reached: int
    unreachable: int  # proved infeasible; the remaining leaves were not decided within the limits


def cover_leaves(generator: VectorGenerator, pool: Ints) -> tuple[Ints, Coverage]:
    """Extends `pool` with a row for each leaf that it misses, where the solver finds one."""
    solver, matrix, trees = _PathSolver(generator), generator.build_term_matrix(pool), generator.model.trees
    rows, unreachable_count, budget = [pool], 0, MAX_TOTAL_CONSTRAINTS
    for tree in trees:
        parents = defaultdict(list)
        for index in tree.topological_order:
            if isinstance(node := tree.nodes[index], Branch):
                parents[node.true].append((index, (node.unit, True)))
                parents[node.false].append((index, (node.unit, False)))
        for leaf in sorted(tree.leaves.keys() - _find_reached_leaves(generator, tree, matrix)):
            all_infeasible = True
            stack: list[tuple[int, DecisionPath]] = [(leaf, [])]
            while stack and budget > 0:
                index, path = stack.pop()
                budget -= 1
                stack += [(parent, [*path, decision]) for parent, decision in parents[index]]
                if index == 0:
                    codes, is_infeasible = solver.solve_path(path)
                    all_infeasible &= is_infeasible
                    if codes is not None:
                        rows.append(codes[None])
                        break
            unreachable_count += all_infeasible and not stack
    matrix = generator.build_term_matrix(pool := np.vstack(rows))
    reached_count = sum(len(_find_reached_leaves(generator, tree, matrix)) for tree in trees)
    return pool, Coverage(sum(len(tree.leaves) for tree in trees), reached_count, unreachable_count)


def _find_reached_leaves(generator: VectorGenerator, tree: Tree, matrix: Floats) -> set[int]:
    visits = generator.ranked_evaluator.walk_tree(tree, matrix)
    return {index for index, _ in visits if isinstance(tree.nodes[index], Leaf)}


class _PathSolver:
    """Has one integer variable per term. A feature takes either a value or one of its indicator terms."""

    def __init__(self, generator: VectorGenerator) -> None:
        self.generator, terms = generator, generator.ranked_evaluator.terms
        self.terms = list(dict.fromkeys([*terms, *(Term(term.feature) for term in terms if term.shift)]))
        self.upper_bounds = np.ones(len(self.terms))
        self.feature_columns: dict[int, list[int]] = defaultdict(list)
        for column, term in enumerate(self.terms):
            self.feature_columns[term.feature].append(column)
            if term.shift is not None:
                self.upper_bounds[column] = generator.max_codes[term.feature] >> term.shift
        self.constraints: list[tuple[Floats, float, float]] = []
        for feature, columns in self.feature_columns.items():
            if generator.is_number[feature]:
                self._constrain_number(feature, {self.terms[column].part: column for column in columns})
            else:
                self._add_constraint(dict.fromkeys(columns, 1), self._find_unweighted_code(feature) is None, 1)

    def _add_constraint(self, coefficients: dict[int, float], lower_bound: float, upper_bound: float) -> None:
        row = np.zeros(len(self.terms))
        row[list(coefficients)] = list(coefficients.values())
        self.constraints.append((row, lower_bound, upper_bound))

    def _constrain_number(self, feature: int, part_columns: dict) -> None:
        """The value lies within the feature's codes, or is 0 if it is missing."""
        if "value" in part_columns:
            minimum, maximum = self.generator.min_codes[feature], self.generator.max_codes[feature]
            for limit, bounds in ((minimum, (minimum, np.inf)), (maximum, (-np.inf, maximum))):
                missing_term = {part_columns["missing"]: limit} if "missing" in part_columns else {}
                self._add_constraint({part_columns["value"]: 1} | missing_term, *bounds)
        for part, column in part_columns.items():
            if isinstance(part, HighBits):
                self._add_constraint({part_columns["value"]: 1, column: -(2**part.shift)}, 0, 2**part.shift - 1)

    def _get_indicator_code(self, term: Term) -> int:
        if isinstance(term.part, int):
            return term.part
        return self.generator.ranked_layout.fields[term.feature].missing_code or 0

    def _find_unweighted_code(self, feature: int) -> int | None:
        """A category that has no weight in any unit."""
        field = self.generator.ranked_layout.fields[feature]
        weighted_codes = {self._get_indicator_code(self.terms[column]) for column in self.feature_columns[feature]}
        return min({*range(field.max_code + 1), *field.special_codes} - weighted_codes, default=None)

    def solve_path(self, path: DecisionPath) -> tuple[Ints | None, bool]:
        """Returns codes that follow `path`, or None, and whether the path was proved infeasible."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        if not self.terms:
            return None, True
        constraints = list(self.constraints)
        for unit, is_active in path:
            comparator, row = self.generator.ranked_evaluator.comparators[unit], np.zeros(len(self.terms))
            row[comparator.columns] = comparator.weights
            constraints.append((row, 1 - comparator.bias, np.inf) if is_active else (row, -np.inf, -comparator.bias))
        solution = milp(
            np.zeros(len(self.terms)),
            integrality=1,
            bounds=Bounds(0, self.upper_bounds),
            constraints=LinearConstraint(*map(np.array, zip(*constraints, strict=True))),
            options={"node_limit": MAX_SEARCH_NODES},
        )
        if solution.x is None:
            return None, solution.status == MILP_INFEASIBLE
        codes = self.generator.min_codes.copy()
        for feature in self.feature_columns:
            if not self.generator.is_number[feature]:
                codes[feature] = self._find_unweighted_code(feature) or 0
        for term, value in zip(self.terms, np.round(solution.x).tolist(), strict=True):
            if value and not isinstance(term.part, Bit | HighBits):
                codes[term.feature] = value if term.part == "value" else self._get_indicator_code(term)
        return codes, False
