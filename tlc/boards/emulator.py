"""Runs a UART build in Verilator behind a pseudo-terminal.

The design is a shared library in this process, so no child process outlives it, however it ends.
"""

import ctypes
import os
import re
import select
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Thread

from tlc.boards.driver import get_uart
from tlc.compiler.directory import BuildDirectory
from tlc.hardware.interfaces.uart import BITS_PER_BYTE, serialise_bytes
from tlc.simulation.simulators import Verilator
from tlc.support.errors import ToolError
from tlc.support.external_tools import format_install_hint, is_installed, run_tool, run_yosys
from tlc.support.rendering import render_template
from tlc.synthesis.frontends import prepare_read_command

READ_SIZE = 16  # bytes; small, so that a slow design sends each reply without simulating later requests first
POLL_SECONDS = 0.1
SERIALISED_BYTE = re.compile(rb"\x00([\x00\x01]{0,8})")  # a start bit, and the data bits that have arrived


class VerilatedUart:
    """A UART build as a filter from the bytes on `rx_i` to those on `tx_o`."""

    def __init__(self, build: BuildDirectory) -> None:
        cycles_per_bit = get_uart(build).entry.cycles_per_bit
        self._library = _compile_library(build, cycles_per_bit)
        self._library.create_design()
        # After this many bit periods with both lines at 1, no reply is pending.
        self._idle_bit_count = build.manifest.latency // cycles_per_bit + 2 * BITS_PER_BYTE
        self._partial_byte = b""
        self.is_idle = True

    def exchange_bytes(self, data: bytes) -> bytes:
        """Send `data` back to back, or idle briefly if it is empty. Returns the bytes that complete meanwhile."""
        bits = bytearray(serialise_bytes(data) or [1] * self._idle_bit_count)
        self._library.exchange_bits((ctypes.c_uint8 * len(bits)).from_buffer(bits), ctypes.c_size_t(len(bits)))
        self.is_idle = not data and all(bits)
        groups = SERIALISED_BYTE.findall(self._partial_byte + bits)
        self._partial_byte = b"\0" + groups.pop() if groups and len(groups[-1]) < 8 else b""
        return bytes(sum(bit << index for index, bit in enumerate(group)) for group in groups)


@contextmanager
def emulate_build(build: BuildDirectory) -> Iterator[str]:
    """Yield the path of the pseudo-terminal, which a thread serves until the context exits."""
    import tty  # POSIX only

    design, stop_event = VerilatedUart(build), Event()
    with ExitStack() as stack:
        # The device end stays open too, so that the pseudo-terminal survives between hosts.
        controller, device = os.openpty()
        stack.callback(os.close, controller)
        stack.callback(os.close, device)
        tty.setraw(device)
        os.set_blocking(controller, False)
        thread = Thread(target=_serve_requests, args=(design, controller, stop_event), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop_event.set)
        yield os.ttyname(device)


def _serve_requests(design: VerilatedUart, descriptor: int, stop_event: Event) -> None:
    while not stop_event.is_set():
        is_readable = select.select([descriptor], [], [], POLL_SECONDS if design.is_idle else 0)[0]
        if is_readable or not design.is_idle:
            with suppress(BlockingIOError):  # as on a serial line, bytes are lost if the host does not read them
                os.write(descriptor, design.exchange_bytes(os.read(descriptor, READ_SIZE) if is_readable else b""))


def _compile_library(build: BuildDirectory, cycles_per_bit: int) -> ctypes.CDLL:
    if missing := [tool for tool in Verilator.required_tools if not is_installed(tool)]:
        raise ToolError(f"{missing[0]} is not installed; on Debian: {format_install_hint(missing)}")
    manifest, log_path = build.manifest, build.get_log_path("emulator.log")
    with build.open_work_directory() as directory:
        sources = manifest.sources
        if manifest.target != "verilog":
            sources = ["tlc-converted.v"]
            script = [prepare_read_command(build, directory), "proc", f"write_verilog -noattr {sources[0]}"]
            run_yosys(script, directory, log_path)
        (directory / "emulator.cpp").write_text(render_template("emulator.cpp.j2", cycles_per_bit=cycles_per_bit))
        options = ["--cc", "--exe", "--build", "-j", 0, "--prefix", "Vdut", "--top-module", manifest.top]
        options += ["-Wno-fatal", "-Wno-lint", "--output-split-cfuncs", 500, "-o", "emulator.so", "-LDFLAGS", "-shared"]
        options += ["-CFLAGS", "-fPIC -fvisibility=hidden", "-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"]
        run_tool("verilator", [*options, "emulator.cpp", *sources], directory, log_path)
        return ctypes.CDLL(str(directory / "obj_dir" / "emulator.so"))
