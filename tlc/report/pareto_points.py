"""The area, accuracy and latency of a model trained within a LUT budget, and the Pareto front of such points."""

from collections.abc import Iterable

from msgspec import Struct

from tlc.compiler.options import BuildOptions


class ParetoPoint(Struct, frozen=True):
    budget: int
    luts: int
    accuracy: float  # R² for a regressor
    held_out: bool  # whether `accuracy` is measured on validation rows
    latency: int  # clocks, in the default pipelined build
    recall: tuple[tuple[str, float | None], ...] = ()  # by label, on the same rows as `accuracy`
    is_constant: bool = False  # whether the model predicts one class for data of several
    rmse: float | None = None  # a regressor's, on the same rows as `accuracy`

    @property
    def latency_ns(self) -> float:
        return self.latency * 1000 / BuildOptions().target_clock_mhz

    @property
    def file_name(self) -> str:
        return format_model_name(self.budget)


def format_model_name(budget: int) -> str:
    return f"luts-{budget}.json"


def find_pareto_front(points: Iterable[ParetoPoint]) -> list[ParetoPoint]:
    """The points that are more accurate than every smaller point, by increasing area."""
    front: list[ParetoPoint] = []
    for point in sorted(points, key=lambda point: (point.luts, -point.accuracy, point.budget)):
        if not front or point.accuracy > front[-1].accuracy:
            front.append(point)
    return front
