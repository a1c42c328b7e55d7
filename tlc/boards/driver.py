"""The host side of a UART build: sends rows to a board, and returns the values of its result ports."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tlc.boards.link import SerialLink, open_link
from tlc.compiler.directory import BuildDirectory
from tlc.hardware.interfaces.uart import UartWrapper
from tlc.hardware.interfaces.uart_frames import (
    IDENTIFY_REPLY_LENGTH,
    IDENTIFY_REQUEST_LENGTH,
    IDENTITY_FIELDS,
    UNLOADED_FLAG,
    UartCommand,
    UartFrame,
    unpack_fields,
)
from tlc.hardware.ports import PORT_SPECS, PortRole
from tlc.model.values import ValueEncoding
from tlc.support.arrays import Floats, Ints
from tlc.support.errors import InputError

CLASS_PORT = PORT_SPECS[PortRole.CLASS].name


class BoardDriver:
    def __init__(self, build: BuildDirectory, link: SerialLink) -> None:
        self.build, self.link, self.uart = build, link, get_uart(build)

    def read_identity(self) -> int:
        request = UartFrame(UartCommand.IDENTIFY, 0, 0, IDENTIFY_REQUEST_LENGTH)
        return self.link.exchange_frames([request], IDENTIFY_REPLY_LENGTH)[0]

    def check_identity(self) -> None:
        """Raise `InputError` unless the board runs the build's model, with the same quantisation and ports."""
        if (identity := self.read_identity()) == self.uart.identity:
            return
        manifest, fields = self.build.manifest, unpack_fields(IDENTITY_FIELDS, identity)
        model_hash, hint = f"{fields['model_sha256']:064x}", f"load the bitstream of {self.build.path}"
        if manifest.configuration and fields["build_id"] == int(manifest.build_id, 16):
            hint = "load the build's model with `tlc update`"
        if identity & UNLOADED_FLAG:
            difference = "no model: its last load was interrupted or corrupt"
        elif model_hash == manifest.model_sha256:
            difference = "the same model, compiled with other options"
        else:
            difference = f"another model: its SHA-256 starts with {model_hash[:12]}, not {manifest.model_sha256[:12]}"
        raise InputError(f"the board on {self.link.port.name} runs {difference}; {hint}")

    def evaluate_rows(self, rows: Floats) -> dict[str, list[int]]:
        """Return the bit pattern of each result port for each row, by port name. Other inputs have their defaults."""
        uart, layout = self.uart, self.build.input_layout
        (row_port,) = self.build.manifest.row_ports
        defaults = {port.name: port.default or 0 for port in uart.core.parameter_inputs}
        requests = [
            uart.create_request(0, defaults | {row_port.name: int.from_bytes(row.tobytes(), "little")})
            for row in layout.pack_codes(layout.encode_rows(rows))
        ]
        payloads = self.link.exchange_frames(requests, uart.entry.reply_length)
        self.check_identity()  # the board may have been reconfigured since the last check
        replies = [unpack_fields(uart.entry.results, payload) for payload in payloads]
        return {field.name: [reply[field.name] for reply in replies] for field in uart.entry.results}

    def classify_rows(self, rows: Floats) -> Ints:
        """Return the board's class index for each row."""
        return np.array(self.evaluate_rows(rows)[CLASS_PORT], dtype=np.int64)

    def predict_values(self, rows: Floats) -> Floats:
        """Return a regressor's value for each row."""
        patterns = self.evaluate_rows(rows)[self.build.manifest.prediction_port]
        return ValueEncoding.from_model(self.build.model).decode_patterns(np.array(patterns, dtype=np.int64))

    def classify_with_scores(self, rows: Floats) -> tuple[Ints, Ints]:
        """Return the board's class indices, and its scores in the form of `BuildDirectory.compute_score_words`."""
        manifest = self.build.manifest
        column_count = 1 if len(manifest.classes) == 2 else len(manifest.classes)
        name = PORT_SPECS[PortRole.SCORE if column_count == 1 else PortRole.SCORES].name
        if name not in manifest.core_port_widths:
            raise InputError(f"the board has no {name}; make the bitstream of {self.build.path} with `scores`")
        results, bits = self.evaluate_rows(rows), manifest.core_port_widths[name] // column_count
        scores = [[word >> index * bits & (1 << bits) - 1 for index in range(column_count)] for word in results[name]]
        return np.array(results[CLASS_PORT], dtype=np.int64), np.array(scores, dtype=np.int64)


def get_uart(build: BuildDirectory) -> UartWrapper:
    """Raises `InputError` if `build` has another interface."""
    if not isinstance(wrapper := build.manifest.wrapper, UartWrapper):
        raise InputError(f'{build.path} has no UART; use `tlc bitstream`, or compile with `interface="uart"`')
    return wrapper


@contextmanager
def connect_board(build: BuildDirectory, device: str, timeout: float) -> Iterator[BoardDriver]:
    """Open the serial port `device`, and check that the board there runs `build`."""
    with open_link(device, get_uart(build).entry.baud, timeout) as link:
        driver = BoardDriver(build, link)
        driver.check_identity()
        yield driver
