"""The built-in boards, and the TOML file that describes another."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tlc.compiler.options import MAX_CLOCK_MHZ
from tlc.support.errors import InputError
from tlc.support.fpga import FAMILIES

MAX_BOARD_FILE_BYTES = 1 << 16

# These strings reach constraint files and command lines, so they are validated on reading.
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*\Z")]
Pin = Name | Annotated[int, Meta(ge=1)]


class Board(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The fields are the keys of a board file."""

    family: Literal["ice40", "ecp5", "gowin"]
    devices: Annotated[tuple[str, ...], Meta(min_length=1)]  # the first is the default
    package: Name | None = None
    speed_grade: Literal[6, 7, 8] | None = None
    clock_mhz: Annotated[float, Meta(gt=0, lt=MAX_CLOCK_MHZ)]
    clock_pin: Pin
    rx_pin: Pin  # an input of the FPGA
    tx_pin: Pin
    high_pins: tuple[Pin, ...] = ()  # outputs that are tied to 1
    loader_board: Name | None = None  # openFPGALoader's name for the board

    def __post_init__(self) -> None:
        if (self.package is None) != (self.family == "gowin"):
            raise ValueError("package is required for ice40 and ecp5, and not allowed for gowin")
        if self.speed_grade and self.family != "ecp5":
            raise ValueError(f"speed_grade applies to ecp5, not to {self.family}")
        if len(set(self.pins_by_port.values())) < len(self.pins_by_port):
            raise ValueError(f"pins must be distinct, got {', '.join(self.pins_by_port.values())}")
        family = FAMILIES[self.family]
        for device in self.devices:
            try:
                family.resolve_device(device)
            except InputError:
                raise ValueError(f"devices must be among {', '.join(family.devices)}, got {device!r}") from None

    @property
    def high_ports(self) -> list[str]:
        return [f"high_{index}_o" for index in range(len(self.high_pins))]

    @property
    def pins_by_port(self) -> dict[str, str]:
        pins = self.clock_pin, self.rx_pin, self.tx_pin, *self.high_pins
        return dict(zip(["clk_i", "rx_i", "tx_o", *self.high_ports], map(str, pins), strict=True))

    def resolve_device(self, name: str | None) -> str:
        """Return the family's key for `name`, or for the default device. Raises `InputError` if the board lacks it."""
        resolve = FAMILIES[self.family].resolve_device
        keys = [str(resolve(device)) for device in self.devices]
        with suppress(InputError):
            if (key := resolve(name) if name is not None else keys[0]) in keys:
                return key
        raise InputError(f"`device` must be one of {', '.join(keys)} on this board, got {name!r}")


# The pins and clocks are those of amaranth-boards 0.0.21.
BOARDS = {
    "icebreaker": Board(
        family="ice40",
        devices=("up5k",),
        package="sg48",
        clock_mhz=12,
        clock_pin=35,
        rx_pin=6,
        tx_pin=9,
        loader_board="ice40_generic",
    ),
    "ulx3s": Board(
        family="ecp5",
        devices=("85k", "45k", "25k", "12k"),
        package="CABGA381",
        clock_mhz=25,
        clock_pin="G2",
        rx_pin="M1",
        tx_pin="L4",
        high_pins=("L2",),  # the ESP32's GPIO0: while it is low, the ESP32 may reconfigure the FPGA
        loader_board="ulx3s",
    ),
    "tangnano9k": Board(
        family="gowin",
        devices=("gw1nr-9c",),
        clock_mhz=27,
        clock_pin=52,
        rx_pin=18,
        tx_pin=17,
        loader_board="tangnano9k",
    ),
}


def load_board(source: str | PathLike[str]) -> Board:
    """Return the built-in board named `source`, or read that file. Raises `InputError` if it is neither."""
    if isinstance(source, str) and source in BOARDS:
        return BOARDS[source]
    if not isinstance(source, str | PathLike) or not (path := Path(source)).is_file():
        raise InputError(f"`board` must be {', '.join(BOARDS)} or a TOML file, got {str(source)!r}")
    if path.stat().st_size > MAX_BOARD_FILE_BYTES:
        raise InputError(f"{path} is not a board file: it has more than {MAX_BOARD_FILE_BYTES} bytes")
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=Board)
    except (ValueError, RecursionError) as error:
        # Without backticks, the command line does not rewrite a key such as clock_mhz to a flag.
        raise InputError(f"{path} is not a valid board file: {str(error).replace('`', "'")}") from error
