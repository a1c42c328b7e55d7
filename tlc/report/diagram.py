"""Converts a model to the JSON input of the tree viewer, `templates/tree.js`."""

from collections.abc import Mapping
from typing import Any

from tlc.model.definition import Branch, Leaf, ModelDefinition
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs
from tlc.report.rule_formatter import RuleFormatter, format_signal_name, quote_unprintable
from tlc.support.arrays import Floats
from tlc.support.identifiers import format_unit_signal

MAX_TERMS = 24

Node = dict[str, Any]


def build_diagram(
    source: ModelDefinition, quantised: ModelDefinition | None = None, rows: Floats | None = None
) -> dict[str, Any]:
    """`roots` has an index into `nodes` for each tree, and for each class that receives votes from LUTs.

    A node has a `name` and a `text`. Optional keys are `edges` (label and child index), `class` (the leading class),
    `hardware` (the text in `quantised`) and `rows` (the number of `rows` that reach it).
    """
    nodes, roots = _build_graph(RuleFormatter(source, max_terms=MAX_TERMS))
    quantised_nodes = _build_graph(RuleFormatter(quantised, digits=None, max_terms=MAX_TERMS))[0] if quantised else []
    for node, quantised_node in zip(nodes, quantised_nodes, strict=False):
        if quantised_node["text"] != node["text"]:
            node["hardware"] = quantised_node["text"]
    if rows is not None:
        evaluator = ModelEvaluator(source)
        matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(source.features, rows))
        for tree, root in zip(source.trees, roots, strict=False):
            row_counts = {index: len(row_indices) for index, row_indices in evaluator.walk_tree(tree, matrix)}
            for index in tree.topological_order:
                nodes[root["node"] + index]["rows"] = row_counts.get(index, 0)
    return {
        "classes": list(map(quote_unprintable, source.score_names)),
        "roots": roots,
        "nodes": nodes,
    }


def _build_graph(formatter: RuleFormatter) -> tuple[list[Node], list[Node]]:
    model, nodes, roots = formatter.model, list[Node](), []
    for tree_index, tree in enumerate(model.trees):
        roots.append({"name": f"tree {tree_index}", "node": (offset := len(nodes)), "isTree": True})
        nodes += [_build_tree_node(formatter, node, index, offset) for index, node in enumerate(tree.nodes)]
    if model.tables:
        offset = len(nodes)
        nodes += _build_signal_nodes(formatter, offset)
        for index, score_inputs in sorted(_group_votes_by_class(model).items()):
            text = f"votes for {formatter.format_class(index)}"
            edges = [(f"{votes:+}", offset + signal) for signal, votes in score_inputs.items()]
            roots.append({"name": text, "node": len(nodes), "isTree": False})
            nodes.append({"name": "sum", "text": text, "class": index, "edges": edges})
    return nodes, roots


def _build_tree_node(formatter: RuleFormatter, node: Branch | Leaf, index: int, offset: int) -> Node:
    if isinstance(node, Leaf):
        return {"name": f"leaf{index}", "text": formatter.format_leaf(node)} | _find_leading_class(
            formatter.model, node.class_scores
        )
    edges = [("yes", offset + node.true), ("no", offset + node.false)]
    return {
        "name": f"node{index}, {format_unit_signal(node.unit)}",
        "text": formatter.format_condition(node.unit),
        "edges": edges,
    }


def _find_leading_class(model: ModelDefinition, votes: Mapping[int, int]) -> Node:
    """With two classes, a negative vote for one counts for the other."""
    if len(model.classes) == 2:
        margin = votes.get(1, 0) - votes.get(0, 0)
        return {"class": int(margin > 0)} if margin else {}
    best = max(votes, key=votes.__getitem__, default=None)
    return {"class": best} if best is not None and votes[best] > 0 else {}


def _build_signal_nodes(formatter: RuleFormatter, offset: int) -> list[Node]:
    model = formatter.model
    units: list[Node] = [{"text": formatter.format_condition(unit)} for unit in range(len(model.units))]
    tables: list[Node] = [
        {"text": formatter.format_lut(table), "edges": [("", offset + signal) for signal in table.inputs]}
        for table in model.tables
    ]
    return [{"name": format_signal_name(model, signal)} | node for signal, node in enumerate(units + tables)]


def _group_votes_by_class(model: ModelDefinition) -> dict[int, dict[int, int]]:
    """Maps each class index to the votes of its LUTs, by signal index."""
    score_inputs: dict[int, dict[int, int]] = {}
    for signal, table in enumerate(model.tables, len(model.units)):
        for index, votes in table.votes.items():
            score_inputs.setdefault(index, {})[signal] = votes
    return score_inputs
