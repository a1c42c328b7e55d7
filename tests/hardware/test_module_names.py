"""Module names that collide with a library, and the attributes that vendors' tools need."""

from pathlib import Path
from random import Random

import pytest

from tests.helpers.hardware import read_manifest, run_testbench
from tests.helpers.networks import make_lut_network


def save_lut_network(path):
    make_lut_network(Random(0), 4, [8], 3, [1] * 8).save(path)
    return path


@pytest.mark.parametrize(
    ("target", "name"),
    [("amaranth", "random"), ("amaranth", "vcd"), ("c", "stdint"), ("vhdl", "boolean"), ("vhdl", "true")],
)
def test_name_that_shadows_library_gets_prefix(cli, target, name):
    path = save_lut_network(f"{name}.json")
    cli("compile", path, "--target", target)
    assert read_manifest(Path("build"))["top"] == f"tlc_{name}"
    assert "PASS" in run_testbench(Path("build")).stdout
    assert f"tlc_{name}" in cli("compile", path, "--target", target, "--name", name, status=2).err


def test_python_module_name_is_valid_in_verilog(cli):
    cli("compile", save_lut_network("random.json"))
    assert read_manifest(Path("build"))["top"] == "random"


@pytest.mark.parametrize(
    ("target", "attributes"),
    [
        ("verilog", ['(* keep = "true", syn_keep = 1 *) wire']),
        ("amaranth", ['keep="true", syn_keep=1']),
        ("vhdl", ["keep : string;", 'signal is "true";', "syn_keep : boolean;", "signal is true;"]),
    ],
)
def test_kept_luts_have_the_vivado_and_quartus_attributes(cli, target, attributes):
    cli("compile", save_lut_network("model.json"), "--target", target)
    source = Path("build", read_manifest(Path("build"))["sources"][0]).read_text()
    assert all(attribute in source for attribute in attributes)
