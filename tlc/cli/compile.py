"""Compile a model to a build directory: Verilog, VHDL, Amaranth, C or threshold gates."""

from collections import Counter
from typing import TYPE_CHECKING

import tlc
from tlc.api.arguments import CompileArguments
from tlc.cli.output import CommandOutput

if TYPE_CHECKING:
    from tlc.compiler.manifest import Fidelity


EXAMPLES = (
    "tlc compile model.json --target verilog",
    "tlc compile model.json --pipeline 0 --name digits -o rtl",
    "tlc compile model.json --data test.csv --max-disagreement 0.5%",
    "tlc compile model.json --raw-inputs --input-format u8 --input-format temperature=s12f4",
    "tlc compile model.json --target vhdl --interface axis --bus-width 32",
)
MAX_NAMES_SHOWN = 5
BOUND_TOLERANCE = 1.2  # times the bound: even fine input words add a little to an estimate
DISAGREEMENT_FORMATS = {
    "exact": "none beyond the rounding of the value",
    "data": "{:.2%} of the data's rows (measured)",
    "margins": "at most {:.2%} of rows (an upper estimate, from the margins in the model file)",
    "uniform": "unknown without --data ({:.2%} if the inputs were uniform over their ranges)",
}


def run(arguments: CompileArguments) -> CommandOutput:
    build = tlc.compile(**vars(arguments))
    result, manifest = build.result, build.manifest
    widths = [bits for bits in result.input_bits.values() if bits]
    rate = manifest.interface.describe_throughput()
    lines = [
        f"Inputs: {len(widths)} of {len(result.input_bits)} features, {_format_span(widths)} bits each, "
        f"{sum(widths)} in all",
        *_format_raw_words(build),
        f"Units: {len(result.weight_bits)}, with weights of {_format_span(result.weight_bits)} bits",
        *_format_value_port(build),
        *format_disagreement(build),
        f"Latency: {result.latency}, at {rate}" if result.latency else "Latency: 0, combinational",
        *_format_timing_miss(build),
        f"Wrote {build.path}: module {result.top} in {', '.join(manifest.sources)}; see {result.top}.md",
        *(f"Your edited file is now {path}" for path in result.backups),
    ]
    if result.removed:
        lines.append(f"Removed the previous build's {', '.join(result.removed)}")
    return CommandOutput(result, lines, ["sim", build.path])


def format_disagreement(build: tlc.Build) -> list[str]:
    fidelity = build.manifest.fidelity
    disagreement = DISAGREEMENT_FORMATS[fidelity.basis].format(fidelity.disagreement) if not fidelity.exact else None
    exactness = "none, exact on every input" + (" word" if build.manifest.codes else "")
    software = "model" if build.manifest.output else "classifier"
    return [
        f"Disagreement with the software {software}: {disagreement or exactness}",
        *_format_full_precision(build),
        *_format_coarse_words(fidelity),
    ]


def _format_value_port(build: tlc.Build) -> list[str]:
    if not (port := build.manifest.output):
        return []
    error = build.manifest.fidelity.max_value_error
    word = f"{port.bits} {'signed' if port.signed else 'unsigned'} bits"
    rounding = f", rounded by at most {error:.3g}" if error else ""
    return [f"Output: value = {port.offset:g} + {port.step:g} * value_o, in {word}{rounding}"]


def _format_full_precision(build: tlc.Build) -> list[str]:
    if not (bits := build.manifest.fidelity.input_bits_with_data):
        return []
    return [f"Without rows, weights and inputs keep 24 significant bits; with --data, about {bits} input bits would do"]


def _format_coarse_words(fidelity: Fidelity) -> list[str]:
    if not fidelity.max_disagreement or fidelity.disagreement <= BOUND_TOLERANCE * fidelity.max_disagreement:
        return []
    return [
        f"That is over the bound of {fidelity.max_disagreement:.2%}, since the raw words round the values down. "
        "A finer --input-format reduces it"
    ]


def _format_timing_miss(build: tlc.Build) -> list[str]:
    timing = build.manifest.timing
    if (
        not timing
        or timing.estimated_fmax_mhz >= timing.clock_mhz
        or not (timing.clock_given or build.manifest.latency)
    ):
        return []
    stages = timing.required_latency
    hint = f"that clock needs --pipeline {stages}" if stages else "no pipeline depth reaches it, so lower --clock"
    return [f"Timing: an estimated {timing.estimated_fmax_mhz:.0f} MHz misses {timing.clock_mhz:g} MHz; {hint}"]


def _format_raw_words(build: tlc.Build) -> list[str]:
    from tlc.model.fixed_point import RawInputLayout, covers_range, saturates_training_values

    if not build.manifest.codes or not isinstance(layout := build.input_layout, RawInputLayout):
        return []
    if not (words := list(layout.raw_fields.values())):
        return []
    formats = ", ".join(f"{count} of {word}" for word, count in Counter(f.format for f in words).most_common())
    features = build.source_model.features
    narrow = [
        repr(field.feature.name)
        for index, field in layout.raw_fields.items()
        if not covers_range(field.format, features[index])
        and not saturates_training_values(field.format, features[index])
    ]
    if not narrow:
        return [f"Raw words: {formats}"]
    names = ", ".join(narrow[:MAX_NAMES_SHOWN]) + (", ..." if len(narrow) > MAX_NAMES_SHOWN else "")
    caveat = f"the model's range goes beyond the word for {names}, and the figures below leave that part out"
    return [f"Raw words: {formats}; {caveat}"]


def _format_span(numbers: list[int]) -> str:
    low, high = min(numbers, default=0), max(numbers, default=0)
    return str(low) if low == high else f"{low} to {high}"
