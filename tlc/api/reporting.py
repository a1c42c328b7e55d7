"""`Build.write_report`."""

from pathlib import Path

from tlc.api.arguments import ReportArguments
from tlc.api.checking import open_stimulus_rows
from tlc.api.notes import warn_notes
from tlc.api.results import ReportResult
from tlc.compiler.directory import BuildDirectory
from tlc.report.destination import ReportDestination
from tlc.report.page import render_report_html
from tlc.report.precision_sweep import sweep_precision
from tlc.report.report_data import collect_report_data
from tlc.synthesis.layer_area import extract_layers, measure_layers

MIN_SLOW_SYNTHESIS_CELLS = 1000


def write_report(build: BuildDirectory, arguments: ReportArguments) -> ReportResult:
    destination = ReportDestination.from_build(build, Path(arguments.output) if arguments.output else None)
    data = collect_report_data(build, open_stimulus_rows(build, arguments), arguments.simulator)
    simulation, curves, area = data.simulation, None, None
    if not simulation.mismatch:
        warn_notes(data.warnings)
        curves = sweep_precision(build.source_model, data.sample_rows)
        layers = extract_layers(build, family := build.manifest.select_family(arguments.family))
        if not arguments.no_area:
            if build.manifest.cells > MIN_SLOW_SYNTHESIS_CELLS:
                warn_notes(["Yosys may take minutes on a circuit of this size; `no_area=True` skips it"])
            area = measure_layers(build, layers, family)
        destination.write_html(render_report_html(build, data, curves, layers, area))
    return ReportResult(
        output=str(destination.path),
        simulator=simulation.simulator,
        rows=simulation.data_rows,
        disagreements=simulation.disagreements,
        accuracy=simulation.accuracy,
        disagreement_by_bits=curves,
        area=area,
        feature_importances=data.importances,
        simulation=simulation,
        passed=not simulation.mismatch if arguments.data is None else simulation.passed,
    )
