"""Tree analysis shared by the text rules and the circuit viewer."""

from collections import Counter

from tlc.model.definition import Branch, Tree


def find_shared_branches(tree: Tree) -> set[int]:
    """The indices of the branch nodes with more than one incoming edge."""
    branches = (node for index in tree.topological_order if isinstance(node := tree.nodes[index], Branch))
    parent_counts = Counter(child for node in branches for child in (node.true, node.false))
    return {index for index, count in parent_counts.items() if count > 1 and isinstance(tree.nodes[index], Branch)}
