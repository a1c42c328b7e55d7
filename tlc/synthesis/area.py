"""Measures the area of a model, for training under a LUT budget."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tlc.compiler.driver import compile_build
from tlc.compiler.options import BuildOptions
from tlc.model.definition import ModelDefinition
from tlc.support.fpga import DEFAULT_FAMILY
from tlc.synthesis.flow import synthesise_build


def measure_luts(model: ModelDefinition, family: str = DEFAULT_FAMILY, has_score_ports: bool = False) -> int:
    """Return the `luts` of the combinational build, from the model's input words if it has them.

    With `has_score_ports`, that includes the scores and the threshold port.
    """
    options = BuildOptions(pipeline=0, family=family, scores=has_score_ports, threshold_port=has_score_ports)
    with TemporaryDirectory(prefix="tlc-") as output_directory:
        build = compile_build(model, options, Path(output_directory), render_testbench=None)
        return synthesise_build(build, family, place_and_route=False).luts
