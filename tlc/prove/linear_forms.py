"""Linear forms over graph nodes, and bounds on their values."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from tlc.prove.graph import TRUE, GateNode, Graph, SumNode, Terms
from tlc.prove.truth_tables import evaluate_table, make_input_tables, make_mask, make_parity_table, unpack_bits

WEIGHT_SCALE = 1 << 192  # weights are fixed-point, since each Walsh expansion divides them by a power of two
CONSTANT_KEY = ()
MAX_GROUP_INPUTS = 8

FormKey = int | tuple[int, ...]  # a node ID, the parity of several nodes, or CONSTANT_KEY
Interval = tuple[int, int]  # inclusive
WeightedGates = list[tuple[GateNode, int]]


class LinearForm(dict[FormKey, int]):
    """The sum of `weight / WEIGHT_SCALE` times the value of each key, which is 0 or 1."""

    @classmethod
    def from_terms(cls, terms: Terms) -> LinearForm:
        form = cls()
        form.add_terms(terms, WEIGHT_SCALE)
        return form

    def add_weight(self, key: FormKey, weight: int) -> None:
        if total := self.get(key, 0) + weight:
            self[key] = total
        else:
            self.pop(key, None)

    def add_terms(self, terms: Iterable[tuple[int, int]], scale: int) -> None:
        for literal, weight in terms:
            if literal & 1:
                self.add_weight(CONSTANT_KEY, scale * weight)
            if literal > TRUE:
                self.add_weight(literal >> 1, -scale * weight if literal & 1 else scale * weight)

    def to_terms(self, graph: Graph) -> Terms:
        """Return the form times `WEIGHT_SCALE`. Each parity becomes a gate of `graph`."""
        return [(_to_literal(graph, key), weight) for key, weight in self.items()]


def compute_bounds(graph: Graph, form: LinearForm, get_sum_bounds: Callable[[int], Interval]) -> Interval:
    """Bound `form` times `WEIGHT_SCALE`, by partitioning it into groups and adding their exact bounds.

    `get_sum_bounds` takes the `lsb_id` of a sum node.
    """
    sum_weights: dict[int, dict[int, int]] = defaultdict(dict)
    gates: WeightedGates = []
    input_weights: dict[int, int] = {}
    for key, weight in form.items():
        if isinstance(key, tuple):
            gates += [(GateNode(key, make_parity_table(len(key))), weight)] * bool(key)
        elif isinstance(node := graph.nodes[key], SumNode):
            sum_weights[node.lsb_id][key - node.lsb_id] = weight
        elif isinstance(node, GateNode):
            gates.append((node, weight))
        else:
            input_weights[key] = weight
    intervals = [(form.get(CONSTANT_KEY, 0),) * 2]
    for lsb_id, weights in sum_weights.items():
        bounds, negated = get_sum_bounds(lsb_id), {position: -weight for position, weight in weights.items()}
        intervals.append((-_maximise_bit_weights(negated, bounds), _maximise_bit_weights(weights, bounds)))
    intervals += [_compute_group_bounds(sorted(inputs), group, input_weights) for inputs, group in _group_gates(gates)]
    intervals += [(min(weight, 0), max(weight, 0)) for weight in input_weights.values()]
    return sum(low for low, _ in intervals), sum(high for _, high in intervals)


def _to_literal(graph: Graph, key: FormKey) -> int:
    if isinstance(key, int):
        return 2 * key
    return graph.make_gate(make_parity_table(len(key)), [2 * node_id for node_id in key]) if key else TRUE


def _maximise_bit_weights(weights: dict[int, int], bounds: Interval) -> int:
    """Return the maximum of `sum(weights[i] * bit i)` over the integers within `bounds`."""
    low, high = bounds
    varying_width = (low ^ high).bit_length()
    # Maxima over the bits so far: unconstrained, at least those of `low`, and at most those of `high`.
    unconstrained = above_low = below_high = 0
    for position in range(varying_width - 1):
        weight = weights.get(position, 0)
        above_low = above_low + weight if low >> position & 1 else max(above_low, unconstrained + weight)
        below_high = max(below_high + weight, unconstrained) if high >> position & 1 else below_high
        unconstrained += max(weight, 0)
    fixed = sum(weight for position, weight in weights.items() if position >= varying_width and low >> position & 1)
    return fixed + (max(above_low, below_high + weights.get(varying_width - 1, 0)) if varying_width else 0)


def _group_gates(gates: WeightedGates) -> list[tuple[set[int], WeightedGates]]:
    """Group gates that share inputs, such as the output bits of one ROM. Return each group's inputs and gates."""
    groups: list[tuple[set[int], WeightedGates]] = []
    groups_by_input: dict[int, set[int]] = defaultdict(set)
    for gate, weight in sorted(gates, key=lambda pair: -len(pair[0].inputs)):
        overlapping = sorted({index for node_id in gate.inputs for index in groups_by_input[node_id]})
        growth = {index: len(set(gate.inputs) - groups[index][0]) for index in overlapping}
        feasible = [i for i, added in growth.items() if not added or len(groups[i][0]) + added <= MAX_GROUP_INPUTS]
        index = min(feasible, key=growth.__getitem__, default=len(groups))
        if index == len(groups):
            groups.append((set(), []))
        groups[index][0].update(gate.inputs)
        groups[index][1].append((gate, weight))
        for node_id in gate.inputs:
            groups_by_input[node_id].add(index)
    return groups


def _compute_group_bounds(inputs: list[int], gates: WeightedGates, input_weights: dict[int, int]) -> Interval:
    """Bound `gates` by enumerating `inputs`, whose own weights are included and removed from `input_weights`."""
    if len(gates) == 1 and input_weights.keys().isdisjoint(inputs):
        return min(gates[0][1], 0), max(gates[0][1], 0)
    entry_count, variables = 1 << len(inputs), dict(zip(inputs, make_input_tables(len(inputs)), strict=True))
    mask = make_mask(entry_count)
    tables = [(evaluate_table(gate.table, [variables[i] for i in gate.inputs], mask), weight) for gate, weight in gates]
    tables += [(variables[node_id], input_weights.pop(node_id)) for node_id in inputs if node_id in input_weights]
    totals = np.zeros(entry_count, dtype=object)
    for table, weight in tables:
        totals[unpack_bits(table, entry_count) > 0] += weight
    return totals.min(), totals.max()
