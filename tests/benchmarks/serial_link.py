"""Sends a data file through `tlc emulate`, on a clean line and with line errors in both directions.

python tests/benchmarks/serial_link.py BUILD DATA
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import tlc
from tests.helpers.boards import ErrorInjector, open_proxy, start_emulator
from tlc.api.model import read_rows
from tlc.boards.driver import connect_board

ERROR_RATES = (0, 0.001, 0.01)  # per byte


def main(build_directory, data):
    build = tlc.load_build(build_directory)
    rows = read_rows(build.source_model, data)
    expected = build.classify_rows(rows)
    print("error_rate,rows,damaged_bytes,retries,wrong_answers,seconds")
    with start_emulator(build_directory) as (_, port):
        for error_rate in ERROR_RATES:
            injectors, start_time = [ErrorInjector(error_rate, seed) for seed in (1, 2)], time.monotonic()
            with open_proxy(port, *injectors) as proxy, connect_board(build, proxy, timeout=5) as driver:
                wrong_count = (driver.classify_rows(rows) != expected).sum()
            damaged_count = sum(injector.counts.total() for injector in injectors)
            seconds = round(time.monotonic() - start_time, 1)
            print(error_rate, len(rows), damaged_count, driver.link.retry_count, wrong_count, seconds, sep=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
