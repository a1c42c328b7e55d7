"""Errors from damaged builds, failing tools and closed streams, and the progress display."""

import json
import os
import pty
import re
import select
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from tests.helpers.models import make_integer_feature, make_staircase, make_stump, save_document, save_rows
from tlc.api import compilation
from tlc.cli.main import main
from tlc.support import progress
from tlc.support.errors import ToolError
from tlc.support.external_tools import run_tool


@pytest.fixture
def build(cli):
    cli("compile", save_document(make_staircase(3, 2)), "--pipeline", 2)
    save_rows([{"x": 1, "class": "c1"}, {"x": 99, "class": "C1"}])
    return Path("build")


@pytest.mark.parametrize("name", ["manifest.json", "tlc-quantised.json", "tlc-source.json", "model.v"])
@pytest.mark.parametrize("damage", ["missing", "truncated", "replaced"])
def test_damaged_build_file_is_named(cli, build, name, damage):
    text = (build / name).read_text()
    (build / name).unlink()
    if damage != "missing":
        (build / name).write_text(
            text[: len(text) * 3 // 4] if damage == "truncated" else json.dumps(make_staircase(3, 3))
        )
    [line] = cli("sim", build, "--simulator", "icarus", status=2).err.splitlines()
    assert name in line and "compile" in line


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest["ports"].pop(),
        lambda manifest: manifest["ports"][3].update(bits=99),
        lambda manifest: manifest["ports"][0].update(direction="output"),
        lambda manifest: manifest["classes"].reverse(),
        lambda manifest: manifest.update(latency=0),
        lambda manifest: manifest.update(score_bits=3),
    ],
)
def test_edited_manifest_is_refused_until_recompiled(cli, build, edit):
    edit(manifest := json.loads((build / "manifest.json").read_text()))
    save_document(manifest, build / "manifest.json")
    assert "compile again" in cli("sim", build, status=2).err
    cli("compile", "model.json")
    cli("predict", build, "rows.csv")


def test_broken_amaranth_source_is_named(cli):
    cli("compile", save_document(make_staircase(3, 2)), "--target", "amaranth")
    (source := Path("build/model.py")).write_text(source.read_text().replace("m = Module()", "m = Modul()"))
    for command in ("sim", "synth"):
        assert "model.py does not load: NameError" in cli(command, "build", status=2).err


def test_unknown_labels_give_note(cli, build):
    assert "1 row had a label that is none of the model's classes" in cli("sim", build, "rows.csv").err


def test_unwritable_output_is_refused_before_reading(cli, build):
    assert (
        "rows.csv is not a writable directory" in cli("train", "absent.csv", "-o", "rows.csv/model.json", status=2).err
    )


@pytest.mark.parametrize(
    ("script", "cause", "hint"),
    [
        ("echo fine; echo 'top.v:3: error: odd'; exit 1", "top.v:3: error: odd", "compile again"),
        ("echo fine; echo 'top.vhd:3:9: odd'; exit 1", "top.vhd:3:9: odd", "compile again"),
        ("echo fine; kill -9 $$", "Killed", "memory"),
        ("echo fine; echo 'No space left on device'; exit 3", "exit status 3", "disk space"),
    ],
)
def test_tool_failure_gives_cause_hint_and_log(tmp_path, script, cause, hint):
    with pytest.raises(ToolError, match=rf"^sh failed: {cause}; .*{hint}.* \(log: .*sh.log\)$"):
        run_tool("sh", ["-c", script], tmp_path, tmp_path / "sh.log")
    assert "\nfine\n" in (tmp_path / "sh.log").read_text()
    with pytest.raises(ToolError, match=rf"{cause}.*no log"):
        run_tool("sh", ["-c", script], tmp_path, tmp_path / "sh.log" / "below")


@pytest.mark.parametrize(("program", "hint"), [("vvp", "apt-get install iverilog"), ("yowasp-absent", "pip install")])
def test_missing_tool_gives_install_hint(tmp_path, monkeypatch, program, hint):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match=hint):
        run_tool(program, [], tmp_path, tmp_path / "log")


@pytest.mark.parametrize(
    ("error", "status", "expected"), [(MemoryError, 2, "memory"), (KeyboardInterrupt, 130, "interrupted")]
)
def test_command_exception_sets_exit_status(cli, monkeypatch, error, status, expected):
    monkeypatch.setattr(compilation, "compile", Mock(side_effect=error))
    assert expected in cli("compile", "model.json", status=status).err


def test_internal_error_prints_one_line_and_writes_log(tmp_path):
    script = "import sys, tlc, tlc.__main__ as cli; tlc.compile = lambda **_: 1 / 0; sys.exit(cli.main())"
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", script, "compile", "m"], capture_output=True, text=True, env=environment
    )
    [line], [log] = process.stderr.splitlines(), tmp_path.iterdir()
    assert process.returncode == 70 and str(log) in line and "ZeroDivisionError" in log.read_text()


@pytest.fixture
def closed_pipe():
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "w") as pipe:
        yield pipe


def test_closed_pipe_keeps_failed_check_status(build, monkeypatch, closed_pipe):
    (source := build / "model.v").write_text(source.read_text().replace("valid_o = valid_q2", "valid_o = valid_q1"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed_pipe)
        assert main(["sim", "build", "--json"]) == 1


def test_closed_pipe_ends_predict_silently(cli, build, monkeypatch, closed_pipe):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed_pipe)
        assert "pipe" not in cli("predict", build, "rows.csv").err


def test_full_stdout_device_is_error(cli, build, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert "cannot write to standard output" in cli("predict", build, "rows.csv", status=2).err


def test_closed_stderr_keeps_notes_out_of_stdout(cli, build, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        assert cli("predict", build, "rows.csv").out == "class\nc1\nc1\n"


def test_progress_shows_innermost_step_on_terminal(monkeypatch):
    screen, terminal = pty.openpty()

    def wait_for_text(text):
        shown = b""
        while text not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown += os.read(screen, 999)

    with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
        patch.setenv("TERM", "xterm")
        patch.setattr(sys, "stderr", stream)
        with progress.show_progress("silent work"):
            wait_for_text(b"silent work [")
            with progress.show_progress("counting", 4) as bar:
                bar.update(3)
                wait_for_text(b"3/4")
        wait_for_text(b"\x1b[1A\x1b[2K")  # erases the line
    os.close(screen)


def test_progress_is_silent_in_pipe(cli, monkeypatch):
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    assert cli("compile", save_document(make_staircase(200, 2))).err == "Next: tlc sim build\n"


@pytest.mark.parametrize("existing_text", ['{"learner": {}}', "x,class\n1,a\n"])
def test_model_output_replaces_only_models(cli, existing_text):
    Path("data.csv").write_text("x,class\n1,a\n2,b\n")
    Path("model.json").write_text(existing_text)
    assert "would be lost" in cli("train", "data.csv", status=2).err
    assert Path("model.json").read_text() == existing_text
    for _ in range(2):
        cli("train", "data.csv", "-o", "mine.json")


def test_recompile_backs_up_edited_files(cli):
    model = save_document(make_stump([make_integer_feature("x", 0, 9)], {"x": 1}, -4))
    cli("compile", model)
    for pins, copy in (("A1", "model.xdc.edited"), ("B2", "model.xdc.edited1")):
        Path("build/model.xdc").write_text(pins)
        assert copy in cli("compile", model).out
        assert Path("build", copy).read_text() == pins
    cli("compile", model, "--target", "c")
    assert len(list(Path("build").glob("*.edited*"))) == 2


def test_version_flag_prints_version(cli):
    assert re.fullmatch(r"tlc \d+\.\d+\S*\n", cli("--version").out)
