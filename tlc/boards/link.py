"""Reliable requests over an unreliable serial line.

The board replies in order, and ignores a damaged request. So a reply shows that each earlier request without one was
lost, and that request is sent again at once. Only a loss at the end of a batch waits for a timer.
"""

import errno
import math
import secrets
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import serial

from tlc.hardware.interfaces.uart import BITS_PER_BYTE
from tlc.hardware.interfaces.uart_frames import (
    FLUSH,
    REPLY_FLAG,
    SEQUENCE_COUNT,
    FrameDecoder,
    UartFrame,
    encode_frame,
)
from tlc.support.errors import InputError, ToolError

WINDOW_SECONDS = 0.04  # of line time in flight: over twice the 16 ms for which an FTDI bridge holds back bytes
MIN_WINDOW = 2
MAX_WINDOW = SEQUENCE_COUNT // 4
MAX_PENDING = SEQUENCE_COUNT // 2  # so that a sequence number identifies one request
RETRY_SECONDS = 0.1
POLL_SECONDS = 0.02


class SerialLink:
    """`retry_count` counts the requests that were sent again."""

    def __init__(self, port: serial.Serial, timeout: float) -> None:
        self.port, self.timeout, self.retry_count = port, timeout, 0
        self._decoder = FrameDecoder()
        self._reply_seconds = 0.0  # the latest interval between consecutive replies; long for a large emulated design
        # Random, so that late replies to an interrupted host do not match.
        self._next_sequence = secrets.randbelow(SEQUENCE_COUNT)

    def exchange_frames(self, requests: Sequence[UartFrame], reply_length: int) -> list[int]:
        """Return the payload of the reply to each of `requests`, which have the same command and length.

        Raises `ToolError` if the port fails, or if no further request is answered within `timeout` seconds.
        """
        try:
            return self._exchange_frames(requests, reply_length) if requests else []
        except serial.SerialTimeoutException as error:
            raise ToolError(f"timeout on {self.port.name}: it accepted no data for {self.timeout:g} s") from error
        except OSError as error:
            raise ToolError(f"lost the connection to {self.port.name}: {error}") from error

    def _exchange_frames(self, requests: Sequence[UartFrame], reply_length: int) -> list[int]:
        byte_seconds = BITS_PER_BYTE / self.port.baudrate
        window = min(max(math.ceil(WINDOW_SECONDS / byte_seconds / requests[0].length), MIN_WINDOW), MAX_WINDOW)
        line_seconds = MIN_WINDOW * (requests[0].length + reply_length) * byte_seconds
        self.port.write_timeout = self.timeout + line_seconds
        payloads: dict[int, int] = {}  # by index into `requests`, like the two queues
        unsent = deque(range(len(requests)))
        pending: deque[int] = deque()  # these have consecutive sequence numbers, up to _next_sequence
        progress_time = reply_time = retry_time = time.monotonic()
        byte_count = 0  # received since progress_time
        while len(payloads) < len(requests):
            indices = [unsent.popleft() for _ in range(min(len(unsent), window - len(pending)))]
            self._send_requests(requests, indices, pending, b"" if pending or payloads else FLUSH)
            data, now = self.port.read(self.port.in_waiting or 1), time.monotonic()
            byte_count += len(data)
            for frame in self._decoder.decode_frames(data):
                offset = (frame.sequence - self._next_sequence + len(pending)) % SEQUENCE_COUNT
                is_reply = frame.command == requests[0].command | REPLY_FLAG and frame.length == reply_length
                if not is_reply or offset >= len(pending):
                    continue
                *skipped, index = (pending.popleft() for _ in range(offset + 1))
                if not skipped and now > reply_time:
                    self._reply_seconds = now - reply_time
                if index not in payloads:
                    payloads[index], progress_time, byte_count = frame.payload, now, 0
                lost = [other for other in skipped if other not in payloads]
                unsent.extendleft(lost)
                self.retry_count += len(lost)
                reply_time = retry_time = now
            if now - progress_time > self.timeout + line_seconds:
                raise ToolError(self._format_timeout(byte_count))
            retry_seconds = RETRY_SECONDS + line_seconds + min(2 * self._reply_seconds, self.timeout / 2)
            if now - retry_time > retry_seconds and len(pending) < MAX_PENDING:
                # One request suffices: its reply identifies all that were lost.
                self._send_requests(requests, [pending[-1]], pending, FLUSH)
                self.retry_count += 1
                retry_time = now
        return [payloads[index] for index in range(len(requests))]

    def _send_requests(
        self, requests: Sequence[UartFrame], indices: Sequence[int], pending: deque[int], prefix: bytes
    ) -> None:
        frames = (requests[index]._replace(sequence=n) for n, index in enumerate(indices, self._next_sequence))
        self.port.write(prefix + b"".join(map(encode_frame, frames)))
        self._next_sequence += len(indices)
        pending.extend(indices)

    def _format_timeout(self, byte_count: int) -> str:
        if byte_count:
            cause = f"{byte_count} bytes arrived, but no valid reply; check the cable, and the bitstream's baud rate"
        else:
            cause = "nothing arrived; check that this is the board's UART, and that the bitstream is loaded"
        return f"timeout after {self.timeout:g} s on {self.port.name} at {self.port.baudrate} baud: {cause}"


@contextmanager
def open_link(device: str, baud: int, timeout: float) -> Iterator[SerialLink]:
    """Raises `InputError` if `device` is not a serial port, or if another host has locked it."""
    try:
        port = serial.Serial(device, baud, timeout=POLL_SECONDS, exclusive=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open the serial port {device}: {_describe_open_error(error)}") from error
    with port:
        yield SerialLink(port, timeout)


def _describe_open_error(error: Exception) -> str:
    cause = error.__context__  # pyserial wraps the system's error
    if isinstance(cause, BlockingIOError):
        return "another program is using it"
    if isinstance(cause, PermissionError):
        return "permission denied; join the group that owns it, usually dialout"
    if isinstance(cause, OSError):
        return cause.strerror or str(cause)
    return "it is not a serial port" if cause and cause.args[:1] == (errno.ENOTTY,) else str(error)
