"""For each FPGA family: the pin constraints, nextpnr's options and the packer that give a board's bitstream."""

from dataclasses import replace
from typing import NamedTuple

from tlc.boards.definitions import Board
from tlc.support.fpga import FAMILIES, PIN_CONSTRAINTS_FILE, Device

ROUTED_FILE = "tlc-routed.txt"
BITSTREAM_FILE = "tlc-bitstream"
DEFAULT_SPEED_GRADE = 6  # the slowest ECP5


class Toolchain(NamedTuple):
    constraints_suffix: str
    bitstream_suffix: str
    pin_format: str  # the constraints of one {port} on one {pin}
    placer_options: tuple[str, ...]  # format strings; they make nextpnr write ROUTED_FILE
    lut_cells: tuple[str, ...]  # the cell types in nextpnr's report that occupy a LUT site
    packer: str
    packer_options: tuple[str, ...]  # they make the packer write BITSTREAM_FILE

    def configure_device(self, board: Board, device_name: str) -> Device:
        """Return the family's device with the package and pins of `board`."""
        device = FAMILIES[board.family].devices[device_name]
        speed_grade = board.speed_grade or DEFAULT_SPEED_GRADE
        values = {"device": device_name, "package": board.package, "speed_grade": speed_grade}
        options = tuple(option.format(**values) for option in self.placer_options)
        return replace(
            device,
            # A part number determines the package and the speed grade, so the family's own options are complete.
            placer_options=device.placer_options + options if device.part_number else options,
            pin_constraints="".join(self.pin_format.format(port=p, pin=pin) for p, pin in board.pins_by_port.items()),
        )


_PACKAGE_OPTIONS = ("--{device}", "--package", "{package}")

# The pull-ups keep an unconnected rx_i idle.
TOOLCHAINS = {
    "ice40": Toolchain(
        constraints_suffix="pcf",
        bitstream_suffix="bin",
        pin_format="set_io -pullup yes {port} {pin}\n",
        placer_options=(*_PACKAGE_OPTIONS, "--pcf", PIN_CONSTRAINTS_FILE, "--asc", ROUTED_FILE),
        lut_cells=("ICESTORM_LC",),
        packer="yowasp-icepack",
        packer_options=(ROUTED_FILE, BITSTREAM_FILE),
    ),
    "ecp5": Toolchain(
        constraints_suffix="lpf",
        bitstream_suffix="bit",
        pin_format='LOCATE COMP "{port}" SITE "{pin}";\nIOBUF PORT "{port}" IO_TYPE=LVCMOS33 PULLMODE=UP;\n',
        placer_options=(
            *_PACKAGE_OPTIONS,
            *("--speed", "{speed_grade}", "--lpf", PIN_CONSTRAINTS_FILE, "--textcfg", ROUTED_FILE),
        ),
        lut_cells=("TRELLIS_COMB",),
        packer="yowasp-ecppack",
        packer_options=("--compress", ROUTED_FILE, BITSTREAM_FILE),
    ),
    "gowin": Toolchain(
        constraints_suffix="cst",
        bitstream_suffix="fs",
        pin_format='IO_LOC "{port}" {pin};\nIO_PORT "{port}" IO_TYPE=LVCMOS33 PULL_MODE=UP;\n',
        placer_options=("--write", ROUTED_FILE),
        lut_cells=FAMILIES["gowin"].utilisation_cells,
        packer="gowin_pack",
        packer_options=("--device", "GW1N-9C", "--output", BITSTREAM_FILE, ROUTED_FILE),
    ),
}
