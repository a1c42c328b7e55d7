"""Train a model for each of several LUT budgets, and show accuracy against area and latency."""

from pathlib import Path

import tlc
from tlc.api.arguments import ExploreArguments
from tlc.cli.output import CommandOutput
from tlc.cli.recall import format_recall

EXAMPLES = (
    "tlc explore data.csv",
    "tlc explore data.csv --min-accuracy 0.95 --family ecp5",
    "tlc explore data.csv --budgets 100 300 1000 --scheduler tcp://cluster:8786",
)


def run(arguments: ExploreArguments) -> CommandOutput:
    from tlc.api.exploration.directory import CSV_FILE, PLOT_FILE

    result = tlc.explore(**vars(arguments))
    directory, best, goal = Path(result.folder), result.recommended, arguments.min_accuracy
    rows = "held-out" if result.held_out else "training"
    metric, spec = ("R² and RMSE", ".4f") if arguments.task == "regression" else ("accuracy", ".2%")
    lines = [f"Area on {arguments.family}, {metric} on {rows} rows, and estimated latency; * is on the Pareto front."]
    lines += [
        f"{'*' if point.on_front else ' '} {point.luts:5} LUTs  {point.accuracy:7{spec}}  "
        f"{'' if point.rmse is None else f'{point.rmse:<9.4g}'}"
        f"{point.latency:2} clocks, {point.latency_ns:3.0f} ns  {directory / point.model}"
        for point in result.points
    ]
    lines += format_recall({best.model: result.recall[best.model]})
    lines.append(f"Wrote {directory / CSV_FILE} and {directory / PLOT_FILE}")
    if result.constant:
        hint = "try --class-weight balanced if a class is rare, or larger --budgets"
        return CommandOutput(result, lines, failure=f"{best.model} is constant: it predicts one class; {hint}")
    if not result.passed:
        hint = f"the best has {best.accuracy:{spec}} in {best.luts} LUTs; try larger --budgets"
        return CommandOutput(result, lines, failure=f"no circuit reached {goal:{spec}}: {hint}")
    if result.chosen:
        lines.append(f"The smallest to reach {goal:{spec}} is {result.chosen}, with {best.luts} LUTs.")
    return CommandOutput(result, lines, ["compile", directory / best.model])
