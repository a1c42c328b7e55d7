"""The serial driver against the emulated design, on a clean line and on a damaged one."""

import json
import os
import time
from itertools import count
from threading import Thread
from unittest.mock import Mock

import numpy as np
import pytest
import serial

import tlc
from tests.helpers.boards import ErrorInjector, open_proxy, open_pseudo_terminal
from tests.helpers.interfaces import compile_wrapper, compute_class, make_three_byte_model
from tests.helpers.models import make_integer_feature, make_stump, save_document
from tlc.boards.driver import BoardDriver, connect_board
from tlc.hardware.interfaces.uart_frames import UartCommand, encode_frame, unpack_fields

pytestmark = pytest.mark.slow

ROWS = np.random.default_rng(0).integers(0, 256, (400, 3))
EXPECTED_CLASSES = [compute_class(row) for row in ROWS]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return tlc.load_build(compile_wrapper(tmp_path_factory.mktemp("board"), "uart", clock_mhz=8, scores=True))


@pytest.fixture(scope="module")
def port(build):
    with build.emulate() as path:
        yield path


@pytest.fixture
def data_file(tmp_path):
    np.savetxt(path := tmp_path / "rows.csv", ROWS, "%d", ",", header="a,b,c", comments="")
    return path


def test_predict_command_prints_the_boards_classes(build, port, data_file, cli):
    assert cli("predict", build.path, data_file, "--port", port).out.split() == ["class", *map(str, EXPECTED_CLASSES)]
    assert (
        json.loads(cli("predict", build.path, data_file, "--port", port, "--json").out)["classes"] == EXPECTED_CLASSES
    )


def test_scores_come_from_the_board(build, port, data_file, cli, monkeypatch):
    expected = cli("predict", build.path, data_file, "--scores").out
    monkeypatch.setattr(tlc.Build, "compute_score_words", None)
    assert cli("predict", build.path, data_file, "--scores", "--port", port).out == expected


def test_requests_carry_the_models_threshold(tmp_path):
    path = save_document(make_stump([make_integer_feature("a", 0, 255)], {"a": 1}, -126), tmp_path / "model.json")
    build, link = tlc.compile(path, output=tmp_path / "build", interface="uart", threshold_port=True), Mock()
    link.exchange_frames.side_effect = [[0], [build.manifest.wrapper.identity]]
    BoardDriver(build, link).classify_rows(np.array([[200.0]]))
    (request,), _ = link.exchange_frames.call_args_list[0].args
    expected = {"x_i": 200, "threshold_i": build.manifest.scoring.threshold}
    assert unpack_fields(build.manifest.uart.inputs, request.payload) == expected
    assert expected["threshold_i"] > 0


def test_scores_need_a_score_port(tmp_path):
    driver = BoardDriver(tlc.load_build(compile_wrapper(tmp_path, "uart")), Mock())
    with pytest.raises(tlc.TlcError, match="has no scores_o"):
        driver.classify_with_scores(ROWS.astype(float))


def test_sequence_numbers_wrap(build, port, monkeypatch):
    monkeypatch.setattr("secrets.randbelow", lambda count: count - 100)
    assert build.predict(ROWS, port=port).tolist() == EXPECTED_CLASSES


def test_back_to_back_requests_are_all_accepted(build, port, monkeypatch):
    monkeypatch.setattr("tlc.boards.link.RETRY_SECONDS", 60)
    chunk_lengths = []

    def record_length(data):
        chunk_lengths.append(len(data))
        return data

    with open_proxy(port, record_length) as proxy, connect_board(build, proxy, 30) as driver:
        assert driver.classify_rows(ROWS.astype(float)).tolist() == EXPECTED_CLASSES
    assert driver.link.retry_count == 0
    assert max(chunk_lengths) > 10 * build.manifest.uart.request_length


def test_slow_board_is_not_flooded_with_retries(build, port, monkeypatch):
    monkeypatch.setattr("tlc.boards.link.RETRY_SECONDS", 0.01)
    monkeypatch.setattr("tlc.boards.link.WINDOW_SECONDS", 0)

    def delay_request(data):
        time.sleep(0.08)
        return data

    with (
        open_proxy(port, delay_request, read_size=build.manifest.uart.request_length) as proxy,
        connect_board(build, proxy, 10) as driver,
    ):
        assert driver.classify_rows(ROWS[:20].astype(float)).tolist() == EXPECTED_CLASSES[:20]
    assert driver.link.retry_count < 20


@pytest.mark.parametrize("direction", ["filter_requests", "filter_replies"])
@pytest.mark.parametrize("kind", ["lost", "doubled", "corrupt"])
def test_line_errors_change_no_class(build, port, direction, kind):
    injector = ErrorInjector(0.01, seed=1, kinds=[kind])
    with open_proxy(port, **{direction: injector}) as proxy:
        assert build.predict(ROWS, port=proxy).tolist() == EXPECTED_CLASSES
    assert injector.counts[kind] > 10


def test_replies_to_an_interrupted_host_are_ignored(build, port):
    uart = build.manifest.wrapper
    stale_requests = [b"".join(encode_frame(uart.create_request(n, {"x_i": 0})) for n in range(100))[:-2]]
    with open_proxy(port, lambda data: (stale_requests.pop() if stale_requests else b"") + data) as proxy:
        assert build.predict(ROWS, port=proxy).tolist() == EXPECTED_CLASSES


def test_line_that_fails_midway_is_a_timeout(build, port):
    byte_counter = count()
    with (
        open_proxy(port, filter_replies=lambda data: bytes(b for b in data if next(byte_counter) < 1000)) as proxy,
        pytest.raises(tlc.TlcError, match=f"timeout after 1 s on {proxy} "),
    ):
        build.predict(ROWS, port=proxy, timeout=1)
    assert build.predict(ROWS, port=port).tolist() == EXPECTED_CLASSES


def test_identity_is_checked_again_after_the_rows(build, port):
    with connect_board(build, port, 5) as driver:
        exchange_frames = driver.link.exchange_frames
        driver.link.exchange_frames = lambda requests, length: (
            [0] if requests[0].command == UartCommand.IDENTIFY else exchange_frames(requests, length)
        )
        with pytest.raises(tlc.TlcError, match="runs another model"):
            driver.classify_rows(ROWS.astype(float))


def test_board_with_another_model_is_refused(port, data_file, cli, tmp_path):
    document = make_three_byte_model() | {"classes": list(range(8))[::-1]}
    cli("compile", save_document(document, tmp_path / "other.json"), "--interface", "uart")
    output = cli("predict", "build", data_file, "--port", port, status=2)
    assert f"the board on {port} runs another model" in output.err
    assert not output.out


def test_board_with_other_input_words_is_refused(port, tmp_path):
    other = tlc.load_build(compile_wrapper(tmp_path, "uart", input_format="u12"))
    with pytest.raises(tlc.TlcError, match="the same model, compiled with other options"):
        other.predict(ROWS, port=port)


def test_silent_device_times_out_by_name(build, data_file, cli):
    with open_pseudo_terminal() as (_, path):
        error = cli("predict", build.path, data_file, "--port", path, "--timeout", 0.2, status=2).err
    assert f"timeout after 0.2 s on {path} at 1000000 baud: nothing arrived" in error


def test_loopback_is_not_taken_for_a_board(build):
    with open_pseudo_terminal() as (controller, path):
        thread = Thread(target=lambda: os.write(controller, os.read(controller, 100)))
        thread.start()
        with pytest.raises(tlc.TlcError, match="bytes arrived, but no valid reply"):
            build.predict(ROWS, port=path, timeout=1)
        thread.join()


def test_disconnected_device_is_named(build):
    controller, device = os.openpty()
    thread = Thread(target=lambda: (os.read(controller, 100), os.close(controller)))
    thread.start()
    with pytest.raises(tlc.TlcError, match=f"lost the connection to {(path := os.ttyname(device))}"):
        build.predict(ROWS, port=path)
    thread.join()
    os.close(device)


def test_locked_port_is_refused(build):
    with (
        open_pseudo_terminal() as (_, path),
        serial.Serial(path, exclusive=True),
        pytest.raises(tlc.TlcError, match=f"{path}: another program is using it"),
    ):
        build.predict(ROWS, port=path)


def test_invalid_port_arguments_are_refused(build, data_file, cli):
    content, model_path = data_file.read_bytes(), build.path.parent / "model.json"
    assert "port absent: No such file" in cli("predict", build.path, data_file, "--port", "absent", status=2).err
    assert "is not a serial port" in cli("predict", build.path, data_file, "--port", data_file, status=2).err
    assert data_file.read_bytes() == content
    assert "--port needs the build" in cli("predict", model_path, data_file, "--port", "absent", status=2).err
    assert "without --port" in cli("predict", build.path, data_file, "--timeout", 1, status=2).err
    cli("compile", model_path)
    assert "build has no UART" in cli("predict", "build", data_file, "--port", "absent", status=2).err
