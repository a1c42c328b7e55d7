"""Pseudo-terminals for testing the serial driver: an emulator process, and a proxy that injects line errors."""

import os
import random
import select
import subprocess
import sys
import tty
from collections import Counter
from contextlib import contextmanager
from threading import Event, Thread


@contextmanager
def start_emulator(build_directory):
    """Runs `tlc emulate` in a session of its own, and yields the process and its first output line."""
    command = [sys.executable, "-m", "tlc", "emulate", str(build_directory)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@contextmanager
def open_pseudo_terminal():
    """Yields the controller's descriptor and the device's path."""
    controller, device = os.openpty()
    tty.setraw(device)
    try:
        yield controller, os.ttyname(device)
    finally:
        os.close(controller)
        os.close(device)


@contextmanager
def open_proxy(port, filter_requests=bytes, filter_replies=bytes, read_size=4096):
    """Yields the path of a pseudo-terminal that forwards to and from `port` through the two filters."""
    board, stop_event = os.open(port, os.O_RDWR | os.O_NOCTTY), Event()

    def forward_bytes(source, destination, filter_bytes):
        while not stop_event.is_set():
            if select.select([source], [], [], 0.02)[0]:
                os.write(destination, filter_bytes(os.read(source, read_size)))

    with open_pseudo_terminal() as (host, path):
        routes = (host, board, filter_requests), (board, host, filter_replies)
        threads = [Thread(target=forward_bytes, args=route, daemon=True) for route in routes]
        for thread in threads:
            thread.start()
        try:
            yield path
        finally:
            stop_event.set()
            for thread in threads:
                thread.join()
            os.close(board)


class ErrorInjector:
    """A filter that loses, doubles or corrupts each byte with probability `error_rate`."""

    def __init__(self, error_rate, seed, kinds=("lost", "doubled", "corrupt")):
        self.error_rate, self.kinds, self.random, self.counts = error_rate, kinds, random.Random(seed), Counter()

    def __call__(self, data):
        return b"".join(map(self._filter_byte, data))

    def _filter_byte(self, byte):
        if self.random.random() >= self.error_rate:
            return bytes([byte])
        self.counts[kind := self.random.choice(self.kinds)] += 1
        return bytes({"lost": [], "doubled": [byte, byte], "corrupt": [byte ^ self.random.randrange(1, 256)]}[kind])
