"""`tlc.explore`."""

from pathlib import Path

from tlc.api.arguments import ExploreArguments
from tlc.api.datasets import load_dataset
from tlc.api.exploration.directory import CSV_FILE, PLOT_FILE
from tlc.api.exploration.explorer import Explorer
from tlc.api.results import ExploredPoint, ExploreResult
from tlc.api.signatures import accept_arguments
from tlc.report.pareto_points import find_pareto_front
from tlc.support.caches import ensure_cache_directory, ensure_config_directory
from tlc.support.files import write_files
from tlc.training.options import TrainOptions


@accept_arguments(ExploreArguments)
def explore(arguments: ExploreArguments) -> ExploreResult:
    """Train a LUT network for each budget, and write the models and their Pareto front to `output`.

    A second call resumes an interrupted one. Raises `InputError` if `output` holds a front for other data or options.
    """
    ensure_cache_directory("matplotlib")  # matplotlib needs both on import
    ensure_config_directory("matplotlib")
    from tlc.report.pareto_front import format_points_csv, make_point_records, render_pareto_plot

    directory, options = Path(arguments.output), arguments.convert_to(TrainOptions, max_luts=1)
    explorer = Explorer(load_dataset(arguments), options, directory, arguments.jobs, arguments.scheduler)
    explorer.train_budgets([int(budget) for budget in arguments.budgets])
    chosen = explorer.search_smallest_point(arguments.min_accuracy) if arguments.min_accuracy else None
    points = [point for _, point in sorted(explorer.points.items())]
    plot = render_pareto_plot(points, options.family)
    write_files({directory / CSV_FILE: format_points_csv(points), directory / PLOT_FILE: plot})
    records = [ExploredPoint(**record) for record in make_point_records(points)]
    recommended = chosen or find_pareto_front(points)[-1]
    return ExploreResult(
        folder=str(directory),
        held_out=points[0].held_out,
        points=records,
        chosen=str(directory / chosen.file_name) if chosen else None,
        recall={point.file_name: dict(point.recall) for point in points},
        recommended=records[points.index(recommended)],
        constant=recommended.is_constant,
        passed=not recommended.is_constant and bool(chosen or not arguments.min_accuracy),
    )
