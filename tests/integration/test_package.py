"""The installed package, outside the source tree."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers.json_keys import assert_has_keys

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).resolve().parents[2]
SOURCE_DIRECTORIES = {"tlc": "tlc", "templates": "tlc/templates", "sim": "tlc/sim", "hw": "tlc/hw"}


def test_wheel_is_complete_and_runs_demo_without_external_tools(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for directory in SOURCE_DIRECTORIES:
        shutil.copytree(CHECKOUT / directory, source / directory, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    expected = {
        f"{package}/{path.relative_to(source / directory).as_posix()}"
        for directory, package in SOURCE_DIRECTORIES.items()
        for path in (source / directory).rglob("*")
        if path.is_file()
    }
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())
        wheel.extractall(site)

    script = (
        "import sys, tlc.cli.main as cli; assert cli.__file__.startswith(sys.argv[1]); sys.exit(cli.main(sys.argv[2:]))"
    )
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": str(site)}
    command = [sys.executable, "-P", "-c", script, site, "demo", "--json"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert_has_keys(summary, "train.model compile.output sim.passed synth.luts")
    assert summary["sim"]["simulator"] == "amaranth"
    assert summary["sim"]["accuracy"] > 0.9
    assert summary["synth"]["luts"] > 0
    assert summary["synth"]["fmax_mhz"] > 100
    assert (tmp_path / "tlc-demo" / "verilog" / "model.v").is_file()


def test_demo_keeps_a_users_model(cli):
    Path("model.json").write_text("mine")
    cli("demo", "-o", ".", status=2)
    assert Path("model.json").read_text() == "mine"


def test_help_imports_nothing_heavy():
    script = "import sys, tlc.cli.main as cli; cli.main(['compile', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "jinja2", "numba", "sklearn", "pyarrow", "amaranth"} & set(loaded)
