"""Replaces the model of a reloadable build, without changing its core."""

import hashlib
from collections.abc import Callable

from msgspec import structs

from tlc.compiler.collateral import render_collateral
from tlc.compiler.directory import QUANTISED_MODEL_FILE, SOURCE_MODEL_FILE, BuildDirectory, BuildModels, write_build
from tlc.compiler.reloading import make_configuration, render_image_file
from tlc.compiler.scores import CircuitScores
from tlc.compiler.sources import emit_wrapper_sources
from tlc.model.contents import copy_contents, find_structural_difference
from tlc.model.definition import ModelDefinition
from tlc.model.writer import serialise_model
from tlc.support.errors import InputError


def replace_model(build: BuildDirectory, source: ModelDefinition, source_file: bytes | None) -> BuildDirectory:
    """Return `build` with the model `source`, in memory alone. Raises `InputError` if the model does not fit."""
    if not build.manifest.configuration:
        raise InputError(f"{build.path} has a fixed model; compile with `reloadable`")
    if difference := find_structural_difference(source, build.source_model):
        raise InputError(
            f"the model does not fit {build.path}: {difference}; train it with `like` {build.path / SOURCE_MODEL_FILE}"
        )
    model = copy_contents(source, build.model)
    manifest = structs.replace(
        build.manifest,
        model_sha256=hashlib.sha256(source_file or serialise_model(source).encode()).hexdigest(),
        configuration=make_configuration(model),
        scoring=build.manifest.scoring and CircuitScores(model).to_manifest_entry(),
    )
    return BuildDirectory(build.path, manifest, models=BuildModels(source, model))


def write_model_files(
    build: BuildDirectory, render_testbench: Callable[[BuildDirectory], dict[str, str]]
) -> BuildDirectory:
    """Rewrite each file that depends on the model, and keep the others, such as the core and a bitstream."""
    manifest = build.manifest
    assert manifest.timing
    files: dict[str, str | bytes] = {
        **emit_wrapper_sources(manifest),
        **render_testbench(build),
        **render_collateral(manifest, manifest.timing.clock_mhz),
        **render_image_file(manifest),
        QUANTISED_MODEL_FILE: serialise_model(build.model),
        SOURCE_MODEL_FILE: serialise_model(build.source_model),
    }
    paths = (build.path / name for name in manifest.files if name not in files)
    return write_build(build, {path.name: path.read_bytes() for path in paths if path.is_file()} | files)
