"""Simulates a build and collects the statistics for its report."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.data.row_encoding import RowReader
from tlc.quantisation.uniform_rows import sample_uniform_rows
from tlc.report.importance import compute_importances
from tlc.report.residuals import ResidualPlot, build_residual_plot
from tlc.simulation.check import SimulationResult, simulate_build
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError

RANDOM_ROW_COUNT = 2_000
MAX_SAMPLE_ROWS = 10_000
MAX_SAMPLE_ELEMENTS = 1_000_000

ConfusionMatrix = Counter[tuple[int, int]]  # row counts by reference class and circuit class


@dataclass
class ReportData:
    data: str | None  # None for random rows
    first_batch: Floats
    sample_rows: Floats  # a uniform reservoir sample of all rows
    software_confusion: ConfusionMatrix = field(default_factory=Counter)
    label_confusion: ConfusionMatrix = field(default_factory=Counter)  # -1 is a label that is not a class
    residual_plot: ResidualPlot | None = None
    simulation: SimulationResult = field(default_factory=SimulationResult)
    warnings: list[str] = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)


def collect_report_data(build: BuildDirectory, reader: RowReader | None, simulator: str | None) -> ReportData:
    """Simulates `build` on the rows of `reader`, or on uniform random rows if that is None."""
    model = build.source_model
    no_rows = np.zeros((0, len(model.features)))
    report = ReportData(reader.source if reader else None, no_rows, no_rows)
    sample_size = min(MAX_SAMPLE_ROWS, MAX_SAMPLE_ELEMENTS // max(len(model.features), 1))
    generator, sample_keys = np.random.default_rng(0), np.zeros(0)
    values_and_targets: list[Floats] = []

    def record_batch(rows: Floats, labels: Ints | None, circuit_classes: Ints, software_classes: Ints) -> None:
        nonlocal sample_keys
        if not model.value_output:
            report.software_confusion.update(zip(software_classes.tolist(), circuit_classes.tolist(), strict=True))
            if labels is not None:
                report.label_confusion.update(zip(labels.tolist(), circuit_classes.tolist(), strict=True))
        elif labels is not None:
            values_and_targets.append(np.array([circuit_classes, labels])[:, np.isfinite(labels)])
        if not len(report.first_batch):
            report.first_batch = rows
        sample_keys = np.concatenate([sample_keys, generator.random(len(rows))])
        indices = np.sort(np.argsort(sample_keys)[:sample_size])
        sample_keys, report.sample_rows = sample_keys[indices], np.vstack([report.sample_rows, rows])[indices]

    batches = reader or [(sample_uniform_rows(model)[:RANDOM_ROW_COUNT], None)]
    report.simulation = simulate_build(build, batches, simulator, record_batch)
    if not report.simulation.data_rows and not report.simulation.mismatch:
        raise InputError(f"{reader and reader.source} has no rows")
    if report.simulation.metrics:
        report.residual_plot = build_residual_plot(*np.hstack(values_and_targets))
    if not report.simulation.mismatch:
        report.importances = compute_importances(build.model, report.sample_rows)
    report.warnings = reader.format_warnings() if reader else []
    return report
