"""Proves properties of sums by backward rewriting of linear forms.

Each step adds a multiple of an expression that is identically 0: an adder's operands minus its result, or a gate's
Walsh expansion minus the gate. Any sequence of steps thus preserves the value of a form, and every bound is sound.
"""

import heapq
from collections.abc import Iterator, Sequence
from fractions import Fraction

from tlc.prove.cells import Addition
from tlc.prove.graph import (
    FALSE,
    TRUE,
    GateNode,
    Graph,
    SumNode,
    Terms,
    Word,
    scale_terms,
    strip_leading_zeros,
    to_terms,
)
from tlc.prove.linear_forms import CONSTANT_KEY, WEIGHT_SCALE, Interval, LinearForm, compute_bounds
from tlc.prove.truth_tables import compute_walsh_expansion, make_mask

MAX_RATIO_CANDIDATES = 4


class Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.leaf_ids: set[int] = set()  # nodes that are not expanded, since the specification is expressed in them
        self._sum_bounds: dict[int, Interval] = {}  # by `lsb_id`
        self._analysed_ids: set[int] = set()
        self._zero_ids: set[int] = set()
        self._upper_bounds: dict[tuple[int, ...], int] = {}  # by word

    def add_upper_bound(self, word: Word, bound: int) -> None:
        """Record that `word <= bound`, which the caller has proved."""
        bits = strip_leading_zeros(word[: bound.bit_length()])
        for shift in range(len(bits)):
            self._upper_bounds[bits[shift:]] = min(bound >> shift, self._upper_bounds.get(bits[shift:], bound))

    def propagate_upper_bounds(self, additions: Sequence[Addition]) -> None:
        """Find the carries that are always 0. `additions` is in topological order."""
        for first, second, total in additions:
            bound = self._get_upper_bound(first) + self._get_upper_bound(second)
            self.add_upper_bound(total, bound)
            self._zero_ids.update(literal >> 1 for literal in total[bound.bit_length() :] if not literal & 1)

    def bound_terms(self, terms: Terms, target: Interval | None = None) -> Interval:
        """Return bounds on `terms`. With a `target`, rewrite until they are within it or no step remains."""
        self._analyse_cone(terms)
        return self._tighten_bounds(LinearForm.from_terms(terms), target)

    def rewrite_terms(self, terms: Terms, expand_gates: bool = True) -> LinearForm:
        self._analyse_cone(terms)
        *_, form = self._iter_rewrites(LinearForm.from_terms(terms), expand_gates)
        return form

    def find_shortest_form(self, terms: Terms) -> LinearForm:
        self._analyse_cone(terms)
        return min(map(LinearForm, self._iter_rewrites(LinearForm.from_terms(terms), expand_gates=True)), key=len)

    def extract_inequality(self, literal: int) -> Terms | None:
        """Return terms that are non-negative exactly where `literal` is 1, or None unless it is the MSB of a sum."""
        if not isinstance(node := self.graph.nodes[literal >> 1], SumNode):
            return None
        self._analyse_cone(node.terms)
        self._analyse_sum(node)
        (low, high), position = self._sum_bounds[node.lsb_id], (literal >> 1) - node.lsb_id
        if low >> position + 1 != high >> position + 1:
            return None
        terms = [*node.terms, (TRUE, -((low >> position | 1) << position))]
        return [*scale_terms(terms, -1), (TRUE, -1)] if literal & 1 else terms

    def prove_comparisons_equal(self, first: int, second: int) -> bool:
        """Return True if two literals are proved equal. False is inconclusive."""
        if (a := self.extract_inequality(first)) is None or (b := self.extract_inequality(second)) is None:
            return False
        for expand_gates in (False, True):
            left, right = self.rewrite_terms(a, expand_gates), self.rewrite_terms(b, expand_gates)
            for ratio in _estimate_ratios(left, right):
                # If -p < p a - q b < q, then b >= 0 implies a > -1, and b <= -1 implies a < 0.
                p, q = ratio.as_integer_ratio()
                difference = LinearForm({key: p * weight for key, weight in left.items()})
                for key, weight in right.items():
                    difference.add_weight(key, -q * weight)
                low, high = self._compute_integer_bounds(difference)
                if -p < low and high < q:
                    return True
        return False

    def _get_upper_bound(self, word: Word) -> int:
        bits, known = strip_leading_zeros(word), self._upper_bounds
        mask = sum((bit != FALSE) << position for position, bit in enumerate(bits))
        shifts = (shift for shift in range(len(bits)) if bits[shift:] in known)
        return min([mask, *((known[bits[shift:]] << shift) + (mask & make_mask(shift)) for shift in shifts)])

    def _analyse_cone(self, terms: Terms) -> None:
        """Bound each sum in the cone of `terms`, in topological order."""

        def is_leaf(node_id: int) -> bool:
            return node_id in self.leaf_ids or node_id in self._analysed_ids

        for node_id in self.graph.find_cone([literal for literal, _ in terms], is_leaf):
            if not is_leaf(node_id):
                self._analysed_ids.add(node_id)
                if isinstance(node := self.graph.nodes[node_id], SumNode):
                    self._analyse_sum(node)

    def _analyse_sum(self, node: SumNode) -> None:
        if node.lsb_id in self._sum_bounds:
            return
        graph, width = self.graph, node.width
        while width and node.bit_ids[width - 1] in self._zero_ids:
            width -= 1
        # High bits with no fan-out and a zero signature were truncated in the Verilog, so try to prove them 0.
        used = width
        while used and (msb_id := node.bit_ids[used - 1]) not in graph.ids_with_fanout and not graph.signatures[msb_id]:
            used -= 1
        low, high = self._tighten_bounds(LinearForm.from_terms(node.terms), (0, make_mask(used)))
        self._sum_bounds[node.lsb_id] = low, min(high, make_mask(width))

    def _get_sum_bounds(self, lsb_id: int) -> Interval:
        node = self.graph.nodes[lsb_id]
        assert isinstance(node, SumNode)
        return self._sum_bounds.get(lsb_id, (0, make_mask(node.width)))

    def _compute_integer_bounds(self, form: LinearForm) -> Interval:
        low, high = compute_bounds(self.graph, form, self._get_sum_bounds)
        return -(-low // WEIGHT_SCALE), high // WEIGHT_SCALE

    def _tighten_bounds(self, form: LinearForm, target: Interval | None) -> Interval:
        low, high = self._compute_integer_bounds(form)
        for expand_gates in (False, True):
            rewrites = self._iter_rewrites(LinearForm(form), expand_gates)
            while target and not target[0] <= low <= high <= target[1] and (step := next(rewrites, None)) is not None:
                new_low, new_high = self._compute_integer_bounds(step)
                low, high = max(low, new_low), min(high, new_high)
        return low, high

    def _iter_rewrites(self, form: LinearForm, expand_gates: bool) -> Iterator[LinearForm]:
        """Rewrite `form` in place in reverse topological order. Yield it after 1, 2, 4, ... steps and at the end."""
        queued = {key for key in form if isinstance(key, int)}
        heap, step_count, last_sum_id = sorted(-node_id for node_id in queued), 0, len(self.graph.nodes)
        while heap:
            node = self.graph.nodes[node_id := -heapq.heappop(heap)]
            if node_id >= last_sum_id or node_id in self.leaf_ids or node_id not in form:
                continue
            if isinstance(node, SumNode):
                last_sum_id = node.lsb_id
                self._expand_sum(form, node)
            elif isinstance(node, GateNode) and expand_gates:
                _expand_gate(form, node_id, node)
            else:
                continue
            for source in node.inputs:
                if source not in queued:
                    queued.add(source)
                    heapq.heappush(heap, -source)
            step_count += 1
            if step_count.bit_count() == 1:
                yield form
        yield form

    def _expand_sum(self, form: LinearForm, node: SumNode) -> None:
        """Cancel the highest non-constant bit. Lower bits that were truncated or weighted differently remain."""
        low, high = self._get_sum_bounds(node.lsb_id)
        width = (low ^ high).bit_length()
        for position in range(width, node.width):
            form.add_weight(CONSTANT_KEY, form.pop(node.lsb_id + position, 0) * (low >> position & 1))
        if width and (multiple := form.get(node.lsb_id + width - 1, 0) >> width - 1):
            form.add_terms(node.terms, multiple)
            form.add_terms([*to_terms(node.word[:width]), (TRUE, low >> width << width)], -multiple)


def _expand_gate(form: LinearForm, node_id: int, gate: GateNode) -> None:
    multiple = form[node_id] >> len(gate.inputs) - 1
    form.add_weight(node_id, -multiple << len(gate.inputs) - 1)
    for indices, weight in compute_walsh_expansion(gate.table, len(gate.inputs)):
        key = tuple(gate.inputs[index] for index in indices)
        form.add_weight(key if len(key) > 1 else key[0], multiple * weight)


def _estimate_ratios(left: LinearForm, right: LinearForm) -> list[Fraction]:
    """Return candidates for `right / left`, from the common terms of largest magnitude."""
    common = sorted((key for key in left if key != CONSTANT_KEY and key in right), key=lambda key: -abs(left[key]))
    ratios = [Fraction(right[key], left[key]) for key in common[:MAX_RATIO_CANDIDATES]]
    return [ratio for ratio in dict.fromkeys([*ratios, Fraction(1)]) if ratio > 0]
