"""Converts a quantised model to the JSON input of the circuit viewer, `templates/gates.js`."""

from typing import Any

from tlc.hardware.lowering.trees import MAX_FAN_IN
from tlc.model.definition import Branch, ModelDefinition, Tree
from tlc.report.diagram import MAX_TERMS
from tlc.report.rule_formatter import RuleFormatter, format_signal_name
from tlc.report.tree_shape import find_shared_branches
from tlc.support.identifiers import format_unit_signal

Gate = dict[str, Any]
ProductTerm = tuple[tuple[str, int], ...]  # pairs of a signal name and its required value


def build_gate_sheets(model: ModelDefinition) -> dict[str, Any]:
    """`sheets` has the gates of each tree, then the LUTs. `signals` has the expression of each comparator and LUT.

    A gate has a `name`, `inputs` and `votes` by class index.
    """
    formatter = RuleFormatter(model, max_terms=MAX_TERMS)
    sheets = [
        {
            "name": f"tree {tree_index}",
            "isTree": True,
            "isScored": model.head.aggregation == "score_sum",
            "gates": _build_and_gates(tree),
        }
        for tree_index, tree in enumerate(model.trees)
    ]
    tables = [
        {
            "name": format_signal_name(model, signal),
            "inputs": [(format_signal_name(model, source), 1) for source in table.inputs],
            "votes": table.votes,
        }
        for signal, table in enumerate(model.tables, len(model.units))
    ]
    if tables:
        sheets.append({"name": "LUTs", "isTree": False, "isScored": True, "gates": tables})
    texts = [*map(formatter.format_condition, range(len(model.units))), *map(formatter.format_lut, model.tables)]
    return {"sheets": sheets, "signals": {format_signal_name(model, signal): text for signal, text in enumerate(texts)}}


def _build_and_gates(tree: Tree) -> list[Gate]:
    """In depth-first order. As in the circuit, a shared branch or a path of `MAX_FAN_IN` terms gets its own gate."""
    shared, expanded, gates = find_shared_branches(tree), set(), []
    stack: list[tuple[int, ProductTerm]] = [(0, ())]
    while stack:
        index, path = stack.pop()
        if not isinstance(node := tree.nodes[index], Branch):
            gates.append({"name": f"leaf{index}", "inputs": path, "votes": node.class_scores})
            continue
        if index in shared or len(path) >= MAX_FAN_IN:
            gates.append({"name": f"reach{index}", "inputs": path, "votes": {}})
            if index in expanded:
                continue
            expanded.add(index)
            path = ((f"reach{index}", 1),)
        stack += [
            (child, (*path, (format_unit_signal(node.unit), bit))) for bit, child in enumerate((node.false, node.true))
        ]
    return gates
