"""The self-checking testbench that is delivered with a design, and the test rows that it shares with `tlc sim`."""

import numpy as np

from tlc.compiler.directory import BuildDirectory
from tlc.compiler.manifest import Manifest
from tlc.compiler.targets import TARGETS
from tlc.compiler.vectors.generator import VectorGenerator
from tlc.hardware.interfaces.base import Interface
from tlc.hardware.interfaces.stimulus import Stimulus
from tlc.model.evaluator import ModelEvaluator
from tlc.model.fixed_point import RawInputLayout
from tlc.simulation.core_signals import compute_core_inputs, compute_expected_outputs
from tlc.simulation.thresholds import sample_thresholds
from tlc.simulation.vector_file import format_vectors
from tlc.support.arrays import Ints
from tlc.support.rendering import render_template

MAX_CELL_CYCLES = 20_000_000  # cells times cycles; about a minute in Icarus
MIN_TESTBENCH_ROWS = 64
RANDOM_WORD_COUNT = 4
# An interface that is not streaming takes many cycles per row, so it is tested on a sample of the rows.
MAX_TRANSACTION_STEPS, MAX_TRANSACTION_CYCLES, MIN_TRANSACTION_ROWS = 4_000, 100_000, 2


def render_testbench(manifest: Manifest, step_count: int) -> str:
    return render_template(
        f"testbench.{TARGETS[manifest.target].testbench}.j2",
        manifest=manifest,
        interface=manifest.interface,
        step_count=step_count,
        command=manifest.testbench_command,
    )


def build_stimulus(
    build: BuildDirectory, evaluator: ModelEvaluator, patterns: Ints, thresholds: Ints | None = None
) -> Stimulus:
    """`patterns` are rows as `build.input_layout` encodes them, and `evaluator` is that of the quantised model."""
    outputs = compute_expected_outputs(build, evaluator, patterns, thresholds)
    return build.manifest.interface.build_stimulus(compute_core_inputs(build, patterns, thresholds), outputs)


def convert_test_vectors(build: BuildDirectory, codes: Ints) -> Ints:
    """Converts rows of codes to the build's input layout, and adds rows at the limits of each raw word."""
    if not isinstance(layout := build.input_layout, RawInputLayout):
        return codes
    patterns, generator = layout.convert_codes_to_words(codes), np.random.default_rng(0)
    rows = [patterns]
    for column, field in layout.raw_fields.items():
        (low, high), minimum, maximum = field.word_range, field.format.min_word, field.format.max_word
        limits = np.unique(np.clip([minimum, low - 1, low, high, high + 1, maximum], minimum, maximum))
        words = np.concatenate([limits, generator.integers(minimum, maximum + 1, RANDOM_WORD_COUNT)])
        rows.append(patterns[generator.integers(len(patterns), size=len(words))])
        rows[-1][:, column] = words & field.max_code
    return np.vstack(rows)


def sample_interface_rows(interface: Interface, patterns: Ints) -> Ints:
    """The rows of `patterns` that a simulation sends through `interface`: all of them if it is streaming."""
    if interface.is_streaming:
        return patterns
    max_steps = min(MAX_TRANSACTION_STEPS, MAX_TRANSACTION_CYCLES // interface.cycles_per_step)
    return np.random.default_rng(0).permutation(patterns)[
        : max(MIN_TRANSACTION_ROWS, max_steps // interface.steps_per_row)
    ]


def render_testbench_files(build: BuildDirectory) -> dict[str, str]:
    """The testbench and its vector file, by file name. Empty for a target that has no testbench."""
    manifest, interface = build.manifest, build.manifest.interface
    if not (suffix := TARGETS[manifest.target].testbench):
        return {}
    generator = VectorGenerator(build.model, build.source_model)
    max_rows = max(MIN_TESTBENCH_ROWS, MAX_CELL_CYCLES // (manifest.cells + 1) // interface.steps_per_row)
    patterns = convert_test_vectors(build, generator.generate_vectors(generator.sample_pool())[:max_rows])
    patterns = sample_interface_rows(interface, patterns)
    stimulus = build_stimulus(build, generator.evaluator, patterns, sample_thresholds(build, patterns))
    return {
        f"{manifest.top}_tb.{suffix}": render_testbench(manifest, len(stimulus)),
        f"{manifest.top}_vectors.hex": format_vectors(interface, stimulus).decode(),
    }
