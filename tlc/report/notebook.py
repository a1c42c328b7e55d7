"""The notebook view of a model. An iframe isolates the tree viewer's style and script from other notebook cells."""

from dataclasses import replace
from itertools import accumulate, islice

from tlc.model.definition import ModelDefinition
from tlc.report.diagram import build_diagram
from tlc.report.rule_formatter import RuleFormatter
from tlc.report.rules import format_rules
from tlc.support.rendering import render_template

MAX_NODES = 10_000  # a notebook saves its outputs, so a large ensemble is truncated
MAX_RULE_LINES = 200
MAX_RULE_TERMS = 8


def render_notebook_html(model: ModelDefinition) -> str:
    tree_count = max(1, sum(total <= MAX_NODES for total in accumulate(len(tree.nodes) for tree in model.trees)))
    displayed = replace(model, trees=model.trees[:tree_count])
    lines = list(islice(format_rules(RuleFormatter(model, max_terms=MAX_RULE_TERMS)), MAX_RULE_LINES + 1))
    frame = render_template("tree-frame.html.j2", diagram=build_diagram(displayed))
    return render_template(
        "notebook.html.j2", model=model, displayed=displayed, frame=frame, lines=lines, max_lines=MAX_RULE_LINES
    )
