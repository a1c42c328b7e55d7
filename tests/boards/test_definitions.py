"""Board files, and the choice of a board and a device."""

import re
from pathlib import Path

import pytest

from tlc.boards.definitions import BOARDS, load_board

DOCUMENTED_BOARD = re.search(
    r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/boards.md").read_text(), re.DOTALL
)[1]


def test_documented_board_file_equals_the_built_in_board(tmp_path):
    (path := tmp_path / "board.toml").write_text(DOCUMENTED_BOARD)
    assert load_board(path) == BOARDS["icebreaker"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("clock_mhz = 12", "", "missing required field 'clock_mhz'"),
        ("clock_mhz = 12", "clock_mhz = nan", "$.clock_mhz"),
        ("clock_mhz = 12", "clock_mhz = ", "line 4"),
        ("rx_pin", "rxd_pin", "unknown field 'rxd_pin'"),
        ("rx_pin = 6", 'rx_pin = "6\\nset_io a 7"', "$.rx_pin"),
        ("rx_pin = 6", 'rx_pin = "9"', "pins must be distinct"),
        ('"sg48"', '"--run=x"', "$.package"),
        ('package = "sg48"', "", "package is required"),
        ('"ice40"', '"xc7"', "$.family"),
        ('"up5k"', '"85k"', "devices must be among hx8k"),
        ("clock_mhz", "speed_grade = 8\nclock_mhz", "speed_grade applies to ecp5"),
        ("clock_mhz", "#" * 70_000, "more than 65536 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_board_file_is_refused_with_its_cause(cli, old, new, expected):
    Path("board.toml").write_text(DOCUMENTED_BOARD.replace(old, new))
    error = cli("bitstream", "model.json", "--board", "board.toml", status=2).err
    assert "board.toml" in error
    assert expected in error


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--board", "arty"], "--board must be icebreaker, ulx3s, tangnano9k or a TOML file, got 'arty'"),
        (["--board", "icebreaker", "--device", "hx8k"], "--device must be one of up5k on this board"),
        (["--board", "ulx3s", "--device", "99k"], "--device must be one of 85k, 45k, 25k, 12k on this board"),
        (["--board", "icebreaker", "--baud", 3_000_000], "--baud must be from"),
        (["--board", "icebreaker", "--pipeline", 0], "leave out --pipeline 0"),
    ],
)
def test_invalid_option_is_refused_before_the_model_is_read(cli, options, expected):
    assert expected in cli("bitstream", "absent.json", *options, status=2).err
