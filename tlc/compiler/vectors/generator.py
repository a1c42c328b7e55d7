"""Test vectors for a circuit: rows for each leaf, and rows on both sides of each threshold."""

import numpy as np

from tlc.compiler.vectors.decisive import find_decisive_rows
from tlc.compiler.vectors.sampler import MAX_STEP, PoolSampler, get_axis_split
from tlc.support.arrays import Bools, Floats, Ints

EXHAUSTIVE_BITS = 10
PAIR_ELEMENTS = 500_000  # times the effort
RANDOM_ROWS = 32  # times the effort
KEPT_PAIRS = 3  # for each unit, times the effort
TOTAL_CANDIDATES, MIN_CANDIDATES, MAX_CANDIDATES = 1_200, 6, 64  # candidate pairs: in total, and per unit
PERTURBATION_COUNT = 16  # times the effort
SEARCH_ROUNDS, SEARCH_ROWS, SEARCH_ELEMENTS = 6, 8_000, 3_000_000  # the last two are per round
MUTATION_RATE = 0.2  # of a row's features
STEP_OCTAVES = 4


def _select_candidates(rows: Ints, sizes: Floats, count: int) -> list[int]:
    """Alternates between the largest `sizes` and the order of `rows`, which is random."""
    indices = np.arange(count) % len(rows)
    return rows[np.where(np.arange(count) % 2, indices, np.argsort(-sizes)[indices // 2])].tolist()


class VectorGenerator(PoolSampler):
    """Selects directed vectors from a pool, and moves them onto the decision boundaries."""

    def generate_vectors(self, pool: Ints) -> Ints:
        """Rows of input codes, the directed ones first. Some are bit patterns that no data row encodes to."""
        return self.ranks.encode_ranks(self._generate_ranked_vectors(pool), self.generator)

    def _generate_ranked_vectors(self, pool: Ints) -> Ints:
        if self.code_counts.astype(object).prod() <= 1 << EXHAUSTIVE_BITS:
            return np.indices(self.code_counts.tolist()).reshape(len(self.code_counts), self.code_counts.prod()).T
        matrix = self.build_term_matrix(pool)
        directed_rows, pairs = [], []
        candidate_count = self.effort * min(
            max(TOTAL_CANDIDATES // (len(self.ranked_model.units) + 1), MIN_CANDIDATES), MAX_CANDIDATES
        )
        for unit, rows in self._iterate_visits(matrix):
            if unit is None:
                directed_rows.append(rows[0])
                continue
            comparator = self.ranked_evaluator.comparators[unit]
            terms = matrix[rows[:, None], comparator.columns]
            sums, sizes = comparator.compute_sums(terms), terms @ np.abs(comparator.weights)
            if len(comparator.columns) > 1:  # an adder overflow is observable on the extreme sums
                directed_rows += [rows[sums.argmin()], rows[sums.argmax()]]
            if 0 < np.count_nonzero(is_active := sums > 0) < len(rows):
                picks = (
                    _select_candidates(rows[side], sizes[side], candidate_count) for side in (is_active, ~is_active)
                )
                pairs += [(unit, *pair) for pair in zip(*picks, strict=True)]
        count = self.effort * RANDOM_ROWS
        patterns = self.generator.integers(self.code_counts, size=(count, len(self.code_counts)))
        extremes = np.vstack([0 * self.code_counts, self.code_counts - 1, self._make_extreme_patterns(count)])
        directed = np.vstack(
            [pool[directed_rows], self._approach_thresholds(pool, np.array(pairs, np.int64).reshape(-1, 3))]
        )
        rest = np.vstack([extremes, patterns, pool[-count:]])
        return np.vstack([rest[:2], self.generator.permutation(directed), self._search_decisive_rows(pool), rest[2:]])

    def _search_decisive_rows(self, pool: Ints) -> Ints:
        """Each round mutates the previous round's rows, since rare LUT entries and small margins are clustered."""
        model, kept, rows, results = self.ranked_model, pool[:0], pool, []
        if model.head.aggregation == "single_tree" or len(model.trees) < len(self.model.trees):
            return kept
        parts = len(self.code_counts) + len(model.units) + len(model.tables) + len(model.classes) + model.node_count
        count = min(SEARCH_ROWS, SEARCH_ELEMENTS // parts + 1)
        for _ in range(SEARCH_ROUNDS):
            rows = np.vstack([kept, rows[:count]])
            indices = find_decisive_rows(self.ranked_evaluator, self.build_term_matrix(rows))
            kept, new_rows = rows[indices], rows[indices[indices >= len(kept)]]
            results.append(new_rows)
            if not len(new_rows):
                break
            changed = self.generator.random((count, len(self.code_counts)), dtype=np.float32) < MUTATION_RATE
            rows = np.where(changed, self._sample_uniform(count), self.generator.choice(new_rows, count))
        return self.generator.permutation(np.vstack([*results, self._find_deciding_pairs(kept, count)]))

    def _find_deciding_pairs(self, rows: Ints, count: int) -> Ints:
        """Pairs of rows on both sides of an axis-aligned threshold, whose classes differ."""
        splits = [split[:2] for split in map(get_axis_split, self.ranked_model.units) if split]
        splits = [(column, code) for column, code in splits if self.min_codes[column] <= code < self.max_codes[column]]
        if not splits or not len(rows):
            return rows[:0]
        attempts = np.arange(count) * len(splits) // count
        (columns, codes), row_indices = np.array(splits)[attempts].T, np.arange(count)
        sides = np.stack([self.generator.choice(rows, count)] * 2)
        sides[:, row_indices, columns] = codes, codes + 1
        below, above = (self.ranked_evaluator.classify_matrix(self.build_term_matrix(side)) for side in sides)
        deciding = np.flatnonzero(below != above)
        return sides[:, deciding[self._mask_first_pairs(attempts[deciding])]].reshape(-1, rows.shape[1])

    def _make_extreme_patterns(self, count: int) -> Ints:
        """Patterns that drive a unit's sum to its minimum and maximum, where an undersized adder would overflow."""
        units = self.ranked_model.units[:count]
        signs = np.zeros((len(units), len(self.code_counts)), dtype=bool)
        for row, unit in enumerate(units):
            signs[row, [term.feature for term, weight in unit.weights.items() if weight > 0]] = True
        return np.vstack([signs, ~signs]) * (self.code_counts - 1)

    def _approach_thresholds(self, pool: Ints, pairs: Ints) -> Ints:
        """Bisects towards each boundary. Each of `pairs` is a unit, a row where it is 1 and a row where it is 0."""
        terms = len(self.ranked_evaluator.terms)
        pairs = pairs[:: 1 + len(pairs) * max(terms, len(self.code_counts)) // (self.effort * PAIR_ELEMENTS)]
        weights, biases = self._get_hyperplanes(pairs[:, 0])

        def compute_sums(codes: Ints) -> Floats:
            return np.einsum("ij,ij->i", self.build_term_matrix(codes), weights) + biases

        true, false = pool[pairs[:, 1]], pool[pairs[:, 2]]
        for _ in range(int(self.max_codes.max()).bit_length() + len(self.code_counts).bit_length() + 2):
            random_bits = self.generator.integers(2, size=true.shape)
            between = self._mask_numeric_codes(true) & self._mask_numeric_codes(false)
            midpoint = np.where(between, (true + false + random_bits) // 2, np.where(random_bits, true, false))
            is_active = (compute_sums(midpoint) > 0)[:, None]
            true, false = np.where(is_active, midpoint, true), np.where(is_active, false, midpoint)
        # Small random steps search for sums of exactly 1 and 0, which alone expose an off-by-one threshold.
        step_probability = 3 / np.maximum((weights != 0).sum(axis=1, keepdims=True), 4)
        slopes = np.where(slopes := self._select_value_weights(weights), slopes, np.inf)
        row_indices, pivots = np.arange(len(pairs)), np.abs(slopes).argmin(axis=1)
        pivot_weights = slopes[row_indices, pivots]
        for codes, side in ((true, 1), (false, -1)):
            gaps = side * (compute_sums(codes) - 0.5)
            for iteration in range(self.effort * PERTURBATION_COUNT):
                draws = self.generator.random(codes.shape, dtype=np.float32) / step_probability
                sizes = self.generator.integers(1, 2 << iteration % STEP_OCTAVES, codes.shape, dtype=np.int8)
                steps = ((draws < 1) - 2 * (draws < 0.5)) * sizes
                steps[row_indices, pivots] = 0
                # The term with the smallest weight then closes as much of the remaining gap as it can.
                slack = side * (compute_sums(self._apply_steps(codes, steps)) - 0.5) - 0.5
                pivot_steps = np.clip(np.floor(slack / np.abs(pivot_weights)), -MAX_STEP, MAX_STEP)
                steps[row_indices, pivots] = -side * np.sign(pivot_weights) * pivot_steps
                moved = self._apply_steps(codes, steps)
                moved_gaps = side * (compute_sums(moved) - 0.5)
                closer = (moved_gaps > 0) & (moved_gaps < gaps)
                codes[closer], gaps[closer] = moved[closer], moved_gaps[closer]
        classes = [self.ranked_evaluator.classify_matrix(self.build_term_matrix(codes)) for codes in (true, false)]
        order = np.lexsort([classes[0] == classes[1], pairs[:, 0]])  # pairs with different classes come first
        kept = order[self._mask_first_pairs(pairs[order, 0])]
        return np.vstack([true[kept], false[kept]])

    def _mask_first_pairs(self, units: Ints) -> Bools:
        """A mask of the first entries for each unit in the sorted array `units`."""
        return np.arange(len(units)) - np.searchsorted(units, units) < self.effort * KEPT_PAIRS
