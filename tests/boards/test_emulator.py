"""The emulator as a process, and the builds that it refuses."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import tlc
from tests.helpers.boards import start_emulator
from tests.helpers.interfaces import compile_wrapper

ROWS = pd.DataFrame(np.random.default_rng(0).integers(0, 16, (60, 2)), columns=["a", "b"])
VALUES = ROWS["a"] - 1.5 * ROWS["b"]


@pytest.mark.slow
def test_emulator_serves_a_vhdl_regressor_and_leaves_no_process(cli):
    ROWS.to_csv("rows.csv", index=False)
    model = tlc.from_estimator(DecisionTreeRegressor(max_depth=3, random_state=0).fit(ROWS, VALUES), ROWS)
    # The latency exceeds two byte periods, during which the emulator must keep the clock running.
    build = tlc.compile(model, "vhdl", interface="uart", clock_mhz=8, pipeline=200, output_format="s12f4")
    expected = build.predict(ROWS).tolist()
    assert min(expected) < 0 < max(expected)
    with start_emulator(build.path) as (process, port):
        assert build.predict(ROWS, port=port).tolist() == expected
        assert cli("predict", "build", "rows.csv", "--port", port).out == cli("predict", "build", "rows.csv").out
        device = os.open(port, os.O_RDONLY | os.O_NOCTTY)  # held, so that the path is not reused
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert not Path(port).exists()
    os.close(device)


def test_build_without_uart_is_refused(cli, tmp_path):
    assert "has no UART" in cli("emulate", compile_wrapper(tmp_path, "axis"), status=2).err


def test_missing_verilator_is_named(cli, tmp_path, monkeypatch):
    build_directory = compile_wrapper(tmp_path, "uart")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt-get install verilator make g++" in cli("emulate", build_directory, status=2).err
