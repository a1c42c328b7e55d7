"""The AND layer and the OR layer of trees."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from tlc.hardware.netlist.builder import NetlistBuilder
from tlc.hardware.netlist.cells import CircuitLayer, Value, invert_bits
from tlc.model.definition import Branch, Leaf, ModelDefinition, Tree, format_label
from tlc.model.head import VALUE_SCORE_NAME
from tlc.support.identifiers import escape_comment, sanitise_identifier

MAX_FAN_IN = 16  # two levels of LUTs, which fit in one pipeline stage

Path = tuple[tuple[int, Value], ...]  # (gate depth, bit) for each bit that is 1 on a path from the root


def format_class_identifier(model: ModelDefinition, index: int) -> str:
    name = format_label(model.classes[index]) if model.classes else VALUE_SCORE_NAME
    return sanitise_identifier(name) or f"class{index}"


def lower_trees(
    builder: NetlistBuilder, model: ModelDefinition, units: Sequence[Value], max_fan_in: int | None
) -> list[dict[int, Value]]:
    """For each tree, a one-hot bit by class index. Gates with more than `max_fan_in` inputs are split."""
    prefixes = [""] if len(model.trees) == 1 else [f"tree{index}_" for index in range(len(model.trees))]
    builder.layer = CircuitLayer.AND
    leaves = [
        lower_leaves(builder, tree, units, prefix, max_fan_in, lambda leaf: leaf.class_index)
        for tree, prefix in zip(model.trees, prefixes, strict=True)
    ]
    builder.layer = CircuitLayer.OR
    gates: list[dict[int, Value]] = []
    for leaves_by_class, prefix in zip(leaves, prefixes, strict=True):
        gates.append({})
        for index, bits in sorted(leaves_by_class.items()):
            name = f"{prefix}is_{format_class_identifier(model, index)}"
            with builder.attach_comment(f"Class {index}: {escape_comment(format_label(model.classes[index]))}"):
                gates[-1][index] = builder.add_or_tree(bits, name, max_fan_in)
    return gates


def lower_leaves(
    builder: NetlistBuilder,
    tree: Tree,
    units: Sequence[Value],
    prefix: str,
    max_fan_in: int | None,
    get_output: Callable[[Leaf], int],
) -> dict[int, list[Value]]:
    """An AND gate for each path to a leaf, grouped by the leaf's output."""

    def add_path_gate(path: Path, name: str) -> Value:
        return builder.add_and((bit for _, bit in path), name)

    gates: dict[int, list[Value]] = defaultdict(list)
    incoming_paths: dict[int, list[Path]] = {0: [()]}
    for index in tree.topological_order:
        node, paths = tree.nodes[index], incoming_paths.pop(index)
        if not isinstance(node, Branch):
            gates[get_output(node)] += [add_path_gate(path, f"{prefix}leaf{index}") for path in paths]
            continue
        name, path = f"{prefix}reach{index}", paths[0]
        if len(paths) > 1:
            path = (
                (0, builder.add_or_tree([add_path_gate(path, f"{name}_path") for path in paths], name, max_fan_in)),
            )
        # Bits of equal depth merge like carries in a counter, so a deep tree shares prefixes at logarithmic depth.
        while max_fan_in and len(path) >= max_fan_in and path[-max_fan_in][0] == path[-1][0]:
            path = (*path[:-max_fan_in], (path[-1][0] + 1, add_path_gate(path[-max_fan_in:], name)))
        for child, bit in ((node.true, units[node.unit]), (node.false, invert_bits(units[node.unit]))):
            incoming_paths.setdefault(child, []).append((*path, (0, bit)))
    return gates
