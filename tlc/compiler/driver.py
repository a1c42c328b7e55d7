"""The compiler's steps in order: quantise, build the netlist, emit, write."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from msgspec import json, structs

from tlc.compiler.circuit import build_logic, insert_registers, make_input_layout
from tlc.compiler.collateral import render_collateral
from tlc.compiler.directory import (
    QUANTISED_MODEL_FILE,
    SOURCE_MODEL_FILE,
    BuildDirectory,
    BuildModels,
    list_manifest_entries,
    write_build,
)
from tlc.compiler.fidelity import measure_fidelity
from tlc.compiler.manifest import FORMAT, VERSION, Manifest
from tlc.compiler.options import BuildOptions
from tlc.compiler.reloading import check_reloadable, make_configuration, render_image_file
from tlc.compiler.scores import CircuitScores
from tlc.compiler.sources import emit_sources
from tlc.compiler.values import apply_value_options, describe_value_port
from tlc.hardware.ports import PortRole
from tlc.model.contents import erase_contents
from tlc.model.definition import ModelDefinition, format_label
from tlc.model.fixed_point import RawInputLayout, apply_input_formats, check_input_words
from tlc.model.writer import serialise_model
from tlc.quantisation.quantiser import quantise_model
from tlc.support.arrays import Floats
from tlc.support.errors import InputError
from tlc.support.progress import show_progress


def compile_build(
    source: ModelDefinition,
    options: BuildOptions,
    output_directory: Path,
    rows: Floats | None = None,
    source_file: bytes | None = None,
    *,
    render_testbench: Callable[[BuildDirectory], dict[str, str]] | None,
) -> BuildDirectory:
    """Compiles `source` and writes the build to `output_directory`.

    `rows` guide the quantiser. `source_file` is the content of the model file, whose hash identifies the model.
    `render_testbench` returns the testbench's files by name; with None, the build has no testbench or collateral.
    """
    rounded = apply_value_options(source, options, rows)
    if options.reloadable:
        check_reloadable(source)
    probability_bits = options.score_bits if source.head.aggregation == "single_tree" else None
    if source.value_output or source.head.aggregation != "score_sum":  # there, score_bits must not waive exactness
        options = replace(options, score_bits=None)
    targeted = replace(
        rounded.model, features=apply_input_formats(source.features, options.input_formats), family=options.family
    )
    check_input_words(targeted)
    with show_progress("Choosing bits"):
        quantised = quantise_model(targeted, options.precision, rows)
    model, source_text = quantised.model, serialise_model(source)
    if options.reloadable and not quantised.is_exact:
        raise InputError(
            "`reloadable` needs a model that compiles exactly, but this one's inputs or weights are rounded"
        )
    if probability_bits:
        model = replace(model, probability_bits=probability_bits)
    scores = CircuitScores(model) if len(model.classes) > 1 else None
    with show_progress("Building the circuit"):
        layout = make_input_layout(model, options)
        netlist, timing = insert_registers(build_logic(model, layout, options), options)
    model_text, inputs = serialise_model(model), list_manifest_entries(layout)
    structure = serialise_model(erase_contents(model)) if options.reloadable else model_text
    scores_port = next((port for port in netlist.outputs if port.role is PortRole.SCORES), None)
    manifest = Manifest(
        format=FORMAT,
        version=VERSION,
        target=options.target,
        top=netlist.name,
        sources=[],
        latency=netlist.latency,
        classes=[label if type(label) is int else format_label(label) for label in model.classes],
        inputs=inputs,
        ports=netlist.ports,
        model_sha256=hashlib.sha256(source_file or source_text.encode()).hexdigest(),
        fidelity=measure_fidelity(rounded._replace(model=targeted), quantised, layout, options.precision, rows),
        cells=len(netlist.cells),
        files=[],
        codes=list_manifest_entries(layout.code_layout) if isinstance(layout, RawInputLayout) else None,
        output=describe_value_port(model),
        score_bits=scores_port.bits // len(model.classes) if scores_port else None,
        score_offset=scores.vote_offset if scores and scores_port else None,
        scoring=scores.to_manifest_entry() if scores else None,
        build_id=hashlib.sha256(json.encode([structure, inputs, netlist.ports])).hexdigest()[:8],
        configuration=make_configuration(model) if options.reloadable else None,
        timing=timing,
        family=options.family,
    )
    if options.wrapper_type:
        manifest = manifest.add_wrapper(options.name, options.wrapper_type, options.wrapper_options)
    texts = emit_sources(netlist, manifest)
    manifest = structs.replace(manifest, sources=list(texts))
    build = BuildDirectory(output_directory, manifest, models=BuildModels(source, model))
    if render_testbench:
        with show_progress("Making the testbench"):
            texts |= render_testbench(build) | render_collateral(manifest, options.target_clock_mhz)
    texts |= {QUANTISED_MODEL_FILE: model_text, SOURCE_MODEL_FILE: source_text}
    return write_build(build, {**texts, **render_image_file(manifest)})
