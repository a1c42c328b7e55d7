"""Formats Pareto points as records, CSV and an SVG plot."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, ScalarFormatter

from tlc.report.pareto_points import ParetoPoint, find_pareto_front


def make_point_records(points: Sequence[ParetoPoint]) -> list[dict[str, Any]]:
    front = find_pareto_front(points)
    return [
        {
            "budget": point.budget,
            "luts": point.luts,
            "accuracy": point.accuracy,
            "latency": point.latency,
            "latency_ns": point.latency_ns,
            "on_front": point in front,
            "model": point.file_name,
        }
        | ({} if point.rmse is None else {"rmse": point.rmse})
        for point in points
    ]


def format_points_csv(points: Sequence[ParetoPoint]) -> str:
    """No field needs quoting, since none contains a comma or user input."""
    rows = make_point_records(points)
    return "".join(",".join(map(str, values)) + "\n" for values in (rows[0], *(row.values() for row in rows)))


def get_accuracy_label(points: Sequence[ParetoPoint]) -> str:
    metric = "accuracy" if points[0].rmse is None else "R²"
    return f"{metric} on {'held-out' if points[0].held_out else 'training'} rows"


def render_pareto_plot(points: Sequence[ParetoPoint], family: str) -> str:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    area, latency = figure.subplots(1, 2, sharey=True)
    front = find_pareto_front(points)
    areas = {point: max(point.luts, 1) for point in points}  # a logarithmic axis cannot show 0 LUTs
    area.plot([areas[point] for point in front], [point.accuracy for point in front], color="C0")
    for point in points:
        colour = "C0" if point in front else "0.6"
        area.plot(areas[point], point.accuracy, "o", color=colour)
        latency.plot(point.latency_ns, point.accuracy, "o", color=colour)
        latency.annotate(f"{point.luts} LUTs", (point.latency_ns, point.accuracy), (5, -3), textcoords="offset points")
    area.set(xscale="log", xlabel=f"LUTs on {family}, by Yosys", ylabel=get_accuracy_label(points))
    area.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter(), minor_formatter=NullFormatter()
    )
    if points[0].rmse is None:
        area.yaxis.set_major_formatter(PercentFormatter(1))
    area.grid(alpha=0.3)
    latency.set(xlabel="estimated latency when pipelined, ns")
    latency.margins(x=0.3)
    latency.grid(alpha=0.3)
    text = io.StringIO()
    with rc_context({"svg.hashsalt": "tlc", "svg.fonttype": "none"}):  # a fixed salt makes the output deterministic
        figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()
