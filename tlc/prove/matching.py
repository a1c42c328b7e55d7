"""Finds internal equivalences between the specification and the design.

A matched signal of the design replaces its counterpart in the specification and becomes a cut point, which splits the
proof into small queries. Wire names and signatures only select candidates; every match is proved.
"""

import re
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import islice

from tlc.prove.graph import (
    FALSE,
    PATTERN_COUNT,
    TRUE,
    GateNode,
    Terms,
    Word,
    resize_word,
    scale_terms,
    strip_leading_zeros,
    to_terms,
)
from tlc.prove.linear_forms import WEIGHT_SCALE
from tlc.prove.rewriting import Rewriter
from tlc.prove.sat import CutPoints, SatQuery, SatResult
from tlc.prove.unrolling import Unrolling

NAME_PREFIX = re.compile(r"(?:unit|table|tree)\d+(?:_tree\d+)*")
MAX_CONFLICTS = 5000
MAX_HINTED_CANDIDATES, MAX_UNHINTED_CANDIDATES, MAX_REFINED_CANDIDATES = 64, 4, 2
HASH_MASK_COUNT = 6


class _CandidateIndex[T]:
    """Signals by key. A lookup returns those whose wire name matches a hint first."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[str, Hashable], dict[T, None]] = defaultdict(dict)

    def add_signal(self, name: str, key: Hashable, signal: T) -> None:
        for hint in (f"={name}", prefix[0] if (prefix := NAME_PREFIX.match(name)) else "", ""):
            self._buckets[hint, key][signal] = None

    def find_signals(self, hint: str, key: Hashable) -> list[T]:
        limits = {f"={hint}": MAX_HINTED_CANDIDATES, hint: MAX_HINTED_CANDIDATES, "": MAX_UNHINTED_CANDIDATES}
        buckets = (islice(self._buckets.get((name, key), ()), limit) for name, limit in limits.items())
        return list(dict.fromkeys(signal for bucket in buckets for signal in bucket))


class Matcher:
    """Nodes that exist when it is constructed belong to the design, and later nodes to the specification."""

    def __init__(self, unrolling: Unrolling, deadline: float) -> None:
        self.unrolling, self.graph, self.deadline = unrolling, unrolling.graph, deadline
        self.rewriter = Rewriter(self.graph)
        self.cut_points = CutPoints()
        self.lemmas: list[int] = []  # literals that are proved to be 1
        self.match_count = 0
        self._design_node_count = len(self.graph.nodes)
        self._named_words = sorted(unrolling.iter_named_words(), key=lambda pair: -max(bit or 0 for bit in pair[1]))
        self._bit_index: _CandidateIndex[int] = _CandidateIndex()
        self._bit_index.add_signal("", 0, FALSE)
        for name, bits in self._named_words:
            for literal in (self._normalise_phase(bit) for bit in bits if bit is not None):
                self._bit_index.add_signal(name, self._get_signature(literal), literal)
        self._hash_masks = [self.graph.random.getrandbits(PATTERN_COUNT // 2) for _ in range(HASH_MASK_COUNT)]
        self._node_hashes: dict[int, int] = {}

    def find_tree_groups(self) -> list[tuple[int, ...]]:
        """Return the groups of trees whose scores share one ROM, according to the wire names."""
        matches = (NAME_PREFIX.match(name) for name, _ in self._named_words)
        prefixes = {match[0] for match in matches if match and "_" in match[0]}
        return sorted(tuple(map(int, re.findall(r"\d+", prefix))) for prefix in prefixes)

    def add_cut_points(self, literals: Iterable[int]) -> None:
        self.cut_points.update(literal >> 1 for literal in literals)

    def stop_rewriting_at_cut_points(self) -> None:
        self.rewriter.leaf_ids = set(self.cut_points)

    def match_bit(self, literal: int, hint: str = "", max_refined: int = MAX_REFINED_CANDIDATES) -> int:
        """Return an equivalent literal of the design, or else `literal`. `hint` is the expected wire name."""
        if self._is_in_design([literal]):
            return literal
        candidates = self._find_bit_candidates(literal, hint)
        for candidate in candidates:
            if self.rewriter.prove_comparisons_equal(literal, candidate):
                self.match_count += 1
                return candidate
        word = self._find_equivalent_word([literal], [(candidate,) for candidate in candidates], max_refined)
        return word[0] if word else literal

    def find_word(self, word: Word, hint: str = "") -> Word | None:
        """Return an equivalent word of the design, if there is one."""
        if self._is_in_design(word):
            return word
        candidates = self._word_index.find_signals(hint, self._hash_terms(to_terms(word)))
        match = self._find_equivalent_word(word, candidates, MAX_REFINED_CANDIDATES)
        return match and resize_word(match, len(word))

    def match_word(self, word: Word) -> Word:
        """Return an equivalent word of the design, or else match each bit separately."""
        return self.find_word(word) or list(map(self.match_bit, word))

    def match_sum(self, terms: Terms, lower_bound: int) -> tuple[Word, int]:
        """Return (word, offset) with `word + offset == terms`. `lower_bound` must hold for all literal values."""
        expected = self.graph.make_sum([*terms, (TRUE, -lower_bound)])
        candidates: list[Word] = []
        if not self._is_in_design(expected):
            candidates = [*self._word_index.find_signals("", self._hash_terms(terms)), self._assemble_word(expected)]
        for word in candidates:
            difference = [*terms, *to_terms(word, -1)]
            offset = sum(weight * (self._get_signature(literal) & 1) for literal, weight in difference)
            if not self._hash_terms(difference) and self._prove_zero([*difference, (TRUE, -offset)]):
                self.match_count += 1
                upper_bound = self.rewriter.bound_terms(terms)[1] - offset
                self.lemmas.append(self.graph.make_non_negative([(TRUE, upper_bound), *to_terms(word, -1)]))
                if lower_bound > offset:
                    self.lemmas.append(self.graph.make_at_least(word, lower_bound - offset))
                self.add_cut_points(word)
                return word[: upper_bound.bit_length()], offset
        expected = list(map(self.match_bit, expected))
        self.add_cut_points(expected)
        return expected, lower_bound

    @cached_property
    def _word_index(self) -> _CandidateIndex[Word]:
        index: _CandidateIndex[Word] = _CandidateIndex()
        for name, bits in self._named_words:
            word = strip_leading_zeros([bit or FALSE for bit in bits])
            index.add_signal(name, self._hash_terms(to_terms(word)), word)
        return index

    def _is_in_design(self, word: Word) -> bool:
        return max(word, default=FALSE) >> 1 < self._design_node_count

    def _get_signature(self, literal: int) -> int:
        return self.graph.signatures.get_literal(literal)

    def _normalise_phase(self, literal: int) -> int:
        """Return `literal` or its complement, whichever is 0 on the first pattern."""
        return literal ^ self._get_signature(literal) & 1

    def _find_bit_candidates(self, literal: int, hint: str) -> list[int]:
        normalised = self._normalise_phase(literal)
        candidates = self._bit_index.find_signals(hint, self._get_signature(normalised))
        return [candidate ^ normalised ^ literal for candidate in candidates]

    def _hash_terms(self, terms: Terms) -> int:
        """Return a hash that is linear in the simulated values of `terms`, and 0 for a constant."""
        total = 0
        for literal, weight in terms:
            if (node_id := literal >> 1) not in self._node_hashes:
                upper, lower = divmod(self.graph.signatures[node_id], 1 << PATTERN_COUNT // 2)
                counts = ((upper & mask).bit_count() - (lower & mask).bit_count() for mask in self._hash_masks)
                self._node_hashes[node_id] = sum(count << 128 * index for index, count in enumerate(counts))
            total += self._node_hashes[node_id] * (-weight if literal & 1 else weight)
        return total

    def _assemble_word(self, word: Word) -> Word:
        """Return a candidate for `word` whose bits may belong to different wires."""
        bits: list[int] = []
        for literal in word:
            is_zero = not self._get_signature(literal)
            candidates = self._find_zero_siblings(bits) if is_zero else self._find_bit_candidates(literal, "")
            bits.append(literal if self._is_in_design([literal]) else next(iter(candidates), literal))
        return bits

    def _find_zero_siblings(self, bits: Word) -> list[int]:
        """Return the named bits with a zero signature that read only inputs of the last gate in `bits`."""
        nodes = self.graph.nodes
        if not bits or not isinstance(last_gate := nodes[bits[-1] >> 1], GateNode):
            return []
        zeros = (bit for _, word in self._named_words for bit in word if bit and not self._get_signature(bit))
        return [bit for bit in zeros if bit not in bits and set(nodes[bit >> 1].inputs) <= set(last_gate.inputs)]

    def _find_equivalent_word(self, word: Word, candidates: Sequence[Word], max_refined: int) -> Word | None:
        """Check every candidate with free cut points, then refine the first `max_refined` inconclusive queries."""
        inconclusive: list[tuple[Word, SatQuery]] = []
        for candidate in candidates:
            if self._get_signature(miter := self.graph.make_miter(word, candidate)) or self._is_past_deadline():
                continue
            query = SatQuery(self.graph, miter, self.cut_points)
            if (result := query.solve_abstraction(MAX_CONFLICTS)) is SatResult.UNSAT:
                self.match_count += 1
                return candidate
            if result is SatResult.SAT and len(inconclusive) < max_refined:
                inconclusive.append((candidate, query))
        for candidate, query in inconclusive:
            if query.solve_with_refinement(MAX_CONFLICTS) is SatResult.UNSAT:
                self.match_count += 1
                return candidate
        return None

    def _is_past_deadline(self) -> bool:
        return time.monotonic() > self.deadline

    def _prove_zero(self, terms: Terms) -> bool:
        """Return True if `terms` is proved to be 0. False is inconclusive."""
        if self.rewriter.bound_terms(terms, target=(0, 0)) == (0, 0):
            return True
        if self._is_past_deadline():
            return False
        graph = self.graph
        residual = self.rewriter.find_shortest_form(terms).to_terms(graph)
        signs = [graph.make_non_negative([*scale_terms(residual, sign), (TRUE, -WEIGHT_SCALE)]) for sign in (1, -1)]
        if self._get_signature(non_zero := graph.make_or(signs)):
            return False
        return SatQuery(graph, non_zero, self.cut_points).solve_with_refinement(10 * MAX_CONFLICTS) is SatResult.UNSAT
