"""Renders a build's report as one self-contained HTML file."""

from collections.abc import Sequence
from math import log10
from pathlib import Path

from tlc.compiler.directory import BuildDirectory
from tlc.compiler.targets import TARGETS
from tlc.model.definition import format_label
from tlc.report.diagram import MAX_TERMS, build_diagram
from tlc.report.gates import build_gate_sheets
from tlc.report.precision_sweep import Curves
from tlc.report.report_data import ReportData
from tlc.report.rule_formatter import LOOKUP_LEGEND, RuleFormatter, quote_unprintable
from tlc.report.timing import build_timing_diagram
from tlc.support.messages import format_count
from tlc.support.rendering import render_template
from tlc.synthesis.layer_area import Layer, LayerAreas

XC7_REFERENCE_DEVICE = ("XC7A35T", 20_800)  # the name and LUT count, since that family has no list of devices


def render_report_html(
    build: BuildDirectory, report: ReportData, curves: Curves, layers: Sequence[Layer], area: LayerAreas | None
) -> str:
    return render_template(
        "report.html.j2",
        manifest=build.manifest,
        target=TARGETS[build.manifest.target],
        model=build.source_model,
        row_bits=build.input_layout.bits,
        classes=[quote_unprintable(format_label(label)) for label in build.source_model.classes],
        quote_unprintable=quote_unprintable,
        format_count=format_count,
        log10=log10,
        value_rule=build.manifest.output and RuleFormatter(build.source_model, max_terms=MAX_TERMS).format_value_rule(),
        lookup_legend=LOOKUP_LEGEND,
        data=report.data
        and ("standard input" if str(report.data) == "-" else quote_unprintable(Path(report.data).name)),
        report=report,
        diagram=build_diagram(build.source_model, build.model, report.sample_rows),
        gates=build_gate_sheets(build.model),
        curves=curves,
        threshold=binary.threshold if len(build.model.classes) == 2 and (binary := build.scores.binary) else None,
        reference_device=XC7_REFERENCE_DEVICE,
        layers=layers,
        area=area,
        timing=build_timing_diagram(build, report.first_batch),
    )
