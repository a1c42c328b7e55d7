from pathlib import Path

import pytest

from tlc.cli.main import main

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture
def shared():
    """The directory of public data sets beside the checkout. Tests that use it are deselected if it is absent."""
    return SHARED


def pytest_collection_modifyitems(config, items):
    if not (SHARED / "data").is_dir():
        config.hook.pytest_deselected(items=[item for item in items if "shared" in item.fixturenames])
        items[:] = [item for item in items if "shared" not in item.fixturenames]


def pytest_terminal_summary(terminalreporter):
    if not (SHARED / "data").is_dir():
        terminalreporter.write_line("No ../shared/data: the tests that read public data sets were left out.")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a tlc command in an empty directory, asserts its exit status, and returns its `out` and `err`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        actual_status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert actual_status == status, captured.out + captured.err
        return captured

    return run
