"""`tlc.update`."""

from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from tlc.api.arguments import UpdateArguments
from tlc.api.build import Build, wrap_build
from tlc.api.model import resolve_model
from tlc.api.results import UpdateResult
from tlc.api.signatures import accept_arguments
from tlc.boards.driver import BoardDriver, get_uart
from tlc.boards.link import open_link
from tlc.boards.loading import check_build_id, load_image
from tlc.compiler.directory import BuildDirectory, open_build
from tlc.compiler.reloading import get_image_name
from tlc.compiler.update import replace_model, write_model_files
from tlc.simulation.testbench import render_testbench_files


@accept_arguments(UpdateArguments)
def update(arguments: UpdateArguments) -> Build[UpdateResult]:
    """Make `model` that of a reloadable build, write its configuration image, and with `port` load it into a board.

    Raises `InputError`, and changes nothing, if the model does not fit the build or the board runs another build.
    """
    directory = arguments.build.path if isinstance(arguments.build, BuildDirectory) else arguments.build
    previous, model = open_build(directory), resolve_model(arguments.model)
    source_file = Path(arguments.model).read_bytes() if isinstance(arguments.model, str | PathLike) else None
    build, driver = replace_model(previous, model, source_file), None
    with ExitStack() as stack:
        if (port := None if arguments.port is None else str(arguments.port)) is not None:
            link = stack.enter_context(open_link(port, get_uart(build).entry.baud, arguments.timeout))
            check_build_id(driver := BoardDriver(build, link))
        build = write_model_files(build, render_testbench_files)
        if driver:
            load_image(driver)
    result = UpdateResult(
        output=str(build.path),
        image=str(build.path / get_image_name(build.manifest)),
        model_sha256=build.manifest.model_sha256,
        port=port,
        backups=[str(path) for path in build.backup_paths],
    )
    return wrap_build(build, result)
