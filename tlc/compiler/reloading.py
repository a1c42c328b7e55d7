"""The models that a reloadable build accepts, and their configuration."""

from tlc.compiler.manifest import Manifest
from tlc.hardware.interfaces.configuration import MAX_MEMORY_COUNT, Configuration
from tlc.model.contents import is_lut_network, list_contents
from tlc.model.definition import ModelDefinition
from tlc.support.errors import InputError
from tlc.support.fpga import LUT_INPUTS


def check_reloadable(model: ModelDefinition) -> None:
    if model.value_output:
        raise InputError("`reloadable` supports classifiers only, and this model is a regressor")
    if not is_lut_network(model):
        raise InputError("`reloadable` needs a LUT network, and this model has trees: train with `max_luts`")
    contents = list_contents(model)
    if len(contents) > MAX_MEMORY_COUNT or max(contents)[0] > LUT_INPUTS:
        raise InputError(
            f"`reloadable` supports up to {MAX_MEMORY_COUNT:,} tables of up to {LUT_INPUTS} inputs, "
            f"got {len(contents):,} of up to {max(contents)[0]}"
        )


def make_configuration(model: ModelDefinition) -> Configuration:
    return Configuration.from_contents(list_contents(model))


def get_memories_name(manifest: Manifest) -> str:
    return f"{manifest.interface.core.name}_memories.v"


def get_image_name(manifest: Manifest) -> str:
    return f"{manifest.top}_image.bin"


def render_image_file(manifest: Manifest) -> dict[str, bytes]:
    """The configuration image by file name. Empty unless the build is reloadable."""
    return {get_image_name(manifest): manifest.interface.core.image} if manifest.configuration else {}
