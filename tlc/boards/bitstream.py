"""Synthesises, places, routes and packs a UART build for a board."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from tlc.boards.definitions import Board
from tlc.boards.toolchains import BITSTREAM_FILE, TOOLCHAINS
from tlc.compiler.directory import BuildDirectory, check_replaceable, write_build
from tlc.support.errors import ToolError
from tlc.support.external_tools import run_tool, run_yosys
from tlc.support.fpga import Device
from tlc.support.rendering import render_template
from tlc.synthesis.flow import (
    AREA_REPORT,
    OVERUTILISATION_ERROR,
    get_build_family,
    make_area_commands,
    measure_area,
    read_report,
    run_nextpnr,
)
from tlc.synthesis.frontends import prepare_read_command

NETLIST_FILE = "tlc-netlist.json"


@dataclass(frozen=True)
class BitstreamResult:
    """The attributes are the keys of `tlc bitstream --json`. A value that was not reached is None."""

    output: str
    family: str
    device: str
    clock_mhz: float
    latency: int
    luts: int  # with the UART; a lower bound if the design does not fit
    device_luts: int
    fmax_mhz: float | None = None
    bitstream: str | None = None  # the file, which is written only if the design fits and meets clock_mhz
    load_command: str | None = None

    @property
    def utilisation(self) -> float:
        return self.luts / self.device_luts

    @property
    def fits(self) -> bool:
        return self.fmax_mhz is not None

    @property
    def slack_ns(self) -> float | None:
        return 1000 / self.clock_mhz - 1000 / self.fmax_mhz if self.fmax_mhz else None

    @property
    def passed(self) -> bool:
        return self.bitstream is not None


def implement_build(
    build: BuildDirectory, board: Board, device_name: str, seed: int
) -> tuple[BuildDirectory, BitstreamResult]:
    """Add the board's top module, its pin constraints and the bitstream to `build`, which must use the board's clock.

    The manifest lists these files, so that compiling into the directory again leaves no stale bitstream.
    """
    toolchain, top = TOOLCHAINS[board.family], build.manifest.top
    device = toolchain.configure_device(board, device_name)
    top_source = render_template("board_top.v.j2", top=top, board=board)
    files: dict[str, str | bytes] = {name: (build.path / name).read_bytes() for name in build.manifest.files}
    files |= {f"{top}_board.v": top_source, f"{top}.{toolchain.constraints_suffix}": device.pin_constraints}
    path = build.path / f"{top}.{toolchain.bitstream_suffix}"
    for name in {*files, path.name} - {*build.manifest.files}:  # now, rather than after place and route
        check_replaceable(build.path / name)
    with build.open_work_directory() as work_directory:
        (work_directory / f"{top}_board.v").write_text(top_source)
        luts, fmax_mhz = _place_and_route(build, board, device, seed, work_directory)
        result = BitstreamResult(
            output=str(build.path),
            family=board.family,
            device=device_name,
            clock_mhz=board.clock_mhz,
            latency=build.manifest.latency,
            luts=luts,
            device_luts=device.lut_count,
            fmax_mhz=fmax_mhz,
        )
        if fmax_mhz and fmax_mhz >= board.clock_mhz:
            run_tool(toolchain.packer, toolchain.packer_options, work_directory, build.get_log_path("packer.log"))
            files[path.name] = (work_directory / BITSTREAM_FILE).read_bytes()
            result = replace(result, bitstream=str(path), load_command=format_load_command(board, path))
    written = write_build(build, files)
    return replace(build, manifest=written.manifest), result


def format_load_command(board: Board, path: Path) -> str:
    board_options = ["-b", board.loader_board] if board.loader_board else []
    return shlex.join(["openFPGALoader", *board_options, f"./{path}" if str(path).startswith("-") else str(path)])


def _place_and_route(
    build: BuildDirectory, board: Board, device: Device, seed: int, work_directory: Path
) -> tuple[int, float | None]:
    """Return the LUT count, and the maximum clock rate in MHz or None if the design does not fit."""
    family = replace(get_build_family(build, board.family), packed_cell=None)  # place and route gives the packed count
    top = f"{build.manifest.top}_board"
    script = [prepare_read_command(build, work_directory), f"read_verilog {top}.v", *make_area_commands(family, top)]
    script += [*family.io_buffer_commands, f"write_json {NETLIST_FILE}"]
    run_yosys(script, work_directory, build.get_log_path(f"yosys-{board.family}.log"))
    luts = measure_area(build, family, read_report(work_directory / AREA_REPORT)["design"], top, work_directory).luts
    if luts > device.lut_count:
        return luts, None
    options = ["--freq", board.clock_mhz, "--timing-allow-fail", "--seed", seed, "--json", NETLIST_FILE]
    try:
        report = run_nextpnr(build, family, device, options, work_directory)
    except ToolError as error:
        if OVERUTILISATION_ERROR.search(str(error)):
            return luts, None
        raise
    luts = sum(report["utilization"][cell_type]["used"] for cell_type in TOOLCHAINS[board.family].lut_cells)
    # nextpnr fills the whole die, which is larger than the data sheet's size on devices such as the LFE5U-12F.
    return luts, min(clock["achieved"] for clock in report["fmax"].values()) if luts <= device.lut_count else None
