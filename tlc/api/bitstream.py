"""`tlc.build_bitstream`."""

import math
from dataclasses import replace

from tlc.api.arguments import BitstreamArguments, CompileArguments
from tlc.api.build import Build, wrap_build
from tlc.api.compilation import compile
from tlc.api.signatures import accept_arguments
from tlc.boards.bitstream import BitstreamResult, implement_build
from tlc.boards.definitions import load_board
from tlc.support.fpga import FAMILIES
from tlc.support.limits import MAX_LATENCY
from tlc.synthesis.flow import require_placer

MAX_ATTEMPTS = 3


@accept_arguments(BitstreamArguments)
def build_bitstream(arguments: BitstreamArguments) -> Build[BitstreamResult]:
    """Write a UART build for a board, with its bitstream.

    If the design does not fit or misses the board's clock, `result.passed` is False and there is no bitstream.
    Raises `InputError` for an invalid model, board or option.
    """
    board = load_board(arguments.board)
    device = board.resolve_device(arguments.device)
    require_placer(FAMILIES[board.family])
    options = arguments.convert_to(CompileArguments, interface="uart", family=board.family, clock_mhz=board.clock_mhz)
    backup_paths = []
    for _ in range(MAX_ATTEMPTS):
        build, result = implement_build(compile(**vars(options)), board, device, arguments.seed)
        backup_paths += build.backup_paths
        if result.passed or not result.fmax_mhz or arguments.pipeline != "auto":
            break
        # The delay model knows the family but not the device, so the measured rate corrects the pipeline's depth.
        latency = math.ceil(result.latency * board.clock_mhz / result.fmax_mhz) + 1
        options = replace(options, pipeline=min(latency, MAX_LATENCY))
    return wrap_build(replace(build, backup_paths=backup_paths), result)
