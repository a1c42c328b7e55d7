"""A model as rules, in text and in JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from tlc.model.definition import Branch, Leaf, ModelDefinition, Tree
from tlc.model.features import NumberFeature
from tlc.report.rule_formatter import LOOKUP_LEGEND, RuleFormatter, format_signal_name, has_scaled_code, quote_name
from tlc.report.tree_shape import find_shared_branches

INDENT = "    "
VOTE_LEGEND = "The class with the most votes wins, and the first of them in a tie."


def format_rules(formatter: RuleFormatter) -> Iterator[str]:
    model = formatter.model
    yield model.summary
    yield from [formatter.format_value_rule()] if model.value_output else _format_classes(formatter)
    if codes := list(_format_codes(formatter)):
        yield from ["", *codes]
    is_single_tree = model.head.aggregation == "single_tree" or model.is_regression_tree
    for tree_index, tree in enumerate(model.trees):
        yield from [""] if is_single_tree else ["", f"tree {tree_index}:"]
        yield from _format_tree(formatter, tree, 0 if is_single_tree else 1)
    if model.tables:
        yield from _format_luts(formatter)


def _format_classes(formatter: RuleFormatter) -> Iterator[str]:
    model = formatter.model
    yield f"Classes: {', '.join(map(formatter.format_class, range(len(model.classes))))}"
    if model.head.aggregation != "single_tree":
        yield VOTE_LEGEND
    if formatter.score_per_vote and model.head.aggregation != "single_tree":
        yield "Votes are scaled to the scores of the model that was imported."
    if model.base_votes:
        yield f"Every row starts with {formatter.format_votes(model.base_votes)}."


def export_rules(model: ModelDefinition) -> dict[str, Any]:
    """Trees are flat node lists, since JSON parsers limit nesting depth. Numbers are not rounded."""
    formatter, names = RuleFormatter(model, digits=None), model.score_names

    def label_votes(votes: Mapping[int, int]) -> dict[str, int]:
        return {names[index]: count for index, count in votes.items()}

    def export_node(node: Branch | Leaf) -> dict[str, Any]:
        if isinstance(node, Branch):
            return {"if": formatter.format_condition(node.unit), "true": node.true, "false": node.false}
        return {"class": model.classes[node.class_index]} if node.votes is None else {"votes": label_votes(node.votes)}

    return {
        "summary": model.summary,
        "classes": model.classes,
        "output": model.value_output and vars(model.value_output) | {"rule": formatter.format_value_rule()},
        "base_votes": label_votes(model.base_votes),
        "codes": list(_format_codes(formatter)),
        "trees": [list(map(export_node, tree.nodes)) for tree in model.trees],
        "units": {format_signal_name(model, unit): formatter.format_condition(unit) for unit in model.table_units},
        "tables": {
            format_signal_name(model, signal): {"if": formatter.format_lut(table), "votes": label_votes(table.votes)}
            for signal, table in enumerate(model.tables, len(model.units))
        },
    }


def _format_codes(formatter: RuleFormatter) -> Iterator[str]:
    model = formatter.model
    for column in sorted(model.used_features):
        if isinstance(feature := model.features[column], NumberFeature) and feature.code and has_scaled_code(feature):
            name, offset, (low, high) = quote_name(feature.name), feature.code.offset, feature.code_range
            shifted = (
                f"({name} {'+' if offset < 0 else '-'} {formatter.format_number(abs(offset))})" if offset else name
            )
            step = formatter.format_number(feature.code.step)
            yield f"code({name}) = floor({shifted} / {step}), from {low:.0f} to {high:.0f}"


def _format_tree(formatter: RuleFormatter, tree: Tree, base_indent: int) -> Iterator[str]:
    """Nests the smaller subtree and continues the larger as `elif`, which bounds the indentation."""
    shared, sizes = find_shared_branches(tree), dict[int, int]()
    for index in reversed(tree.topological_order):
        node = tree.nodes[index]
        children = {node.true, node.false} - shared if isinstance(node, Branch) else ()
        sizes[index] = 1 + sum(sizes[child] for child in children)

    def format_terminal(index: int) -> str | None:
        if isinstance(node := tree.nodes[index], Leaf):
            return formatter.format_leaf(node)
        return f"go to node {index}" if index in shared else None

    if isinstance(root := tree.nodes[0], Leaf):
        yield f"{INDENT * base_indent}always: {formatter.format_leaf(root)}"
        return
    for start in (index for index in tree.topological_order if index in shared or not index):
        if start:
            yield f"{INDENT * base_indent}node {start}:"
        stack = [(start, base_indent + bool(start), "if")]
        while stack:
            index, depth, keyword = stack.pop()
            if keyword == "else":
                yield f"{INDENT * depth}else: {format_terminal(index)}"
                continue
            node = tree.nodes[index]
            assert isinstance(node, Branch)
            true_size, false_size = (0 if format_terminal(child) else sizes[child] for child in (node.true, node.false))
            is_active = true_size <= false_size
            first, rest = (node.true, node.false) if is_active else (node.false, node.true)
            condition = formatter.format_condition(node.unit, is_active)
            yield f"{INDENT * depth}{keyword} {condition}: {format_terminal(first) or ''}".rstrip()
            stack.append((rest, depth, "else" if format_terminal(rest) else "elif"))
            if not format_terminal(first):
                stack.append((first, depth + 1, "if"))


def _format_luts(formatter: RuleFormatter) -> Iterator[str]:
    model = formatter.model
    yield ""
    for unit in model.table_units:
        yield f"{format_signal_name(model, unit)} = {formatter.format_condition(unit)}"
    formulas = list(map(formatter.format_lut, model.tables))
    yield from ["", LOOKUP_LEGEND] if any(formula.startswith("lookup") for formula in formulas) else [""]
    for signal, (table, formula) in enumerate(zip(model.tables, formulas, strict=True), len(model.units)):
        yield (
            f"{format_signal_name(model, signal)} = {formula}"
            + f"  ->  {formatter.format_votes(table.votes)}" * bool(table.votes)
        )
