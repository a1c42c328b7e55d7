"""Runs rows through a build, and compares its outputs in every cycle with the quantised model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.compiler.vectors.generator import VectorGenerator
from tlc.hardware.interfaces.base import Interface
from tlc.hardware.interfaces.signals import get_low_words, get_value_at
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.model.definition import format_label
from tlc.model.evaluator import ModelEvaluator
from tlc.model.metrics import RegressionMetrics
from tlc.simulation.class_metrics import ClassMetrics, ClassMetricsAccumulator
from tlc.simulation.core_signals import compute_core_inputs, compute_expected_outputs
from tlc.simulation.diagnosis import diagnose_mismatch, format_unit_location
from tlc.simulation.reachability import Coverage, cover_leaves
from tlc.simulation.simulator import ObservedOutputs, Simulator
from tlc.simulation.simulators import choose_simulator
from tlc.simulation.testbench import build_stimulus, convert_test_vectors, sample_interface_rows
from tlc.simulation.thresholds import sample_thresholds
from tlc.simulation.trace import Trace
from tlc.simulation.values import ValueComparison
from tlc.support.arrays import Bools, Floats, Ints
from tlc.support.errors import ToolError
from tlc.support.progress import show_progress

EFFORT_WITHOUT_DATA = 4
MIN_OPTIMISED_ROWS = 100_000
SIGNIFICANCE_LEVEL = 0.001  # of the binomial test of the disagreement count against the build's bound
HEXADECIMAL_PORTS = ("scores_o", "m_axis_tdata", "s_axi_rdata")

LabelledRows = tuple[Floats, Ints | None]  # rows, and their true classes if known
# Rows, labels, and the circuit's and the software's classes. A regressor has targets, and the circuit's values.
BatchCallback = Callable[[Floats, np.ndarray | None, np.ndarray, Ints], None]


@dataclass(frozen=True)
class Mismatch:
    row: int | None  # from 1; None if no result was expected in that cycle
    generated: bool  # whether the row is a test vector, rather than a row of data
    cycle: int
    fault: str  # the port, with its actual and expected values
    codes: dict[str, int]
    unit: str | None
    vcd: str | None
    vcd_first_cycle: int | None  # None if the waveform is of a separate run of the row
    units_seen: bool = True  # whether the simulator exposes the units


@dataclass
class SimulationResult:
    simulator: str = ""
    cycles: int = 0
    latency: int | None = None  # as measured
    generated_rows: int = 0
    data_rows: int = 0
    disagreements: int = 0  # with the software classifier
    labelled_rows: int = 0
    circuit_right: int = 0
    software_right: int = 0
    metrics: RegressionMetrics | None = None  # a regressor's, on the rows that have a target
    software_metrics: RegressionMetrics | None = None
    coverage: Coverage | None = None
    mismatch: Mismatch | None = None
    wrapper_rows: int | None = None  # if the rows went to the core directly: those that also went through the wrapper
    max_disagreement: float | None = None  # the build's bound
    adjusted: dict | None = None  # the counts of data rows with a clamped, unseen or missing value
    class_metrics: ClassMetrics | None = None  # of the circuit, on labelled rows

    @property
    def passed(self) -> bool:
        return not self.mismatch and not self.exceeds_bound(self.max_disagreement)

    @property
    def agreement(self) -> float | None:
        return 1 - self.disagreements / self.data_rows if self.data_rows else None

    @property
    def accuracy(self) -> float | None:
        return self.circuit_right / self.labelled_rows if self.labelled_rows else None

    @property
    def software_accuracy(self) -> float | None:
        return self.software_right / self.labelled_rows if self.labelled_rows else None

    def exceeds_bound(self, bound: float | None) -> bool:
        """Whether the disagreement rate is significantly above `bound`."""
        if bound is None or self.disagreements <= bound * self.data_rows:
            return False
        from scipy.special import bdtrc

        return bool(bdtrc(self.disagreements - 1, self.data_rows, bound) < SIGNIFICANCE_LEVEL)


def simulate_build(
    build: BuildDirectory,
    data: Iterable[LabelledRows] | None = None,
    simulator: str | None = None,
    on_batch: BatchCallback | None = None,
) -> SimulationResult:
    """Simulates the batches of `data`, then generated test vectors, and stops at the first mismatch.

    If the interface is not streaming, those rows go to the core, and a sample of the test vectors then goes through
    the wrapper. `simulator` is a simulator's name. `on_batch` is called after each batch of `data`.
    """
    result, batches = SimulationResult(max_disagreement=build.manifest.fidelity.max_disagreement), iter(data or ())
    first_batches = list(islice(batches, 2))  # enough to distinguish a long run from a short one
    generator = VectorGenerator(build.model, build.source_model, EFFORT_WITHOUT_DATA if data is None else 1)
    pool, software = generator.sample_pool(), ModelEvaluator(build.source_model)
    if data is None:
        pool, result.coverage = cover_leaves(generator, pool)
    test_vectors = convert_test_vectors(build, generator.generate_vectors(pool))
    row_count, design = len(test_vectors) + sum(len(rows) for rows, _ in first_batches), build.select_streaming_top()
    simulator_type = choose_simulator(design, simulator, row_count * design.manifest.interface.steps_per_row)
    result.simulator, comparison = simulator_type.name, ValueComparison(build) if build.manifest.output else None
    class_metrics = ClassMetricsAccumulator(build)
    with (
        design.open_work_directory() as directory,
        show_progress(f"Simulating in {result.simulator}", unit=" rows") as progress,
    ):
        instance = simulator_type(design, directory, optimise=len(first_batches) > 1 or row_count > MIN_OPTIMISED_ROWS)
        for rows, labels in chain(first_batches, batches):
            patterns = build.input_layout.encode_rows(rows)
            classes = _check_rows(instance, generator.evaluator, patterns, result, generated=False)
            if result.mismatch:
                return result
            software_classes = software.classify_rows(rows)
            result.data_rows += len(rows)
            if comparison:
                values, disagreement_count = comparison.add_batch(classes, software_classes, labels)
                result.disagreements += disagreement_count
            else:
                result.disagreements += int((classes != software_classes).sum())
            if labels is not None and not comparison:
                class_metrics.add_batch(rows, labels, classes)
                result.labelled_rows += len(rows)
                result.circuit_right += int((classes == labels).sum())
                result.software_right += int((software_classes == labels).sum())
            if on_batch:
                on_batch(rows, labels, values if comparison else classes, software_classes)
            progress.update(len(rows))
        if comparison:
            result.metrics, result.software_metrics = comparison.compute_metrics()
        result.class_metrics = class_metrics.compute_metrics()
        _check_rows(instance, generator.evaluator, test_vectors, result, generated=True)
        result.generated_rows = len(test_vectors)
        if design is not build and not result.mismatch:
            patterns = sample_interface_rows(build.manifest.interface, test_vectors)
            stimulus = build_stimulus(build, generator.evaluator, patterns, sample_thresholds(build, patterns))
            result.wrapper_rows = len(patterns)
            instance = choose_simulator(build, simulator, len(stimulus))(build, directory)
            _check_stimulus(instance, stimulus, patterns, result, generated=True)
    return result


def replay_trace(build: BuildDirectory, trace: Trace, simulator: str | None = None) -> SimulationResult:
    """Simulates only the cycles of `trace`. The latency is not measured."""
    design = build.select_streaming_top()
    stimulus = trace.build_stimulus(design, ModelEvaluator(build.model))
    simulator_type = choose_simulator(design, simulator, len(stimulus))
    result = SimulationResult(simulator_type.name, latency=build.manifest.latency)
    with design.open_work_directory() as directory:
        _check_stimulus(simulator_type(design, directory), stimulus, trace.patterns, result, generated=False)
    return result


def _check_rows(
    simulator: Simulator, evaluator: ModelEvaluator, patterns: Ints, result: SimulationResult, generated: bool
) -> Ints:
    """Returns each row's class or `value_o`, which is also the circuit's unless `result` now has a mismatch."""
    thresholds = sample_thresholds(simulator.build, patterns) if generated else None
    outputs = compute_expected_outputs(simulator.build, evaluator, patterns, thresholds)
    stimulus = simulator.interface.build_stimulus(compute_core_inputs(simulator.build, patterns, thresholds), outputs)
    _check_stimulus(simulator, stimulus, patterns, result, generated)
    return get_low_words(outputs[simulator.build.manifest.prediction_port])


def _check_stimulus(
    simulator: Simulator, stimulus: Stimulus, patterns: Ints, result: SimulationResult, generated: bool
) -> None:
    """Runs `stimulus`, and records its cycles and its first mismatch in `result`."""
    build, interface, observed = simulator.build, simulator.interface, simulator.run_stimulus(stimulus)
    if (step_count := len(observed.signals[interface.output_ports[0].name])) != len(stimulus):
        raise ToolError(f"{simulator.name} stopped after {step_count} of {len(stimulus)} steps")
    if result.latency is None:
        result.latency = _measure_latency(interface, observed)
    differences, step_cycles = _find_differences(interface, stimulus, observed), interface.cycles_per_step
    if (steps := np.flatnonzero(np.any(list(differences.values()), axis=0))).size:
        step, row = int(steps[0]), int(stimulus.row[steps[0]])
        port = next(name for name, differs in differences.items() if differs[step])
        actual, expected = (
            _format_value(build, port, get_value_at(s.signals[port], step)) for s in (observed, stimulus)
        )
        is_undefined = port in observed.undefined and observed.undefined[port][step]
        description = f"{port} is {'undefined' if is_undefined else actual} and should be {expected}"
        if port in (interface.valid_ports or ()) and result.latency not in (None, build.manifest.latency):
            description += f"; the measured latency is {result.latency}, not {build.manifest.latency}"
        unit, has_unit_values, vcd_path, first_step = diagnose_mismatch(simulator, stimulus, step, patterns)
        codes = zip(build.input_layout.fields, patterns[row].tolist(), strict=True)
        result.mismatch = Mismatch(
            row=row + 1 + (0 if generated else result.data_rows) if stimulus.output_valid[step] else None,
            generated=generated,
            cycle=result.cycles + step * step_cycles,
            fault=description,
            codes={field.feature.name: code for field, code in codes if field.bits},
            unit=None if unit is None else format_unit_location(build.model, unit),
            vcd=str(vcd_path) if vcd_path else None,
            vcd_first_cycle=None if first_step is None else result.cycles + first_step * step_cycles,
            units_seen=has_unit_values,
        )
    result.cycles += len(stimulus) * step_cycles


def _find_differences(interface: Interface, stimulus: Stimulus, observed: ObservedOutputs) -> dict[str, Bools]:
    """For each output port, a mask of the steps in which it is wrong. Ports without a qualifier come first."""
    differences = {}
    for port in sorted(interface.output_ports, key=lambda port: port.qualifier is not None):
        differs = np.any(observed.signals[port.name] != stimulus.signals[port.name], axis=1)
        differs |= observed.undefined.get(port.name, False)
        differs[0] &= not interface.core.latency  # registers are undefined until the first reset
        differences[port.name] = differs & (stimulus.signals[port.qualifier][:, 0] == 1 if port.qualifier else True)
    return differences


def _measure_latency(interface: Interface, observed: ObservedOutputs) -> int | None:
    """Uses the single row that follows the first reset. None if no result appears."""
    if not interface.valid_ports:
        return 0
    steps = np.flatnonzero(get_low_words(observed.signals[interface.valid_ports[1]])[1:] == 1)
    return int(steps[0]) + 1 - interface.steps_per_row if steps.size else None


def _format_value(build: BuildDirectory, port: str, value: int) -> str:
    if port == "class_o" and value < len(build.model.classes):
        return f"{value} ({format_label(build.model.classes[value])!r})"
    return hex(value) if port in HEXADECIMAL_PORTS else str(value)
