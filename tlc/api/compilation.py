"""`tlc.compile`."""

from os import PathLike
from pathlib import Path

from tlc.api.arguments import CompileArguments
from tlc.api.build import Build, wrap_build
from tlc.api.model import read_rows, resolve_model
from tlc.api.probabilities import check_has_scores
from tlc.api.results import CompileResult
from tlc.api.signatures import accept_arguments
from tlc.compiler.driver import compile_build
from tlc.compiler.options import BuildOptions
from tlc.simulation.testbench import render_testbench_files
from tlc.support.errors import InputError
from tlc.support.fpga import DEFAULT_FAMILY
from tlc.support.identifiers import make_module_name


@accept_arguments(CompileArguments)
def compile(arguments: CompileArguments) -> Build[CompileResult]:
    """Write a build directory for a model, a fitted `TLUTreeClassifier` or the path of a model file.

    Raises `InputError` for an invalid model or option, or if a file that tlc did not write would be replaced.
    """
    path = Path(arguments.model) if isinstance(arguments.model, str | PathLike) else None
    default_name = make_module_name(path.stem if path else "model", arguments.target) + arguments.module_suffix
    model = resolve_model(arguments.model)
    family = arguments.family or model.family or DEFAULT_FAMILY
    options = arguments.convert_to(BuildOptions, name=arguments.name or default_name, family=family)
    if model.classes and (options.scores or options.threshold_port):
        check_has_scores(model)
    rows = None if arguments.data is None else read_rows(model, arguments.data)
    if rows is not None and not len(rows):
        raise InputError("the data has no rows to measure disagreement on")
    source_file = path.read_bytes() if path else None
    build = compile_build(
        model, options, Path(arguments.output), rows, source_file, render_testbench=render_testbench_files
    )
    manifest = build.manifest
    result = CompileResult(
        output=str(build.path),
        target=manifest.target,
        top=manifest.top,
        files=manifest.files,
        removed=[path.name for path in build.removed_paths],
        backups=[str(path) for path in build.backup_paths],
        latency=manifest.latency,
        timing=manifest.timing,
        input_bits={entry["name"]: entry["bits"] for entry in manifest.inputs},
        weight_bits=[
            1 + max((int(weight).bit_length() for weight in unit.weights.values()), default=0)
            for unit in build.model.units
        ],
        exact=manifest.fidelity.exact,
        disagreement=manifest.fidelity.disagreement,
        basis=manifest.fidelity.basis,
        max_disagreement=manifest.fidelity.max_disagreement,
    )
    return wrap_build(build, result)
