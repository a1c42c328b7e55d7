"""Shared by the benchmarks: the data directory, its sets as arrays, CPU time and Markdown tables."""

import os
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path

import pandas as pd


def add_data_argument(parser):
    parser.add_argument("data", type=Path, help="a directory of NAME/train.csv and NAME/test.csv, plain or gzipped")


def find_split_paths(directory):
    """Returns a set's training file and test file."""
    return [next(directory.glob(f"{split}.csv*")) for split in ("train", "test")]


def load_arrays(directory, name):
    """Returns the training rows and labels, then the test rows and labels. Labels are numbered from 0."""
    train, test = map(pd.read_csv, find_split_paths(directory / name))
    classes = sorted({*train.iloc[:, -1], *test.iloc[:, -1]})
    return [
        array
        for frame in (train, test)
        for array in (frame.iloc[:, :-1].to_numpy().copy(order="C"), frame.iloc[:, -1].map(classes.index).to_numpy())
    ]


def measure_call(function, *arguments):
    """Returns the CPU seconds of a call."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def measure_process(*arguments, cwd=None):
    """Runs Python with `arguments`, and returns its CPU seconds and peak memory in MiB."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, cwd=cwd)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def run_tool(*arguments, cwd):
    return subprocess.run(arguments, cwd=cwd, check=True, capture_output=True, text=True).stdout


def print_table(title, header, rows):
    print(f"\n## {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
