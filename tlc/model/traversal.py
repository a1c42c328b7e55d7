"""Routes rows from the root of a tree to its leaves, with the rows at a node held as indices or as a bit set."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tlc.model.definition import Branch, Leaf, Tree
from tlc.support.arrays import Bools, Ints

type ReachedLeaves = tuple[list[Leaf], np.ndarray]  # the leaves that some row reaches, and each row's index among them


def route_indices(
    nodes: Iterable[tuple[int, Sequence[int]]],
    rows: Ints,
    evaluate_node: Callable[[int, Ints], Bools],
    include_unreached: bool = False,
) -> Iterator[tuple[int, Ints]]:
    """Yield each node that some of `rows` reach, with those rows. A row is evaluated only at the nodes on its path.

    `nodes` gives each node's index and its false and true child, parents first. The children of a leaf are 0.
    """
    pending = {0: [rows]}
    for index, (false, true) in nodes:
        if index not in pending or not (len(rows := np.concatenate(pending.pop(index))) or include_unreached):
            continue
        yield index, rows
        if false:
            outputs = evaluate_node(index, rows)
            pending.setdefault(true, []).append(rows[outputs])
            pending.setdefault(false, []).append(rows[~outputs])


def pack_bit_set(mask: Bools) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def route_bit_sets(tree: Tree, row_count: int, get_true_rows: Callable[[int], int]) -> ReachedLeaves:
    """Route all rows at two bitwise operations per node. `get_true_rows` gives a unit's outputs as a bit set."""
    leaves: list[Leaf] = []
    bit_planes = [0] * len(tree.nodes).bit_length()  # of each row's index into `leaves`
    pending = {0: (1 << row_count) - 1}
    for index in tree.topological_order:
        if not (rows := pending.pop(index, 0)):
            continue
        if isinstance(node := tree.nodes[index], Branch):
            true_rows = rows & get_true_rows(node.unit)
            for child, child_rows in ((node.true, true_rows), (node.false, rows ^ true_rows)):
                pending[child] = pending[child] | child_rows if child in pending else child_rows
        else:
            for bit in range(len(leaves).bit_length()):
                if len(leaves) >> bit & 1:
                    bit_planes[bit] |= rows
            leaves.append(node)
    leaf_indices = np.zeros(row_count, np.min_scalar_type(len(leaves)))
    for plane in reversed(bit_planes[: (len(leaves) - 1).bit_length()]):
        packed = np.frombuffer(plane.to_bytes(-(-row_count // 8), "little"), np.uint8)
        leaf_indices += leaf_indices + np.unpackbits(packed, count=row_count, bitorder="little")
    return leaves, leaf_indices
