"""Trains the points of a front in parallel, on this machine or on a Dask cluster."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from tlc.api.exploration.directory import ExploreDirectory
from tlc.api.exploration.points import find_smallest_point, train_point
from tlc.api.exploration.workers import WorkerLostError, map_locally, map_on_cluster
from tlc.data.dataset import Dataset
from tlc.report.pareto_points import ParetoPoint
from tlc.support.messages import format_count
from tlc.support.progress import show_progress
from tlc.training.options import TrainOptions

BUDGET_RATIO_TOLERANCE = 1.25  # the ratio of budgets at which the search for the smallest circuit stops


class Explorer:
    """`options` gives the family and the seed. Points that `directory` already holds are not trained again."""

    def __init__(
        self, dataset: Dataset, options: TrainOptions, directory: Path, jobs: int | None, scheduler: str | None
    ) -> None:
        self.dataset, self.options, self.jobs, self.scheduler = dataset, options, jobs, scheduler
        self.directory = ExploreDirectory(directory, dataset, options)
        self.points: dict[int, ParetoPoint] = {}  # by budget

    def train_budgets(self, budgets: Sequence[int]) -> None:
        self.points |= {budget: point for budget in budgets if (point := self.directory.find_point(budget))}
        missing_budgets = sorted(set(budgets) - set(self.points), reverse=True)  # the slowest first
        if not missing_budgets:
            return
        function = partial(train_point, self.dataset)
        tasks = [replace(self.options, max_luts=budget) for budget in missing_budgets]
        if self.scheduler is None:
            results = map_locally(function, tasks, self.jobs)
        else:
            results = map_on_cluster(function, tasks, self.scheduler)
        try:
            with closing(results), show_progress("Training the front", len(tasks), " points") as bar:
                for point, model_text in results:
                    self.directory.add_point(point, model_text)
                    self.points[point.budget] = point
                    bar.update()
        except WorkerLostError as error:
            saved_points = format_count(len(self.points), "finished point")
            raise WorkerLostError(f"{error}. Kept {saved_points}; run the command again to resume") from error

    def search_smallest_point(self, min_accuracy: float) -> ParetoPoint | None:
        """The smallest point that reaches an accuracy, after trying budgets between it and the next one down."""
        while best := find_smallest_point(self.points.values(), min_accuracy):
            lower_budget = max((budget for budget in self.points if budget < best.luts), default=0)
            if best.luts <= max(lower_budget * BUDGET_RATIO_TOLERANCE, lower_budget + 1):
                break
            ratio = (best.luts / lower_budget) ** (1 / 3) if lower_budget else 2
            self.train_budgets([max(round(best.luts / ratio**step), lower_budget + 1) for step in (1, 2)])
        return best
