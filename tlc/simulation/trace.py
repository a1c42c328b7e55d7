"""Trace files: CSV with a column for each input port of the core except the clock, and a line per rising edge."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.hardware.interfaces.plain import Schedule
from tlc.hardware.interfaces.ports import CLOCK_PORT
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.model.evaluator import ModelEvaluator
from tlc.simulation.core_signals import compute_core_inputs, compute_expected_outputs
from tlc.support.arrays import Bools, Ints
from tlc.support.errors import InputError


@dataclass(frozen=True)
class Trace:
    patterns: Ints  # one row per line
    controls: dict[str, Bools]  # the other input ports, by name
    thresholds: Ints | None  # None without that port

    def build_stimulus(self, build: BuildDirectory, evaluator: ModelEvaluator) -> Stimulus:
        """A reset, the lines, then idle cycles until the pipeline is empty. A wrapper gets only the lines' rows."""
        manifest, line_count = build.manifest, len(self.patterns)
        inputs = compute_core_inputs(build, self.patterns, self.thresholds)
        outputs = compute_expected_outputs(build, evaluator, self.patterns, self.thresholds)
        if manifest.wrapper or not manifest.latency:
            return manifest.interface.build_stimulus(inputs, outputs)
        padding = 1, manifest.latency + 1
        schedule = Schedule(
            reset=np.pad(self.controls["rst_i"], padding, constant_values=(True, False)),
            enable=np.pad(self.controls.get("enable_i", np.ones(line_count, bool)), padding, constant_values=True),
            valid=np.pad(self.controls["valid_i"], padding),
            row=np.pad(np.arange(line_count), padding, mode="edge"),
        )
        return schedule.build_stimulus(manifest.interface.core, inputs, outputs)


def read_trace(build: BuildDirectory, path: Path) -> Trace | None:
    """Returns None unless the file's header is exactly the port names. Raises InputError for an invalid line."""
    ports = build.manifest.interface.core.ports
    widths = {port.name: port.bits for port in ports if port.direction == "input" and port.name != CLOCK_PORT}
    row_port_names = [port.name for port in build.manifest.row_ports]
    if not path.is_file() or any(feature.name in row_port_names for feature in build.model.features):
        return None
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        names = file.readline(len(",".join(widths)) + 2).strip().split(",")
        if sorted(names) != sorted(widths):
            return None
        columns: dict[str, list[int]] = {name: [] for name in names}
        for row_number, fields in enumerate(filter(None, csv.reader(file)), 1):
            try:
                for name, text in zip(names, fields, strict=True):
                    if not 0 <= (value := int(text, 0)) < 1 << widths[name]:
                        raise ValueError
                    columns[name].append(value)
            except ValueError as error:
                raise InputError(f"{path}, row {row_number}: each port needs an integer that fits its width") from error
    lines = zip(*map(columns.pop, row_port_names), strict=True)
    if not (words := [build.manifest.join_row(dict(zip(row_port_names, line, strict=True))) for line in lines]):
        raise InputError(f"{path} has no rows")
    codes = [[word >> field.lsb & (1 << field.bits) - 1 for field in build.input_layout.fields] for word in words]
    thresholds = np.array(columns.pop("threshold_i")) if "threshold_i" in columns else None
    controls = {name: np.array(values, bool) for name, values in columns.items()}
    return Trace(np.array(codes, np.uint64).view(np.int64), controls, thresholds)
