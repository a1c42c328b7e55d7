"""Evaluates a model in software, exactly.

The traversal strategy is chosen here: bit sets for an ensemble of small trees, compiled code for one tree on many
rows, and row indices otherwise. All three give the same leaves.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from tlc.model.comparators import Comparator, build_comparators
from tlc.model.definition import Branch, Leaf, ModelDefinition, Tree, TruthTable
from tlc.model.features import Bit, EncodedInputs
from tlc.model.floats import get_encoding
from tlc.model.traversal import ReachedLeaves, pack_bit_set, route_bit_sets, route_indices
from tlc.model.values import ValueEncoding
from tlc.support.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from tlc.model.compiled_tree import CompiledTree

CHUNK_ELEMENTS = 1 << 23
CHUNK_BITS = 1 << 29  # of all units' outputs as bit sets
MAX_SHARED_UNITS_PER_TREE = 32  # up to this mean, evaluating every unit on every row is faster than following paths
MIN_JIT_VALUE_COUNT = 1 << 23  # in a row matrix, to repay importing numba


class ModelEvaluator:
    """`rows` is a row matrix, with a column per feature; `matrix` is a term matrix, with one for each of `terms`."""

    def __init__(self, model: ModelDefinition) -> None:
        self.model = model
        self.terms = list(dict.fromkeys(term for unit in model.units for term in unit.weights))

    @cached_property
    def comparators(self) -> list[Comparator]:
        return build_comparators(self.model, self.terms)

    @cached_property
    def supports_jit(self) -> bool:
        """Whether the model is one tree that reads no IEEE float and no single bit."""
        reads_bits = any(isinstance(term.part, Bit) for term in self.terms)
        reads_floats = any(map(get_encoding, self.model.features))
        return self.model.head.aggregation == "single_tree" and not reads_bits and not reads_floats

    @cached_property
    def leaf_classes(self) -> Ints:
        """The class index of each node of the first tree, or -1 for a branch."""
        return np.array([node.class_index if isinstance(node, Leaf) else -1 for node in self.model.trees[0].nodes])

    def classify_rows(self, rows: Floats) -> Ints:
        """Return the class index of each row or, for a regressor, its integer score."""
        if rows.size >= MIN_JIT_VALUE_COUNT and self.supports_jit:
            return self.leaf_classes[self.find_leaves(rows)[0]]
        return self.classify_inputs(EncodedInputs.from_rows(self.model.features, rows))

    def compute_values(self, rows: Floats) -> Floats:
        """Return a regressor's value for each row."""
        return ValueEncoding.from_model(self.model).decode_scores(self.classify_rows(rows))

    def classify_inputs(self, inputs: EncodedInputs) -> Ints:
        model, classes = self.model, np.zeros(len(inputs.values), dtype=np.int64)
        output_count = 1 if model.head.aggregation == "single_tree" else len(model.score_names) + len(model.tables)
        for chunk in _split_chunks(len(classes), CHUNK_ELEMENTS // (len(self.terms) + output_count)):
            matrix = self.build_term_matrix(EncodedInputs(inputs.values[chunk], inputs.is_missing[chunk]))
            classes[chunk] = self.classify_matrix(matrix)
        return classes

    def classify_matrix(self, matrix: Floats) -> Ints:
        if self.model.head.aggregation == "single_tree":
            return self.leaf_classes[self._find_leaf_nodes(self.model.trees[0], matrix)]
        return self.model.head.select_classes(self.compute_votes(matrix))

    def find_leaves(self, rows: np.ndarray) -> tuple[Ints, bool, Bools]:
        """Traverse a model that `supports_jit` in compiled code. `rows` may be float32, float64 or int64.

        Returns each row's leaf node, whether all rows are valid (no fraction in an integer feature, and no missing
        value where none is allowed), and a mask of the rows that were clamped.
        """
        leaves, is_valid, is_clamped = self._compiled_tree.find_leaves(rows)
        if len(undecided := np.flatnonzero(leaves < 0)):
            matrix = self.build_term_matrix(EncodedInputs.from_rows(self.model.features, rows[undecided].astype(float)))
            leaves[undecided] = self._find_leaf_nodes(self.model.trees[0], matrix)
        return leaves, is_valid, is_clamped

    def build_term_matrix(self, inputs: EncodedInputs) -> Floats:
        return np.ascontiguousarray(inputs.build_term_matrix(self.terms))

    def evaluate_unit(self, unit: int, matrix: Floats) -> Bools:
        comparator = self.comparators[unit]
        return comparator.evaluate_terms(matrix[:, comparator.columns])

    def walk_tree(self, tree: Tree, matrix: Floats) -> Iterator[tuple[int, Ints]]:
        """Yield each node that some row reaches, with the indices of those rows, parents first."""

        def evaluate_node(index: int, rows: Ints) -> Bools:
            node = tree.nodes[index]
            assert isinstance(node, Branch)
            comparator = self.comparators[node.unit]
            if matrix.flags.c_contiguous and 4 * len(comparator.columns) >= matrix.shape[1]:  # whole rows copy faster
                return comparator.evaluate_terms(matrix.take(rows, axis=0)[:, comparator.columns])
            return comparator.evaluate_terms(matrix[rows[:, None], comparator.columns])

        nodes = ((index, tree.nodes[index].children or (0, 0)) for index in tree.topological_order)
        return route_indices(nodes, np.arange(len(matrix)), evaluate_node)

    def compute_votes(self, matrix: Floats) -> Ints:
        """Return the integer scores, with a column per class."""
        model, matrix = self.model, np.asfortranarray(matrix)
        votes = np.zeros((len(matrix), len(model.score_names)), dtype=np.int64, order="F")
        for class_index, count in model.base_votes.items():
            votes[:, class_index] = count
        for chunk, (leaves, leaf_indices) in self._route_trees(matrix):
            leaf_scores = [leaf.class_scores for leaf in leaves]
            for index in set().union(*leaf_scores):
                votes[chunk, index] += np.array([scores.get(index, 0) for scores in leaf_scores]).take(leaf_indices)
        for table, addresses in self.compute_lut_addresses(matrix):
            for class_index, count in table.votes.items():
                votes[:, class_index] += count * table.entries.take(addresses)
        if model.sum_unit is not None:
            unit = model.units[model.sum_unit]
            terms = matrix[:, [self.terms.index(term) for term in unit.weights]].astype(np.int64)
            votes[:, 0] += terms @ np.array(list(unit.weights.values()), np.int64) + int(unit.bias)
        return votes

    def compute_lut_addresses(self, matrix: Floats) -> Iterator[tuple[TruthTable, np.ndarray]]:
        """Yield each truth table, with the address that each row reads."""
        model = self.model
        signals = {unit: self.evaluate_unit(unit, matrix) for unit in model.table_units}
        for signal, table in enumerate(model.tables, len(model.units)):
            addresses = np.zeros(len(matrix), dtype=np.min_scalar_type(len(table.entries) - 1))
            for source in reversed(table.inputs):
                addresses += addresses + signals[source]
            signals[signal] = table.entries.take(addresses)
            yield table, addresses

    @cached_property
    def _compiled_tree(self) -> CompiledTree:
        from tlc.model.compiled_tree import CompiledTree  # numba takes longer to import than most commands run

        return CompiledTree.from_model(self.model, self.terms, self.comparators)

    def _find_leaf_nodes(self, tree: Tree, matrix: Floats) -> Ints:
        leaves = np.zeros(len(matrix), dtype=np.int64)
        for index, rows in self.walk_tree(tree, matrix):
            if isinstance(tree.nodes[index], Leaf):
                leaves[rows] = index
        return leaves

    def _route_trees(self, matrix: Floats) -> Iterator[tuple[slice, ReachedLeaves]]:
        """Yield the leaves of every tree, for chunks that cover the rows of `matrix`."""
        trees, unit_count = self.model.trees, len(self.model.units)
        if unit_count > MAX_SHARED_UNITS_PER_TREE * len(trees):
            for tree in trees:
                leaves, leaf_indices = list[Leaf](), np.zeros(len(matrix), dtype=np.int64)
                for index, rows in self.walk_tree(tree, matrix):
                    if isinstance(node := tree.nodes[index], Leaf):
                        leaf_indices[rows] = len(leaves)
                        leaves.append(node)
                yield slice(None), (leaves, leaf_indices)
            return
        for chunk in _split_chunks(len(matrix), CHUNK_BITS // (unit_count + 1)):
            get_true_rows = cache(lambda unit, part=matrix[chunk]: pack_bit_set(self.evaluate_unit(unit, part)))
            yield from ((chunk, route_bit_sets(tree, len(matrix[chunk]), get_true_rows)) for tree in trees)


def _split_chunks(row_count: int, chunk_size: int) -> list[slice]:
    return [slice(start, start + max(chunk_size, 1)) for start in range(0, row_count, max(chunk_size, 1))]
