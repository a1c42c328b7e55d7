"""SIGKILL, Ctrl-C or a full disk during a write leaves the previous files or the new ones, never a mixture."""

import errno
import json
import os
import resource
import shutil
import signal
import sys
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from tests.helpers.models import make_staircase, save_document
from tlc.cli.main import main
from tlc.compiler import directory as build_directory
from tlc.compiler.directory import open_build, write_build
from tlc.support.errors import InputError
from tlc.support.files import JOURNAL_FILE, write_files


def read_directory(directory, include_hidden=True):
    return {
        path.name: path.read_text()
        for path in Path(directory).iterdir()
        if include_hidden or not path.name.startswith(".")
    }


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def raise_interrupt():
    raise KeyboardInterrupt


def raise_disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def start_process(function):
    """Run `function` in a child process, whose exit status is its result, or 1 if it raises."""
    if child := os.fork():
        return child
    status = 1
    try:
        status = function() or 0
    finally:
        os._exit(status)


def wait_for_exit(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def run_interrupted(function, operation_index, inject_failure):
    """Call `inject_failure` before file operation `operation_index` of `function`. False if there are fewer."""
    assert operation_index < 1000, "the function fails without an injected failure"
    operations = count()

    def audit_hook(event, arguments):
        if event in ("open", "os.rename", "os.remove") and next(operations) == operation_index:
            inject_failure()

    def run_audited():
        sys.addaudithook(audit_hook)
        function()
        return next(operations) > operation_index

    return wait_for_exit(start_process(run_audited)) != 0


@pytest.fixture
def builds(cli):
    """Two builds that share some files' names but not all, and a call that writes the second over `build`."""
    cli("compile", save_document(make_staircase(3, 2)), "-o", "old")
    cli("compile", save_document(make_staircase(5, 3)), "-o", "new", "--target", "c")
    build, files = open_build("new"), read_directory("new")
    del files["manifest.json"]
    write_build(build, files)
    for directory in ("old", "new"):
        Path(directory, "notes.txt").write_text("user content")
    return read_directory("old"), read_directory("new"), lambda: write_build(replace(build, path=Path("build")), files)


def restore_build(directory="old"):
    shutil.rmtree("build", ignore_errors=True)
    shutil.copytree(directory, "build")


@pytest.mark.parametrize("inject_failure", [kill_process, raise_interrupt, raise_disk_full])
@pytest.mark.slow
def test_interrupted_build_is_old_or_new(builds, inject_failure):
    old, new, write = builds
    outcomes = set()
    for operation_index in count():
        restore_build()
        if not run_interrupted(write, operation_index, inject_failure):
            break
        if inject_failure is raise_interrupt:
            assert read_directory("build", include_hidden=False) in (old, new)
        if Path("build/manifest.json").exists():  # the only completeness check that other tools have
            assert read_directory("build", include_hidden=False) in (old, new)
        outcomes.add(open_build("build").manifest.target)
        assert read_directory("build", include_hidden=False) in (old, new)
        write()
        assert read_directory("build") == new
    assert outcomes == {"verilog", "c"}


@pytest.mark.slow
def test_killed_first_build_does_not_block_another(builds):
    _, new, write = builds
    del new["notes.txt"]
    other = replace(open_build("old"), path=Path("build"))
    texts = dict.fromkeys(other.manifest.files, "other")
    for operation_index in count():
        shutil.rmtree("build", ignore_errors=True)
        if not run_interrupted(lambda: write_build(other, texts), operation_index, kill_process):
            break
        write()
        assert read_directory("build") == new
    assert operation_index > len(new)


@pytest.mark.parametrize("inject_failure", [kill_process, raise_interrupt, raise_disk_full])
def test_interrupted_model_write_is_atomic(tmp_path, inject_failure):
    path = tmp_path / "model.json"
    for operation_index in count():
        write_files({path: "old"})
        assert read_directory(tmp_path) == {"model.json": "old"}
        if not run_interrupted(lambda: write_files({path: "new"}), operation_index, inject_failure):
            break
        assert path.read_text() in ("old", "new")
    assert operation_index > 2 and read_directory(tmp_path) == {"model.json": "new"}


def test_write_over_size_limit_changes_nothing(builds):
    def compile_with_size_limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        return main(["compile", "model.json", "-o", "old"])

    save_document(make_staircase(200, 3))
    assert wait_for_exit(start_process(compile_with_size_limit)) == 2
    assert read_directory("old") == builds[0]


def test_concurrent_writers_are_serialised(tmp_path):
    def write(text):
        for _ in range(8):
            write_files({tmp_path / name: text for name in "abc"})

    children = [start_process(lambda text=text: write(text)) for text in "123"]
    assert list(map(wait_for_exit, children)) == [0, 0, 0]
    assert read_directory(tmp_path) in [dict.fromkeys("abc", text) for text in "123"]


def test_concurrent_compiles_leave_no_orphans(cli, monkeypatch):
    commit_files = build_directory.commit_files

    def commit_after_delay(*arguments):
        time.sleep(0.2)  # without a lock, every process has read the previous manifest by now
        commit_files(*arguments)

    cli("compile", save_document(make_staircase(3, 2)))
    monkeypatch.setattr(build_directory, "commit_files", commit_after_delay)
    children = [
        start_process(lambda name=name: main(["compile", "model.json", "--name", name])) for name in ("one", "two")
    ]
    assert list(map(wait_for_exit, children)) == [0, 0]
    assert set(read_directory("build")) == {*open_build("build").manifest.files, "manifest.json"}


def test_removed_files_are_named(cli):
    assert "Removed" not in cli("compile", save_document(make_staircase(3, 2)), "--name", "one").out
    previous_names = set(read_directory("build"))
    output = cli("compile", "model.json", "--name", "two").out
    assert (
        f"Removed the previous build's {', '.join(sorted(previous_names - set(read_directory('build'))))}\n" in output
    )
    assert "two.v" in json.loads(cli("compile", "model.json", "--json").out)["removed"]


def test_journal_of_release_0_1_is_replayed(builds):
    old_files, new_files, _ = builds
    names = [*open_build("new").manifest.files, "manifest.json"]
    Path("old/manifest.json").unlink()
    Path("old", names[0]).write_text(new_files[names[0]])
    for name in names[1:]:
        Path(f"old/.{name}.tlc-draft").write_text(new_files[name])
    Path("old/.tlc-journal").write_text(json.dumps({"written": names, "removed": list(old_files.keys() - new_files)}))
    assert open_build("old").manifest.target == "c"
    assert read_directory("old") == new_files


def test_symlink_and_mode_are_preserved(tmp_path):
    (real := tmp_path / "real.json").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link.json").symlink_to(real)
    write_files({link: "new"})
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_journal_cannot_modify_other_directories(builds):
    Path("old/.a.tlc-draft").touch()
    Path("old", JOURNAL_FILE).write_text('{"written": ["a"], "removed": ["../model.json"]}')
    open_build("old")
    assert Path("model.json").exists()
    Path("old", JOURNAL_FILE).write_text("{")
    with pytest.raises(InputError, match="is damaged; remove it"):
        open_build("old")
